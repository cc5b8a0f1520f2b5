//! The Python package, by the self-checking scripts in `tests/python`.

use std::path::Path;

use transom_tests::{Finished, prefix, python, source_folder};

fn run_in(folder: &Path, ranks: Option<usize>, words: &str) -> Finished {
    let (script, arguments) = words.split_once(' ').unwrap_or((words, ""));
    let mut command = python(ranks);
    command
        .arg(source_folder().join(format!("tests/python/{script}.py")))
        .args(arguments.split_whitespace());
    Finished::of(command.env("PREFIX", prefix()).current_dir(folder))
}

fn run(ranks: usize, words: &str) -> Finished {
    run_in(tempfile::tempdir().unwrap().path(), Some(ranks), words)
}

#[test]
fn halos_and_transfers_match_numpy() {
    run(4, "arrays").expect_success();
}

#[test]
fn checkpoints_restore_on_other_ranks_and_open_without_a_job() {
    let folder = tempfile::tempdir().unwrap();
    for (ranks, words) in
        [(Some(3), "save"), (Some(3), "restore"), (Some(2), "restore"), (None, "look")]
    {
        run_in(folder.path(), ranks, &format!("checkpoints {words}")).expect_success();
    }
}

#[test]
fn mistakes_raise_on_every_rank() {
    run(2, "mistakes").expect_success();
}

#[test]
fn the_process_shares_one_library_with_mpi4py() {
    for order in ["first", "last"] {
        run(3, &format!("beside_mpi4py {order}")).expect_success();
    }
}

#[test]
fn a_wait_lets_threads_run_and_answers_ctrl_c() {
    for call in ["exchange", "save"] {
        let ended = run(2, &format!("waiting {call}"));
        assert_eq!((ended.status, &*ended.stdout), (130, "interrupted\n"), "{ended:?}");
    }
}

#[test]
fn a_failed_or_stuck_job_ends() {
    let failed = run(2, "waiting failure");
    assert!(failed.status != 0 && failed.stderr.contains("ZeroDivisionError"), "{failed:?}");
    let stuck = run(2, "waiting deadlock");
    assert!(stuck.status != 0 && stuck.stderr.contains("in transom.exchange_halos"), "{stuck:?}");
}
