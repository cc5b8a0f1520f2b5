  subroutine sizeof_@NAME@@KIND@(x, size, ierror)
    @NAME@(kind=@KIND@), intent(in) :: x(..)
    integer, intent(out) :: size
    integer, optional, intent(out) :: ierror
    size = storage_size(x) / 8
    if (present(ierror)) ierror = 0
  end subroutine
