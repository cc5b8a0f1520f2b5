use transom_comm::{Communicator, Pattern, Request, SendMode::*};

use crate::{buffer, from, noise, on_both_routes};

/// The tags and contents that one rank sends to another, which both can work out.
fn script(seed: u64, sender: usize, receiver: usize) -> Vec<(i32, Vec<u8>)> {
    let mut random = fastrand::Rng::with_seed(seed << 16 | (sender << 8 | receiver) as u64);
    let message = |_| {
        let bits = random.u32(0..19);
        (random.i32(0..4), noise(random.u64(..), random.usize(..1 << bits)))
    };
    (0..60).map(message).collect()
}

/// Whatever the pattern, a receive must get the oldest message of its sender that fits it.
fn exchange_at_random(world: &Communicator, seed: u64) {
    let (me, peers) = (world.rank(), 0..world.size());
    let mut sent: Vec<_> = peers.clone().map(|to| script(seed, me, to)).collect();
    let mut sends: Vec<Request> = Vec::new();
    for (to, messages) in sent.iter_mut().enumerate() {
        sends.extend(
            messages
                .iter_mut()
                .map(|(tag, data)| world.start_send(&buffer(data), to, *tag, Standard).unwrap()),
        );
    }
    let mut expected: Vec<_> = peers.map(|sender| script(seed, sender, me)).collect();
    let (mut random, mut got) = (fastrand::Rng::with_seed(seed + me as u64), vec![0; 1 << 18]);
    while expected.iter().any(|messages| !messages.is_empty()) {
        let source = random.usize(..world.size());
        let Some(&(tag, _)) = random.choice(&expected[source]) else { continue };
        let pattern =
            Pattern { source: random.bool().then_some(source), tag: random.bool().then_some(tag) };
        let status = world.receive(&buffer(&mut got), pattern).unwrap();
        assert_eq!(pattern.source.unwrap_or(status.source), status.source);
        let messages = &mut expected[status.source];
        let oldest = messages
            .iter()
            .position(|message| pattern.tag.is_none_or(|tag| tag == message.0))
            .unwrap();
        assert!(messages.remove(oldest) == (status.tag, got[..status.bytes].to_vec()));
    }
    sends.iter().for_each(|send| assert!(send.wait().is_ok()));
}

#[test]
fn random_traffic_keeps_its_order() {
    for (ranks, seed) in [(2, 1), (5, 2), (11, 3)] {
        on_both_routes(ranks, |world| exchange_at_random(world, seed));
    }
}

#[test]
fn random_traffic_keeps_its_order_between_hosts() {
    transom_tests::across_hosts(5, |world, _| exchange_at_random(world, 4));
}

#[test]
fn threads_wait_side_by_side() {
    on_both_routes(2, |world| {
        let peer = 1 - world.rank();
        let converse = |tag: i32| {
            for round in 0..200 {
                let len = 1 << (round % 18);
                let (mut data, mut got) = (noise(tag as u64 + round, len), vec![0; len]);
                let send = world.start_send(&buffer(&mut data), peer, tag, Standard).unwrap();
                world.receive(&buffer(&mut got), from(peer, tag)).unwrap();
                send.wait().unwrap();
                assert!(got == data);
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|tag| drop(scope.spawn(move || converse(tag)))));
    });
}

#[test]
fn ranks_that_are_busy_elsewhere_cannot_hold_up_a_message_to_another() {
    // Ranks 1 and 2 take every cell of rank 0, and stay out of MPI until rank 3 has its messages.
    on_both_routes(4, |world| {
        let flag = crate::shared_memory::share(world, 8);
        let flag = &flag.atomics::<std::sync::atomic::AtomicU64>(0, 1)[0];
        let wait_for = |count| {
            while flag.load(std::sync::atomic::Ordering::Acquire) < count {
                std::thread::yield_now();
            }
        };
        let count_one = || flag.fetch_add(1, std::sync::atomic::Ordering::Release);
        let (mut data, mut got) = (noise(4, 16000), vec![0; 16000]);
        if world.rank() == 0 {
            wait_for(2);
            return (0..48).for_each(|number| {
                world.send(&buffer(&mut data), 1 + number / 16, 0, Standard).unwrap()
            });
        }
        if world.rank() < 3 {
            count_one();
            wait_for(3);
        }
        for _ in 0..16 {
            world.receive(&buffer(&mut got), from(0, 0)).unwrap();
            assert!(got == data);
        }
        count_one();
    });
}
