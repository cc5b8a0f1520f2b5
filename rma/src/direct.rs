//! The short way through the commonest operations: one run, or one integer, in mapped memory.
//!
//! Each function makes the same checks as the general one, but words no errors. If anything is
//! unusual or wrong it does nothing and returns false, and the caller takes the general way.

use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::fence;

use transom_comm::Rank;
use transom_datatype::{Buffer, Builtin, move_run, move_word, racy};

use crate::peers::Peer;
use crate::{Target, Window};

/// Consecutive bytes at a target. For the atomic operations, they are one integer.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "as in a `Target`")]
pub struct Run {
    pub rank: Rank,
    pub displacement: isize,
    pub len: usize,
}

impl Target<'_> {
    /// The target as a run, if it is one and all `buffers` are the host's and have its count and datatype.
    #[inline(always)]
    pub fn run_like(self, buffers: &[&Buffer]) -> Option<Run> {
        let len = self.datatype.plain_len(self.count)?;
        let is_alike = |it: &&Buffer| {
            it.datatype().is(self.datatype) && it.count() == self.count && it.device().is_none()
        };
        buffers.iter().all(is_alike).then_some(Run {
            rank: self.rank,
            displacement: self.displacement,
            len,
        })
    }

    /// The same, if it is one integer.
    #[inline(always)]
    pub fn integer_like(self, buffers: &[&Buffer]) -> Option<Run> {
        let is_integer = self.datatype.as_primitive().is_some_and(|it| it.is_integer());
        self.run_like(buffers).filter(|_| is_integer && self.count == 1)
    }
}

impl Window {
    /// Tries a put.
    ///
    /// # Safety
    /// The target's bytes are readable at `source`.
    #[inline(always)]
    pub unsafe fn try_put(&self, source: usize, target: Run) -> bool {
        let len = target.len;
        let Some((_, address)) = self.locate_run(target) else { return false };
        self.pace.wrote();
        // SAFETY: the caller vouches for one run, and the other lies in the window.
        unsafe { move_small(address, source, len) };
        true
    }

    /// Tries a get.
    ///
    /// # Safety
    /// The target's bytes are writable at `result`.
    #[inline(always)]
    pub unsafe fn try_get(&self, result: usize, target: Run) -> bool {
        let len = target.len;
        let Some((_, address)) = self.locate_run(target) else { return false };
        self.pace.read(address as u64);
        // SAFETY: the caller vouches for one run, and the other lies in the window.
        unsafe { move_small(result, address, len) };
        true
    }

    /// Stands for [`complete_reads`](Self::complete_reads) after a read that went the short way.
    #[inline(always)]
    pub fn note_completion(&self) {
        // Pairs with the fence of the writer's flush: what follows a flag is read after it.
        fence(Acquire);
        self.pace.tick();
    }

    /// Tries an accumulate.
    ///
    /// # Safety
    /// The target's bytes are readable at `operand`.
    #[inline(always)]
    pub unsafe fn try_accumulate(&self, operand: usize, target: Run, op: Builtin) -> bool {
        // SAFETY: the caller's promise.
        op != Builtin::NoOp && unsafe { self.try_operation(operand, None, target, op) }
    }

    /// Tries a fetch-and-op.
    ///
    /// # Safety
    /// The target's bytes are writable at `result` and, but for `NoOp`, readable at `operand`.
    #[inline(always)]
    pub unsafe fn try_fetch_and_op(
        &self,
        operand: usize,
        result: usize,
        target: Run,
        op: Builtin,
    ) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.try_operation(operand, Some(result), target, op) }
    }

    /// Tries a compare-and-swap.
    ///
    /// # Safety
    /// The target's bytes are readable at the first two addresses, and writable at the last.
    #[inline(always)]
    pub unsafe fn try_compare_and_swap(
        &self,
        [new, expected, result]: [usize; 3],
        target: Run,
    ) -> bool {
        // SAFETY: the caller's promise; `len` is the integer's.
        unsafe {
            self.try_update(target, Some(result), |old, len| {
                (old == load(expected, len)).then(|| load(new, len))
            })
        }
    }

    #[inline(always)]
    unsafe fn try_operation(
        &self,
        operand: usize,
        result: Option<usize>,
        target: Run,
        op: Builtin,
    ) -> bool {
        // SAFETY: the caller vouches for both addresses; `len` is the integer's.
        unsafe {
            match op {
                Builtin::Sum => self.try_update(target, result, |old, len| {
                    Some(old.wrapping_add(load(operand, len)))
                }),
                Builtin::Replace => {
                    self.try_update(target, result, |_, len| Some(load(operand, len)))
                }
                Builtin::NoOp => self.try_update(target, result, |_, _| None),
                _ => false,
            }
        }
    }

    /// Replaces one integer of four or eight bytes by what `change` makes of it and its length.
    #[inline(always)]
    unsafe fn try_update(
        &self,
        target: Run,
        result: Option<usize>,
        change: impl Fn(u64, usize) -> Option<u64>,
    ) -> bool {
        // SAFETY: the caller vouches for `result`.
        unsafe {
            match target.len {
                8 => self.try_update_of::<8>(target, result, change),
                4 => self.try_update_of::<4>(target, result, change),
                _ => false,
            }
        }
    }

    #[inline(always)]
    unsafe fn try_update_of<const LEN: usize>(
        &self,
        target: Run,
        result: Option<usize>,
        change: impl Fn(u64, usize) -> Option<u64>,
    ) -> bool {
        let Some((peer, address)) = self.locate_run(Run { len: LEN, ..target }) else {
            return false;
        };
        let Some(held) = peer.latch().try_hold(self.holder) else { return false };
        // SAFETY: the integer lies in the window, and the caller vouches for `result`.
        unsafe {
            let old = load(address, LEN);
            if let Some(new) = change(old, LEN) {
                store(address, LEN, new);
            }
            drop(held);
            match result {
                Some(result) => {
                    store(result, LEN, old);
                    self.pace.read(address as u64 ^ old);
                }
                None => self.pace.wrote(),
            }
        }
        true
    }

    /// The peer and address of the run, if an epoch is open and it is mapped.
    #[inline(always)]
    fn locate_run(&self, target: Run) -> Option<(&Peer, usize)> {
        let len = target.len;
        let peer = self.peers.beside(target.rank)?;
        // Units are positive, so a negative displacement becomes an offset that is too high.
        let offset = target.displacement.checked_mul(peer.mapped.unit as isize)? as usize;
        let fits = offset < peer.direct_len && offset + len <= peer.direct_len;
        (fits && self.permits(&peer.permit)).then(|| (peer, peer.mapped.address + offset))
    }
}

/// [`move_run`] with no jump for the commonest length.
///
/// # Safety
/// The same.
#[inline(always)]
unsafe fn move_small(to: usize, from: usize, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if len == 8 {
            return move_word::<8>(to, from);
        }
        std::hint::cold_path();
        move_run(to, from, len);
    }
}

/// # Safety
/// `len`, which is four or eight, bytes are readable at `address`.
#[inline(always)]
unsafe fn load(address: usize, len: usize) -> u64 {
    // SAFETY: the caller's promise.
    unsafe {
        match len {
            4 => racy::load::<u32>(address).into(),
            _ => racy::load(address),
        }
    }
}

/// # Safety
/// `len`, which is four or eight, bytes are writable at `address`.
#[inline(always)]
unsafe fn store(address: usize, len: usize, value: u64) {
    // SAFETY: the caller's promise.
    unsafe {
        match len {
            4 => racy::store(address, value as u32),
            _ => racy::store(address, value),
        }
    }
}
