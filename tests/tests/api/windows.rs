//! Each kind of window, through each kind of epoch, with single copy and without.

use std::panic::{AssertUnwindSafe, catch_unwind};

use transom::op::{Max, NoOp, Replace, Sum};
use transom::window::{Address, Epoch, Flavor, LockMode};
use transom::{Communicator, Element, ErrorClass, Info, Launch, Order, Result, Window};

use crate::{LONG, class_of, on};

fn on_both_routes(ranks: usize, body: impl Fn(&Communicator) -> Result<()>) {
    for single_copy in ["1", "0"] {
        Launch::new(ranks).env("TRANSOM_SINGLE_COPY", single_copy).run(&body).unwrap();
    }
}

/// Runs `body` on each kind of window that has `len` zeroed elements.
fn on_each_kind<T: Element>(
    ranks: usize,
    len: usize,
    body: impl Fn(&Communicator, &mut Window<T>) -> Result<()>,
) {
    on_both_routes(ranks, |world| {
        let zeros = || vec![T::zeroed(); len];
        for mut window in [
            Window::allocate(world, len)?,
            Window::allocate_shared(world, len)?,
            Window::from_vec(world, zeros())?,
        ] {
            body(world, &mut window)?;
            window.free()?;
        }
        Window::lend(world, &mut zeros(), |window| body(world, window))
    });
}

fn ring(world: &Communicator) -> (usize, usize) {
    ((world.rank() + world.size() - 1) % world.size(), (world.rank() + 1) % world.size())
}

#[test]
fn data_goes_round_a_ring_in_every_mode() {
    on_each_kind::<u32>(3, LONG, |world, window| {
        let (left, right) = ring(world);
        let data = |rank: usize, round: usize| {
            Vec::from_iter((0..LONG).map(|at| (at * 7 + rank + round * 3) as u32))
        };
        for round in 0..6 {
            let own = data(world.rank(), round);
            match round {
                0 => window.fence(|epoch| epoch.put(&own, right, 0))?,
                1 => window.exchange(&[left, right], |epoch| epoch.put(&own, right, 0))?,
                2 => window.expose(&[left], |exposure| {
                    exposure.access(&[right], |epoch| epoch.put(&own, right, 0))?;
                    while !exposure.test()? {}
                    exposure.test().map(|ended| assert!(ended))
                })?,
                3 => window.lock(right, LockMode::Exclusive, |epoch| epoch.put(&own, right, 0))?,
                4 => window
                    .lock_all(|epoch| epoch.put(&own, right, 0).and_then(|()| epoch.flush_all()))?,
                _ => window.lock_each(
                    [(right, LockMode::Exclusive), (left, LockMode::Shared)],
                    |epoch| epoch.put(&own, right, 0),
                )?,
            }
            if round >= 3 {
                world.barrier()?;
            }
            assert!(window.local(|elements| *elements == data(left, round))?, "round {round}");
            let mut back = vec![0; LONG];
            window.fence(|epoch| epoch.get(&mut back, right, 0))?;
            assert!(back == own, "round {round}");
        }
        Ok(())
    });
}

#[test]
fn datatypes_select_on_both_sides() {
    on_each_kind::<i32>(2, 16, |world, window| {
        let matrix: Vec<i32> = (1..=9).collect();
        let column = i32::datatype().vector(3, 1, 3)?;
        let corner = i32::datatype().subarray(&[4, 4], &[1, 3], &[3, 1], Order::C)?;
        let diagonal = i32::datatype().vector(3, 1, 5)?;
        window.fence(|epoch| {
            epoch.put(column.over(&matrix[1..])?, 1 - world.rank(), (0, &corner))?;
            epoch.accumulate(&[10, 20, 30], 1 - world.rank(), (1, &diagonal), Sum)?;
            epoch.put(&matrix, None, 1000)
        })?;
        let expected = [0, 10, 0, 0, 0, 0, 20, 0, 0, 0, 0, 30, 0, 2, 5, 8];
        assert_eq!(window.local(|elements| elements.to_vec())?, expected);
        let mut back = [0; 9];
        window.fence(|epoch| epoch.get(column.over(&mut back)?, 1 - world.rank(), 13))?;
        assert_eq!(back, [2, 0, 0, 5, 0, 0, 8, 0, 0]);
        Ok(())
    });
}

