/* Starts MPI for array_fortran.f90, and hands it the handles in their integer form. */
#include "check.h"

void restart_and_save(int comm, int datatype, int too_short, int order, int rank, int size);

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    restart_and_save(MPI_Comm_toint(MPI_COMM_WORLD), MPI_Type_toint(MPI_DOUBLE_PRECISION),
                     MPI_Type_toint(MPI_REAL), MPI_ORDER_FORTRAN, rank_in(MPI_COMM_WORLD), size_of(MPI_COMM_WORLD));
    return MPI_Finalize();
}
