/* Programs that were written for Open MPI look here for the MPIX_ calls, which mpi.h declares. */

#include <mpi.h>