#[test]
fn data_moves_from_window_to_window() {
    on_each_kind::<usize>(2, 6, |world, window| {
        let (rank, other) = (world.rank(), 1 - world.rank());
        window
            .local(|elements| elements[..3].copy_from_slice(&[10 + rank, 20 + rank, 30 + rank]))?;
        let ends = usize::datatype().vector(2, 1, 2)?;
        window.fence(|epoch| {
            assert_eq!(class_of(epoch.own(4..7)), ErrorClass::RmaRange);
            assert_eq!(class_of(ends.over(epoch.own(4..)?)), ErrorClass::Buffer);
            epoch.put(ends.over(epoch.own(..)?)?, other, 3)?;
            epoch.get(epoch.own(5..=5)?, other, 1)
        })?;
        assert_eq!(
            window.local(|elements| elements[3..].to_vec())?,
            [10 + other, 30 + other, 20 + other]
        );
        Ok(())
    });
}

#[test]
fn structs_travel_whole_or_by_field() {
    #[derive(Clone, Copy, Debug, PartialEq, Element)]
    struct Particle {
        mass: f64,
        kind: u8,
    }
    on_each_kind::<Particle>(2, 2, |world, window| {
        let (other, heavy) = (1 - world.rank(), Particle { mass: 2.5, kind: 7 });
        let mass = transom::Datatype::field(|particle: &Particle| &particle.mass)?;
        window.fence(|epoch| epoch.put(&heavy, other, 1))?;
        window.fence(|epoch| {
            assert_eq!(class_of(epoch.put(mass.over(&heavy)?, other, 0)), ErrorClass::Type);
            epoch.put(mass.over(&heavy)?, other, (0, &mass))
        })?;
        assert_eq!(window.local(|all| [all[0], all[1]])?, [Particle { kind: 0, ..heavy }, heavy]);
        Ok(())
    });
}

#[test]
fn atomics_lose_no_update() {
    const TURNS: u64 = 200;
    on_each_kind::<u64>(4, 4, |world, window| {
        let mut tickets = Vec::new();
        window.lock_all(|epoch| {
            for turn in 0..TURNS {
                tickets.push(epoch.fetch_and_op(1, 0, 0, Sum)?);
                epoch.accumulate(&[1, 2], 0, 1, Sum)?;
                epoch.accumulate(&turn, 1, 0, Max)?;
                let mut seen = epoch.fetch_and_op(0, 0, 3, NoOp)?;
                while let found = epoch.compare_and_swap(seen, seen + 1, 0, 3)?
                    && found != seen
                {
                    seen = found;
                }
            }
            Ok(())
        })?;
        let mut tickets = world.all_gather_vecs(&tickets)?.concat();
        tickets.sort();
        assert!(tickets.into_iter().eq(0..4 * TURNS));
        let mut counts = [0; 4];
        window.fence(|epoch| {
            assert_eq!(epoch.get_value(1, 0)?, TURNS - 1);
            epoch.get_accumulate(&[0; 4], &mut counts, 0, 0, NoOp)
        })?;
        assert_eq!(counts, [4, 4, 8, 4].map(|each| each * TURNS));
        Ok(())
    });
}

#[test]
fn local_keeps_other_ranks_out() {
    on_each_kind::<u64>(3, 2, |world, window| {
        for _ in 0..300 {
            if world.rank() == 0 {
                window.local(|pair| {
                    let before = pair[0];
                    std::thread::yield_now();
                    pair.fill(before + 1);
                })?;
            } else {
                window.lock(0, LockMode::Exclusive, |epoch| {
                    let [first, second] = [epoch.get_value(0, 0)?, epoch.get_value(0, 1)?];
                    assert_eq!(first, second);
                    epoch.put(&[first + 1; 2], 0, 0)
                })?;
            }
        }
        assert_eq!(window.fence(|epoch| epoch.get_value(0, 1))?, 900);
        Ok(())
    });
}

