! What the integer-handle bindings convert on the way to C. Built with mpif.h, and with -DMODULE with `use mpi`.
#define CHECK(condition) call check(condition, __LINE__)
#ifdef MODULE
#define BINDING use mpi; implicit none
#else
#define BINDING use header; implicit none
module header
  implicit none
  include "mpif.h"
end module
#endif

module cases
  BINDING
  integer :: me, ranks, e, deletions = 0
contains
  subroutine check(holds, line)
    logical :: holds
    integer :: line
    if (.not. holds) print *, "failed at line", line
    if (.not. holds) call MPI_Abort(MPI_COMM_WORLD, 1, e)
  end subroutine

  subroutine sentinels()
    integer :: values(2)
    integer, volatile :: hidden(2)
    integer :: absolute, graph, none(1), sources, destinations
    integer(MPI_ADDRESS_KIND) :: address(1)
    logical :: weighted
    values = me + 1
    call MPI_Allreduce(MPI_IN_PLACE, values, 2, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, e)
    CHECK(all(values == ranks))
    hidden = me
    call MPI_Get_address(hidden(2), address(1), e)
    call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, e)
    call MPI_Type_commit(absolute, e)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 1, MPI_COMM_WORLD, e)
    CHECK(all(hidden == [me, 1]))
    call MPI_Type_free(absolute, e)
    CHECK(absolute == MPI_DATATYPE_NULL)
    MPI_STATUS_IGNORE = -7
    call MPI_Sendrecv_replace(values, 2, MPI_INTEGER, me, 0, me, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
    CHECK(all(MPI_STATUS_IGNORE == -7))
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 0, none, MPI_UNWEIGHTED, 0, none, MPI_UNWEIGHTED, MPI_INFO_NULL, .false., graph, e)
    call MPI_Dist_graph_neighbors_count(graph, sources, destinations, weighted, e)
    CHECK(.not. weighted)
  end subroutine

  subroutine requests()
    integer :: list(40), statuses(MPI_STATUS_SIZE, 40), got(40), indices(40), count, i
    do i = 1, 40
      call MPI_Irecv(got(i), 1, MPI_INTEGER, me, i, MPI_COMM_WORLD, list(i), e)
    end do
    call MPI_Ssend(33, 1, MPI_INTEGER, me, 33, MPI_COMM_WORLD, e)
    call MPI_Waitany(40, list, i, statuses(:, 1), e)
    CHECK(i == 33 .and. list(33) == MPI_REQUEST_NULL .and. statuses(MPI_TAG, 1) == 33)
    do i = 1, 40
      if (i /= 33) call MPI_Ssend(i, 1, MPI_INTEGER, me, i, MPI_COMM_WORLD, e)
    end do
    call MPI_Waitsome(40, list, count, indices, statuses, e)
    CHECK(count == 39 .and. all(indices(:39) == statuses(MPI_TAG, :39)) .and. all(list == MPI_REQUEST_NULL))
    call MPI_Waitany(40, list, i, MPI_STATUS_IGNORE, e)
    CHECK(i == MPI_UNDEFINED)
  end subroutine

  subroutine strings()
    character(12) :: text
    character(3) :: short(2)
    integer :: info, length
    logical :: found
    call MPI_Info_create(info, e)
    call MPI_Info_set(info, "  key ", " a value  ", e)
    text = "unchanged"
    length = len(text)
    call MPI_Info_get_string(info, "other", length, text, found, e)
    CHECK(.not. found .and. text == "unchanged" .and. length == len(text))
    call MPI_Info_get_string(info, "key", length, text, found, e)
    CHECK(found .and. text == "a value" .and. length == 7)
    call MPI_Comm_set_name(MPI_COMM_SELF, " alone  ", e)
    short = "..."
    call MPI_Comm_get_name(MPI_COMM_SELF, short(1), length, e)
    CHECK(all(short == [" al", "..."]) .and. length == 6)
  end subroutine

  subroutine attributes()
    integer :: key, copy, narrow
    integer(MPI_ADDRESS_KIND) :: value
    logical :: found
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found, e)
    CHECK(found .and. value == huge(0))
    call MPI_Comm_create_keyval(add_state, count_deletion, key, 2_MPI_ADDRESS_KIND**40, e)
    call MPI_Comm_set_attr(MPI_COMM_SELF, key, -5_MPI_ADDRESS_KIND, e)
    call MPI_Comm_dup(MPI_COMM_SELF, copy, e)
    call MPI_Comm_get_attr(copy, key, value, found, e)
    CHECK(found .and. value == 2_MPI_ADDRESS_KIND**40 - 5)
    call MPI_Attr_get(copy, key, narrow, found, e)
    CHECK(narrow == -5)
    call MPI_Comm_free(copy, e)
    CHECK(deletions == 1)
    call MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, key, 0, e)
    call MPI_Attr_put(MPI_COMM_SELF, key, -9, e)
    call MPI_Comm_dup(MPI_COMM_SELF, copy, e)
    call MPI_Comm_get_attr(copy, key, value, found, e)
    CHECK(found .and. value == -9)
  end subroutine

  subroutine add_state(comm, key, state, value, copy, found, ierror)
    integer :: comm, key, ierror
    integer(MPI_ADDRESS_KIND) :: state, value, copy
    logical :: found
    copy = value + state
    found = comm == MPI_COMM_SELF
    ierror = MPI_SUCCESS
  end subroutine

  subroutine count_deletion(comm, key, value, state, ierror)
    integer :: comm, key, ierror
    integer(MPI_ADDRESS_KIND) :: value, state
    if (value == state - 5) deletions = deletions + 1
    ierror = MPI_SUCCESS
  end subroutine

  ! A representation that negates integers on the way out, and has no way back.
  subroutine representation()
    integer :: file, stored(2)
    call MPI_Register_datarep("negated", MPI_CONVERSION_FN_NULL, negate, measure, 4_MPI_ADDRESS_KIND, e)
    call MPI_File_open(MPI_COMM_SELF, "file" // achar(48 + me) // "  ", MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, e)
    call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, "negated", MPI_INFO_NULL, e)
    call MPI_File_write(file, [3, 4], 2, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_File_read_at(file, 0_MPI_OFFSET_KIND, stored, 2, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    CHECK(e == MPI_SUCCESS .and. all(stored == [-3, -4]))
    call MPI_File_close(file, e)
    CHECK(file == MPI_FILE_NULL)
  end subroutine

  subroutine negate(memory, datatype, count, stored, position, state, ierror)
    integer :: memory(*), datatype, count, stored(count), ierror
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: state
    stored = -memory(position + 1:position + count)
    ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER .and. state == 4)
  end subroutine

  subroutine measure(datatype, extent, state, ierror)
    integer :: datatype, ierror
    integer(MPI_ADDRESS_KIND) :: extent, state
    extent = state
    ierror = MPI_SUCCESS
  end subroutine

  subroutine leftovers()
    integer :: room(100), canary(2), size, vector, class, types(ranks), values(ranks), i
    canary = 5
    call MPI_Buffer_attach(room, 400, e)
    call MPI_Buffer_detach(canary(1), size, e)
    CHECK(all(canary == 5) .and. size == 400)
    call MPI_Type_hvector(3, 1, 20, MPI_INTEGER, vector, e)
    call MPI_Type_extent(vector, canary(1), e)
    CHECK(all(canary == [44, 5]))
    types = MPI_INTEGER
    values = me
    call MPI_Alltoallw(MPI_IN_PLACE, [0], [0], [0], values, [(1, i=1, ranks)], [(4 * i, i=0, ranks - 1)], types, MPI_COMM_WORLD, e)
    CHECK(all(values == [(i, i=0, ranks - 1)]))
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, e)
    call MPI_Send(me, 1, MPI_INTEGER, ranks, 0, MPI_COMM_WORLD, i)
    call MPI_Error_class(i, class, e)
    CHECK(class == MPI_ERR_RANK)
  end subroutine
end module

program classic
  use cases
  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, me, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  call sentinels()
  call requests()
  call strings()
  call attributes()
  call representation()
  call leftovers()
  call MPI_Finalize(e)
end program
