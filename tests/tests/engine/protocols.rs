use transom_comm::{Communicator, ErrorClass, Pattern, SendMode::*, progress};
use transom_datatype::{Buffer, Datatype, Primitive};

use crate::{between_hosts, buffer, from, noise, on_both_routes};

/// Both sides of every switch: one line, inline, a cell, shared copying, a far offer, several chunks.
const LENGTHS: [usize; 15] = [
    0,
    1,
    40,
    41,
    4072,
    4073,
    32768,
    32769,
    65535,
    65536,
    70001,
    262144,
    262145,
    1 << 20,
    (9 << 20) + 3,
];

#[test]
fn every_length_arrives_whole_in_every_mode() {
    on_both_routes(2, send_every_length);
}

fn send_every_length(world: &Communicator) {
    for len in LENGTHS {
        for mode in [Standard, Synchronous, Buffered] {
            let mut data = noise(len as u64, len);
            if world.rank() == 0 {
                world.send(&buffer(&mut data), 1, 3, mode).unwrap();
                continue;
            }
            let mut got = vec![7; len + 9];
            let status = world.receive(&buffer(&mut got), from(0, 3)).unwrap();
            assert_eq!((status.source, status.tag, status.bytes), (0, 3, len));
            assert!(got[..len] == data && got[len..] == [7; 9], "{len} bytes, {mode:?}");
        }
    }
}

#[test]
fn strided_buffers_meet_other_strides_and_the_rank_itself() {
    on_both_routes(2, send_strided);
}

fn send_strided(world: &Communicator) {
    let strided = |bytes: &mut [u8], run: usize| {
        let blocks = Datatype::of(Primitive::Byte)
            .vector(bytes.len() / 2 / run, run, 2 * run as isize)
            .unwrap();
        // SAFETY: the blocks lie within `bytes`, which outlives the operation.
        unsafe { Buffer::new(buffer(bytes).address(), 1, blocks) }
    };
    let packed =
        |bytes: &[u8], run| bytes.chunks(run).step_by(2).flatten().copied().collect::<Vec<_>>();
    const LEN: usize = 192 << 10;
    for peer in [world.rank(), 1 - world.rank()] {
        for (sent_run, received_run) in [(3, 8), (LEN, 8192), (8192, LEN), (LEN, 24)] {
            let (mut data, mut got) = (noise(1, 2 * LEN), vec![0; 2 * LEN]);
            let send = world.start_send(&strided(&mut data, sent_run), peer, 0, Standard).unwrap();
            world.receive(&strided(&mut got, received_run), from(peer, 0)).unwrap();
            send.wait().unwrap();
            assert!(packed(&got, received_run) == packed(&data, sent_run));
            assert!(packed(&got[received_run..], received_run).iter().all(|&gap| gap == 0));
        }
    }
}

#[test]
fn truncation_names_both_sizes_and_spares_what_follows_the_buffer() {
    on_both_routes(2, truncate);
}

fn truncate(world: &Communicator) {
    for len in LENGTHS.into_iter().skip(1) {
        let mut data = noise(2, len);
        if world.rank() == 0 {
            world.send(&buffer(&mut data), 1, 0, Standard).unwrap();
            continue;
        }
        let (mut got, room) = (vec![0; len], len / 2);
        let error = world.receive(&buffer(&mut got[..room]), from(0, 0)).unwrap_err();
        assert_eq!(error.class(), ErrorClass::Truncate);
        assert_eq!(
            error.to_string(),
            format!("rank 0 sent {len} bytes with tag 0, but the receive has room for {room}")
        );
        assert!(got[..room] == data[..room] && got[room..].iter().all(|&byte| byte == 0));
    }
}

#[test]
fn the_same_holds_between_hosts() {
    between_hosts(|pair| {
        [send_every_length, send_strided, truncate].iter().for_each(|it| it(pair))
    });
}

