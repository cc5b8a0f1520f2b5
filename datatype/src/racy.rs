//! Loads and stores of memory that another thread or process may be using, as in a window.
//!
//! A race between plain accesses is undefined in Rust, and its atomics can be neither unaligned,
//! wider than a word nor of mixed sizes. So each access here is machine code that the compiler
//! cannot see into, and stands for a relaxed atomic access to each byte. A race can tear a value
//! and do no more.
//!
//! Invariant: this crate touches a buffer's data only through this module and `stream`.
//!
//! Cost: the instructions that the compiler would have chosen.

use std::arch::asm;
use std::mem::MaybeUninit;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

/// Where an access goes.
#[derive(Clone, Copy)]
pub(crate) enum At {
    Address(usize),
    /// A base and an offset, which the instruction adds at no cost.
    Sum(usize, isize),
}

impl At {
    #[inline(always)]
    fn skip(self, bytes: usize) -> At {
        match self {
            At::Address(address) => At::Address(address.wrapping_add(bytes)),
            At::Sum(base, offset) => At::Sum(base.wrapping_add(bytes), offset),
        }
    }
}

/// What one instruction moves.
pub(crate) trait Register: Copy {
    /// # Safety
    /// Its bytes must be readable there.
    unsafe fn load(at: At) -> MaybeUninit<Self>;

    /// # Safety
    /// Its bytes must be writable there, and free of references.
    unsafe fn store(at: At, value: MaybeUninit<Self>);
}