#[test]
fn results_arrive_whatever_happens_to_their_handles() {
    on_each_kind::<i64>(2, 3, |world, window| {
        window.local(|elements| elements.copy_from_slice(&[5, 6, 7]))?;
        let (other, mut forgotten, mut dropped) = (1 - world.rank(), 0, 0);
        window.fence(|epoch| {
            let owned = epoch.start_get(vec![0; 2], other, 0)?;
            let swapped = epoch.start_get_accumulate(&9, Box::new(0), other, 2, Replace)?;
            assert_eq!((owned.wait()?, *swapped.wait()?), (vec![5, 6], 7));
            assert_eq!(epoch.start_get(vec![1], None, 0)?.wait()?, [1]);
            drop(epoch.start_get(&mut dropped, other, 0)?);
            std::mem::forget(epoch.start_get(&mut forgotten, other, 1)?);
            Ok(())
        })?;
        assert_eq!((dropped, forgotten, window.local(|elements| elements[2])?), (5, 6, 9));
        Ok(())
    });
}

#[test]
fn threads_share_an_epoch() {
    on_each_kind::<u64>(2, 1, |_, window| {
        let add = |epoch: &Epoch<u64>| {
            (0..500).try_for_each(|_| epoch.fetch_and_op(1, 0, 0, Sum).map(drop))
        };
        window.fence(|epoch| {
            std::thread::scope(|threads| {
                let other = threads.spawn(|| add(epoch));
                add(epoch).and(other.join().unwrap())
            })
        })?;
        assert_eq!(window.fence(|epoch| epoch.get_value(0, 0))?, 2000);
        Ok(())
    });
}

#[test]
fn mistakes_are_errors_and_leave_the_window_usable() {
    on_each_kind::<u16>(2, 4, |world, window| {
        let other = 1 - world.rank();
        window.set_name("table");
        let error = window.fence(|epoch| epoch.put(&[1, 2], other, 3)).unwrap_err();
        assert!(error.to_string().contains("bytes 6..10 of window \"table\" on rank"), "{error}");
        window.lock(other, LockMode::Shared, |epoch| {
            assert_eq!(class_of(epoch.get_value(other, 4)), ErrorClass::RmaRange);
            assert_eq!(class_of(epoch.get_value(other, usize::MAX)), ErrorClass::RmaRange);
            assert_eq!(class_of(epoch.get_value(2, 0)), ErrorClass::Rank);
            assert_eq!(class_of(epoch.start_get(vec![0], 2, 0)), ErrorClass::Rank);
            assert_eq!(class_of(epoch.get_value(world.rank(), 0)), ErrorClass::RmaSync);
            assert_eq!(class_of(epoch.mapped(world.rank())), ErrorClass::RmaSync);
            assert_eq!(class_of(epoch.get_value(other, Address::zeroed())), ErrorClass::RmaFlavor);
            assert_eq!(
                class_of(epoch.put(&1, other, (0, &u16::datatype().contiguous(2)?))),
                ErrorClass::Count
            );
            assert_eq!(class_of(epoch.accumulate(&1, other, 0, NoOp)), ErrorClass::Op);
            Ok(())
        })?;
        let twice = [(0, LockMode::Exclusive), (1, LockMode::Exclusive), (1, LockMode::Shared)];
        assert_eq!(class_of(window.lock_each(twice, |_| Ok(()))), ErrorClass::RmaSync);
        assert_eq!(class_of(window.exchange(&[5], |_| Ok(()))), ErrorClass::Rank);
        assert_eq!(class_of(window.attach(vec![1])), ErrorClass::RmaFlavor);
        let panicked = catch_unwind(AssertUnwindSafe(|| {
            window
                .lock::<()>(other, LockMode::Exclusive, |_| std::panic::resume_unwind(Box::new(())))
        }));
        assert!(panicked.is_err());
        world.barrier()?;
        assert_eq!(window.local(|elements| elements.to_vec())?, [0; 4]);
        Ok(())
    });
}

