//! The lock around an object's small state.

/// Held only for a few instructions, and never across a callback or a wait.
pub type Lock<T> = spin::mutex::SpinMutex<T, spin::relax::Yield>;
