//! `transom bench rma`: each one-sided operation by size, kind of window and mode, on two ranks.

use transom::op::Sum;
use transom::window::{Epoch, Flavor, LockMode, Passive, Place};
use transom::{Communicator, Window};

use crate::floors::{atomic_add, cache_line_hop, memcpy_4mib};
use crate::measure::{Case, ROUNDS, Row, heading, megabytes_per_second, nanoseconds, size_text};
use crate::{Result, halo, job};

const WORD: usize = size_of::<u64>();
const MOST_BYTES: usize = 4 << 20;

pub fn run() -> Result<Vec<Row>> {
    let usual = job::run(2, &[], |world| {
        let (mut dynamic, zeros) = (Window::dynamic(world)?, vec![0; MOST_BYTES / WORD]);
        let region = world.broadcast_value(dynamic.attach_zeroed(zeros.len())?, 1)?;
        let (mut allocated, mut private) =
            (Window::allocate(world, zeros.len())?, Window::from_vec(world, zeros)?);
        let rows = [
            Subject::new(world, "allocated", &mut allocated, 0.into()).all_rows()?,
            Subject::new(world, "private", &mut private, 0.into()).all_rows()?,
            Subject::new(world, "dynamic", &mut dynamic, region.into()).all_rows()?,
            halo::rows(world)?,
        ];
        [allocated, private, dynamic].into_iter().try_for_each(Window::free)?;
        Ok(rows.concat())
    })?;
    let confined = job::run(2, &[("TRANSOM_SINGLE_COPY", "0")], |world| {
        let mut window = Window::from_vec(world, vec![0; MOST_BYTES / WORD])?;
        let rows = Subject::new(world, "served", &mut window, 0.into()).all_rows()?;
        Ok(window.free().map(|()| rows)?)
    })?;
    Ok([usual, confined].concat())
}

pub fn main_rows(world: &Communicator) -> Result<Vec<Row>> {
    let mut window = Window::allocate(world, MOST_BYTES / WORD)?;
    let mut subject = Subject::new(world, "allocated", &mut window, 0.into());
    let rows = vec![
        subject.put(WORD)?,
        subject.fetch_and_add()?,
        subject.put(MOST_BYTES)?,
        subject.empty_fence()?,
    ];
    window.free()?;
    Ok([rows, halo::rows(world)?].concat())
}

/// A window, and the place in it that operations aim at.
struct Subject<'a> {
    world: &'a Communicator,
    kind: &'static str,
    window: &'a mut Window<u64>,
    at: Place<'static, u64>,
}

impl<'a> Subject<'a> {
    fn new(
        world: &'a Communicator,
        kind: &'static str,
        window: &'a mut Window<u64>,
        at: Place<'static, u64>,
    ) -> Self {
        heading(match kind {
            "served" => "Private windows without single copy, 2 ranks",
            "private" => "Windows on private memory, 2 ranks",
            "dynamic" => "Dynamic windows on shared memory, 2 ranks",
            _ => "Allocated windows, 2 ranks",
        });
        Subject { world, kind, window, at }
    }

    fn all_rows(&mut self) -> Result<Vec<Row>> {
        let (at, other, mut rows) = (self.at, 1 - self.world.rank(), Vec::new());
        for bytes in [WORD, 1 << 10, 64 << 10, MOST_BYTES] {
            let mut data = vec![1; bytes / WORD];
            rows.extend([
                self.put(bytes)?,
                self.flushed("get", bytes, None, |epoch| epoch.get(&mut data, 1, at))?,
                self.flushed("accumulate", bytes, None, |epoch| {
                    epoch.accumulate(&data, 1, at, Sum)
                })?,
            ]);
        }
        rows.extend([
            self.fetch_and_add()?,
            self.flushed("compare-and-swap", WORD, None, |epoch| {
                epoch.compare_and_swap(0, 0, 1, at).map(drop)
            })?,
            self.empty_fence()?,
        ]);
        // Only rank 1 has the dynamic window's region.
        let target = (other == 1).then_some(1);
        rows.extend([
            self.epochs("put between fences", |window| {
                window.fence(|epoch| epoch.put(&1, target, at))
            })?,
            self.epochs("put with post and start", |window| {
                window.exchange(&[other], |epoch| epoch.put(&1, target, at))
            })?,
        ]);
        for (work, mode) in [("shared", LockMode::Shared), ("exclusive", LockMode::Exclusive)] {
            rows.push(self.epochs(&format!("put under its own {work} lock"), |window| {
                target.map_or(Ok(()), |target| {
                    window.lock(target, mode, |epoch| epoch.put(&1, target, at))
                })
            })?);
        }
        Ok(rows)
    }

    fn put(&mut self, bytes: usize) -> Result<Row> {
        let (data, at) = (vec![1; bytes / WORD], self.at);
        let target = [(WORD, 3.0), (MOST_BYTES, 0.95)].into_iter().find(|target| target.0 == bytes);
        self.flushed("put", bytes, target.map(|target| target.1), |epoch| epoch.put(&data, 1, at))
    }

    fn fetch_and_add(&mut self) -> Result<Row> {
        let at = self.at;
        self.flushed("fetch-and-add", WORD, Some(4.0), |epoch| {
            epoch.fetch_and_op(1, 1, at, Sum).map(drop)
        })
    }

    /// A closure's epoch is two fences.
    fn empty_fence(&mut self) -> Result<Row> {
        let case = Case::time(
            format!("{}: empty fence", self.kind),
            "cache_line_hop",
            self.target(Some(1.5)),
        );
        case.compare(ROUNDS, cache_line_hop, || {
            Ok(nanoseconds(10_000, || self.window.fence(|_| Ok(())))? / 2.0)
        })
    }

    fn epochs(
        &mut self,
        work: &str,
        mut epoch: impl FnMut(&mut Window<u64>) -> transom::Result<()>,
    ) -> Result<Row> {
        let case = Case::time(format!("{}: {work}", self.kind), "cache_line_hop", None);
        case.compare(ROUNDS, cache_line_hop, || {
            let time = nanoseconds(5_000, || epoch(self.window))?;
            Ok(self.world.barrier().map(|()| time)?)
        })
    }

    /// Rank 0 repeats `operation` and a flush under one lock on rank 1, which waits in a barrier.
    fn flushed(
        &mut self,
        name: &str,
        bytes: usize,
        target: Option<f64>,
        mut operation: impl FnMut(&Epoch<u64, Passive>) -> transom::Result<()>,
    ) -> Result<Row> {
        let work = format!("{}: {} {name} and flush", self.kind, size_text(bytes));
        let target = self.target(target);
        let quick_calls = if self.window.flavor() == Flavor::Create { 2_000 } else { 200_000 };
        let calls = (40 * MOST_BYTES / bytes).min(quick_calls);
        let mut time = || {
            let mut time = 1.0;
            if self.world.rank() == 0 {
                time = self.window.lock(1, LockMode::Shared, |epoch| {
                    nanoseconds(calls, || operation(epoch).and_then(|()| epoch.flush(1)))
                })?;
            }
            Ok(self.world.barrier().map(|()| time)?)
        };
        match bytes {
            ..=1024 => Case::time(work, "atomic_add", target).compare(ROUNDS, atomic_add, time),
            _ => Case::rate(work, "memcpy_4MiB", target)
                .compare(ROUNDS, memcpy_4mib, || Ok(megabytes_per_second(bytes, time()?))),
        }
    }

    /// Targets are set for allocated windows.
    fn target(&self, ratio: Option<f64>) -> Option<f64> {
        ratio.filter(|_| self.window.flavor() == Flavor::Allocate)
    }
}
