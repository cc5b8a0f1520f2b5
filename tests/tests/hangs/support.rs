//! Runs the cases of `tests/c/hangs_*.c`.

use std::fs;
use std::process::Command;
use std::sync::OnceLock;

use tempfile::TempDir;
use transom_tests::{Abi, CProgram, Finished, installed, source_folder};

/// A program of cases.
pub struct Cases {
    name: &'static str,
    abi: Abi,
    flag: &'static str,
    built: OnceLock<()>,
}

pub static STUCK: Cases = Cases::new("hangs_stuck", Abi::Standard, "-O0");
pub static CHECKED: Cases = Cases::new("hangs_checked", Abi::Mpich, "-O0");
pub static RACES: Cases = Cases::new("hangs_races", Abi::Standard, "-O0");
pub static INSTRUMENTED: Cases = Cases::new("hangs_races", Abi::Standard, "--check");

pub const TWO_HOSTS: [&str; 2] = ["-hosts", "127.0.0.2,127.0.0.3"];

impl Cases {
    const fn new(name: &'static str, abi: Abi, flag: &'static str) -> Cases {
        Cases { name, abi, flag, built: OnceLock::new() }
    }

    /// Builds it once, into Cargo's scratch folder.
    pub fn path(&self) -> String {
        self.built.get_or_init(|| {
            let program = CProgram::build_with(self.name, self.abi, ["-O0", self.flag]);
            // A copy would be open for writing while other tests fork, and so could not be run.
            Finished::of(Command::new("cp").arg(program.path()).arg(self.place())).expect_success();
        });
        self.place()
    }

    fn place(&self) -> String {
        format!("{}/{}{}", env!("CARGO_TARGET_TMPDIR"), self.name, self.flag)
    }

    /// `mpiexec OPTIONS -n RANKS PROGRAM CASE TWIN`
    pub fn command(&self, options: &[&str], ranks: usize, case: &str, twin: &str) -> Command {
        let mut mpiexec = installed("mpiexec");
        mpiexec.args(options).args(["-n", &ranks.to_string(), &self.path(), case, twin]);
        mpiexec
    }

    pub fn run(&self, options: &[&str], ranks: usize, case: &str, twin: &str) -> Finished {
        let folder = TempDir::new().expect("a temporary folder");
        Finished::of(self.command(options, ranks, case, twin).current_dir(&folder))
    }

    #[track_caller]
    pub fn expect_silence(&self, options: &[&str], ranks: usize, case: &str, twin: &str) {
        let Finished { status, stderr, .. } = self.run(options, ranks, case, twin);
        assert_eq!((status, stderr.as_str()), (0, ""), "{case} {twin} with {options:?}");
    }

    /// Checks that `report` holds each phrase, in which `@name` stands for the line marked `at: name`.
    #[track_caller]
    pub fn expect_phrases(&self, report: &str, phrases: &[&str]) {
        let mut marks = Vec::new();
        for file in ["hangs.h".to_owned(), format!("{}.c", self.name)] {
            let path = source_folder().join("tests/c").join(file);
            for (line, number) in fs::read_to_string(&path).expect("the source").lines().zip(1..) {
                if let Some((_, mark)) = line.split_once("/* at: ") {
                    let mark = format!("@{}\n", mark.trim_end_matches(" */"));
                    marks.push((mark, format!("{}:{number}\n", path.display())));
                }
            }
        }
        for phrase in phrases {
            let phrase =
                marks.iter().fold(phrase.to_string(), |it, (mark, line)| it.replace(mark, line));
            assert!(report.contains(&phrase), "no {phrase:?} in\n{report}");
        }
    }
}
