! Rank 1 dies, and the others go on.
program survivors
#ifdef F08
  use mpi_f08
#define COMM type(MPI_Comm)
#define REQUEST type(MPI_Request)
#else
  use mpi
#define COMM integer
#define REQUEST integer
#endif
  implicit none
  COMM :: left
  REQUEST :: request
  integer :: rank, ranks, code, class, flag
  logical :: is_revoked

  call MPI_Init(code)
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, code)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, code)
  if (rank == 1) stop
  flag = 6 + rank
  call MPIX_Comm_agree(MPI_COMM_WORLD, flag, code)
  call MPI_Error_class(code, class, ranks)
  if (class /= MPIX_ERR_PROC_FAILED .or. flag /= 0) call MPI_Abort(MPI_COMM_WORLD, 2, code)
  call MPIX_Comm_revoke(MPI_COMM_WORLD, code)
  call MPIX_Comm_is_revoked(MPI_COMM_WORLD, is_revoked, code)
  call MPIX_Comm_ishrink(MPI_COMM_WORLD, left, request, code)
  call MPI_Wait(request, MPI_STATUS_IGNORE, code)
  call MPI_Allreduce(1, ranks, 1, MPI_INTEGER, MPI_SUM, left, code)
  print "(i0, l2)", ranks, is_revoked
  call MPI_Finalize(code)
end program
