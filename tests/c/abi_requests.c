/* Every way to complete a request, on one rank. */

#include "check.h"

static int values[3];

static void post(MPI_Request requests[3]) {
    for (int tag = 0; tag < 3; tag++) MPI_Irecv(&values[tag], 1, MPI_INT, 0, tag, MPI_COMM_SELF, &requests[tag]);
}

static void send(int tag, int count) {
    MPI_Send((int[]){tag, tag}, count, MPI_INT, 0, tag, MPI_COMM_SELF);
}

static void any_some_all(void) {
    MPI_Request requests[3];
    MPI_Status statuses[3];
    int index, flag, count, indices[3];
    post(requests);
    MPI_Testany(3, requests, &index, &flag, statuses);
    CHECK(!flag && index == MPI_UNDEFINED);
    MPI_Testsome(3, requests, &count, indices, statuses);
    CHECK_EQUAL(count, 0);

    send(1, 1);
    do MPI_Request_get_status_any(3, requests, &index, &flag, statuses);
    while (!flag);
    CHECK(index == 1 && requests[1] != MPI_REQUEST_NULL);
    MPI_Testall(3, requests, &flag, statuses);
    CHECK(!flag && requests[1] != MPI_REQUEST_NULL);
    MPI_Waitany(3, requests, &index, statuses);
    CHECK(index == 1 && statuses[0].MPI_TAG == 1 && requests[1] == MPI_REQUEST_NULL);

    send(2, 1);
    send(0, 1);
    do MPI_Request_get_status_all(3, requests, &flag, statuses);
    while (!flag);
    CHECK(statuses[1].MPI_SOURCE == MPI_ANY_SOURCE && statuses[1].MPI_TAG == MPI_ANY_TAG && statuses[2].MPI_TAG == 2);
    MPI_Request_get_status_some(3, requests, &count, indices, MPI_STATUSES_IGNORE);
    CHECK_EQUAL(count, 2);
    MPI_Waitsome(3, requests, &count, indices, statuses);
    CHECK(count == 2 && indices[0] == 0 && indices[1] == 2 && statuses[1].MPI_TAG == 2);

    MPI_Waitsome(3, requests, &count, indices, statuses);
    CHECK_EQUAL(count, MPI_UNDEFINED);
    MPI_Testany(0, NULL, &index, &flag, statuses);
    CHECK(flag && index == MPI_UNDEFINED);
}

static void failure_in_a_status(void) {
    MPI_Request requests[3];
    MPI_Status statuses[3] = {{.MPI_ERROR = -1}, {.MPI_ERROR = -1}, {.MPI_ERROR = -1}};
    post(requests);
    for (int tag = 0; tag < 3; tag++) send(tag, 1);
    MPI_Waitall(3, requests, statuses);
    CHECK_EQUAL(statuses[0].MPI_ERROR, -1);

    post(requests);
    for (int tag = 0; tag < 3; tag++) send(tag, tag == 1 ? 2 : 1);
    CHECK_EQUAL(MPI_Waitall(3, requests, statuses), MPI_ERR_IN_STATUS);
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[2].MPI_ERROR == MPI_SUCCESS);
    CHECK_CLASS(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE);
    CHECK_EQUAL(statuses[1].MPI_TAG, 1);
}

