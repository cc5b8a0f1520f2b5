/* Sends in every mode and form, probes, buffered sends and partitions, around a ring. */

#include "check.h"

static int rank, size, left, right;
enum { LONG = 100000 };

static void check_status(MPI_Status *status, int source, int tag, int ints) {
    int count, cancelled;
    MPI_Get_count(status, MPI_INT, &count);
    MPI_Test_cancelled(status, &cancelled);
    CHECK_EQUAL(status->MPI_SOURCE, source);
    CHECK_EQUAL(status->MPI_TAG, tag);
    CHECK_EQUAL(count, ints);
    CHECK(!cancelled);
}

static void every_mode(int count) {
    int (*blocking[])(const void *, int, MPI_Datatype, int, int, MPI_Comm) = {MPI_Send, MPI_Ssend, MPI_Rsend, MPI_Bsend};
    int (*started[])(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *) = {
        MPI_Isend,     MPI_Issend,     MPI_Irsend,     MPI_Ibsend,
        MPI_Send_init, MPI_Ssend_init, MPI_Rsend_init, MPI_Bsend_init};
    static int sent[LONG], received[LONG];
    void *detached;
    int bytes;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int way = 0; way < 12; way++) {
        MPI_Request receive, send;
        MPI_Status status;
        sent[0] = sent[count - 1] = 100 * rank + way;
        MPI_Irecv_c(received, LONG, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &receive);
        MPI_Barrier(MPI_COMM_WORLD);
        if (way < 4) {
            blocking[way](sent, count, MPI_INT, right, way, MPI_COMM_WORLD);
        } else {
            started[way - 4](sent, count, MPI_INT, right, way, MPI_COMM_WORLD, &send);
            if (way >= 8) MPI_Start(&send);
            MPI_Wait(&send, MPI_STATUS_IGNORE);
            CHECK_EQUAL(send == MPI_REQUEST_NULL, way < 8);
            if (way >= 8) MPI_Request_free(&send);
        }
        MPI_Wait(&receive, &status);
        check_status(&status, left, way, count);
        CHECK_EQUAL(received[count - 1], 100 * left + way);
    }
    MPI_Buffer_detach(&detached, &bytes);
    CHECK(detached == MPI_BUFFER_AUTOMATIC);
}

static void exchanges(void) {
    static int data[LONG];
    int got = -1;
    MPI_Status status;
    MPI_Request request;
    MPI_Sendrecv(&rank, 1, MPI_INT, right, 1, &got, 1, MPI_INT, left, 1, MPI_COMM_WORLD, &status);
    CHECK_EQUAL(got, left);
    MPI_Isendrecv(&rank, 1, MPI_INT, left, 2, &got, 1, MPI_INT, right, 2, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, &status);
    check_status(&status, right, 2, 1);
    CHECK_EQUAL(got, right);

    for (int i = 0; i < LONG; i++) data[i] = rank + i;
    MPI_Sendrecv_replace(data, LONG, MPI_INT, right, 3, left, 3, MPI_COMM_WORLD, &status);
    CHECK_EQUAL(data[LONG - 1], left + LONG - 1);
    MPI_Isendrecv_replace(data, LONG, MPI_INT, left, 4, right, 4, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, &status);
    CHECK_EQUAL(data[LONG - 1], rank + LONG - 1);
}

