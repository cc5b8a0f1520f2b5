//! Ranks and hosts killed at random moments, and damage at each level. `make survival-test` runs 200 seeds.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use transom_tests::{Finished, HOSTS, prefix};

use crate::support::Bench;

const CASE: &str = "--size 40,36,32 --steps 300";
static UNDISTURBED: LazyLock<Vec<u8>> =
    LazyLock::new(|| Bench::new().result(&format!("-n 1 {CASE}")));

/// Each host has a local folder of its own.
const LOGIN: &str =
    "#!/bin/sh\nhost=$1; shift; TRANSOM_LOCAL_CHECKPOINTS=$PWD/local/$host exec \"$@\"\n";

fn job(bench: &Bench, options: &str, words: &str) -> Command {
    fs::write(bench.path("login"), LOGIN).unwrap();
    fs::set_permissions(bench.path("login"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut mpiexec = bench.command("mpiexec", &format!("-hosts {HOSTS} --timeout 60 {options}"));
    mpiexec.args(["-launcher-exec", "sh ./login"]).arg(prefix().join("bin/transom"));
    mpiexec.args(
        format!("heat {CASE} --checkpoint saved --output out.npy {words}").split_whitespace(),
    );
    mpiexec.stdout(Stdio::piped()).stderr(Stdio::piped());
    mpiexec
}

/// Those that have not ended.
fn children(parent: u32) -> Vec<u32> {
    let listed = fs::read_to_string(format!("/proc/{parent}/task/{parent}/children"));
    let lives = |pid: &u32| fs::read_link(format!("/proc/{pid}/exe")).is_ok();
    listed.unwrap_or_default().split_whitespace().flat_map(str::parse).filter(lives).collect()
}

fn end(pid: u32) -> bool {
    kill(Pid::from_raw(pid as i32), Signal::SIGKILL).is_ok()
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        paths.flat_map(|it| if it.is_dir() { files_in(&it) } else { vec![it] }).collect();
    files.sort();
    files
}

fn wait_until(job: &mut Child, mut holds: impl FnMut(u32) -> bool) {
    while job.try_wait().unwrap().is_none() && !holds(job.id()) {
        sleep(Duration::from_millis(1));
    }
}

/// Kills a rank, or a host with its memory, but never the last. Says whether there was one.
fn strike(job: &mut Child, random: &mut fastrand::Rng) -> bool {
    let agents = if job.try_wait().unwrap().is_none() { children(job.id()) } else { Vec::new() };
    let hosts: Vec<_> =
        agents.into_iter().map(|it| (it, children(it))).filter(|it| !it.1.is_empty()).collect();
    let Some((agent, ranks)) = random.choice(&hosts) else { return false };
    if hosts.len() == 1 || random.bool() {
        return hosts.len() + ranks.len() > 2 && end(ranks[random.usize(..ranks.len())]);
    }
    let variables = fs::read_to_string(format!("/proc/{agent}/environ")).unwrap_or_default();
    let local = variables.split('\0').find_map(|it| it.strip_prefix("TRANSOM_LOCAL_CHECKPOINTS="));
    let has_ended = end(*agent);
    ranks
        .iter()
        .for_each(|&rank| wait_until(job, |_| fs::read_link(format!("/proc/{rank}/exe")).is_err()));
    local.map(fs::remove_dir_all);
    has_ended
}

fn disturb(options: &str, words: &str, most_kills: usize) {
    let seeds = std::env::var("TRANSOM_TEST_SEEDS").map_or(3, |count| count.parse().unwrap());
    let (mut span, mut kills, mut resumed) = (Duration::ZERO, 0, [0; 2]);
    // The first run is left alone, and tells how long one takes.
    for seed in 0..=seeds {
        let (bench, mut random) = (Bench::new(), fastrand::Rng::with_seed(seed));
        let mut running = job(&bench, options, words).spawn().unwrap();
        // Two failures with no checkpoint would rightly end the restarts.
        wait_until(&mut running, |pid| match words.contains("--survive") {
            true => children(pid).into_iter().flat_map(children).count() == 5,
            false => bench.path("saved").read_dir().is_ok_and(|it| it.count() > 1),
        });
        let began = Instant::now();
        for count in 0..if seed == 0 { 0 } else { random.usize(1..=most_kills) } {
            let is_in_recovery = count > 0 && random.bool();
            sleep(span.mul_f64(random.f64() * if is_in_recovery { 0.05 } else { 0.7 }));
            // Between two runs there is nobody to kill.
            wait_until(&mut running, |pid| {
                children(pid).into_iter().flat_map(children).count() > 0
            });
            kills += u64::from(strike(&mut running, &mut random));
        }
        let Finished { status, stdout, stderr } = running.wait_with_output().unwrap().into();
        span = if seed == 0 { began.elapsed() } else { span };
        assert_eq!(status, 0, "seed {seed}: {stdout}{stderr}");
        assert!(
            fs::read(bench.path("out.npy")).unwrap() == *UNDISTURBED,
            "seed {seed}: {stdout}{stderr}"
        );
        for line in stdout.lines().filter(|line| line.starts_with("resuming")) {
            resumed[usize::from(line.contains("/saved/"))] += 1;
        }
        assert!(seed > 0 || files_in(&bench.path("local")).is_empty());
    }
    println!(
        "{seeds} runs, {kills} kills; resumed {resumed:?} times from the hosts and from the folder"
    );
    assert!(kills > 0 && resumed[0] > 0);
}

#[test]
fn survivors_give_the_same_bytes() {
    disturb("--with-ft ulfm", "--survive --every 5", 3);
}

#[test]
fn restarts_give_the_same_bytes() {
    disturb("--restarts 5", "--every 5", 2);
}

#[test]
fn it_survives_with_no_other_option_and_leaves_nothing_behind() {
    let bench = Bench::new();
    let mut heat =
        bench.command("transom", &format!("heat -n 4 {CASE} --survive --output out.npy"));
    let mut running = heat
        .env("TRANSOM_LOCAL_CHECKPOINTS", bench.path("local"))
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    wait_until(&mut running, |_| bench.path("out.npy.checkpoints").exists());
    assert!(end(children(running.id())[0]));
    assert!(running.wait().unwrap().success());
    assert!(fs::read(bench.path("out.npy")).unwrap() == *UNDISTURBED);
    assert_eq!(
        (bench.names(), files_in(&bench.path("local"))),
        (vec!["local".into(), "out.npy".into()], vec![])
    );

    let refused = Finished::of(&mut job(&bench, "", "--survive"));
    assert!(refused.stderr.contains("--with-ft ulfm"), "{}", refused.stderr);
}