static void cancelling(void) {
    MPI_Request request, stale;
    MPI_Status status;
    int cancelled;
    MPI_Recv_init(values, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    for (int round = 0; round < 2; round++) {
        MPI_Start(&request);
        CHECK_CLASS(MPI_Start(&request), MPI_ERR_REQUEST);
        if (round == 0) MPI_Cancel(&request);
        else send(0, 1);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK_EQUAL(cancelled, round == 0);
    }
    stale = request;
    MPI_Request_free(&request);
    MPI_Recv_init(values, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    CHECK_CLASS(MPI_Wait(&stale, &status), MPI_ERR_REQUEST);
    MPI_Request_free(&request);
}

static int query(void *calls, MPI_Status *status) {
    strcat(calls, "q");
    MPI_Status_set_source(status, 42);
    return MPI_Status_set_elements_c(status, MPI_SHORT, 5000000000);
}

static int release(void *calls) {
    strcat(calls, "f");
    return MPI_SUCCESS;
}

static int cancel(void *calls, int complete) {
    strcat(calls, complete ? "C" : "c");
    return MPI_ERR_OTHER;
}

static void generalized(void) {
    char calls[16] = "";
    MPI_Request request, copy;
    MPI_Status status;
    MPI_Count count;
    int flag;
    MPI_Grequest_start(query, release, cancel, calls, &request);
    MPI_Test(&request, &flag, &status);
    CHECK(!flag);
    CHECK_EQUAL(MPI_Cancel(&request), MPI_ERR_OTHER);
    MPI_Grequest_complete(request);
    MPI_Wait(&request, &status);
    MPI_Get_count_c(&status, MPI_BYTE, &count);
    MPI_Get_count(&status, MPI_BYTE, &flag);
    CHECK(status.MPI_SOURCE == 42 && count == 10000000000 && flag == MPI_UNDEFINED);

    MPI_Grequest_start(query, release, cancel, calls, &request);
    copy = request;
    MPI_Request_free(&request);
    CHECK(strcmp(calls, "cqf") == 0);
    MPI_Grequest_complete(copy);
    CHECK(strcmp(calls, "cqff") == 0);
}

#ifdef MPIX_GPU_SUPPORT_CUDA
/* An operation that ends on its third poll, and not before `first` has. */
struct polled {
    MPI_Request request;
    int polls, freed;
    struct polled *first;
};

static int poll(void *state, MPI_Status *status) {
    struct polled *it = state;
    if (it->first && it->first->polls < 3) return MPI_SUCCESS;
    if (it->polls < 0) return MPI_ERR_IO;
    return ++it->polls == 3 ? MPI_Grequest_complete(it->request) : MPI_SUCCESS;
}

enum { SLOW_POLLS = 300000 };

static int poll_slowly(void *state, MPI_Status *status) {
    struct polled *it = state;
    return ++it->polls == SLOW_POLLS ? MPI_Grequest_complete(it->request) : MPI_SUCCESS;
}

static int count_polls(void *state, MPI_Status *status) {
    return MPI_Status_set_tag(status, ((struct polled *)state)->polls);
}

static int note_freed(void *state) {
    ((struct polled *)state)->freed++;
    return MPI_SUCCESS;
}

static void polled_requests(void) {
    struct polled early = {0}, late = {.first = &early}, broken = {.polls = -1};
    MPI_Status statuses[2];
    MPIX_Grequest_class class;
    int flag;
    MPIX_Grequest_class_create(count_polls, note_freed, NULL, poll, NULL, &class);
    MPIX_Grequest_class_allocate(class, &late, &late.request);
    MPIX_Grequest_start(count_polls, note_freed, NULL, poll, NULL, &early, &early.request);
    MPI_Request both[2] = {late.request, early.request};
    MPI_Test(&both[0], &flag, statuses);
    CHECK(!flag);
    CHECK_EQUAL(MPI_Waitall(2, both, statuses), MPI_SUCCESS);
    CHECK(statuses[0].MPI_TAG == 3 && statuses[1].MPI_TAG == 3 && early.freed == 1 && late.freed == 1);

    /* So many polls that any other wait would have gone to sleep. */
    struct polled slow = {0};
    MPIX_Grequest_start(count_polls, note_freed, NULL, poll_slowly, NULL, &slow, &slow.request);
    both[0] = slow.request;
    CHECK_EQUAL(MPI_Wait(&both[0], statuses), MPI_SUCCESS);
    CHECK_EQUAL(statuses[0].MPI_TAG, SLOW_POLLS);

    MPIX_Grequest_class_allocate(class, &broken, &broken.request);
    CHECK_CLASS(MPI_Wait(&broken.request, statuses), MPI_ERR_IO);
    MPI_Grequest_complete(broken.request);
    CHECK_EQUAL(MPI_Wait(&broken.request, statuses), MPI_SUCCESS);
    CHECK_CLASS(MPIX_Grequest_class_allocate(class + 1, NULL, both), MPI_ERR_ARG);
    CHECK_CLASS(MPIX_Grequest_start(NULL, NULL, NULL, NULL, NULL, NULL, both), MPI_ERR_ARG);
}

static void gpus(void) {
    int answer = -1;
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &answer);
    CHECK(answer == 0 && !MPIX_Query_cuda_support() && !MPIX_Query_hip_support() && !PMPIX_Query_ze_support());
    CHECK_CLASS(MPIX_GPU_query_support(3, &answer), MPI_ERR_ARG);
}
#endif

static void arrays_of_statuses_that_are_not_there(void) {
    MPI_Status *bogus = (MPI_Status *)8;
    MPI_Request request;
    int count, index;
    MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &request);
    CHECK_CLASS(MPI_Waitall(1, &request, bogus), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Testsome(1, &request, &count, &index, bogus), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Request_get_status_all(1, &request, &count, bogus), MPI_ERR_ARG);
    CHECK(request != MPI_REQUEST_NULL);
    CHECK_EQUAL(MPI_Waitall(0, NULL, NULL), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Waitall(1, &request, MPI_STATUSES_IGNORE), MPI_SUCCESS);
}

static void over_a_million(void) {
    enum { COUNT = 1100000 };
    MPI_Request *requests = malloc(COUNT * sizeof *requests);
    for (int i = 0; i < COUNT; i++) MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &requests[i]);
    CHECK(MPI_Request_fromint(MPI_Request_toint(requests[COUNT - 1])) == requests[COUNT - 1]);
    CHECK_EQUAL(MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE), MPI_SUCCESS);
    CHECK(requests[0] == MPI_REQUEST_NULL && requests[COUNT - 1] == MPI_REQUEST_NULL);
    free(requests);
}

int main(void) {
    MPI_Init(NULL, NULL);
    any_some_all();
    over_a_million();
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    failure_in_a_status();
    cancelling();
    generalized();
    arrays_of_statuses_that_are_not_there();
#ifdef MPIX_GPU_SUPPORT_CUDA
    polled_requests();
    gpus();
#endif
    return MPI_Finalize();
}
