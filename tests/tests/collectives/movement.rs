//! Collectives that move data, against what each rank must end up with.

use transom_comm::{Blocks, Communicator, Process, Root};
use transom_launch::Ranks;

use crate::trial::{Trial, UNTOUCHED, Words, mix};
use crate::{on_ranks, run};

/// A block for each peer, in one buffer or in many.
struct Row(Vec<Words>, bool);

impl Row {
    fn new(blocks: &[Vec<u64>], is_even: bool, stride: usize) -> Row {
        let blocks = if is_even { &[blocks.concat()] } else { blocks };
        Row(blocks.iter().map(|block| Words::new(block, stride)).collect(), is_even)
    }

    /// Room for `expected`, of which only block `kept` is there already.
    fn blank(expected: &[Vec<u64>], kept: Option<usize>, is_even: bool, stride: usize) -> Row {
        let mut blocks = expected.to_vec();
        for (_, block) in blocks.iter_mut().enumerate().filter(|(index, _)| Some(*index) != kept) {
            block.fill(UNTOUCHED);
        }
        Row::new(&blocks, is_even, stride)
    }

    fn blocks(&self) -> Blocks {
        if self.1 {
            Blocks::Even(self.0[0].buffer())
        } else {
            Blocks::Varying(self.0.iter().map(Words::buffer).collect())
        }
    }

    fn values(&self) -> Vec<u64> {
        self.0.iter().flat_map(Words::values).collect()
    }
}

/// What `from` has for `to`. Its length is symmetric, and a third of the varying ones are empty.
fn block(trial: &Trial, is_even: bool, from: Process, to: Process) -> Vec<u64> {
    let thirds = mix(trial.seed, (from.index() + to.index()) as u64) % 3;
    let count = if is_even { trial.count } else { trial.count * thirds as usize / 2 };
    trial.words(from, to.index(), count)
}

fn broadcast(trial: &mut Trial) {
    let (source, root) = trial.root();
    let expected = trial.words(source, 0, trial.count);
    let stride = trial.stride();
    let is_source = source == trial.me();
    let words =
        if is_source { Words::new(&expected, stride) } else { Words::blank(trial.count, stride) };
    trial.perform(trial.comm.broadcast(words.buffer(), root).unwrap(), [&words]);
    let untouched = vec![UNTOUCHED; trial.count];
    trial.expect(&words.values(), if root == Root::Elsewhere { &untouched } else { &expected });
}

fn gather(trial: &mut Trial) {
    let (comm, is_even, to_all) = (trial.comm, trial.rng.bool(), trial.rng.bool());
    let (target, root) = trial.root();
    let receives = to_all || target == trial.me();
    let in_place = trial.in_place && receives;
    let sources = if receives { trial.peers() } else { Vec::new() };
    let expected: Vec<_> =
        sources.iter().map(|&from| block(trial, is_even, from, target)).collect();
    let own = Words::new(&block(trial, is_even, trial.me(), target), trial.stride());
    let row = Row::blank(&expected, in_place.then(|| comm.rank()), is_even, trial.stride());
    let send = (!in_place).then(|| own.buffer());
    let plan = if to_all {
        comm.all_gather(send, row.blocks())
    } else {
        comm.gather(send, row.blocks(), root)
    };
    trial.perform(plan.unwrap(), &row.0);
    trial.expect(&row.values(), &expected.concat());
}

fn scatter(trial: &mut Trial) {
    let (is_even, (source, root)) = (trial.rng.bool(), trial.root());
    let targets = if source == trial.me() { trial.peers() } else { Vec::new() };
    let blocks: Vec<_> = targets.iter().map(|&to| block(trial, is_even, source, to)).collect();
    let row = Row::new(&blocks, is_even, trial.stride());
    let expected = block(trial, is_even, source, trial.me());
    let own = Words::blank(expected.len(), trial.stride());
    let in_place = trial.in_place && source == trial.me();
    let plan = trial.comm.scatter(row.blocks(), (!in_place).then(|| own.buffer()), root);
    trial.perform(plan.unwrap(), [&own]);
    trial.expect(&row.values(), &blocks.concat());
    if root.serves_caller() && !in_place {
        trial.expect(&own.values(), &expected);
    }
}

fn all_to_all(trial: &mut Trial) {
    let (is_even, me, peers) = (trial.rng.bool(), trial.me(), trial.peers());
    let outgoing: Vec<_> = peers.iter().map(|&to| block(trial, is_even, me, to)).collect();
    let expected: Vec<_> = peers.iter().map(|&from| block(trial, is_even, from, me)).collect();
    let sent = Row::new(&outgoing, is_even, trial.stride());
    let blank = Row::blank(&expected, None, is_even, trial.stride());
    let (send, row) = if trial.in_place { (None, &sent) } else { (Some(sent.blocks()), &blank) };
    trial.perform(trial.comm.all_to_all(send, row.blocks()).unwrap(), &row.0);
    trial.expect(&row.values(), &expected.concat());
}

