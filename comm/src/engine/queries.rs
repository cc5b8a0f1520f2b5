//! How queries and transfers of the [service](crate::Service) leave. The client keeps their books.

use transom_transport::spin::busy_wait;
use transom_transport::{Header, ONE_LINE, Record, Transfer};

use super::Engine;
use super::client::{Query, UNANSWERED};
use super::outbox::{Payload, copy_short};
use super::wire::Kind;
use crate::completion::{Completion, Operation, Started};
use crate::{Context, Process, Rank};

/// A busy wait covers one way between distant cores.
const ROUND_TRIP_WAITS: usize = 3;

impl Engine {
    /// Sends a query to the handler of `context`, which knows this process as `rank`.
    #[inline(always)]
    pub fn ask(&mut self, to: Process, context: Context, rank: Rank, query: &mut Query) -> Started {
        let header = query.header(self.protocol.client.next_number(), context, rank);
        let is_sent = self.try_send_query(to, Kind::Query, header, query);
        if is_sent && query.is_awaited && self.take_answer(to, header.note, query) {
            return None;
        }
        self.await_answer(to, header, query, is_sent)
    }

    /// Gives a near target that is polling the time to answer a short query, which then needs no books.
    #[inline(always)]
    fn take_answer(&mut self, from: Process, number: u32, query: &mut Query) -> bool {
        if !self.endpoint.can_watch(from) || !self.host.is_polling(from) {
            return false;
        }
        let has_arrived = self.endpoint.glance_at(from);
        let take = |Record { kind, header, payload }: Record<'_>| {
            let is_it = kind == Kind::Answer as u8 && { header.note } == number;
            match &query.results[..] {
                [] if is_it && payload.is_empty() => {}
                [(buffer, part)] if is_it && payload.len() == part.len() => {
                    buffer.unpack(part.start, payload);
                    query.results.clear();
                }
                _ => return None,
            }
            Some(())
        };
        (0..ROUND_TRIP_WAITS).any(|_| busy_wait(&has_arrived))
            && self.endpoint.receive(from, take).is_some()
    }

    #[inline(never)]
    fn await_answer(
        &mut self,
        to: Process,
        header: Header,
        query: &mut Query,
        is_sent: bool,
    ) -> Started {
        let context = Context(header.context);
        let [started, completion] = self.protocol.client.spares.pair(Operation::Query(to, context));
        self.protocol.client.begin(to, std::mem::take(&mut query.results), completion);
        if !is_sent {
            self.protocol.outbox.push_in_order(to, query.take_payload(Kind::Query, header));
            self.flush();
        }
        self.protocol.client.alert(false);
        Some(started)
    }

    /// The same with no answer. It finishes once it has left.
    pub fn tell(
        &mut self,
        to: Process,
        context: Context,
        rank: Rank,
        query: &mut Query,
    ) -> Started {
        let header = query.header(UNANSWERED, context, rank);
        if self.try_send_query(to, Kind::Notice, header, query) {
            return None;
        }
        let [started, completion] = Completion::pair(Operation::Query(to, context)).map(Some);
        let payload = query.take_payload(Kind::Notice, header);
        let payload = Payload { completion, ..payload };
        self.protocol.outbox.push_in_order(to, payload);
        self.flush();
        started
    }

    /// Starts a transfer, which ends as a query with an empty answer does.
    ///
    /// # Safety
    /// As for [`Service::transfer`](crate::Service::transfer).
    pub unsafe fn transfer(&mut self, context: Context, mut transfer: Transfer) -> Started {
        let note = self.protocol.client.next_number();
        transfer.ending = (Kind::Answer as u8, Header { note, ..Header::default() });
        // SAFETY: the caller's promise.
        unsafe { self.endpoint.start_transfer(transfer) }.then(|| {
            let [started, completion] = Completion::pair(Operation::Query(transfer.peer, context));
            self.protocol.client.begin(transfer.peer, Default::default(), completion);
            started
        })
    }

    /// Sends and empties a query that is one record, if that is possible now.
    #[inline(always)]
    fn try_send_query(
        &mut self,
        to: Process,
        kind: Kind,
        header: Header,
        query: &mut Query,
    ) -> bool {
        let (len, fill) = (query.head.len(), |payload: &mut [u8]| copy_short(payload, &query.head));
        let is_sent = self.protocol.outbox.is_clear_to(to)
            && match query.body.is_none() && len <= ONE_LINE && self.endpoint.can_watch(to) {
                true => self.endpoint.try_send_line(to, (kind as u8, header), len, fill),
                false => self.try_send_long_query(to, kind, header, query),
            };
        if is_sent {
            query.head.clear();
        }
        is_sent
    }

    #[inline(never)]
    fn try_send_long_query(
        &mut self,
        to: Process,
        kind: Kind,
        header: Header,
        query: &mut Query,
    ) -> bool {
        let len = query.head.len() + query.body.as_ref().map_or(0, |(_, part)| part.len());
        let fill = |payload: &mut [u8]| {
            let (head, rest) = payload.split_at_mut(query.head.len());
            head.copy_from_slice(&query.head);
            if let Some((buffer, part)) = &query.body {
                self.protocol.outbox.pack(to, buffer, part.start, rest);
            }
        };
        let is_sent = len <= self.host.capabilities(to).longest_record
            && self.endpoint.try_send(to, kind as u8, header, len, fill);
        query.body.take_if(|_| is_sent);
        is_sent
    }
}
