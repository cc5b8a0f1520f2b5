/* Rank 1 ends as its argument says, while the others wait for it. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    const char *how = argv[1];
    int rank = atoi(getenv("TRANSOM_RANK"));
    if (rank == 1 && !strcmp(how, "absent")) return 0;
    MPI_Init(&argc, &argv);
    if (rank == 1) {
        if (!strcmp(how, "abort")) MPI_Abort(MPI_COMM_WORLD, atoi(argv[2]));
        if (!strcmp(how, "exit")) exit(atoi(argv[2]));
        if (!strcmp(how, "signal")) raise(atoi(argv[2]));
    }
    if (!strcmp(how, "stay")) {
        printf("%d\n", getpid());
        fflush(stdout);
        sleep(100);
    }
    MPI_Finalize();
    if (rank == 1) return atoi(argv[2]);
    usleep(700000);
    puts("finished");
    return 0;
}
