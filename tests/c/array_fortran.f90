! Checks the last checkpoint of a 5 by 6 array, if there is one, and saves the next.
subroutine restart_and_save(comm, datatype, too_short, order, me, ranks) bind(c)
  use, intrinsic :: iso_c_binding
  use transom
  implicit none
  integer(c_int), value :: comm, datatype, too_short, order, me, ranks
  real(c_double), allocatable, target :: u(:, :)
  real(c_float), target :: singles(1)
  character(:), allocatable :: note
  character(16) :: folder = "saved"
  integer(c_int64_t) :: step
  integer :: saved, first, last, i, j

  first = 6 * me / ranks + 1
  last = 6 * (me + 1) / ranks
  allocate (u(0:6, first - 1:last + 1), source=-1.0_c_double)
  if (transom_checkpoints_open(comm, folder, 2, saved) /= 0) error stop 1
  if (transom_checkpoints_add(saved, "u", u, datatype, [5, 6], [0, first - 1], order, halos=[1, 1]) /= 0) error stop 2
  if (transom_checkpoints_add(saved, "v", u, too_short, [5, 6], [0, first - 1], order, halos=[1, 1]) == 0) error stop 11
  if (transom_checkpoints_add(saved, "v", singles, datatype, [ranks], [me], order) == 0) error stop 12
  if (transom_checkpoints_restore(saved, step) /= 0) error stop 3
  if (transom_checkpoints_get_metadata(saved, "unit", note) /= 0) error stop 4
  if (allocated(note) .neqv. step >= 0) error stop 5
  do j = first, last
    do i = 1, 5
      if (u(i, j) /= merge(100 * step + 10 * i + j, -1_c_int64_t, step >= 0)) error stop 6
      u(i, j) = 100 * (step + 1) + 10 * i + j
    end do
  end do
  if (any(u(0, :) /= -1) .or. any(u(:, last + 1) /= -1)) error stop 7
  if (me == 0 .and. step >= 0) print "(i0, 1x, 2a)", step, note, "."
  if (transom_checkpoints_set_metadata(saved, "unit", "kelvin  ") /= 0) error stop 8
  if (transom_checkpoints_save_in_background(saved, step + 1) /= 0) error stop 9
  if (transom_checkpoints_close(saved) /= 0) error stop 10
end subroutine
