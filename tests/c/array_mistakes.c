/* Each mistake in a call of transom.h gives every one of the 2 ranks the same class of error. */
#include <transom.h>

#include "check.h"

static transom_checkpoints saved;
static double block[16];

static int add(const char *name, MPI_Datatype type, int64_t size, int64_t length, int64_t start, int order) {
    return transom_checkpoints_add(saved, name, block, type, 1, &size, &length, &start, NULL, order);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    int rank = rank_in(MPI_COMM_WORLD);
    int64_t step, half = 4 * rank;

    CHECK_CLASS(transom_checkpoints_open(MPI_COMM_WORLD, "saved", 0, &saved), MPI_ERR_ARG);
    CHECK_CLASS(transom_checkpoints_open(MPI_COMM_WORLD, NULL, 1, &saved), MPI_ERR_ARG);
    CHECK_CLASS(transom_checkpoints_open(MPI_COMM_NULL, "saved", 1, &saved), MPI_ERR_COMM);
    CHECK_CLASS(transom_checkpoints_open(MPI_COMM_WORLD, "saved", 1, &saved), MPI_SUCCESS);

    CHECK_CLASS(add("u", MPI_DOUBLE, 8, 4, 3 * rank, MPI_ORDER_C), MPI_ERR_DIMS);
    CHECK_CLASS(add("u", MPI_DOUBLE, 8, 3, half, MPI_ORDER_C), MPI_ERR_DIMS);
    CHECK_CLASS(add("u", MPI_DOUBLE, 8, 4, 5 * rank, MPI_ORDER_C), MPI_ERR_DIMS);
    CHECK_CLASS(add("u", MPI_DOUBLE, 8, rank ? -4 : 4, half, MPI_ORDER_C), MPI_ERR_ARG);
    CHECK_CLASS(add("u", MPI_DOUBLE, INT64_MAX, 4, half, MPI_ORDER_C), MPI_ERR_SIZE);
    CHECK_CLASS(add("u", MPI_DOUBLE, 8 + rank, 4, half, MPI_ORDER_C), MPI_ERR_NOT_SAME);
    CHECK_CLASS(add("u", MPI_DOUBLE_INT, 8, 4, half, MPI_ORDER_C), MPI_ERR_TYPE);
    CHECK_CLASS(add("u", MPI_DOUBLE, 8, 4, half, -7), MPI_ERR_ARG);
    CHECK_CLASS(add("../u", MPI_DOUBLE, 8, 4, half, MPI_ORDER_C), MPI_ERR_ARG);

    CHECK_CLASS(add("u", MPI_DOUBLE, 8, 4, half, MPI_ORDER_C), MPI_SUCCESS);
    CHECK_CLASS(transom_checkpoints_save(saved, -1), MPI_ERR_ARG);
    CHECK_CLASS(transom_checkpoints_save(saved, rank), MPI_ERR_NOT_SAME);
    CHECK_CLASS(transom_checkpoints_save(saved, 1), MPI_SUCCESS);
    CHECK_CLASS(add("u", MPI_FLOAT, 8, 4, half, MPI_ORDER_C), MPI_SUCCESS);
    CHECK_CLASS(transom_checkpoints_restore(saved, &step), MPI_ERR_TYPE);

    transom_checkpoints stale = saved;
    CHECK_CLASS(transom_checkpoints_close(&saved), MPI_SUCCESS);
    CHECK_EQUAL(saved, 0);
    CHECK_CLASS(transom_checkpoints_save(stale, 2), MPI_ERR_ARG);
    return MPI_Finalize();
}
