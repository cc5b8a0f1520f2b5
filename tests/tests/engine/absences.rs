//! Long messages whose ends leave MPI at any point. Both routes are on trial among the first few.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use transom_comm::SendMode::Standard;
use transom_comm::{advance, host};
use transom_launch::Ranks;

use crate::shared_memory::share;
use crate::{buffer, from, noise, run};

const MESSAGES: u64 = 12;

/// Four of each class of lengths.
fn message(number: u64) -> Vec<u8> {
    let least = (64 << 10) << (number / 4 * 2);
    noise(number, fastrand::Rng::with_seed(number).usize(least..2 * least))
}

#[test]
fn a_receiver_finishes_without_a_sender_that_has_left() {
    run(Ranks::new(2), |world| {
        let shared = share(world, 8);
        let received = &shared.atomics::<AtomicU64>(0, 1)[0];
        let may_leave = host().can_single_copy(world.peer(1 - world.rank()).unwrap());
        for number in 0..MESSAGES {
            let mut data = message(number);
            if world.rank() == 1 {
                let mut got = vec![0; data.len()];
                world.receive(&buffer(&mut got), from(0, 0)).unwrap();
                assert!(got == data, "message {number}");
                received.store(number + 1, Release);
                continue;
            }
            let send = world.start_send(&buffer(&mut data), 1, 0, Standard).unwrap();
            let mut steps = number % 3;
            while received.load(Acquire) <= number {
                if steps > 0 || !may_leave {
                    steps = steps.saturating_sub(advance().into());
                }
            }
            send.wait().unwrap();
        }
    });
}

#[test]
fn ends_that_come_and_go_exchange_the_right_bytes() {
    run(Ranks::new(2), |world| {
        let (me, peer) = (world.rank() as u64, 1 - world.rank());
        let mut random = fastrand::Rng::with_seed(me);
        for number in 0..MESSAGES {
            let mut data = message(number);
            let mut got = vec![0; data.len()];
            let receive = world.start_receive(&buffer(&mut got), from(peer, 0)).unwrap();
            let send = world.start_send(&buffer(&mut data), peer, 0, Standard).unwrap();
            while !(receive.is_complete() && send.is_complete()) {
                if advance() && random.u8(..16) == 0 {
                    std::thread::sleep(Duration::from_micros(50));
                }
            }
            assert!(got == data, "message {number}");
        }
    });
}
