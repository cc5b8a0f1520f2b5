"""Fetches, builds and runs the tests of MPICH and ROMIO. MPICH itself is never built."""
