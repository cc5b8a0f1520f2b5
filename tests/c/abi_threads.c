/* Threads that make and free handles at once, and that finish each other's requests. */

#include <pthread.h>

#include "check.h"

enum { THREADS = 4, ROUNDS = 200, WINDOW = 100 };

static void *exchange(void *argument) {
    int tag = (int)(size_t)argument, peer = 1 - rank_in(MPI_COMM_WORLD), is_main;
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    for (int round = 0; round < ROUNDS; round++) {
        int sent[WINDOW], received[WINDOW];
        MPI_Request requests[2 * WINDOW];
        MPI_Datatype type;
        MPI_Type_contiguous(1, MPI_INT, &type);
        MPI_Type_commit(&type);
        for (int i = 0; i < WINDOW; i++) {
            sent[i] = tag + THREADS * (round + i);
            MPI_Irecv(&received[i], 1, type, peer, tag, MPI_COMM_WORLD, &requests[i]);
            MPI_Issend(&sent[i], 1, type, peer, tag, MPI_COMM_WORLD, &requests[WINDOW + i]);
        }
        MPI_Type_free(&type);
        MPI_Waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE);
        CHECK(memcmp(sent, received, sizeof sent) == 0);
    }
    return NULL;
}

static void *cancel(void *request) {
    MPI_Cancel(request);
    return NULL;
}

static void *complete(void *request) {
    MPI_Grequest_complete(*(MPI_Request *)request);
    return NULL;
}

static int query(void *state, MPI_Status *status) {
    return MPI_Status_set_cancelled(status, 1);
}

static void finished_by_another_thread(int is_generalized) {
    MPI_Request request, copy;
    MPI_Status status;
    pthread_t thread;
    int cancelled;
    if (is_generalized) MPI_Grequest_start(query, NULL, NULL, NULL, &request);
    else MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    copy = request;
    pthread_create(&thread, NULL, is_generalized ? complete : cancel, &copy);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
    pthread_join(thread, NULL);
}

int main(void) {
    pthread_t threads[THREADS];
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    CHECK_EQUAL(provided, MPI_THREAD_MULTIPLE);
    for (size_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, exchange, (void *)i);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int round = 0; round < ROUNDS; round++) finished_by_another_thread(round % 2);
    return MPI_Finalize();
}
