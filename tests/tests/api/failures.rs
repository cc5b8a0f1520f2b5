use std::panic::{AssertUnwindSafe, catch_unwind};

use transom::{Communicator, ErrorClass, Launch, Result, Window, scope};
use transom_launch::Ranks;

use crate::{class_of, on};

/// Expects the job to be aborted although the program catches the panic.
fn aborts(reason: &str, body: impl FnOnce(&Communicator) -> Result<()>) {
    let ended =
        Ranks::new(2).capture(|| drop(catch_unwind(AssertUnwindSafe(|| transom::run(body)))));
    assert_eq!(ended.status, 101, "{}", ended.stderr);
    assert!(ended.stderr.contains(reason), "{}", ended.stderr);
}

#[test]
fn a_panic_cannot_free_a_buffer_in_use() {
    aborts("a panic left a scope", |world| {
        let mut value = 0;
        scope(|scope| {
            world.within(scope).receive(&mut value, 0, 0)?;
            panic!("with a receive under way")
        })
    });
    aborts("a reduction's closure panicked", |world| {
        world.all_reduce_value(1, |_: i32, _: i32| -> i32 { panic!("in the operation") }).map(drop)
    });
    aborts("a panic left a round", |world| {
        world.partitioned_send(vec![0], 1, 0, 0)?.round(|_| panic!("while filling"))
    });
}

#[test]
fn nothing_frees_memory_that_a_window_exposes() {
    aborts("a panic left a fence epoch", |world| {
        Window::<u8>::allocate(world, 1)?.fence(|_| panic!("between the fences"))
    });
    aborts("a panic left a window on borrowed memory", |world| {
        Window::lend(world, &mut [0u8], |_| panic!("with the memory exposed"))
    });
    aborts("moved out of its closure", |world| {
        let mut other = Window::allocate(world, 1)?;
        Window::lend(world, &mut [0u8], |window| {
            std::mem::swap(window, &mut other);
            Ok(())
        })
    });
}

#[test]
fn a_program_can_end_with_a_status_of_its_own() {
    assert_eq!(Launch::new(2).run_for_status(|world| Ok(7 * world.rank() as u8)), Ok(7));
    assert_eq!(
        class_of(Launch::new(2).run_for_status(|_| transom::abort(7))),
        ErrorClass::ProcAborted
    );
}

#[test]
fn a_panic_with_nothing_under_way_unwinds() {
    on(1, |world| {
        let caught = catch_unwind(AssertUnwindSafe(|| {
            scope::<()>(|scope| {
                world.within(scope).barrier()?.wait()?;
                panic!("afterwards")
            })
        }));
        assert!(caught.is_err());
        Ok(())
    });
}

#[test]
fn one_failing_rank_ends_the_job() {
    let failed = Launch::new(2).env("CULPRIT", "1").run(|world| {
        if std::env::var("CULPRIT") == Ok(world.rank().to_string()) {
            std::fs::read("/no/such/file")?;
        }
        world.barrier()
    });
    assert!(failed.as_ref().is_err_and(|error| error.to_string().contains("rank 1")), "{failed:?}");
    assert_eq!(class_of(failed), ErrorClass::ProcAborted);
}
