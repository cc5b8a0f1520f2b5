//! The stream to one peer, and what the kernel has not yet taken of it.

use std::io;
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use socket2::Socket;

use super::frame::REJOIN;
use super::{SILENCE, is_passing};
use crate::{Process, SourceRun, Span, locked};

/// While the call is being made, frames are kept until they come to this much.
const MOST_EARLY_BYTES: usize = 256 << 10;

pub(super) struct Connection {
    pub peer: Process,
    /// Set once both ends have proved themselves.
    socket: OnceLock<Socket>,
    backlog: Mutex<Backlog>,
}

#[derive(Default)]
struct Backlog {
    bytes: Vec<u8>,
    sent: usize,
    last_notice: Option<u8>,
    /// Since when the kernel has had no memory for it.
    starved: Option<Instant>,
    /// Why nothing more may be written.
    fault: Option<String>,
}

/// What became of a frame, or of the backlog.
pub(super) enum Sent {
    All,
    /// The rest waits in the backlog.
    Partly,
    Refused,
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

    pub fn open(&self, socket: Socket) {
        self.socket.get_or_init(|| socket);
    }

    pub fn fault(&self) -> Option<String> {
        locked(&self.backlog).fault.clone()
    }

    /// Tries again to send what is left over.
    pub fn flush(&self) -> io::Result<Sent> {
        self.flush_locked(&mut locked(&self.backlog))
    }

    fn flush_locked(&self, backlog: &mut Backlog) -> io::Result<Sent> {
        if !backlog.bytes.is_empty() {
            let bytes = std::mem::take(&mut backlog.bytes);
            let written = self.write(&bytes[backlog.sent..], Span::default(), backlog);
            backlog.bytes = bytes;
            backlog.sent += written?;
            if backlog.sent == backlog.bytes.len() {
                backlog.bytes.clear();
                backlog.sent = 0;
            }
        }
        Ok(match backlog {
            Backlog { fault: Some(_), .. } => Sent::Refused,
            Backlog { bytes, .. } if bytes.is_empty() => Sent::All,
            _ => Sent::Partly,
        })
    }

    /// Sends a frame of `head` and perhaps a `run`, unless some of the last one is left over.
    pub fn send(&self, head: &[u8], run: Option<SourceRun<'_>>) -> io::Result<Sent> {
        let backlog = &mut *locked(&self.backlog);
        let is_early = self.socket().is_none() && backlog.bytes.len() < MOST_EARLY_BYTES;
        let span = run.map(|run| run.span).unwrap_or_default();
        let taken = match self.flush_locked(backlog)? {
            Sent::All => self.write(head, span, backlog)?,
            Sent::Partly if is_early => 0,
            Sent::Partly | Sent::Refused => return Ok(Sent::Refused),
        };
        if backlog.fault.is_some() {
            return Ok(Sent::Refused);
        }
        backlog.bytes.extend(&head[taken.min(head.len())..]);
        let (from, end) = (taken.saturating_sub(head.len()), backlog.bytes.len());
        if let Some(run) = run.filter(|_| from < span.len) {
            backlog.bytes.resize(end + span.len - from, 0);
            (run.copy)(from, &mut backlog.bytes[end..]);
        }
        Ok(if backlog.bytes.is_empty() { Sent::All } else { Sent::Partly })
    }

    /// Adds a farewell, or takes one back, unless that would tell the peer nothing new.
    pub fn append_notice(&self, kind: u8, frame: &[u8]) -> bool {
        let mut backlog = locked(&self.backlog);
        let is_news = backlog.last_notice.replace(kind).unwrap_or(REJOIN) != kind;
        if is_news {
            backlog.bytes.extend(frame);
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
        let Backlog { bytes, fault, .. } = &*locked(&self.backlog);
        // Ending with unread input resets a TCP connection, which discards what is unacknowledged.
        bytes.is_empty()
            && fault.is_none()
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
