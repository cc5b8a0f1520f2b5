//! Reductions: reduce, reduce-to-all, reduce-scatter and scans (MPI 5.0, sections 6.9 to 6.11).
//!
//! One tree defines them all. It joins neighbouring ranks in pairs, then neighbouring pairs, and
//! so on, with lower ranks on the left: `((0 1) (2 3)) ((4 5) 6)`. Every algorithm here evaluates
//! exactly that, so results have the same bits on every rank, for every root, count and form, and
//! operations need not commute.

mod fold;
mod short;
mod slices;
mod tree;

use std::ops::Range;

use transom_datatype::{Buffer, Datatype, Op, Reduction, Scratch};

use self::fold::Folder;
pub(super) use self::short::Run;
use super::arguments::{Root, check_in_place, check_in_place_at, copy};
use super::broadcast::{spread, swap_between_leaders};
use super::fingerprint::{Fingerprint, Kind};
use super::link::Link;
use super::link::Partner::{Member, Peer};
use super::operation::{Algorithm, Call, Operation};
use super::plan::Plan;
use super::posts::{Posts, Slot};
use crate::{Communicator, Rank, Result, bail};

impl Communicator {
    /// Combines every rank's `send` into the root's `receive`. At the root, `None` takes the operand from `receive`.
    #[inline]
    pub fn reduce(
        &self,
        send: Option<Buffer>,
        receive: Buffer,
        op: &Op,
        root: impl Into<Root>,
    ) -> Result<Plan<'_>> {
        let root = root.into().check(self)?;
        check_in_place_at(send.is_none(), root, self)?;
        if root == Root::Elsewhere {
            return Ok(Plan::new(self, Operation::Bystander(Bystander)));
        }
        let send = send.filter(|_| root.serves_caller());
        Reduce::new(send, receive, op, Share::Root(root))?.plan(self)
    }

    /// Combines every rank's `send` into everybody's `receive`. `None` takes the operand from `receive`.
    #[inline]
    pub fn all_reduce(&self, send: Option<Buffer>, receive: Buffer, op: &Op) -> Result<Plan<'_>> {
        check_in_place(send.is_none(), self)?;
        Reduce::for_all(send, receive, op)?.plan(self)
    }

    /// Combines every rank's `send`, and gives rank `i` the next `counts[i]` elements of the result.
    /// With `None`, `receive` holds the whole operand, and the result goes to its start.
    pub fn reduce_scatter(
        &self,
        send: Option<Buffer>,
        receive: Buffer,
        counts: &[usize],
        op: &Op,
    ) -> Result<Plan<'_>> {
        check_in_place(send.is_none(), self)?;
        if counts.len() != self.size() {
            bail!(Count, "{} counts are given for {} ranks", counts.len(), self.size());
        }
        let mut starts = vec![0_usize];
        for (rank, &count) in counts.iter().enumerate() {
            starts.push(starts[rank].saturating_add(count));
        }
        Reduce::new(send, receive, op, Share::Slices(starts))?.plan(self)
    }

    /// A [`reduce_scatter`](Self::reduce_scatter) with equal counts.
    pub fn reduce_scatter_block(
        &self,
        send: Option<Buffer>,
        receive: Buffer,
        op: &Op,
    ) -> Result<Plan<'_>> {
        check_in_place(send.is_none(), self)?;
        Reduce::new(send, receive, op, Share::EvenSlices)?.plan(self)
    }

    /// Gives each rank the reduction over the ranks up to and including itself.
    pub fn scan(&self, send: Option<Buffer>, receive: Buffer, op: &Op) -> Result<Plan<'_>> {
        self.require_intra("a scan")?;
        Reduce::new(send, receive, op, Share::Prefix { inclusive: true })?.plan(self)
    }

    /// Gives each rank the reduction over the ranks before it, and leaves rank 0's `receive` alone.
    pub fn exclusive_scan(
        &self,
        send: Option<Buffer>,
        receive: Buffer,
        op: &Op,
    ) -> Result<Plan<'_>> {
        self.require_intra("a scan")?;
        Reduce::new(send, receive, op, Share::Prefix { inclusive: false })?.plan(self)
    }
}

/// A member of the root's group on an intercommunicator, who has no arguments and nothing to do.
pub(super) struct Bystander;

impl Algorithm for Bystander {
    fn describe(&self, _: &Communicator) -> Call {
        Call::irregular(Fingerprint::of(Kind::Reduce))
    }

    async fn exchange(&self, _: &mut Link<'_>) -> Result<()> {
        Ok(())
    }
}

/// Who gets what.
enum Share {
    Root(Root),
    All,
    /// Each rank gets the elements from its start to the next one.
    Slices(Vec<usize>),
    EvenSlices,
    Prefix {
        inclusive: bool,
    },
}

