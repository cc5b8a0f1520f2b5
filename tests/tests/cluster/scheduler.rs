//! Start-up through PMI, against a small stand-in for a scheduler, and with failing system calls.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;
use std::{env, fs, thread};

use transom_tests::{Abi, CProgram, Finished, installed};
use transom_transport::{cpus, usable_cores};

use crate::behaviour;
use crate::libfabric::on_libfabric;

const ONE_HOST: &str = "(vector,(0,1,3))";

/// Starts a rank whose requests, and then `None`, go to `requests`.
fn start(
    mut command: Command,
    requests: Sender<(usize, Option<String>)>,
    rank: usize,
) -> (Child, UnixStream) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    command.envs([("PMI_FD", "0"), ("TRANSOM_INTERFACE", "lo")]).env_remove("LD_LIBRARY_PATH");
    command.env("PMI_RANK", rank.to_string()).stdin(OwnedFd::from(theirs));
    let lines = BufReader::new(ours.try_clone().unwrap()).lines().map_while(Result::ok);
    thread::spawn(move || {
        lines.map(Some).chain([None]).try_for_each(|it| requests.send((rank, it)))
    });
    (command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap(), ours)
}

/// Runs a step as `srun --mpi=pmi2` does: only an abort ends it early. Says too how many ranks
/// have finalized.
fn step(size: usize, mapping: &str, task: impl Fn(usize) -> Command) -> (Vec<Finished>, usize) {
    let (ranks, finalized, _) = part_of_step([size, size], mapping, task);
    (ranks, finalized)
}

/// The same for the first `size` ranks of a `whole` job, whose others have put what rank 0 has.
/// Counts each one's requests too.
pub fn part_of_step(
    [size, whole]: [usize; 2],
    mapping: &str,
    task: impl Fn(usize) -> Command,
) -> (Vec<Finished>, usize, Vec<usize>) {
    let (sender, requests) = channel();
    let start = |rank| {
        let mut command = task(rank);
        command.env("PMI_SIZE", whole.to_string());
        start(command, sender.clone(), rank)
    };
    let (mut tasks, sockets): (Vec<_>, Vec<_>) = (0..size).map(start).unzip();
    let answer = |rank: usize, text: &str| _ = writeln!(&sockets[rank], "cmd={text}");
    let (mut store, mut fresh) = (HashMap::new(), HashMap::new());
    store.extend((!mapping.is_empty()).then(|| ("PMI_process_mapping".into(), mapping.into())));
    let (mut open, mut fenced, mut finalized, mut counts) = (size, 0, 0, vec![0; size]);
    let played = |key: &str| match key.rsplit_once('-') {
        Some((name, owner)) if owner.parse().is_ok_and(|it: usize| it >= size) => {
            format!("{name}-0")
        }
        _ => key.into(),
    };
    while open > 0 {
        let Ok((rank, request)) = requests.recv_timeout(Duration::from_secs(60)) else {
            tasks.iter_mut().for_each(|task| task.kill().unwrap());
            panic!("the step hangs");
        };
        let Some(request) = request else {
            open -= 1;
            continue;
        };
        counts[rank] += 1;
        let fields: HashMap<_, _> = request.split(' ').flat_map(|it| it.split_once('=')).collect();
        match fields["cmd"] {
            "init" => answer(rank, "response_to_init rc=0 pmi_version=1 pmi_subversion=1"),
            "get_my_kvsname" => answer(rank, "my_kvsname rc=0 kvsname=1.0"),
            "get" => match store.get(&played(fields["key"])) {
                Some(value) => answer(rank, &format!("get_result rc=0 value={value}")),
                None => answer(rank, "get_result rc=1"),
            },
            "put" => {
                fresh.insert(fields["key"].to_owned(), fields["value"].to_owned());
                answer(rank, "put_result rc=0");
            }
            "barrier_in" => {
                fenced += 1;
                if fenced % size == 0 {
                    store.extend(fresh.drain());
                    (0..size).for_each(|rank| answer(rank, "barrier_out rc=0"));
                }
            }
            "finalize" => {
                finalized += 1;
                answer(rank, "finalize_ack rc=0");
            }
            "abort" => abort(&mut tasks),
            other => panic!("{other}"),
        }
    }
    let ranks = tasks.into_iter().map(|task| task.wait_with_output().unwrap().into());
    (ranks.collect(), finalized, counts)
}

