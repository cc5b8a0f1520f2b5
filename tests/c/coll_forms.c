/* How the C calls hand their arguments to the collectives, in each form. */
#include "check.h"

enum { MOST = 8, BLOCKING = 0, IMMEDIATE, PERSISTENT };

static int rank, size, form;
static int sent[2 * MOST], received[2 * MOST];
static const MPI_Comm world = MPI_COMM_WORLD;

static void reset(void) {
    for (int i = 0; i < 2 * MOST; i++) sent[i] = 100 * rank + i, received[i] = -1;
}

static void complete(MPI_Request request) {
    if (form == PERSISTENT) MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (form == PERSISTENT) MPI_Request_free(&request);
}

#define CALL(Name, name, ...)                                                           \
    do {                                                                                \
        MPI_Request request = MPI_REQUEST_NULL;                                         \
        if (form == BLOCKING) MPI_##Name(__VA_ARGS__);                                  \
        if (form == IMMEDIATE) MPI_I##name(__VA_ARGS__, &request);                      \
        if (form == PERSISTENT) MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &request); \
        complete(request);                                                              \
    } while (0)

/* Arguments that count only at the root are rubbish elsewhere. */
static void rooted(void) {
    int root = size - 1, is_root = rank == root, ones[MOST], backwards[MOST];
    MPI_Datatype at_root = is_root ? MPI_INT : MPI_DATATYPE_NULL;
    for (int i = 0; i < size; i++) ones[i] = 1, backwards[i] = 2 * (size - 1 - i);

    reset();
    CALL(Gather, gather, sent, 1, MPI_INT, is_root ? received : NULL, is_root ? 1 : -1, at_root, root, world);
    for (int i = 0; i < size; i++) CHECK_EQUAL(received[i], is_root ? 100 * i : -1);

    reset();
    CALL(Gatherv, gatherv, is_root ? MPI_IN_PLACE : sent, 1, MPI_INT, received, is_root ? ones : NULL, backwards,
         at_root, root, world);
    for (int i = 0; is_root && i < size; i++) CHECK_EQUAL(received[backwards[i]], i == root ? -1 : 100 * i);

    reset();
    CALL(Scatterv, scatterv, sent, is_root ? ones : NULL, backwards, at_root, received, 1, MPI_INT, root, world);
    CHECK_EQUAL(received[0], 100 * root + backwards[rank]);

    CALL(Reduce, reduce, sent, is_root ? received : NULL, 2, MPI_INT, MPI_MAX, root, world);
    CHECK_EQUAL(received[1], is_root ? 100 * root + 1 : -1);

    CALL(Bcast, bcast, sent, 2, MPI_INT, root, world);
    CHECK_EQUAL(sent[1], 100 * root + 1);
}

static void between_all(void) {
    MPI_Count ones[MOST];
    MPI_Aint bytes[MOST];
    MPI_Datatype types[MOST];
    for (int i = 0; i < size; i++) ones[i] = 1, bytes[i] = 2 * i * sizeof(int), types[i] = MPI_INT;

    reset();
    MPI_Alltoallw_c(sent, ones, bytes, types, received, ones, bytes, types, world);
    for (int i = 0; i < size; i++) CHECK_EQUAL(received[2 * i], 100 * i + 2 * rank);

    CALL(Alltoall, alltoall, MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, sent, 2, MPI_INT, world);
    for (int i = 0; i < size; i++) CHECK_EQUAL(sent[2 * i + 1], 100 * i + 2 * rank + 1);

    reset();
    CALL(Allgather, allgather, sent, 2, MPI_INT, received, 2, MPI_INT, world);
    for (int i = 0; i < size; i++) CHECK_EQUAL(received[2 * i + 1], 100 * i + 1);
}

/* Writes one number after the other, so it does not commute. */
static void append(void *in, void *inout, int *count, MPI_Datatype *type) {
    CHECK(*type == MPI_INT);
    for (int i = 0; i < *count; i++) {
        int left = ((int *)in)[i], *right = (int *)inout + i;
        for (int rest = *right; rest; rest /= 10) left *= 10;
        *right += left;
    }
}

