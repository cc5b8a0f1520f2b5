//! An MPI library built around one-sided communication and parallel file I/O.
