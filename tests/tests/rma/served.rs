//! What only the served route has to get right.

use transom_datatype::Builtin;
use transom_rma::LockMode;
use transom_tests::across_hosts;

use crate::fixture::{CELL, Cells, Kind, buffer};
use crate::on_both_routes;

#[test]
fn long_sources_are_free_on_return() {
    const LEN: usize = 2 << 20;
    on_both_routes(2, |world| {
        let (cells, other) = (Cells::new(world, Kind::Private, 2 * LEN), 1 - world.rank());
        let mut source = vec![7; LEN];
        cells.fence(true).unwrap();
        cells.put(&buffer(&mut source), cells.target(other, 0, LEN, &CELL)).unwrap();
        source.fill(8);
        let second_half = cells.target(other, LEN, LEN, &CELL);
        cells.accumulate(&buffer(&mut source), second_half, Builtin::Sum).unwrap();
        source.fill(9);
        cells.fence(false).unwrap();
        assert!(cells.snapshot() == [vec![7; LEN], vec![8; LEN]].concat());
        cells.free();
    });
}

/// Writers lock two hosts in the order of their ranks, and fill both with one value. A reader that
/// held a later host while waiting would deadlock them, and one whose unlock overtook its long
/// get would see two values.
#[test]
fn lock_all_and_writers_on_several_hosts_take_turns() {
    const LEN: usize = 300_000;
    across_hosts(5, |world, _| {
        let (cells, targets) = (Cells::new(world, Kind::Allocated, LEN), [1, 4]);
        let all = |rank| cells.target(rank, 0, LEN, &CELL);
        for round in 0..40 {
            let mut values = [0, 1].map(|_| vec![(10 * round + world.rank()) as u32; LEN]);
            if (round + world.rank()) % 3 == 0 {
                targets
                    .iter()
                    .for_each(|&rank| cells.lock(rank, LockMode::Exclusive, true).unwrap());
                for (rank, values) in targets.into_iter().zip(&mut values) {
                    cells.start_put(&buffer(values), all(rank)).unwrap();
                }
                targets.iter().for_each(|&rank| cells.unlock(rank).unwrap());
            } else if round % 2 == 0 {
                cells.lock_all(true).unwrap();
                for (rank, values) in targets.into_iter().zip(&mut values) {
                    cells.get(&buffer(values), all(rank)).unwrap();
                }
                cells.unlock_all().unwrap();
                assert!(values.iter().flatten().all(|&value| value == values[0][0]));
            } else {
                cells.lock(4, LockMode::Shared, true).unwrap();
                cells.get(&buffer(&mut values[0]), all(4)).unwrap();
                cells.unlock(4).unwrap();
                assert!(values[0].iter().all(|&value| value == values[0][0]));
            }
        }
        cells.free();
    });
}
