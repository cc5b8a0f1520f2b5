/* MPI_Pack beside the loop that a C programmer would write. */
// ranks: 1
#include <stddef.h>

#include "bench.h"

enum { SIDE = 136, INNER = 128, DEPTH = 4, ITEMS = 1 << 16, RUNS = 40 };

struct particle { double position[3]; int id; float unsent; double mass; };

static double (*block)[SIDE][SIDE], *values;
static struct particle *particles;
static char *packed;
static void *source;
static MPI_Datatype type;
static int count, bytes;

#define RATE(name, ...)                       \
    static double name(void) {                \
        double nanoseconds;                   \
        TIME(nanoseconds, RUNS, __VA_ARGS__); \
        return 1e3 * bytes / nanoseconds;     \
    }

RATE(by_library, int position = 0; MPI_Pack(source, count, type, packed, bytes, &position, MPI_COMM_SELF))

RATE(face_loop, {
    double *to = (double *)packed;
    for (int i = DEPTH; i < DEPTH + INNER; i++)
        for (int j = DEPTH; j < DEPTH + INNER; j++)
            for (int k = DEPTH; k < 2 * DEPTH; k++) *to++ = block[i][j][k];
})

RATE(vector_loop, for (int i = 0; i < ITEMS; i++) ((double *)packed)[i] = values[2 * i])

RATE(struct_loop, {
    char *to = packed;
    for (int i = 0; i < ITEMS; i++, to += 36) {
        memcpy(to, particles[i].position, 24);
        memcpy(to + 24, &particles[i].id, 4);
        memcpy(to + 28, &particles[i].mass, 8);
    }
})

static void use(void *data, int items) {
    source = data, count = items;
    MPI_Type_commit(&type);
    MPI_Pack_size(count, type, MPI_COMM_SELF, &bytes);
}

int main(int argc, char **argv) {
    bench_begin(&argc, &argv);
    block = filled(SIDE * sizeof *block), values = filled(2 * ITEMS * sizeof *values);
    particles = filled(ITEMS * sizeof *particles), packed = filled(4 * MIB);

    MPI_Type_create_subarray(3, (int[]){SIDE, SIDE, SIDE}, (int[]){INNER, INNER, DEPTH}, (int[]){DEPTH, DEPTH, DEPTH},
                             MPI_ORDER_C, MPI_DOUBLE, &type);
    use(block, 1);
    COMPARE("packing a subarray face", "MB/s", by_library, face_loop, ">= 1");
    MPI_Type_free(&type);

    MPI_Type_vector(ITEMS, 1, 2, MPI_DOUBLE, &type);
    use(values, 1);
    COMPARE("packing a vector", "MB/s", by_library, vector_loop, ">= 1");
    MPI_Type_free(&type);

    MPI_Aint places[] = {0, offsetof(struct particle, id), offsetof(struct particle, mass)};
    MPI_Type_create_struct(3, (int[]){3, 1, 1}, places, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT, MPI_DOUBLE}, &type);
    use(particles, ITEMS);
    COMPARE("packing an array of structs", "MB/s", by_library, struct_loop, ">= 1");
    MPI_Type_free(&type);
    return bench_end();
}
