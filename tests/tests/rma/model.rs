//! Random epochs against a serial model.
//!
//! Every rank draws the same program from the seed, applies all of it to the model and performs
//! its own share. In each epoch a target's cells are cut into zones, each used in one of the
//! ways whose outcome the standard fixes.

use std::ops::Range;

use fastrand::Rng;
use transom_comm::{Communicator, Rank};
use transom_datatype::{Buffer, Builtin, Datatype, Order};
use transom_rma::LockMode;

use crate::fixture::{CELL, Cells, KINDS, Kind, typed};
use crate::on_both_routes;

const EPOCHS: usize = 15;
const COMMUTATIVE: [Builtin; 6] =
    [Builtin::Sum, Builtin::Prod, Builtin::Max, Builtin::Min, Builtin::Bxor, Builtin::Bor];

/// `count` items of a datatype from cell `first` on, and the cells that this amounts to.
struct Shape {
    first: usize,
    count: usize,
    datatype: Datatype,
    cells: Vec<usize>,
}

/// A random shape of `len` cells within `zone`.
fn shape(rng: &mut Rng, len: usize, zone: Range<usize>) -> Shape {
    let divisors: Vec<usize> = (1..=len).filter(|block| len.is_multiple_of(*block)).collect();
    let block = rng.choice(divisors).unwrap();
    let blocks = len / block;
    let pitch = rng.usize(block..=zone.len() / blocks);
    let start = zone.start + rng.usize(..=zone.len() - blocks * pitch);
    let mut starts: Vec<usize> = (0..blocks).map(|index| start + index * pitch).collect();
    let (mut first, mut count) = (start, 1);
    let datatype = match rng.u8(..6) {
        0 => {
            return Shape {
                first,
                count: len,
                datatype: CELL.clone(),
                cells: (start..start + len).collect(),
            };
        }
        1 => CELL.vector(blocks, block, pitch as isize),
        2 => {
            starts.reverse();
            first = starts[0];
            CELL.vector(blocks, block, -(pitch as isize))
        }
        3 => {
            rng.shuffle(&mut starts);
            first = zone.start;
            CELL.indexed_block(
                block,
                &starts.iter().map(|at| (at - first) as isize).collect::<Vec<_>>(),
            )
        }
        4 => {
            let column = rng.usize(..=pitch - block);
            starts.iter_mut().for_each(|at| *at += column);
            CELL.subarray(&[blocks, pitch], &[blocks, block], &[0, column], Order::C)
        }
        _ => {
            count = blocks;
            CELL.contiguous(block).and_then(|run| run.resized(0, 4 * pitch as isize))
        }
    };
    let cells = starts.iter().flat_map(|&at| at..at + block).collect();
    Shape { first, count, datatype: datatype.unwrap(), cells }
}

/// Memory at an origin, of which a shape is used.
struct Local {
    memory: Vec<u32>,
    shape: Shape,
}

impl Local {
    fn new(rng: &mut Rng, len: usize) -> Local {
        let memory: Vec<u32> =
            (0..2 * len).map(|_| if rng.bool() { rng.u32(..) } else { rng.u32(..3) }).collect();
        Local { shape: shape(rng, len, 0..memory.len()), memory }
    }

    fn buffer(&mut self) -> Buffer {
        typed(&mut self.memory, self.shape.first, self.shape.count, &self.shape.datatype)
    }

