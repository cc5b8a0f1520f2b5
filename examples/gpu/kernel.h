/* What stencil.c tells the kernel. */

enum { REACH = 4 };

/* The grids, whose rows have `nx` cells and whose slices have `ny` rows, and the first slice to compute. */
struct slices {
    float *next;
    const float *now;
    int nx, ny, first;
};
