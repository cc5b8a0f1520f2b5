! The arrays and checkpoints of transom.h for Fortran. With mpifort, `use transom` is all it takes.
!
! Each function returns an MPI error code, and transom.h says what it does. Handles of MPI are
! integers: with mpi_f08, pass comm%MPI_VAL. Trailing blanks of strings are dropped. `starts` are
! zero-based, as in MPI_Type_create_subarray. A datatype must have the size of the array's elements.
!
! Memory may be any section, such as u(1,:,:) or p%mass. Declare what is wrapped or added with the
! TARGET attribute, since the library uses it later, behind the compiler's back.
!
! Strings and logicals are declared type(*) where they go straight to the library, because not
! every compiler lets a bind(c) function take them.
module transom
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: transom_array_pointer, transom_array_create, transom_array_wrap, transom_array_bounds
  public :: transom_array_exchange_halos, transom_array_begin_exchange, transom_array_end_exchange
  public :: transom_array_redistribute, transom_array_gather, transom_array_scatter, transom_array_free
  public :: transom_checkpoints_add, transom_checkpoints_add_block, transom_checkpoints_add_replicated
  public :: transom_checkpoints_add_records, transom_checkpoints_take_records, transom_checkpoints_read_part
  public :: transom_checkpoints_restore, transom_checkpoints_restore_step, transom_checkpoints_save
  public :: transom_checkpoints_save_in_background, transom_checkpoints_wait, transom_checkpoints_close
  public :: transom_checkpoints_open, transom_checkpoints_add_array, transom_checkpoints_count_records
  public :: transom_checkpoints_remove, transom_checkpoints_set_metadata, transom_checkpoints_get_metadata
  public :: transom_checkpoints_use_levels, transom_checkpoints_is_due
  public :: transom_checkpoints_list, transom_checkpoints_get_listed_shape

  ! Points at this rank's block and its halos. The indices are those of the whole array, from 1.
  ! Declare the pointer with `=> null()`, or gfortran warns that it is read.
  interface transom_array_pointer
    integer(c_int) function pointer_i1(array, block) bind(c, name="transom_fortran_array_pointer_i1")
      import
      integer(c_int), value :: array
      integer(c_int8_t), pointer, intent(out) :: block(..)
    end function
    integer(c_int) function pointer_i2(array, block) bind(c, name="transom_fortran_array_pointer_i2")
      import
      integer(c_int), value :: array
      integer(c_int16_t), pointer, intent(out) :: block(..)
    end function
    integer(c_int) function pointer_i4(array, block) bind(c, name="transom_fortran_array_pointer_i4")
      import
      integer(c_int), value :: array
      integer(c_int32_t), pointer, intent(out) :: block(..)
    end function
    integer(c_int) function pointer_i8(array, block) bind(c, name="transom_fortran_array_pointer_i8")
      import
      integer(c_int), value :: array
      integer(c_int64_t), pointer, intent(out) :: block(..)
    end function
    integer(c_int) function pointer_r4(array, block) bind(c, name="transom_fortran_array_pointer_r4")
      import
      integer(c_int), value :: array
      real(c_float), pointer, intent(out) :: block(..)
    end function
    integer(c_int) function pointer_r8(array, block) bind(c, name="transom_fortran_array_pointer_r8")
      import
      integer(c_int), value :: array
      real(c_double), pointer, intent(out) :: block(..)
    end function
    integer(c_int) function pointer_c4(array, block) bind(c, name="transom_fortran_array_pointer_c4")
      import
      integer(c_int), value :: array
      complex(c_float_complex), pointer, intent(out) :: block(..)
    end function
    integer(c_int) function pointer_c8(array, block) bind(c, name="transom_fortran_array_pointer_c8")
      import
      integer(c_int), value :: array
      complex(c_double_complex), pointer, intent(out) :: block(..)
    end function
  end interface

  interface
    integer(c_int) function transom_array_create(comm, datatype, sizes, array, halos, periods, corners, grid) &
        bind(c, name="transom_fortran_array_create")
      import
      integer(c_int), value :: comm, datatype
      integer(c_int), intent(in) :: sizes(:)
      integer(c_int), intent(out) :: array
      integer(c_int), intent(in), optional :: halos(:), grid(:)
      type(*), intent(in), optional :: periods(..), corners(..)
    end function
    ! `block` includes its halos.
    integer(c_int) function transom_array_wrap(comm, block, datatype, sizes, starts, array, halos, upper_halos, periods, corners) &
        bind(c, name="transom_fortran_array_wrap")
      import
      integer(c_int), value :: comm, datatype
      type(*), target, asynchronous :: block(..)
      integer(c_int), intent(in) :: sizes(:), starts(:)
      integer(c_int), intent(out) :: array
      integer(c_int), intent(in), optional :: halos(:), upper_halos(:)
      type(*), intent(in), optional :: periods(..), corners(..)
    end function
    ! The indices of this rank's first and last own cells.
    integer(c_int) function transom_array_bounds(array, first, last) bind(c, name="transom_fortran_array_bounds")
      import
      integer(c_int), value :: array
      integer(c_int), intent(out) :: first(:), last(:)
    end function
    ! These three take one array or a list of them.
    integer(c_int) function transom_array_exchange_halos(arrays) bind(c, name="transom_fortran_array_exchange_halos")
      import
      integer(c_int), intent(in) :: arrays(..)
    end function
    integer(c_int) function transom_array_begin_exchange(arrays) bind(c, name="transom_fortran_array_begin_exchange")
      import
      integer(c_int), intent(in) :: arrays(..)
    end function
    integer(c_int) function transom_array_end_exchange(arrays) bind(c, name="transom_fortran_array_end_exchange")
      import
      integer(c_int), intent(in) :: arrays(..)
    end function
    integer(c_int) function transom_array_redistribute(from, to) bind(c)
      import
      integer(c_int), value :: from, to
    end function
    integer(c_int) function transom_array_gather(array, root, whole) bind(c, name="transom_fortran_array_gather")
      import
      integer(c_int), value :: array, root
      type(*), intent(inout), optional :: whole(..)
    end function
    integer(c_int) function transom_array_scatter(array, root, whole) bind(c, name="transom_fortran_array_scatter")
      import
      integer(c_int), value :: array, root
      type(*), intent(in), optional :: whole(..)
    end function
    integer(c_int) function transom_array_free(array) bind(c)
      import
      integer(c_int), intent(inout) :: array
    end function

    ! The box that this rank owns is `block` less its halos.
    integer(c_int) function transom_checkpoints_add(checkpoints, name, block, datatype, sizes, starts, order, halos) &
        bind(c, name="transom_fortran_checkpoints_add")
      import
      integer(c_int), value :: checkpoints, datatype, order
      type(*), intent(in) :: name(..)
      type(*), target, asynchronous :: block(..)
      integer(c_int), intent(in) :: sizes(:), starts(:)
      integer(c_int), intent(in), optional :: halos(:)
    end function
    integer(c_int) function transom_checkpoints_add_block(checkpoints, name, block, datatype, sizes, starts) &
        bind(c, name="transom_fortran_checkpoints_add_block")
      import
      integer(c_int), value :: checkpoints, datatype
      type(*), intent(in) :: name(..)
      type(*), target, asynchronous :: block(..)
      integer(c_int), intent(in) :: sizes(:), starts(:)
    end function
    integer(c_int) function transom_checkpoints_add_replicated(checkpoints, name, data, datatype, fields) &
        bind(c, name="transom_fortran_checkpoints_add_replicated")
      import
      integer(c_int), value :: checkpoints, datatype
      type(*), intent(in) :: name(..)
      type(*), target, asynchronous :: data(..)
      type(*), intent(in), optional :: fields(..)
    end function
    ! The last axis counts the records, so x(3, n) is n rows of 3 numbers.
    integer(c_int) function transom_checkpoints_add_records(checkpoints, name, records, datatype, fields) &
        bind(c, name="transom_fortran_checkpoints_add_records")
      import
      integer(c_int), value :: checkpoints, datatype
      type(*), intent(in) :: name(..)
      type(*), target, asynchronous :: records(..)
      type(*), intent(in), optional :: fields(..)
    end function
    integer(c_int) function transom_checkpoints_take_records(checkpoints, name, records) &
        bind(c, name="transom_fortran_checkpoints_take_records")
      import
      integer(c_int), value :: checkpoints
      type(*), intent(in) :: name(..)
      type(*), target, asynchronous :: records(..)
    end function
    integer(c_int) function transom_checkpoints_read_part(checkpoints, step, name, block, datatype, sizes, starts) &
        bind(c, name="transom_fortran_checkpoints_read_part")
      import
      integer(c_int), value :: checkpoints, datatype
      integer(c_int64_t), value :: step
      type(*), intent(in) :: name(..)
      type(*), intent(inout) :: block(..)
      integer(c_int), intent(in) :: sizes(:), starts(:)
    end function
    integer(c_int) function transom_checkpoints_restore(checkpoints, step) bind(c)
      import
      integer(c_int), value :: checkpoints
      integer(c_int64_t), intent(out) :: step
    end function
    integer(c_int) function transom_checkpoints_restore_step(checkpoints, step) bind(c)
      import
      integer(c_int), value :: checkpoints
      integer(c_int64_t), value :: step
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
    integer(c_int) function transom_checkpoints_use_levels(checkpoints) bind(c)
      import
      integer(c_int), value :: checkpoints
    end function
    integer(c_int) function is_due_in_c(checkpoints, seconds, flag) bind(c, name="transom_checkpoints_is_due")
      import
      integer(c_int), value :: checkpoints
      real(c_double), value :: seconds
      integer(c_int), intent(out) :: flag
    end function
    integer(c_int) function transom_checkpoints_wait(checkpoints) bind(c)
      import
      integer(c_int), value :: checkpoints
    end function
    integer(c_int) function transom_checkpoints_close(checkpoints) bind(c)
      import
      integer(c_int), intent(inout) :: checkpoints
    end function

    ! Both ABIs accept a handle's integer form where transom.h declares the handle.
    integer(c_int) function open_in_c(comm, directory, keep, checkpoints) bind(c, name="transom_fortran_checkpoints_open")
      import
      integer(c_int), value :: comm, keep
      character(c_char), intent(in) :: directory(*)
      integer(c_int), intent(out) :: checkpoints
    end function
    integer(c_int) function add_array_in_c(checkpoints, name, array) bind(c, name="transom_checkpoints_add_array")
      import
      integer(c_int), value :: checkpoints, array
      character(c_char), intent(in) :: name(*)
    end function
    integer(c_int) function count_in_c(checkpoints, name, count) bind(c, name="transom_checkpoints_count_records")
      import
      integer(c_int), value :: checkpoints
      character(c_char), intent(in) :: name(*)
      integer(c_int64_t), intent(out) :: count
    end function
    integer(c_int) function remove_in_c(checkpoints, name) bind(c, name="transom_checkpoints_remove")
      import
      integer(c_int), value :: checkpoints
      character(c_char), intent(in) :: name(*)
    end function
    integer(c_int) function set_in_c(checkpoints, key, value) bind(c, name="transom_checkpoints_set_metadata")
      import
      integer(c_int), value :: checkpoints
      character(c_char), intent(in) :: key(*), value(*)
    end function
    integer(c_int) function get_in_c(checkpoints, key, buflen, value, flag) &
        bind(c, name="transom_checkpoints_get_metadata")
      import
      integer(c_int), value :: checkpoints
      character(c_char), intent(in) :: key(*)
      integer(c_int), intent(inout) :: buflen
      character(c_char), intent(out) :: value(*)
      integer(c_int), intent(out) :: flag
    end function
    integer(c_int) function get_listed_in_c(checkpoints, step, key, buflen, value, flag) &
        bind(c, name="transom_checkpoints_get_listed_metadata")
      import
      integer(c_int), value :: checkpoints
      integer(c_int64_t), value :: step
      character(c_char), intent(in) :: key(*)
      integer(c_int), intent(inout) :: buflen
      character(c_char), intent(out) :: value(*)
      integer(c_int), intent(out) :: flag
    end function
    integer(c_int) function list_in_c(checkpoints, count, steps) bind(c, name="transom_checkpoints_list")
      import
      integer(c_int), value :: checkpoints
      integer(c_int), intent(inout) :: count
      integer(c_int64_t), intent(out) :: steps(*)
    end function
    integer(c_int) function shape_in_c(checkpoints, step, name, ndims, sizes) &
        bind(c, name="transom_checkpoints_get_listed_shape")
      import
      integer(c_int), value :: checkpoints
      integer(c_int64_t), value :: step
      character(c_char), intent(in) :: name(*)
      integer(c_int), intent(out) :: ndims
      integer(c_int64_t), intent(out) :: sizes(7)
    end function
  end interface

