/* What only a job on several hosts shows. The argument chooses the part. */

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "check.h"

static int rank, size;

static void hosts_are_told_apart(void) {
    MPI_Comm host;
    MPI_Win window;
    void *base;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    printf("rank %d is %d of %d\n", rank, rank_in(host), size_of(host));
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (size_of(host) < size) CHECK_CLASS(MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window), MPI_ERR_RMA_SHARED);
    MPI_Comm_free(&host);
}

static void sum_bits(void) {
    double terms[3000], sums[3000];
    unsigned long long digest = 0, bits;
    for (int i = 0; i < LENGTH(terms); i++) terms[i] = 1.0 / (3 + rank * 7 + i) * (rank % 2 ? -1e9 : 1);
    for (int count = 1; count <= LENGTH(terms); count = count * 3 + 2) {
        MPI_Allreduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        for (int i = 0; i < count; i++) memcpy(&bits, &sums[i], 8), digest = digest * 31 + bits;
    }
    printf("%llx\n", digest);
}

/* Rank 0 makes no MPI call until the last rank has changed its memory. */
static void passive_target(void) {
    static volatile int counter;
    int one = 1, before;
    MPI_Win window;
    MPI_Win_create((void *)&counter, sizeof counter, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    while (rank == 0 && counter < size - 1) usleep(1000);
    if (rank != 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Fetch_and_op(&one, &before, MPI_INT, 0, 0, MPI_SUM, window);
        MPI_Win_unlock(0, window);
    }
    MPI_Win_free(&window);
}

static void unattached_memory_is_refused(void) {
    int value = 0;
    MPI_Win window;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, window);
    int code = MPI_Put(&value, 1, MPI_INT, (rank + 2) % size, 4096, 1, MPI_INT, window);
    CHECK_CLASS(code ? code : MPI_Win_flush_all(window), MPI_ERR_RMA_RANGE);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

static int count_connections(void) {
    int count = 0;
    for (int fd = 3; fd < 256; fd++) {
        struct sockaddr_storage peer;
        socklen_t length = sizeof peer;
        count += !getpeername(fd, (struct sockaddr *)&peer, &length) && peer.ss_family == AF_INET;
    }
    return count;
}

/* Everybody calls everybody at once. A call that loses takes a moment to be closed. */
static void one_connection_for_each_pair(void) {
    int sent[16] = {0}, received[16];
    MPI_Comm host;
    MPI_Alltoall(sent, 1, MPI_INT, received, 1, MPI_INT, MPI_COMM_WORLD);
    for (int other = 0; other < size; other++) MPI_Bcast(sent, 1, MPI_INT, other, MPI_COMM_WORLD);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    for (int look = 0; look < 2000 && count_connections() != size - size_of(host); look++) usleep(5000);
    CHECK_EQUAL(count_connections(), size - size_of(host));
    MPI_Comm_free(&host);
}

/* Rank 0 makes no further call until the last rank has all of its burst. */
static void a_burst_leaves_by_itself(void) {
    int values[40], last = size - 1;
    MPI_Request requests[LENGTH(values)];
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < LENGTH(values); i++) {
        values[i] = rank == 0 ? i : -1;
        if (rank == 0) MPI_Isend(&values[i], 1, MPI_INT, last, 0, MPI_COMM_WORLD, &requests[i]);
        if (rank == last) MPI_Recv(&values[i], 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == last) CHECK_EQUAL(values[i], i);
    }
    if (rank == last) fclose(fopen("received", "w"));
    while (rank == 0 && unlink("received")) usleep(1000);
    for (int i = 0; rank == 0 && i < LENGTH(values); i++) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
}

/* Two ranks first meet in a session that begins after the last has ended. */
static int meet_in_a_later_session(void) {
    MPI_Session session;
    MPI_Group world, pair;
    MPI_Comm both;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_finalize(&session);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    MPI_Group_rank(world, &rank);
    if (rank > 0) {
        MPI_Group_incl(world, 2, (int[]){1, 2}, &pair);
        MPI_Comm_create_from_group(pair, "later", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &both);
        int first = rank;
        MPI_Bcast(&first, 1, MPI_INT, 0, both);
        if (rank == 2) printf("rank 2 hears from rank %d\n", first);
        MPI_Comm_disconnect(&both);
    }
    return MPI_Session_finalize(&session);
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "later")) return meet_in_a_later_session();
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    int token = 0;
    if (!strcmp(argv[1], "hosts")) hosts_are_told_apart();
    if (!strcmp(argv[1], "pairs")) one_connection_for_each_pair();
    if (!strcmp(argv[1], "buffered")) {
        MPI_Send(&token, 1, MPI_INT, (rank + 1) % size, 7, MPI_COMM_WORLD);
        MPI_Recv(&token, 1, MPI_INT, (rank + size - 1) % size, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    if (!strcmp(argv[1], "burst")) a_burst_leaves_by_itself();
    if (!strcmp(argv[1], "sum")) sum_bits();
    if (!strcmp(argv[1], "windows")) passive_target(), unattached_memory_is_refused();
    if (!strcmp(argv[1], "die") && rank == size - 1) raise(SIGKILL);
    if (!strcmp(argv[1], "vanish")) {
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) MPI_Recv(&token, 1, MPI_INT, 1, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        usleep(200000), raise(SIGKILL);
    }
    if (!strcmp(argv[1], "hang")) MPI_Recv(&token, 1, MPI_INT, (rank + 1) % size, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!strcmp(argv[1], "pause")) {
        MPI_Barrier(MPI_COMM_WORLD);
        printf("%d\n", getpid());
        fflush(stdout);
        if (rank == 0) token = getchar();
        MPI_Bcast(&token, 1, MPI_INT, 0, MPI_COMM_WORLD);
        CHECK_EQUAL(token, 'x');
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
