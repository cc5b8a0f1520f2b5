//! Sizes at which anything quadratic would run into the job's time limit.

use transom_comm::{Pattern, SendMode::*};
use transom_datatype::Buffer;
use transom_launch::Ranks;

use crate::{between_hosts, buffer, from, run};

#[test]
fn a_million_unexpected_messages_are_received_in_reverse() {
    const COUNT: i32 = 1_000_000;
    run(Ranks::new(2), |world| {
        if world.rank() == 0 {
            return (0..=COUNT).for_each(|tag| {
                world.send(&buffer(&mut tag.to_ne_bytes()), 1, tag, Standard).unwrap()
            });
        }
        for tag in (0..=COUNT).rev() {
            let mut got = [0; 4];
            world
                .receive(
                    &buffer(&mut got),
                    Pattern { source: (tag % 2 == 0).then_some(0), tag: Some(tag) },
                )
                .unwrap();
            assert_eq!(i32::from_ne_bytes(got), tag);
        }
    });
}

#[test]
fn a_hundred_thousand_receives_are_matched_in_reverse() {
    const COUNT: i32 = 100_000;
    run(Ranks::new(2), |world| {
        if world.rank() == 0 {
            world.receive(&Buffer::empty(), from(1, 0)).unwrap();
            return (0..COUNT).rev().for_each(|tag| {
                world.send(&buffer(&mut tag.to_ne_bytes()), 1, tag, Standard).unwrap()
            });
        }
        let mut got = vec![[0; 4]; COUNT as usize];
        let receives: Vec<_> = got
            .iter_mut()
            .zip(0..)
            .map(|(got, tag)| world.start_receive(&buffer(got), from(0, tag)).unwrap())
            .collect();
        world.send(&Buffer::empty(), 0, 0, Standard).unwrap();
        receives.iter().for_each(|receive| assert_eq!(receive.wait().unwrap().bytes, 4));
        assert!(got.into_iter().map(i32::from_ne_bytes).eq(0..COUNT));
    });
}

#[test]
fn a_flooded_receiver_makes_senders_keep_their_data() {
    const COUNT: usize = 20_000;
    run(Ranks::new(2), |world| {
        let mut data = vec![world.rank() as u8; 16 << 10];
        if world.rank() == 1 {
            world.receive(&Buffer::empty(), from(0, 1)).unwrap();
            for _ in 0..COUNT {
                data[9] = 1;
                world.receive(&buffer(&mut data), from(0, 0)).unwrap();
                assert_eq!(data[9], 0);
            }
            return;
        }
        let send_and_let_arrive = |_| {
            let send = world.start_send(&buffer(&mut data), 1, 0, Standard).unwrap();
            let receiver = world.peer(1).unwrap();
            while send.test().is_none() && !transom_comm::host().is_congested(receiver) {}
            send
        };
        let sends: Vec<_> = (0..COUNT).map(send_and_let_arrive).collect();
        let kept = sends.iter().filter(|send| !send.is_complete()).count();
        assert!((3000..4000).contains(&kept), "{kept} messages of 16 KiB stayed with the sender");
        world.send(&Buffer::empty(), 1, 1, Standard).unwrap();
        sends.iter().for_each(|send| assert!(send.wait().is_ok()));
    });
}

#[test]
fn a_flooded_far_receiver_does_too_until_it_has_caught_up() {
    const COUNT: usize = 4200;
    between_hosts(|pair| {
        let (mut data, nothing) = (vec![0; 64 << 10], Buffer::empty());
        if pair.rank() == 1 {
            for flood in [COUNT, 1, 1] {
                for _ in 0..flood {
                    pair.receive(&nothing, from(0, 1)).unwrap();
                    pair.send(&nothing, 0, 1, Standard).unwrap();
                }
                pair.receive(&nothing, from(0, 2)).unwrap();
                for _ in 0..flood {
                    pair.receive(&buffer(&mut data), from(0, 0)).unwrap();
                }
                pair.send(&nothing, 0, 2, Standard).unwrap();
            }
            return;
        }
        let kept = [COUNT, 1, 1].map(|flood| {
            let send_and_let_arrive = |_| {
                let send = pair.start_send(&buffer(&mut data), 1, 0, Standard).unwrap();
                pair.send(&nothing, 1, 1, Standard).unwrap();
                pair.receive(&nothing, from(1, 1)).unwrap();
                send
            };
            let sends: Vec<_> = (0..flood).map(send_and_let_arrive).collect();
            let kept = sends.iter().filter(|send| !send.is_complete()).count();
            pair.send(&nothing, 1, 2, Standard).unwrap();
            pair.receive(&nothing, from(1, 2)).unwrap();
            kept
        });
        // 4,096 fill the budget of 256 MiB, and the next brings the warning.
        assert_eq!(kept, [COUNT - 4097, 1, 0]);
    });
}
