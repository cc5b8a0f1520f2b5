//! Races, and what else `mpiexec --check` and `mpicc --check` find, on one host and on two.

use crate::support::{Cases, INSTRUMENTED, RACES, TWO_HOSTS};

/// The mistake draws one report and its twin none, wherever the ranks are.
#[track_caller]
fn check(cases: &Cases, case: &str, ranks: usize, phrases: &[&str]) {
    for hosts in [&[][..], &TWO_HOSTS] {
        let options = [hosts, &["--check"][..usize::from(!case.starts_with("touch"))]].concat();
        let ended = cases.run(&options, ranks, case, "wrong");
        cases.expect_phrases(&ended.stderr, phrases);
        assert_eq!(ended.status, 1, "{}", ended.stderr);
        assert_eq!(ended.stderr.matches(": error: ").count(), 1, "{}", ended.stderr);
        cases.expect_silence(&options, ranks, case, "right");
    }
}

macro_rules! cases {
    ($cases:ident { $($case:ident on $ranks:literal: $phrases:expr;)* }) => {$(
        #[test]
        fn $case() {
            check(&$cases, stringify!($case), $ranks, &$phrases);
        }
    )*};
}

const PUT_AND_GET: [&str; 4] = [
    "accesses of two origins to a window conflict",
    "bytes 4..8 of window \"table\" on rank 0",
    "MPI_Put at @put\n",
    "MPI_Get at @get\n",
];

cases!(RACES {
    by_messages on 3: PUT_AND_GET;
    by_collective on 3: PUT_AND_GET;
    by_flag on 3: PUT_AND_GET;
    by_lock on 2: ["accesses of two origins to a window conflict"];
    message_before_flush on 3: ["rank 2 of 3: error: accesses of two origins"];
    accumulate_types on 2: ["accumulates to the same bytes differ in type or alignment"];
    accumulate_alignment on 2: ["differ in type or alignment", "bytes 4..8"];
    changed_origin on 2: ["an origin buffer was changed before its operation had completed\n  in MPI_Put"];
    shared_result on 2: ["two unfinished operations write to the same memory\n  in MPI_Get", "the 4 bytes at"];
    target_stores on 2: ["a target has stored to its window during a put", "what rank 1 has put there in MPI_Put"];
    no_precede on 2: ["it gives MPI_MODE_NOPRECEDE, but it completes operations"];
    no_put on 2: ["it gives MPI_MODE_NOPUT, but rank 0 then updates it in MPI_Put"];
    overlapping_type on 2: ["a datatype whose entries overlap\n  in MPI_Sendrecv"];
    varying_types on 2: ["in MPI_Gatherv", "rank 1 sends MPI_FLOAT, but rank 0 receives MPI_INT"];
    second_thread on 2: ["the thread level forbids it\n  in MPI_Barrier"];
    independent_writes on 2: ["bytes 4..8 of file \"out.dat\" are also written by rank 0 in MPI_File_write_at at @first_write\n"];
    lost_write on 2: ["the job ends as if all were well\n  in MPI_File_write_at at @lost\n"];
});

cases!(INSTRUMENTED {
    touch_receive on 2: ["in a load at @early_load\n", "the unfinished MPI_Irecv at @pending\n"];
    touch_result on 2: ["the program touches the buffer of an unfinished operation", "the unfinished MPI_Get"];
    touch_flag on 2: ["conflicts with a load or a store of its target"];
    touch_window on 2: ["conflicts with a load or a store of its target", "a load at @window_load\n"];
    touch_too_much on 2: ["a buffer is too small\n  in MPI_Send at @too_much\n  its count and datatype cover 12 bytes, but the object has 8"];
    touch_type on 2: ["it is MPI_FLOAT, but the buffer holds integers of 4 bytes"];
});
