use std::panic::{AssertUnwindSafe, catch_unwind};

use transom::{Communicator, ErrorClass, Launch, Result, scope};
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
