//! Spawning and connecting.

use std::process::{Command, Stdio};

use transom_tests::{Abi, CProgram, Finished};

use crate::{sorted_lines, spread};

fn alone(program: &CProgram) -> Command {
    let mut command = Command::new("timeout");
    command
        .current_dir(program.folder())
        .env_remove("LD_LIBRARY_PATH")
        .arg("60")
        .arg(program.path());
    command
}

#[test]
fn children_share_windows_and_files_and_are_waited_for() {
    for abi in Abi::ALL {
        let program = CProgram::build("dynamic", abi);
        for mut command in [alone(&program), program.command(2), spread(&program, 3)] {
            let output = Finished::of(command.arg("spawn")).expect_success();
            assert_eq!(output, "a child is done\n".repeat(3));
        }
    }
}

/// The parents first spawn on their own host, and so already listen on Unix sockets.
#[test]
fn children_run_on_the_hosts_that_are_named() {
    let program = CProgram::build("dynamic", Abi::Standard);
    let shell = r#"sh -c 'echo "$0" >>logins; cd /; exec env -i sh -c "$*"'"#;
    for (mut command, hosts, logins) in [
        (alone(&program), "127.0.0.5:2,127.0.0.6", &["127.0.0.5", "127.0.0.6"][..]),
        (program.command(2), "127.0.0.5", &["127.0.0.5"]),
    ] {
        command.env("TRANSOM_LAUNCHER_EXEC", shell).args(["spawn", hosts]);
        assert_eq!(Finished::of(&mut command).expect_success(), "a child is done\n".repeat(6));
        let log = program.folder().join("logins");
        assert_eq!(sorted_lines(Command::new("cat").arg(&log)), logins);
        std::fs::remove_file(log).unwrap();
    }
    let mut refused = alone(&program);
    let job =
        Finished::of(refused.env("TRANSOM_LAUNCHER_EXEC", "false").args(["spawn", "127.0.0.5"]));
    assert!(
        job.status != 0 && job.stderr.contains("lost host 127.0.0.5: cannot log in"),
        "{job:?}"
    );
}

#[test]
fn a_crashed_child_ends_its_parents() {
    let job = Finished::of(CProgram::build("dynamic", Abi::Standard).command(2).arg("crash"));
    let cause = "in the spawned job, rank 1 of 3 was killed by signal 11";
    assert!(job.status != 0 && job.stderr.contains(cause), "{job:?}");
}

#[test]
fn a_hang_after_the_children_have_left_is_reported() {
    let job = Finished::of(CProgram::build("dynamic", Abi::Standard).command(2).arg("hang"));
    assert!(job.status == 1 && job.stderr.contains("ranks 0 and 1 wait for each other"), "{job:?}");
}

#[test]
fn jobs_meet_by_name_and_by_socket_or_say_why_not() {
    let program = CProgram::build("dynamic", Abi::Standard);
    let start = |ranks, part| {
        let mut command = program.command(ranks);
        command.arg(part).env("TRANSOM_NAMES", program.folder().join("names"));
        command.stderr(Stdio::piped()).spawn().unwrap()
    };
    for job in [start(2, "serve"), start(3, "call"), start(2, "failures")] {
        Finished::from(job.wait_with_output().unwrap()).expect_success();
    }
    Finished::of(alone(&program).arg("join")).expect_success();
}

#[test]
fn the_safe_api_connects_two_groups() {
    transom::launch(3, |world| {
        let (session, is_server) = (transom::init()?, world.rank() == 0);
        let side = world.split(is_server.into())?;
        let port = session.open_port()?;
        let mut name = port.name().as_bytes().to_vec();
        world.broadcast(&mut name[..], 0)?;
        let other = match is_server {
            true => side.accept(0, Some(&port))?,
            false => side.connect_to(0, &String::from_utf8_lossy(&name))?,
        };
        let of_other_side = other.all_reduce_value(world.rank() + 1, transom::op::Sum)?;
        assert_eq!(of_other_side, if is_server { 5 } else { 1 });
        assert!(session.parent()?.is_none());
        session.leave();
        other.disconnect()
    })
    .unwrap();
}
