/* A child that is forked after a read on io_uring puts its own pages where the ring was. */
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static volatile char *pages[4096];

static void touch_pages(void) {
    for (int index = 0; index < LENGTH(pages); index++) *pages[index] = 1;
}

int main(int argc, char **argv) {
    char byte;
    int status;
    MPI_File file;
    MPI_Init(&argc, &argv);
    CHECK_CLASS(MPI_File_open(MPI_COMM_WORLD, argv[0], MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_SUCCESS);
    CHECK_CLASS(MPI_File_read(file, &byte, 1, MPI_BYTE, MPI_STATUS_IGNORE), MPI_SUCCESS);
    MPI_File_close(&file);
    pid_t child = fork();
    if (child == 0) {
        for (int index = 0; index < LENGTH(pages); index++)
            pages[index] = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        atexit(touch_pages);
        exit(0);
    }
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
    return MPI_Finalize();
}
