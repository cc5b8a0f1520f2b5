/* A profiling wrapper sees each of the program's calls once, and none of the library's. */

#include "check.h"

static int sends, waits;

int MPI_Send(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
    sends++;
    return PMPI_Send(buffer, count, type, to, tag, comm);
}

int MPI_Wait(MPI_Request *request, MPI_Status *status) {
    waits++;
    return PMPI_Wait(request, status);
}

int main(void) {
    int value = 1;
    MPI_Request request;
    MPI_Init(NULL, NULL);
    MPI_Pcontrol(1, "further", 2.0, "arguments");
    MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Send_c(&value, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Irecv(&value, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, MPI_PROC_NULL, 0, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Finalize();
    CHECK(sends == 1 && waits == 0);
    return 0;
}
