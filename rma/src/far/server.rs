//! Runs the errands of far ranks, as a task that advances while the program computes.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use transom_comm::{Courier, Inquiries, Rank, Result, bail, host, wait_at_most, wait_until};
use transom_datatype::Buffer;
use transom_transport::{SharedMemory, spawn_thread};
use zerocopy::{FromBytes, IntoBytes};

use super::{ANSWER, GRANT, HEAD_BYTES, Head, LONG_PUT, head, kind, scopes};
use crate::control::Control;
use crate::protocol::{Scheduler, Scope, Time};
use crate::regions::Table;
use crate::remote::{OwnMemory, run_all, runs_in};
use crate::{Flavor, wait};

pub(super) struct Server {
    pub courier: Courier,
    pub control: Arc<Control>,
    pub flavor: Flavor,
}

impl Server {
    pub async fn serve(self: Arc<Self>, mut errands: Inquiries) -> Result<()> {
        let mut table = None;
        while let Some((origin, errand)) = errands.next().await? {
            self.run(origin, errand, &mut table).await?;
        }
        Ok(())
    }

    async fn run(
        self: &Arc<Self>,
        origin: Rank,
        errand: &mut [u8],
        table: &mut Option<SharedMemory>,
    ) -> Result<()> {
        let (courier, me) = (&self.courier, self.courier.0.rank());
        let Ok((Head { kind, start, end }, commands)) = Head::read_from_prefix(errand) else {
            bail!(Intern, "rank {origin} sent {} bytes, which are no errand", errand.len());
        };
        let refused = match kind {
            kind::COMMANDS | kind::FETCHES => self.first_unattached(table, runs_in(commands))?,
            kind::PUT | kind::GET => self.first_unattached(table, std::iter::once(start..end))?,
            _ => None,
        };
        // SAFETY: the origin or this server has found these bytes in the window.
        let run =
            || unsafe { Buffer::of_bytes(start, if refused.is_some() { 0 } else { end - start }) };
        match kind {
            kind::COMMANDS | kind::FETCHES if refused.is_some() => {}
            kind::COMMANDS | kind::FETCHES => {
                // SAFETY: as for `run`; the latch is the one whose address this rank gave out.
                let ran = unsafe { run_all(&mut errand[HEAD_BYTES..], &mut OwnMemory) };
                ran.expect("loads and stores cannot fail");
            }
            // Data that is refused does not fit, which is the only way to fail.
            kind::PUT => _ = courier.receive(&run(), origin, LONG_PUT).await,
            kind::GET => return courier.send(&run(), origin, ANSWER).await.map(drop),
            kind::POST => self.control.exposures().post(&[me], &Proxy(self, origin)),
            kind::COMPLETE => self.control.exposures().complete(&[me], &Proxy(self, origin)),
            kind::LOCK => return self.lock(origin, scopes(me)[start]),
            kind::UNLOCK => self.control.locks().release(scopes(me)[start], &Proxy(self, me)),
            _ => bail!(Intern, "rank {origin} sent an errand of the unknown kind {kind}"),
        }
        let refusal = refused.map(|bytes| head(kind::REFUSED, bytes));
        let answer = if kind == kind::FETCHES { errand } else { &errand[..HEAD_BYTES] };
        courier.send_copy(refusal.as_ref().map_or(answer, Head::as_bytes), origin, ANSWER);
        Ok(())
    }

    /// Origins check ranges themselves, but cannot see what is attached here.
    fn first_unattached(
        &self,
        mapping: &mut Option<SharedMemory>,
        runs: impl Iterator<Item = Range<usize>>,
    ) -> Result<Option<Range<usize>>> {
        if self.flavor != Flavor::Dynamic {
            return Ok(None);
        }
        let directory = &self.control.header(self.courier.0.rank()).directory;
        Ok(Table::open(directory, mapping)?.first_uncovered(runs))
    }

    /// A lock that is not free is waited for on a thread, by the same rules as a rank of this host.
    fn lock(self: &Arc<Self>, origin: Rank, scope: Scope) -> Result<()> {
        let (server, me) = (self.clone(), self.courier.0.rank());
        if self.control.locks().try_acquire(scope, &Proxy(self, me)) {
            self.courier.send_copy(&[], origin, GRANT);
            return Ok(());
        }
        let wait = move || {
            server.control.locks().acquire(scope, &Proxy(&server, me));
            server.courier.send_copy(&[], origin, GRANT);
        };
        match spawn_thread("transom-lock", wait) {
            Ok(_) => Ok(()),
            Err(error) => bail!(Other, "cannot start a thread to wait for a lock: {error}"),
        }
    }
}

/// The server, as it acts under the name of a rank.
struct Proxy<'a>(&'a Server, Rank);

impl Scheduler for Proxy<'_> {
    fn rank(&self) -> usize {
        self.1
    }

    fn now(&self) -> Time {
        wait::now()
    }

    fn wait(&self, alarm: Option<Time>, mut ready: impl FnMut() -> bool) {
        let left = alarm.map(|alarm| Duration::from_nanos(alarm.saturating_sub(self.now())));
        if !left.is_some_and(|left| wait_at_most(left, &mut ready)) {
            wait_until(ready);
        }
    }

    fn wake(&self, rank: usize) {
        host().wake(self.0.courier.0.group().process(rank));
    }
}
