/* One step of the 25-point stencil. Cells within its reach of the grid's sides stay as they are. */

#include "kernel.h"

#ifdef __cplusplus
extern "C"
#endif
__global__ void sweep(struct slices it) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y, z = it.first + blockIdx.z;
    if (x < REACH || x >= it.nx - REACH || y < REACH || y >= it.ny - REACH) return;
    long row = it.nx, slice = row * it.ny, at = z * slice + y * row + x;
    const float *u = it.now + at;
    float sum = u[0] * 19 / 64, weight = 1.0f / 16;
    for (long d = 1; d <= REACH; d++, weight /= 2)
        sum += weight * (u[-d] + u[d] + u[-d * row] + u[d * row] + u[-d * slice] + u[d * slice]);
    it.next[at] = sum;
}
