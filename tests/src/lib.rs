//! Tests of Transom between real processes.
