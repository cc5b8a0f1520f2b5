"""The suites of packaged MPI clients."""
