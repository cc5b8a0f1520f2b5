//! One-sided communication for Transom.
