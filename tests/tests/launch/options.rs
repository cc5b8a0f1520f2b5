//! Command lines as people type them for Hydra and Open MPI.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

use transom_tests::{Finished, installed};

use crate::support::{mpiexec, shells, sorted_lines};

#[test]
fn every_spelling_of_the_rank_count_works() {
    for options in [
        "-n 3",
        "-np 3",
        "--np 3",
        "--np=3",
        "-n3",
        "--n 3",
        "-c 3",
        "-ppn 3",
        "--map-by ppr:3:node",
        "--map-by PPR:4:NODE:OVERSUBSCRIBE --rank-by slot -n 3",
        "--mca rmaps_base_oversubscribe 1 --mca hwloc_base_binding_policy none -n 3",
        "-n 5 -n 3 --",
        "-H localhost:3",
        "-hosts localhost,localhost,LOCALHOST",
        "--allow-run-as-root --oversubscribe --mca btl self,vader --map-by :OVERSUBSCRIBE -np 3",
    ] {
        let output = Finished::of(&mut shells(options, "echo $PMI_RANK/$MPI_LOCALNRANKS"));
        assert_eq!(sorted_lines(&output.expect_success()), ["0/3", "1/3", "2/3"], "{options}");
    }
}

#[test]
fn the_launcher_has_three_names() {
    for (program, first) in [("mpiexec", None), ("mpirun", None), ("transom", Some("run"))] {
        let run = |words: &[&str]| Finished::of(installed(program).args(first).args(words));
        assert_eq!(
            run(&["-np", "2", "echo", "--help", "--"]).expect_success(),
            "--help --\n".repeat(2)
        );
        assert!(run(&["--version"]).expect_success().contains("Transom"));
        assert!(run(&["-h"]).expect_success().contains("--bind-to"));
    }
}

#[test]
fn arguments_reach_the_program_unchanged() {
    let words = ["-n", "", "a b", "$HOME", "'", "--", "a:b"].map(OsStr::new);
    let mut command = mpiexec("printf [%s]");
    let output = command.args(words).arg(OsStr::from_bytes(b"\xff")).output().unwrap();
    assert_eq!(output.stdout, b"[-n][][a b][$HOME]['][--][a:b][\xff]");
}

#[test]
fn each_program_has_its_own_variables_and_folder() {
    let show = ["sh", "-c", "echo $TRANSOM_RANK $A $B $C $D $(pwd)"];
    let mut command = mpiexec("-genv A -1 -genv B=all -x C=x=y -wdir /usr -n 2 -env D first");
    command.args(show).args(": -env B own -x D -wdir /".split(' ')).args(show).env("D", "outer");
    assert_eq!(
        sorted_lines(&Finished::of(&mut command).expect_success()),
        ["0 -1 all x=y first /usr", "1 -1 all x=y first /usr", "2 -1 own x=y outer /"]
    );
}

#[test]
fn variables_can_be_withheld() {
    for (options, expected) in [("-genvnone", "."), ("-envlist A", "1."), ("-genvall", "1.2")] {
        let mut command = shells(options, "echo $A.$B");
        let output = Finished::of(command.env("A", "1").env("B", "2")).expect_success();
        assert_eq!(output.trim(), expected);
    }
}

#[test]
fn a_program_is_found_in_the_working_directory() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("/bin/pwd", folder.path().join("mine")).unwrap();
    for options in ["mine", "./mine", "-wdir / ./mine"] {
        Finished::of(mpiexec(options).current_dir(&folder)).expect_success();
    }
    Finished::of(mpiexec("-wdir").arg(folder.path()).arg("./mine")).expect_success();
}

