! The module transom. The first run saves; later ones restore, and say whether the particles were
! the ranks' own.
#define OK(code) if ((code) /= 0) call fail(__LINE__)
#define CHECK(condition) if (.not. (condition)) call fail(__LINE__)
program arrays
  use, intrinsic :: iso_fortran_env, only: int64, real32, real64
  use mpi
  use transom
  implicit none
  type, bind(c) :: particle
    real(real64) :: mass
    integer :: id
  end type
  type(particle), allocatable, target :: p(:)
  real(real64), allocatable, target :: state(:, :, :), x(:, :), whole(:, :)
  real(real64), target :: time = 0, part(2, 1)
  real(real64), pointer :: u(:, :) => null(), columns(:, :) => null(), too_flat(:) => null()
  real(real32), pointer :: too_short(:, :) => null()
  type(particle), target :: cells(0:3)
  integer(int64), allocatable :: steps(:), sizes(:)
  logical :: is_due
  integer(int64) :: step, count
  integer(MPI_ADDRESS_KIND) :: offsets(2) = [0, 8]
  character(:), allocatable :: note
  character(12) :: padded = "plane"
  integer :: me, ranks, made, wrapped, turned, masses, wrong, saved, record, lo(2), hi(2), i, j, e

  call MPI_Init(e)
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, e)
  call MPI_Comm_rank(MPI_COMM_WORLD, me, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  call MPI_Type_create_struct(2, [1, 1], offsets, [MPI_REAL8, MPI_INTEGER], record, e)
  call MPI_Type_commit(record, e)

  OK(transom_array_create(MPI_COMM_WORLD, MPI_REAL8, [6, 12], made, [1, 1], [.true., .true.], .true., [1, 0]))
  OK(transom_array_pointer(made, u))
  OK(transom_array_bounds(made, lo, hi))
  CHECK(all(lo == [1, 1 + me * 12 / ranks]) .and. all(lbound(u) == lo - 1) .and. all(ubound(u) == hi + 1))
  CHECK(transom_array_pointer(made, too_short) /= 0)
  CHECK(transom_array_pointer(made, too_flat) /= 0)
  allocate (state(3, 6, lo(2):hi(2) + 2), source=-1.0_real64)
  OK(transom_array_wrap(MPI_COMM_WORLD, state(2, :, :), MPI_REAL8, [6, 12], lo - 1, wrapped, upper_halos=[0, 2]))
  CHECK(transom_array_wrap(MPI_COMM_WORLD, state(2, :, :), MPI_REAL8, [3, 6, 12], lo - 1, wrong) /= 0)

  allocate (p(0), x(3, 0))
  OK(transom_checkpoints_open(MPI_COMM_WORLD, "saved", 2, saved))
  OK(transom_checkpoints_add_array(saved, "u", made))
  OK(transom_checkpoints_add(saved, padded, state(2, :, :hi(2)), MPI_REAL8, [6, 12], lo - 1, MPI_ORDER_FORTRAN))
  do i = 0, 1
    OK(transom_checkpoints_add_block(saved, "halves", state(3, 1 + 3 * i:3 + 3 * i, :hi(2)), MPI_REAL8, [6, 12], [3 * i, lo(2) - 1]))
  end do
  OK(transom_checkpoints_add_replicated(saved, "time", time, MPI_REAL8))
  OK(transom_checkpoints_add_records(saved, "p", p, record, "mass,id"))
  OK(transom_checkpoints_add_records(saved, "x", x, MPI_REAL8))
  OK(transom_checkpoints_restore(saved, step))
  if (step < 0) then
    do j = lo(2), hi(2)
      u(1:6, j) = [(value(i, j), i=1, 6)]
      state(2, :, j) = u(1:6, j)
      state(3, :, j) = -u(1:6, j)
    end do
    do step = 1, 2
      time = step / 2.0
      p = [(particle(i, me), i=1, 2 * me * int(step))]
      x = spread(p%mass, 1, 3)
      OK(transom_checkpoints_add_records(saved, "p", p, record, "mass,id"))
      OK(transom_checkpoints_add_records(saved, "x", x, MPI_REAL8))
      OK(transom_checkpoints_set_metadata(saved, "note", merge("one", "two", step == 1)))
      OK(transom_checkpoints_is_due(saved, 1e9_real64, is_due))
      CHECK(is_due .eqv. step == 1)
      OK(transom_checkpoints_save(saved, step))
    end do
    if (me == 0) print "(a)", "fresh"
  else
    OK(transom_checkpoints_list(saved, steps))
    OK(transom_checkpoints_get_listed_shape(saved, steps(1), "x", sizes))
    OK(transom_checkpoints_get_metadata(saved, "note", note, steps(1)))
    CHECK(step == 2 .and. all(steps == [1, 2]) .and. all(sizes == [6, 3]) .and. note == "one")
    OK(transom_checkpoints_restore_step(saved, steps(1)))
    OK(transom_checkpoints_count_records(saved, "p", count))
    CHECK(time == 0.5 .and. count == merge(2 * me, 3, ranks == 3))
    deallocate (p, x)
    allocate (p(count), x(3, count))
    OK(transom_checkpoints_take_records(saved, "p", p))
    OK(transom_checkpoints_take_records(saved, "x", x))
    CHECK(all(x(2, :) == p%mass))
    if (me == ranks - 1) then
      CHECK(p(count)%mass == 4 .and. p(count)%id == 2)
    end if
    OK(transom_checkpoints_read_part(saved, step, "plane", part, MPI_REAL8, [6, 12], [me, 4]))
    CHECK(all(part(:, 1) == [value(me + 1, 5), value(me + 2, 5)]))
    if (me == 0) print "(a)", trim(merge("own ", "even", count == 0))
  end if

  OK(transom_array_begin_exchange([made, wrapped]))
  OK(transom_array_end_exchange([made, wrapped]))
  do j = lo(2) - 1, hi(2) + 1
    CHECK(all(u(:, j) == [(value(i, j), i=0, 7)]))
  end do
  do j = lo(2), hi(2) + 2
    CHECK(all(state(2, :, j) == merge([(value(i, j), i=1, 6)], -1.0_real64, j <= 12)))
  end do
  CHECK(all(state(1, :, :) == -1) .and. all(state(3, :, :hi(2)) == -state(2, :, :hi(2))))

  cells = particle(me, -1)
  OK(transom_array_wrap(MPI_COMM_WORLD, cells%mass, MPI_REAL8, [2 * ranks], [2 * me], masses, [1], periods=[.true.]))
  OK(transom_array_exchange_halos(masses))
  CHECK(cells(3)%mass == mod(me + 1, ranks) .and. all(cells%id == -1))

  OK(transom_array_create(MPI_COMM_WORLD, MPI_REAL8, [6, 12], turned, grid=[ranks, 1]))
  OK(transom_array_redistribute(wrapped, turned))
  OK(transom_array_pointer(turned, columns))
  CHECK(columns(1 + me * 6 / ranks, 12) == value(1 + me * 6 / ranks, 12))
  if (me == 1) allocate (whole(6, 12))
  OK(transom_array_gather(turned, 1, whole))
  if (me == 1) whole = whole + 1
  OK(transom_array_scatter(made, 1, whole))
  CHECK(u(2, hi(2)) == value(2, hi(2)) + 1)

  OK(transom_checkpoints_remove(saved, "halves"))
  OK(transom_checkpoints_close(saved))
  OK(transom_array_free(made))
  call MPI_Finalize(e)

contains

  pure real(real64) function value(i, j)
    integer, intent(in) :: i, j
    value = 100 * modulo(i - 1, 6) + modulo(j - 1, 12)
  end function

  subroutine fail(line)
    integer, intent(in) :: line
    print *, "rank", me, "fails in line", line
    call MPI_Abort(MPI_COMM_WORLD, 1, e)
  end subroutine
end program
