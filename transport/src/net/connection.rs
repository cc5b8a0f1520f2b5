//! The stream to one peer, and what the kernel has not yet taken of it.

use std::io;
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use socket2::Socket;

use super::cipher::{Cipher, LONGEST_TEXT, PREFIX, TAG};
use super::frame::REJOIN;
use super::{SILENCE, is_passing};
use crate::{Process, SourceRun, Span, locked};

/// While the call is being made, frames are kept until they come to this much.
const MOST_EARLY_BYTES: usize = 256 << 10;
/// Copying more than this would cost as much as the system call that it saves.
const MOST_HELD_BYTES: usize = 16 << 10;

pub(super) struct Connection {
    pub peer: Process,
    /// Set once both ends have proved themselves.
    socket: OnceLock<Socket>,
    backlog: Mutex<Backlog>,
}

#[derive(Default)]
struct Backlog {
    /// Frames that wait for the socket, or for more of their kind. They come after `wire`.
    held: Vec<u8>,
    /// Of these bytes, `sent..end` have yet to leave as they are.
    wire: Vec<u8>,
    sent: usize,
    end: usize,
    cipher: Option<Cipher>,
    activity: Activity,
    last_notice: Option<u8>,
    /// Since when the kernel has had no memory for it.
    starved: Option<Instant>,
    /// Why nothing more may be written.
    fault: Option<String>,
}

/// When something was last written, in ticks of the poller.
#[derive(Clone, Copy, Default)]
enum Activity {
    #[default]
    ThisTick,
    LastTick,
    Earlier,
}

/// What became of a frame, or of the backlog.
pub(super) enum Sent {
    All,
    /// The rest waits in the backlog, for room in the socket.
    Partly,
    /// It waits there for the next flush.
    Held,
    Refused,
}

/// Bytes to be sent: a slice, and perhaps a run after it.
#[derive(Clone, Copy, Default)]
pub(super) struct Frame<'a> {
    pub head: &'a [u8],
    pub run: Option<SourceRun<'a>>,
}

impl Frame<'_> {
    fn span(self) -> Span {
        self.run.map(|run| run.span).unwrap_or_default()
    }

    fn len(self) -> usize {
        self.head.len() + self.span().len
    }

    /// Fills `into` with the bytes from an offset on.
    fn copy(self, from: usize, into: &mut [u8]) {
        let head = &self.head[from.min(self.head.len())..];
        let (first, rest) = into.split_at_mut(head.len().min(into.len()));
        first.copy_from_slice(&head[..first.len()]);
        if let Some(run) = self.run.filter(|_| !rest.is_empty()) {
            (run.copy)(from.saturating_sub(self.head.len()), rest);
        }
    }
}

impl Backlog {
    fn hold(&mut self, frame: Frame<'_>) {
        let start = self.held.len();
        self.held.resize(start + frame.len(), 0);
        frame.copy(0, &mut self.held[start..]);
    }

    /// Queues `len` bytes of `frame`, as one message if there is a cipher.
    fn push(&mut self, frame: Frame<'_>, from: usize, len: usize) {
        let (before, after) = if self.cipher.is_some() { (PREFIX, TAG) } else { (0, 0) };
        let start = self.end;
        self.end += before + len + after;
        if self.wire.len() < self.end {
            self.wire.resize(self.end, 0);
        }
        let message = &mut self.wire[start..self.end];
        frame.copy(from, &mut message[before..][..len]);
        if let Some(cipher) = &mut self.cipher {
            cipher.seal(message);
        }
    }

    fn state(&self) -> Sent {
        match self {
            Backlog { fault: Some(_), .. } => Sent::Refused,
            Backlog { end: 0, held, .. } if held.is_empty() => Sent::All,
            _ => Sent::Partly,
        }
    }
}

/// Whether the other end has caused this error, by closing.
pub(super) fn is_hang_up(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
}

