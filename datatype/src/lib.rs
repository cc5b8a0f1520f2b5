//! Datatypes, copy kernels and reduction kernels for Transom.
