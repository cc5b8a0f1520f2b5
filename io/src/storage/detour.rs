//! Leads reads and writes through a buffer of ours where the kernel would crawl in copying
//! between the page cache and the program's memory (see [`is_awkward`]).
//!
//! Gain: four times, for a read into a large block from `malloc`; on Zen 5, a fifth.

use std::os::fd::RawFd;

use nix::errno::Errno;
use transom_datatype::{Scratch, Streamer, is_askew, is_awkward, move_run};

use super::operation::piece;
use super::{Direction, Operation};

/// Stays in the second-level cache between its two copies.
const BUFFER_BYTES: usize = 256 << 10;
const SHORTEST_RUN: usize = 4 << 10;
const PAGE: usize = 4096;

/// Memory that the kernel copies to and from at full speed.
pub(crate) struct Landing(Scratch);

impl Landing {
    pub fn new(len: usize) -> transom_comm::Result<Landing> {
        Ok(Landing(Scratch::bytes(len + PAGE)?))
    }

    /// Where the bytes at this offset of the file should lie.
    pub fn address_for(&self, offset: u64) -> usize {
        let start = self.0.buffer().address();
        start + (offset as usize).wrapping_sub(start) % PAGE
    }
}

#[derive(Default)]
pub(super) struct Detour {
    landing: Option<Landing>,
    /// The data is too large for the caches.
    pub is_vast: bool,
}

impl Detour {
    /// Moves the start of `operation`, if it needs the detour. Unless it `may_wait`, it only reads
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
        if self.landing.is_none() {
            self.landing = Landing::new(BUFFER_BYTES).ok();
        }
        let landing = self.landing.as_ref()?.address_for(offset);
        if direction == Direction::Write {
            // SAFETY: the operation's maker vouches for its memory, and the landing holds `len`.
            let written = unsafe {
                move_run(landing, memory, len);
                Operation::new(offset, landing, len).call(fd, direction, len)
            };
            return Some(written);
        }
        let flags = if may_wait { 0 } else { libc::RWF_NOWAIT };
        // SAFETY: the landing holds `len`.
        let read = unsafe { libc::preadv2(fd, &piece(landing, len), 1, offset as i64, flags) };
        match usize::try_from(read) {
            // SAFETY: the kernel has filled that much of the landing, which is no more than the
            // operation's maker vouches for.
            Ok(read @ 1..) => unsafe {
                match self.is_vast {
                    true => Streamer::default().stream(memory, landing, read),
                    false => move_run(memory, landing, read),
                }
                Some(Ok(read))
            },
            _ => may_wait.then(|| Errno::result(read).map(|_| 0)),
        }
    }
}
