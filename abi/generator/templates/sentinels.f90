      integer, parameter :: MPI_INTEGER_KIND = 4, MPI_ADDRESS_KIND = 8
      integer, parameter :: MPI_OFFSET_KIND = 8, MPI_COUNT_KIND = 8
      integer, parameter :: MPI_STATUS_SIZE = MPI_F_STATUS_SIZE
      integer, parameter :: MPI_SOURCE = MPI_F_SOURCE + 1
      integer, parameter :: MPI_TAG = MPI_F_TAG + 1
      integer, parameter :: MPI_ERROR = MPI_F_ERROR + 1
! The library knows these by their addresses.
      integer :: MPI_BOTTOM, MPI_IN_PLACE, MPI_BUFFER_AUTOMATIC
      integer :: MPI_STATUS_IGNORE(MPI_STATUS_SIZE)
      integer :: MPI_STATUSES_IGNORE(MPI_STATUS_SIZE, 1)
      integer :: MPI_UNWEIGHTED(1), MPI_WEIGHTS_EMPTY(1)
      integer :: MPI_ERRCODES_IGNORE(1)
      character :: MPI_ARGVS_NULL(1, 1), MPI_ARGV_NULL(1)
