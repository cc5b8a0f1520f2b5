//! The short way for a message that finds nothing in its way: no request, and no allocation.
//!
//! Each function makes the same checks as the general one, but words no errors. If anything is
//! unusual or wrong it declines, and the caller takes the general way.

use transom_datatype::{Buffer, move_run};
use transom_transport::ONE_LINE;
use transom_transport::spin::{SpinWait, busy_wait};

use crate::engine::{Direct, Envelope, Outgoing};
use crate::fault::is_wary;
use crate::state::{State, engine, state};
use crate::{Communicator, Process, Rank, Request, Status, Tag};

impl Communicator {
    /// Tries a standard send of a few bytes.
    ///
    /// # Safety
    /// `len` bytes are readable at `address`.
    #[inline(always)]
    pub unsafe fn try_send_run(&self, address: usize, len: usize, to: Rank, tag: Tag) -> bool {
        let Some(to) = self.plain_peer(to).filter(|_| len <= ONE_LINE && tag >= 0) else {
            return false;
        };
        let envelope = Envelope::new(self.context(), Some(self.rank()), Some(tag));
        engine().try_send_line(
            Outgoing::new(to, envelope),
            len,
            #[inline(always)]
            |payload| {
                // SAFETY: the caller vouches for one run, and the payload is as long.
                unsafe { move_run(payload.as_mut_ptr().expose_provenance(), address, len) }
            },
        )
    }

    /// Tries a receive, for as long as a wait would poll.
    ///
    /// # Safety
    /// `room` bytes are writable at `address`.
    #[inline(always)]
    pub unsafe fn try_receive_run(
        &self,
        address: usize,
        room: usize,
        from: Rank,
        tag: Option<Tag>,
    ) -> Option<Status> {
        self.try_receive(
            from,
            tag,
            room,
            #[inline(always)]
            |payload| {
                // SAFETY: the caller vouches for `room`, and the payload is no longer.
                unsafe { move_run(address, payload.as_ptr().expose_provenance(), payload.len()) }
            },
        )
    }

    /// Tries to start a receive.
    ///
    /// # Safety
    /// `room` bytes are writable at `address` until it has finished.
    #[inline(always)]
    pub unsafe fn try_start_receive_run(
        &self,
        address: usize,
        room: usize,
        source: Rank,
        tag: Tag,
    ) -> Option<Request> {
        let from = self.plain_peer(source).filter(|_| tag >= 0)?;
        let pattern = Envelope::new(self.context(), Some(source), Some(tag));
        // SAFETY: the caller's promise.
        let buffer = unsafe { Buffer::of_bytes(address, room) };
        Some(engine().start_receive(Some(from), pattern, &buffer).into())
    }

    /// Watches one ring while nothing else is going on, for a message that `store` has `room` for.
    #[inline(always)]
    pub(crate) fn try_receive(
        &self,
        source: Rank,
        tag: Option<Tag>,
        room: usize,
        store: impl Fn(&[u8]) + Copy,
    ) -> Option<Status> {
        let from = self.plain_peer(source).filter(|_| tag.is_none_or(|tag| tag >= 0))?;
        let pattern = Envelope::new(self.context(), Some(source), tag);
        let State { host, engine, tasks, .. } = state();
        let (mut spinning, mut is_polling) = (SpinWait::default(), false);
        let status = loop {
            if !tasks.are_idle() {
                break None;
            }
            let found = engine.lock().receive_directly(from, pattern, room, store);
            match found {
                Direct::Received(status) => break Some(status),
                Direct::Nothing(has_arrived) if !is_polling && !host.is_oversubscribed() => {
                    is_polling = true;
                    host.set_polling(true);
                    busy_wait(has_arrived);
                }
                Direct::Nothing(_) if spinning.lasts(host) => {}
                Direct::Nothing(_) | Direct::OtherWork => break None,
            }
        };
        if is_polling {
            host.set_polling(false);
        }
        status
    }

    #[inline(always)]
    fn plain_peer(&self, rank: Rank) -> Option<Process> {
        self.peers().processes().get(rank).copied().filter(|_| !is_wary())
    }
}
