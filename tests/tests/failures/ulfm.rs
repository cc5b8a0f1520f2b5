//! Jobs that go on without some of their ranks.

use std::sync::LazyLock;

use transom_tests::{Abi, CProgram, Finished, HOSTS, installed, source_folder};

static PROGRAM: LazyLock<CProgram> = LazyLock::new(|| CProgram::build("ulfm", Abi::Mpich));

/// Runs a scene on five ranks, on one host and on three, and expects so many `survivors`.
#[track_caller]
fn play(options: &str, scene: &str, survivors: usize) {
    for hosts in ["localhost", HOSTS] {
        let (folder, mut mpiexec) = (tempfile::tempdir().unwrap(), installed("mpiexec"));
        mpiexec
            .current_dir(&folder)
            .args(options.split_whitespace())
            .args(["-hosts", hosts, "-n", "5"]);
        let ended = Finished::of(
            mpiexec.args(["--timeout", "40"]).arg(PROGRAM.path()).args(scene.split(' ')),
        );
        let deaths = ended.stderr.matches("; the other ranks go on").count();
        let found = (ended.status, ended.stdout.lines().count(), deaths);
        assert_eq!(found, (0, survivors, 5 - survivors), "{scene} on {hosts}: {}", ended.stderr);
    }
}

fn seeds() -> std::ops::Range<u32> {
    0..std::env::var("TRANSOM_TEST_SEEDS").map_or(2, |count| count.parse().unwrap())
}

#[test]
fn revoking_needs_no_option() {
    play("", "revoking", 5);
    play("--with-ft ulfm", "revoking", 5);
}

#[test]
fn messages_that_need_a_dead_rank_fail() {
    play("--with-ft ulfm", "messages", 4);
}

#[test]
fn so_do_windows_whose_lock_it_holds() {
    play("-disable-auto-cleanup", "windows", 4);
}

#[test]
fn deaths_at_random_moments_are_errors_and_never_wrong_results() {
    for seed in seeds() {
        for scene in ["talking", "locking", "writing"] {
            play("--with-ft ulfm", &format!("{scene} {seed}"), 2);
        }
    }
}

#[test]
fn without_the_option_a_death_ends_the_job() {
    let ended = Finished::of(PROGRAM.command(5).arg("messages"));
    assert_eq!((ended.status, &*ended.stdout), (137, ""), "{}", ended.stderr);
}

#[test]
fn a_job_with_no_survivor_fails() {
    let ended = Finished::of(installed("mpiexec").args([
        "--with-ft",
        "ulfm",
        "-n",
        "3",
        "sh",
        "-c",
        "kill -9 $$",
    ]));
    assert_eq!(ended.status, 137, "{}", ended.stderr);
}

#[test]
fn fortran_has_the_calls() {
    let folder = tempfile::tempdir().unwrap();
    for binding in ["-DCLASSIC", "-DF08"] {
        let source = source_folder().join("tests/fortran/survivors.F90");
        Finished::of(installed("mpifort").current_dir(&folder).arg(binding).arg(source))
            .expect_success();
        let mut mpiexec = installed("mpiexec");
        mpiexec.current_dir(&folder).args(["--with-ft", "ulfm", "-n", "3", "./a.out"]);
        assert_eq!(Finished::of(&mut mpiexec).expect_success(), "2 T\n2 T\n");
    }
}
