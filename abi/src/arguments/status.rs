//! `MPI_Status`: source, tag and error, and private words that hold the byte count and the
//! cancelled flag. The faces order these differently. All zeros mean no bytes.

use super::{FromC, Pointer};
use crate::constants::{
    ANY_SOURCE, ANY_TAG, F_ERROR, F_SOURCE, F_STATUS_SIZE, F_TAG, PROC_NULL, STATUS_IGNORE,
};
use crate::errors::{Result, bail};
use crate::face::Face;
use transom_comm::Status;

/// A status in the program's terms, but for the error field.
#[derive(Clone, Copy)]
pub struct CStatus {
    pub source: i32,
    pub tag: i32,
    pub bytes: usize,
    pub cancelled: bool,
}

impl CStatus {
    #[inline]
    pub fn empty() -> CStatus {
        CStatus { source: ANY_SOURCE.get(), tag: ANY_TAG.get(), bytes: 0, cancelled: false }
    }

    /// What a receive from `MPI_PROC_NULL` gives.
    #[inline]
    pub fn from_nobody() -> CStatus {
        CStatus { source: PROC_NULL.get(), ..CStatus::empty() }
    }

    /// What a file access gives.
    pub fn of_bytes(bytes: usize) -> CStatus {
        CStatus { bytes, ..CStatus::empty() }
    }
}

impl From<Status> for CStatus {
    #[inline]
    fn from(status: Status) -> CStatus {
        CStatus {
            source: status.source as i32,
            tag: status.tag,
            bytes: status.bytes,
            cancelled: status.cancelled,
        }
    }
}

/// One status or an array of them, or `MPI_STATUS_IGNORE`.
#[derive(Clone, Copy)]
pub struct Statuses(Pointer);

impl Statuses {
    #[inline]
    pub fn new(pointer: Pointer) -> Statuses {
        Statuses(pointer)
    }

    /// A program's own status, to hand to its callback.
    pub fn address(self) -> usize {
        self.0.address()
    }

    /// The index of the byte count's low word. The high one follows it.
    #[inline]
    fn private() -> usize {
        Face::pick(3, 0, 4)
    }

    /// The index of the cancelled flag, unless that is the lowest bit of the count's high word.
    #[inline]
    fn flag() -> Option<usize> {
        Face::pick(None, None, Some(3))
    }

    #[inline]
    fn is_ignored(self) -> bool {
        !self.0.is_ordinary()
    }

    /// Refuses `MPI_STATUS_IGNORE`.
    pub fn required(self) -> Result<Statuses> {
        if self.is_ignored() {
            bail!(
                Arg,
                "`{}` is null or MPI_STATUS_IGNORE, and this call needs a status",
                self.0.name()
            );
        }
        Ok(self)
    }

    /// Refuses an array of `length` that is neither there nor `MPI_STATUSES_IGNORE`.
    #[inline]
    pub fn check_length(self, length: usize) -> Result<()> {
        if self.0.address() == STATUS_IGNORE.size() { Ok(()) } else { self.0.check_length(length) }
    }

    /// An element of the array.
    #[inline]
    pub fn at(self, index: usize) -> Statuses {
        if self.is_ignored() {
            self
        } else {
            Statuses(self.0.offset(index * F_STATUS_SIZE.size() * 4))
        }
    }

    /// Leaves the error field alone, as all calls that complete one request must.
    #[inline]
    pub fn set(self, status: impl Into<CStatus>) {
        if !self.is_ignored() {
            let CStatus { source, tag, bytes, cancelled } = status.into();
            self.set_word(F_SOURCE.size(), source);
            self.set_word(F_TAG.size(), tag);
            self.set_word(Statuses::private(), bytes as i32);
            let (mut high, cancelled) = ((bytes >> 32) as i32, i32::from(cancelled));
            match Statuses::flag() {
                Some(index) => self.set_word(index, cancelled),
                None => high = high << 1 | cancelled,
            }
            self.set_word(Statuses::private() + 1, high);
        }
    }

    /// What a null or inactive request gives.
    pub fn set_empty(self) {
        self.set(CStatus::empty());
        self.set_error(0);
    }

    #[inline]
    pub fn set_error(self, code: i32) {
        if !self.is_ignored() {
            self.set_word(F_ERROR.size(), code);
        }
    }

    pub fn get(self) -> Result<CStatus> {
        let (low, high) =
            (self.word(Statuses::private())? as u32, self.word(Statuses::private() + 1)? as u32);
        let (high, flag) = match Statuses::flag() {
            Some(index) => (high, self.word(index)? as u32),
            None => (high >> 1, high & 1),
        };
        Ok(CStatus {
            source: self.word(F_SOURCE.size())?,
            tag: self.word(F_TAG.size())?,
            bytes: (high as usize) << 32 | low as usize,
            cancelled: flag != 0,
        })
    }

    pub fn error(self) -> Result<i32> {
        self.word(F_ERROR.size())
    }

    #[inline]
    fn word(self, index: usize) -> Result<i32> {
        // SAFETY: the parameter points to a status, and every caller names one of its words.
        self.required().map(|status| unsafe { status.0.read(index) })
    }

    #[inline]
    fn set_word(self, index: usize, value: i32) {
        // SAFETY: as in `word`; the callers have checked that it is not ignored.
        unsafe { self.0.write(index, value) }
    }
}

/// Refuses a null pointer where that is not `MPI_STATUS_IGNORE`. An array may be empty, so its
/// body checks it.
impl FromC<Statuses> for Statuses {
    #[inline]
    fn from_c(status: Statuses, name: &'static str) -> Result<Statuses> {
        status.check_length((name != "array_of_statuses").into()).map(|()| status)
    }
}
