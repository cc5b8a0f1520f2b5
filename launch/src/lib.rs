//! Starts and supervises the processes of a Transom job.
