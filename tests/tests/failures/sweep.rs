//! Each socket call, allocation and thread start of a small job fails in turn. The job checks its
//! own results, so it must succeed, or end with the true cause.

use nix::errno::Errno::{self, EAGAIN, EINTR, EIO, EMFILE, ENOBUFS, ENOMEM, EPIPE};
use transom_tests::{Abi, CProgram, Finished};

use crate::{ONE_HOST, TWO_HOSTS, mpiexec_on};

#[derive(Clone, Copy, PartialEq)]
enum Expect {
    Success,
    SuccessOrCause,
}

struct Sweep {
    program: CProgram,
    hosts: &'static str,
}

impl Sweep {
    fn new(hosts: &'static str) -> Sweep {
        Sweep { program: CProgram::build("failing_calls", Abi::Standard), hosts }
    }

    /// Fails the calls of `function` with these `numbers`, for as long as there is such a call.
    fn run(
        &self,
        function: &str,
        errno: Errno,
        numbers: impl Iterator<Item = usize> + Clone,
        expect: Expect,
    ) {
        for victim in 0..2 {
            let runs = numbers.clone().take_while(|&number| {
                let mut mpiexec = mpiexec_on(self.hosts, &self.program);
                // Only a stream in clear text sends data from where it lies.
                mpiexec.env("TRANSOM_ENCRYPT", (function != "sendmsg").to_string());
                let failure = [function.into(), number.to_string(), (errno as i32).to_string()];
                for rank in 0..2 {
                    mpiexec
                        .args((rank > 0).then_some(":"))
                        .args(["-n", "1"])
                        .arg(self.program.path());
                    mpiexec.args(failure.iter().filter(|_| rank == victim));
                }
                let _ = std::fs::remove_file(self.program.folder().join("data"));
                let job = Finished::of(mpiexec.env("MPIEXEC_TIMEOUT", "60"));
                let system = std::io::Error::from(errno).to_string();
                // `pthread_create` reports its own lack of memory as EAGAIN.
                let no_thread = "cannot start the thread";
                let causes = [
                    &system[..],
                    "memory allocation of",
                    "MPI_ERR_NO_MEM",
                    "out of memory",
                    no_thread,
                ];
                let is_told = causes[..if errno == ENOMEM { 5 } else { 1 }]
                    .iter()
                    .any(|it| job.stderr.contains(it));
                let is_fair = expect == Expect::SuccessOrCause && is_told && job.status != 124;
                assert!(job.status == 0 || is_fair, "{failure:?} on rank {victim}: {job:?}");
                job.stdout.contains("injected")
            });
            assert!(runs.count() > 0, "rank {victim} never calls {function}");
        }
    }
}

#[test]
fn passing_failures_of_a_stream_cost_nothing() {
    let sweep = Sweep::new(TWO_HOSTS);
    sweep.run("send", ENOBUFS, 0.., Expect::Success);
    sweep.run("send", EINTR, (0..).step_by(9), Expect::Success);
    sweep.run("sendmsg", ENOBUFS, 0.., Expect::Success);
    sweep.run("recv", EINTR, 0.., Expect::Success);
    sweep.run("poll", EINTR, 0..4, Expect::Success);
    sweep.run("epoll_wait", EINTR, 0..4, Expect::Success);
}

#[test]
fn lasting_failures_of_a_stream_are_named() {
    let sweep = Sweep::new(TWO_HOSTS);
    sweep.run("send", EIO, (0..8).chain((8..).step_by(5)), Expect::SuccessOrCause);
    sweep.run("sendmsg", EIO, 0.., Expect::SuccessOrCause);
    sweep.run("recv", EIO, (0..8).chain((8..).step_by(5)), Expect::SuccessOrCause);
    sweep.run("send", EPIPE, 20..21, Expect::SuccessOrCause);
}

#[test]
fn failures_on_the_way_to_a_connection() {
    let sweep = Sweep::new(TWO_HOSTS);
    for (function, errno) in [
        ("socket", EMFILE),
        ("bind", ENOBUFS),
        ("listen", ENOBUFS),
        ("getsockname", ENOBUFS),
        ("setsockopt", ENOBUFS),
        ("accept4", EMFILE),
        ("accept4", ENOBUFS),
        ("epoll_create1", EMFILE),
        ("epoll_ctl", ENOMEM),
        ("epoll_ctl", EIO),
    ] {
        sweep.run(function, errno, 0..8, Expect::SuccessOrCause);
    }
}

#[test]
fn failed_allocations_and_thread_starts() {
    for hosts in [ONE_HOST, TWO_HOSTS] {
        let sweep = Sweep::new(hosts);
        sweep.run("pthread_create", EAGAIN, 0.., Expect::SuccessOrCause);
        sweep.run("mmap", ENOMEM, 0.., Expect::SuccessOrCause);
        sweep.run("large", ENOMEM, 0.., Expect::SuccessOrCause);
        // Nearly all small ones end the same way, in Rust's own report.
        sweep.run("malloc", ENOMEM, (0..).step_by(41), Expect::SuccessOrCause);
    }
}
