//! One read or write: consecutive bytes of the file, and the pieces of memory that they match.

use std::os::fd::RawFd;

use libc::iovec;
use nix::errno::Errno;
use smallvec::SmallVec;
use transom_datatype::Buffer;

use super::Direction;

/// `IOV_MAX`: the kernel refuses more pieces in one call.
pub(super) const MOST_PIECES: usize = 1024;

pub(crate) struct Operation {
    pub offset: u64,
    /// The caller's name for the group of operations that this one belongs to.
    pub group: usize,
    /// Whether it goes around the page cache.
    pub is_direct: bool,
    len: usize,
    pieces: SmallVec<[iovec; 1]>,
}

impl Operation {
    /// For one run of memory, which is in use until a queue has completed the operation.
    pub fn new(offset: u64, memory: &Buffer) -> Operation {
        let address = memory.contiguous().expect("the memory is one run");
        // SAFETY: the buffer's maker has promised that it is valid while it is in use.
        unsafe { Operation::at(offset, address, memory.len()) }
    }

    /// Makes the fewest operations that match the runs of a file with the bytes of `memory` from
    /// position `from` on. It is in use until a queue has completed them.
    pub fn split(
        in_file: impl Iterator<Item = (u64, usize)>,
        memory: &Buffer,
        from: usize,
        mut push: impl FnMut(Operation),
    ) {
        let whole = memory.contiguous().map(|start| (start + from, memory.len() - from));
        let runs = whole.is_none().then(|| memory.runs(from..memory.len()));
        let mut in_memory = whole.into_iter().chain(runs.into_iter().flatten());
        let (mut address, mut available) = (0, 0);
        let mut open: Option<Operation> = None;
        for (mut offset, mut left) in in_file {
            while left > 0 {
                if available == 0 {
                    (address, available) = in_memory.next().expect("the memory is long enough");
                }
                let len = left.min(available);
                // SAFETY: these bytes are in the buffer.
                unsafe {
                    if !open.as_mut().is_some_and(|open| open.extend(offset, address, len))
                        && let Some(full) = open.replace(Operation::at(offset, address, len))
                    {
                        push(full);
                    }
                }
                (offset, left) = (offset + len as u64, left - len);
                (address, available) = (address + len, available - len);
            }
        }
        if let Some(last) = open {
            push(last);
        }
    }

    /// # Safety
    ///
    /// The memory must stay valid, and writable for a read, until the queue that is given this
    /// operation has completed it.
    pub(super) unsafe fn at(offset: u64, address: usize, len: usize) -> Operation {
        let pieces = SmallVec::from_buf([piece(address, len)]);
        Operation { offset, group: 0, is_direct: false, len, pieces }
    }

    /// Adds the memory for the bytes at `offset`, if they follow on and there is room.
    ///
    /// # Safety
    ///
    /// As for [`Operation::at`].
    unsafe fn extend(&mut self, offset: u64, address: usize, len: usize) -> bool {
        if offset != self.end() || self.pieces.len() == MOST_PIECES {
            return false;
        }
        match self.pieces.last_mut() {
            Some(last) if last.iov_base as usize + last.iov_len == address => last.iov_len += len,
            _ => self.pieces.push(piece(address, len)),
        }
        self.len += len;
        true
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn end(&self) -> u64 {
        self.offset + self.len as u64
    }

    pub(super) fn pieces(&self) -> &[iovec] {
        &self.pieces
    }

    /// Drops the first `bytes`, which have been moved.
    pub(super) fn advance(&mut self, mut bytes: usize) {
        self.offset += bytes as u64;
        self.len -= bytes;
        self.pieces.retain(|next| {
            let skipped = bytes.min(next.iov_len);
            bytes -= skipped;
            *next = piece(next.iov_base as usize + skipped, next.iov_len - skipped);
            next.iov_len > 0
        });
    }

    /// Makes one system call for at most `limit` bytes and returns how many it moved.
    pub(super) fn call(&self, fd: RawFd, direction: Direction, limit: usize) -> nix::Result<usize> {
        let first = self.pieces[0];
        let (offset, count) = (self.offset as libc::off_t, self.pieces.len() as libc::c_int);
        // The calls for a single piece save the kernel from copying the vector.
        let single = (count == 1 || limit < self.len).then_some(first.iov_len.min(limit));
        // SAFETY: whoever made the operation promised that its pieces are valid.
        let moved = unsafe {
            match (direction, single) {
                (Direction::Read, Some(len)) => libc::pread(fd, first.iov_base, len, offset),
                (Direction::Write, Some(len)) => libc::pwrite(fd, first.iov_base, len, offset),
                (Direction::Read, None) => libc::preadv(fd, self.pieces.as_ptr(), count, offset),
                (Direction::Write, None) => libc::pwritev(fd, self.pieces.as_ptr(), count, offset),
            }
        };
        Errno::result(moved).map(|moved| moved as usize)
    }
}

pub(super) fn piece(address: usize, len: usize) -> iovec {
    iovec { iov_base: address as *mut libc::c_void, iov_len: len }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resumes_in_the_middle_of_a_piece() {
        // SAFETY: the operation is never run.
        let mut operation = unsafe {
            let mut operation = Operation::at(100, 1000, 10);
            assert!(operation.extend(110, 1010, 5));
            assert!(operation.extend(115, 2000, 20));
            assert!(!operation.extend(136, 3000, 1));
            operation
        };
        operation.advance(18);
        let rest: Vec<_> =
            operation.pieces().iter().map(|next| (next.iov_base as usize, next.iov_len)).collect();
        assert_eq!((operation.offset, operation.len(), rest), (118, 17, vec![(2003, 17)]));
    }
}