#[test]
fn lengths_may_differ_and_memory_comes_back() {
    on_both_routes(3, |world| {
        let (rank, info) =
            (world.rank(), Info::from_iter([("mpi_minimum_memory_alignment", "65536")]));
        let mut allocated = Window::<u8>::allocate_with(world, rank, &info)?;
        assert_eq!([0, 1, 2].map(|rank| allocated.len_of(rank).unwrap()), [0, 1, 2]);
        assert!(
            allocated
                .local(|elements| elements.is_empty() || elements.as_ptr().addr() % 65536 == 0)?
        );
        assert_eq!((allocated.flavor(), allocated.into_vec()?), (Flavor::Allocate, vec![0; rank]));
        assert_eq!(
            class_of(Window::<u64>::allocate(world, rank * (usize::MAX / 4))),
            ErrorClass::Size
        );

        let elements = vec![1u8; rank];
        let start = elements.as_ptr();
        let mut brought = Window::from_vec(world, elements)?;
        brought.fence(|epoch| epoch.accumulate(&1, 2, 1, Sum))?;
        let elements = brought.into_vec()?;
        assert_eq!((elements.as_ptr(), &elements[..]), (start, [&[][..], &[1], &[1, 4]][rank]));

        let mut on_stack = [0; 3];
        Window::lend(world, &mut on_stack, |window| {
            window.lock_all(|epoch| epoch.put(&(rank + 1), 0, rank))
        })?;
        assert_eq!(on_stack, if rank == 0 { [1, 2, 3] } else { [0; 3] });
        Ok(())
    });
}

#[test]
fn mapped_parts_take_loads_and_stores() {
    on(2, |world| {
        let other = 1 - world.rank();
        let mut shared = Window::<f32>::allocate_shared(world, 2 + world.rank())?;
        shared.fence(|epoch| {
            let part = epoch.mapped(other)?;
            assert_eq!(
                (part.len(), class_of(part.load(part.len()))),
                (2 + other, ErrorClass::RmaRange)
            );
            part.store(1, other as f32 + 0.5)
        })?;
        let own = shared.lock_all(|epoch| epoch.mapped(epoch.rank())?.load(1))?;
        assert_eq!(own, world.rank() as f32 + 0.5);
        shared.free()?;

        let mut private = Window::from_vec(world, vec![3])?;
        private.fence(|epoch| {
            assert_eq!(class_of(epoch.mapped(other)), ErrorClass::RmaShared);
            epoch.mapped(epoch.rank())?.load(0).map(|value| assert_eq!(value, 3))
        })?;
        private.free()
    });
}

#[test]
fn ranks_that_disagree_on_the_type_get_errors() {
    on(2, |world| {
        let made = match world.rank() {
            0 => Window::<u8>::allocate_shared(world, 3).map(drop),
            _ => Window::<u64>::allocate_shared(world, 3).map(drop),
        };
        assert_eq!(class_of(made), ErrorClass::Type);
        Ok(())
    });
}

#[test]
fn regions_come_and_go() {
    on_both_routes(2, |world| {
        let other = 1 - world.rank();
        let mut window = Window::<u32>::dynamic(world)?;
        let own = [window.attach(vec![1, 2, 3])?, window.lock_all(|epoch| epoch.attach_zeroed(3))?];
        let theirs = world.all_gather_value(own)?[other];
        window.fence(|epoch| {
            assert_eq!(epoch.get_value(other, theirs[0].offset(2))?, 3);
            assert_eq!(class_of(epoch.get_value(other, theirs[0].offset(3))), ErrorClass::RmaRange);
            assert_eq!(class_of(epoch.get_value(other, 0)), ErrorClass::RmaFlavor);
            theirs
                .iter()
                .try_for_each(|start| epoch.accumulate(&[10, 20], other, start.offset(1), Sum))
        })?;
        assert_eq!(window.local_region(own[1], |elements| elements.to_vec())?, [0, 10, 20]);
        assert_eq!(window.detach(own[0])?, [1, 12, 23]);
        assert_eq!(class_of(window.detach(own[0])), ErrorClass::RmaRange);
        assert_eq!(class_of(window.attach(Vec::new())), ErrorClass::Size);
        assert_eq!(
            class_of(window.fence(|epoch| epoch.put(&1, other, theirs[0]))),
            ErrorClass::RmaRange
        );
        window.free()
    });
}

