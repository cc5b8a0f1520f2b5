/* Programs that were written for Open MPI look here for the MPIX_ calls, which mpi.h declares. */

#include <mpi.h>

/* MPIX_Query_cuda_support tells whether that holds on the host at hand. */
#define MPIX_CUDA_AWARE_SUPPORT 1
