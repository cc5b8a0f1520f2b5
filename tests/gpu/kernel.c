/* The example's kernel, as a module for the stand-in. */

#include <stddef.h>

#define __global__
static struct { unsigned x, y, z; } blockIdx, threadIdx, blockDim;

#include "../../examples/gpu/kernel.cu"

static void run(void *parameter, unsigned *sizes) {
    blockDim.x = sizes[3];
    for (blockIdx.z = 0; blockIdx.z < sizes[2]; blockIdx.z++)
        for (blockIdx.y = 0; blockIdx.y < sizes[1]; blockIdx.y++)
            for (blockIdx.x = 0; blockIdx.x < sizes[0]; blockIdx.x++)
                for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++) sweep(*(struct slices *)parameter);
}

struct { void (*run)(void *, unsigned *); size_t parameter_bytes; } on_host = {run, sizeof(struct slices)};
