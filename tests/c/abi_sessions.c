/* Sessions without MPI_Init, the tool interface, and inquiries. */

#include "check.h"

static void control_variables(void) {
    int provided, index, count, value, length = 0;
    char text[64];
    MPI_T_enum choices;
    MPI_T_cvar_handle handle;
    CHECK_EQUAL(MPI_T_cvar_get_num(&count), MPI_T_ERR_NOT_INITIALIZED);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    CHECK_EQUAL(MPI_T_cvar_get_index("TRANSOM_ABSENT", &index), MPI_T_ERR_INVALID_NAME);
    CHECK_EQUAL(MPI_T_cvar_get_index("TRANSOM_SINGLE_COPY", &index), MPI_SUCCESS);
    MPI_T_cvar_get_info(index, NULL, &length, NULL, NULL, &choices, NULL, NULL, NULL, NULL);
    CHECK_EQUAL(length, sizeof "TRANSOM_SINGLE_COPY");
    MPI_T_enum_get_item(choices, 1, &value, text, &length);
    CHECK(value == 0 && strcmp(text, "0") == 0);

    MPI_T_cvar_handle_alloc(index, NULL, &handle, &count);
    CHECK_EQUAL(MPI_T_cvar_write(handle, &(int){2}), MPI_T_ERR_INVALID);
    for (int wanted = 1; wanted >= 0; wanted--) {
        MPI_T_cvar_write(handle, &wanted);
        MPI_T_cvar_read(handle, &value);
        CHECK_EQUAL(value, wanted);
    }
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    CHECK_EQUAL(MPI_T_cvar_write(handle, &value), MPI_T_ERR_CVAR_SET_NEVER);
    MPI_Session_finalize(&session);
    MPI_T_cvar_handle_free(&handle);
    CHECK_EQUAL(MPI_T_cvar_read(handle, &value), MPI_T_ERR_INVALID_HANDLE);
    CHECK_EQUAL(MPI_T_finalize(), MPI_SUCCESS);
}

static void one_session(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Info info;
    char text[MPI_MAX_PSET_NAME_LEN];
    int length = sizeof text, flag, got;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    CHECK_CLASS(MPI_Group_from_session_pset(session, "mpi://NOWHERE", &group), MPI_ERR_ARG);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &length, text);
    MPI_Group_from_session_pset(session, text, &group);
    MPI_Session_get_pset_info(session, text, &info);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    int rank = rank_in(comm), size = size_of(comm);
    MPI_Info_get(info, "mpi_size", 10, text, &flag);
    CHECK(flag && atoi(text) == size);

    MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend(&rank, 1, MPI_INT, (rank + 1) % size, 0, comm);
    MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    CHECK_EQUAL((got + 1) % size, rank);
    MPI_Info_free(&info);
    MPI_Group_free(&group);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    CHECK(session == MPI_SESSION_NULL);
}

int main(void) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int major, minor, length, flag;
    MPI_Get_library_version(version, &length);
    CHECK(strncmp(version, "Transom ", 8) == 0);
    MPI_Abi_get_version(&major, &minor);
#ifdef MPI_ABI_VERSION
    CHECK(major == 1 && minor == 0);
#else
    CHECK(major == -1 && minor == -1);
#endif
    control_variables();
    one_session();
    one_session();
    MPI_Initialized(&flag);
    CHECK(!flag);
    return 0;
}
