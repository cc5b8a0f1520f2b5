use std::mem::forget;
use std::sync::Arc;

use transom::{Any, Error, ErrorClass, block_on, scope, wait_all, wait_any};

use crate::{LONG, class_of, on};

#[test]
fn a_scope_waits_for_forgotten_and_dropped_requests() {
    on(2, |world| {
        let (me, peer) = (world.rank(), 1 - world.rank());
        let (mut first, mut second) = (vec![9; LONG], vec![9; LONG]);
        scope(|scope| {
            let world = world.within(scope);
            forget(world.receive(&mut first, peer, 1)?);
            drop(world.receive(&mut second, peer, 2)?);
            drop(world.send(vec![me + 2; LONG], peer, 2)?);
            drop(world.send(vec![me; LONG], peer, 1)?);
            Ok(())
        })?;
        assert_eq!((first, second), (vec![peer; LONG], vec![peer + 2; LONG]));
        Ok(())
    });
}

#[test]
fn waiting_gives_the_borrow_back() {
    on(2, |world| {
        let mut value = 10 * world.rank();
        let mut other = 0;
        scope(|scope| {
            let (world, peer) = (world.within(scope), 1 - world.rank());
            let ((mine, theirs), status) =
                world.send_receive(&mut value, peer, &mut other, Any, 0)?.wait_with_status()?;
            assert_eq!(status.source(), Some(peer));
            *mine += *theirs + 1;
            Ok(())
        })?;
        assert_eq!(value, 11);
        Ok(())
    });
}

#[test]
fn a_scope_reports_what_nobody_saw_and_cancels_on_failure() {
    on(1, |world| {
        let (mut short, mut unmatched) = ([0; 1], 0);
        let unseen = scope(|scope| {
            world.within(scope).receive(&mut short, 0, 0)?;
            world.send(&[1, 2], 0, 0)
        });
        assert_eq!(class_of(unseen), ErrorClass::Truncate);
        scope(|scope| {
            world.send(&[1, 2], 0, 0)?;
            assert_eq!(
                class_of(world.within(scope).receive(&mut short, 0, 0)?.wait()),
                ErrorClass::Truncate
            );
            Ok(())
        })?;
        let failed = scope(|scope| {
            world.within(scope).receive(&mut unmatched, 0, 0)?;
            world.within(scope).send_receive(&1, None, &mut short, Any, 1)?;
            world.within(scope).send_receive(vec![1; LONG], 0, vec![0], None, 2)?;
            Err::<(), _>(Error::new(ErrorClass::Other, "gave up"))
        });
        assert_eq!(class_of(failed), ErrorClass::Other);
        world.send(&5, 0, 0)?;
        assert_eq!((world.receive_value(0, 0)?.0, unmatched), (5, 0));
        Ok(())
    });
}

#[test]
fn a_dropped_request_keeps_its_buffer_until_the_end() {
    on(2, |world| {
        if world.rank() == 1 {
            world.barrier()?;
            (0..2).try_for_each(|_| {
                world.receive_vec::<u8>(0, 0).map(|got| assert_eq!(got.0, [7; LONG]))
            })?;
            return world.barrier();
        }
        let data: Arc<[u8]> = vec![7; LONG].into();
        drop(world.nonblocking().send(data.clone(), 1, 0)?);
        world.persistent().send(data.clone(), 1, 0)?.start()?;
        assert_eq!(Arc::strong_count(&data), 3);
        world.barrier()?;
        world.barrier()?;
        while Arc::strong_count(&data) > 1 {
            world.try_probe(Any, Any)?;
        }
        Ok(())
    });
}

#[test]
fn waiting_for_any_all_and_futures() {
    on(3, |world| {
        let background = world.nonblocking();
        if world.rank() > 0 {
            block_on(async {
                let asked = background.receive(Box::new(0), 0, 0)?.await?;
                background.send(vec![*asked + world.rank()], 0, 0)?.await
            })?;
            return Ok(());
        }
        let answers =
            [background.receive(vec![0_usize], 1, 0)?, background.receive(vec![0], 2, 0)?];
        world.send(&20_usize, 2, 0)?;
        assert_eq!(wait_any(&answers), Some(1));
        assert!(!answers[0].test() && answers[1].test());
        world.send(&10_usize, 1, 0)?;
        assert_eq!(wait_all(answers)?, [[11], [22]]);

        let unwanted = background.receive(vec![0], Any, 5)?;
        unwanted.cancel();
        assert!(unwanted.wait_with_status()?.1.is_cancelled());
        Ok(())
    });
}

#[test]
fn persistent_operations_see_new_contents() {
    on(2, |world| {
        let (me, peer) = (world.rank(), 1 - world.rank());
        let mut swap =
            world.persistent().send_receive(vec![0; LONG], peer, vec![0; LONG], peer, 0)?;
        for step in 0..3 {
            swap.buffers().0.fill(10 * step + me);
            swap.start()?;
            assert_eq!(class_of(swap.start()), ErrorClass::Request);
            assert_eq!(swap.buffers().1, vec![10 * step + peer; LONG]);
            assert_eq!(swap.wait()?.count::<usize>(), LONG);
        }
        assert_eq!(swap.into_buffers()?.1[0], 20 + peer);

        let mut borrowed = me + 1;
        world.persistent().broadcast(&mut borrowed, 1)?.run()?;
        assert_eq!(borrowed, 2);
        Ok(())
    });
}
