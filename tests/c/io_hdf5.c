/* Stands in for HDF5, as a LIBRARY or inside the program, with its SYMBOL or only its file's NAME.
 * usage: [LIBRARY TO LOAD]. Prints the count of a short read by the program, and one by the library. */
#include <dlfcn.h>

#include "check.h"

#ifdef SYMBOL
int H5open(void) { return 0; }
#endif
#ifdef NAME
const char *volatile source = "/build/src/H5FDmpio.c";
#endif

int read_scattered(MPI_File file) {
    char bytes[] = ".........";
    MPI_Datatype alternate;
    MPI_Status status;
    int count;
    MPI_Type_vector(5, 1, 2, MPI_BYTE, &alternate);
    MPI_Type_commit(&alternate);
    MPI_File_read_at(file, 0, bytes, 1, alternate, &status);
    MPI_Get_count(&status, MPI_BYTE, &count);
    CHECK(memcmp(bytes, count == 5 ? "a.b.c.\0.\0" : "a.b.c....", 9) == 0);
    MPI_Type_free(&alternate);
    return count;
}

#ifndef LIBRARY
int main(int argc, char **argv) {
    MPI_File file;
    MPI_Init(&argc, &argv);
    MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write(file, "abc", 3, MPI_BYTE, MPI_STATUS_IGNORE);
    int (*in_library)(MPI_File) = argv[1] ? dlsym(dlopen(argv[1], RTLD_NOW), "read_scattered") : NULL;
    printf("%d", read_scattered(file));
    if (in_library) printf(" %d", in_library(file));
    MPI_File_close(&file);
    return MPI_Finalize();
}
#endif
