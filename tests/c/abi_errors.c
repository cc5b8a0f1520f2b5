/* Bad arguments, error handlers and added error codes. With an argument: a failure that ends the job. */

#include "check.h"

static int data[4];

static void check_error(int code, int class, const char *words) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    CHECK_CLASS(code, class);
    MPI_Error_string(code, text, &length);
    if (!strstr(text, words)) fprintf(stderr, "\"%s\" lacks \"%s\"\n", text, words);
    CHECK(strstr(text, words) && length == (int)strlen(text));
}

static void bad_arguments(MPI_Comm world) {
    MPI_Comm freed, stale;
    MPI_Datatype loose, descending, backward;
    MPI_Info info;
    MPI_Op sum = MPI_SUM;
    MPI_Comm_dup(world, &freed);
    stale = freed;
    MPI_Comm_free(&freed);
    MPI_Type_contiguous(2, MPI_INT, &loose);
    MPI_Type_vector(2, 1, -3, MPI_INT, &descending);
    MPI_Type_commit(&descending);
    MPI_Type_create_resized(MPI_INT, 0, -8, &backward);
    MPI_Type_commit(&backward);
    MPI_Info_create(&info);

    check_error(MPI_Send(data, 1, MPI_INT, 99, 0, world), MPI_ERR_RANK, "MPI_Send failed with MPI_ERR_RANK: rank 99");
    check_error(MPI_Send(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, world), MPI_ERR_RANK, "rank -");
    check_error(MPI_Send(data, 1, MPI_INT, 0, -7, world), MPI_ERR_TAG, "-7");
    check_error(MPI_Recv_c(data, -5, MPI_INT, 0, 0, world, MPI_STATUS_IGNORE), MPI_ERR_COUNT, "-5");
    check_error(MPI_Send_c(data, 1LL << 62, MPI_INT, 0, 0, world), MPI_ERR_COUNT, "4611686018427387904");
    check_error(MPI_Send(NULL, 1, MPI_INT, 0, 0, world), MPI_ERR_BUFFER, "null");
    check_error(MPI_Send(NULL, 1, descending, 0, 0, world), MPI_ERR_BUFFER, "null");
    check_error(MPI_Gatherv(data, 1, MPI_INT, NULL, (int[]){1}, (int[]){-1}, MPI_INT, 0, world), MPI_ERR_BUFFER, "null");
    check_error(MPI_Gatherv(data, 1, MPI_INT, NULL, (int[]){1}, (int[]){1}, backward, 0, world), MPI_ERR_BUFFER, "null");
    check_error(MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, world), MPI_ERR_BUFFER, "MPI_IN_PLACE");
    check_error(MPI_Send(data, 1, MPI_DATATYPE_NULL, 0, 0, world), MPI_ERR_TYPE, "MPI_DATATYPE_NULL");
    check_error(MPI_Send(data, 1, loose, 0, 0, world), MPI_ERR_TYPE, "not committed");
    check_error(MPI_Send(data, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM, "MPI_COMM_NULL");
    check_error(MPI_Send(data, 1, MPI_INT, 0, 0, stale), MPI_ERR_COMM, "freed");
    check_error(MPI_Comm_rank((MPI_Comm)0, data), MPI_ERR_COMM, "0x0");
    check_error(MPI_Comm_rank((MPI_Comm)-1, data), MPI_ERR_COMM, "0xffffffff");
    check_error(MPI_Comm_rank((MPI_Comm)MPI_INT, data), MPI_ERR_COMM, "no communicator");
    check_error(MPI_Send(data, 1, (MPI_Datatype)MPI_COMM_SELF, 0, 0, world), MPI_ERR_TYPE, "no datatype");
    check_error(MPI_Comm_rank(MPI_Comm_fromint(-1), data), MPI_ERR_COMM, "no communicator");
    check_error(MPI_Comm_rank(MPI_Comm_fromint(MPI_Type_toint(loose)), data), MPI_ERR_COMM, "no communicator");
    check_error(MPI_Comm_rank(world, NULL), MPI_ERR_ARG, "`rank` is a null pointer");
    check_error(MPI_Comm_rank(world, MPI_IN_PLACE), MPI_ERR_ARG, "`rank` is not an address");
    check_error(MPI_Comm_dup(world, MPI_IN_PLACE), MPI_ERR_ARG, "MPI_IN_PLACE");
    check_error(MPI_Comm_set_name(world, MPI_IN_PLACE), MPI_ERR_ARG, "MPI_IN_PLACE");
    check_error(MPI_Recv(data, 1, MPI_INT, 0, 0, world, (MPI_Status *)64), MPI_ERR_ARG, "`status` is not an address");
    check_error(MPI_Isend(data, 1, MPI_INT, 0, 0, world, NULL), MPI_ERR_ARG, "`request`");
    check_error(MPI_Waitall(-1, NULL, MPI_STATUSES_IGNORE), MPI_ERR_COUNT, "-1");
    check_error(MPI_Get_count(MPI_STATUS_IGNORE, MPI_INT, data), MPI_ERR_ARG, "MPI_STATUS_IGNORE");
    check_error(MPI_Comm_free(&world), MPI_ERR_COMM, "predefined");
    check_error(MPI_Op_free(&sum), MPI_ERR_OP, "predefined");
    check_error(MPI_Info_set(info, "", "value"), MPI_ERR_INFO_KEY, "0 bytes");
    check_error(MPI_Info_delete(info, "absent"), MPI_ERR_INFO_NOKEY, "absent");
    check_error(MPI_Init(NULL, NULL), MPI_ERR_OTHER, "only once");

    /* Nothing is sent if the receive's arguments are bad. */
    check_error(MPI_Sendrecv(data, 1, MPI_INT, 0, 0, data + 1, 1, MPI_INT, 99, 0, world, MPI_STATUS_IGNORE), MPI_ERR_RANK, "99");
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, world, data, MPI_STATUS_IGNORE);
    CHECK(!data[0]);
}

