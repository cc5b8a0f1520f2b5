/* Halos, transposes and all that checkpoints hold. The first run saves; later ones restore, and say
 * whether the particles were the ranks' own. */
#include <stddef.h>
#include <transom.h>

#include "check.h"

enum { N = 12, M = 6 };
typedef struct { char kind; double at[3]; int id; } Particle;

static int rank, ranks;
static const int64_t sizes[2] = {N, M};

static double value(int64_t i, int64_t j) { return 100 * ((i + N) % N) + j; }

static void transpose(transom_array rows) {
    transom_array columns;
    int64_t start[2], n[2];
    double *u, whole[N * M];
    transom_array_create(MPI_COMM_WORLD, MPI_DOUBLE, 2, sizes, NULL, NULL, (int[]){1, 0}, 0, MPI_ORDER_FORTRAN, &columns);
    transom_array_redistribute(rows, columns);
    transom_array_get_block(columns, &u, start, n);
    CHECK(n[0] == N && n[1] == M / ranks && u[N + 3] == value(3, start[1] + 1));
    transom_array_gather(columns, 1, rank == 1 ? whole : NULL);
    for (int at = 0; rank == 1 && at < N * M; at++) CHECK(whole[at]++ == value(at % N, at / N));
    transom_array_scatter(columns, 1, whole);
    CHECK(u[0] == value(0, start[1]) + 1);
    transom_array_free(&columns);
}

