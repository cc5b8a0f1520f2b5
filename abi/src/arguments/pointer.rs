//! Pointers that a program passes: the one place where its variables are read and written.

use super::FromC;
use crate::errors::{Failure, Result};
use crate::face::Face;
use transom_comm::ErrorClass;

/// No object lies below this address.
pub const FIRST_MAPPED_ADDRESS: usize = 4096;

/// Whether it can be an object's own address, and is not null or a constant such as `MPI_IN_PLACE`.
#[inline]
pub(super) fn is_ordinary(address: usize) -> bool {
    address.wrapping_add(2) >= FIRST_MAPPED_ADDRESS + 2
}

/// A pointer argument and its name.
#[derive(Clone, Copy)]
pub struct Pointer {
    address: usize,
    name: &'static str,
}

impl Pointer {
    /// # Safety
    /// For as long as the call lasts, `address` is null or points to what the standard says that this
    /// parameter points to, with the length that the standard gives it.
    #[inline]
    pub unsafe fn new(address: usize, name: &'static str) -> Pointer {
        Pointer { address, name }
    }

    #[inline]
    pub fn address(self) -> usize {
        self.address
    }

    #[inline]
    pub fn name(self) -> &'static str {
        self.name
    }

    #[inline]
    pub fn is_null(self) -> bool {
        self.address == 0
    }

    #[inline]
    pub fn is_ordinary(self) -> bool {
        is_ordinary(self.address)
    }

    #[inline]
    pub fn offset(self, bytes: usize) -> Pointer {
        Pointer { address: self.address + bytes, ..self }
    }

    #[inline]
    pub fn check(self) -> Result<()> {
        if self.is_ordinary() { Ok(()) } else { Err(bad_pointer(self.address, self.name)) }
    }

    /// `argument` if this points to a variable, and `None` if it is null.
    #[inline]
    pub fn optional<T>(self, argument: T) -> Result<Option<T>> {
        if self.is_null() { Ok(None) } else { self.check().map(|()| Some(argument)) }
    }

    /// An array of no elements may be null.
    #[inline]
    pub fn check_length(self, length: usize) -> Result<()> {
        if length == 0 { Ok(()) } else { self.check() }
    }

    /// # Safety
    /// The parameter points to more than `index` values of type `T`.
    #[inline]
    pub unsafe fn read<T: Copy>(self, index: usize) -> T {
        // SAFETY: the caller's promise, and that of `new`.
        unsafe { std::ptr::with_exposed_provenance::<T>(self.address).add(index).read_unaligned() }
    }

    /// # Safety
    /// The parameter points to more than `index` writable values of type `T`.
    #[inline]
    pub unsafe fn write<T: Copy>(self, index: usize, value: T) {
        // SAFETY: the caller's promise, and that of `new`.
        unsafe {
            std::ptr::with_exposed_provenance_mut::<T>(self.address)
                .add(index)
                .write_unaligned(value)
        }
    }
}

#[cold]
fn bad_pointer(address: usize, name: &str) -> Failure {
    let what = match address {
        0 => "a null pointer",
        _ => "not an address, but a small number or a constant such as MPI_IN_PLACE",
    };
    Failure::new(ErrorClass::Arg, format_args!("`{name}` is {what}"))
}

/// A program's variable that holds or receives an address.
#[derive(Clone, Copy)]
pub struct OutPointer(Pointer);

impl OutPointer {
    #[inline]
    pub fn new(pointer: Pointer) -> OutPointer {
        OutPointer(pointer)
    }

    pub fn get(self) -> usize {
        // SAFETY: the parameter points to a pointer, and was checked for null on its way to the body.
        unsafe { self.0.read(0) }
    }

    pub fn set(self, address: usize) {
        // SAFETY: as in `get`.
        unsafe { self.0.write(0, address) }
    }
}

impl FromC<OutPointer> for OutPointer {
    fn from_c(out: OutPointer, _: &'static str) -> Result<Self> {
        out.0.check().map(|()| out)
    }
}

impl FromC<OutPointer> for Option<OutPointer> {
    fn from_c(out: OutPointer, _: &'static str) -> Result<Self> {
        out.0.optional(out)
    }
}

/// A function of the program's. Hold no lock while it runs: it may call MPI again.
#[derive(Clone, Copy)]
pub struct Callback {
    pub address: usize,
    /// It came through a `_c` function, so its counts are `MPI_Count`.
    pub is_large: bool,
    is_fortran: bool,
}

impl Callback {
    #[inline]
    pub fn new(address: usize, is_large: bool) -> Callback {
        Callback { address, is_large, is_fortran: false }
    }

    pub fn in_fortran(address: usize, is_large: bool) -> Callback {
        Callback { address, is_large, is_fortran: true }
    }

    /// The handle `word` in the function's own language. An `int` is the low half of the result.
    #[inline]
    pub fn handle(self, word: usize) -> usize {
        if self.is_fortran { Face::to_fortran(word) as usize } else { word }
    }

    pub fn required(self, name: &str) -> Result<Callback> {
        if self.address == 0 { Err(bad_pointer(0, name)) } else { Ok(self) }
    }

    /// The function, unless it is null.
    ///
    /// # Safety
    /// `F` is the `extern "C" fn` type that the standard gives this parameter.
    pub unsafe fn function<F: Copy>(self) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<usize>()) };
        let pointer = std::ptr::with_exposed_provenance::<()>(self.address);
        // SAFETY: `F` is a function pointer, and the address is that of such a function.
        (self.address != 0).then(|| unsafe { std::mem::transmute_copy(&pointer) })
    }
}
