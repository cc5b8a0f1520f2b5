//! One proven socket, and what the kernel has not yet taken for it.

use std::io::{self, IoSlice};
use std::os::fd::AsRawFd;
use std::sync::Mutex;

use socket2::Socket;

use super::SILENCE;
use crate::{Process, locked};

pub(super) struct Connection {
    pub id: u64,
    pub peer: Process,
    pub socket: Socket,
    backlog: Mutex<Backlog>,
}

#[derive(Default)]
struct Backlog {
    bytes: Vec<u8>,
    sent: usize,
}

/// What became of a frame.
#[derive(PartialEq)]
pub(super) enum Sent {
    All,
    /// The rest waits in the backlog.
    Partly,
    Refused,
}

impl Connection {
    pub fn new(id: u64, peer: Process, socket: Socket) -> Connection {
        Connection { id, peer, socket, backlog: Mutex::default() }
    }

    /// Whether nothing is left over, after another try to send it.
    pub fn flush(&self) -> bool {
        self.flush_locked(&mut locked(&self.backlog))
    }

    fn flush_locked(&self, backlog: &mut Backlog) -> bool {
        if !backlog.bytes.is_empty() {
            backlog.sent += self.write([&backlog.bytes[backlog.sent..], &[]]);
            if backlog.sent == backlog.bytes.len() {
                backlog.bytes.clear();
                backlog.sent = 0;
            }
        }
        backlog.bytes.is_empty()
    }

    /// Sends a frame in two parts, unless some of the last one is left over.
    pub fn send(&self, parts: [&[u8]; 2]) -> Sent {
        let mut backlog = locked(&self.backlog);
        if !self.flush_locked(&mut backlog) {
            return Sent::Refused;
        }
        let mut taken = self.write(parts);
        for part in parts {
            backlog.bytes.extend(&part[taken.min(part.len())..]);
            taken = taken.saturating_sub(part.len());
        }
        if backlog.bytes.is_empty() { Sent::All } else { Sent::Partly }
    }

    /// The bytes that are dealt with. A broken socket swallows all: its reader reports the loss.
    fn write(&self, parts: [&[u8]; 2]) -> usize {
        let written = match parts {
            [whole, []] => self.socket.send_with_flags(whole, libc::MSG_NOSIGNAL),
            _ => self.socket.send_vectored_with_flags(&parts.map(IoSlice::new), libc::MSG_NOSIGNAL),
        };
        match written {
            Ok(len) => len,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
            Err(_) => parts[0].len() + parts[1].len(),
        }
    }

    /// Whether all that was sent would reach the peer even if this process ended now.
    pub fn is_delivered(&self) -> bool {
        // Ending with unread input resets a TCP connection, which discards what is unacknowledged.
        self.flush() && self.tcp_state().is_none_or(|tcp| tcp.is_closed || tcp.queued == 0)
    }

    /// Whether data has gone unanswered for too long. Keep-alive covers only idle connections,
    /// and the kernel's own time limit would also end one whose peer is merely not reading.
    pub fn is_cut(&self) -> bool {
        self.tcp_state().is_some_and(|tcp| tcp.is_unanswered)
    }

    fn tcp_state(&self) -> Option<TcpState> {
        const CLOSED: u8 = 7;
        let (socket, mut queued) = (self.socket.as_raw_fd(), 0);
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
