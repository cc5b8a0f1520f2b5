! The call of docs/fortran.md, which receives into one row of a matrix.
program section
  use mpi_f08
  implicit none
  integer, parameter :: n = 2, up = 0
  double precision, asynchronous :: u(0:n, 0:n) = 0
  type(MPI_Comm) :: comm
  type(MPI_Request) :: request

  call MPI_Init()
  comm = MPI_COMM_SELF
  call MPI_Irecv(u(0, 1:n), n, MPI_DOUBLE_PRECISION, up, 0, comm, request)
  call MPI_Send([1d0, 2d0], n, MPI_DOUBLE_PRECISION, up, 0, comm)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  print '(*(i0, :, " "))', nint(u)
  call MPI_Finalize()
end program