#[test]
fn a_synchronous_send_waits_for_its_receive() {
    on_both_routes(2, |world| {
        let nothing = Buffer::empty();
        if world.rank() == 0 {
            let send = world.start_send(&nothing, 1, 1, Synchronous).unwrap();
            world.receive(&nothing, from(1, 2)).unwrap();
            assert!(send.test().is_none());
            world.send(&nothing, 1, 3, Standard).unwrap();
            send.wait().unwrap();
        } else {
            world.probe(from(0, 1)).unwrap();
            world.send(&nothing, 0, 2, Standard).unwrap();
            world.receive(&nothing, from(0, 3)).unwrap();
            world.receive(&nothing, from(0, 1)).unwrap();
        }
    });
}

#[test]
fn only_unmatched_operations_are_cancelled() {
    on_both_routes(2, |world| {
        let (peer, mut data, mut got) = (1 - world.rank(), noise(3, 1 << 20), vec![0; 1 << 20]);
        let receive =
            world.start_receive(&buffer(&mut got), Pattern { source: None, tag: Some(8) }).unwrap();
        let send = world.start_send(&buffer(&mut data), peer, 9, Standard).unwrap();
        for request in [receive, send] {
            request.cancel();
            assert!(request.wait().unwrap().cancelled);
        }
        let send = world.start_send(&buffer(&mut data), peer, 1, Standard).unwrap();
        let message = world.claim(from(peer, 1)).unwrap();
        assert_eq!(world.try_probe(from(peer, 9)).unwrap(), None);
        let receive = message.start_receive(&buffer(&mut got));
        receive.cancel();
        assert!(!receive.wait().unwrap().cancelled && !send.wait().unwrap().cancelled);
        assert!(got == data);
    });
}

#[test]
fn a_send_of_more_than_64_kib_to_another_host_can_be_cancelled() {
    between_hosts(|pair| {
        for len in [65537, 200_000, 1 << 20] {
            let mut data = noise(5, len);
            let send = pair.start_send(&buffer(&mut data), 1 - pair.rank(), 0, Standard).unwrap();
            send.cancel();
            assert!(send.wait().unwrap().cancelled, "{len} bytes");
        }
    });
}

#[test]
fn partitions_arrive_one_by_one_and_may_differ_between_the_ends() {
    on_both_routes(2, |world| {
        const LEN: usize = 120_000;
        let mut bytes = vec![0; LEN];
        if world.rank() == 0 {
            let sender = world.partitioned_send(buffer(&mut bytes), 6, 1, 5).unwrap();
            for round in 0..2 {
                bytes.copy_from_slice(&noise(round, LEN));
                let request = sender.start();
                [5, 4].into_iter().for_each(|partition| sender.ready(partition).unwrap());
                assert_eq!(sender.ready(4).unwrap_err().class(), ErrorClass::Request);
                world.receive(&Buffer::empty(), from(1, 0)).unwrap();
                (0..4).for_each(|partition| sender.ready(partition).unwrap());
                request.wait().unwrap();
            }
        } else {
            let receiver = world.partitioned_receive(buffer(&mut bytes), 4, 0, 5).unwrap();
            for round in 0..2 {
                let request = receiver.start();
                while !receiver.has_arrived(3).unwrap() {
                    progress();
                }
                assert!(!receiver.has_arrived(2).unwrap());
                world.send(&Buffer::empty(), 0, 0, Standard).unwrap();
                assert_eq!(request.wait().unwrap().bytes, LEN);
                assert!(bytes == noise(round, LEN));
            }
        }
    });
}

#[test]
fn bad_ranks_and_tags_are_refused() {
    on_both_routes(1, |world| {
        let error = world.send(&Buffer::empty(), 1, 0, Standard).unwrap_err();
        assert_eq!(
            error.to_string(),
            "rank 1 is not in communicator \"MPI_COMM_WORLD\", whose ranks are 0 to 0"
        );
        assert_eq!(
            world.receive(&Buffer::empty(), from(0, -5)).unwrap_err().class(),
            ErrorClass::Tag
        );
    });
}
