//! Parallel file I/O for Transom.
