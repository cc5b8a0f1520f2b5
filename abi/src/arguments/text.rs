//! C strings.

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::{FromC, OutInt, Pointer};
use crate::errors::{Result, bail};

/// A string that the program passes.
#[derive(Clone, Copy)]
pub struct Text(Pointer);

impl Text {
    #[inline]
    pub fn new(pointer: Pointer) -> Text {
        Text(pointer)
    }

    fn bytes(&self) -> Result<&[u8]> {
        self.0.check()?;
        // SAFETY: the parameter points to a terminated string for as long as the call lasts.
        Ok(unsafe { CStr::from_ptr(std::ptr::with_exposed_provenance(self.0.address())) }
            .to_bytes())
    }
}

/// Bytes that are not UTF-8 become U+FFFD.
impl FromC<Text> for String {
    fn from_c(text: Text, _: &'static str) -> Result<String> {
        Ok(String::from_utf8_lossy(text.bytes()?).into_owned())
    }
}

impl FromC<Text> for Option<String> {
    fn from_c(text: Text, name: &'static str) -> Result<Self> {
        (!text.0.is_null()).then(|| String::from_c(text, name)).transpose()
    }
}

impl FromC<Text> for PathBuf {
    fn from_c(text: Text, _: &'static str) -> Result<PathBuf> {
        Ok(OsStr::from_bytes(text.bytes()?).into())
    }
}

/// An array of strings.
#[derive(Clone, Copy)]
pub struct Texts(Pointer);

impl Texts {
    #[inline]
    pub fn new(pointer: Pointer) -> Texts {
        Texts(pointer)
    }

    /// The first `count` strings, where the standard gives the array that length.
    pub fn texts(self, count: usize) -> Result<Vec<Text>> {
        self.0.check_length(count)?;
        Ok((0..count).map(|index| Text(self.element(index))).collect())
    }

    pub fn read(self, count: usize) -> Result<Vec<String>> {
        self.texts(count)?.into_iter().map(|text| String::from_c(text, self.0.name())).collect()
    }

    /// The strings before the null pointer that the standard ends the array with, if it is not null itself.
    pub fn read_to_null(self) -> Result<Vec<OsString>> {
        let elements = (0..).map(|index| self.element(index)).take_while(|it| !it.is_null());
        elements.map(|it| Ok(OsStr::from_bytes(Text(it).bytes()?).into())).collect()
    }

    /// One of an array of such arrays.
    pub fn list(self, index: usize) -> Texts {
        Texts(self.element(index))
    }

    fn element(self, index: usize) -> Pointer {
        if self.0.is_null() {
            self.0
        } else {
            // SAFETY: the parameter points to pointers, as many as the callers' standard says.
            unsafe { Pointer::new(self.0.read(index), self.0.name()) }
        }
    }
}

/// Room for a string.
#[derive(Clone, Copy)]
pub struct OutText(Pointer);

impl OutText {
    #[inline]
    pub fn new(pointer: Pointer) -> OutText {
        OutText(pointer)
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// Stores as much of `text` as fits, with its terminator, in the `capacity` bytes that the standard
    /// or the program has stated. Returns the length stored.
    pub fn set(self, text: &str, capacity: usize) -> Result<usize> {
        self.0.check_length(capacity)?;
        let length = text.len().min(capacity.saturating_sub(1));
        for (index, byte) in text.bytes().take(length).chain([0]).take(capacity).enumerate() {
            // SAFETY: the parameter points to `capacity` bytes.
            unsafe { self.0.write(index, byte) };
        }
        Ok(length)
    }

    /// For calls whose `length` brings the capacity and takes back the room that all of `text` needs.
    pub fn set_sized(self, text: &str, length: OutInt) -> Result<()> {
        let Ok(capacity) = usize::try_from(length.get()) else {
            bail!(
                Arg,
                "the length of `{}` is {}, and must not be negative",
                self.0.name(),
                length.get()
            );
        };
        self.set(text, capacity)?;
        length.set(text.len() + 1)
    }
}
