//! The transom, mpiexec and mpicc commands.
