//! Which of the two ABIs this library speaks.
//!
//! The leaf crate defines the face as a constant symbol. Link-time optimisation folds it into
//! every use, so a released library pays nothing for sharing its code with the other.

/// An application binary interface.
#[derive(Clone, Copy, PartialEq)]
pub enum Face {
    /// The ABI of MPI 5.0, chapter 20.
    Standard,
    /// The ABI of MPICH and its derivatives.
    Mpich,
}

// SAFETY: each leaf defines this symbol, immutable and with this type.
unsafe extern "Rust" {
    safe static TRANSOM_FACE: Face;
}

impl Face {
    #[inline]
    pub(crate) fn current() -> Face {
        TRANSOM_FACE
    }

    #[inline]
    pub(crate) fn pick<T>(standard: T, mpich: T) -> T {
        if Face::current() == Face::Standard { standard } else { mpich }
    }

    /// The number of the handle that C passes as `word`. Above an `int`, a word holds anything.
    #[inline(always)]
    pub(crate) fn decode(word: usize) -> u32 {
        match Face::current() {
            Face::Standard | Face::Mpich => word as u32,
        }
    }

    /// The reverse of [`decode`](Face::decode).
    #[inline(always)]
    pub(crate) fn encode(number: u32) -> usize {
        match Face::current() {
            Face::Standard | Face::Mpich => number as usize,
        }
    }
}

/// A named constant of `mpi.h`. Compare it with `==` to an `i32`.
#[derive(Clone, Copy)]
pub struct Constant {
    pub name: &'static str,
    pub standard: i64,
    mpich: i64,
}

impl Constant {
    /// Stands for a value that a face lacks.
    pub const ABSENT: i64 = i32::MIN as i64;

    pub const fn new(name: &'static str, standard: i64, mpich: i64) -> Constant {
        Constant { name, standard, mpich }
    }

    pub fn exists(self) -> bool {
        self.wide() != Constant::ABSENT
    }

    #[inline]
    pub fn wide(self) -> i64 {
        Face::pick(self.standard, self.mpich)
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
