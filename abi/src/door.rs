//! What the exported `MPI_Put` and `MPI_Win_flush` do before they enter their bodies.
//!
//! A put of one word and its flush are a store and a fence, so every instruction around them counts.
//! Here they need no stack frame, and do not ask whether somebody is watching: a window is not
//! [found quickly](Handle::find_quickly) under a trace, the checks or beside a GPU, and
//! `transom status` is answered by the flush that now and then goes the long way.

use transom_rma::Run;

use crate::prelude::*;

/// Returns from the exported function `$name` if the door has done all of its work.
#[doc(hidden)]
#[macro_export]
macro_rules! door {
    (MPI_Put $($argument:ident)*) => {
        // SAFETY: the program passes what the standard demands of this function.
        if unsafe { $crate::door::put($($argument),*) } {
            return 0;
        }
    };
    (MPI_Win_flush $($argument:ident)*) => {
        if $crate::door::flush($($argument),*) {
            return 0;
        }
    };
    ($($other:ident)*) => {};
}

/// # Safety
/// The arguments are those of `MPI_Put`.
#[inline(always)]
#[allow(clippy::too_many_arguments)]
pub unsafe fn put(
    address: usize,
    count: i32,
    datatype: usize,
    rank: i32,
    displacement: i64,
    target_count: i32,
    target_datatype: usize,
    win: usize,
) -> bool {
    // SAFETY: the caller's promise.
    let address = unsafe { Address::new(address) };
    let datatype = Handle::<Type>::from_word(datatype);
    let is_word = count == target_count
        && datatype == Handle::from_word(target_datatype)
        && Scalar::make_a_word(datatype, count);
    if !is_word || !address.is_ordinary() {
        return false;
    }
    // A negative rank becomes one that is too high.
    let run = Run { rank: rank as u32 as usize, displacement: displacement as isize, len: 8 };
    // SAFETY: the caller's promise.
    Handle::<Win>::from_word(win)
        .find_quickly()
        .is_some_and(|it| unsafe { it.try_put(address.get(), run) })
}

/// Takes the arguments of `MPI_Win_flush`.
#[inline(always)]
pub fn flush(rank: i32, win: usize) -> bool {
    Handle::<Win>::from_word(win)
        .find_quickly()
        .is_some_and(|it| it.try_flush(rank as u32 as usize))
}
