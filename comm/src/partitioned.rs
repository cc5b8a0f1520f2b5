//! Partitioned communication (chapter 4).
//!
//! The n-th send that a rank sets up for a peer and tag pairs with the peer's n-th
//! receive, so both derive a private context without talking. In it, each start
//! announces the sender's partitions, and each partition is a message of its own.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use transom_datatype::{Buffer, Scratch};
use transom_transport::Lock;

use crate::engine::{Envelope, Outgoing};
use crate::fault::Alias;
use crate::state::engine;
use crate::{
    Communicator, Context, Need, Process, Rank, Request, Result, Status, Tag, bail, host, lacking,
    progress, spawn, until,
};

/// Partitions take the tags from 0 up.
const ANNOUNCEMENT: Tag = Tag::MAX;

/// How many transfers have been set up, by direction, peer and tag.
#[derive(Default)]
pub(crate) struct Pairings(Lock<FxHashMap<(bool, Rank, Tag), u64>>);

/// What both ends of a transfer know.
#[derive(Clone)]
struct Channel {
    context: Context,
    _alias: Arc<Alias>,
    peer: Process,
    buffer: Buffer,
    partitions: usize,
}

impl Channel {
    fn open(
        communicator: &Communicator,
        buffer: Buffer,
        partitions: usize,
        sending: bool,
        peer: Rank,
        tag: Tag,
    ) -> Result<Self> {
        let Outgoing { to, .. } = communicator.outgoing(peer, tag)?;
        if partitions >= ANNOUNCEMENT as usize || !buffer.count().is_multiple_of(partitions) {
            bail!(Count, "{} elements cannot form {partitions} equal partitions", buffer.count());
        }
        let mut pairings = communicator.pairings().0.lock();
        let number = pairings.entry((sending, peer, tag)).or_default();
        *number += 1;
        let ends = if sending { (host().me(), to) } else { (to, host().me()) };
        let ends = (host().name_of(ends.0), host().name_of(ends.1));
        let context = Context::named(((communicator.context(), ends), (tag, *number)));
        Ok(Self {
            context,
            _alias: Alias::new(context, communicator).into(),
            peer: to,
            buffer,
            partitions,
        })
    }

    fn envelope(&self, tag: Tag) -> Envelope {
        Envelope::new(self.context, Some(0), Some(tag))
    }

    fn check(&self, partition: usize) -> Result<()> {
        if partition >= self.partitions {
            bail!(
                Arg,
                "there is no partition {partition}: the request has {} of them",
                self.partitions
            );
        }
        Ok(())
    }
}

fn part_of(buffer: &Buffer, partition: usize, partitions: usize) -> Buffer {
    let count = buffer.count() / partitions;
    buffer.elements(partition * count..(partition + 1) * count)
}

/// The sending end of a partitioned transfer. Any thread may mark partitions as ready.
#[derive(Clone)]
pub struct PartitionedSend {
    channel: Channel,
    outgoing: Outgoing,
    round: Arc<Lock<Round>>,
}

#[derive(Default)]
struct Round {
    /// One entry per partition while a round is under way.
    sends: Vec<Option<Request>>,
    unready: usize,
}

/// The receiving end of a partitioned transfer.
#[derive(Clone)]
pub struct PartitionedReceive {
    channel: Channel,
    status: Status,
    /// One receive for each of the sender's partitions, while they are arriving in place.
    arriving: Arc<Lock<Arriving>>,
}

enum Arriving {
    Nothing,
    InPlace(Vec<Request>),
    Everything,
}

impl Communicator {
    /// Sets up to send `buffer` in `partitions` equal parts. Local.
    pub fn partitioned_send(
        &self,
        buffer: Buffer,
        partitions: usize,
        to: Rank,
        tag: Tag,
    ) -> Result<PartitionedSend> {
        let channel = Channel::open(self, buffer, partitions, true, to, tag)?;
        Ok(PartitionedSend { channel, outgoing: self.outgoing(to, tag)?, round: Arc::default() })
    }

    /// Sets up to receive `buffer` in `partitions` equal parts, which need not be the sender's. Local.
    pub fn partitioned_receive(
        &self,
        buffer: Buffer,
        partitions: usize,
        source: Rank,
        tag: Tag,
    ) -> Result<PartitionedReceive> {
        if crate::check::is_on() {
            crate::check::Clock::give_up();
        }
        let channel = Channel::open(self, buffer, partitions, false, source, tag)?;
        let arriving = Arc::new(Lock::new(Arriving::Everything));
        Ok(PartitionedReceive {
            channel,
            status: Status { source, tag, ..Status::default() },
            arriving,
        })
    }
}

