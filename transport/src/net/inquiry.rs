//! Connections through which a watchdog asks another process what its host is doing.
//!
//! They come in by the same door and with the same secret as any other, under a marked name. They
//! carry no records, so they wake no rank, and one that fails is no loss.

use std::io;
use std::time::Duration;

use super::{Channel, call};
use crate::{Helper, Host, Name, Process};

const MARK: u64 = 1 << 63;
const CALLING_TIME: Duration = Duration::from_secs(2);
const ANSWER_TIME: Duration = Duration::from_secs(10);

/// Serves one connection, on a thread of its own.
pub(crate) type Answerer = fn(&'static Host, Channel);

/// The caller, if `name` is that of an inquiry.
pub(super) fn inquirer(name: Name) -> Option<Name> {
    (name.rank & MARK != 0).then_some(Name { rank: name.rank & !MARK, ..name })
}

impl Host {
    /// Says who answers inquiries from now on.
    pub fn answer_inquiries(&self, answerer: Answerer) {
        self.answerer.get_or_init(|| answerer);
    }

    /// Calls a far process for an inquiry.
    pub fn inquire(&self, peer: Process) -> io::Result<Channel> {
        let key = self.key_for(self.name_of(peer)).ok_or(io::ErrorKind::PermissionDenied)?;
        let (address, me) =
            (self.find_address(peer).map_err(io::Error::other)?, self.name_of(self.me()));
        let channel = call(address, &key, Name { rank: me.rank | MARK, ..me }, Some(CALLING_TIME))?;
        channel.socket.set_read_timeout(Some(ANSWER_TIME)).map(|()| channel)
    }

    pub(super) fn take_inquiry(&'static self, channel: Channel) {
        if let Some(&answerer) = self.answerer.get() {
            // Without a thread the caller finds the connection closed.
            let _ = Helper::Watchdog.spawn(move || answerer(self, channel));
        }
    }
}
