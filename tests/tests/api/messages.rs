use std::thread;

use transom::{Any, Element, ErrorClass, SendMode};

use crate::elements::Padded;
use crate::{LONG, class_of, on};

#[test]
fn every_mode_and_wildcards() {
    on(2, |world| {
        let modes =
            [SendMode::Standard, SendMode::Synchronous, SendMode::Ready, SendMode::Buffered];
        for (tag, mode) in (0..).zip(modes) {
            let values = vec![Padded { small: 1, large: tag as u64, last: 3 }; 1000];
            if world.rank() == 1 {
                world.send_with(mode, &values, 0, tag)?;
                continue;
            }
            let mut room = vec![Padded::zeroed(); 1001];
            let status = world.receive(&mut room, Any, Any)?;
            assert_eq!(
                (status.source(), status.tag(), status.count::<Padded>()),
                (Some(1), tag, 1000)
            );
            assert_eq!(room, [values, vec![Padded::zeroed()]].concat());
        }
        Ok(())
    });
}

#[test]
fn shifting_along_a_line_ends_in_nobody() {
    on(3, |world| {
        let (rank, line) = (world.rank(), world.grid(&[false])?);
        let (from, to) = line.shift(0, 1)?;
        let mut got = vec![9; LONG];
        let status = line.send_receive(&vec![rank; LONG], to, &mut got, from, 0)?;
        assert_eq!((status.source(), got), (from, vec![from.unwrap_or(9); LONG]));

        let ring = world.grid(&[true])?;
        let (from, to) = ring.shift(0, 1)?;
        let swapped = ring.nonblocking().send_receive_in_place(vec![rank; LONG], to, from, 0)?;
        assert_eq!(swapped.wait()?, vec![(rank + 2) % 3; LONG]);
        assert!(world.receive_vec::<u8>(None, 0)?.0.is_empty());
        Ok(())
    });
}

#[test]
fn threads_claim_messages_of_unknown_length() {
    on(2, |world| {
        if world.rank() == 0 {
            // Nothing is received before the last has been sent, so these must not block.
            let send =
                |len: usize| world.nonblocking().send(vec![len as u32; len * 500], 1, len as i32);
            return transom::wait_all((0..40).map(send).collect::<transom::Result<Vec<_>>>()?)
                .map(drop);
        }
        assert_eq!(world.probe(0, 39)?.count::<u32>(), 39 * 500);
        thread::scope(|threads| {
            for _ in 0..4 {
                threads.spawn(|| {
                    for _ in 0..10 {
                        let (values, status) = world.receive_vec::<u32>(0, Any).unwrap();
                        assert_eq!(values, vec![status.tag() as u32; status.tag() as usize * 500]);
                    }
                });
            }
        });
        assert!(world.try_probe(Any, Any)?.is_none() && world.try_claim(Any, Any)?.is_none());
        Ok(())
    });
}

#[test]
fn mismatches_are_errors() {
    on(1, |world| {
        assert_eq!(class_of(world.send(&1, 1, 0)), ErrorClass::Rank);
        assert_eq!(class_of(world.persistent().receive(&mut 1, 0, -1)), ErrorClass::Tag);
        assert_eq!(class_of(world.send_receive(&1, 0, &mut 1, 7, 0)), ErrorClass::Rank);
        assert_eq!(world.try_probe(Any, Any)?, None, "the failed call sent nothing");
        (0..3).try_for_each(|_| world.send(&[1_u8; 3], 0, 0))?;
        let mut room = [0_u8; 3];
        assert_eq!(class_of(world.receive(&mut room[..2], 0, 0)), ErrorClass::Truncate);
        assert_eq!(room[2], 0);
        assert_eq!(class_of(world.receive_value::<u32>(0, 0)), ErrorClass::Count);
        assert_eq!(class_of(world.receive_vec::<u16>(0, 0)), ErrorClass::Count);
        Ok(())
    });
}

#[test]
fn partitions_are_filled_and_used_by_threads() {
    on(2, |world| {
        if world.rank() == 0 {
            let mut sender = world.partitioned_send(vec![0; 6000], 6, 1, 0)?;
            for round in 0..3 {
                sender.round(|mut partitions| {
                    // The first leaves by itself at the end of the round.
                    partitions.remove(0).fill(round * 10);
                    thread::scope(|threads| {
                        for mut partition in partitions {
                            threads.spawn(move || {
                                let value = round * 10 + partition.index();
                                partition.fill(value);
                                partition.ready();
                            });
                        }
                    });
                    world.barrier()
                })??;
            }
            return Ok(());
        }
        let mut receiver = world.partitioned_receive(vec![0_usize; 6000], 3, 0, 0)?;
        for round in 0..3 {
            let expected: Vec<usize> = (0..6000).map(|at| round * 10 + at / 1000).collect();
            receiver.round(|arrivals| {
                assert_eq!(arrivals.wait(2)?, &expected[4000..]);
                assert_eq!(arrivals.try_get(0)?, None);
                assert_eq!(class_of(arrivals.try_get(3)), ErrorClass::Arg);
                world.barrier()
            })?;
            assert_eq!(receiver.elements(), expected);
        }
        Ok(())
    });
}
