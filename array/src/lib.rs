//! Distributed arrays for Transom.