fn any_movement(trial: &mut Trial) {
    [broadcast, gather, gather, scatter, all_to_all][trial.rng.usize(..5)](trial)
}

#[test]
fn every_block_reaches_its_place() {
    on_ranks(&[1, 2, 3, 4, 7, 10], |world| Trial::many(world, 400, any_movement));
}

#[test]
fn blocks_reach_their_places_without_single_copy() {
    run(Ranks::new(5).env("TRANSOM_SINGLE_COPY", "0"), |world| {
        Trial::many(world, 150, any_movement)
    });
}

#[test]
fn nobody_leaves_a_barrier_before_all_have_come() {
    let check = |comm: &Communicator, world: &Communicator| {
        for late in 0..world.size() {
            let early = (world.rank() != late).then(|| comm.barrier().start());
            for _ in 0..3 {
                world.synchronize().unwrap();
            }
            let waits_for_late = comm.peers().contains(Process::new(late));
            assert!(!(waits_for_late && early.as_ref().is_some_and(|early| early.is_complete())));
            world.synchronize().unwrap();
            early.unwrap_or_else(|| comm.barrier().start()).wait().unwrap();
        }
    };
    on_ranks(&[2, 5, 8], |world| {
        check(&world.duplicate().unwrap(), world);
        check(&crate::bisect(world, world.size() / 2), world);
    });
}

#[test]
fn nonblocking_collectives_overlap_and_finish_in_any_order() {
    on_ranks(&[5], |world| {
        let count = |index: usize| 1 << (index % 16);
        let own = |index: usize| if index % 5 == world.rank() { index as u64 } else { UNTOUCHED };
        let words: Vec<_> =
            (0..60).map(|index| Words::new(&vec![own(index); count(index)], 1)).collect();
        let start = |(index, words): (usize, &Words)| {
            world.synchronize().unwrap();
            world.broadcast(words.buffer(), index % 5).unwrap().start()
        };
        let mut requests: Vec<_> = words.iter().enumerate().map(start).enumerate().collect();
        fastrand::Rng::with_seed(world.rank() as u64).shuffle(&mut requests);
        for (index, request) in requests {
            request.wait().unwrap();
            assert!(words[index].values() == vec![index as u64; count(index)]);
        }
    });
}

#[test]
fn a_rank_with_short_blocks_serves_long_ones_from_another_call() {
    on_ranks(&[3], |world| {
        let me = world.rank();
        for round in 0..30_u64 {
            let count = |peer| if me != 0 && peer != 0 && round % 2 == 1 { 50_000 } else { 2 };
            let sent = [0, 1, 2].map(|to| Words::new(&vec![round + me as u64; count(to)], 1));
            let received = [0, 1, 2].map(|from| Words::blank(count(from), 1));
            let blocks =
                |words: &[Words; 3]| Blocks::Varying(words.iter().map(Words::buffer).collect());
            let request = world.all_to_all(Some(blocks(&sent)), blocks(&received)).unwrap().start();
            let (barrier, token) = (world.start_barrier(), Words::blank(1, 1));
            if me == 0 {
                world.receive(&token.buffer(), Default::default()).unwrap();
            }
            barrier.wait().and_then(|_| request.wait()).unwrap();
            if me == 1 {
                world.send(&token.buffer(), 0, 0, Default::default()).unwrap();
            }
            for (from, words) in received.iter().enumerate() {
                assert!(words.values() == vec![round + from as u64; count(from)]);
            }
        }
    });
}

#[test]
fn values_and_errors_are_shared() {
    use transom_comm::{Error, ErrorClass};
    on_ranks(&[1, 6], |world| {
        let (me, size) = (world.rank(), world.size());
        for _ in 0..4 {
            assert_eq!(world.all_gather_value(me).unwrap(), Vec::from_iter(0..size));
            assert_eq!(world.broadcast_value([me; 3], size - 1).unwrap(), [size - 1; 3]);
            let lists = Vec::from_iter((0..size).map(|rank| vec![rank as u8; rank * 999]));
            assert_eq!(world.all_gather_bytes(&lists[me]).unwrap(), lists);
            assert_eq!(world.agree(Ok(me)), Ok(me));

            let failure = Error::new(ErrorClass::NoSpace, format!("disk {me} is full"));
            let outcome = if me >= size / 2 { Err(failure) } else { Ok(()) };
            let error = world.agree(outcome).unwrap_err();
            assert_eq!(error.class(), ErrorClass::NoSpace);
            assert!(error.to_string().starts_with(&format!("disk {} is full", size / 2)));
        }
    });
}
