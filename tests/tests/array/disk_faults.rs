//! Each system call of a save fails in turn.

use nix::libc::{EIO, ENOSPC};
use transom_tests::Abi;

use crate::support::{Saver, Shim, names_in, transom};

fn sweep(how: &str, errno: i32, words: &str) {
    let (saver, shim) = (Saver::new(Abi::Standard), Shim::new());
    saver.run(2, "1 save 1");
    let calls = shim.run(&saver, &format!("1 {how} 1"), None).1.len();
    assert!(calls > 15, "{calls}");
    for call in 0..calls {
        let (output, log) = shim.run(&saver, &format!("1 {how} 2"), Some((call, errno)));
        let failed = &log[call];
        assert_eq!(output.matches(words).count(), 2, "{failed:?}: {output}");
        transom("checkpoint verify", &saver.folder).expect_success();

        let was_renamed = log[..call].iter().any(|earlier| earlier[0] == "rename");
        let step = if was_renamed { 2 } else { 1 };
        assert_eq!(saver.run(3, "1 restore save 1"), format!("restored {step}\n"), "{failed:?}");
        assert_eq!(names_in(&saver.folder).len(), 2, "leftovers after {failed:?}");
    }
}

#[test]
fn a_failed_call_is_an_error_on_every_rank_and_loses_nothing() {
    sweep("save", EIO, "MPI_ERR_IO");
}

#[test]
fn so_is_a_full_disk_during_a_save_in_the_background() {
    sweep("background", ENOSPC, "MPI_ERR_NO_SPACE");
}
