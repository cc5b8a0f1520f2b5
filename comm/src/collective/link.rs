//! What an algorithm talks through: it posts sends and receives, then awaits them together.
//!
//! The link checks everything that arrives. After a wrong length the algorithm runs to its end,
//! so that nobody is left waiting, and what it sends from then on is marked as failed. After a
//! wrong fingerprint the ranks are not in the same algorithm, so the link withdraws what it has
//! posted and tells every peer to give up too, and why: whichever rank ends the job first, its
//! report names both sides.
//!
//! Requests are pending only inside [`Link::flush`], which does not end, even by being dropped,
//! while the engine can still touch their buffers.

use std::fmt;
use std::task::{Poll, Waker};

use smallvec::SmallVec;
use transom_datatype::Buffer;

use super::fingerprint::Fingerprint;
use crate::exchange::Exchange;
use crate::request::is_of_task;
use crate::{Communicator, Error, ErrorClass, Rank, Request, Result, until, wait_until};

/// The other end of a message. The two kinds differ only on an intercommunicator.
#[derive(Clone, Copy)]
pub(super) enum Partner {
    /// A rank of the caller's own group.
    Member(Rank),
    /// A rank of the group that point-to-point calls address.
    Peer(Rank),
}

/// A partner as an error message names it.
struct Named {
    rank: Rank,
    is_remote: bool,
}

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}rank {}", if self.is_remote { "remote " } else { "" }, self.rank)
    }
}

/// Why an algorithm cannot go on.
enum Stop {
    /// A mismatch, or the loss of a partner.
    Error(Error),
    /// This partner has given up, and has sent its reason aside.
    Told(Partner),
}

type Checked<T> = std::result::Result<T, Stop>;

/// The bytes in which a reason for giving up travels. The rest are spaces.
const REASON_BYTES: usize = 400;

struct Pending {
    request: Request,
    /// For a receive, its source and the bytes that it expects.
    awaits: Option<(Partner, usize)>,
}

pub(super) struct Link<'a> {
    pub comm: &'a Communicator,
    members: Exchange<'a>,
    peers: Exchange<'a>,
    call: Fingerprint,
    pending: SmallVec<[Pending; 4]>,
    /// How many of `pending` have completed and been checked.
    checked: usize,
    /// The receive for the previous rank's greeting.
    greeting: Option<Pending>,
    fault: Option<Error>,
    /// Room for a partner's reason to give up.
    reason: Vec<u8>,
}

impl<'a> Link<'a> {
    /// A link for `call`, in which this rank may already have found a `fault`.
    pub fn new(
        comm: &'a Communicator,
        sequence: u32,
        call: Fingerprint,
        fault: Option<Error>,
    ) -> Self {
        Link {
            comm,
            members: Exchange::with_members(comm, sequence),
            peers: Exchange::with_peers(comm, sequence),
            call,
            pending: SmallVec::new(),
            checked: 0,
            greeting: None,
            fault,
            reason: Vec::new(),
        }
    }

    /// The caller's rank and the size of its group.
    pub fn place(&self) -> (Rank, usize) {
        (self.comm.rank(), self.comm.size())
    }

    /// Says that what members send from now on is combined at once, or just has been.
    pub fn carry_hot_data(&mut self) {
        self.members.is_hot = true;
    }

    fn route(&self, partner: Partner) -> (Exchange<'a>, Rank) {
        match partner {
            Partner::Member(rank) => (self.members, rank),
            Partner::Peer(rank) => (self.peers, rank),
        }
    }

    fn start_send(&self, buffer: &Buffer, to: Partner) -> Request {
        let (exchange, rank) = self.route(to);
        if crate::check::is_on() {
            exchange.send_clock(rank);
        }
        let note = self.call.with_failure(self.fault.is_some()).0;
        #[cfg(test)]
        if let Some(request) = super::simulation::send([self.comm.rank(), rank], buffer, note) {
            return request;
        }
        exchange.send(buffer, rank, note)
    }