/// Spans, unlike slices, may cover memory that others are writing.
fn send_spans(socket: &Socket, mut spans: [Span; 2]) -> io::Result<usize> {
    // SAFETY: zeroes are a valid header, a `Span` is an `iovec`, and the kernel only reads them.
    let sent = unsafe {
        let mut message: libc::msghdr = std::mem::zeroed();
        (message.msg_iov, message.msg_iovlen) = (spans.as_mut_ptr().cast(), spans.len());
        libc::sendmsg(socket.as_raw_fd(), &message, libc::MSG_NOSIGNAL)
    };
    usize::try_from(sent).map_err(|_| io::Error::last_os_error())
}

impl Connection {
    pub fn new(peer: Process) -> Connection {
        Connection { peer, socket: OnceLock::new(), backlog: Mutex::default() }
    }

    pub fn socket(&self) -> Option<&Socket> {
        self.socket.get()
    }

    pub fn open(&self, socket: Socket, cipher: Option<Cipher>) {
        let mut backlog = locked(&self.backlog);
        backlog.cipher = cipher;
        self.socket.get_or_init(|| socket);
    }

    pub fn fault(&self) -> Option<String> {
        locked(&self.backlog).fault.clone()
    }

    /// Sends what is held or left over.
    pub fn flush(&self) -> io::Result<Sent> {
        let backlog = &mut *locked(&self.backlog);
        if self.socket().is_some() {
            self.write_left_over(backlog)?;
            self.release(backlog)?;
        }
        Ok(backlog.state())
    }

    /// Sends a frame, unless some of the last one is left over. With `may_hold`, a short one waits
    /// for a flush or for the next that may not.
    pub fn send(&self, frame: Frame<'_>, may_hold: bool) -> io::Result<Sent> {
        let backlog = &mut *locked(&self.backlog);
        if self.socket().is_none() {
            if backlog.held.len() >= MOST_EARLY_BYTES {
                return Ok(Sent::Refused);
            }
            backlog.hold(frame);
            return Ok(Sent::Partly);
        }
        self.write_left_over(backlog)?;
        if backlog.end > 0 || backlog.fault.is_some() {
            return Ok(Sent::Refused);
        }
        let is_short = backlog.held.len() + frame.len() <= MOST_HELD_BYTES;
        if is_short && (may_hold || !backlog.held.is_empty()) {
            backlog.hold(frame);
            if may_hold {
                return Ok(Sent::Held);
            }
            self.release(backlog)?;
        } else {
            self.release(backlog)?;
            self.transmit(frame, backlog)?;
        }
        Ok(backlog.state())
    }

    fn release(&self, backlog: &mut Backlog) -> io::Result<()> {
        if backlog.held.is_empty() {
            return Ok(());
        }
        let mut held = std::mem::take(&mut backlog.held);
        self.transmit(Frame { head: &held, run: None }, backlog)?;
        held.clear();
        backlog.held = held;
        Ok(())
    }

    /// Writes what the kernel takes of `frame`, and queues the rest.
    fn transmit(&self, frame: Frame<'_>, backlog: &mut Backlog) -> io::Result<()> {
        backlog.activity = Activity::ThisTick;
        let (len, mut has_room) = (frame.len(), backlog.end == 0);
        if backlog.cipher.is_none() {
            let taken = if has_room { self.write(frame.head, frame.span(), backlog)? } else { 0 };
            backlog.push(frame, taken, len - taken);
            return Ok(());
        }
        // The peer opens one message while the next is being sealed.
        let each = len.div_ceil(len.div_ceil(LONGEST_TEXT));
        for from in (0..len).step_by(each) {
            backlog.push(frame, from, each.min(len - from));
            if has_room {
                self.write_left_over(backlog)?;
                has_room = backlog.end == 0;
            }
        }
        Ok(())
    }

    fn write_left_over(&self, backlog: &mut Backlog) -> io::Result<()> {
        if backlog.end > 0 {
            let wire = std::mem::take(&mut backlog.wire);
            let written = self.write(&wire[backlog.sent..backlog.end], Span::default(), backlog);
            backlog.wire = wire;
            backlog.sent += written?;
            if backlog.sent == backlog.end {
                (backlog.sent, backlog.end) = (0, 0);
            }
        }
        Ok(())
    }

