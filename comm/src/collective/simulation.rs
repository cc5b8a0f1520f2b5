//! The collectives of a job of 100,000 ranks on 1,000 hosts, all run by one thread.
//!
//! Every rank runs the real algorithm on real data. Only the engine is replaced, by a post that
//! delivers all of a round's messages at its end. `make scale-test` shows the figures.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Waker};

use rustc_hash::FxHashMap;
use transom_datatype::{Buffer, Builtin, Datatype, Op, Primitive};

use super::reduce::Reduce;
use super::{Purpose, Steps};
use crate::{Communicator, Completer, Group, Hosts, Process, Rank, Request, Status};

const RANKS_PER_HOST: usize = 100;

thread_local! {
    static POST: RefCell<Option<Post>> = const { RefCell::new(None) };
    /// What this thread has allocated and not freed.
    static HEAP: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it passes every call on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP.set(HEAP.get() + layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HEAP.set(HEAP.get() - layout.size() as isize);
        // SAFETY: the same.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// A sender and a receiver.
type Pair = [Rank; 2];
/// Its data and its note.
type Message = (Vec<u8>, u32);

#[derive(Default)]
struct Post {
    under_way: Vec<(Pair, Message)>,
    unexpected: FxHashMap<Pair, VecDeque<Message>>,
    posted: FxHashMap<Pair, VecDeque<(Buffer, Completer)>>,
}

fn take_first<T>(queues: &mut FxHashMap<Pair, VecDeque<T>>, pair: Pair) -> Option<T> {
    let first = queues.get_mut(&pair)?.pop_front();
    if queues[&pair].is_empty() {
        queues.remove(&pair);
    }
    first
}

fn store((data, note): Message, buffer: &Buffer) -> Status {
    buffer.unpack(0, &data);
    Status { note, ..Status::of_bytes(data.len()) }
}

/// `None` unless this thread runs a simulation.
pub(super) fn send(pair: Pair, buffer: &Buffer, note: u32) -> Option<Request> {
    POST.with_borrow_mut(|post| {
        let (post, mut data) = (post.as_mut()?, vec![0; buffer.len()]);
        buffer.pack(0, &mut data);
        post.under_way.push((pair, (data, note)));
        Some(Request::from(None))
    })
}

pub(super) fn receive(pair: Pair, buffer: &Buffer) -> Option<Request> {
    POST.with_borrow_mut(|post| {
        let post = post.as_mut()?;
        if let Some(message) = take_first(&mut post.unexpected, pair) {
            return Some(Request::done(Ok(store(message, buffer))));
        }
        let (request, completer) = Request::manual();
        post.posted.entry(pair).or_default().push_back((buffer.clone(), completer));
        Some(request)
    })
}

#[derive(Debug, Default)]
struct Cost {
    rounds: usize,
    messages: usize,
    between_hosts: usize,
    /// The most that one rank sends and receives, and its most peers on other hosts.
    busiest: usize,
    far_peers: usize,
    /// For each rank, at the fullest, with the post's own.
    bytes: usize,
}

/// Runs `call` on every rank to its end.
fn simulate(world: &[Communicator], call: impl AsyncFn(Steps<'static>)) -> Cost {
    POST.set(Some(Post::default()));
    let (mut cost, mut handled) = (Cost::default(), vec![0; world.len()]);
    let (mut far_pairs, before) = (Vec::with_capacity(4 * world.len()), HEAP.get());
    let begin = |comm| Some(Box::pin(call(Steps::blocking(comm, Purpose::Program).nonblocking())));
    let mut ranks: Vec<Option<Pin<Box<_>>>> = world.iter().map(begin).collect();
    let mut woken = Vec::from_iter(0..world.len());
    loop {
        for rank in woken.drain(..) {
            let context = &mut Context::from_waker(Waker::noop());
            ranks[rank].take_if(|future| future.as_mut().poll(context).is_ready());
        }
        cost.bytes = cost.bytes.max((HEAP.get() - before).max(0) as usize / world.len());
        let mut post = POST.take().expect("set above");
        if post.under_way.is_empty() {
            assert!(ranks.iter().all(Option::is_none) && post.unexpected.is_empty());
            break;
        }
        (cost.rounds, cost.messages) = (cost.rounds + 1, cost.messages + post.under_way.len());
        for (pair @ [from, to], message) in std::mem::take(&mut post.under_way) {
            pair.into_iter().for_each(|rank| handled[rank] += 1);
            if from / RANKS_PER_HOST != to / RANKS_PER_HOST {
                cost.between_hosts += 1;
                far_pairs.extend([[from, to], [to, from]]);
            }
            match take_first(&mut post.posted, pair) {
                Some((buffer, completer)) => completer.complete(Ok(store(message, &buffer))),
                None => post.unexpected.entry(pair).or_default().push_back(message),
            }
            woken.push(to);
        }
        POST.set(Some(post));
    }
    far_pairs.sort_unstable();
    far_pairs.dedup();
    cost.far_peers = far_pairs.chunk_by(|a, b| a[0] == b[0]).map(<[_]>::len).max().unwrap_or(0);
    Cost { busiest: handled.into_iter().max().unwrap_or(0), ..cost }
}

async fn sum(steps: Steps<'static>) {
    let (mut value, size) = (steps.comm().rank() as u64, steps.comm().size() as u64);
    // SAFETY: a local that the operation alone uses.
    let buffer =
        unsafe { Buffer::new(&raw mut value as usize, 1, Datatype::of(Primitive::Uint64)) };
    steps
        .perform(&Reduce::for_all(None, buffer, &Op::Builtin(Builtin::Sum)).unwrap())
        .await
        .unwrap();
    assert_eq!(value, size * (size - 1) / 2);
}

#[test]
fn collectives_cost_each_rank_the_logarithm_of_the_job() {
    crate::init().unwrap();
    for hosts in [10, 1000] {
        let size = hosts * RANKS_PER_HOST;
        let (group, mut world) = (Group::from_processes((0..size).map(Process::new)), Vec::new());
        for first in (0..size).step_by(RANKS_PER_HOST) {
            let seen =
                Arc::new(Hosts::seen_from(first, size, |rank| (rank / RANKS_PER_HOST) as u64));
            let join = |rank| Communicator::simulated(rank, group.clone(), seen.clone());
            world.extend((first..first + RANKS_PER_HOST).map(join));
        }
        let barrier = simulate(&world, async |steps| steps.barrier().await.unwrap());
        let broadcast = simulate(&world, async |steps| {
            let rank = steps.comm().rank();
            assert_eq!(steps.broadcast_value(rank, 777).await.unwrap(), 777);
        });
        let depth = size.next_power_of_two().ilog2() as usize;
        let allreduce = simulate(&world, sum);
        for (name, cost) in
            [("barrier", barrier), ("broadcast", broadcast), ("allreduce", allreduce)]
        {
            println!("{name} of {size} ranks: {cost:?}");
            assert!(cost.rounds <= 2 * depth + 2 && cost.far_peers <= 2 * depth + 2);
            assert!(
                cost.messages <= 3 * size + hosts * depth && cost.between_hosts <= hosts * depth
            );
            assert!(cost.busiest <= 2 * (RANKS_PER_HOST + depth + 2) && cost.bytes <= 8 << 10);
        }
    }
}
