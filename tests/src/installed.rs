//! An installation of the code under test, and the commands in it.

use std::env;
use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

/// What Cargo tells a test about its package. A nested build that saw these would run the
/// build scripts that watch them again.
const PACKAGE_VARIABLES: [&str; 3] = ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"];

/// The root of the repository.
pub fn source_folder() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests are in a workspace")
}

/// The tree that `make install` gives, built with the tests' own profile at first use.
pub fn prefix() -> &'static Path {
    static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
        let script = source_folder().join("scripts/stage");
        // Test programs may run side by side.
        let lock = File::open(&script).expect("the script");
        lock.lock().expect("a lock");
        let mut stage = Command::new(script);
        stage.arg(if cfg!(debug_assertions) { "dev" } else { "release" });
        for (name, _) in env::vars_os() {
            if PACKAGE_VARIABLES.iter().any(|start| name.to_string_lossy().starts_with(start)) {
                stage.env_remove(name);
            }
        }
        Finished::of(&mut stage).expect_success().trim_end().into()
    });
    &PREFIX
}

/// A command of that tree, such as `mpiexec`. Jobs that it starts time out after two minutes.
pub fn installed(program: &str) -> Command {
    let mut command = Command::new(prefix().join("bin").join(program));
    // Cargo's search path would find libraries that are not installed.
    command.env("MPIEXEC_TIMEOUT", "120").env_remove("LD_LIBRARY_PATH").stdin(Stdio::null());
    command
}

/// How a command ended.
#[derive(Debug)]
pub struct Finished {
    /// Its exit status, or minus the signal that ended it.
    pub status: i32,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Finished {
    /// Runs `command` to its end.
    #[track_caller]
    pub fn of(command: &mut Command) -> Finished {
        match command.output() {
            Ok(output) => output.into(),
            Err(error) => panic!("cannot run {command:?}: {error}"),
        }
    }

    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn expect_success(self) -> String {
        assert!(self.status == 0, "status {}\n{}{}", self.status, self.stdout, self.stderr);
        self.stdout
    }
}

impl From<std::process::Output> for Finished {
    fn from(output: std::process::Output) -> Finished {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Finished {
            status: output.status.code().or(output.status.signal().map(|it| -it)).unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}
