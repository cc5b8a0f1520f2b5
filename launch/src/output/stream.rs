//! What one rank writes to one of its descriptors.
//!
//! A line is passed on when it is complete. An unfinished one goes early only if
//! it may be a prompt or a progress bar, or is very long; it then holds its sink,
//! and other ranks' lines wait a while for it to end.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::unistd::read;

use super::sink::{Reader, Sink};

/// The most that is kept back for one stream, and so the longest line that is surely whole.
const HELD_LIMIT: usize = 4 << 20;
/// A pipe's default capacity.
const READ_BYTES: usize = 64 << 10;
/// How long an unfinished line must stand still to count as a prompt.
const PROMPT_DELAY: Duration = Duration::from_millis(40);
/// C's streams flush in blocks of at least this size, which end anywhere and are not prompts.
const BLOCK_BYTES: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) id: usize,
    pub(super) rank: usize,
    pub(super) sink: usize,
    /// A sink of its own that gets the same.
    pub(super) copy: Option<usize>,
}

pub(super) struct Stream {
    pub(super) place: Place,
    source: Option<OwnedFd>,
    label: String,
    start_mark: Option<&'static [u8]>,
    held: Vec<u8>,
    /// How many bytes of `held` are complete lines.
    complete: usize,
    /// When the oldest byte of `held` arrived, at the latest.
    held_since: Instant,
    last_read_was_short: bool,
}

impl Stream {
    pub(super) fn new(
        source: OwnedFd,
        place: Place,
        label: String,
        start_mark: Option<&'static [u8]>,
    ) -> io::Result<Stream> {
        fcntl(&source, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Stream {
            place,
            source: Some(source),
            label,
            start_mark,
            held: Vec::new(),
            complete: 0,
            held_since: Instant::now(),
            last_read_was_short: false,
        })
    }

    pub(super) fn source(&self) -> Option<BorrowedFd<'_>> {
        self.source.as_ref().map(OwnedFd::as_fd)
    }

    pub(super) fn awaits_mark(&self) -> bool {
        self.start_mark.is_some()
    }

    /// Reads once, and returns whether there may be more.
    pub(super) fn read(&mut self, now: Instant) -> bool {
        let Some(source) = &self.source else { return false };
        let mut block = [0; READ_BYTES];
        match read(source, &mut block) {
            Err(Errno::EINTR) => true,
            Err(Errno::EAGAIN) => false,
            // A pseudo-terminal ends with EIO.
            Ok(0) | Err(_) => {
                self.source = None;
                false
            }
            Ok(len) => {
                self.hold(&block[..len], now);
                true
            }
        }
    }

    fn hold(&mut self, bytes: &[u8], now: Instant) {
        if self.held.is_empty() {
            self.held_since = now;
        }
        self.last_read_was_short = bytes.len() < BLOCK_BYTES;
        let mut unseen = self.held.len();
        self.held.extend(bytes);
        if let Some(mark) = self.start_mark {
            let found = self.held.windows(mark.len()).position(|window| window == mark);
            let dropped =
                found.map_or(self.held.len().saturating_sub(mark.len()), |at| at + mark.len());
            self.held.drain(..dropped);
            if found.is_none() {
                return;
            }
            (self.start_mark, unseen) = (None, 0);
        }
        if let Some(end) = self.held[unseen..].iter().rposition(|&byte| byte == b'\n') {
            self.complete = unseen + end + 1;
        }
    }

    /// Gives its sinks what may go now.
    pub(super) fn pass_on(&mut self, sinks: &mut [Sink], now: Instant) {
        let sink = &sinks[self.place.sink];
        if sink.is_closed() {
            // The rank meets the broken pipe itself, as it would without a launcher.
            self.source = None;
        }
        if !self.held.is_empty() && !self.awaits_mark() {
            let len = self.ready_bytes(sink, now.duration_since(self.held_since));
            if len > 0 {
                self.push(sinks, len);
                self.held_since = now;
            }
        }
        if self.source.is_none() {
            sinks[self.place.sink].release(self.place.id);
        }
    }

    fn ready_bytes(&self, sink: &Sink, waited: Duration) -> usize {
        let all = self.held.len();
        if all >= HELD_LIMIT {
            return if self.complete > 0 { self.complete } else { all };
        }
        let (may_prompt, timeout) = match sink.reader {
            Reader::Person => (true, Duration::from_millis(500)),
            Reader::Program => (self.place.rank == 0, Duration::from_secs(10)),
            Reader::Storage => (false, Duration::from_secs(10)),
        };
        if sink.is_held_against(self.place.id) {
            return if waited >= timeout { self.complete } else { 0 };
        }
        let is_prompt = may_prompt && self.last_read_was_short && waited >= PROMPT_DELAY;
        if self.source.is_none() {
            all
        } else if self.complete > 0 {
            self.complete
        } else if is_prompt || sink.is_held_by(self.place.id) {
            all
        } else {
            0
        }
    }

    fn push(&mut self, sinks: &mut [Sink], len: usize) {
        for sink in self.place.copy.into_iter().chain([self.place.sink]) {
            sinks[sink].push(self.place.id, &self.label, &self.held[..len]);
        }
        self.held.drain(..len);
        self.complete = 0;
    }

    /// Passes on all that has been written, now that the job is over.
    pub(super) fn drain(&mut self, sinks: &mut [Sink]) {
        // The limit is for a process that left the job and writes on.
        let limit = self.held.len() + HELD_LIMIT;
        while self.held.len() < limit && self.read(Instant::now()) {}
        self.source = None;
        if !self.awaits_mark() {
            self.push(sinks, self.held.len());
        }
    }
}