    fn start_receive(&self, buffer: &Buffer, from: Partner) -> Pending {
        let (exchange, rank) = self.route(from);
        let awaits = Some((from, buffer.len()));
        #[cfg(test)]
        if let Some(request) = super::simulation::receive([rank, self.comm.rank()], buffer) {
            return Pending { request, awaits };
        }
        Pending { request: exchange.receive(buffer, rank), awaits }
    }

    pub fn send(&mut self, buffer: &Buffer, to: Partner) {
        let request = self.start_send(buffer, to);
        self.pending.push(Pending { request, awaits: None });
    }

    pub fn receive(&mut self, buffer: &Buffer, from: Partner) {
        let pending = self.start_receive(buffer, from);
        self.pending.push(pending);
    }

    /// Sends the next rank an empty message, and expects one from the previous rank by the end.
    /// If any two ranks are in different calls then so are two neighbours, and one of them finds
    /// out, even if the algorithms would have had nothing to say to each other. Only the ranks
    /// that `must` do so: the first message of any other does as well.
    pub fn greet(&mut self, must: impl Fn(Rank) -> bool) {
        let (me, size) = self.place();
        let previous = (me + size - 1) % size;
        if size > 1 && must(me) {
            self.send(&Buffer::empty(), Partner::Member((me + 1) % size));
        }
        if size > 1 && must(previous) {
            self.greeting = Some(self.start_receive(&Buffer::empty(), Partner::Member(previous)));
        }
    }

    /// Waits for all that has been posted. Fails only if the algorithm must stop.
    pub async fn flush(&mut self) -> Result<()> {
        let guard = Withdraw(self);
        let mut will_wake = false;
        let outcome = std::future::poll_fn(|context| {
            if !will_wake && is_of_task(context.waker()) {
                will_wake = guard.0.wake_when_finished(context.waker());
            }
            match guard.0.check_completed() {
                Ok(false) => guard
                    .0
                    .comm
                    .fault()
                    .map_or(Poll::Pending, |it| Poll::Ready(Err(Stop::Error(it)))),
                outcome => Poll::Ready(outcome),
            }
        })
        .await;
        match outcome {
            Ok(_) => Ok(()),
            Err(stop) => Err(Box::pin(guard.0.give_up(stop)).await),
        }
    }

    /// Waits for all that has been posted and for the greeting.
    pub async fn settle(&mut self) -> Result<()> {
        self.pending.extend(self.greeting.take());
        self.flush().await
    }

    /// Ends the algorithm, with the first fault that it met.
    pub async fn finish(&mut self) -> Result<()> {
        self.settle().await?;
        self.fault.take().map_or(Ok(()), Err)
    }

    fn wake_when_finished(&self, waker: &Waker) -> bool {
        let mut pending = self.pending[self.checked..].iter().chain(&self.greeting);
        let will_wake = pending.all(|it| it.request.wake_when_finished(waker));
        if !will_wake {
            waker.wake_by_ref();
        }
        will_wake
    }

    /// Checks what has completed, and says whether that is everything.
    fn check_completed(&mut self) -> Checked<bool> {
        if let Some(greeting) = self.greeting.take_if(|greeting| greeting.request.is_complete()) {
            self.fault = self.fault.take().or(self.check(&greeting)?);
        }
        while let Some(next) = self.pending.get(self.checked) {
            if !next.request.is_complete() {
                return self.look_ahead().map(|()| false);
            }
            let fault = self.check(next)?;
            self.fault = self.fault.take().or(fault);
            self.checked += 1;
        }
        Ok(true)
    }

    /// A send to a rank that has given up never completes, but the receive from it does.
    fn look_ahead(&self) -> Checked<()> {
        let Some((stuck, later)) = self.pending[self.checked..].split_first() else {
            return Ok(());
        };
        if stuck.awaits.is_none() {
            for pending in later.iter().filter(|pending| pending.request.is_complete()) {
                self.check(pending)?;
            }
        }
        Ok(())
    }

