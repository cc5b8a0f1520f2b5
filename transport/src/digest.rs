//! Numbers that every process, of whatever build, works out alike from the same value.
//!
//! The standard library promises that neither of `DefaultHasher` nor of `Hash`, so the algorithm
//! and the bytes are fixed here.

use std::hash::Hasher;

pub use siphasher::sip::SipHasher13;

use crate::Name;

/// A value with an encoding as bytes, of which no other value's is a prefix.
pub trait Encode {
    /// Writes those bytes.
    fn encode(&self, into: &mut SipHasher13);
}

/// The same in every process.
pub fn digest(value: impl Encode) -> u64 {
    let mut hasher = SipHasher13::new();
    value.encode(&mut hasher);
    hasher.finish()
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Encode for $integer {
            fn encode(&self, into: &mut SipHasher13) {
                into.write(&(*self as u64).to_le_bytes());
            }
        }
    )*};
}
integers!(u8, i32, u32, i64, u64, isize, usize);

impl<T: Encode> Encode for [T] {
    fn encode(&self, into: &mut SipHasher13) {
        self.len().encode(into);
        self.iter().for_each(|item| item.encode(into));
    }
}

impl Encode for str {
    fn encode(&self, into: &mut SipHasher13) {
        self.len().encode(into);
        into.write(self.as_bytes());
    }
}

impl Encode for Name {
    fn encode(&self, into: &mut SipHasher13) {
        (self.job, self.rank).encode(into);
    }
}

impl<T: Encode + ?Sized> Encode for &T {
    fn encode(&self, into: &mut SipHasher13) {
        T::encode(self, into);
    }
}

impl<A: Encode, B: Encode> Encode for (A, B) {
    fn encode(&self, into: &mut SipHasher13) {
        self.0.encode(into);
        self.1.encode(into);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_siphash_of_explicit_bytes() {
        let bytes = [&2_u64.to_le_bytes()[..], b"ab", &[0xff; 8]].concat();
        assert_eq!(digest(("ab", -1_i32)), SipHasher13::new_with_keys(0, 0).hash(&bytes));
        assert_ne!(digest(("ab", "c")), digest(("a", "bc")));
    }
}
