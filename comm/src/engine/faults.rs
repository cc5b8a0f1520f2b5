//! The engine's part in [faults](crate::fault): it takes in deaths and revocations, and fails what
//! they concern.
//!
//! Operations are not checked when they start. Instead the pending ones are swept when there is
//! news, now and then afterwards, and before a thread sleeps.
//!
//! Whoever revokes tells every member. In case it dies halfway, each member also keeps the next
//! living one informed.

use transom_transport::{Header, Host, Record};

use super::Engine;
use super::outbox::{Outbox, Payload};
use super::wire::Kind;
use crate::completion::{Operation, Outcome};
use crate::fault::failure_of;
use crate::state::state;
use crate::{Context, Error, Group, Process};

const STEPS_PER_SWEEP: u32 = 512;

pub struct Revocation {
    context: Context,
    /// A bit for each rank of the job.
    members: Vec<u8>,
    /// The member that this one has last passed it on to.
    successor: Option<Process>,
}

#[derive(Default)]
pub struct Faults {
    failed: Vec<(Process, Error)>,
    settled: usize,
    revocations: Vec<Revocation>,
    steps_to_sweep: u32,
}

impl Revocation {
    fn tell(&self, host: &Host, to: Process, outbox: &mut Outbox) {
        let header = Header { context: self.context.0, ..Header::default() };
        let head = if host.rank_of(to).is_some() { self.members.clone() } else { Vec::new() };
        outbox.push_in_order(to, Payload::of_head(Kind::Revoke, header, head));
    }

    fn pass_on(&mut self, host: &Host, outbox: &mut Outbox) {
        let is_member =
            |rank: &usize| self.members.get(rank / 8).is_some_and(|it| it >> (rank % 8) & 1 == 1);
        let others = (host.rank() + 1..host.size()).chain(0..host.rank()).filter(is_member);
        let next = others.map(|rank| host.process(rank)).find(|&it| failure_of(it).is_none());
        if std::mem::replace(&mut self.successor, next) != next {
            next.inspect(|&next| self.tell(host, next, outbox));
        }
    }
}

impl Faults {
    pub fn has_failed(&self, peer: Process) -> bool {
        self.failed.iter().any(|(process, _)| *process == peer)
    }

    /// Gives it if it is news.
    pub fn on_revocation(
        &mut self,
        host: &Host,
        context: Context,
        members: &[u8],
        outbox: &mut Outbox,
    ) -> Option<&Revocation> {
        if state().faults.revocation_of(context).is_some() {
            return None;
        }
        state().faults.change(|known| _ = known.revoked.insert(context));
        let mut revocation = Revocation { context, members: members.into(), successor: None };
        revocation.pass_on(host, outbox);
        self.revocations.push(revocation);
        self.steps_to_sweep = 0;
        self.revocations.last()
    }

    /// How a send ends whose offer its receiver has dropped.
    pub fn withdrawal(&self, context: Context) -> Outcome {
        let error = state().faults.revocation_of(context);
        error.map_or_else(Outcome::cancelled, |error| Err(error).into())
    }
}

impl Engine {
    pub fn revoke(&mut self, context: Context, group: &Group) {
        let (host, mut members) = (self.host, vec![0; self.host.size().div_ceil(8)]);
        let ranks = group.processes().iter().filter_map(|&process| host.rank_of(process));
        ranks.for_each(|rank| members[rank / 8] |= 1 << (rank % 8));
        let (faults, outbox) = (&mut self.protocol.faults, &mut self.protocol.outbox);
        if let Some(revocation) = faults.on_revocation(host, context, &members, outbox) {
            let is_told = |&&to: &&Process| to != host.me() && failure_of(to).is_none();
            group
                .processes()
                .iter()
                .filter(is_told)
                .for_each(|&to| revocation.tell(host, to, outbox));
            self.sweep();
        }
    }

    #[cold]
    #[inline(never)]
    pub(super) fn follow_faults(&mut self) {
        if let Some(loss) = self.host.loss() {
            let error = Error::from(loss);
            self.protocol.inbox.fail_posted(|from, _| from.is_none().then(|| error.clone()));
            self.protocol.abandon(loss.peer, &error);
        }
        let (faults, (dead, settled)) = (&self.protocol.faults, self.host.deaths());
        if (dead, settled) != (faults.failed.len(), faults.settled) {
            self.take_in_deaths(dead, settled);
        }
        match self.protocol.faults.steps_to_sweep.checked_sub(1) {
            Some(left) => self.protocol.faults.steps_to_sweep = left,
            None => self.sweep(),
        }
    }

    fn take_in_deaths(&mut self, dead: usize, settled: usize) {
        let host = self.host;
        let new: Vec<Process> =
            (self.protocol.faults.failed.len()..dead).map(|it| host.dead(it)).collect();
        for &from in &new {
            // What it had sent whole is still delivered.
            let mut take = |record: Record<'_>| {
                self.protocol.on_record(from, record);
                Some(())
            };
            while self.endpoint.can_watch(from) && self.endpoint.receive(from, &mut take).is_some()
            {
            }
        }
        state().faults.change(|known| {
            known.failed.extend(&new);
            known.settled = settled;
        });
        let (faults, outbox) = (&mut self.protocol.faults, &mut self.protocol.outbox);
        faults.failed.extend(new.into_iter().map(|process| (process, Error::of_failed(process))));
        (faults.settled, faults.steps_to_sweep) = (settled, 0);
        faults.revocations.iter_mut().for_each(|revocation| revocation.pass_on(host, outbox));
    }

    #[cold]
    pub(super) fn sweep(&mut self) {
        let protocol = &mut self.protocol;
        protocol.faults.steps_to_sweep = STEPS_PER_SWEEP;
        if !protocol.faults.revocations.is_empty() {
            let revocation_of = |context| state().faults.revocation_of(context);
            protocol.inbox.fail_posted(|_, pattern| revocation_of(pattern.context));
            // A receiver may be reading the data, so only it can end the send.
            for send in protocol.offers.standing() {
                if matches!(send.operation, Operation::Send(_, it) if revocation_of(it.context).is_some())
                {
                    protocol.offers.withdraw(&send, &mut protocol.outbox);
                }
            }
        }
        for index in 0..protocol.faults.failed.len() {
            let (peer, error) = protocol.faults.failed[index].clone();
            protocol.abandon(peer, &error);
            self.endpoint.forget(peer);
        }
        self.flush();
    }
}
