      common /mpi_fortran_bottom/ MPI_BOTTOM
      save /mpi_fortran_bottom/
      common /mpi_fortran_in_place/ MPI_IN_PLACE
      save /mpi_fortran_in_place/
      common /mpi_fortran_buffer_automatic/ MPI_BUFFER_AUTOMATIC
      save /mpi_fortran_buffer_automatic/
      common /mpi_fortran_status_ignore/ MPI_STATUS_IGNORE
      save /mpi_fortran_status_ignore/
      common /mpi_fortran_statuses_ignore/ MPI_STATUSES_IGNORE
      save /mpi_fortran_statuses_ignore/
      common /mpi_fortran_unweighted/ MPI_UNWEIGHTED
      save /mpi_fortran_unweighted/
      common /mpi_fortran_weights_empty/ MPI_WEIGHTS_EMPTY
      save /mpi_fortran_weights_empty/
      common /mpi_fortran_errcodes_ignore/ MPI_ERRCODES_IGNORE
      save /mpi_fortran_errcodes_ignore/
      common /mpi_fortran_argvs_null/ MPI_ARGVS_NULL
      save /mpi_fortran_argvs_null/
      common /mpi_fortran_argv_null/ MPI_ARGV_NULL
      save /mpi_fortran_argv_null/