    /// Gives back the buffers of a stream that has fallen quiet, and ends it with an empty message:
    /// otherwise its reader would wait for ever for bytes that were dropped on the way.
    /// Says whether there is something to flush.
    pub fn tick(&self) -> bool {
        let backlog = &mut *locked(&self.backlog);
        match backlog.activity {
            _ if self.socket().is_none() || !matches!(backlog.state(), Sent::All) => {}
            Activity::ThisTick => backlog.activity = Activity::LastTick,
            Activity::LastTick => {
                (backlog.held, backlog.wire) = Default::default();
                backlog.activity = Activity::Earlier;
                backlog.push(Frame::default(), 0, 0);
                return backlog.end > 0;
            }
            Activity::Earlier => {}
        }
        false
    }

    /// Adds a farewell, or takes one back, unless that would tell the peer nothing new.
    pub fn append_notice(&self, kind: u8, frame: &[u8]) -> bool {
        let mut backlog = locked(&self.backlog);
        let is_news = backlog.last_notice.replace(kind).unwrap_or(REJOIN) != kind;
        if is_news {
            backlog.held.extend(frame);
        }
        is_news
    }

    /// The bytes that the kernel has taken. An error is a fault of this end, and comes only once.
    fn write(&self, head: &[u8], run: Span, backlog: &mut Backlog) -> io::Result<usize> {
        let Some(socket) = self.socket().filter(|_| backlog.fault.is_none()) else { return Ok(0) };
        let written = match run.len {
            0 => socket.send_with_flags(head, libc::MSG_NOSIGNAL),
            _ => send_spans(
                socket,
                [Span { address: head.as_ptr().expose_provenance(), len: head.len() }, run],
            ),
        };
        let error = match written {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => error,
            written => {
                backlog.starved = None;
                return Ok(written.unwrap_or(0));
            }
        };
        if is_passing(&error)
            && backlog.starved.get_or_insert_with(Instant::now).elapsed() < SILENCE
        {
            return Ok(0);
        }
        backlog.fault = Some(error.to_string());
        if !is_hang_up(&error) {
            return Err(error);
        }
        // Only the reader can tell whether a farewell came first, and this leads it to the end.
        let _ = socket.shutdown(Shutdown::Read);
        Ok(0)
    }

    /// Whether all that was sent would reach the peer even if this process ended now.
    pub fn is_delivered(&self) -> bool {
        // Ending with unread input resets a TCP connection, which discards what is unacknowledged.
        matches!(locked(&self.backlog).state(), Sent::All)
            && self.tcp_state().is_none_or(|tcp| tcp.is_closed || tcp.queued == 0)
    }

    /// Whether data has gone unanswered for too long. Keep-alive covers only idle connections,
    /// and the kernel's own time limit would also end one whose peer is merely not reading.
    pub fn is_cut(&self) -> bool {
        self.tcp_state().is_some_and(|tcp| tcp.is_unanswered)
    }

    fn tcp_state(&self) -> Option<TcpState> {
        const CLOSED: u8 = 7;
        let (socket, mut queued) = (self.socket()?.as_raw_fd(), 0);
        let mut len = size_of::<libc::tcp_info>() as libc::socklen_t;
        // SAFETY: zeroes are a valid `tcp_info`, and each call fills at most the place it is given.
        let info = unsafe {
            let mut info: libc::tcp_info = std::mem::zeroed();
            let place = (&raw mut info).cast();
            let failed = libc::getsockopt(socket, libc::SOL_TCP, libc::TCP_INFO, place, &mut len)
                | libc::ioctl(socket, libc::TIOCOUTQ, &mut queued);
            (failed == 0).then_some(info)?
        };
        Some(TcpState {
            is_closed: info.tcpi_state == CLOSED,
            queued,
            is_unanswered: (info.tcpi_retransmits >= 3 || info.tcpi_probes >= 3)
                && u128::from(info.tcpi_last_ack_recv) > SILENCE.as_millis(),
        })
    }
}

struct TcpState {
    is_closed: bool,
    queued: i32,
    is_unanswered: bool,
}
