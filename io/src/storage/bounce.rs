//! Leads reads and writes through a bounce buffer where the kernel would crawl in copying
//! between the page cache and the program's memory (see [`is_awkward`]).
//!
//! Gain: four times, for a read into a large block from `malloc`; on Zen 5, a fifth.

use std::os::fd::RawFd;

use nix::errno::Errno;
use transom_datatype::{Buffer, Scratch, Streamer, is_askew, is_awkward, move_run};

use super::operation::piece;
use super::{Direction, Operation};

/// Stays in the second-level cache between its two copies.
const BUFFER_BYTES: usize = 256 << 10;
const SHORTEST_RUN: usize = 4 << 10;
const PAGE: usize = 4096;

/// Memory that the kernel copies to and from at full speed.
pub(crate) struct BounceBuffer(Scratch);

impl BounceBuffer {
    pub fn new(len: usize) -> transom_comm::Result<BounceBuffer> {
        Ok(BounceBuffer(Scratch::bytes(len + PAGE)?))
    }

    /// Where `len` bytes at this offset of the file should lie.
    pub fn for_bytes(&self, offset: u64, len: usize) -> Buffer {
        let start = (offset as usize).wrapping_sub(self.0.buffer().address()) % PAGE;
        self.0.buffer().elements(start..start + len)
    }
}

#[derive(Default)]
pub(super) struct Bounce {
    buffer: Option<BounceBuffer>,
    /// The data is too large for the caches.
    pub is_vast: bool,
}

impl Bounce {
    /// Moves the start of `operation`, if it needs the buffer. Unless it `may_wait`, it only reads
    /// what is cached, and leaves the rest to a ring.
    pub fn call(
        &mut self,
        operation: &Operation,
        fd: RawFd,
        direction: Direction,
        may_wait: bool,
    ) -> Option<nix::Result<usize>> {
        let (first, offset) = (operation.pieces()[0], operation.offset);
        let (memory, len) = (first.iov_base as usize, first.iov_len.min(BUFFER_BYTES));
        let crawls = match direction {
            Direction::Read => {
                is_awkward(memory, offset as usize)
                    || (self.is_vast && is_askew(memory, offset as usize))
            }
            Direction::Write => may_wait && is_awkward(offset as usize, memory),
        };
        if !crawls || len < SHORTEST_RUN || operation.is_direct {
            return None;
        }
        if self.buffer.is_none() {
            self.buffer = BounceBuffer::new(BUFFER_BYTES).ok();
        }
        let buffer = self.buffer.as_ref()?.for_bytes(offset, len).address();
        if direction == Direction::Write {
            // SAFETY: the operation's maker vouches for its memory, and the buffer holds `len`.
            let written = unsafe {
                move_run(buffer, memory, len);
                Operation::at(offset, buffer, len).call(fd, direction, len)
            };
            return Some(written);
        }
        let flags = if may_wait { 0 } else { libc::RWF_NOWAIT };
        // SAFETY: the buffer holds `len`.
        let read = unsafe { libc::preadv2(fd, &piece(buffer, len), 1, offset as i64, flags) };
        match usize::try_from(read) {
            // SAFETY: the kernel has filled that much of the buffer, which is no more than the
            // operation's maker vouches for.
            Ok(read @ 1..) => unsafe {
                match self.is_vast {
                    true => Streamer::default().stream(memory, buffer, read),
                    false => move_run(memory, buffer, read),
                }
                Some(Ok(read))
            },
            _ => may_wait.then(|| Errno::result(read).map(|_| 0)),
        }
    }
}
