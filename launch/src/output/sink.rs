//! A place that the lines of many ranks go to.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::terminal;

/// Ranks are held back while this much waits to be written.
const QUEUE_LIMIT: usize = 1 << 20;

pub(super) enum Target {
    File(File),
    Print(fn(&str)),
    Relay(fn(&[u8])),
    Memory,
    /// Nobody reads any more, or writing failed with this error.
    Closed(Option<io::Error>),
}

impl Target {
    pub(super) fn file(descriptor: BorrowedFd) -> Target {
        match descriptor.try_clone_to_owned() {
            Ok(copy) => Target::File(copy.into()),
            Err(error) => Target::Closed(Some(error)),
        }
    }

    pub(super) fn is_same_file(&self, other: &Target) -> bool {
        let identity = |target: &Target| match target {
            Target::File(file) => file.metadata().ok().map(|found| (found.dev(), found.ino())),
            _ => None,
        };
        identity(self).is_some_and(|ours| Some(ours) == identity(other))
    }
}

/// Who is at the other end of a sink.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reader {
    /// A person, at a terminal.
    Person,
    /// A program, through a pipe or socket, which may be waiting for a prompt.
    Program,
    /// Nobody, until later.
    Storage,
}

pub(super) struct Sink {
    target: Target,
    pub(super) reader: Reader,
    queue: VecDeque<u8>,
    /// The stream whose unfinished line is the last thing queued.
    open_line: Option<usize>,
    /// Whether that stream may still finish its line, so that others should wait.
    is_held: bool,
    pub(super) end_with_newline: bool,
}

impl Sink {
    pub(super) fn new(target: Target) -> Sink {
        let reader = match &target {
            Target::File(file) if file.is_terminal() => Reader::Person,
            Target::File(file) if !file.metadata().is_ok_and(|it| it.is_file()) => Reader::Program,
            Target::Relay(_) => Reader::Program,
            _ => Reader::Storage,
        };
        let queue = VecDeque::new();
        Sink { target, reader, queue, open_line: None, is_held: false, end_with_newline: false }
    }

    /// The launcher's end and a rank's end of a channel that behaves like this sink.
    pub(super) fn open_channel(&self) -> io::Result<(OwnedFd, OwnedFd)> {
        // Pseudo-terminals can run out, and a pipe will do.
        if let (Reader::Person, Target::File(file)) = (self.reader, &self.target)
            && let Ok(ends) = terminal::open_like(file.as_fd())
        {
            return Ok(ends);
        }
        io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
    }

    pub(super) fn is_closed(&self) -> bool {
        matches!(self.target, Target::Closed(None))
    }

    pub(super) fn is_full(&self) -> bool {
        self.blocked_on().is_some() && self.queue.len() >= QUEUE_LIMIT
    }

    pub(super) fn is_held_by(&self, stream: usize) -> bool {
        self.is_held && self.open_line == Some(stream)
    }

    pub(super) fn is_held_against(&self, stream: usize) -> bool {
        self.is_held && self.open_line != Some(stream)
    }

    /// Lets others write, since `stream` will never finish its line.
    pub(super) fn release(&mut self, stream: usize) {
        self.is_held = self.is_held_against(stream);
    }

    /// The file that must take more before the queue can empty.
    pub(super) fn blocked_on(&self) -> Option<BorrowedFd<'_>> {
        match &self.target {
            Target::File(file) if !self.queue.is_empty() => Some(file.as_fd()),
            _ => None,
        }
    }

    /// Queues a stream's text. No line ever holds the bytes of two streams.
    pub(super) fn push(&mut self, stream: usize, label: &str, text: &[u8]) {
        let Some(&last) = text.last() else { return };
        let continues = self.open_line == Some(stream);
        if self.open_line.is_some() && !continues {
            self.queue.push_back(b'\n');
        }
        if label.is_empty() {
            self.queue.extend(text);
        } else {
            for (index, line) in text.split_inclusive(|&byte| byte == b'\n').enumerate() {
                if index > 0 || !continues {
                    self.queue.extend(label.as_bytes());
                }
                self.queue.extend(line);
            }
        }
        self.is_held = last != b'\n';
        self.open_line = self.is_held.then_some(stream);
    }

    pub(super) fn write_what_fits(&mut self) {
        self.write(PollTimeout::ZERO);
    }

    /// Empties the queue, and returns it if this sink only collects.
    pub(super) fn finish(&mut self) -> io::Result<String> {
        let needs_newline = self.end_with_newline || self.reader == Reader::Person;
        if self.open_line.take().is_some() && needs_newline {
            self.queue.push_back(b'\n');
        }
        while self.blocked_on().is_some() {
            self.write(PollTimeout::NONE);
        }
        self.write_what_fits();
        match std::mem::replace(&mut self.target, Target::Closed(None)) {
            Target::Closed(Some(error)) => Err(error),
            _ => Ok(String::from_utf8_lossy(self.queue.make_contiguous()).into_owned()),
        }
    }

    fn write(&mut self, timeout: PollTimeout) {
        if self.queue.is_empty() {
            return;
        }
        let waiting = self.queue.make_contiguous();
        let written = match &mut self.target {
            Target::Memory => Ok(0),
            Target::Closed(_) => Ok(waiting.len()),
            Target::Relay(send) => {
                send(waiting);
                Ok(waiting.len())
            }
            Target::Print(print) => {
                print(&String::from_utf8_lossy(waiting));
                Ok(waiting.len())
            }
            Target::File(file) if self.reader == Reader::Storage => {
                file.write_all(waiting).map(|()| waiting.len())
            }
            Target::File(file) => write_without_blocking(file, waiting, timeout),
        };
        match written {
            Ok(len) => drop(self.queue.drain(..len)),
            Err(error) => {
                self.target =
                    Target::Closed(Some(error).filter(|it| it.kind() != ErrorKind::BrokenPipe));
                self.queue.clear();
            }
        }
    }
}

/// Writes while the file is ready. Its flags are shared with other processes, so they stay as
/// they are; a pipe that polls as ready takes `PIPE_BUF` bytes at once, and in one piece.
fn write_without_blocking(file: &mut File, text: &[u8], timeout: PollTimeout) -> io::Result<usize> {
    let mut done = 0;
    while done < text.len() {
        if poll(&mut [PollFd::new(file.as_fd(), PollFlags::POLLOUT)], timeout) != Ok(1) {
            break;
        }
        let most = &text[done..text.len().min(done + libc::PIPE_BUF)];
        let lines = most.iter().rposition(|&byte| byte == b'\n').map_or(most, |end| &most[..=end]);
        match file.write(lines) {
            Ok(len) => done += len,
            Err(error)
                if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(done)
}