/// Each row has the text before and after the address, for a load and then for a store.
macro_rules! registers {
    ($sum:literal: $($(#[$attribute:meta])* $type:ty, $class:ident: $load:tt $store:tt;)*) => {$(
        impl Register for $type {
            $(#[$attribute])*
            unsafe fn load(at: At) -> MaybeUninit<Self> {
                let value;
                registers!(@access $sum $load at, value = lateout($class) value, options(readonly));
                value
            }

            $(#[$attribute])*
            unsafe fn store(at: At, value: MaybeUninit<Self>) {
                registers!(@access $sum $store at, value = in($class) value);
            }
        }
    )*};
    (@access $sum:literal [$before:literal $after:literal] $at:ident, $($operand:tt)*) => {
        // SAFETY: the caller's promise.
        unsafe {
            match $at {
                At::Address(address) => asm!(
                    concat!($before, "[{0}]", $after), in(reg) address,
                    $($operand)*, options(nostack, preserves_flags),
                ),
                At::Sum(base, offset) => asm!(
                    concat!($before, $sum, $after), in(reg) base, in(reg) offset,
                    $($operand)*, options(nostack, preserves_flags),
                ),
            }
        }
    };
}

/// The vector register that every processor has.
#[cfg(target_arch = "x86_64")]
pub(crate) type Vector = std::arch::x86_64::__m128i;
#[cfg(target_arch = "aarch64")]
pub(crate) type Vector = std::arch::aarch64::uint8x16_t;

#[cfg(target_arch = "x86_64")]
registers! {
    "[{0} + {1}]":
    #[inline(always)] u8, reg_byte: ["mov {value}, " ""] ["mov " ", {value}"];
    #[inline(always)] u16, reg: ["movzx {value:e}, word ptr " ""] ["mov " ", {value:x}"];
    #[inline(always)] u32, reg: ["mov {value:e}, " ""] ["mov " ", {value:e}"];
    #[inline(always)] u64, reg: ["mov {value}, " ""] ["mov " ", {value}"];
    #[inline] #[target_feature(enable = "avx")]
    std::arch::x86_64::__m256i, ymm_reg: ["vmovups {value}, " ""] ["vmovups " ", {value}"];
}

// Some processors stall where the two encodings are mixed.
#[cfg(all(target_arch = "x86_64", not(target_feature = "avx")))]
registers! {
    "[{0} + {1}]": #[inline(always)] Vector, xmm_reg: ["movups {value}, " ""] ["movups " ", {value}"];
}

#[cfg(all(target_arch = "x86_64", target_feature = "avx"))]
registers! {
    "[{0} + {1}]": #[inline(always)] Vector, xmm_reg: ["vmovups {value}, " ""] ["vmovups " ", {value}"];
}

#[cfg(target_arch = "aarch64")]
registers! {
    "[{0}, {1}]":
    #[inline(always)] u8, reg: ["ldrb {value:w}, " ""] ["strb {value:w}, " ""];
    #[inline(always)] u16, reg: ["ldrh {value:w}, " ""] ["strh {value:w}, " ""];
    #[inline(always)] u32, reg: ["ldr {value:w}, " ""] ["str {value:w}, " ""];
    #[inline(always)] u64, reg: ["ldr {value:x}, " ""] ["str {value:x}, " ""];
    #[inline(always)] Vector, vreg: ["ldr {value:q}, " ""] ["str {value:q}, " ""];
}

/// Loads as many registers `R` as fit in `value` from byte `done` on, and returns where they end.
///
/// # Safety
/// A `T` must be readable at `at`.
#[inline(always)]
unsafe fn load_part<T, R: Register>(at: At, value: &mut MaybeUninit<T>, mut done: usize) -> usize {
    while size_of::<T>() - done >= size_of::<R>() {
        // SAFETY: the register lies within the `T` on both sides.
        unsafe {
            let part = value.as_mut_ptr().byte_add(done).cast::<MaybeUninit<R>>();
            part.write_unaligned(R::load(at.skip(done)));
        }
        done += size_of::<R>();
    }
    done
}

/// The reverse of [`load_part`].
///
/// # Safety
/// A `T` must be writable at `at`.
#[inline(always)]
unsafe fn store_part<T, R: Register>(at: At, value: &MaybeUninit<T>, mut done: usize) -> usize {
    while size_of::<T>() - done >= size_of::<R>() {
        // SAFETY: the register lies within the `T` on both sides.
        unsafe {
            let part = value.as_ptr().byte_add(done).cast::<MaybeUninit<R>>();
            R::store(at.skip(done), part.read_unaligned());
        }
        done += size_of::<R>();
    }
    done
}

/// [`load`], with registers no wider than `Widest`.
///
/// # Safety
/// The same, and the processor must have those registers.
#[inline(always)]
pub(crate) unsafe fn load_with<T, Widest: Register>(at: At) -> T {
    let mut value = MaybeUninit::uninit();
    // SAFETY: the caller's promise; the last part leaves no byte out.
    unsafe {
        let done = load_part::<T, Widest>(at, &mut value, 0);
        let done = load_part::<T, u64>(at, &mut value, done);
        let done = load_part::<T, u32>(at, &mut value, done);
        let done = load_part::<T, u16>(at, &mut value, done);
        load_part::<T, u8>(at, &mut value, done);
        value.assume_init()
    }
}

/// [`store`], with registers no wider than `Widest`.
///
/// # Safety
/// The same, and the processor must have those registers.
#[inline(always)]
pub(crate) unsafe fn store_with<T, Widest: Register>(at: At, value: T) {
    let value = MaybeUninit::new(value);
    // SAFETY: the caller's promise.
    unsafe {
        let done = store_part::<T, Widest>(at, &value, 0);
        let done = store_part::<T, u64>(at, &value, done);
        let done = store_part::<T, u32>(at, &value, done);
        let done = store_part::<T, u16>(at, &value, done);
        store_part::<T, u8>(at, &value, done);
    }
}

/// The value at `address`, at any alignment. An aligned number of up to 8 bytes is never torn.
///
/// # Safety
/// A `T` must be readable there, and any bytes must be a `T`.
#[inline(always)]
pub unsafe fn load<T: Copy>(address: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { load_with::<T, Vector>(At::Address(address)) }
}

/// Stores `value` at `address`, at any alignment, and each byte once.
///
/// # Safety
/// A `T` must be writable there, and free of references.
#[inline(always)]
pub unsafe fn store<T: Copy>(address: usize, value: T) {
    // SAFETY: the caller's promise.
    unsafe { store_with::<T, Vector>(At::Address(address), value) }
}

/// Hides an address from the optimiser.
#[inline(always)]
pub(crate) fn opaque(mut address: usize) -> usize {
    // SAFETY: it is only a comment.
    unsafe {
        asm!("/* {0} */", inout(reg) address, options(pure, nomem, nostack, preserves_flags))
    };
    address
}

/// The C library's `memmove`, which is machine code too. The compiler must not know what it calls,
/// or it would take the call for a plain copy.
///
/// # Safety
/// `len` bytes must be readable at `from`, and writable and free of references at `to`.
#[inline(always)]
pub(crate) unsafe fn move_bytes(to: usize, from: usize, len: usize) {
    type Move = unsafe extern "C" fn(*mut u8, *const u8, usize) -> *mut u8;
    unsafe extern "C" {
        fn memmove(to: *mut u8, from: *const u8, len: usize) -> *mut u8;
    }
    let hidden = with_exposed_provenance::<()>(opaque((memmove as *const ()).expose_provenance()));
    // SAFETY: the address is still that of `memmove`, and the rest is the caller's promise.
    unsafe {
        let memmove = std::mem::transmute::<*const (), Move>(hidden);
        memmove(with_exposed_provenance_mut(to), with_exposed_provenance(from), len);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moves_exactly<const LEN: usize>() {
        let value: [u8; LEN] = std::array::from_fn(|index| index as u8 + 1);
        for start in 0..17 {
            let (mut memory, mut expected) = ([0; 128], [0; 128]);
            expected[start..start + LEN].copy_from_slice(&value);
            let base = memory.as_mut_ptr().expose_provenance();
            // SAFETY: the value lies in `memory`.
            unsafe {
                store(base + start, value);
                assert_eq!(load_with::<[u8; LEN], Vector>(At::Sum(base, start as isize)), value);
            }
            assert_eq!(memory, expected);
        }
    }

    #[test]
    fn values_of_any_size_move_at_any_alignment() {
        moves_exactly::<0>();
        moves_exactly::<1>();
        moves_exactly::<7>();
        moves_exactly::<8>();
        moves_exactly::<31>();
        moves_exactly::<100>();
    }

    /// A compiler that took these for plain loads would hoist them, and the loop would never end.
    #[test]
    fn a_copy_sees_what_another_thread_stores() {
        let mut memory = [0_u64; 8];
        let address = memory.as_mut_ptr().expose_provenance();
        for len in [8, 64] {
            let mut seen = [0_u64; 8];
            std::thread::scope(|scope| {
                // SAFETY: `memory` outlives the scope, and is reached only through this module.
                scope.spawn(|| unsafe { store(address, len as u64) });
                while seen[0] != len as u64 {
                    // SAFETY: the same, and `seen` is as long.
                    unsafe { crate::move_run(seen.as_mut_ptr().expose_provenance(), address, len) };
                }
            });
            assert_eq!(memory[0], len as u64);
        }
    }
}
