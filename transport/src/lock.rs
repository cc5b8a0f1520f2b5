//! A lock for brief work that nearly always one thread does: the one that has joined the job.
//!
//! An atomic instruction costs as much as fifty others, and waits for every store before it. So
//! once that thread has had a lock to itself for a while, the lock is *biased*: it takes it by a
//! plain store. Another thread revokes the bias with `membarrier`, which stands for the fence that
//! the first has left out.

use std::arch::asm;
use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, compiler_fence};

/// Atomic instructions for this many turns cost several times what a revocation does.
const TURNS_BEFORE_BIAS: u32 = 4096;

/// The only thread that locks are ever biased to. There is none without `membarrier`.
static FAVOURITE: OnceLock<Option<usize>> = OnceLock::new();

/// Makes the caller that thread. It takes the kernel milliseconds once there is a second.
pub(crate) fn favour_this_thread() {
    let is_possible = || membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    FAVOURITE.get_or_init(|| is_possible().then(this_thread));
}

/// Never held across a wait or a call of the program's.
#[derive(Default)]
pub struct Lock<T> {
    /// The favourite, or zero. Written under `is_taken`, as is `turns`.
    bias: AtomicUsize,
    /// Written by the favourite alone.
    is_taken_by_bias: AtomicBool,
    is_taken: AtomicBool,
    /// Those that the favourite has had in a row.
    turns: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: one thread at a time has a guard.
unsafe impl<T: Send> Sync for Lock<T> {}

/// The right to a [`Lock`]'s value.
pub struct Guard<'a, T> {
    value: &'a UnsafeCell<T>,
    flag: &'a AtomicBool,
}

impl<T> Lock<T> {
    /// All zero but for the value.
    pub const fn new(value: T) -> Self {
        Lock {
            bias: AtomicUsize::new(0),
            is_taken_by_bias: AtomicBool::new(false),
            is_taken: AtomicBool::new(false),
            turns: AtomicU32::new(0),
            value: UnsafeCell::new(value),
        }
    }

    /// Waits, yielding, until no other guard exists.
    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        let flag = if self.take_by_bias() { &self.is_taken_by_bias } else { self.take() };
        Guard { value: &self.value, flag }
    }

    #[inline(always)]
    fn take_by_bias(&self) -> bool {
        if self.bias.load(Relaxed) != this_thread() || self.is_taken_by_bias.load(Relaxed) {
            return false;
        }
        self.is_taken_by_bias.store(true, Relaxed);
        // Pairs with the barrier in `take`: that sees the flag, or this sees the revocation.
        compiler_fence(SeqCst);
        self.bias.load(Acquire) != 0 || {
            self.is_taken_by_bias.store(false, Release);
            false
        }
    }

    #[cold]
    #[inline(never)]
    fn take(&self) -> &AtomicBool {
        while self.is_taken.swap(true, Acquire) {
            yield_while(&self.is_taken);
        }
        if self.bias.load(Relaxed) != 0 {
            self.bias.store(0, Relaxed);
            assert!(membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED), "it has been registered");
            yield_while(&self.is_taken_by_bias);
        }
        let is_favourite = FAVOURITE.get() == Some(&Some(this_thread()));
        let turns = if is_favourite { self.turns.load(Relaxed) + 1 } else { 0 };
        self.turns.store(turns, Relaxed);
        if turns < TURNS_BEFORE_BIAS {
            return &self.is_taken;
        }
        self.is_taken_by_bias.store(true, Relaxed);
        self.bias.store(this_thread(), Relaxed);
        self.is_taken.store(false, Release);
        &self.is_taken_by_bias
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the flag keeps every other thread out until the guard clears it.
        unsafe { &*self.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as above.
        unsafe { &mut *self.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // Pairs with the Acquire loads in `take`.
        self.flag.store(false, Release);
    }
}

fn yield_while(flag: &AtomicBool) {
    while flag.load(Acquire) {
        std::thread::yield_now();
    }
}

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: it takes no memory.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// The thread pointer. In a shared library, a thread-local variable would cost a call.
#[inline(always)]
fn this_thread() -> usize {
    let pointer;
    // SAFETY: each processor's ELF ABI keeps it there, for as long as the thread lives.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {}, fs:0", out(reg) pointer, options(pure, nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("mrs {}, tpidr_el0", out(reg) pointer, options(pure, nomem, nostack, preserves_flags));
    }
    pointer
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_update_is_lost_while_the_bias_comes_and_goes() {
        const REVOCATIONS: u64 = 500;
        favour_this_thread();
        let (lock, mut own) = (Lock::new(0_u64), 0);
        let add = || {
            let mut count = lock.lock();
            *count = std::hint::black_box(*count) + 1;
        };
        std::thread::scope(|scope| {
            let other = scope.spawn(|| {
                for _ in 0..REVOCATIONS {
                    while lock.bias.load(Relaxed) == 0 {
                        std::thread::yield_now();
                    }
                    (0..10).for_each(|_| add());
                }
            });
            while !other.is_finished() {
                add();
                own += 1;
            }
        });
        assert_eq!(*lock.lock(), own + 10 * REVOCATIONS);
    }
}