#[test]
fn ranks_are_bound_only_on_request() {
    let allowed = "grep Cpus_allowed_list /proc/self/status | cut -f2";
    let own = Finished::of(std::process::Command::new("sh").args(["-c", allowed])).stdout;
    assert_eq!(Finished::of(&mut shells("-n 2", allowed)).stdout, own.repeat(2));
    let unbound = shells("-n 2 --map-by core --bind-to none", allowed).output().unwrap();
    assert_eq!(Finished::from(unbound).stdout, own.repeat(2));
    for options in ["-bind-to hwthread", "--map-by hwthread", "--map-by numa --bind-to hwthread"] {
        let bound = Finished::of(&mut shells(&format!("-n 2 {options}"), allowed)).expect_success();
        let processors: Vec<usize> = bound.lines().map(|line| line.parse().unwrap()).collect();
        assert_eq!(processors[0] != processors[1], own.contains([',', '-']));
    }
    if let [first, second, ..] = transom_transport::cpus::allowed().unwrap()[..] {
        let pair = format!("{first}{}{second}", if second == first + 1 { '-' } else { ',' });
        for options in ["-bind-to hwthread:2", "--map-by slot:PE=2:HWTCPUS"] {
            let job = Finished::of(&mut shells(&format!("--report-bindings {options}"), allowed));
            assert!(job.stderr.contains(&format!("rank 0 is bound to CPUs {pair}: [B")), "{job:?}");
            assert_eq!(job.expect_success().trim(), pair);
        }
    }
    for unit in ["none", "core:2", "l3cache:overload-allowed", "core", "SOCKET", "numa"] {
        Finished::of(&mut mpiexec(&format!("-n 3 --bind-to {unit} true"))).expect_success();
    }
}

#[test]
fn mistakes_get_one_message_that_names_them() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("text"), "").unwrap();
    fs::set_permissions(folder.path().join("text"), fs::Permissions::from_mode(0o644)).unwrap();
    for (options, status, words) in [
        ("", 2, "required arguments"),
        ("-n 2 true :", 2, "required arguments"),
        ("-n", 2, "a value is required"),
        ("-n 0 true", 2, "at least 1"),
        ("-n -2 true", 2, "at least 1"),
        ("-n two true", 2, "'two'"),
        ("-n 99999999999 true", 1, "4096"),
        ("--frobnicate true", 2, "unknown option '--frobnicate'"),
        ("-l=1 true", 2, "takes no value"),
        ("-bind-to moon true", 2, "'moon'"),
        ("--map-by ppr:2:moon true", 2, "expected slot, node"),
        ("--map-by core:PE=0 true", 2, "at least 1"),
        ("--map-by core:PE-LIST=1 true", 2, "is none of"),
        ("--map-by slot:PE=2 --bind-to socket true", 2, "contradicts"),
        ("--map-by slot:PE=9999 true", 1, "do not fit where they are mapped"),
        ("-usize many true", 2, "SYSTEM or INFINITE"),
        ("--map-by ppr:2:node -n 3 true", 2, "do not fit"),
        ("--map-by ppr:2:node -ppn 3 true", 2, "either"),
        ("--map-by node true : --map-by slot true", 2, "the same for all"),
        ("--rank-by moon true", 2, "expected slot, node, fill"),
        ("--mca rmaps_base_mapping_policy node true", 2, "would place ranks"),
        ("--mca orte_default_hostfile hosts true", 2, "would place ranks"),
        ("-hosts localhost -f hosts true", 2, "cannot be used with"),
        ("-hosts localhost -launcher-exec 'ssh true", 2, "unclosed quote"),
        ("-x =1 true", 2, "needs a name"),
        ("-hosts localhost:many true", 2, "\"many\" slots"),
        ("-f hosts true", 2, "cannot read the host file hosts"),
        ("-n 4 -wdir nowhere true", 1, "cannot work in nowhere"),
        ("-n 4 missing", 127, "cannot start missing as rank 0: No such file"),
        ("-n 2 sleep 100 : ./text", 126, "cannot start ./text as rank 2: Permission denied"),
    ] {
        let job = Finished::of(mpiexec(options).current_dir(&folder));
        assert_eq!(
            (job.status, job.stderr.matches(words).count()),
            (status, 1),
            "{options}: {job:?}"
        );
    }
    let job = Finished::of(mpiexec("true").env("MPIEXEC_TIMEOUT", "soon"));
    assert_eq!(job.stderr, "mpiexec: MPIEXEC_TIMEOUT is \"soon\"; expected a number of seconds\n");
}

#[test]
fn a_large_job_starts_under_a_small_file_limit_which_its_ranks_keep() {
    let script = "ulimit -Sn 128 && exec \"$0\" -n 300 sh -c 'ulimit -n'";
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", script]).arg(mpiexec("").get_program());
    assert_eq!(Finished::of(&mut shell).expect_success(), "128\n".repeat(300));
}
