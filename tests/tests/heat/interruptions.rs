//! Runs that are killed, told to stop, or resumed with other arguments.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use transom_tests::Finished;

use crate::support::{Bench, noise, npy_of};

fn start(bench: &Bench, words: &str) -> Child {
    let mut command = bench.command("transom", &format!("heat {words} --output out.npy"));
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Kills this many runs at random moments. Each is resumed on another number of ranks, and every
/// simulation must end as an undisturbed one does.
fn kill_and_resume(kills: usize, seed: u64) {
    const CASE: &str = "--size 32,24,24 --steps 60";
    let resumable = format!("{CASE} --checkpoint saved --every 3");
    let mut random = fastrand::Rng::with_seed(seed);
    let undisturbed = Bench::new().result(CASE);
    // It settles where three runs in four are killed, however fast the machine is.
    let mut latest = Duration::from_millis(200);
    let (mut killed, mut resumed, mut ranks) = (0, 0, 0);
    while killed < kills {
        let bench = Bench::new();
        loop {
            ranks = (ranks + random.usize(..7)) % 8 + 1;
            let mut job = start(&bench, &format!("-n {ranks} {resumable}"));
            if killed < kills {
                std::thread::sleep(latest.mul_f64(random.f64()));
                // Ranks die with their launcher, each at a moment of its own.
                job.kill().unwrap();
            }
            let run = Finished::from(job.wait_with_output().unwrap());
            assert_eq!(run.stderr, "", "seed {seed}");
            resumed += usize::from(run.stdout.contains("resuming at step"));
            latest = latest.mul_f64(if run.status == 0 { 0.75 } else { 1.1 });
            if run.status == 0 {
                break;
            }
            assert_eq!(run.status, -(Signal::SIGKILL as i32), "seed {seed}: {run:?}");
            killed += 1;
        }
        assert!(fs::read(bench.path("out.npy")).unwrap() == undisturbed, "seed {seed}");
        Finished::of(&mut bench.command("transom", "checkpoint verify saved")).expect_success();
    }
    println!("{killed} runs were killed, and {resumed} resumed from a checkpoint");
}

#[test]
fn killed_runs_end_as_an_undisturbed_one_does() {
    kill_and_resume(8, 1);
}

#[test]
#[ignore = "takes minutes"]
fn so_do_two_hundred() {
    kill_and_resume(200, fastrand::u64(..));
}

#[test]
fn sigterm_saves_and_the_next_run_resumes() {
    let bench = Bench::new();
    let job = start(&bench, "-n 2 --size 16,16,16 --steps 99999999999 --checkpoint saved");
    // All ranks watch for the signal by the time that the folder is there.
    let deadline = Instant::now() + Duration::from_secs(100);
    while !bench.path("saved").exists() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(2));
    }
    kill(Pid::from_raw(job.id() as i32), Signal::SIGTERM).unwrap();
    let run = Finished::from(job.wait_with_output().unwrap());
    assert_eq!((run.status, bench.names()), (143, vec!["saved".into()]));
    let places = run.stderr.strip_prefix("where the ranks were at SIGTERM:\n");
    assert!(places.is_some_and(|it| it.lines().all(|line| line.starts_with("  "))), "{run:?}");
    let said = run.stdout.split_once("saved step ").unwrap().1;
    let step: u64 = said.split(' ').next().unwrap().parse().unwrap();

    let case = format!("--size 16,16,16 --steps {}", step + 3);
    let report = bench
        .heat(&format!("-n 3 {case} --checkpoint saved --output resumed.npy"))
        .expect_success();
    assert!(report.contains(&format!("resuming at step {step} from")), "{report}");
    assert!(fs::read(bench.path("resumed.npy")).unwrap() == bench.result(&case));
}

#[test]
fn a_checkpoint_of_another_simulation_is_refused() {
    let bench = Bench::new();
    let first = bench.result("-n 2 --size 9,9,9 --steps 4 --checkpoint saved --every 2");
    fs::write(bench.path("in.npy"), npy_of([9; 3], &noise([9; 3]))).unwrap();
    for (words, reason) in [
        ("--input in.npy --steps 6", "comes from another input"),
        ("--size 9,9,8 --steps 6", "has the shape 9×9×9"),
        ("--size 9,9,9 --steps 3", "is at step 4, beyond --steps 3"),
    ] {
        let run = bench.heat(&format!("-n 2 {words} --checkpoint saved --output out.npy"));
        assert_eq!((run.status, run.stderr.matches(reason).count()), (1, 1), "{run:?}");
    }
    fs::write(bench.path("saved/checkpoint-000002/temperature.npy"), "damaged").unwrap();
    let run = bench.heat("--size 9,9,9 --steps 4 --checkpoint saved --output out.npy");
    assert!(
        run.stderr.contains("000002/temperature.npy") && run.stdout.contains("resuming at step 2"),
        "{run:?}"
    );
    assert!(fs::read(bench.path("out.npy")).unwrap() == first);
}

#[test]
fn without_checkpoints_sigterm_tells_where_the_ranks_were() {
    let bench = Bench::new();
    let mut job = start(&bench, "-n 2 --size 32,32,32 --steps 100000000");
    let mut output = BufReader::new(job.stdout.take().unwrap());
    output.read_line(&mut String::new()).unwrap();
    kill(Pid::from_raw(job.id() as i32), Signal::SIGTERM).unwrap();
    let ended = Finished::from(job.wait_with_output().unwrap());
    let has_places = ended.stderr.contains("where the ranks were at SIGTERM");
    assert!(has_places && ended.stderr.contains("killed by signal 15"), "{ended:?}");
}