static MPI_Datatype particle_type(void) {
    MPI_Datatype fields, type;
    MPI_Aint offsets[] = {offsetof(Particle, kind), offsetof(Particle, at), offsetof(Particle, id)};
    MPI_Type_create_struct(3, (int[]){1, 3, 1}, offsets, (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE, MPI_INT}, &fields);
    MPI_Type_create_resized(fields, 0, sizeof(Particle), &type);
    MPI_Type_commit(&type);
    return type;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD), ranks = size_of(MPI_COMM_WORLD);
    int64_t n = N / ranks, first = rank * n, own[2] = {n, M}, start[2] = {first, 0};

    /* One member of an array of structs, with padding, and a halo of 1 before and 2 after. */
    struct { float other; double u; } cells[N + 3][M + 1] = {0};
    int64_t strides[2] = {sizeof cells[0], sizeof cells[0][0]};
    transom_array both[2];
    void *block;
    transom_array_wrap(MPI_COMM_WORLD, &cells[1][0].u, MPI_DOUBLE, 2, sizes, own, start, strides, (int64_t[]){1, 0},
                       (int64_t[]){2, 0}, (int[]){1, 0}, 0, MPI_ORDER_C, &both[0]);
    transom_array_create(MPI_COMM_WORLD, MPI_DOUBLE, 2, sizes, (int64_t[]){1, 0}, (int[]){1, 0}, (int[]){ranks, 1}, 0,
                         MPI_ORDER_C, &both[1]);
    transom_array_get_block(both[1], &block, NULL, NULL);
    double(*made)[M] = block, time = 0, rows[N][M], part[2];

    transom_checkpoints saved;
    Particle *particles = NULL;
    MPI_Datatype particle = particle_type();
    int64_t step, steps[4], shape[7], count;
    int listed = 4, ndims, found, length = 8;
    char note[8];
    transom_checkpoints_open(MPI_COMM_WORLD, "saved", 2, &saved);
    transom_checkpoints_add_array(saved, "wrapped", both[0]);
    transom_checkpoints_add_array(saved, "made", both[1]);
    transom_checkpoints_add_replicated(saved, "time", &time, MPI_DOUBLE, NULL, 0, NULL, MPI_ORDER_C);
    transom_checkpoints_add_records(saved, "particles", NULL, 0, particle, "kind, at, id");
    for (int64_t i = rank; i < N; i += ranks)
        transom_checkpoints_add_block(saved, "rows", rows[i], MPI_DOUBLE, 2, sizes, (int64_t[]){1, M}, (int64_t[]){i, 0},
                                      NULL, MPI_ORDER_C);
    transom_checkpoints_restore(saved, &step);
    if (step < 0) {
        for (int i = 0; i < N; i++)
            for (int j = 0; j < M; j++) {
                rows[i][j] = value(i, j);
                if (i < n) made[i + 1][j] = cells[i + 1][j].u = value(first + i, j);
            }
        for (step = 1; step <= 2; step++) {
            time = step / 2.0, count = 2 * rank * step;
            particles = realloc(particles, count * sizeof *particles + 1);
            for (int at = 0; at < count; at++) particles[at] = (Particle){'a' + rank, {at, step, 0}, at};
            transom_checkpoints_add_records(saved, "particles", particles, count, particle, "kind,at,id");
            transom_checkpoints_set_metadata(saved, "note", step == 1 ? "one" : "two");
            transom_checkpoints_save(saved, step);
        }
        if (rank == 0) puts("fresh");
    } else {
        CHECK(step == 2 && time == 1);
        transom_checkpoints_list(saved, &listed, steps);
        transom_checkpoints_get_listed_shape(saved, 1, "particles", &ndims, shape);
        transom_checkpoints_get_listed_metadata(saved, 1, "note", &length, note, &found);
        CHECK(listed == 2 && steps[0] == 1 && ndims == 1 && shape[0] == 6 && found && !strcmp(note, "one"));
        transom_checkpoints_restore_step(saved, 1);
        transom_checkpoints_count_records(saved, "particles", &count);
        particles = malloc(count * sizeof *particles);
        transom_checkpoints_take_records(saved, "particles", particles, count);
        CHECK_EQUAL(count, ranks == 3 ? 2 * rank : 3);
        if (rank == ranks - 1) CHECK(particles[count - 1].kind == 'c' && particles[count - 1].id == 3);
        CHECK(time == 0.5 && (count == 0 || particles[0].at[1] == 1) && rows[rank + ranks][2] == value(rank + ranks, 2));
        transom_checkpoints_read_part(saved, 2, "rows", part, MPI_DOUBLE, 2, sizes, (int64_t[]){2, 1},
                                      (int64_t[]){rank, 4}, NULL, MPI_ORDER_C);
        CHECK(part[0] == value(rank, 4) && part[1] == value(rank + 1, 4));
        if (rank == 0) puts(count == 0 ? "own" : "even");
    }

    transom_array_begin_exchange(2, both);
    transom_array_end_exchange(2, both);
    for (int i = 0; i < n + 3; i++)
        for (int j = 0; j < M; j++) {
            CHECK(cells[i][j].u == value(first + i - 1, j) && cells[i][j].other == 0 && cells[i][M].u == 0);
            CHECK(i == n + 2 || made[i][j] == value(first + i - 1, j));
        }
    transpose(both[0]);

    MPI_Comm lenient;
    transom_array wrong;
    MPI_Comm_dup(MPI_COMM_WORLD, &lenient);
    MPI_Comm_set_errhandler(lenient, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK_CLASS(transom_array_create(lenient, MPI_INT, 1, &sizes[rank % 2], NULL, NULL, NULL, 0, MPI_ORDER_C, &wrong), MPI_ERR_NOT_SAME);
    CHECK_CLASS(transom_array_create(lenient, rank ? particle : MPI_INT, 1, sizes, NULL, NULL, NULL, 0, MPI_ORDER_C, &wrong), MPI_ERR_TYPE);
    CHECK_CLASS(transom_array_wrap(lenient, rank ? NULL : rows, MPI_DOUBLE, 2, sizes, own, start, NULL, NULL, NULL, NULL, 0, MPI_ORDER_C, &wrong), MPI_ERR_BUFFER);
    CHECK_CLASS(transom_array_end_exchange(1, both), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(transom_array_gather(both[0], 0, NULL), MPI_ERR_BUFFER);
    CHECK_CLASS(transom_checkpoints_add_records(saved, "p", NULL, 0, particle, "kind,at"), MPI_ERR_ARG);
    CHECK_CLASS(transom_checkpoints_restore_step(saved, 3), MPI_ERR_NO_SUCH_FILE);
    CHECK_CLASS(transom_checkpoints_remove(saved, "rows"), MPI_SUCCESS);
    CHECK_CLASS(transom_checkpoints_remove(saved, "rows"), MPI_ERR_ARG);
    transom_checkpoints_close(&saved);
    transom_array_free(&both[0]);
    transom_array_free(&both[1]);
    return MPI_Finalize();
}
