! Both ranks receive first, through a profiling routine that announces each call.
program stuck
  use mpi_f08
  implicit none
  integer :: me, value
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, me)
  call MPI_Recv(value, 1, MPI_INTEGER, 1 - me, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
  call MPI_Finalize()
end program

subroutine MPI_Comm_rank_f08(comm, rank, ierror)
  use mpi_f08, only: MPI_Comm, PMPI_Comm_rank
  implicit none
  type(MPI_Comm), intent(in) :: comm
  integer :: rank
  integer, optional :: ierror
  print "(a)", "profiled"
  call PMPI_Comm_rank(comm, rank, ierror)
end subroutine
