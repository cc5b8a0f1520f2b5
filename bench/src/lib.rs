//! Benchmarks of Transom against the floors of the machine.
