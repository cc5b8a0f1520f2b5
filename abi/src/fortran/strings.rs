//! Strings, which Fortran pads with blanks where C ends them with a null.

use std::ptr::{from_mut, with_exposed_provenance, with_exposed_provenance_mut};

use super::arguments::{give, int};
use super::sentinels::is_no_arguments;
use crate::prelude::*;

/// Begins no UTF-8 text.
const UNWRITTEN: u8 = 0xff;

pub struct InText(Vec<u8>);

impl InText {
    pub unsafe fn new(place: usize, len: usize, drops_leading_blanks: bool) -> InText {
        // An empty string may have any address.
        let mut text: &[u8] = if len == 0 {
            &[]
        } else {
            // SAFETY: the caller's promise.
            unsafe { std::slice::from_raw_parts(with_exposed_provenance(place), len) }
        };
        while let [rest @ .., b' '] = text {
            text = rest;
        }
        while drops_leading_blanks && let [b' ', rest @ ..] = text {
            text = rest;
        }
        InText([text, &[0]].concat())
    }

    pub fn address(&self) -> usize {
        self.0.as_ptr().expose_provenance()
    }
}

/// Room for the longest text that any call returns. A variable that is too short gets its start.
pub struct TextPlace {
    place: usize,
    len: usize,
    room: Vec<u8>,
}

impl TextPlace {
    pub unsafe fn new(place: usize, len: usize) -> TextPlace {
        TextPlace {
            place,
            len,
            room: vec![UNWRITTEN; mpi::MAX_LIBRARY_VERSION_STRING.standard as usize],
        }
    }

    pub fn address(&mut self) -> usize {
        self.room.as_mut_ptr().expose_provenance()
    }
}

impl Drop for TextPlace {
    fn drop(&mut self) {
        let Some(end) = self.room.iter().position(|&byte| byte == 0) else { return };
        let padded = self.room[..end].iter().copied().chain(std::iter::repeat(b' '));
        for (index, byte) in padded.take(self.len).enumerate() {
            // SAFETY: the promise of `new`.
            unsafe { with_exposed_provenance_mut::<u8>(self.place).add(index).write(byte) };
        }
    }
}

/// The room for a text and then its length, in which only C counts a null.
pub struct TextLength {
    place: usize,
    with_null: i32,
}

impl TextLength {
    pub unsafe fn new(place: usize) -> TextLength {
        // SAFETY: the caller's promise.
        let len = unsafe { int(place) };
        TextLength { place, with_null: if len > 0 { len.saturating_add(1) } else { len } }
    }

    pub fn address(&mut self) -> usize {
        from_mut(&mut self.with_null).expose_provenance()
    }
}

impl Drop for TextLength {
    fn drop(&mut self) {
        if self.with_null > 0 {
            // SAFETY: the promise of `new`.
            unsafe { give(self.place, self.with_null - 1) }
        }
    }
}

/// The commands or arguments of programs to spawn, as C's arrays of pointers.
#[derive(Default)]
pub struct Words {
    pointers: Vec<usize>,
    _texts: Vec<InText>,
    _lists: Vec<Words>,
}

impl Words {
    fn of(texts: Vec<InText>) -> Words {
        let pointers = texts.iter().map(InText::address).chain([0]).collect();
        Words { pointers, _texts: texts, _lists: Vec::new() }
    }

    /// Strings that lie `stride` bytes apart, up to a blank one.
    unsafe fn until_blank(place: usize, len: usize, stride: usize) -> Words {
        // SAFETY: the caller's promise.
        let texts = (0..).map(|index| unsafe { InText::new(place + index * stride, len, true) });
        Words::of(texts.take_while(|text| text.0 != [0]).collect())
    }

    pub unsafe fn arguments(place: usize, len: usize) -> Words {
        if is_no_arguments(place) {
            Words::default()
        } else {
            // SAFETY: the caller's promise.
            unsafe { Words::until_blank(place, len, len) }
        }
    }

    pub unsafe fn commands(place: usize, len: usize, count: i32) -> Words {
        // SAFETY: the caller's promise.
        let text = |index| unsafe { InText::new(place + index * len, len, true) };
        Words::of((0..count.max(0) as usize).map(text).collect())
    }

    /// Each program's arguments are a row of the array.
    pub unsafe fn lists(place: usize, len: usize, count: i32) -> Words {
        let count = if is_no_arguments(place) { 0 } else { count.max(0) as usize };
        // SAFETY: the caller's promise.
        let row = |index| unsafe { Words::until_blank(place + index * len, len, count * len) };
        let lists: Vec<Words> = (0..count).map(row).collect();
        Words {
            pointers: lists.iter().map(Words::address).collect(),
            _texts: Vec::new(),
            _lists: lists,
        }
    }

    pub fn address(&self) -> usize {
        if self.pointers.is_empty() { 0 } else { self.pointers.as_ptr().expose_provenance() }
    }
}
