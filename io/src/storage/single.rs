//! The short way for one run of memory and one of the file: a system call and nothing else.

use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::Relaxed;

use nix::errno::Errno;
use transom_comm::Result;
use transom_datatype::Buffer;

use super::operation::piece;
use super::{Backend, Direction, Operation, Storage, WRITTEN, bounce, faults};

/// Copying this much takes about as long as handing a call to a thread and back.
pub(crate) const LONGEST_SINGLE: usize = 256 << 10;

impl Storage {
    /// Moves all of `memory`, which is one run. After `None`, the whole transfer is to be made
    /// the general way. Unless it `may_wait`, it asks no disk for data and no network for anything.
    #[inline]
    pub fn try_single(
        &self,
        direction: Direction,
        offset: u64,
        memory: &Buffer,
        may_wait: bool,
    ) -> Option<Result<usize>> {
        let (address, len, fd) = (memory.contiguous()?, memory.len(), self.fd.as_raw_fd());
        let is_plain = self.backend != Backend::Uring && !self.report.is_on() && !faults::is_set();
        let is_quick = may_wait || (self.file_system.is_local() && self.is_regular);
        if !is_plain || !is_quick || self.file_system.is_weak() {
            return None;
        }
        if direction == Direction::Write {
            if offset + len as u64 > self.admitted.load(Relaxed) {
                self.admit(offset + len as u64)?;
            }
            self.changes.store(WRITTEN, Relaxed);
        }
        let operation = Operation::new(offset, memory);
        let bounced = bounce::Bounce::default().call(&operation, fd, direction, may_wait);
        let moved = bounced.unwrap_or_else(|| match direction {
            Direction::Read if !may_wait => {
                let (piece, offset) = (piece(address, len), offset as i64);
                // SAFETY: the buffer's maker has promised that it is valid.
                let read = unsafe { libc::preadv2(fd, &piece, 1, offset, libc::RWF_NOWAIT) };
                match Errno::result(read) {
                    Err(Errno::EOPNOTSUPP) => operation.call(fd, direction, len),
                    read => read.map(|read| read as usize),
                }
            }
            _ => operation.call(fd, direction, len),
        });
        match moved {
            Ok(moved) if moved == len => {
                if direction == Direction::Write {
                    self.write_back.add(len);
                    self.write_back.catch_up(&self.fd);
                }
                Some(Ok(len))
            }
            Ok(_) | Err(Errno::EINTR | Errno::EAGAIN) => None,
            Err(errno) => Some(Err(self.failure(direction.verb(), errno))),
        }
    }

    /// Asks for the size limit, which takes a sixth as long as a short write. So the answer holds
    /// for a while: for the next MiB of the file, or until a change is made in another way.
    #[cold]
    fn admit(&self, end: u64) -> Option<()> {
        let limit = self.prepare_change();
        self.admitted.store(limit.min(end + (1 << 20)), Relaxed);
        (end <= limit).then_some(())
    }
}