    /// Judges a completed request: `Err` stops the algorithm, and `Some` is a fault that does not.
    fn check(&self, pending: &Pending) -> Checked<Option<Error>> {
        let failure = pending.request.result().and_then(Result::err);
        if let Some(loss) = failure.as_ref().filter(|it| it.is_fault()) {
            return Err(Stop::Error(loss.clone()));
        }
        let Some((from, expected)) = pending.awaits else { return Ok(failure) };
        if crate::check::is_on() {
            let (exchange, rank) = self.route(from);
            exchange.take_clock(rank);
        }
        let status = pending.request.status().unwrap_or_default();
        let theirs = Fingerprint(status.note);
        if theirs == self.call && status.bytes == expected && failure.is_none() {
            return Ok(None);
        }
        let other = match from {
            Partner::Member(rank) => Named { rank, is_remote: false },
            Partner::Peer(rank) => Named { rank, is_remote: self.comm.is_inter() },
        };
        let (call, me) = (self.call, self.comm.rank());
        if theirs == Fingerprint::GIVE_UP {
            return Err(Stop::Told(from));
        }
        if !call.is_same_call(theirs) {
            return Err(Stop::Error(call.mismatch(me, theirs, other)));
        }
        Ok(if let Some(failure) = failure {
            Some(Error::new(failure.class(), format_args!("in {call}, {failure}")))
        } else if status.bytes < expected && !call.kind().allows_short_blocks() {
            Some(call.wrong_length(me, expected, other, status.bytes))
        } else {
            theirs.has_failed().then(|| call.failed_at(other))
        })
    }

    /// Withdraws what is pending, and tells everybody to stop waiting for this rank.
    async fn give_up(&mut self, stop: Stop) -> Error {
        self.cancel();
        let error = match stop {
            Stop::Error(error) => error,
            Stop::Told(partner) => self.hear_reason(partner).await,
        };
        if error.class() != ErrorClass::Revoked {
            self.tell_to_give_up(&error);
        }
        until(|| self.is_idle()).await;
        error
    }

    pub fn tell_to_give_up(&self, error: &Error) {
        let reason = error.to_bytes();
        let members = (0..self.comm.size()).filter(|&rank| rank != self.comm.rank());
        let remote = 0..self.comm.remote_group().map_or(0, |group| group.size());
        for partner in members.map(Partner::Member).chain(remote.map(Partner::Peer)) {
            let (exchange, rank) = self.route(partner);
            exchange.aside().send_copy(&reason, rank, 0);
            exchange.send_copy(&[], rank, Fingerprint::GIVE_UP.0);
        }
    }

    async fn hear_reason(&mut self, from: Partner) -> Error {
        let (exchange, rank) = self.route(from);
        self.reason = vec![b' '; REASON_BYTES];
        // SAFETY: the link keeps these bytes until nothing is pending.
        let room = unsafe { Buffer::of_bytes(self.reason.as_mut_ptr() as usize, REASON_BYTES) };
        self.pending.push(Pending { request: exchange.aside().receive(&room, rank), awaits: None });
        until(|| self.is_idle()).await;
        let reason = Error::from_bytes(self.reason.trim_ascii_end());
        // After an error for a death, the program can ask who has died.
        if reason.class() == ErrorClass::ProcFailed {
            until(|| self.comm.damage().is_some()).await;
        }
        self.comm.damage().unwrap_or_else(|| Error::new(ErrorClass::NotSame, reason))
    }

    fn cancel(&mut self) {
        self.pending.extend(self.greeting.take());
        for pending in &self.pending {
            pending.request.cancel();
        }
    }

    fn is_idle(&self) -> bool {
        self.pending[self.checked..].iter().all(|pending| pending.request.is_complete())
    }
}

/// Leaves a link with nothing pending, however a flush ends.
struct Withdraw<'l, 'a>(&'l mut Link<'a>);

impl Drop for Withdraw<'_, '_> {
    fn drop(&mut self) {
        if !self.0.is_idle() {
            self.0.cancel();
            wait_until(|| self.0.is_idle());
        }
        self.0.pending.clear();
        self.0.checked = 0;
    }
}
