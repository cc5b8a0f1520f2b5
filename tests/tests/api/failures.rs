use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use transom::{
    Attribute, Communicator, Conversion, Element, ErrorClass, File, Launch, Representation, Result,
    Scalar, Window, scope,
};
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
    aborts("a panic left a reduction's closure", |world| {
        world.all_reduce_value(1, |_: i32, _: i32| -> i32 { panic!("in the operation") }).map(drop)
    });
    aborts("a panic left a round", |world| {
        world.partitioned_send(vec![0], 1, 0, 0)?.round(|_| panic!("while filling"))
    });
}

struct Fragile;

impl Attribute for Fragile {
    fn duplicate(self: Arc<Self>) -> Option<Arc<Self>> {
        Some(Arc::new(Fragile))
    }
}

impl Drop for Fragile {
    fn drop(&mut self) {
        panic!("in a destructor");
    }
}

/// Rank 0 starts an operation, which ends and drops what it owns while a receive is under way.
fn end_during_a_receive(world: &Communicator, start: impl FnOnce() -> Result<()>) -> Result<()> {
    if world.rank() == 1 {
        world.receive_value::<u8>(0, 0)?;
    }
    start()?;
    if world.rank() == 0 {
        world.send(&0_u8, 1, 0)?;
    }
    world.receive(&mut [0_u8; 8], 1 - world.rank(), 1).map(drop)
}

#[test]
fn a_destructor_cannot_unwind_through_another_call() {
    aborts("a panic left a destructor", |world| {
        let fragile = (world.rank() == 0).then(|| Fragile);
        let first = move |left: u8, _| fragile.as_ref().map_or(left, |_| left);
        end_during_a_receive(world, || {
            world.nonblocking().all_reduce(vec![1], vec![0], first).map(drop)
        })
    });
    aborts("a panic left a destructor", |world| {
        if world.rank() == 0 {
            world.set_attribute(Fragile);
        }
        end_during_a_receive(world, || {
            drop(world.start_duplicate());
            Ok(())
        })
    });
}

#[test]
fn a_conversion_cannot_leave_a_collective_write() {
    struct Broken;
    impl Conversion for Broken {
        fn stored_size(&self, scalar: Scalar) -> usize {
            scalar.size()
        }

        fn encode(&self, _: Scalar, _: &[u8], _: &mut [u8]) -> Result<()> {
            panic!("while encoding")
        }

        fn decode(&self, _: Scalar, _: &[u8], _: &mut [u8]) -> Result<()> {
            unreachable!("nothing is read")
        }
    }
    aborts("a panic left a file's conversion", |world| {
        let file = File::create(world, concat!(env!("CARGO_TARGET_TMPDIR"), "/unconverted"))?;
        file.set_view_as(0, &u32::datatype(), &Representation::register("broken", Broken)?)?;
        file.write_at_all(world.rank() as u64, &1_u32)
    });
}

#[test]
fn a_conversion_cannot_change_its_sizes() {
    struct Growing(AtomicUsize);
    impl Conversion for Growing {
        fn stored_size(&self, _: Scalar) -> usize {
            self.0.fetch_add(1, Ordering::Relaxed)
        }

        fn encode(&self, _: Scalar, native: &[u8], stored: &mut [u8]) -> Result<()> {
            stored.copy_from_slice(native);
            Ok(())
        }

        fn decode(&self, _: Scalar, _: &[u8], _: &mut [u8]) -> Result<()> {
            unreachable!("nothing is read")
        }
    }
    on(1, |world| {
        let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/converted");
        let (file, growing) = (File::create(world, path)?, Growing(1.into()));
        file.set_view_as(0, &u8::datatype(), &Representation::register("growing", growing)?)?;
        file.write(&[1_u8, 2, 3])?;
        file.close()?;
        assert_eq!(std::fs::read(path)?, [1, 2, 3]);
        Ok(())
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