/// As on a real cluster, the signal takes a moment, in which ranks may still write.
fn abort(tasks: &mut [Child]) {
    thread::sleep(Duration::from_millis(100));
    tasks.iter_mut().for_each(|task| task.kill().unwrap());
}

fn task(program: &CProgram, argument: &str) -> Command {
    let mut command = Command::new(program.path());
    command.current_dir(program.folder()).arg(argument);
    command
}

fn outputs((ranks, finalized): (Vec<Finished>, usize)) -> String {
    let size = ranks.len();
    let outputs = ranks.into_iter().map(Finished::expect_success).collect();
    assert_eq!(finalized, size);
    outputs
}

#[test]
fn ranks_find_each_other_with_any_mapping_or_none() {
    let program = behaviour();
    let together = ["0 of 3", "1 of 3", "2 of 3"];
    for (mapping, places) in [
        (ONE_HOST, together),
        ("(vector,0)", together),
        ("", together),
        ("(of,the,future)", together),
        ("(vector,[(0,2,1)]x2)", ["0 of 2", "0 of 1", "1 of 2"]),
        ("(vector,(0,1,2),1)", ["0 of 2", "1 of 2", "0 of 1"]),
    ] {
        let lines = (0..).zip(places).map(|(rank, place)| format!("rank {rank} is {place}\n"));
        let found = outputs(step(3, mapping, |_| task(&program, "hosts")));
        assert_eq!(found, lines.collect::<String>(), "{mapping}");
    }
}

#[test]
fn a_later_session_still_finds_its_peers() {
    let program = behaviour();
    let output = outputs(step(3, "(vector,(0,3,1))", |_| task(&program, "later")));
    assert_eq!(output, "rank 2 hears from rank 1\n");
}

#[test]
fn hangs_are_reported_once_on_any_number_of_hosts() {
    let program = CProgram::build("hangs_stuck", Abi::Standard);
    let cases = [
        ("ring", "4 ranks wait for each other in a cycle"),
        ("some_ranks", "ranks 0 and 1 wait for each other"),
    ];
    for mapping in ["(vector,(0,1,4))", "(vector,(0,2,1))"] {
        for (case, cause) in cases {
            let task = |_| {
                let mut task = task(&program, case);
                task.arg("wrong");
                task
            };
            let report: String = step(4, mapping, task).0.into_iter().map(|it| it.stderr).collect();
            assert!(report.matches("deadlock").count() == 1 && report.contains(cause), "{report}");
        }
    }
}

#[test]
fn a_dead_rank_ends_the_step() {
    let program = behaviour();
    let (ranks, _) = step(3, ONE_HOST, |_| task(&program, "die"));
    let report = &ranks[1].stderr;
    assert!(report.starts_with("rank 1 of 3: ") && ranks[1].status != 0, "{ranks:?}");
    assert!(report.contains("lost rank 2: it ended without calling MPI_Finalize\n"), "{ranks:?}");
}

#[test]
fn a_peer_that_libfabric_has_lost_is_named() {
    let program = behaviour();
    let (ranks, _) = step(2, "(vector,(0,2,1))", |_| on_libfabric(task(&program, "vanish")));
    let report = "lost rank 1 at 127.0.0.1: it ended without calling MPI_Finalize\n";
    assert!(ranks[0].stderr.contains(report) && ranks[0].status != 0, "{ranks:?}");
}

#[test]
fn a_rank_may_start_programs_and_spawn_jobs() {
    let program = CProgram::build("launch_joining", Abi::Standard);
    assert_eq!(outputs(step(2, ONE_HOST, |_| task(&program, "child"))), "rank 0 of 1\n".repeat(2));
    let program = CProgram::build("dynamic", Abi::Standard);
    let output = outputs(step(2, ONE_HOST, |_| task(&program, "spawn")));
    assert_eq!(output, "a child is done\n".repeat(3));
}

