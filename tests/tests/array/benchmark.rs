//! `transom bench checkpoint`, at a size at which only its rows and its tidiness mean anything.

use transom_tests::{Finished, installed};

use crate::support::{names_in, transom};

#[test]
fn the_benchmark_exports_its_rows_and_leaves_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let words = "bench checkpoint --size 8M --rounds 1 --csv rows.csv".split(' ');
    Finished::of(installed("transom").args(words).current_dir(&folder)).expect_success();
    assert_eq!(names_in(folder.path()), ["rows.csv"]);
    let rows = std::fs::read_to_string(folder.path().join("rows.csv")).unwrap();
    let works: Vec<_> = rows
        .lines()
        .skip(1)
        .map(|row| row.trim_start_matches('"').split(' ').next().unwrap())
        .collect();
    assert_eq!(works, ["durable", "pause", "restart"]);

    let refused = transom("bench checkpoint", folder.path().join("missing"));
    assert!(refused.status == 1 && refused.stderr.contains("missing"), "{refused:?}");
}
