/* Messages and checkpoints of a GPU's memory, beside the driver's own copies. Two ranks share the first GPU.
   `make gpu-test` builds and runs it. */
#include "c/bench.h"

#include <cuda.h>
#include <transom.h>

enum { BYTES = 64 * MIB, SAVED = 512 * MIB };
static CUdeviceptr here, there;
static CUstream stream;
static void *pinned;
static transom_checkpoints saved;

static void check(CUresult result) {
    if (result != CUDA_SUCCESS) fprintf(stderr, "CUDA error %u\n", result), MPI_Abort(MPI_COMM_WORLD, 1);
}

static double copy(CUdeviceptr to, size_t bytes, int runs) {
    double nanoseconds;
    TIME(nanoseconds, runs, check(cuMemcpyAsync(to, here, bytes, stream)), check(cuStreamSynchronize(stream)));
    return nanoseconds;
}

static double device_copy(void) {
    double nanoseconds = rank == 0 ? copy(there, BYTES, 10) : 1;
    MPI_Barrier(MPI_COMM_WORLD);
    return 1e3 * BYTES / nanoseconds;
}

/* One way, since processes that share a GPU take turns on it. */
static double message(void) {
    double nanoseconds;
    TIME(nanoseconds, 10, rank ? MPI_Recv((void *)there, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
                               : MPI_Send((void *)here, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD));
    return 1e3 * BYTES / nanoseconds;
}

static double pinned_copy(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    return copy((CUdeviceptr)pinned, SAVED, 1) / 1e3;
}

static double pause_of_save(void) {
    static int step;
    check(cuMemsetD8(here, ++step, SAVED)), check(cuCtxSynchronize());
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    transom_checkpoints_save_in_background(saved, step);
    double microseconds = (MPI_Wtime() - start) * 1e6;
    transom_checkpoints_wait(saved);
    return microseconds;
}

int main(int argc, char **argv) {
    CUcontext context;
    bench_begin(&argc, &argv);
    check(cuInit(0)), check(cuDevicePrimaryCtxRetain(&context, 0)), check(cuCtxSetCurrent(context));
    check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    check(cuMemAlloc(&here, SAVED)), check(cuMemAlloc(&there, BYTES)), check(cuMemHostAlloc(&pinned, SAVED, 0));
    COMPARE("64 MiB message", "MB/s", message, device_copy, ">= 0.9");

    int64_t own = SAVED, all = own * ranks, start = own * rank;
    transom_checkpoints_open(MPI_COMM_WORLD, "checkpoints", 1, &saved);
    transom_checkpoints_add(saved, "u", (void *)here, MPI_BYTE, 1, &all, &own, &start, NULL, MPI_ORDER_C);
    compare_rounds(5, "Pause of a save, 512 MiB a rank", "us", pause_of_save, "pinned_copy", pinned_copy, "<= 1.2");
    transom_checkpoints_close(&saved);
    return bench_end();
}