#[test]
fn a_wrapper_that_closes_the_socket_is_named() {
    let program = CProgram::build("launch_joining", Abi::Standard);
    let (ranks, _) = step(2, ONE_HOST, |_| {
        let mut wrapper = Command::new("sh");
        wrapper.args(["-c", "\"$0\" </dev/null; exit $?"]).arg(program.path());
        wrapper
    });
    for rank in ranks {
        assert!(rank.status != 0 && rank.stderr.contains("PMI_FD=0, was closed"), "{rank:?}");
    }
}

#[test]
fn bound_ranks_count_each_others_cores() {
    if env::var_os("PMI_FD").is_some() {
        transom_comm::init().unwrap();
        let host = transom_comm::host();
        eprint!("{:?}", (host.cores(), host.is_oversubscribed(), host.has_spare_core()));
        return transom_comm::finalize().unwrap();
    }
    let (allowed, test) = (cpus::allowed().unwrap(), thread::current());
    for (stride, cores) in [(0, 1), (1, usable_cores().min(2))] {
        let (ranks, _) = step(2, ONE_HOST, |rank| {
            let mut bound = Command::new("taskset");
            bound.args(["-c", &allowed[rank * stride % allowed.len()].to_string()]);
            bound
                .arg(env::current_exe().unwrap())
                .args(test.name())
                .args(["--exact", "--nocapture"]);
            bound
        });
        for rank in ranks {
            assert_eq!(rank.stderr, format!("{:?}", (cores, cores < 2, false)));
        }
    }
}

/// Makes each call of a job fail in turn, and then has each that can block interrupted.
fn sweep(job: impl Fn(&[(&str, &Path)]) -> Vec<Finished>) {
    let shim = CProgram::build_with("launch_faults", Abi::Standard, ["-shared", "-fPIC"]);
    let (library, counter) = (shim.path(), shim.folder().join("counter"));
    let variables = [
        ("LD_PRELOAD", &*library),
        ("FAULT_COUNTER", &counter),
        ("FAULT_INTERRUPT", Path::new("1")),
    ];
    for interrupts in [false, true] {
        for call in 1i32.. {
            fs::write(&counter, call.to_ne_bytes()).unwrap();
            let ended = job(&variables[..2 + usize::from(interrupts)]);
            let has_failed =
                i32::from_ne_bytes(fs::read(&counter).unwrap().try_into().unwrap()) <= 0;
            let names_cause = ended.iter().any(|it| it.stderr.contains("Cannot allocate memory"));
            let is_excused = has_failed && !interrupts && names_cause;
            assert!(is_excused || ended.iter().all(|it| it.status == 0), "call {call}: {ended:?}");
            let is_sound = |it: &Finished| it.status != 124 && !it.stderr.contains("panicked");
            assert!(ended.iter().all(is_sound), "call {call}: {ended:?}");
            if !has_failed {
                assert!(call > 1, "no call was counted");
                break;
            }
        }
    }
}

#[test]
fn a_failing_call_during_start_up_is_named_under_a_scheduler() {
    let program = CProgram::build("launch_session", Abi::Standard);
    sweep(|variables| {
        let task = |_| {
            let mut command = task(&program, "");
            command.envs(variables.iter().copied());
            command
        };
        step(3, "(vector,(0,2,1))", task).0
    });
}

#[test]
fn a_failing_call_during_start_up_is_named_under_mpiexec() {
    let program = CProgram::build("launch_session", Abi::Standard);
    for hosts in ["localhost:2", "127.0.0.2,127.0.0.3"] {
        sweep(|variables| {
            let mut mpiexec = installed("mpiexec");
            mpiexec.envs(variables.iter().copied()).args(["-hosts", hosts]).arg(program.path());
            vec![Finished::of(&mut mpiexec)]
        });
    }
}
