//! Communicators, messages and collectives for Transom.
