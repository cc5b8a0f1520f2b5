! The checkpoints of transom.h for Fortran. Compile this file with the program that uses it.
!
! Each function returns an MPI error code. Handles of MPI are integers: with mpi_f08, pass
! comm%MPI_VAL. Trailing blanks of strings are dropped.
module transom
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: transom_checkpoints_open, transom_checkpoints_add, transom_checkpoints_set_metadata
  public :: transom_checkpoints_get_metadata, transom_checkpoints_restore, transom_checkpoints_save
  public :: transom_checkpoints_save_in_background, transom_checkpoints_wait, transom_checkpoints_close

  ! Both ABIs accept a handle's integer form where transom.h declares the handle.
  interface
    integer(c_int) function transom_checkpoints_restore(checkpoints, step) bind(c)
      import
      integer(c_int), value :: checkpoints
      integer(c_int64_t), intent(out) :: step
    end function
    integer(c_int) function transom_checkpoints_save(checkpoints, step) bind(c)
      import
      integer(c_int), value :: checkpoints
      integer(c_int64_t), value :: step
    end function
    integer(c_int) function transom_checkpoints_save_in_background(checkpoints, step) bind(c)
      import
      integer(c_int), value :: checkpoints
      integer(c_int64_t), value :: step
    end function
    integer(c_int) function transom_checkpoints_wait(checkpoints) bind(c)
      import
      integer(c_int), value :: checkpoints
    end function
    integer(c_int) function transom_checkpoints_close(checkpoints) bind(c)
      import
      integer(c_int), intent(inout) :: checkpoints
    end function

    integer(c_int) function open_in_c(comm, directory, keep, checkpoints) bind(c, name="transom_checkpoints_open")
      import
      integer(c_int), value :: comm, keep
      character(c_char), intent(in) :: directory(*)
      integer(c_int), intent(out) :: checkpoints
    end function
    integer(c_int) function add_in_c(checkpoints, name, block, datatype, ndims, sizes, subsizes, starts, halos, order, &
                                     described) bind(c, name="transom_checkpoints_add_fortran")
      import
      integer(c_int), value :: checkpoints, datatype, ndims, order
      character(c_char), intent(in) :: name(*)
      type(c_ptr), value :: block
      integer(c_int64_t), intent(in) :: sizes(*), subsizes(*), starts(*), halos(*)
      type(*) :: described(..)
    end function
    integer(c_int) function set_in_c(checkpoints, key, value) bind(c, name="transom_checkpoints_set_metadata")
      import
      integer(c_int), value :: checkpoints
      character(c_char), intent(in) :: key(*), value(*)
    end function
    integer(c_int) function get_in_c(checkpoints, key, buflen, value, flag) bind(c, name="transom_checkpoints_get_metadata")
      import
      integer(c_int), value :: checkpoints
      character(c_char), intent(in) :: key(*)
      integer(c_int), intent(inout) :: buflen
      character(c_char), intent(out) :: value(*)
      integer(c_int), intent(out) :: flag
    end function
  end interface

contains

  integer function transom_checkpoints_open(comm, directory, keep, checkpoints) result(code)
    integer, intent(in) :: comm, keep
    character(*), intent(in) :: directory
    integer, intent(out) :: checkpoints
    code = open_in_c(comm, trim(directory) // c_null_char, keep, checkpoints)
  end function

  ! The box that this rank owns is `block` less its halos, and begins at the zero-based `starts`.
  ! `datatype` must have the size of its elements.
  ! Declare the array with the TARGET attribute, since a restore writes to it behind the compiler's back.
  integer function transom_checkpoints_add(checkpoints, name, block, datatype, sizes, starts, order, halos) result(code)
    integer, intent(in) :: checkpoints, datatype, order
    character(*), intent(in) :: name
    type(*), target :: block(..)
    integer, intent(in) :: sizes(rank(block)), starts(rank(block))
    integer, intent(in), optional :: halos(rank(block))
    integer(c_int64_t) :: widths(rank(block))
    type(c_ptr) :: address
    widths = 0
    if (present(halos)) widths = halos
    ! The library refuses a null address for a box that has elements.
    address = c_null_ptr
    if (is_contiguous(block) .and. size(block, kind=c_int64_t) > 0) address = c_loc(block)
    code = add_in_c(checkpoints, trim(name) // c_null_char, address, datatype, rank(block), int(sizes, c_int64_t), &
                    shape(block, c_int64_t) - 2 * widths, int(starts, c_int64_t), widths, order, block)
  end function

  integer function transom_checkpoints_set_metadata(checkpoints, key, value) result(code)
    integer, intent(in) :: checkpoints
    character(*), intent(in) :: key, value
    code = set_in_c(checkpoints, trim(key) // c_null_char, trim(value) // c_null_char)
  end function

  ! `value` is left unallocated if there is no such note.
  integer function transom_checkpoints_get_metadata(checkpoints, key, value) result(code)
    integer, intent(in) :: checkpoints
    character(*), intent(in) :: key
    character(:), allocatable, intent(out) :: value
    character(c_char) :: nothing(1)
    integer(c_int) :: length, found
    length = 0
    code = get_in_c(checkpoints, trim(key) // c_null_char, length, nothing, found)
    if (code /= 0) return
    if (found == 0) return
    allocate (character(length) :: value)
    code = get_in_c(checkpoints, trim(key) // c_null_char, length, value, found)
    value = value(:length - 1)
  end function

end module
