//! Writes many short pieces with holes between them, a thousand to a system call.
//!
//! The pieces go into a shared mapping of the file, which leaves the holes alone. The kernel
//! does the storing (`process_vm_readv` from this process), so a full disk or a truncation fails
//! the call where our own store would draw `SIGBUS`. Ordinary writes then find the cause.
//!
//! Gain, against a `pwrite` each on ext4: 40 times for pieces of 8 bytes, 3 times for 512.

use std::os::fd::BorrowedFd;

use memmap2::MmapOptions;
use nix::errno::Errno;

use super::Operation;
use super::faults::{self, SystemCall};
use super::operation::{MOST_PIECES, piece};

/// A page fault costs about two system calls, so a page must get several pieces.
const WIDEST_PITCH: u64 = 1024;
/// A stream of pieces must be this long before a mapping pays.
const LEAD: usize = 32;
const WIDEST_SPAN: u64 = 1 << 20;
const MOST_HELD: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Scatter {
    /// Of the last operation seen, held or not.
    last_offset: u64,
    /// How many operations in a row have been close to the one before.
    streak: usize,
    bytes: Vec<u8>,
    /// Ascending offsets, with lengths.
    pieces: Vec<(u64, usize)>,
}

impl Scatter {
    /// Whether `operation` continues a stream that is worth holding back.
    pub fn wants(&mut self, operation: &Operation) -> bool {
        let pitch = operation.offset.wrapping_sub(self.last_offset);
        let is_close = pitch <= WIDEST_PITCH && operation.len() as u64 <= WIDEST_PITCH;
        self.last_offset = operation.offset;
        self.streak = if is_close { self.streak + 1 } else { 0 };
        self.streak > LEAD
    }

    /// Whether what is held must be written before `operation` can join.
    pub fn is_closed_to(&self, operation: &Operation) -> bool {
        let (Some(&(first, _)), Some(&(last, len))) = (self.pieces.first(), self.pieces.last())
        else {
            return false;
        };
        operation.offset < last + len as u64
            || operation.end() - first > WIDEST_SPAN
            || self.pieces.len() == MOST_HELD
    }

    /// Copies the operation's data, which completes it as far as its memory goes. Returns false
    /// if there is no memory for that.
    pub fn hold(&mut self, operation: &Operation) -> bool {
        if self.bytes.try_reserve(operation.len()).and(self.pieces.try_reserve(1)).is_err() {
            return false;
        }
        for piece in operation.pieces() {
            // SAFETY: the operation's maker promised that its pieces are valid, and there is room.
            unsafe {
                let end = self.bytes.as_mut_ptr().add(self.bytes.len());
                transom_datatype::move_run(
                    end.expose_provenance(),
                    piece.iov_base.expose_provenance(),
                    piece.iov_len,
                );
                self.bytes.set_len(self.bytes.len() + piece.iov_len);
            }
        }
        self.pieces.push((operation.offset, operation.len()));
        true
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    pub fn is_worth_mapping(&self) -> bool {
        self.pieces.len() >= LEAD
    }

    /// The held pieces as ordinary writes, from the last to the first.
    ///
    /// # Safety
    ///
    /// They must complete before `self` changes.
    pub unsafe fn operations(&self) -> impl Iterator<Item = Operation> {
        let mut address = self.bytes.as_ptr() as usize + self.bytes.len();
        self.pieces.iter().rev().map(move |&(offset, len)| {
            address -= len;
            // SAFETY: the piece's bytes are there, and the caller keeps them there.
            unsafe { Operation::at(offset, address, len) }
        })
    }

    /// Stores all held pieces, which the file must already be long enough for. Returns their bytes.
    pub fn store(&self, file: BorrowedFd) -> nix::Result<usize> {
        let (first, (last, len)) = (self.pieces[0].0, self.pieces[self.pieces.len() - 1]);
        let map =
            || MmapOptions::new().offset(first).len((last - first) as usize + len).map_raw(&file);
        let map = faults::once(SystemCall::Map, || map().map_err(|_| Errno::ENOMEM))?;
        let place = |offset: u64| map.as_mut_ptr() as usize + (offset - first) as usize;
        let (mut source, mut targets) = (self.bytes.as_ptr() as usize, Vec::new());
        for pieces in self.pieces.chunks(MOST_PIECES) {
            targets.clear();
            targets.extend(pieces.iter().map(|&(offset, len)| piece(place(offset), len)));
            let whole = piece(source, pieces.iter().map(|(_, len)| len).sum());
            let copied = faults::once(SystemCall::Store, || {
                // SAFETY: the targets lie in the mapping, to which no reference exists.
                Errno::result(unsafe {
                    let count = targets.len() as libc::c_ulong;
                    libc::process_vm_readv(libc::getpid(), targets.as_ptr(), count, &whole, 1, 0)
                })
            })?;
            if copied as usize != whole.iov_len {
                return Err(Errno::EFAULT);
            }
            source += whole.iov_len;
        }
        Ok(self.bytes.len())
    }

    pub fn cleared(mut self) -> Scatter {
        self.bytes.clear();
        self.pieces.clear();
        self
    }
}
