//! Shared-memory transport between the processes of a Transom job.
