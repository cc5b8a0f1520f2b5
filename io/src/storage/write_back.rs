//! Starts written data on its way to the disk, so that a sync or a close has little to wait for.
//!
//! Handing pages to the device takes a good part of the time that writing them did. So it happens
//! after the call, on a thread that ends when it is done.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::thread::JoinHandle;

use transom_transport::Helper;

use super::faults::{self, SystemCall};

/// Starting a thread costs a hundredth of writing this much to the page cache.
const LEAST_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(super) struct WriteBack {
    /// Written since the last start.
    bytes: usize,
    thread: Option<JoinHandle<()>>,
}

impl WriteBack {
    /// Takes note that `bytes` have been written. Any failure is left for the sync to find.
    pub fn add(&mut self, bytes: usize, file: &Arc<OwnedFd>) {
        self.bytes += bytes;
        if self.bytes >= LEAST_BYTES && self.thread.as_ref().is_none_or(JoinHandle::is_finished) {
            let file = file.clone();
            let (flags, call) = (libc::SYNC_FILE_RANGE_WRITE, SystemCall::WriteBack);
            // SAFETY: it takes no memory. With this flag alone it does not use up the error that
            // a sync must report.
            let start = move || unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, flags) };
            let start = move || _ = faults::once(call, || Ok(start()));
            *self = WriteBack { bytes: 0, thread: Helper::WriteBack.spawn(start).ok() };
        }
    }
}

impl Drop for WriteBack {
    fn drop(&mut self) {
        self.thread.take().map(JoinHandle::join);
    }
}