impl PartitionedSend {
    /// Begins a round, which finishes when every partition has been marked ready and has left.
    pub fn start(&self) -> Request {
        let partitions = self.channel.partitions;
        *self.round.lock() = Round { sends: vec![None; partitions], unready: partitions };
        let total = (self.channel.buffer.len() as u64).to_ne_bytes().to_vec();
        let outgoing = Outgoing {
            envelope: self.channel.envelope(ANNOUNCEMENT),
            note: partitions as u32,
            ..self.outgoing
        };
        let announced = Request::from(engine().send_owned(outgoing, total));
        let round = self.round.clone();
        spawn(async move {
            until(|| {
                let unready = round.lock().unready;
                unready == 0
                    || lacking(|| {
                        Need::thing(format!(
                            "this process to mark {unready} more partitions as ready"
                        ))
                    })
            })
            .await;
            let sends = std::mem::take(&mut round.lock().sends);
            all_of(sends.into_iter().flatten().chain([announced]).collect())
                .await
                .map(|()| Status::default())
        })
    }

    /// Lets one partition go.
    pub fn ready(&self, partition: usize) -> Result<()> {
        self.channel.check(partition)?;
        let mut round = self.round.lock();
        let Some(send @ None) = round.sends.get_mut(partition) else {
            bail!(
                Request,
                "partition {partition} is already marked as ready, or the request has not been started"
            );
        };
        let outgoing =
            Outgoing { envelope: self.channel.envelope(partition as Tag), ..self.outgoing };
        let part = part_of(&self.channel.buffer, partition, self.channel.partitions);
        *send = Some(engine().start_send(outgoing, &part, Vec::new()).into());
        round.unready -= 1;
        drop(round);
        host().doorbell().ring();
        Ok(())
    }
}

impl PartitionedReceive {
    /// Begins a round, which finishes when every partition has arrived.
    pub fn start(&self) -> Request {
        *self.arriving.lock() = Arriving::Nothing;
        let this = self.clone();
        spawn(async move {
            let received = this.receive_round().await;
            *this.arriving.lock() = Arriving::Everything;
            received
        })
    }

    /// Makes progress, and says whether one of this end's partitions is whole.
    pub fn has_arrived(&self, partition: usize) -> Result<bool> {
        self.channel.check(partition)?;
        progress();
        Ok(match &*self.arriving.lock() {
            Arriving::Nothing => false,
            Arriving::Everything => true,
            Arriving::InPlace(receives) => {
                let (theirs, mine) = (receives.len(), self.channel.partitions);
                receives[partition * theirs / mine..((partition + 1) * theirs).div_ceil(mine)]
                    .iter()
                    .all(Request::is_complete)
            }
        })
    }

    async fn receive_round(&self) -> Result<Status> {
        let (channel, buffer) = (&self.channel, &self.channel.buffer);
        let announcement = Scratch::bytes(size_of::<u64>())?;
        let announced = engine().start_receive(
            Some(channel.peer),
            channel.envelope(ANNOUNCEMENT),
            announcement.buffer(),
        );
        let partitions = Request::from(announced).await?.note as usize;
        let mut total = [0; size_of::<u64>()];
        announcement.buffer().pack(0, &mut total);
        let total = u64::from_ne_bytes(total) as usize;

        let receive_parts = |into: &Buffer| -> Vec<Request> {
            let receive = |partition| {
                engine().start_receive(
                    Some(channel.peer),
                    channel.envelope(partition as Tag),
                    &part_of(into, partition, partitions),
                )
            };
            (0..partitions).map(receive).map(Request::from).collect()
        };
        if total == buffer.len() && buffer.count().is_multiple_of(partitions) {
            let receives = receive_parts(buffer);
            *self.arriving.lock() = Arriving::InPlace(receives.clone());
            all_of(receives).await?;
        } else {
            // The sender's partitions end inside this end's elements.
            let staged = Scratch::bytes(total)?;
            all_of(receive_parts(staged.buffer())).await?;
            buffer.copy_from(staged.buffer(), total.min(buffer.len()));
        }
        if total > buffer.len() {
            bail!(
                Truncate,
                "rank {} sent {total} bytes in all, but the partitions here hold {}",
                self.status.source,
                buffer.len()
            );
        }
        Ok(Status { bytes: total, ..self.status })
    }
}

/// Waits for every request, also after one has failed, since each still uses its buffer.
async fn all_of(requests: Vec<Request>) -> Result<()> {
    let mut result = Ok(());
    for request in requests {
        result = result.and(request.await.map(drop));
    }
    result
}
