//! The same reports for programs that use the Rust interface.

use transom::window::Window;
use transom::{Launch, launch};

#[test]
fn a_deadlock_names_the_methods_and_their_lines() {
    let line = line!() + 3;
    let error = launch(2, |world| {
        if world.rank() == 0 {
            world.receive(&mut 0_u32, 1, 4)?;
        }
        world.barrier()
    });
    let report = error.unwrap_err().to_string();
    assert!(report.contains("rank 0: in Communicator::receive at "), "{report}");
    assert!(report.contains(&format!("tests/hangs/rust.rs:{line}\n")), "{report}");
    assert!(report.contains("rank 1: in Communicator::barrier at "), "{report}");
}

#[test]
fn a_deadlock_in_an_epoch_names_the_window() {
    let error = launch(2, |world| {
        let mut window = Window::<u8>::allocate(world, 1)?;
        window.set_name("halo");
        if world.rank() == 0 {
            window.access(&[1], |_| Ok(()))?;
        }
        window.free()
    });
    let report = error.unwrap_err().to_string();
    assert!(report.contains("rank 0: in Window::access at "), "{report}");
    assert!(
        report.contains("waiting for rank 1 to call MPI_Win_post on window \"halo\""),
        "{report}"
    );
}

#[test]
fn the_checks_find_a_receive_of_another_type() {
    let checked = || Launch::new(2).env("TRANSOM_CHECK", "1");
    let right = checked().run(|world| {
        let other = 1 - world.rank();
        world.send_receive(&[1.5_f32; 2], other, &mut [0_f32; 2], other, 0).map(drop)
    });
    right.unwrap();
    let wrong = checked().run(|world| {
        let other = 1 - world.rank();
        world.send_receive(&[1.5_f32; 2], other, &mut 0_f64, other, 0).map(drop)
    });
    assert_eq!(wrong.unwrap_err().to_string(), "the checks found 1 error");
}
