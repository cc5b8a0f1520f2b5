//! Which of the three ABIs this library speaks.
//!
//! The leaf crate defines the face as a constant symbol. Link-time optimisation folds it into
//! every use, so a released library pays nothing for sharing its code with the others.
//!
//! A handle has three forms: the library's *number*, C's *word* and Fortran's *integer*. They differ
//! only on Open MPI's face. There a predefined handle's word is the address of an [`Object`], and
//! any other is the number with all upper bits set, which no address has.

use std::ffi::CStr;
use std::sync::atomic::AtomicU64;

use crate::arguments::FIRST_MAPPED_ADDRESS;

/// An application binary interface.
#[derive(Clone, Copy, PartialEq)]
pub enum Face {
    /// The ABI of MPI 5.0, chapter 20.
    Standard,
    /// The ABI of MPICH and its derivatives.
    Mpich,
    /// The ABI of Open MPI 4.1 and 5.0.
    OpenMpi,
}

/// The start of a predefined object of Open MPI's. An executable that names it gets a copy.
#[doc(hidden)]
#[repr(C)]
pub struct Object {
    pub number: u32,
    /// A datatype's `Scalar`, or zero.
    pub scalar: AtomicU64,
}

/// The address of an exported variable, which the loader points at the program's copy if it has one.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Exported(pub *const u8);

// SAFETY: it is only an address.
unsafe impl Sync for Exported {}

// SAFETY: each leaf defines these symbols, immutable and with these types.
unsafe extern "Rust" {
    safe static TRANSOM_FACE: Face;
    /// The objects by their numbers, with null between them.
    safe static TRANSOM_OBJECTS: &'static [Exported];
}

/// The bits of an object's number that are its integer in Fortran. Those above tell its kind.
const INTEGER_BITS: u32 = 0x7f;
/// Open MPI's integers are never negative, so those of made handles lack this bit.
const SIGN: u32 = 1 << 31;

impl Face {
    pub(crate) const SONAMES: [&CStr; 3] = [c"libmpi_abi.so.1", c"libmpi.so.12", c"libmpi.so.40"];

    pub(crate) fn soname() -> &'static CStr {
        Face::SONAMES[Face::current() as usize]
    }

    #[inline]
    pub(crate) fn current() -> Face {
        TRANSOM_FACE
    }

    #[inline]
    pub(crate) fn pick<T>(standard: T, mpich: T, open_mpi: T) -> T {
        match Face::current() {
            Face::Standard => standard,
            Face::Mpich => mpich,
            Face::OpenMpi => open_mpi,
        }
    }

    #[inline(always)]
    pub(crate) fn has_objects() -> bool {
        Face::current() == Face::OpenMpi
    }

    /// The object whose address the handle `word` is, if it is one.
    #[inline(always)]
    pub(crate) fn object(word: usize) -> Option<&'static Object> {
        let is_address = Face::has_objects() && word as isize >= FIRST_MAPPED_ADDRESS as isize;
        // SAFETY: the program passes handles, and the only ones that are addresses are those of objects.
        is_address.then(|| unsafe { &*std::ptr::with_exposed_provenance(word) })
    }

    /// The number of the handle that C passes as `word`. Above an `int`, MPICH's word holds anything.
    #[inline(always)]
    pub(crate) fn decode(word: usize) -> u32 {
        Face::object(word).map_or(word as u32, |object| object.number)
    }

    /// The reverse of [`decode`](Face::decode).
    #[inline(always)]
    pub(crate) fn encode(number: u32) -> usize {
        match TRANSOM_OBJECTS.get(number as usize) {
            Some(Exported(object)) if !object.is_null() => object.expose_provenance(),
            _ if Face::has_objects() => number as usize | !(u32::MAX as usize),
            _ => number as usize,
        }
    }

    /// Fortran's integer for the handle `word`.
    #[inline(always)]
    pub(crate) fn to_fortran(word: usize) -> i32 {
        match Face::object(word) {
            Some(object) => (object.number & INTEGER_BITS) as i32,
            None if Face::has_objects() => (word as u32 ^ SIGN) as i32,
            None => word as i32,
        }
    }

    /// The number for Fortran's `integer`, which is of the same kind as the handle `null`.
    #[inline(always)]
    pub(crate) fn from_fortran(integer: i32, null: Constant) -> u32 {
        match integer as u32 {
            number if !Face::has_objects() => number,
            small @ ..=INTEGER_BITS => null.get() as u32 & !INTEGER_BITS | small,
            made => made ^ SIGN,
        }
    }
}

/// A named constant of `mpi.h`. Compare it with `==` to an `i32`.
#[derive(Clone, Copy)]
pub struct Constant {
    pub name: &'static str,
    pub standard: i64,
    mpich: i64,
    open_mpi: i64,
}

impl Constant {
    /// Stands for a value that a face lacks.
    pub const ABSENT: i64 = i32::MIN as i64;

    pub const fn new(name: &'static str, [standard, mpich, open_mpi]: [i64; 3]) -> Constant {
        Constant { name, standard, mpich, open_mpi }
    }

    pub fn exists(self) -> bool {
        self.wide() != Constant::ABSENT
    }

    #[inline]
    pub fn wide(self) -> i64 {
        Face::pick(self.standard, self.mpich, self.open_mpi)
    }

    #[inline]
    pub fn get(self) -> i32 {
        self.wide() as i32
    }

    /// The value of a pointer constant or of a length.
    #[inline]
    pub fn size(self) -> usize {
        self.wide() as usize
    }

    /// What `value` means, given the meaning of each constant that it may be.
    #[inline]
    pub fn decode<T: Copy>(value: i32, meanings: &[(Constant, T)]) -> Option<T> {
        meanings.iter().find(|(constant, _)| value == *constant).map(|&(_, meaning)| meaning)
    }
}

impl PartialEq<Constant> for i32 {
    #[inline]
    fn eq(&self, constant: &Constant) -> bool {
        *self == constant.get()
    }
}

impl From<Constant> for i64 {
    #[inline]
    fn from(constant: Constant) -> i64 {
        constant.wide()
    }
}
