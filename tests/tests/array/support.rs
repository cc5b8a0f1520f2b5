use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use transom_tests::{Abi, CProgram, Finished, installed};

/// `tests/c/array_checkpoint.c`, and the folder of checkpoints that it uses.
pub struct Saver {
    program: CProgram,
    /// An otherwise empty folder above `folder`.
    pub root: PathBuf,
    pub folder: PathBuf,
}

impl Saver {
    pub fn new(abi: Abi) -> Saver {
        let program = CProgram::build("array_checkpoint", abi);
        let root = fs::canonicalize(program.folder()).unwrap().join("root");
        fs::create_dir(&root).unwrap();
        Saver { program, folder: root.join("run/saved"), root }
    }

    /// `script` is the number of checkpoints to keep, then what to do.
    pub fn command(&self, ranks: usize, script: &str) -> Command {
        let mut command = self.program.command(ranks);
        command.arg(&self.folder).args(script.split(' '));
        command
    }

    #[track_caller]
    pub fn run(&self, ranks: usize, script: &str) -> String {
        Finished::of(&mut self.command(ranks, script)).expect_success()
    }

    pub fn file(&self, number: u64, name: &str) -> PathBuf {
        self.folder.join(format!("checkpoint-{number:06}")).join(name)
    }
}

/// `tests/c/array_shim.c`, watching the files of a [`Saver`].
pub struct Shim(CProgram);

impl Shim {
    pub fn new() -> Shim {
        Shim(CProgram::build_with("array_shim", Abi::Standard, ["-shared", "-fPIC", "-ldl"]))
    }

    /// The job's output, and each call as its name and paths below the saver's root.
    pub fn run(
        &self,
        saver: &Saver,
        script: &str,
        fault: Option<(usize, i32)>,
    ) -> (String, Vec<[String; 3]>) {
        let log = self.0.folder().join("log");
        fs::write(&log, "").unwrap();
        let mut command = saver.command(2, script);
        command.env("LD_PRELOAD", self.0.path()).env("TRANSOM_IO", "sync");
        command.env("SHIM_ROOT", &saver.root).env("SHIM_LOG", &log);
        if let Some((call, errno)) = fault {
            command.env("SHIM_FAIL", call.to_string()).env("SHIM_ERRNO", errno.to_string());
        }
        let output = Finished::of(&mut command).expect_success();
        let log = fs::read_to_string(log).unwrap().replace(saver.root.to_str().unwrap(), "");
        let fields =
            |line: &str| [0, 1, 2].map(|field| line.split('\t').nth(field).unwrap().into());
        (output, log.lines().map(fields).collect())
    }
}

pub fn transom(words: &str, last: impl AsRef<OsStr>) -> Finished {
    Finished::of(installed("transom").args(words.split(' ')).arg(last))
}

pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

pub fn flip(file: &Path, bit: usize) {
    let (file, mut byte) = (fs::File::options().read(true).write(true).open(file).unwrap(), [0]);
    file.read_exact_at(&mut byte, bit as u64 / 8).unwrap();
    file.write_all_at(&[byte[0] ^ 1 << (bit % 8)], bit as u64 / 8).unwrap();
}
