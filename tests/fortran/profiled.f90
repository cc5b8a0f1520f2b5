! Profilers for both modules see a call that keeps its buffer, and hand the buffer on.
subroutine MPI_Irecv(buf, count, datatype, source, tag, comm, request, ierror)
  use mpi, only: PMPI_Irecv
  type(*) :: buf(*)
  integer :: count, datatype, source, tag, comm, request, ierror
  print "(a)", "mpi"
  call PMPI_Irecv(buf, count, datatype, source, tag, comm, request, ierror)
end subroutine

subroutine MPI_Irecv_f08ts(buf, count, datatype, source, tag, comm, request, ierror)
  use mpi_f08, only: PMPI_Irecv, MPI_Datatype, MPI_Comm, MPI_Request
  type(*), asynchronous :: buf(..)
  integer :: count, source, tag
  type(MPI_Datatype) :: datatype
  type(MPI_Comm) :: comm
  type(MPI_Request) :: request
  integer, optional :: ierror
  print "(a)", "mpi_f08"
  call PMPI_Irecv(buf, count, datatype, source, tag, comm, request, ierror)
end subroutine

subroutine with_mpi()
  use mpi
  integer, asynchronous :: values(3)
  integer :: request, e
  call MPI_Irecv(values, 3, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, e)
  call MPI_Send([1, 2, 3], 3, MPI_INTEGER, 0, 0, MPI_COMM_SELF, e)
  call MPI_Wait(request, MPI_STATUS_IGNORE, e)
  print "(3i2)", values
end subroutine

program profiled
  use mpi_f08
  type pair
    integer :: skipped = 0, value = 0
  end type
  type(pair), asynchronous :: pairs(3)
  type(MPI_Request) :: request
  call MPI_Init()
  call with_mpi()
  call MPI_Irecv(pairs%value, 3, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request)
  call MPI_Send([4, 5, 6], 3, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  print "(6i2)", pairs
  call MPI_Finalize()
end program
