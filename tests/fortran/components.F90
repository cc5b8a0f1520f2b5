! One component of an array of structures, in each kind of call that keeps its buffer. Needs two ranks.
#define CHECK(condition) call check(condition, __LINE__)
#ifdef F08
#define MODULE mpi_f08
#define HANDLE(name) type(name)
#else
#define MODULE mpi
#define HANDLE(name) integer
#endif

program components
  use MODULE
  implicit none
  type particle
    integer :: id
    double precision :: mass
    character(3) :: name
  end type
  type(particle), asynchronous :: p(4), q(4)
  HANDLE(MPI_Comm), parameter :: world = MPI_COMM_WORLD
  HANDLE(MPI_Datatype), parameter :: real8 = MPI_DOUBLE_PRECISION
  HANDLE(MPI_Request) :: requests(2)
  double precision :: mine(4), theirs(4)
  integer :: me, other, i, e

  call MPI_Init(e)
  call MPI_Comm_rank(world, me, e)
  other = 1 - me
  mine = [(10 * me + i, i=1, 4)]
  theirs = [(10 * other + i, i=1, 4)]
  call messages()
  call collectives()
  call one_sided()
  call files()
  call MPI_Finalize(e)

contains
  subroutine check(holds, line)
    logical :: holds
    integer :: line
    if (.not. holds) print *, "failed at line", line
    if (.not. holds) call MPI_Abort(world, 1, e)
  end subroutine

  subroutine reset()
    p = particle(7, 0, "...")
    q = particle(8, 0, merge("one", "two", me == 0))
    q%mass = mine
  end subroutine

  subroutine messages()
    call reset()
    call MPI_Irecv(p%mass, 4, real8, other, 0, world, requests(1), e)
    call MPI_Irecv(p(4:1:-2)%name, 6, MPI_CHARACTER, other, 1, world, requests(2), e)
    call MPI_Barrier(world, e)
    call MPI_Send(q%mass, 4, real8, other, 0, world, e)
    call MPI_Send(q%name, 6, MPI_CHARACTER, other, 1, world, e)
    call MPI_F_sync_reg(p%mass)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
    CHECK(all(p%mass == theirs) .and. all(p%id == 7))
    CHECK(all(p(2:4:2)%name == merge("two", "one", me == 0)) .and. all(p(1:3:2)%name == "..."))

    call MPI_Recv_init(p%mass, 4, real8, other, 0, world, requests(1), e)
    call MPI_Send_init(q%mass, 4, real8, other, 0, world, requests(2), e)
    do i = 2, 3
      q%mass = i * mine
      call MPI_Startall(2, requests, e)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
      CHECK(all(p%mass == i * theirs))
    end do
    call MPI_Request_free(requests(1), e)
    call MPI_Request_free(requests(2), e)
  end subroutine

  subroutine collectives()
    double precision, allocatable :: only_on_root(:, :)
    call reset()
    call MPI_Iallreduce(q%mass, p%mass, 4, real8, MPI_SUM, world, requests(1), e)
    call MPI_Iallreduce(MPI_IN_PLACE, q%id, 4, MPI_INTEGER, MPI_SUM, world, requests(2), e)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
    CHECK(all(p%mass == mine + theirs) .and. all(q%id == 16) .and. all(p%id == 7))
    if (me == 0) allocate (only_on_root(4, 2))
    call MPI_Igather(q%mass, 4, real8, only_on_root, 4, real8, 0, world, requests(1), e)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE, e)
    if (me == 0) CHECK(all(only_on_root(:, 2) == theirs))
  end subroutine

  subroutine one_sided()
    HANDLE(MPI_Win) :: win
    integer(MPI_ADDRESS_KIND), parameter :: start = 0, bytes = 32
    double precision, asynchronous :: exposed(4)
    call reset()
    exposed = mine
    call MPI_Win_create(exposed, bytes, 8, MPI_INFO_NULL, world, win, e)
    call MPI_Win_fence(0, win, e)
    call MPI_Get_accumulate(q%mass, 4, real8, p%mass, 4, real8, other, start, 4, real8, MPI_SUM, win, e)
    call MPI_Win_fence(0, win, e)
    CHECK(all(p%mass == theirs) .and. all(exposed == mine + theirs))
    call MPI_Win_free(win, e)
    call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN, e)
    call MPI_Win_create(p%mass, bytes, 8, MPI_INFO_NULL, world, win, i)
    call MPI_Error_class(i, other, e)
    CHECK(other == MPI_ERR_BUFFER)
    other = 1 - me
  end subroutine

  subroutine files()
    HANDLE(MPI_File) :: file
    call reset()
    call MPI_File_open(world, "masses", MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, e)
    call MPI_File_iwrite_at(file, 32_MPI_OFFSET_KIND * me, q%mass, 4, real8, requests(1), e)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE, e)
    call MPI_File_read_at_all_begin(file, 32_MPI_OFFSET_KIND * me, p%mass, 4, real8, e)
    call MPI_File_read_at_all_end(file, p%mass, MPI_STATUS_IGNORE, e)
    call MPI_File_close(file, e)
    CHECK(all(p%mass == mine) .and. all(p%id == 7))
  end subroutine
end program