    fn value(&self, index: usize) -> u32 {
        self.memory[self.shape.cells[index]]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Call {
    Put,
    Get,
    Accumulate(Builtin),
    Fetch(Builtin),
    CompareAndSwap,
}

struct Operation {
    origin: Rank,
    target: Rank,
    call: Call,
    shape: Shape,
    operand: Local,
    comparand: Local,
    result: Local,
    /// What `result.memory` must become, unless other origins have a say.
    expected: Option<Vec<u32>>,
    then_flush: bool,
}

fn combine(op: Builtin, operand: u32, cell: u32) -> u32 {
    match op {
        Builtin::Sum => operand.wrapping_add(cell),
        Builtin::Prod => operand.wrapping_mul(cell),
        Builtin::Max => operand.max(cell),
        Builtin::Min => operand.min(cell),
        Builtin::Bxor => operand ^ cell,
        Builtin::Bor => operand | cell,
        Builtin::Replace => operand,
        Builtin::NoOp => cell,
        _ => unreachable!(),
    }
}

/// Draws one operation and applies it to the target's `model`.
fn draw(
    rng: &mut Rng,
    model: &mut [u32],
    zone: Range<usize>,
    [origin, target]: [Rank; 2],
    call: Call,
) -> Operation {
    let len = if call == Call::CompareAndSwap || rng.u8(..4) == 0 {
        1
    } else {
        rng.usize(1..=zone.len())
    };
    let mut shape = shape(rng, len, zone);
    let [operand, mut comparand, result] = [len, 1, len].map(|len| Local::new(rng, len));
    if call == Call::CompareAndSwap {
        shape =
            Shape { first: shape.cells[0], count: 1, datatype: CELL.clone(), cells: shape.cells };
        comparand
            .memory
            .fill(model[shape.first] + u32::from(rng.bool() && model[shape.first] < u32::MAX));
    }
    let mut expected = result.memory.clone();
    for (index, &cell) in shape.cells.iter().enumerate() {
        if !matches!(call, Call::Put | Call::Accumulate(_)) {
            expected[result.shape.cells[index]] = model[cell];
        }
        model[cell] = match call {
            Call::Put => operand.value(index),
            Call::Accumulate(op) | Call::Fetch(op) => {
                combine(op, operand.value(index), model[cell])
            }
            Call::CompareAndSwap if model[cell] == comparand.value(0) => operand.value(0),
            Call::Get | Call::CompareAndSwap => model[cell],
        };
    }
    Operation {
        origin,
        target,
        call,
        shape,
        operand,
        comparand,
        result,
        expected: Some(expected),
        then_flush: false,
    }
}

fn draw_zone(
    rng: &mut Rng,
    model: &mut [u32],
    zone: Range<usize>,
    target: Rank,
    ranks: usize,
    passive: bool,
) -> Vec<Operation> {
    let (owner, op, usage) = (rng.usize(..ranks), rng.choice(COMMUTATIVE).unwrap(), rng.u8(..4));
    let calls = if usage == 0 && !passive { 1 } else { rng.usize(1..6) };
    let one = |_| {
        let any_op = rng
            .choice(COMMUTATIVE.into_iter().chain([Builtin::Replace]).collect::<Vec<_>>())
            .unwrap();
        let atomic = [
            Call::Accumulate(any_op),
            Call::Fetch(any_op),
            Call::Fetch(Builtin::NoOp),
            Call::CompareAndSwap,
        ];
        let (origin, call) = match usage {
            // One origin, with flushes between its calls.
            0 => (owner, rng.choice([Call::Put, Call::Put, Call::Get, atomic[0]]).unwrap()),
            // One origin, whose accumulates are ordered without any.
            1 => (owner, rng.choice(atomic).unwrap()),
            2 => (rng.usize(..ranks), rng.choice([Call::Accumulate(op), Call::Fetch(op)]).unwrap()),
            _ => (rng.usize(..ranks), Call::Get),
        };
        let mut operation = draw(rng, model, zone.clone(), [origin, target], call);
        operation.then_flush = usage == 0 && passive;
        operation.expected.take_if(|_| usage == 2);
        operation
    };
    (0..calls).map(one).collect()
}

fn perform(cells: &Cells, operation: &mut Operation) {
    let Operation { shape, operand, comparand, result, .. } = operation;
    let target = cells.target(operation.target, shape.first, shape.count, &shape.datatype);
    let (source, result) = (operand.buffer(), result.buffer());
    match operation.call {
        Call::Put => cells.put(&source, target),
        Call::Get => cells.get(&result, target),
        Call::Accumulate(op) => cells.accumulate(&source, target, op),
        Call::Fetch(op) => cells.get_accumulate(&source, &result, target, op),
        Call::CompareAndSwap => {
            cells.compare_and_swap(&source, &comparand.buffer(), &result, target)
        }
    }
    .unwrap();
    if operation.then_flush {
        cells.flush(operation.target).unwrap();
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Fence,
    Pscw,
    Lock(LockMode),
    LockAll,
}

fn run_epoch(cells: &Cells, mode: Mode, program: &mut [Operation]) {
    let me = cells.rank();
    let meets =
        |origin, target| program.iter().any(|call| (call.origin, call.target) == (origin, target));
    let origins: Vec<Rank> = (0..cells.size()).filter(|&origin| meets(origin, me)).collect();
    let targets: Vec<Rank> = (0..cells.size()).filter(|&target| meets(me, target)).collect();
    let mut perform_on = |target: Option<Rank>| {
        let mine = program
            .iter_mut()
            .filter(|call| call.origin == me && target.is_none_or(|rank| rank == call.target));
        mine.for_each(|operation| perform(cells, operation));
    };
    match mode {
        Mode::Fence => {
            cells.fence(true).unwrap();
            perform_on(None);
            cells.fence(false).unwrap();
        }
        Mode::Pscw => {
            cells.post(&origins).and_then(|()| cells.start(&targets)).unwrap();
            perform_on(None);
            cells.complete().and_then(|()| cells.wait()).unwrap();
        }
        Mode::Lock(lock) => targets.iter().for_each(|&target| {
            cells.lock(target, lock, true).unwrap();
            perform_on(Some(target));
            cells.unlock(target).unwrap();
        }),
        Mode::LockAll => {
            cells.lock_all(true).unwrap();
            perform_on(None);
            cells.unlock_all().unwrap();
        }
    }
}

fn check(world: &Communicator, kind: Kind, seed: u64, most_cells: usize, epochs: usize) {
    let (rng, ranks) = (&mut Rng::with_seed(seed), world.size());
    let mut lens: Vec<usize> = (0..ranks).map(|_| rng.usize(most_cells / 2..most_cells)).collect();
    if ranks > 2 {
        lens[rng.usize(..ranks)] = 0;
    }
    let mut models: Vec<Vec<u32>> = lens.iter().map(|&len| vec![0; len]).collect();
    let cells = Cells::new(world, kind, lens[world.rank()]);
    for epoch in 0..epochs {
        let modes = [
            Mode::Fence,
            Mode::Pscw,
            Mode::Lock(LockMode::Shared),
            Mode::Lock(LockMode::Exclusive),
            Mode::LockAll,
        ];
        let mode = rng.choice(modes).unwrap();
        let passive = !matches!(mode, Mode::Fence | Mode::Pscw);
        let mut zones = Vec::new();
        for (target, model) in models.iter_mut().enumerate() {
            let mut start = 0;
            while start < model.len() {
                let end = model.len().min(start + rng.usize(1..most_cells * 2 / 3));
                zones.push(draw_zone(rng, model, start..end, target, ranks, passive));
                start = end;
            }
        }
        rng.shuffle(&mut zones);
        let mut program: Vec<Operation> = zones.into_iter().flatten().collect();
        run_epoch(&cells, mode, &mut program);

        let context = format!("{kind:?}, seed {seed}, epoch {epoch}, {mode:?}");
        for operation in program.iter().filter(|operation| operation.origin == world.rank()) {
            let right = operation
                .expected
                .as_ref()
                .is_none_or(|expected| *expected == operation.result.memory);
            assert!(
                right,
                "{context}: wrong result of {:?} on rank {}",
                operation.call, operation.target
            );
        }
        if passive {
            world.synchronize().unwrap();
        }
        let wrong = cells
            .snapshot()
            .iter()
            .zip(&models[world.rank()])
            .position(|(cell, model)| cell != model);
        assert_eq!(wrong, None, "{context}: a cell differs from the model");
        world.synchronize().unwrap();
    }
    cells.free();
}

#[test]
fn random_epochs_agree_with_a_serial_model() {
    for ranks in 2..=8 {
        on_both_routes(ranks, |world| {
            for (index, kind) in KINDS.into_iter().enumerate() {
                check(world, kind, (100 * ranks + index) as u64, 200, EPOCHS);
            }
        });
    }
}

#[test]
fn so_do_operations_that_fill_many_slots() {
    on_both_routes(3, |world| {
        for (index, kind) in
            [Kind::Allocated, Kind::Private, Kind::Fragments].into_iter().enumerate()
        {
            check(world, kind, index as u64, 100_000, 6);
        }
    });
}

#[test]
fn so_do_windows_across_hosts() {
    transom_tests::across_hosts(6, |world, _| {
        for (index, kind) in KINDS.into_iter().filter(|&kind| kind != Kind::Shared).enumerate() {
            check(world, kind, index as u64, 200, EPOCHS);
            check(world, kind, index as u64, 100_000, 3);
        }
    });
}
