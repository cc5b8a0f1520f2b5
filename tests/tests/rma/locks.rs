//! Locks exclude, and nobody starves, with more ranks than cores.

use std::time::Duration;

use transom_datatype::Builtin;
use transom_launch::Ranks;
use transom_rma::LockMode::{self, Exclusive, Shared};

use crate::fixture::{Cells, Kind, buffer};
use crate::run;

/// A lock on one target, or on all.
type Scope = Option<(usize, LockMode)>;

fn locked<R>(cells: &Cells, scope: Scope, body: impl FnOnce() -> R) -> R {
    scope
        .map_or_else(|| cells.lock_all(true), |(target, mode)| cells.lock(target, mode, true))
        .unwrap();
    let result = body();
    scope.map_or_else(|| cells.unlock_all(), |(target, _)| cells.unlock(target)).unwrap();
    result
}

fn read(cells: &Cells, target: usize, cell: usize) -> u32 {
    let mut value = [0];
    cells.get(&buffer(&mut value), cells.cell(target, cell)).unwrap();
    cells.flush(target).unwrap();
    value[0]
}

#[test]
fn writers_exclude_everyone_across_several_words_of_sleepers() {
    const ROUNDS: u32 = 12;
    run(Ranks::new(70), |world| {
        let cells = Cells::new(world, Kind::Allocated, 2);
        for round in 0..ROUNDS as usize {
            let target = round % 2;
            locked(&cells, Some((target, Exclusive)), || {
                let next = read(&cells, target, 0) + 1;
                for cell in 0..2 {
                    cells.put(&buffer(&mut [next]), cells.cell(target, cell)).unwrap();
                    std::thread::yield_now();
                }
            });
            locked(&cells, (world.rank() % 3 > 0).then_some((target, Shared)), || {
                assert_eq!(read(&cells, target, 0), read(&cells, target, 1));
            });
        }
        world.synchronize().unwrap();
        if world.rank() < 2 {
            assert_eq!(cells.snapshot(), [70 * ROUNDS / 2; 2]);
        }
        cells.free();
    });
}

/// The crowd overlaps its locks and never pauses until rank 0 has had its own.
#[test]
fn a_crowd_cannot_starve_any_kind_of_lock() {
    type Crowd = fn(usize) -> Scope;
    let contests: [(Scope, Crowd); 6] = [
        (Some((0, Exclusive)), |_| Some((0, Shared))),
        (Some((0, Exclusive)), |_| None),
        (Some((0, Exclusive)), |rank| (rank % 2 == 0).then_some((0, Shared))),
        (Some((0, Exclusive)), |_| Some((0, Exclusive))),
        (Some((0, Shared)), |_| Some((0, Exclusive))),
        (None, |rank| Some((rank, Exclusive))),
    ];
    run(Ranks::new(12).timeout(Duration::from_secs(60)), |world| {
        for (victim, crowd) in contests {
            let [cells, signals] = [(); 2].map(|()| Cells::new(world, Kind::Allocated, 2));
            let signal = |cell| {
                signals.accumulate(&buffer(&mut [1]), signals.cell(0, cell), Builtin::Sum).unwrap();
                signals.flush(0).unwrap()
            };
            let linger =
                || std::thread::sleep(Duration::from_micros(500 + 37 * world.rank() as u64));
            signals.lock_all(true).unwrap();
            if world.rank() == 0 {
                while read(&signals, 0, 0) < 11 {
                    linger();
                }
                locked(&cells, victim, || signal(1));
            } else {
                locked(&cells, crowd(world.rank()), || signal(0));
                while read(&signals, 0, 1) == 0 {
                    locked(&cells, crowd(world.rank()), linger);
                }
            }
            assert_eq!(read(&signals, 0, 1), 1);
            signals.unlock_all().unwrap();
            [cells, signals].into_iter().for_each(Cells::free);
        }
    });
}

#[test]
fn a_waiting_writer_does_not_deadlock_readers_that_wait_for_each_other() {
    run(Ranks::new(3), |world| {
        let [cells, signals] = [(); 2].map(|()| Cells::new(world, Kind::Allocated, 1));
        signals.lock_all(true).unwrap();
        if world.rank() == 0 {
            cells.lock(0, Shared, true).unwrap();
        }
        world.synchronize().unwrap();
        match world.rank() {
            0 => {
                while read(&signals, 0, 0) < 50 {
                    std::thread::sleep(Duration::from_millis(1));
                }
                cells.unlock(0).unwrap();
            }
            1 => (0..50).for_each(|_| {
                std::thread::sleep(Duration::from_millis(1));
                locked(&cells, Some((0, Shared)), || {
                    signals
                        .accumulate(&buffer(&mut [1]), signals.cell(0, 0), Builtin::Sum)
                        .unwrap();
                });
            }),
            _ => locked(&cells, Some((0, Exclusive)), || assert_eq!(read(&signals, 0, 0), 50)),
        }
        signals.unlock_all().unwrap();
        [cells, signals].into_iter().for_each(Cells::free);
    });
}