contains

  integer function transom_checkpoints_open(comm, directory, keep, checkpoints) result(code)
    integer, intent(in) :: comm, keep
    character(*), intent(in) :: directory
    integer, intent(out) :: checkpoints
    code = open_in_c(comm, trim(directory) // c_null_char, keep, checkpoints)
  end function

  integer function transom_checkpoints_add_array(checkpoints, name, array) result(code)
    integer, intent(in) :: checkpoints, array
    character(*), intent(in) :: name
    code = add_array_in_c(checkpoints, trim(name) // c_null_char, array)
  end function

  integer function transom_checkpoints_count_records(checkpoints, name, count) result(code)
    integer, intent(in) :: checkpoints
    character(*), intent(in) :: name
    integer(c_int64_t), intent(out) :: count
    code = count_in_c(checkpoints, trim(name) // c_null_char, count)
  end function

  integer function transom_checkpoints_remove(checkpoints, name) result(code)
    integer, intent(in) :: checkpoints
    character(*), intent(in) :: name
    code = remove_in_c(checkpoints, trim(name) // c_null_char)
  end function

  integer function transom_checkpoints_set_metadata(checkpoints, key, value) result(code)
    integer, intent(in) :: checkpoints
    character(*), intent(in) :: key, value
    code = set_in_c(checkpoints, trim(key) // c_null_char, trim(value) // c_null_char)
  end function

  integer function transom_checkpoints_is_due(checkpoints, mtbf_seconds, flag) result(code)
    integer, intent(in) :: checkpoints
    real(c_double), intent(in) :: mtbf_seconds
    logical, intent(out) :: flag
    integer(c_int) :: answer
    code = is_due_in_c(checkpoints, mtbf_seconds, answer)
    flag = code == 0 .and. answer /= 0
  end function

  ! With `step`, a note of that listed checkpoint. `value` is left unallocated if there is no such note.
  integer function transom_checkpoints_get_metadata(checkpoints, key, value, step) result(code)
    integer, intent(in) :: checkpoints
    character(*), intent(in) :: key
    character(:), allocatable, intent(out) :: value
    integer(c_int64_t), intent(in), optional :: step
    character(c_char) :: nothing(1)
    integer(c_int) :: length, found
    length = 0
    call get(nothing)
    if (code /= 0) return
    if (found == 0) return
    allocate (character(length) :: value)
    call get(value)
    value = value(:length - 1)
  contains
    subroutine get(room)
      character(c_char), intent(out) :: room(*)
      if (present(step)) then
        code = get_listed_in_c(checkpoints, step, trim(key) // c_null_char, length, room, found)
      else
        code = get_in_c(checkpoints, trim(key) // c_null_char, length, room, found)
      end if
    end subroutine
  end function

  ! The steps of all checkpoints, from the oldest.
  integer function transom_checkpoints_list(checkpoints, steps) result(code)
    integer, intent(in) :: checkpoints
    integer(c_int64_t), allocatable, intent(out) :: steps(:)
    integer(c_int64_t) :: nothing(1)
    integer(c_int) :: count
    count = 0
    code = list_in_c(checkpoints, count, nothing)
    if (code /= 0) return
    allocate (steps(count))
    code = list_in_c(checkpoints, count, steps)
    steps = steps(:min(count, size(steps)))
  end function

  ! `sizes` is left unallocated if there is no such array.
  integer function transom_checkpoints_get_listed_shape(checkpoints, step, name, sizes) result(code)
    integer, intent(in) :: checkpoints
    integer(c_int64_t), intent(in) :: step
    character(*), intent(in) :: name
    integer(c_int64_t), allocatable, intent(out) :: sizes(:)
    integer(c_int64_t) :: all(7)
    integer(c_int) :: ndims
    code = shape_in_c(checkpoints, step, trim(name) // c_null_char, ndims, all)
    if (code /= 0) return
    if (ndims >= 0) sizes = all(:ndims)
  end function

end module
