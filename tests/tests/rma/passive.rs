//! Passive means passive, and atomic means atomic on any mix of routes.

use std::time::Duration;

use transom_datatype::Builtin;
use transom_rma::LockMode;

use crate::fixture::{CELL, Cells, KINDS, Kind, buffer};
use crate::on_both_routes;

#[test]
fn epochs_finish_while_the_target_makes_no_call() {
    const LEN: usize = 50_000;
    on_both_routes(2, |world| {
        for (kind, target) in KINDS.into_iter().flat_map(|kind| [(kind, 0), (kind, 1)]) {
            let cells = Cells::new(world, kind, LEN + 1);
            if world.rank() == target {
                // Only an origin that has finished its first epoch ends this.
                while cells.peek(LEN) == 0 {
                    std::thread::sleep(Duration::from_micros(200));
                }
                assert!(
                    cells.snapshot()[..LEN]
                        .iter()
                        .copied()
                        .eq((0..LEN as u32).map(|value| 2 * value))
                );
            } else {
                let (mut values, mut seen) = ((0..LEN as u32).collect::<Vec<_>>(), vec![0; LEN]);
                let all = cells.target(target, 0, LEN, &CELL);
                cells.lock(target, LockMode::Exclusive, true).unwrap();
                cells.put(&buffer(&mut values), all).unwrap();
                cells.flush(target).unwrap();
                cells
                    .get_accumulate(&buffer(&mut values), &buffer(&mut seen), all, Builtin::Sum)
                    .unwrap();
                cells.unlock(target).unwrap();
                assert!(seen == values);

                cells.lock_all(true).unwrap();
                cells.put(&buffer(&mut [1]), cells.cell(target, LEN)).unwrap();
                cells.unlock_all().unwrap();
            }
            cells.free();
        }
    });
}

#[test]
fn single_and_bulk_accumulates_from_all_ranks_and_threads_lose_nothing() {
    const LEN: usize = 6000;
    const ROUNDS: u32 = 100;
    on_both_routes(3, |world| {
        for kind in [Kind::Allocated, Kind::Private, Kind::Fragments] {
            let cells = Cells::new(world, kind, LEN);
            let draw_ticket = || {
                let mut ticket = [0];
                cells
                    .fetch_and_op(
                        &buffer(&mut [1]),
                        &buffer(&mut ticket),
                        cells.cell(1, 0),
                        Builtin::Sum,
                    )
                    .unwrap();
                cells.flush_local(Some(1)).unwrap();
                ticket[0]
            };
            let swap_in_next = |mut guess: u32| loop {
                let mut seen = [0];
                let (mut new, mut expected) = ([guess + 1], [guess]);
                let [new, expected, result] =
                    [&mut new, &mut expected, &mut seen].map(|cell| buffer(cell));
                cells.compare_and_swap(&new, &expected, &result, cells.cell(1, 0)).unwrap();
                cells.flush(1).unwrap();
                if std::mem::replace(&mut guess, seen[0]) == seen[0] {
                    return guess;
                }
            };
            let work = || {
                let mut ones = vec![1; LEN];
                let round = |_| {
                    cells
                        .accumulate(
                            &buffer(&mut ones),
                            cells.target(1, 0, LEN, &CELL),
                            Builtin::Sum,
                        )
                        .unwrap();
                    let ticket = draw_ticket();
                    [ticket, swap_in_next(ticket + 1)]
                };
                (0..ROUNDS).flat_map(round).collect::<Vec<u32>>()
            };
            cells.lock_all(true).unwrap();
            let tickets = std::thread::scope(|scope| {
                let other = scope.spawn(work);
                [work(), other.join().unwrap()].concat()
            });
            cells.unlock_all().unwrap();

            let mut all = world
                .all_gather_value(<[u32; 4 * ROUNDS as usize]>::try_from(tickets).unwrap())
                .unwrap()
                .concat();
            all.sort_unstable();
            assert!(all.is_sorted_by(|a, b| a < b), "{kind:?}: a ticket was drawn twice");
            if world.rank() == 1 {
                let cells = cells.snapshot();
                assert_eq!(cells[0], 3 * 6 * ROUNDS, "{kind:?}");
                assert!(cells[1..].iter().all(|&cell| cell == 6 * ROUNDS), "{kind:?}");
            }
            cells.free();
        }
    });
}

#[test]
fn polling_a_window_advances_messages() {
    on_both_routes(2, |world| {
        let cells = Cells::new(world, Kind::Allocated, 1);
        let mut message = vec![world.rank() as u32; 1 << 20];
        cells.lock_all(true).unwrap();
        if world.rank() == 0 {
            let from_peer = transom_comm::Pattern { source: Some(1), tag: None };
            let receive = world.start_receive(&buffer(&mut message), from_peer).unwrap();
            while cells.peek(0) == 0 {
                cells.sync();
            }
            receive.wait().unwrap();
            assert!(message.iter().all(|&value| value == 1));
        } else {
            world.send(&buffer(&mut message), 0, 0, transom_comm::SendMode::Synchronous).unwrap();
            cells.put(&buffer(&mut [1]), cells.cell(0, 0)).unwrap();
        }
        cells.unlock_all().unwrap();
        cells.free();
    });
}
