//! What `mpiexec --check` adds.

use transom_tests::Finished;

use crate::support::CHECKED;

/// The mistake draws `findings` reports, each once, and ends the job with `status`.
#[track_caller]
fn check(case: &str, ranks: usize, (status, findings): (i32, usize), phrases: &[&str]) {
    let ended = CHECKED.run(&["--check"], ranks, case, "wrong");
    CHECKED.expect_phrases(&ended.stderr, phrases);
    let found = ended.stderr.lines().filter(|line| line.starts_with("rank ")).count();
    assert_eq!((ended.status, found), (status, findings), "{}", ended.stderr);
    CHECKED.expect_silence(&["--check"], ranks, case, "right");
    CHECKED.expect_silence(&[], ranks, case, "wrong");
}

const ERROR: (i32, usize) = (1, 1);
const WARNING: (i32, usize) = (0, 1);

macro_rules! cases {
    ($($case:ident on $ranks:literal, $verdict:expr => $phrases:expr;)*) => {$(
        #[test]
        fn $case() {
            check(stringify!($case), $ranks, $verdict, &$phrases);
        }
    )*};
}

cases! {
    types on 2, ERROR => [
        "rank 1 of 2: error: the types of sender and receiver do not match\n  in MPI_Recv at @types\n",
        "rank 0 sent 16 bytes of MPI_INT with tag 3, but they are received as MPI_FLOAT",
        "the checks found 1 error",
    ];
    fields on 2, ERROR => ["in MPI_Sendrecv", "32 bytes of a mix of types that begins with MPI_INT"];
    collective_types on 4, ERROR => ["the types in a collective call do not match\n  in MPI_Allreduce", "rank 2 has MPI_FLOAT"];
    changed_buffer on 2, ERROR => ["a send buffer was changed while the send was pending\n  in MPI_Isend at @changed\n"];
    overlapping_receives on 2, ERROR => [
        "two pending receives write to the same memory\n  in MPI_Irecv at @second_receive\n  the 4 bytes at",
        "also belong to the unfinished MPI_Irecv at @first_receive\n",
    ];
    buffering on 5, WARNING => ["warning: a send returns only because its message is buffered\n  in MPI_Send at @buffered\n"];
    one_origin on 2, ERROR => ["in MPI_Get at @own_get\n  bytes 12..16 of window \"table\" on rank 0 are also accessed by MPI_Put at @own_put\n"];
    two_origins_fence on 3, ERROR => ["bytes 16..20 of window \"table\" on rank 0", "MPI_Put at @put_1\n", "MPI_Put at @put_2\n"];
    two_origins_post on 3, ERROR => ["MPI_Put at @put_1\n", "MPI_Put at @put_2\n"];
    target_types on 2, ERROR => ["the origin has MPI_INT, but the target has MPI_DOUBLE"];
    overlapping_writes on 2, ERROR => ["in MPI_File_write_all at @write\n  ranks 0 and 1 both write bytes 8..12 of file \"out.dat\""];
    header on 2, ERROR => ["ranks 0 and 1 both write bytes 0..4"];
    leaks on 2, (0, 6) => [
        "a window was never freed\n  in MPI_Win_allocate at @window\n",
        "a file was never closed\n  in MPI_File_open at @file\n",
        "a datatype was never freed\n  in MPI_Type_vector at @vector\n",
        "a request was never completed or freed\n  in MPI_Irecv at @request\n",
        "a matched message was never received\n  in MPI_Mprobe at @message\n",
        "a message was never received\n  in MPI_Isend",
    ];
    unreceived on 2, WARNING => ["a message was never received\n  in MPI_Bsend at @unreceived\n", "with tag 6", "(12 bytes) to rank 1"];
}

#[test]
fn a_held_send_is_let_go_when_its_receiver_only_polls() {
    CHECKED.expect_silence(&["--check"], 2, "polling", "right");
}

#[test]
fn many_ranks_on_few_cores_draw_no_report() {
    CHECKED.expect_silence(&["--check"], 64, "buffering", "right");
}

#[test]
fn the_variable_works_like_the_option_but_only_for_all_ranks() {
    let mut mpiexec = CHECKED.command(&[], 2, "types", "wrong");
    assert!(
        Finished::of(mpiexec.env("TRANSOM_CHECK", "1")).stderr.contains("received as MPI_FLOAT")
    );
    let mut mpiexec = CHECKED.command(&["-env", "TRANSOM_CHECK", "1"], 1, "types", "right");
    let ended = Finished::of(mpiexec.args([":", &CHECKED.path(), "types", "right"]));
    assert!(ended.status != 0 && ended.stderr.contains("set for some ranks only"), "{ended:?}");
}
