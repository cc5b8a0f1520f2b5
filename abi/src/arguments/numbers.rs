//! Numbers, which are 32 or 64 bits wide depending on the function that was called.

use std::fmt::Display;

use super::{FromC, Pointer};
use crate::constants::UNDEFINED;
use crate::errors::{Failure, Result, bail};
use transom_comm::ErrorClass;

/// A number that is wider in the large-count function.
#[derive(Clone, Copy)]
pub struct Count {
    pub value: i64,
    /// The `_c` function was called.
    pub is_large: bool,
}

impl Count {
    #[inline]
    pub fn new(value: impl Into<i64>, is_large: bool) -> Count {
        Count { value: value.into(), is_large }
    }

    /// The value, or `MPI_ERR_COUNT` if it is negative.
    #[inline]
    pub fn get(self, name: &'static str) -> Result<usize> {
        not_negative(self.value, name, ErrorClass::Count)
    }
}

#[inline]
fn not_negative(value: i64, name: &str, class: ErrorClass) -> Result<usize> {
    usize::try_from(value).map_err(|_| negative(value, name, class))
}

#[cold]
fn negative(value: i64, name: &str, class: ErrorClass) -> Failure {
    Failure::new(class, format_args!("`{name}` is {value}, and must not be negative"))
}

/// A parameter that the standard calls a count has its own error class.
#[inline]
fn class_of(name: &str) -> ErrorClass {
    if name.ends_with("count") { ErrorClass::Count } else { ErrorClass::Arg }
}

macro_rules! conversions {
    ($($from:ty => $to:ty: |$raw:ident, $name:pat_param| $value:expr;)*) => {$(
        impl FromC<$from> for $to {
            #[inline]
            fn from_c($raw: $from, $name: &'static str) -> Result<$to> {
                $value
            }
        }
    )*};
}

conversions! {
    i32 => bool: |raw, _| Ok(raw != 0);
    i32 => i64: |raw, _| Ok(raw.into());
    i32 => isize: |raw, _| Ok(raw as isize);
    i32 => usize: |raw, name| usize::from_c(i64::from(raw), name);
    i32 => Count: |raw, _| Ok(Count::new(raw, false));
    i64 => isize: |raw, _| Ok(raw as isize);
    i64 => usize: |raw, name| usize::try_from(raw).map_err(|_| negative(raw, name, class_of(name)));
    i64 => u64: |raw, name| Ok(usize::from_c(raw, name)? as u64);
    i64 => Count: |raw, _| Ok(Count::new(raw, false));
    Count => i64: |raw, _| Ok(raw.value);
    Count => isize: |raw, _| Ok(raw.value as isize);
    Count => usize: |raw, name| raw.get(name);
    OutInt => OutInt: |raw, _| raw.pointer.check().map(|()| raw);
    OutInt => Option<OutInt>: |raw, _| raw.pointer.optional(raw);
}

/// A program's variable that holds or receives a number or a flag.
#[derive(Clone, Copy)]
pub struct OutInt {
    pointer: Pointer,
    is_wide: bool,
}

impl OutInt {
    #[inline]
    pub fn new(pointer: Pointer, is_wide: bool) -> OutInt {
        OutInt { pointer, is_wide }
    }

    #[inline]
    pub fn get(self) -> i64 {
        // SAFETY: the parameter points to a number of this width, and was checked for null on its way to the body.
        unsafe {
            if self.is_wide { self.pointer.read(0) } else { self.pointer.read::<i32>(0).into() }
        }
    }

    /// Stores a number, a flag or a constant. One that does not fit is `MPI_ERR_VALUE_TOO_LARGE`.
    #[inline]
    pub fn set(self, value: impl TryInto<i64>) -> Result<()> {
        if self.try_set(value.try_into().ok()) {
            Ok(())
        } else {
            Err(too_large(self.pointer.name()))
        }
    }

    /// Stores `MPI_UNDEFINED` if there is no value or it does not fit.
    #[inline]
    pub fn set_or_undefined(self, value: Option<impl TryInto<i64>>) -> Result<()> {
        if self.try_set(value.and_then(|value| value.try_into().ok())) {
            Ok(())
        } else {
            self.set(UNDEFINED)
        }
    }

    #[inline]
    fn try_set(self, value: Option<i64>) -> bool {
        // SAFETY: as in `get`.
        unsafe {
            match value {
                Some(value) if self.is_wide => self.pointer.write(0, value),
                Some(value) if i32::try_from(value).is_ok() => self.pointer.write(0, value as i32),
                _ => return false,
            }
        }
        true
    }
}

#[cold]
fn too_large(name: impl Display) -> Failure {
    Failure::new(
        ErrorClass::ValueTooLarge,
        format_args!("the value for `{name}` does not fit: call the _c function"),
    )
}

/// An array of numbers or flags. Its length is the one that the standard gives it.
#[derive(Clone, Copy)]
pub struct Integers {
    pointer: Pointer,
    is_wide: bool,
}

impl Integers {
    #[inline]
    pub fn new(pointer: Pointer, is_wide: bool) -> Integers {
        Integers { pointer, is_wide }
    }

    /// Its elements have 64 bits. For an array of counts, that means that the `_c` function was called.
    pub fn is_wide(self) -> bool {
        self.is_wide
    }

    /// For comparing with `MPI_UNWEIGHTED` and its kin.
    pub fn address(self) -> usize {
        self.pointer.address()
    }

    /// The first `count` places.
    #[inline]
    pub fn places(self, count: usize) -> Result<impl ExactSizeIterator<Item = OutInt> + Clone> {
        self.pointer.check_length(count)?;
        let width = if self.is_wide { 8 } else { 4 };
        Ok((0..count)
            .map(move |index| OutInt::new(self.pointer.offset(index * width), self.is_wide)))
    }

    pub fn read(self, count: usize) -> Result<Vec<i64>> {
        Ok(self.places(count)?.map(OutInt::get).collect())
    }

    /// The first `count` elements. A negative one is an error of `class`.
    pub fn read_unsigned(self, count: usize, class: ErrorClass) -> Result<Vec<usize>> {
        let places = self.places(count)?.enumerate();
        places.map(|(index, place)| self.unsigned(index, place, class)).collect()
    }

    /// The element at `place`, which is number `index`.
    #[inline]
    pub(super) fn unsigned(self, index: usize, place: OutInt, class: ErrorClass) -> Result<usize> {
        let negative =
            |_| negative(place.get(), &format!("{}[{index}]", self.pointer.name()), class);
        usize::try_from(place.get()).map_err(negative)
    }

    /// Stores `values` in an array for which the program has stated `capacity`.
    pub fn write<T: TryInto<i64>>(
        self,
        capacity: usize,
        values: impl IntoIterator<Item = T>,
    ) -> Result<()> {
        let values: Vec<T> = values.into_iter().collect();
        if values.len() > capacity {
            bail!(
                Arg,
                "`{}` has room for {capacity} values, and needs {}",
                self.pointer.name(),
                values.len()
            );
        }
        self.places(values.len())?.zip(values).try_for_each(|(place, value)| place.set(value))
    }
}
