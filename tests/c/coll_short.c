/* Small calls have a short way. Ranks that take it meet those that do not, and get the same bits. */
#include "check.h"

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    const MPI_Comm world = MPI_COMM_WORLD;
    int rank = rank_in(world), size = size_of(world);
    MPI_Datatype wrapped;
    MPI_Type_contiguous(1, MPI_DOUBLE, &wrapped);
    MPI_Type_commit(&wrapped);
    for (int round = 0; round < 200; round++) {
        double terms[8], sums[8], expected[8];
        int count = round % 9, is_in_place = round % 5 == 0;
        for (int i = 0; i < count; i++) sums[i] = terms[i] = 1.0 / (3 + 7 * rank + i + round) * (rank % 2 ? -1e9 : 1);
        MPI_Request request;
        MPI_Iallreduce(terms, expected, count, MPI_DOUBLE, MPI_SUM, world, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Datatype type = rank == round % (2 * size) ? wrapped : MPI_DOUBLE;
        MPI_Allreduce(is_in_place ? MPI_IN_PLACE : terms, sums, count, type, MPI_SUM, world);
        CHECK(!memcmp(sums, expected, count * sizeof *sums));
    }
    MPI_Type_free(&wrapped);

    double one = 1, result;
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Allreduce(&one, &result, 1, MPI_DOUBLE, MPI_REPLACE, world), MPI_ERR_OP);
    CHECK_CLASS(MPI_Allreduce(&one, &one, 1, MPI_DOUBLE, MPI_SUM, world), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Allreduce(&one, &result, 1, MPI_DOUBLE, rank ? MPI_SUM : MPI_MAX, world), MPI_ERR_NOT_SAME);
    CHECK_CLASS(rank ? MPI_Barrier(world) : MPI_Allreduce(&one, &result, 1, MPI_DOUBLE, MPI_SUM, world), MPI_ERR_NOT_SAME);
    return MPI_Finalize();
}
