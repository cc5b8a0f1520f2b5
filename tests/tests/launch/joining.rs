//! Who is part of a job: under other launchers, and with ranks that never use MPI.

use std::process::Command;

use transom_tests::{Abi, CProgram, Finished};

use crate::support::mpiexec;

/// On one host; with rank 2 beside another; and with rank 2 on a host by itself.
const PLACES: [&str; 3] =
    ["-n 3", "-n 3 -hosts 127.0.0.2,127.0.0.3", "-hosts 127.0.0.2,127.0.0.3,127.0.0.4"];

fn joining() -> CProgram {
    CProgram::build("launch_joining", Abi::Standard)
}

fn with(variables: &str, mut command: Command) -> Finished {
    command.envs(variables.split(' ').flat_map(|it| it.split_once('=')));
    Finished::of(command.env_remove("LD_LIBRARY_PATH"))
}

#[test]
fn a_rank_of_another_launcher_says_how_to_start_it() {
    let program = joining();
    for (variables, launcher) in [
        ("SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=4", "srun"),
        ("SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=4 PMIX_RANK=2", "srun"),
        ("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=4 PMIX_RANK=0 SLURM_PROCID=0", "Open MPI"),
        ("PALS_RANKID=0", "PALS"),
        ("PMI_PORT=127.0.0.1:1 PMI_ID=0", "-pmi-port"),
        ("PMI_RANK=0 PMI_SIZE=4", "PMI_FD"),
    ] {
        let rank = with(variables, Command::new(program.path()));
        assert_eq!((rank.status != 0, &*rank.stdout), (true, ""), "{variables}");
        assert!(rank.stderr.contains(launcher) && rank.stderr.contains("--mpi=pmi2"), "{rank:?}");
        assert_eq!(with(variables, program.command(1)).expect_success(), "rank 0 of 1\n");
    }
}

#[test]
fn a_program_that_has_no_peers_is_a_job_of_one() {
    let program = joining();
    for variables in [
        "SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_JOB_ID=7",
        "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0",
        "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=1 PMIX_RANK=0",
        "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0",
    ] {
        let output = with(variables, Command::new(program.path())).expect_success();
        assert_eq!(output, "rank 0 of 1\n");
    }
    let output = Finished::of(program.command(2).arg("child")).expect_success();
    assert_eq!(output, "rank 0 of 1\n".repeat(2));
    let mut unset = mpiexec("-n 2 env -u TRANSOM_JOB");
    assert_eq!(Finished::of(unset.arg(program.path())).expect_success(), output);
}

#[test]
fn only_the_world_model_needs_every_rank() {
    let program = joining();
    for place in PLACES {
        let run = |words: &[&str]| Finished::of(mpiexec(place).arg(program.path()).args(words));
        assert_eq!(run(&["sessions"]).expect_success(), "2 together\n".repeat(2));
        for (words, cause) in [
            (&["sessions", "stuck"][..], "ranks 0 and 1 wait for each other"),
            (&["absent"], "rank 2 of 3 exited without calling MPI_Init"),
        ] {
            let job = run(words);
            assert!(job.status == 1 && job.stderr.contains(cause), "{place}: {job:?}");
        }
    }
}

/// Such a rank has a thread that watches the launcher.
#[test]
fn a_deadlock_is_reported_behind_a_wrapper_that_closes_descriptors() {
    let program = joining();
    let mut wrapped = mpiexec("-n 2 python3 -c");
    wrapped.arg("import subprocess, sys; subprocess.run(sys.argv[1:])").arg(program.path());
    let job = Finished::of(wrapped.args(["sessions", "stuck"]));
    assert!(job.status == 1 && job.stderr.contains("ranks 0 and 1 wait for each other"), "{job:?}");
}

#[test]
fn the_hardware_that_a_rank_is_confined_to_is_told() {
    let program = joining();
    let has_one_cpu = transom_transport::cpus::allowed().unwrap().len() == 1;
    for (options, is_on_one_cpu) in [("", has_one_cpu), ("-bind-to hwthread", true)] {
        let output = Finished::of(mpiexec(options).arg(program.path()).arg("hardware"));
        assert_eq!(output.expect_success(), format!("true\n{is_on_one_cpu}\n"));
    }
}
