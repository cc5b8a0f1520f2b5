//! Starts written data on its way to the disk, so that a sync or a close has little to wait for.
//!
//! Handing pages to the device takes a good part of the time that writing them did. So it happens
//! on a thread that ends when it has caught up: beside the writes if a core is free, and else after each call.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use transom_transport::{Helper, locked};

use super::faults::{self, SystemCall};

/// Starting a thread costs a hundredth of writing this much to the page cache.
pub(super) const LEAST_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(super) struct WriteBack {
    pub is_on: AtomicBool,
    /// Written since the last start. Threads that race lose a few.
    bytes: AtomicUsize,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl WriteBack {
    /// Takes note that `bytes` have been written.
    #[inline]
    pub fn add(&self, bytes: usize) {
        self.bytes.store(self.bytes.load(Relaxed) + bytes, Relaxed);
    }

    /// Starts the thread if enough has been written. Any failure is left for the sync to find.
    #[inline]
    pub fn catch_up(&self, file: &Arc<OwnedFd>) {
        if self.bytes.load(Relaxed) >= LEAST_BYTES && self.is_on.load(Relaxed) {
            self.start(file.clone());
        }
    }

    #[cold]
    fn start(&self, file: Arc<OwnedFd>) {
        let mut thread = locked(&self.thread);
        if thread.as_ref().is_none_or(JoinHandle::is_finished) {
            let (flags, call) = (libc::SYNC_FILE_RANGE_WRITE, SystemCall::WriteBack);
            // SAFETY: it takes no memory. With this flag alone it does not use up the error that
            // a sync must report.
            let start = move || unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, flags) };
            self.bytes.store(0, Relaxed);
            *thread = Helper::WriteBack.spawn(move || _ = faults::once(call, || Ok(start()))).ok();
        }
    }
}

impl Drop for WriteBack {
    fn drop(&mut self) {
        locked(&self.thread).take().map(JoinHandle::join);
    }
}
