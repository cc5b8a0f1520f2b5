//! The launcher of a spawned job.

use std::process::Command;

use nix::sys::signal::Signal;
use transom_tests::{Abi, CProgram, Finished};

use crate::support::{Running, eventually, state_of};

#[test]
fn the_parent_keeps_its_signals_children_and_limits() {
    let output = CProgram::build("spawn_undisturbed", Abi::Standard).run(1);
    assert_eq!(output, "a child is done\n".repeat(8));
}

/// The library is part of this test's own program, and no `mpiexec` can be found.
#[test]
fn a_rust_program_is_its_own_launcher() {
    let job = transom_launch::Ranks::new(1).env("PATH", "/nowhere").capture(|| {
        let program = transom_launch::Program {
            ranks: 2,
            path: "/bin/echo".into(),
            arguments: vec!["spawned".into()],
            ..Default::default()
        };
        let mut plan = transom_launch::Plan::default();
        plan.programs.push(program);
        transom_launch::Detached::start(plan).unwrap().wait().unwrap();
    });
    assert_eq!((job.status, &*job.stdout), (0, "spawned\nspawned\n"), "{job:?}");
}

#[test]
fn no_child_outlives_a_killed_parent() {
    let parent = CProgram::build("spawn_command", Abi::Standard);
    let mut command = Command::new(parent.path());
    command.env_remove("LD_LIBRARY_PATH").args(["sh", "-c", "echo $$; echo $PPID; exec sleep 100"]);
    let mut job = Running::start(&mut command);
    let processes = job.lines(2);
    job.signal(Signal::SIGKILL);
    eventually("all end", || processes.iter().all(|pid| state_of(pid).is_none()));
}

#[test]
fn a_killed_launcher_is_an_error_of_the_parent() {
    let parent = CProgram::build("spawn_command", Abi::Standard);
    let job = Finished::of(parent.command(1).args(["sh", "-c", "kill -9 $PPID"]));
    assert!(job.status != 0 && job.stderr.contains("the launcher was lost"), "{job:?}");
}
