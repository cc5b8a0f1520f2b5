! Array sections and the rest of what only mpi_f08 has. Needs two ranks.
#define CHECK(condition) call check(condition, __LINE__)

program sections
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
  integer, asynchronous, target :: a(6, 5), b(6, 5)
  integer :: me, other, mine(6, 5), theirs(6, 5), wanted(6, 5), i
  type(MPI_Request) :: requests(2)

  call MPI_Init()
  call MPI_Comm_rank(world, me)
  other = 1 - me
  mine = reshape([(100 * me + i, i=1, 30)], [6, 5])
  theirs = mine + 100 * (other - me)
  call messages()
  call parts_of_sections()
  call components()
  call collectives()
  call one_sided()
  call refusals()
  call large_counts()
  call MPI_Finalize()

contains
  subroutine check(holds, line)
    logical :: holds
    integer :: line
    if (.not. holds) print *, "failed at line", line
    if (.not. holds) call MPI_Abort(world, 1)
  end subroutine

  subroutine reset()
    a = mine
    b = 0
    wanted = 0
  end subroutine

  subroutine messages()
    call reset()
    call MPI_Irecv(b(6:1:-2, 2:3), 6, MPI_INTEGER, other, 0, world, requests(1))
    call MPI_Isend(a(2:4, 1:5:4), 6, MPI_INTEGER, other, 0, world, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    wanted(6:1:-2, 2:3) = theirs(2:4, 1:5:4)
    CHECK(all(b == wanted) .and. all(requests == MPI_REQUEST_NULL))
  end subroutine

  ! A count that ends inside a row, and a datatype with gaps of its own.
  subroutine parts_of_sections()
    type(MPI_Datatype) :: alternate
    type(MPI_Status) :: status
    call reset()
    call MPI_Type_vector(3, 1, 2, MPI_INTEGER, alternate)
    call MPI_Type_commit(alternate)
    call MPI_Sendrecv(a(2, :), 1, alternate, other, 4, b(1:3:2, :), 3, MPI_INTEGER, other, 4, world, status)
    wanted(1:3:2, 1) = theirs(2, 1:3:2)
    wanted(1, 2) = theirs(2, 5)
    call MPI_Get_count(status, MPI_INTEGER, i)
    CHECK(all(b == wanted) .and. i == 3 .and. status%MPI_TAG == 4 .and. status%MPI_SOURCE == other)
    call MPI_Type_free(alternate)
  end subroutine

  subroutine components()
    type particle
      double precision :: mass
      integer :: id
    end type
    type(particle), target :: particles(3)
    integer, pointer :: ids(:)
    character(3) :: words(4)
    particles = [(particle(0.5d0, 10 * me + i), i=1, 3)]
    ids => particles%id
    call MPI_Sendrecv_replace(ids, 3, MPI_INTEGER, other, 0, other, 0, world, MPI_STATUS_IGNORE)
    CHECK(all(particles%id == 10 * other + [1, 2, 3]) .and. all(particles%mass == 0.5d0))
    words = merge(["one", "two", "six", "ten"], "...", me == 0)
    call MPI_Bcast(words(1:4:2), 6, MPI_CHARACTER, 0, world)
    CHECK(me == 0 .or. all(words == ["one", "...", "six", "..."]))
  end subroutine

  subroutine collectives()
    call reset()
    call MPI_Allgather(a(1, 1:2), 2, MPI_INTEGER, b(3, :), 2, MPI_INTEGER, world)
    wanted(3, 1:4) = [1, 7, 101, 107]
    CHECK(all(b == wanted))
    call MPI_Iallreduce(MPI_IN_PLACE, a(2, :), 5, MPI_INTEGER, MPI_SUM, world, requests(1))
    a(3, :) = -1
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    CHECK(all(a(2, :) == mine(2, :) + theirs(2, :)) .and. all(a(3, :) == -1) .and. all(a(1, :) == mine(1, :)))
    call MPI_Allreduce_init(a(4, :), b(5, :), 5, MPI_INTEGER, MPI_SUM, world, MPI_INFO_NULL, requests(1))
    do i = 1, 2
      a(4, :) = i
      call MPI_Start(requests(1))
      call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
      CHECK(all(b(5, :) == 2 * i))
    end do
    call MPI_Request_free(requests(1))
  end subroutine

  subroutine one_sided()
    type(MPI_Win) :: win
    type(c_ptr) :: base
    integer, pointer :: part(:)
    call reset()
    call MPI_Win_allocate(20_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, world, base, win)
    call c_f_pointer(base, part, [5])
    part = 1
    call MPI_Win_fence(0, win)
    call MPI_Accumulate(a(6, :), 5, MPI_INTEGER, other, 0_MPI_ADDRESS_KIND, 5, MPI_INTEGER, MPI_SUM, win)
    call MPI_Win_fence(0, win)
    call MPI_Get(b(2, :), 5, MPI_INTEGER, other, 0_MPI_ADDRESS_KIND, 5, MPI_INTEGER, win)
    call MPI_Win_fence(0, win)
    wanted(2, :) = mine(6, :) + 1
    CHECK(all(part == theirs(6, :) + 1) .and. all(b == wanted))
    call MPI_Win_free(win)
  end subroutine

  subroutine refusals()
    type(MPI_Win) :: win
    integer :: codes(2), classes(2)
    call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN)
    call MPI_Send(a(1, :), 6, MPI_INTEGER, other, 0, world, codes(1))
    call MPI_Win_create(a(1, :), 20_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, world, win, codes(2))
    do i = 1, 2
      call MPI_Error_class(codes(i), classes(i))
    end do
    CHECK(all(classes == MPI_ERR_BUFFER))
  end subroutine

  subroutine large_counts()
    type(MPI_Datatype) :: huge_type
    integer(MPI_COUNT_KIND) :: bytes
    call MPI_Type_contiguous(2_MPI_COUNT_KIND**33, MPI_INTEGER, huge_type)
    call MPI_Type_size(huge_type, bytes)
    call MPI_Sizeof((1d0, 2d0), i)
    CHECK(bytes == 2_MPI_COUNT_KIND**35 .and. huge_type /= MPI_INTEGER .and. i == 16)
    call MPI_Type_free(huge_type)
  end subroutine
end program
