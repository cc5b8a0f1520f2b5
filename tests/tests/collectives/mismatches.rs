//! Ranks that disagree get an error, nobody is left waiting, and the communicator stays usable.

use transom_comm::{Blocks, Communicator, ErrorClass, Plan, Result, Root};
use transom_datatype::{Buffer, Builtin, Op};
use transom_launch::Ranks;

use crate::trial::Words;
use crate::{bisect, busy, on_ranks};

const SUM: Op = Op::Builtin(Builtin::Sum);

/// Makes a wrong call in each way: by messages, on the board and nonblocking. Some rank must
/// report all the `words`, and those `affected` must fail.
fn fails(
    world: &Communicator,
    words: &[&str],
    affected: impl Fn(usize) -> bool,
    call: impl Fn(&Communicator) -> Result<Plan<'_>>,
) {
    let (new, busy) = (world.duplicate().unwrap(), busy(world));
    for (comm, blocks) in [(&new, true), (&busy, true), (&busy, false)] {
        let plan = call(comm).unwrap();
        let outcome = if blocks { plan.run() } else { plan.start().wait().map(drop) };
        assert!(outcome.is_err() || !affected(comm.rank()), "{comm:?} noticed nothing");
        let report = outcome.err().map(|error| error.to_string()).unwrap_or_default();
        let reports = comm.all_gather_bytes(report.as_bytes()).unwrap();
        let reports: Vec<_> =
            reports.iter().map(|report| String::from_utf8_lossy(report)).collect();
        let says_all = |report: &str| words.iter().all(|word| report.contains(word));
        assert!(reports.iter().any(|report| says_all(report)), "{words:?} not in {reports:#?}");
    }
}

#[test]
fn different_roots_are_named() {
    on_ranks(&[2, 5], |world| {
        for count in [1, 100_000] {
            let words = Words::blank(count, 1);
            let expected = ["MPI_Bcast with root 0", "MPI_Bcast with root 1"];
            fails(world, &expected, |_| true, |comm| comm.broadcast(words.buffer(), comm.rank()));
        }
    });
}

#[test]
fn different_collectives_and_operations_are_named() {
    on_ranks(&[2, 4, 7], |world| {
        for count in [1, 100_000] {
            let words = Words::blank(count, 1);
            fails(
                world,
                &["MPI_Bcast", "MPI_Allreduce"],
                |_| true,
                |comm| match comm.rank() {
                    0 => comm.broadcast(words.buffer(), 0),
                    _ => comm.all_reduce(None, words.buffer(), &SUM),
                },
            );
            fails(
                world,
                &["MPI_SUM", "MPI_MAX"],
                |_| true,
                |comm| {
                    let op = if comm.rank() == 1 { Op::Builtin(Builtin::Max) } else { SUM };
                    comm.all_reduce(None, words.buffer(), &op)
                },
            );
        }
    });
}

#[test]
fn different_lengths_reach_everybody_who_depends_on_them() {
    on_ranks(&[2, 6], |world| {
        for (first, rest) in
            [(1, 10), (10, 1), (0, 1), (3, 100_000), (100_000, 100_001), (700_000, 90_000)]
        {
            let words = Words::blank(if world.rank() == 0 { first } else { rest }, 1);
            fails(
                world,
                &["MPI_Bcast", "byte"],
                |rank| rank > 0,
                |comm| comm.broadcast(words.buffer(), 0),
            );
            fails(
                world,
                &["MPI_Allreduce", "byte"],
                |_| true,
                |comm| comm.all_reduce(None, words.buffer(), &SUM),
            );
        }
    });
}

#[test]
fn a_rank_whose_own_counts_disagree_takes_the_others_with_it() {
    on_ranks(&[3, 6], |world| {
        let own = Words::blank(if world.rank() == 1 { 3 } else { 2 }, 1);
        let all = Words::blank(2 * world.size(), 1);
        fails(
            world,
            &["24 bytes", "16"],
            |_| true,
            |comm| comm.all_gather(Some(own.buffer()), Blocks::Even(all.buffer())),
        );
    });
}

#[test]
fn a_long_varying_block_is_truncated_and_a_short_one_passes() {
    on_ranks(&[3], |world| {
        for (sent, class) in [(1, None), (3, Some(ErrorClass::Truncate))] {
            let own = Words::blank(if world.rank() == 2 { sent } else { 2 }, 1);
            let rooms = [(); 3].map(|()| Words::blank(2, 2));
            let blocks = Blocks::Varying(rooms.iter().map(Words::buffer).collect());
            let outcome = world.gather(Some(own.buffer()), blocks, 0).unwrap().run();
            assert_eq!(
                outcome.err().map(|error| error.class()),
                class.filter(|_| world.rank() == 0)
            );
        }
    });
}

#[test]
fn a_skipped_collective_is_found_at_finalize() {
    let job = Ranks::new(3).capture(|| {
        transom_comm::init().unwrap();
        let world = transom_comm::world();
        if world.rank() == 1 {
            world.synchronize().unwrap();
        }
        transom_comm::finalize().unwrap();
    });
    assert!(!job.success());
    let report = job.stdout + &job.stderr;
    assert!(report.contains("MPI_Finalize") && report.contains("MPI_Barrier"), "{report}");
}

#[test]
fn bad_arguments_are_refused_without_taking_a_turn() {
    on_ranks(&[2], |world| {
        let inter = bisect(world, 1);
        let (three, four) = (Words::blank(3, 1), Words::blank(4, 1));
        let class = |plan: Result<Plan<'_>>| plan.err().unwrap().class();
        if world.rank() == 1 {
            assert_eq!(class(world.broadcast(Buffer::empty(), 2)), ErrorClass::Root);
            assert_eq!(class(world.broadcast(Buffer::empty(), Root::Here)), ErrorClass::Root);
            assert_eq!(
                class(world.gather(None, Blocks::Even(four.buffer()), 0)),
                ErrorClass::Buffer
            );
            assert_eq!(
                class(world.all_to_all(None, Blocks::Even(three.buffer()))),
                ErrorClass::Count
            );
            assert_eq!(
                class(world.all_gather(None, Blocks::Varying(Vec::new()))),
                ErrorClass::Count
            );
            assert_eq!(
                class(world.all_reduce(Some(three.buffer()), four.buffer(), &SUM)),
                ErrorClass::Count
            );
            assert_eq!(
                class(world.reduce_scatter(None, four.buffer(), &[1, 2], &SUM)),
                ErrorClass::Count
            );
            assert_eq!(
                class(world.scan(None, four.buffer(), &Builtin::MaxLoc.into())),
                ErrorClass::Op
            );
            assert_eq!(class(inter.all_reduce(None, four.buffer(), &SUM)), ErrorClass::Buffer);
            assert_eq!(
                class(inter.scan(Some(four.buffer()), four.buffer(), &SUM)),
                ErrorClass::Comm
            );
            let nothing = Blocks::Varying(Vec::new());
            assert_eq!(
                class(world.neighbor_all_gather(Buffer::empty(), nothing)),
                ErrorClass::Topology
            );
        }
        assert_eq!(world.all_gather_value(world.rank()).unwrap(), [0, 1]);
        assert_eq!(inter.all_gather_value(world.rank()).unwrap(), [1 - world.rank()]);
    });
}
