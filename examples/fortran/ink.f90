! Ink spreads over a surface that wraps around. usage: ink LAST_STEP
program spread_ink
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use mpi
  use transom
  implicit none
  real(real64), pointer :: u(:, :) => null()
  integer(int64) :: first, last = 10, step
  integer :: ink, saved, lo(2), hi(2), i, j, rank, code
  character(20) :: argument

  call MPI_Init(code)
  call get_command_argument(1, argument)
  if (argument /= "") read (argument, *) last
  code = transom_array_create(MPI_COMM_WORLD, MPI_REAL8, [60, 48], ink, halos=[1, 1], periods=[.true., .true.])
  code = transom_array_pointer(ink, u)
  code = transom_array_bounds(ink, lo, hi)
  do concurrent(i=lo(1):hi(1), j=lo(2):hi(2))
    u(i, j) = mod(7 * (i - 1) + 3 * (j - 1), 11)
  end do

  code = transom_checkpoints_open(MPI_COMM_WORLD, "ink", 2, saved)
  ! C order in the file, as in the other languages. transom_checkpoints_add_array would keep Fortran's.
  code = transom_checkpoints_add(saved, "ink", u, MPI_REAL8, [60, 48], lo - 1, MPI_ORDER_C, halos=[1, 1])
  code = transom_checkpoints_restore(saved, first)
  first = max(first, 0_int64)
  do step = first + 1, last
    code = transom_array_exchange_halos(ink)
    associate (i0 => lo(1), i1 => hi(1), j0 => lo(2), j1 => hi(2))
      u(i0:i1, j0:j1) = ((u(i0 - 1:i1 - 1, j0:j1) + u(i0 + 1:i1 + 1, j0:j1)) &
                         + (u(i0:i1, j0 - 1:j1 - 1) + u(i0:i1, j0 + 1:j1 + 1))) / 4
    end associate
    if (mod(step, 10_int64) == 0) code = transom_checkpoints_save(saved, step)
  end do

  call MPI_Comm_rank(MPI_COMM_WORLD, rank, code)
  if (rank == 0) print "(a, i0, a, i0)", "Fortran went from step ", first, " to ", last
  code = transom_checkpoints_close(saved)
  code = transom_array_free(ink)
  call MPI_Finalize(code)
end program
