//! Under `--check`: whether the ranks of a blocking collective agree on the types of its data.
//!
//! Each rank tells the next one its signature. If any two differ, then so do two neighbours.

use transom_datatype::Buffer;

use super::arguments::Blocks;
use super::operation::Operation;
use super::steps::Steps;
use crate::check::{Signature, Site, error};
use crate::exchange::Exchange;
use crate::{Communicator, Result};

const HEADLINE: &str = "the types in a collective call do not match";

/// Runs `operation`, and compares signatures if it succeeds.
#[cold]
pub(super) fn run_checked(steps: &Steps<'_>, operation: &Operation) -> Result<()> {
    let comm = steps.comm();
    let Some([sent, received]) = (!comm.is_inter()).then(|| blocks(comm, operation)).flatten()
    else {
        return steps.run(operation);
    };
    let [sent, received] = [sent, received].map(|block| block.as_ref().map(Signature::of));
    let own = sent.or(received).unwrap_or_default();
    let (me, size) = (comm.rank(), comm.size());
    let (next, previous) = ((me + 1) % size, (me + size - 1) % size);
    let exchange = Exchange::with_members(comm, steps.sequence()).aside().aside();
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