static void probes(void) {
    int values[3] = {rank, 7, 8}, flag;
    MPI_Status status;
    MPI_Message first, second;
    MPI_Request request;
    MPI_Send(values, 3, MPI_INT, right, 5, MPI_COMM_WORLD);
    MPI_Send(values, 1, MPI_INT, right, 5, MPI_COMM_WORLD);
    MPI_Probe(left, 5, MPI_COMM_WORLD, &status);
    check_status(&status, left, 5, 3);
    MPI_Get_count(&status, MPI_DOUBLE, &flag);
    CHECK_EQUAL(flag, MPI_UNDEFINED);
    MPI_Mprobe(left, 5, MPI_COMM_WORLD, &first, &status);
    do MPI_Improbe(left, 5, MPI_COMM_WORLD, &flag, &second, &status);
    while (!flag);
    MPI_Iprobe(left, 5, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
    MPI_Mrecv(values, 3, MPI_INT, &second, &status);
    check_status(&status, left, 5, 1);
    MPI_Imrecv(values, 3, MPI_INT, &first, &request);
    MPI_Wait(&request, &status);
    check_status(&status, left, 5, 3);
    CHECK(first == MPI_MESSAGE_NULL && second == MPI_MESSAGE_NULL && values[0] == left);
}

static void nobody(void) {
    MPI_Status status;
    MPI_Request request;
    MPI_Message message;
    MPI_Send(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    MPI_Recv(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &status);
    check_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Recv_init(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &request);
    MPI_Start(&request);
    MPI_Wait(&request, &status);
    check_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Request_free(&request);
    MPI_Mprobe(MPI_PROC_NULL, 0, MPI_COMM_WORLD, &message, &status);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(&rank, 1, MPI_INT, &message, &status);
    check_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
}

/* The communicator's buffer wins over that of the process, and holds exactly what the standard says. */
static void limited_buffer(void) {
    static char room[LONG + MPI_BSEND_OVERHEAD], data[LONG];
    void *detached;
    MPI_Count bytes;
    MPI_Request flush;
    int flag;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Bsend(data, 1, MPI_CHAR, 0, 0, MPI_COMM_SELF), MPI_ERR_BUFFER);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Comm_attach_buffer(MPI_COMM_SELF, room, sizeof room);
    CHECK_CLASS(MPI_Comm_attach_buffer(MPI_COMM_SELF, room, sizeof room), MPI_ERR_BUFFER);
    for (int round = 0; round < 3; round++) {
        data[LONG - 1] = 1;
        CHECK_CLASS(MPI_Bsend(data, LONG, MPI_CHAR, 0, 0, MPI_COMM_SELF), MPI_SUCCESS);
        data[LONG - 1] = 2;
        CHECK_CLASS(MPI_Bsend(data, LONG, MPI_CHAR, 0, 0, MPI_COMM_SELF), MPI_ERR_BUFFER);
        MPI_Comm_iflush_buffer(MPI_COMM_SELF, &flush);
        MPI_Test(&flush, &flag, MPI_STATUS_IGNORE);
        CHECK(!flag);
        MPI_Recv(data, LONG, MPI_CHAR, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        MPI_Wait(&flush, MPI_STATUS_IGNORE);
        CHECK_EQUAL(data[LONG - 1], 1);
    }
    MPI_Comm_detach_buffer_c(MPI_COMM_SELF, &detached, &bytes);
    CHECK(detached == room && bytes == sizeof room);
}

static void partitions(void) {
    int sent[12], received[12], flag, last[] = {3, 2};
    MPI_Request requests[2];
    MPI_Psend_init(sent, 4, 3, MPI_INT, right, 9, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init_c(received, 2, 6, MPI_INT, left, 9, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
    for (int round = 0; round < 2; round++) {
        MPI_Startall(2, requests);
        for (int i = 0; i < 12; i++) sent[i] = rank + i * round;
        MPI_Pready_range(0, 1, requests[0]);
        do MPI_Parrived(requests[1], 0, &flag);
        while (!flag);
        CHECK_EQUAL(received[5], left + 5 * round);
        MPI_Pready_list(2, last, requests[0]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK_EQUAL(received[11], left + 11 * round);
    }
    for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);
}

int main(void) {
    MPI_Init(NULL, NULL);
    rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    left = (rank + size - 1) % size, right = (rank + 1) % size;
    every_mode(1);
    every_mode(LONG);
    exchanges();
    probes();
    nobody();
    partitions();
    limited_buffer();
    return MPI_Finalize();
}