#[test]
fn an_address_within_an_element_is_refused() {
    type Triple = [u64; 3];
    on_both_routes(2, |world| {
        let (other, mut window) = (1 - world.rank(), Window::<Triple>::dynamic(world)?);
        let elements = |len: u64| (0..len).map(|index| [index; 3]).collect::<Vec<_>>();
        // The allocator puts some of these where no multiple of 24 is.
        for len in 2..20 {
            let own = [window.attach(elements(len))?, window.attach_zeroed(len as usize)?];
            let theirs = world.all_gather_value(own)?[other];
            let mut word = 0_usize;
            transom::unpack(&transom::pack(&theirs[0]), &mut word)?;
            let mut askew = theirs[0];
            transom::unpack(&transom::pack(&(word + 8)), &mut askew)?;
            window.fence(|epoch| {
                assert_eq!(class_of(epoch.get_value(other, askew)), ErrorClass::Disp);
                assert_eq!(epoch.get_value(other, theirs[0].offset(1))?, [1; 3]);
                epoch.put(elements(len), other, theirs[1])
            })?;
            for start in own {
                assert_eq!(window.detach(start)?, elements(len));
            }
        }
        window.free()
    });
}

/// Neither loop would end if the compiler could take its loads for those of private memory.
#[test]
fn a_rank_can_watch_its_part_while_others_store_to_it() {
    on_each_kind::<u64>(2, 2, |world, window| {
        window.lock_all(|epoch| {
            if world.rank() == 1 {
                return (0..2)
                    .try_for_each(|at| epoch.put(&7, 0, at).and_then(|()| epoch.flush(0)));
            }
            let (own, mut seen) = (epoch.mapped(0)?, [0]);
            while own.load(0)? != 7 {}
            while seen != [7] {
                transom::op::reduce_local(epoch.own(1..)?, &mut seen, |new: u64, _| new)?;
            }
            Ok(())
        })
    });
}

#[test]
fn a_window_that_one_rank_drops_stays_safe_for_the_others() {
    on_both_routes(2, |world| {
        for mut window in
            [Window::allocate(world, LONG)?, Window::from_vec(world, vec![0u64; LONG])?]
        {
            if world.rank() == 0 {
                drop(window);
                let reused = vec![1u64; LONG];
                world.barrier()?;
                world.barrier()?;
                assert!(reused.iter().all(|&word| word == 1));
            } else {
                world.barrier()?;
                window.lock(0, LockMode::Shared, |epoch| epoch.put(vec![2; LONG], 0, 0))?;
                assert_eq!(window.lock_all(|epoch| epoch.get_value(0, LONG - 1))?, 2);
                world.barrier()?;
            }
        }
        Ok(())
    });
}

#[test]
fn a_refusal_from_another_host_leaves_the_window_usable() {
    let body = |world: &Communicator| {
        let (across, mut window) = ((world.rank() + 2) % 4, Window::<u32>::dynamic(world)?);
        let own = window.attach(vec![0])?;
        let theirs = world.all_gather_value(own)?[across];
        assert_eq!(
            class_of(window.fence(|epoch| epoch.put(&1, across, theirs.offset(1)))),
            ErrorClass::RmaRange
        );
        window.fence(|epoch| epoch.put(&2, across, theirs))?;
        assert_eq!(window.lock_all(|epoch| epoch.fetch_and_op(1, across, theirs, Sum))?, 2);
        world.barrier()?;
        assert_eq!(window.detach(own)?, [3]);
        window.free()
    };
    transom_tests::across_hosts(4, |_, _| transom::run(body).unwrap());
}
