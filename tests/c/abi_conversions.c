/* Handles and statuses go to Fortran's forms and back. */
#include "check.h"

#define CHECK_ROUND_TRIP(kind, handle)                           \
    do {                                                         \
        MPI_Fint (*to_fortran)(__typeof__(handle)) = MPI_##kind##_c2f; \
        CHECK(PMPI_##kind##_f2c(to_fortran(handle)) == handle);  \
        CHECK_EQUAL(to_fortran(handle), MPI_##kind##_toint(handle)); \
    } while (0)

static void handles(void) {
    MPI_Comm comm;
    MPI_File file;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_File_open(comm, "file", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    CHECK_ROUND_TRIP(Comm, comm);
    CHECK_ROUND_TRIP(File, file);
    CHECK_ROUND_TRIP(Errhandler, MPI_ERRORS_RETURN);
    CHECK_ROUND_TRIP(Group, MPI_GROUP_EMPTY);
    CHECK_ROUND_TRIP(Info, MPI_INFO_ENV);
    CHECK_ROUND_TRIP(Message, MPI_MESSAGE_NO_PROC);
    CHECK_ROUND_TRIP(Op, MPI_SUM);
    CHECK_ROUND_TRIP(Request, MPI_REQUEST_NULL);
    CHECK_ROUND_TRIP(Session, MPI_SESSION_NULL);
    CHECK_ROUND_TRIP(Type, MPI_DOUBLE);
    CHECK_ROUND_TRIP(Win, MPI_WIN_NULL);
    MPI_File_close(&file);
    MPI_Comm_free(&comm);
}

static void statuses(void) {
    MPI_Status first, last;
    MPI_F08_status f08[2];
    MPI_Fint integers[2][MPI_F_STATUS_SIZE];
    int values[5] = {0}, count;
    MPI_Sendrecv_replace(values, 5, MPI_INT, 0, 9, 0, 9, MPI_COMM_SELF, &first);
    MPI_Status_c2f(&first, integers[0]);
    MPI_Status_f2f08(integers[0], &f08[0]);
    MPI_Status_f082c(&f08[0], &last);
    MPI_Status_c2f08(&last, &f08[1]);
    MPI_Status_f082f(&f08[1], integers[1]);
    memset(&last, 0, sizeof last);
    MPI_Status_f2c(integers[1], &last);
    MPI_Get_count(&last, MPI_INT, &count);
    CHECK(count == 5 && last.MPI_TAG == 9 && integers[0][MPI_F_TAG] == 9 && f08[0].MPI_TAG == 9);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Status_c2f(MPI_STATUS_IGNORE, integers[0]), MPI_ERR_ARG);
}

/* As a library's own Fortran layer calls it. */
void mpi_probe_(MPI_Fint *source, MPI_Fint *tag, MPI_Fint *comm, MPI_Fint *status, MPI_Fint *error);
void MPI_PROBE(MPI_Fint *source, MPI_Fint *tag, MPI_Fint *comm, MPI_Fint *status, MPI_Fint *error);

static void fortran_routines(void) {
    MPI_Fint source = MPI_PROC_NULL, tag = 0, comm = MPI_Comm_c2f(MPI_COMM_SELF), error = -1;
    mpi_probe_(&source, &tag, &comm, MPI_F_STATUS_IGNORE, &error);
    CHECK(error == MPI_SUCCESS && MPI_F_STATUS_IGNORE[MPI_F_SOURCE] == 0);
#ifndef MPI_ABI_VERSION
    MPI_Fint status[MPI_F_STATUS_SIZE] = {0};
    MPI_PROBE(&source, &tag, &comm, status, &error);
    CHECK_EQUAL(status[MPI_F_SOURCE], MPI_PROC_NULL);
#endif
#ifdef OMPI_MPI_H
    /* Its programs hold these integers, and some take a negative one for none. */
    MPI_Comm made, core;
    MPI_Comm_dup(MPI_COMM_SELF, &made);
    CHECK(comm == 1 && MPI_Type_c2f(MPI_DOUBLE) == 46 && MPI_Op_f2c(3) == MPI_SUM && MPI_Comm_c2f(made) > 2);
    /* They also compare a code with a class, and split by OMPI_COMM_TYPE_HOST. */
    CHECK_EQUAL(MPI_Send(&tag, 1, MPI_INT, 5, 0, made), MPI_ERR_RANK);
    MPI_Comm_split_type(made, 9, 0, MPI_INFO_NULL, &core);
    CHECK(core != MPI_COMM_NULL);
#elif !defined MPI_ABI_VERSION
    /* MPICH's mpi_f08 has a variable of its own for MPI_BUFFER_AUTOMATIC. */
    extern int __mpi_f08_link_constants_MOD_mpi_buffer_automatic;
    void mpi_buffer_attach_f08ts_(void *descriptor, MPI_Fint *size, MPI_Fint *error);
    void *scalar[5] = {&__mpi_f08_link_constants_MOD_mpi_buffer_automatic}, *detached;
    MPI_Fint size = 0;
    mpi_buffer_attach_f08ts_(scalar, &size, &error);
    MPI_Buffer_detach(&detached, &size);
    CHECK(detached == MPI_BUFFER_AUTOMATIC);
#endif
}

int main(void) {
    MPI_Init(NULL, NULL);
    handles();
    statuses();
    fortran_routines();
    return MPI_Finalize();
}