pub(super) struct Reduce {
    send: Option<Buffer>,
    receive: Buffer,
    reduction: Reduction,
    share: Share,
    fingerprint: Fingerprint,
}

impl Reduce {
    #[inline]
    fn new(send: Option<Buffer>, receive: Buffer, op: &Op, share: Share) -> Result<Self> {
        let reduction = Reduction::new(op, send.as_ref().unwrap_or(&receive).datatype())?;
        let kind = match share {
            Share::Root(_) => Kind::Reduce,
            Share::All => Kind::AllReduce,
            Share::Slices(_) => Kind::ReduceScatter,
            Share::EvenSlices => Kind::ReduceScatterBlock,
            Share::Prefix { inclusive: true } => Kind::Scan,
            Share::Prefix { inclusive: false } => Kind::ExclusiveScan,
        };
        let fingerprint = Fingerprint::of(kind).with_operator(op);
        Ok(Reduce { send, receive, reduction, share, fingerprint })
    }

    #[inline]
    pub fn for_all(send: Option<Buffer>, receive: Buffer, op: &Op) -> Result<Self> {
        Reduce::new(send, receive, op, Share::All)
    }

    #[inline]
    fn plan(self, comm: &Communicator) -> Result<Plan<'_>> {
        let (count, ranks) = (self.input().count(), comm.size());
        match &self.share {
            Share::Slices(starts) if starts[ranks] != count => {
                bail!(
                    Count,
                    "the counts add up to {}, but there are {count} elements",
                    starts[ranks]
                )
            }
            Share::EvenSlices if !count.is_multiple_of(ranks) => {
                bail!(Count, "{count} elements do not divide evenly among {ranks} ranks")
            }
            _ => {}
        }
        if let (Some(send), Some(owed)) = (&self.send, self.owed_to_caller(comm)) {
            if owed.len() != self.receive.count() {
                let room = self.receive.count();
                bail!(
                    Count,
                    "the result has {} elements, but there is room for {room}",
                    owed.len()
                );
            }
            if !send.datatype().is(self.receive.datatype()) {
                bail!(
                    Type,
                    "the operand and the result of a reduction must have the same datatype"
                );
            }
        }
        Ok(Plan::new(comm, Operation::Reduce(self)))
    }

    #[inline]
    pub fn input(&self) -> &Buffer {
        self.send.as_ref().unwrap_or(&self.receive)
    }

    /// The elements that `rank` combines in a large reduction, and keeps in a reduce-scatter.
    fn slice(&self, rank: Rank, ranks: usize) -> Range<usize> {
        if let Share::Slices(starts) = &self.share {
            return starts[rank]..starts[rank + 1];
        }
        let count = self.input().count();
        let start = |rank: Rank| rank * (count / ranks) + rank.min(count % ranks);
        start(rank)..start(rank + 1)
    }

    /// Whether a rank on the board reads its own operand where the program has it.
    #[inline]
    fn is_folded_in_place(&self) -> bool {
        self.send.as_ref().is_some_and(|send| is_plain(send.datatype()))
    }

    fn scatters(&self) -> bool {
        matches!(self.share, Share::Slices(_) | Share::EvenSlices)
    }

    /// The elements of the result that the caller gets, which go to the start of `receive`.
    #[inline]
    fn owed_to_caller(&self, comm: &Communicator) -> Option<Range<usize>> {
        match self.share {
            Share::Root(root) if !root.is_caller(comm) => None,
            Share::Prefix { inclusive: false } if comm.rank() == 0 => None,
            Share::Slices(_) | Share::EvenSlices => Some(self.slice(comm.rank(), comm.size())),
            _ => Some(0..self.input().count()),
        }
    }

    /// Evaluates the tree rank by rank, for data too small to be worth slicing.
    async fn exchange_whole(&self, link: &mut Link<'_>) -> Result<()> {
        let (comm, (me, ranks)) = (link.comm, link.place());
        let is_inter = comm.is_inter();
        let mut partial = tree::Partial::new(self.input(), &self.reduction);
        match self.share {
            Share::Prefix { inclusive } => {
                let in_place = self.send.is_none();
                return tree::scan(link, partial, &self.receive, inclusive, in_place).await;
            }
            Share::Root(Root::Rank(root)) if is_inter => {
                tree::reduce_to(link, &mut partial, 0).await?;
                if me == 0 {
                    link.send(partial.value(), Peer(root));
                }
            }
            Share::Root(Root::Rank(root)) => {
                tree::reduce_to(link, &mut partial, root).await?;
                if me == root {
                    partial.store(&self.receive);
                }
            }
            Share::Root(_) => link.receive(&self.receive, Peer(0)),
            Share::All
                if !is_inter && ranks.is_power_of_two() && ranks <= tree::MOST_DOUBLING_RANKS =>
            {
                tree::reduce_by_doubling(link, &mut partial).await?;
                partial.store(&self.receive);
            }
            Share::All => {
                tree::reduce_to(link, &mut partial, 0).await?;
                if is_inter {
                    swap_between_leaders(link, partial.value(), &self.receive).await?;
                } else if me == 0 {
                    partial.store(&self.receive);
                }
                spread(link, &self.receive, 0).await?;
            }
            Share::Slices(_) | Share::EvenSlices => {
                tree::reduce_to(link, &mut partial, 0).await?;
                return self.scatter_from_leader(link, partial.value()).await;
            }
        }
        link.flush().await
    }

    /// Shares out rank 0's `total`, or on an intercommunicator that of the other group.
    async fn scatter_from_leader(&self, link: &mut Link<'_>, total: &Buffer) -> Result<()> {
        let (me, ranks) = link.place();
        let result = self.receive.elements(0..self.slice(me, ranks).len());
        if me != 0 {
            link.receive(&result, Member(0));
            return link.flush().await;
        }
        let remote = link.comm.is_inter().then(|| Scratch::new(total.count(), total.datatype()));
        let remote = remote.transpose()?;
        if let Some(remote) = &remote {
            swap_between_leaders(link, total, remote.buffer()).await?;
        }
        let total = remote.as_ref().map_or(total, Scratch::buffer);
        for rank in 1..ranks {
            link.send(&total.elements(self.slice(rank, ranks)), Member(rank));
        }
        if !total.starts_at(&result) {
            copy(total, &result);
        }
        link.flush().await
    }
}

