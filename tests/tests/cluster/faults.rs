//! Dead ranks, dead launchers, hangs and strangers.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use transom_tests::Finished;

use crate::{behaviour, spread};

/// A job whose ranks have all met and wait for rank 0 to read an `x`, and their process ids.
fn paused(mut command: Command, ranks: usize) -> (Child, Vec<i32>) {
    command.arg("pause").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut job = command.spawn().unwrap();
    let lines = BufReader::new(job.stdout.as_mut().unwrap()).lines().take(ranks);
    let pids = lines.map(|line| line.unwrap().parse().unwrap()).collect();
    (job, pids)
}

fn finish(mut job: Child) {
    job.stdin.take().unwrap().write_all(b"x").unwrap();
    Finished::from(job.wait_with_output().unwrap()).expect_success();
}

fn field(pid: i32, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
}

fn expect_gone(pids: &[i32]) {
    let are_gone =
        || pids.iter().all(|&pid| field(pid, "State:").is_none_or(|it| it.starts_with('Z')));
    assert!((0..3000).any(|_| {
        sleep(Duration::from_millis(10));
        are_gone()
    }));
}

fn sockets_of(pid: i32) -> Vec<String> {
    let targets = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let targets = targets.flat_map(|entry| fs::read_link(entry.path()));
    targets.filter_map(|it| Some(it.to_str()?.strip_prefix("socket:[")?.replace(']', ""))).collect()
}

#[test]
fn a_dead_rank_is_named() {
    let job = Finished::of(spread(&behaviour(), 5).arg("die"));
    assert!(job.status == 137 && job.stderr.contains("rank 4 of 5 was killed"), "{job:?}");
}

#[test]
fn a_dead_host_is_named_and_nothing_is_left() {
    let program = behaviour();
    let (job, pids) = paused(spread(&program, 5), 5);
    let agent = field(pids[0], "PPid:").unwrap().parse().unwrap();
    kill(Pid::from_raw(agent), Signal::SIGKILL).unwrap();
    let _input = job.stdin.as_ref().map(|it| nix::unistd::dup(it).unwrap());
    let job = Finished::from(job.wait_with_output().unwrap());
    assert!(job.status == 1 && job.stderr.contains("lost host 127.0.0."), "{job:?}");
    expect_gone(&pids);
}

#[test]
fn no_rank_outlives_the_launcher() {
    let program = behaviour();
    let (mut job, pids) = paused(spread(&program, 5), 5);
    job.kill().unwrap();
    expect_gone(&pids);
    job.wait().unwrap();
}

#[test]
fn a_hang_is_reported() {
    for check in ["0", "1"] {
        let job = Finished::of(spread(&behaviour(), 5).arg("hang").env("TRANSOM_CHECK", check));
        let cause = "5 ranks wait for each other in a cycle: 0 -> 1 -> 2 -> 3 -> 4 -> 0";
        assert!(job.status == 1 && job.stderr.contains(cause), "{job:?}");
    }
}

#[test]
fn sends_that_the_checks_hold_back_are_no_hang() {
    Finished::of(spread(&behaviour(), 5).arg("buffered").env("TRANSOM_CHECK", "1"))
        .expect_success();
}

#[test]
fn strangers_do_no_harm_and_waiting_for_input_is_no_hang() {
    let program = behaviour();
    let (job, pids) = paused(spread(&program, 5), 5);
    let own: Vec<String> = pids.iter().flat_map(|&pid| sockets_of(pid)).collect();
    let mut strangers = Vec::new();
    for line in fs::read_to_string("/proc/net/tcp").unwrap().lines().skip(1) {
        let fields: Vec<&str> = line.split_whitespace().collect();
        if fields[3] != "0A" || !own.iter().any(|inode| inode == fields[9]) {
            continue;
        }
        let [ip, port] =
            [0, 1].map(|at| u32::from_str_radix(fields[1].split(':').nth(at).unwrap(), 16));
        let address = (Ipv4Addr::from(ip.unwrap().to_ne_bytes()), port.unwrap() as u16);
        assert!(matches!(address.0.octets(), [127, 0, 0, 2..=4]), "{address:?}");
        for garbage in [&b""[..], b"GET / HTTP/1.0\r\n\r\n", &b"transom2".repeat(9), &[0xff; 9999]]
        {
            let mut stranger = TcpStream::connect(address).unwrap();
            let _ = stranger.write_all(garbage);
            strangers.push(stranger);
        }
    }
    assert_eq!(strangers.len(), 5 * 4);
    sleep(Duration::from_millis(1500));
    finish(job);
}

#[test]
fn a_job_on_one_host_opens_no_socket() {
    let program = behaviour();
    let (job, pids) = paused(program.command(3), 3);
    let mut processes = pids.into_iter().chain([job.id() as i32]);
    let inherited = sockets_of(std::process::id() as i32);
    assert!(processes.all(|pid| sockets_of(pid).iter().all(|socket| inherited.contains(socket))));
    finish(job);
}

#[test]
fn a_step_among_the_ranks_of_one_host_ends_with_a_fault_of_all() {
    transom_tests::across_hosts(3, |world, _| {
        (0..20).for_each(|_| world.near().synchronize().unwrap());
        world.synchronize().unwrap();
        match world.rank() {
            // It shares a host with rank 0, which never comes.
            1 => {
                world.exchange(7).send_copy(&[], 0, 0);
                let error = world.near().synchronize().unwrap_err();
                assert_eq!(error.class(), transom_comm::ErrorClass::Revoked);
            }
            2 => world.exchange(7).send_copy(&[], 0, 0),
            _ => {
                let nothing = transom_datatype::Buffer::empty();
                for from in [1, 2] {
                    world.exchange(7).receive(&nothing, from).wait().unwrap();
                }
                world.revoke();
            }
        }
    });
}
