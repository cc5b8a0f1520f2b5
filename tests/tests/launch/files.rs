//! Options that come from a file, and output that goes to files.

use std::fs;

use transom_tests::Finished;

use crate::support::{mpiexec, shells, sorted_lines};

const PLACES: [&str; 2] = ["-n 2", "-hosts 127.0.0.2,127.0.0.3"];
const SCRIPT: &str = "echo out $PMI_RANK; printf 'error %s' $PMI_RANK >&2";

#[test]
fn output_goes_to_the_files_of_a_pattern() {
    for place in PLACES {
        let folder = tempfile::Builder::new().prefix("100%").tempdir().unwrap();
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        let run = |options| {
            let job =
                Finished::of(shells(&format!("{place} {options}"), SCRIPT).current_dir(&folder));
            assert_eq!(job.status, 0, "{job:?}");
            sorted_lines(&(job.stdout + &job.stderr)).len()
        };
        fs::write(folder.path().join("out.1"), "of an earlier run\n").unwrap();
        assert_eq!(run("-outfile-pattern out.%r -errfile-pattern new/%%%r"), 0);
        assert_eq!(
            [read("out.0"), read("out.1"), read("new/%1")],
            ["out 0\n", "out 1\n", "error 1"]
        );
        assert_eq!(run("-outfile-pattern all -errfile-pattern errors"), 0);
        assert_eq!(sorted_lines(&read("all")), ["out 0", "out 1"]);
        assert!(run("--output-filename shown") >= 3);
        assert_eq!(run("--output-filename quiet:NOCOPY"), 0);
        assert_eq!(
            [read("shown/1/rank.1/stdout"), read("quiet/1/rank.0/stderr")],
            ["out 1\n", "error 0"]
        );

        std::os::unix::fs::symlink("/dev/full", folder.path().join("full.1")).unwrap();
        for (options, cause) in
            [("full.%r", "No space left"), ("all/%r", "cannot write to"), ("%z", "none of %r")]
        {
            let options = format!("{place} -errfile-pattern errors -outfile-pattern {options}");
            let job = Finished::of(shells(&options, SCRIPT).current_dir(&folder));
            assert!(job.status != 0 && job.stderr.contains(cause), "{job:?}");
        }
    }
}

#[test]
fn a_configuration_file_reads_as_people_type_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let run = |text: &str| {
        fs::write(&file, text).unwrap();
        Finished::of(mpiexec("-l -usize 9 -configfile").arg(file.path()))
    };
    let clean = "-n 2 echo 'a  b'\n-n 1 printenv MPIEXEC_UNIVERSE_SIZE\n";
    let typed = "\u{feff}# it's ours\r\n\r\n -n 2 \\ \r\n\techo \"a  b\" : # two\r\nprintenv MPIEXEC_UNIVERSE_SIZE";
    for text in [clean, typed] {
        assert_eq!(sorted_lines(&run(text).expect_success()), ["[0] a  b", "[1] a  b", "[2] 9"]);
    }
    for (text, cause) in [
        ("\n# nothing", "names no program"),
        ("echo 'a", "unclosed quote"),
        ("-configfile x", "only once"),
    ] {
        let job = run(text);
        assert!(job.status == 2 && job.stderr.contains(cause), "{job:?}");
    }
}