static void reductions(void) {
    static const int digits[] = {-1, 1, 12, 123, 1234, 12345};
    int ones[MOST];
    MPI_Op op;
    MPI_Op_create(append, 0, &op);
    for (int i = 0; i < size; i++) sent[i] = rank + 1, received[i] = -1, ones[i] = 1;

    CALL(Exscan, exscan, sent, rank ? received : NULL, 1, MPI_INT, op, world);
    CHECK_EQUAL(received[0], digits[rank]);
    CALL(Scan, scan, sent, received, 1, MPI_INT, op, world);
    CHECK_EQUAL(received[0], digits[rank + 1]);
    CALL(Reduce_scatter, reduce_scatter, sent, received, ones, MPI_INT, op, world);
    CHECK_EQUAL(received[0], digits[size]);
    CALL(Reduce_scatter_block, reduce_scatter_block, MPI_IN_PLACE, sent, 1, MPI_INT, op, world);
    CHECK_EQUAL(sent[0], digits[size]);
    MPI_Reduce_local(&digits[2], sent, 1, MPI_INT, op);
    MPI_Op_free(&op);
    CHECK_EQUAL(sent[0], size == 1 ? 121 : size == 2 ? 1212 : 1212345);

    struct { double value; int rank; } best = {rank % 2, rank};
    CALL(Allreduce, allreduce, MPI_IN_PLACE, &best, 1, MPI_DOUBLE_INT, MPI_MAXLOC, world);
    CHECK_EQUAL(best.rank, size > 1);
}

static void between_groups(void) {
    MPI_Comm side, inter;
    int is_odd = rank % 2, root = !is_odd ? rank == 0 ? MPI_ROOT : MPI_PROC_NULL : 0;
    MPI_Comm_split(world, is_odd, 0, &side);
    MPI_Intercomm_create(side, 0, world, !is_odd, 0, &inter);

    reset();
    CALL(Reduce, reduce, is_odd ? sent : NULL, rank ? NULL : received, 1, MPI_INT, MPI_MIN, root, inter);
    CHECK_EQUAL(received[0], rank ? -1 : 100);
    CALL(Scatter, scatter, rank ? NULL : sent, 1, MPI_INT, is_odd ? received : NULL, 1, MPI_INT, root, inter);
    if (is_odd) CHECK_EQUAL(received[0], rank / 2);

    MPI_Comm_free(&inter);
    MPI_Comm_free(&side);
}

/* A refused call takes no turn, so one rank alone may make them. */
static void refusals(void) {
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Bcast(sent, 1, MPI_INT, size, world), MPI_ERR_ROOT);
    CHECK_CLASS(MPI_Bcast(sent, 1, MPI_INT, MPI_ROOT, world), MPI_ERR_ROOT);
    CHECK_CLASS(MPI_Bcast(MPI_IN_PLACE, 1, MPI_INT, 0, world), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Allreduce(sent, sent, 1, MPI_INT, MPI_SUM, world), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Allreduce(sent, received, 1, MPI_FLOAT, MPI_BXOR, world), MPI_ERR_OP);
    CHECK_CLASS(MPI_Allreduce(sent, received, 1, MPI_INT, MPI_REPLACE, world), MPI_ERR_OP);
    CHECK_CLASS(MPI_Alltoall(sent, -1, MPI_INT, received, 1, MPI_INT, world), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Allgatherv(sent, 1, MPI_INT, received, NULL, NULL, MPI_INT, world), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Neighbor_allgather(sent, 1, MPI_INT, received, 1, MPI_INT, world), MPI_ERR_TOPOLOGY);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_ARE_FATAL);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = rank_in(world), size = size_of(world);
    if (rank == 0) refusals();
    for (int round = 0; round < 6; round++) {
        form = round % 3;
        rooted();
        between_all();
        reductions();
        if (size > 1) between_groups();
        CALL(Barrier, barrier, world);
    }
    return MPI_Finalize();
}
