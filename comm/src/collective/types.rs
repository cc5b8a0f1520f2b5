//! Under `--check`: whether the ranks of a blocking collective agree on the types of its data.
//!
//! Each rank tells the next one its signature. If any two differ, then so do two neighbours. Where
//! each block has its own, its sender tells its receiver.

use transom_datatype::Buffer;

use super::arguments::{Blocks, Root};
use super::operation::{Algorithm, Operation};
use super::steps::Steps;
use crate::check::threads::alone_in;
use crate::check::{Signature, Site, error};
use crate::exchange::Exchange;
use crate::{Communicator, Rank, Result};

const HEADLINE: &str = "the types in a collective call do not match";

/// Runs `operation`, and compares signatures if it succeeds.
#[cold]
pub(super) fn run_checked(steps: &Steps<'_>, operation: &Operation) -> Result<()> {
    let comm = steps.comm();
    alone_in(comm.context(), || {
        match (!comm.is_inter()).then(|| pairs(comm, operation)).flatten() {
            Some(pairs) => run_varying(steps, operation, pairs),
            None => run_even(steps, operation),
        }
    })
}

fn exchange<'a>(steps: &'a Steps<'_>) -> Exchange<'a> {
    Exchange::with_members(steps.comm(), steps.sequence()).aside().aside()
}

fn run_varying(steps: &Steps<'_>, operation: &Operation, [sent, received]: Pairs) -> Result<()> {
    let (exchange, me) = (exchange(steps), steps.comm().rank());
    sent.iter().for_each(|(to, block)| exchange.send_copy(&[], *to, Signature::of(block).0));
    steps.run(operation)?;
    for (from, block) in received {
        let (theirs, ours) = (
            Signature(exchange.receive(&Buffer::empty(), from).wait()?.note),
            Signature::of(&block),
        );
        if theirs.contradicts(ours) {
            error(HEADLINE, Site::here(), || {
                format!("rank {from} sends {theirs}, but rank {me} receives {ours}")
            });
        }
    }
    Ok(())
}

/// The blocks that this rank sends and those that it receives, each with its other end.
type Pairs = [Vec<(Rank, Buffer)>; 2];

/// Those of a `v` or `w` call. They follow from its kind, and not from counts, which may differ.
fn pairs(comm: &Communicator, operation: &Operation) -> Option<Pairs> {
    let (me, size) = (comm.rank(), comm.size());
    let others = || (0..size).filter(move |&rank| rank != me);
    let each =
        |blocks: &Blocks| Vec::from_iter(others().map(|rank| (rank, blocks.block(rank, size))));
    let root = |root: Root, own: &Option<Buffer>| {
        Vec::from_iter(own.clone().map(|it| (root.rank(comm), it)))
    };
    if !operation.describe(comm).fingerprint.kind().is_varying() {
        return None;
    }
    Some(match operation {
        Operation::Gather(it) if it.root.is_caller(comm) => [Vec::new(), each(&it.receive)],
        Operation::Gather(it) => [root(it.root, &it.send), Vec::new()],
        Operation::Scatter(it) if it.root.is_caller(comm) => [each(&it.send), Vec::new()],
        Operation::Scatter(it) => [Vec::new(), root(it.root, &it.receive)],
        Operation::AllGather(it) => {
            let own = it.send.clone().unwrap_or_else(|| it.receive.block(me, size));
            [others().map(|rank| (rank, own.clone())).collect(), each(&it.receive)]
        }
        Operation::AllToAll(it) => [each(it.outgoing()), each(&it.receive)],
        _ => return None,
    })
}

fn run_even(steps: &Steps<'_>, operation: &Operation) -> Result<()> {
    let comm = steps.comm();
    let Some([sent, received]) = (!comm.is_inter()).then(|| blocks(comm, operation)).flatten()
    else {
        return steps.run(operation);
    };
    let [sent, received] = [sent, received].map(|block| block.as_ref().map(Signature::of));
    let own = sent.or(received).unwrap_or_default();
    let (me, size) = (comm.rank(), comm.size());
    let (next, previous) = ((me + 1) % size, (me + size - 1) % size);
    let exchange = exchange(steps);
    exchange.send_copy(&[], next, own.0);
    steps.run(operation)?;
    // Success means that the previous rank is in this call too.
    let theirs = Signature(exchange.receive(&Buffer::empty(), previous).wait()?.note);
    if let Some(received) = received.filter(|received| received.contradicts(own)) {
        error(HEADLINE, Site::here(), || format!("rank {me} sends {own}, but receives {received}"));
    } else if theirs.contradicts(own) {
        error(HEADLINE, Site::here(), || {
            format!("rank {me} has {own}, but rank {previous} has {theirs}")
        });
    }
    Ok(())
}

/// A block that this rank sends and one that it receives, if all blocks of the call must be alike.
fn blocks(comm: &Communicator, operation: &Operation) -> Option<[Option<Buffer>; 2]> {
    let first = |blocks: &Blocks, counts: bool| counts.then(|| blocks.block(0, comm.size()));
    Some(match operation {
        Operation::Broadcast(it) => [Some(it.buffer.clone()), None],
        Operation::Reduce(it) => [Some(it.input().clone()), None],
        Operation::Gather(it) if it.receive.is_even() => {
            [it.send.clone(), first(&it.receive, it.root.is_caller(comm))]
        }
        Operation::Scatter(it) if it.send.is_even() => {
            [first(&it.send, it.root.is_caller(comm)), it.receive.clone()]
        }
        Operation::AllGather(it) if it.receive.is_even() => {
            [it.send.clone(), first(&it.receive, true)]
        }
        Operation::AllToAll(it) if it.is_even() => {
            [first(it.outgoing(), true), first(&it.receive, true)]
        }
        _ => return None,
    })
}