/// Whether items lie as they would packed.
#[inline]
fn is_plain(datatype: &Datatype) -> bool {
    datatype.as_primitive().is_some() && datatype.extent() == datatype.size() as isize
}

impl Algorithm for Reduce {
    #[inline]
    fn describe(&self, comm: &Communicator) -> Call {
        let mut fingerprint = self.fingerprint.with_rounds(self.sliced_rounds(comm));
        if let Share::Root(root) = self.share {
            fingerprint = fingerprint.with_root(root.rank(comm));
        }
        Call::new(fingerprint, self.input().len())
    }

    #[inline]
    fn post(&self, comm: &Communicator, mut slot: Slot<'_>) {
        let is_read_by_others = match self.share {
            Share::Root(root) => !root.is_caller(comm),
            Share::Prefix { .. } => comm.rank() + 1 < comm.size(),
            _ => true,
        };
        if is_read_by_others || !self.is_folded_in_place() {
            slot.put(0, self.input());
        }
    }

    #[inline]
    fn collect(&self, comm: &Communicator, _: Fingerprint, posts: &Posts<'_>) -> Result<()> {
        let Some(owed) = self.owed_to_caller(comm).filter(|owed| !owed.is_empty()) else {
            return Ok(());
        };
        let ranks = match self.share {
            Share::Prefix { inclusive } => comm.rank() + usize::from(inclusive),
            _ => comm.size(),
        };
        let result = self.receive.elements(0..owed.len());
        let (datatype, start) = (result.datatype(), owed.start * result.datatype().size());
        let mut folder = Folder::new(&self.reduction);
        if is_plain(datatype) {
            let operand = |rank| match &self.send {
                // Its own post may have gone to another core's cache by now.
                Some(send) if rank == comm.rank() => send.elements(owed.clone()),
                _ => posts.elements(rank, start, &result),
            };
            return folder.fold(ranks, operand, &result);
        }
        let unpack = |rank| {
            let operand = Scratch::new(result.count(), datatype)?;
            posts.read(rank, start, operand.buffer());
            Ok(operand)
        };
        let operands = (0..ranks).map(unpack).collect::<Result<Vec<Scratch>>>()?;
        folder.fold(ranks, |rank| operands[rank].buffer().clone(), &result)
    }

    fn begins_with_next(&self, comm: &Communicator, rank: Rank) -> bool {
        match self.share {
            _ if self.sliced_rounds(comm) > 0 => true,
            _ if comm.size() > 2 => false,
            Share::All => true,
            Share::Root(root) => root != Root::Rank(rank),
            Share::Prefix { .. } => rank == 0,
            Share::Slices(_) | Share::EvenSlices => rank == 1,
        }
    }

    async fn exchange(&self, link: &mut Link<'_>) -> Result<()> {
        match self.sliced_rounds(link.comm) {
            0 => self.exchange_whole(link).await,
            rounds => self.exchange_slices(link, rounds).await,
        }
    }
}
