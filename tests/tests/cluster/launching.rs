//! Starting ranks through a remote shell.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use transom_tests::{Finished, installed};

use crate::sorted_lines;

/// As ssh does, it joins its words for a shell, in a bare login that chatters.
const SHELL: &str =
    "#!/bin/sh\necho \"$@\" >>\"$0.log\"; shift; echo Welcome; cd /; exec env -i sh -c \"$*\"\n";

#[test]
fn arguments_and_variables_arrive_unchanged() {
    let folder = tempfile::tempdir().unwrap();
    let shell = folder.path().join("a shell");
    fs::write(&shell, SHELL).unwrap();
    let odd = OsStr::from_bytes(b"it's \"$(x)\" `y`;\n\\ \xff*");
    let mut mpiexec = installed("mpiexec");
    mpiexec
        .current_dir(&folder)
        .env("ODD", odd)
        .arg("-launcher-exec")
        .arg(format!("sh '{}'", shell.display()));
    mpiexec.args(["-hosts", "127.0.0.2,127.0.0.3", "sh", "-c"]);
    mpiexec.arg(r#"printf %s%s "$0" "$ODD" >rank$TRANSOM_RANK"#).arg(odd);
    assert_eq!(Finished::of(&mut mpiexec).expect_success(), "");
    for rank in ["rank0", "rank1"] {
        assert_eq!(fs::read(folder.path().join(rank)).unwrap(), odd.as_bytes().repeat(2));
    }
    let log = fs::read_to_string(folder.path().join("a shell.log")).unwrap();
    assert!(log.lines().all(|line| line.ends_with("mpiexec --agent")), "{log}");
}

#[test]
fn host_files_read_as_people_type_them() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let places = |options: &[&str]| {
        let mut mpiexec = installed("mpiexec");
        mpiexec.arg("-f").arg(file.path()).args(options);
        sorted_lines(mpiexec.args(["sh", "-c", "echo $TRANSOM_RANK:$MPI_LOCALRANKID"])).join(" ")
    };
    let windows = "\u{feff}# ours\r\n\r\n 127.0.0.2 Slots = 2 # big\r\n127.0.0.3\t";
    for text in ["127.0.0.2:2\n127.0.0.3:1\n", windows] {
        fs::write(file.path(), text).unwrap();
        assert_eq!(places(&[]), "0:0 1:1 2:0");
    }
    assert_eq!(places(&["-ppn", "1", "-n", "3"]), "0:0 1:0 2:1");
    assert_eq!(places(&["--map-by", "node"]), "0:0 1:0 2:1");
    assert_eq!(places(&["--map-by", "ppr:2:node"]), "0:0 1:1 2:0 3:1");
    fs::write(file.path(), "127.0.0.2 max_slots=1\n127.0.0.3 slots=1 max_slots=3\n").unwrap();
    assert_eq!(places(&["-n", "4"]), "0:0 1:0 2:1 3:2");
    let full =
        Finished::of(installed("mpiexec").args(["-n", "5", "-f"]).arg(file.path()).arg("true"));
    assert!(full.status == 2 && full.stderr.contains("no host has room for rank 4"), "{full:?}");
    fs::write(file.path(), "127.0.0.2\n-oProxyCommand=x\n").unwrap();
    let refused = Finished::of(installed("mpiexec").arg("-f").arg(file.path()).arg("true"));
    assert!(
        refused.status == 2 && refused.stderr.contains("in line 2 of the host file"),
        "{refused:?}"
    );
}

#[test]
fn a_host_that_cannot_start_is_named() {
    let hosts = ["-hosts", "127.0.0.2,127.0.0.3"];
    let job =
        Finished::of(installed("mpiexec").args(hosts).args(["-launcher-exec", "false", "true"]));
    assert!(job.status == 1 && job.stderr.contains(": cannot log in"), "{job:?}");
    let job = Finished::of(installed("mpiexec").args(hosts).arg("./absent"));
    assert!(job.status == 127 && job.stderr.contains("host 127.0.0."), "{job:?}");
}
