/* Windows on the program's own memory, beside messages and allocated windows. */
// ranks: 2
#include "calls.h"
#include "halo.h"

static MPI_Win allocated;
static MPI_Aint start;
static MPI_Datatype column;

#define FLUSHED(name, window, runs, ...)                      \
    static double name(void) {                                \
        double nanoseconds;                                   \
        TIME_FLUSHED(nanoseconds, window, runs, __VA_ARGS__); \
        return nanoseconds;                                   \
    }

FLUSHED(put, win, runs, MPI_Put(sent, 1, MPI_LONG, 1, start, 1, MPI_LONG, win))
FLUSHED(fetch_and_add, win, runs, MPI_Fetch_and_op(sent, received, MPI_LONG, 1, start, MPI_SUM, win))
FLUSHED(long_put, win, 20, MPI_Put(sent, MOST_BYTES, MPI_BYTE, 1, 0, MOST_BYTES, MPI_BYTE, win))
FLUSHED(allocated_put, allocated, 20, MPI_Put(sent, MOST_BYTES, MPI_BYTE, 1, 0, MOST_BYTES, MPI_BYTE, allocated))
FLUSHED(column_put, win, 300, MPI_Put(sent, 4096, MPI_DOUBLE, 1, 0, 1, column, win))
FLUSHED(allocated_column, allocated, 300, MPI_Put(sent, 4096, MPI_DOUBLE, 1, 0, 1, column, allocated))
TIMER(create, 200, MPI_Win_create(received, 4096, 1, MPI_INFO_NULL, WORLD, &win); MPI_Win_free(&win))
TIMER(allocate, 200, MPI_Win_allocate(4096, 1, MPI_INFO_NULL, WORLD, &block, &win); MPI_Win_free(&win))

int main(int argc, char **argv) {
    calls_begin(&argc, &argv);
    char *own = filled(MOST_BYTES), *mapped;
    MPI_Type_vector(4096, 1, 16, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);
    MPI_Win_allocate(MOST_BYTES, 1, MPI_INFO_NULL, WORLD, &mapped, &allocated);
    memset(mapped, 1, MOST_BYTES);
    MPI_Win_create(own, MOST_BYTES, 1, MPI_INFO_NULL, WORLD, &win);
    COMPARE("own memory: put and flush", "ns", put, round_trip, "<= 1.5");
    COMPARE("own memory: fetch-and-add and flush", "ns", fetch_and_add, round_trip, "<= 1.5");
    COMPARE("own memory: 4 MiB put", "ns", long_put, allocated_put, "<= 1.6");
    COMPARE("own memory: put of a column", "ns", column_put, allocated_column, "<= 2");
    MPI_Win_free(&win), MPI_Win_free(&allocated);

    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_attach(win, own, MOST_BYTES);
    MPI_Get_address(own, &start);
    MPI_Bcast(&start, 1, MPI_AINT, 1, WORLD);
    COMPARE("attached memory: put and flush", "ns", put, round_trip, "<= 1.5");
    MPI_Win_detach(win, own);
    MPI_Win_free(&win);
    COMPARE("Win_create and Win_free", "ns", create, sendrecv, "<= 60");
    COMPARE("Win_allocate and Win_free", "ns", allocate, sendrecv, "<= 60");

    for (int side = 32; side <= 128; side *= 2)
        for (int depth = 1; depth <= 4; depth *= 4) {
            char what[40];
            snprintf(what, sizeof what, "halo of %d^3, %d deep", side, depth);
            block = filled(block_bytes(side, depth));
            MPI_Win_create(block, block_bytes(side, depth), sizeof *block, MPI_INFO_NULL, WORLD, &win);
            halo_begin(side, depth);
            compare_halos(what, ">= 1");
            halo_end();
            MPI_Win_free(&win);
            free(block);
        }
    return bench_end();
}
