! Transom's constants for Fortran. Prefer `use mpi_f08` or `use mpi`,
! which also check the arguments of each call.
@CONSTANTS@
@SENTINELS@
      logical, parameter :: MPI_SUBARRAYS_SUPPORTED = .false.
      logical, parameter :: MPI_ASYNC_PROTECTS_NONBLOCKING = .false.
      external MPI_COMM_DUP_FN, MPI_TYPE_DUP_FN, MPI_WIN_DUP_FN
      external MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN
      external MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN
      external MPI_WIN_NULL_COPY_FN, MPI_WIN_NULL_DELETE_FN
      external MPI_DUP_FN, MPI_NULL_COPY_FN, MPI_NULL_DELETE_FN
      external MPI_CONVERSION_FN_NULL
      double precision, external :: MPI_WTIME, MPI_WTICK
      double precision, external :: PMPI_WTIME, PMPI_WTICK
