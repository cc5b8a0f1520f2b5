! Solves Laplace's equation on a square plate whose top edge is hot, by Jacobi iteration.
! Now and then all ranks write the plate to one file together. A later run, on any number of
! ranks, goes on from there. The argument limits the steps of this run.
!
!     mpifort -o jacobi jacobi.f90
!     mpiexec -n 4 ./jacobi 500
!     mpiexec -n 3 ./jacobi
program jacobi
  use mpi_f08
  implicit none
  integer, parameter :: side = 33, steps_per_checkpoint = 500
  double precision, parameter :: hot = 100, tolerance = 1d-5
  character(*), parameter :: checkpoint = "jacobi.dat"
  ! The file holds the number of steps, and then the plate.
  integer(MPI_OFFSET_KIND), parameter :: header_bytes = 8

  type(MPI_Comm) :: grid
  type(MPI_Datatype) :: tile_in_file
  integer :: ranks, rank, dims(2), place(2), first(2), last(2), up, down, left, right, step, last_step
  double precision, allocatable :: u(:, :), next(:, :)
  double precision :: change

  call MPI_Init()
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  dims = 0
  call MPI_Dims_create(ranks, 2, dims)
  if (dims(1) > side) error stop "jacobi: too many ranks for the plate"
  call MPI_Cart_create(MPI_COMM_WORLD, 2, dims, [.false., .false.], .true., grid)
  call MPI_Comm_rank(grid, rank)
  call MPI_Cart_coords(grid, rank, 2, place)
  call MPI_Cart_shift(grid, 0, 1, up, down)
  call MPI_Cart_shift(grid, 1, 1, left, right)

  ! A tile has a halo one cell deep. At the plate's edges, that holds the fixed temperatures.
  first = side * place / dims + 1
  last = side * (place + 1) / dims
  allocate (u(first(1) - 1:last(1) + 1, first(2) - 1:last(2) + 1), source=0d0)
  if (first(1) == 1) u(0, :) = hot
  call MPI_Type_create_subarray(2, [side, side], last - first + 1, first - 1, MPI_ORDER_FORTRAN, &
                                MPI_DOUBLE_PRECISION, tile_in_file)
  call MPI_Type_commit(tile_in_file)
  call MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL)

  call restore()
  last_step = step + min(allowed_steps(), huge(step) - step)
  change = hot
  do while (change > tolerance .and. step < last_step)
    call advance(first(1), last(1), first(2), last(2))
    step = step + 1
    if (mod(step, steps_per_checkpoint) == 0) call save()
  end do

  ! By symmetry, the centre ends with a quarter of the hot edge's temperature.
  associate (centre => (side + 1) / 2)
    if (all(first <= centre .and. centre <= last)) &
      print "(a, i0, a, f0.4, a)", "After ", step, " steps the centre is at ", u(centre, centre), " degrees"
  end associate
  call MPI_Type_free(tile_in_file)
  call MPI_Comm_free(grid)
  call MPI_Finalize()

contains

  integer function allowed_steps()
    character(32) :: argument
    integer :: failure
    allowed_steps = huge(allowed_steps)
    if (command_argument_count() == 0) return
    call get_command_argument(1, argument)
    read (argument, *, iostat=failure) allowed_steps
    if (failure /= 0) error stop "usage: jacobi [STEPS]"
  end function

  ! Rows are not contiguous in memory, but mpi_f08 takes any array section.
  subroutine advance(i, m, j, n)
    integer, intent(in) :: i, m, j, n
    call shift(u(i, j:n), up, u(m + 1, j:n), down)
    call shift(u(m, j:n), down, u(i - 1, j:n), up)
    call shift(u(i:m, j), left, u(i:m, n + 1), right)
    call shift(u(i:m, n), right, u(i:m, j - 1), left)
    next = (u(i - 1:m - 1, j:n) + u(i + 1:m + 1, j:n) + u(i:m, j - 1:n - 1) + u(i:m, j + 1:n + 1)) / 4
    change = maxval(abs(next - u(i:m, j:n)))
    u(i:m, j:n) = next
    call MPI_Allreduce(MPI_IN_PLACE, change, 1, MPI_DOUBLE_PRECISION, MPI_MAX, grid)
  end subroutine

  subroutine shift(edge, to, halo, from)
    double precision :: edge(:), halo(:)
    integer, intent(in) :: to, from
    call MPI_Sendrecv(edge, size(edge), MPI_DOUBLE_PRECISION, to, 0, &
                      halo, size(halo), MPI_DOUBLE_PRECISION, from, 0, grid, MPI_STATUS_IGNORE)
  end subroutine

  ! The file gets its name only once it is whole, so a crash leaves the previous checkpoint.
  subroutine save()
    type(MPI_File) :: file
    call MPI_File_open(grid, checkpoint // ".part", MPI_MODE_CREATE + MPI_MODE_WRONLY, MPI_INFO_NULL, file)
    if (rank == 0) call MPI_File_write(file, step, 1, MPI_INTEGER, MPI_STATUS_IGNORE)
    call MPI_File_set_view(file, header_bytes, MPI_DOUBLE_PRECISION, tile_in_file, "native", MPI_INFO_NULL)
    call MPI_File_write_all(file, u(first(1):last(1), first(2):last(2)), product(last - first + 1), &
                            MPI_DOUBLE_PRECISION, MPI_STATUS_IGNORE)
    call MPI_File_sync(file)
    call MPI_File_close(file)
    if (rank == 0) call rename(checkpoint // ".part", checkpoint)
  end subroutine

  subroutine restore()
    type(MPI_File) :: file
    integer(MPI_OFFSET_KIND) :: bytes
    logical :: exists
    step = 0
    inquire (file=checkpoint, exist=exists)
    if (.not. exists) return
    call MPI_File_open(grid, checkpoint, MPI_MODE_RDONLY, MPI_INFO_NULL, file)
    call MPI_File_get_size(file, bytes)
    if (bytes /= header_bytes + 8 * side**2) error stop "jacobi: " // checkpoint // " is not a checkpoint"
    call MPI_File_read_all(file, step, 1, MPI_INTEGER, MPI_STATUS_IGNORE)
    call MPI_File_set_view(file, header_bytes, MPI_DOUBLE_PRECISION, tile_in_file, "native", MPI_INFO_NULL)
    call MPI_File_read_all(file, u(first(1):last(1), first(2):last(2)), product(last - first + 1), &
                           MPI_DOUBLE_PRECISION, MPI_STATUS_IGNORE)
    call MPI_File_close(file)
    if (rank == 0) print "(a, i0)", "Going on from step ", step
  end subroutine
end program
