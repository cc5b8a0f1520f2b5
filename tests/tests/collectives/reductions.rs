//! Reductions against a serial evaluation of the tree that defines them.

use std::sync::Arc;

use transom_comm::{Process, Root};
use transom_datatype::{Buffer, Builtin, Op, Primitive, UserOp};

use crate::on_ranks;
use crate::trial::{Trial, UNTOUCHED, Words, mix};

/// Neither commutative nor associative, so any other tree gives other results.
struct Mix;

impl UserOp for Mix {
    fn apply(&self, input: &Buffer, inout: &Buffer) {
        let word = |buffer: &Buffer, index: usize| {
            std::ptr::with_exposed_provenance_mut::<u64>(
                buffer.elements(index..index + 1).address(),
            )
        };
        assert!(input.count() == inout.count() && input.datatype().is(inout.datatype()));
        for index in 0..inout.count() {
            // SAFETY: both buffers hold this word.
            unsafe { *word(inout, index) = mix(*word(input, index), *word(inout, index)) };
        }
    }

    fn is_commutative(&self) -> bool {
        false
    }
}

fn add_floats(left: u64, right: u64) -> u64 {
    (f64::from_bits(left) + f64::from_bits(right)).to_bits()
}

/// Joins neighbours until one is left.
fn model(mut operands: Vec<Vec<u64>>, op: fn(u64, u64) -> u64) -> Vec<u64> {
    while operands.len() > 1 {
        let join = |pair: &[Vec<u64>]| match pair {
            [left, right] => {
                left.iter().zip(right).map(|(&left, &right)| op(left, right)).collect()
            }
            _ => pair[0].clone(),
        };
        operands = operands.chunks(2).map(join).collect();
    }
    operands.remove(0)
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Reduce,
    All,
    Scatter,
    ScatterBlock,
    Scan,
    ExclusiveScan,
}

fn reduce(trial: &mut Trial, kind: Kind) {
    let (comm, is_float) = (trial.comm, trial.rng.bool());
    let (me, size) = (comm.rank(), comm.size());
    let (op, function, primitive): (_, fn(u64, u64) -> u64, _) = match is_float {
        true => (Op::Builtin(Builtin::Sum), add_floats, Primitive::Double),
        false => (Op::User(Arc::new(Mix)), mix, Primitive::Uint64),
    };
    let multiple = size * if comm.is_inter() { comm.peers().size() } else { 1 };
    let count = match kind {
        Kind::ScatterBlock => trial.count.next_multiple_of(multiple),
        _ => trial.count,
    };
    let mut cutter = trial.rng.fork();
    let mut cuts: Vec<_> = (1..size).map(|_| cutter.usize(..=count)).chain([0, count]).collect();
    cuts.sort();
    let counts: Vec<_> = cuts.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let (stride, (target, root)) = (trial.stride(), trial.root());

    let float = |word: u64| ((word >> 20) as f64 * 0.3_f64.powi((word % 30) as i32)).to_bits();
    let operand = |process: &Process| -> Vec<u64> {
        let words = trial.words(*process, 0, count);
        if is_float { words.into_iter().map(float).collect() } else { words }
    };
    let total =
        |ranks: usize| model(trial.peers()[..ranks].iter().map(operand).collect(), function);
    let all = comm.peers().size();
    let expected = match kind {
        Kind::Reduce if target != trial.me() => Vec::new(),
        Kind::Reduce | Kind::All => total(all),
        Kind::Scatter => total(all)[cuts[me]..cuts[me + 1]].to_vec(),
        Kind::ScatterBlock => total(all)[me * count / size..][..count / size].to_vec(),
        Kind::Scan => total(me + 1),
        Kind::ExclusiveScan if me == 0 && trial.in_place => operand(&trial.me()),
        Kind::ExclusiveScan if me == 0 => vec![UNTOUCHED; count],
        Kind::ExclusiveScan => total(me),
    };

    let own = operand(&trial.me());
    let (input, blank) = (Words::new(&own, stride), Words::blank(expected.len(), stride));
    let in_place = trial.in_place && (kind != Kind::Reduce || root == Root::Rank(me));
    let datatype = Words::datatype(primitive, stride);
    let output = if in_place { &input } else { &blank };
    let (send, receive) =
        ((!in_place).then(|| input.buffer_of(&datatype)), output.buffer_of(&datatype));
    let plan = match kind {
        Kind::Reduce => comm.reduce(send, receive, &op, root),
        Kind::All => comm.all_reduce(send, receive, &op),
        Kind::Scatter => comm.reduce_scatter(send, receive, &counts, &op),
        Kind::ScatterBlock => comm.reduce_scatter_block(send, receive, &op),
        Kind::Scan => comm.scan(send, receive, &op),
        Kind::ExclusiveScan => comm.exclusive_scan(send, receive, &op),
    };
    trial.perform(plan.unwrap(), [output]);
    trial.expect(&output.values()[..expected.len()], &expected);
    if !in_place {
        trial.expect(&input.values(), &own);
    }
}

fn any_reduction(trial: &mut Trial) {
    use Kind::*;
    let kinds = [Reduce, All, Scatter, ScatterBlock, Scan, ExclusiveScan];
    let kind = kinds[trial.rng.usize(..if trial.comm.is_inter() { 4 } else { 6 })];
    reduce(trial, kind);
}

#[test]
fn every_form_and_size_evaluates_the_same_tree() {
    on_ranks(&[1, 2, 3, 4, 6, 7, 8, 11], |world| Trial::many(world, 300, any_reduction));
}

#[test]
fn large_reductions_take_several_rounds() {
    on_ranks(&[2, 3, 5], |world| {
        Trial::many(world, 24, |trial| {
            trial.count = trial.rng.usize(100_000..300_000);
            any_reduction(trial);
        })
    });
}
