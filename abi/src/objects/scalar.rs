//! What the commonest calls need to know of a predefined datatype without gaps, in one load.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use transom_datatype::Primitive;

use crate::prelude::*;

/// From the lowest bit up: the handle, the size, the primitive, whether it is an integer.
#[derive(Clone, Copy)]
pub struct Scalar(u64);

/// By the handle's low byte. A vacant place holds a handle that does not lead to it.
static KNOWN: [AtomicU64; 256] = {
    let mut table = [const { AtomicU64::new(0) }; 256];
    table[0] = AtomicU64::new(1);
    table
};

/// The same, with how many items make eight bytes in the high half.
static WORDS: [AtomicU64; 256] = {
    let mut table = [const { AtomicU64::new(0) }; 256];
    table[0] = AtomicU64::new(1);
    table
};

impl Scalar {
    /// Whether `count` items of this type are eight bytes side by side. False says nothing.
    #[inline(always)]
    pub fn make_a_word(handle: Handle<Type>, count: i32) -> bool {
        if Face::has_objects() {
            return Scalar::of(handle).is_some_and(|it| it.size() as i64 * i64::from(count) == 8);
        }
        let asked = u64::from(count as u32) << 32 | u64::from(handle.number());
        WORDS[handle.number() as usize % WORDS.len()].load(Relaxed) == asked
    }

    pub(super) fn register(handle: Handle<Type>, primitive: Primitive) {
        if Datatype::of(primitive).plain_len(2).is_some_and(|len| len > 0) {
            let facts = [primitive.size() as u64, primitive as u64, primitive.is_integer().into()];
            let word =
                u64::from(handle.number()) | facts[0] << 32 | facts[1] << 40 | facts[2] << 48;
            let known = &KNOWN[handle.number() as usize % KNOWN.len()];
            Face::object(handle.word()).map_or(known, |object| &object.scalar).store(word, Relaxed);
            if 8 % facts[0] == 0 {
                let word = (8 / facts[0]) << 32 | u64::from(handle.number());
                WORDS[handle.number() as usize % WORDS.len()].store(word, Relaxed);
            }
        }
    }

    /// `None` says nothing about the handle.
    #[inline(always)]
    pub fn of(handle: Handle<Type>) -> Option<Scalar> {
        if Face::has_objects() {
            let word = Face::object(handle.word())?.scalar.load(Relaxed);
            return (word != 0).then_some(Scalar(word));
        }
        let word = KNOWN[handle.number() as usize % KNOWN.len()].load(Relaxed);
        (word as u32 == handle.number()).then_some(Scalar(word))
    }

    /// Below 256, so that 32 bits of items cannot overflow.
    #[inline(always)]
    pub fn size(self) -> usize {
        ((self.0 >> 32) as u8).into()
    }

    #[inline(always)]
    pub fn datatype(self) -> Datatype {
        Datatype::of(self.primitive())
    }

    #[inline(always)]
    pub fn primitive(self) -> Primitive {
        Primitive::ALL[usize::from((self.0 >> 40) as u8)]
    }

    #[inline(always)]
    pub fn is_integer(self) -> bool {
        self.0 >> 48 != 0
    }
}
