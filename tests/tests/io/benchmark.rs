//! `transom bench io` on an array of the user's, at a size at which its figures mean nothing.

use std::fs;
use std::path::Path;

use transom_tests::{Finished, HOSTS, installed, prefix};

const ARRAY: &str = "bench io --shape 37x20x50 --element 12 --grid 2,1,2 --halo 1,0,3 --rounds 1";

fn bench(folder: &Path, hosts: Option<&str>, words: &str) -> Finished {
    let mut command = installed(if hosts.is_some() { "mpiexec" } else { "transom" });
    if let Some(hosts) = hosts {
        command.args(["-hosts", hosts, "-n", "4"]).arg(prefix().join("bin/transom"));
    }
    Finished::of(command.args(words.split(' ')).current_dir(folder))
}

#[test]
fn rows_record_their_job_on_one_host_and_across_hosts() {
    for (hosts, count) in [(None, 1), (Some(HOSTS), 2)] {
        let folder = tempfile::tempdir().unwrap();
        let more = "--quick --hint CB_NODES=2 --json rows.json --csv rows.csv --chart rows.svg";
        let shown = bench(folder.path(), hosts, &format!("{ARRAY} {more}")).expect_success();
        assert_eq!(shown.matches("37×20×50").count(), 4, "{shown}");
        let [json, csv, svg] = ["json", "csv", "svg"]
            .map(|kind| fs::read_to_string(folder.path().join(format!("rows.{kind}"))).unwrap());
        let row = &serde_json::from_str::<serde_json::Value>(&json).unwrap()[1];
        let expected = serde_json::json!({
            "work": "collective write, 37×20×50", "ranks": 4, "hosts": count, "bytes": 444_000,
            "shape": [37, 20, 50], "element_bytes": 12, "grid": [2, 1, 2], "halo": [1, 0, 3],
            "hints": {"cb_nodes": "2"},
        });
        expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(row[key], *value));
        let end = format!(",4,{count},444000,37x20x50,12,2x1x2,1x0x3,cb_nodes=2");
        assert_eq!(csv.lines().filter(|line| line.ends_with(&end)).count(), 4, "{csv}");
        assert!(svg.contains("independent read") && svg.contains("collective read"));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
    }
}

#[test]
fn tuning_writes_a_file_that_the_library_reads() {
    for hosts in [None, Some(HOSTS)] {
        let folder = tempfile::tempdir().unwrap();
        let words = format!("{ARRAY} --hint cb_nodes=3 --tune best --json rows.json");
        let shown = bench(folder.path(), hosts, &words).expect_success();
        assert!(shown.contains("cb_buffer_size=") && !shown.contains("cb_nodes="), "{shown}");
        let text = fs::read_to_string(folder.path().join("best")).unwrap();
        let hints = Vec::from_iter(text.lines().skip(1).map(|line| line.split_once(' ').unwrap()));
        assert!(text.starts_with('#') && hints.contains(&("cb_nodes", "3")), "{text}");
        for (key, value) in hints {
            assert_eq!(transom_io::check_hint(key, value), Ok(()));
            let mut kept = shown.lines().filter(|line| line.ends_with("kept"));
            let last = kept.rfind(|line| line.starts_with(key)).unwrap_or("cb_nodes=3 ");
            assert!(last.starts_with(&format!("{key}={value} ")), "{shown}\n{text}");
        }
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    }
}

#[test]
fn mistakes_are_refused_before_anything_is_measured() {
    let folder = tempfile::tempdir().unwrap();
    for (hosts, words, why) in [
        (None, "--hint cb_node=2", "there is no hint \"cb_node\""),
        (None, "--hint cb_nodes=many", "cb_nodes takes a count"),
        (None, "--shape 8,8 --grid 2,2 -n 3", "--grid has 4 rank(s), but the job has 3"),
        (None, "--shape 8,8 --grid 2,0", "--grid must have 1 to"),
        (None, "--shape 8,8 --halo 1,1,1", "--halo has 3"),
        (None, "--shape 8,0", "with none"),
        (None, "--shape 8,-8", "whole numbers"),
        (None, "--shape 99999999999,99999999999", "too large"),
        (None, "--shape 8 --halo 18446744073709551615", "too large"),
        (None, "--grid 2,2", "--shape"),
        (None, "--tune missing/best", "no such folder"),
        (Some(HOSTS), "--shape 8,8 --grid 3,1", "the job has 4"),
        (Some(HOSTS), "--tune missing/best", "no such folder"),
    ] {
        let ran = bench(folder.path(), hosts, &format!("bench io {words}"));
        assert!(ran.status != 0 && ran.stdout.is_empty(), "{words}: {ran:?}");
        assert!(ran.stderr.contains(why) && !ran.stderr.contains("panicked"), "{words}: {ran:?}");
    }
}
