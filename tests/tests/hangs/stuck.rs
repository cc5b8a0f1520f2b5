//! What is reported with no option given.

use std::process::Command;

use transom_tests::Finished;

use crate::support::STUCK;

#[track_caller]
fn check(case: &str, ranks: usize, phrases: &[&str]) {
    let Finished { status, stderr, .. } = STUCK.run(&[], ranks, case, "wrong");
    assert!(![0, 124].contains(&status), "status {status}\n{stderr}");
    STUCK.expect_phrases(&stderr, phrases);
    STUCK.expect_silence(&[], ranks, case, "right");
    STUCK.expect_silence(&["--check"], ranks, case, "right");
}

macro_rules! cases {
    ($($case:ident on $ranks:literal: $phrases:expr;)*) => {$(
        #[test]
        fn $case() {
            check(stringify!($case), $ranks, &$phrases);
        }
    )*};
}

cases! {
    ring on 64: [
        "ranks 0-63: in MPI_Recv at @receive\n",
        "to send a message with tag 7 on communicator \"MPI_COMM_WORLD\" (0 for rank 63; 1 for rank 0;",
        "cause: 64 ranks wait for each other in a cycle: 0 -> 63 -> 62",
    ];
    long_sends on 2: [
        "ranks 0, 1: in MPI_Send at @long_send\n",
        "to receive a message with tag 3",
        "cause: ranks 0 and 1 wait for each other",
    ];
    other_tag on 2: [
        "rank 0: in MPI_Finalize at @finalize\n",
        "cause: rank 1 waits for rank 0, which has reached MPI_Finalize",
        "near miss at rank 1: rank 0 has sent a message with tag 5 on communicator \"MPI_COMM_WORLD\" (4 bytes), but it has another tag",
    ];
    other_communicator on 2: ["rank 0: in MPI_Ssend", "on communicator \"copy\" (4 bytes), but it is on another communicator"];
    wait_for_all on 4: ["rank 0: in MPI_Waitall at @waitall\n    waiting for ranks 1, 3 to send a message with tag 4"];
    probe on 2: ["rank 0: in MPI_Probe", "waiting for any rank to send a message with any tag"];
    late_for_barrier on 5: [
        "ranks 0-3: in MPI_Barrier at @barrier\n    waiting for rank 4 to take part in a collective call",
        "cause: ranks 0 and 4 wait for each other",
    ];
    nonblocking_collective on 2: ["rank 0: in MPI_Wait", "waiting for rank 1 to take part in a collective call on an unnamed communicator"];
    fence on 2: ["rank 0: in MPI_Win_fence", "waiting for rank 1 to take part in a collective call on window \"halo\"", "rank 1: in MPI_Barrier"];
    no_post on 3: ["ranks 1, 2: in MPI_Win_start", "waiting for rank 0 to call MPI_Win_post on window \"halo\""];
    no_complete on 3: ["rank 0: in MPI_Win_wait", "waiting for rank 2 to call MPI_Win_complete on window \"halo\""];
    locks on 2: [
        "waiting for rank 1 to release the lock on rank 1 of window \"accounts\"",
        "cause: ranks 0 and 1 wait for each other",
    ];
    lock_all on 2: ["rank 1: in MPI_Win_lock", "waiting for rank 0 to release the lock on rank 1 of the unnamed window"];
    collective_write on 2: ["rank 0: in MPI_File_write_at_all", "waiting for rank 1 to take part in a collective call on file \"out.dat\""];
    nonblocking_write on 2: ["rank 0: in MPI_Wait", "waiting for rank 1 to take part in a collective call on file \"out.dat\""];
    skipped_write on 2: ["rank 0 is in MPI_File_write_all, but rank 1 is in MPI_File_close"];
    other_collective on 3: ["collectives do not match", "is in MPI_Bcast with root 0", "is in MPI_Reduce of MPI_SUM with root 0"];
    other_root on 2: ["MPI_Bcast with root 0", "MPI_Bcast with root 1"];
    other_operation on 2: ["MPI_Allreduce of MPI_SUM", "MPI_Allreduce of MPI_MAX"];
    other_count on 2: ["rank 0 sent 8 bytes where rank 1 expects 12"];
    truncation on 2: ["rank 1 sent 32 bytes with tag 2, but the receive has room for 4"];
    no_finalize on 2: ["rank 1 of 2 exited with status 0 without calling MPI_Finalize"];
    threads on 2: ["ranks 0, 1: in MPI_Recv at @receive\n", "cause: ranks 0 and 1 wait for each other"];
}

#[test]
fn a_rank_that_computes_or_sleeps_is_not_reported() {
    STUCK.expect_silence(&[], 3, "slow_partner", "right");
}

#[test]
fn what_the_ranks_have_printed_is_not_lost() {
    let stdout = STUCK.run(&[], 2, "other_tag", "wrong").stdout;
    assert!(stdout.contains("rank 0 got here") && stdout.contains("rank 1 got here"), "{stdout}");
}

#[test]
fn a_program_without_a_launcher_reports_itself() {
    let mut program = Command::new(STUCK.path());
    let ended = Finished::of(
        program
            .current_dir(env!("CARGO_TARGET_TMPDIR"))
            .args(["ring", "wrong"])
            .env_remove("LD_LIBRARY_PATH"),
    );
    assert_eq!(ended.status, 1);
    STUCK.expect_phrases(&ended.stderr, &["in MPI_Recv at @receive\n", "rank 0 waits for itself"]);
}

#[test]
fn a_deadlock_is_still_reported_under_the_checks() {
    let ended = STUCK.run(&["--check"], 2, "long_sends", "wrong");
    assert_eq!(ended.status, 1);
    STUCK.expect_phrases(&ended.stderr, &["ranks 0, 1: in MPI_Send at @long_send\n"]);
}