static MPI_Comm blamed;
static int calls;

static void count_calls(MPI_Comm *comm, int *code, ...) {
    blamed = *comm;
    calls += class_of(*code) != MPI_SUCCESS;
}

static void own_handler(void) {
    MPI_Errhandler handler, made;
    MPI_Comm parent, child;
    MPI_Request request;
    MPI_Comm_create_errhandler(count_calls, &handler);
    made = handler;
    MPI_Comm_dup(MPI_COMM_SELF, &parent);
    MPI_Comm_set_errhandler(parent, handler);
    CHECK_CLASS(MPI_File_set_errhandler(MPI_FILE_NULL, handler), MPI_ERR_ARG);
    MPI_Errhandler_free(&handler);
    MPI_Comm_dup(parent, &child);
    MPI_Comm_free(&parent);
    MPI_Comm_get_errhandler(child, &handler);
    CHECK(handler == made);
    MPI_Errhandler_free(&handler);

    MPI_Irecv(data, 1, MPI_INT, 0, 0, child, &request);
    MPI_Send(data + 2, 2, MPI_INT, 0, 0, child);
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    CHECK_EQUAL(MPI_Comm_call_errhandler(child, MPI_ERR_OTHER), MPI_SUCCESS);
    CHECK(calls == 2 && blamed == child);

    MPI_Irecv(data, 1, MPI_INT, 0, 0, child, &request);
    MPI_Send(data + 2, 2, MPI_INT, 0, 0, child);
    MPI_Comm_free(&child);
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
}

static void added_codes(void) {
    int class, code, *last, flag;
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "out of coffee");
    check_error(code, class, "out of coffee");
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &last, &flag);
    CHECK(class > MPI_ERR_LASTCODE && *last == class);
    check_error(MPI_Remove_error_class(class), MPI_ERR_ARG, "still has the code");
    CHECK_EQUAL(MPI_Remove_error_string(code) | MPI_Remove_error_code(code) | MPI_Remove_error_class(class), MPI_SUCCESS);
    check_error(MPI_Error_class(code, &class), MPI_ERR_ARG, "not an error code");
    check_error(MPI_ERR_TRUNCATE, MPI_ERR_TRUNCATE, "MPI_ERR_TRUNCATE");
}

int main(int argc, char **argv) {
    const char *when = argc > 1 ? argv[1] : "";
    if (strcmp(when, "early") == 0) MPI_Comm_rank(MPI_COMM_WORLD, data);
    MPI_Init(&argc, &argv);
    if (strcmp(when, "running") == 0 && rank_in(MPI_COMM_WORLD) == 1) MPI_Send(data, 1, MPI_INT, 5, 0, MPI_COMM_WORLD);
    if (*when == 0) {
        own_handler();
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        bad_arguments(MPI_COMM_WORLD);
        added_codes();
    }
    MPI_Finalize();
    if (strcmp(when, "late") == 0) MPI_Comm_rank(MPI_COMM_WORLD, data);
    return 0;
}
