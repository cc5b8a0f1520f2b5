use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use transom_tests::{Finished, installed};

/// `mpiexec OPTIONS`, the options cut at spaces.
pub fn mpiexec(options: &str) -> Command {
    let mut command = installed("mpiexec");
    command.args(options.split_whitespace());
    command
}

/// `mpiexec OPTIONS sh -c SCRIPT`.
pub fn shells(options: &str, script: &str) -> Command {
    let mut command = mpiexec(options);
    command.args(["sh", "-c", script]);
    command
}

pub fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort();
    lines
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline, "never true: {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// The letter that `ps` shows for a process; `None` once it has ended.
pub fn state_of(pid: &str) -> Option<char> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.chars().next().filter(|&state| state != 'Z')
}

/// A job that the test talks to while it runs. A failing test takes the job with it.
pub struct Running {
    launcher: Option<Child>,
    pub stdout: Option<BufReader<ChildStdout>>,
}

impl Running {
    pub fn start(command: &mut Command) -> Running {
        let mut launcher = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Running { stdout: launcher.stdout.take().map(BufReader::new), launcher: Some(launcher) }
    }

    pub fn launcher(&mut self) -> &mut Child {
        self.launcher.as_mut().unwrap()
    }

    pub fn lines(&mut self, count: usize) -> Vec<String> {
        let lines: Vec<_> = self.stdout.as_mut().unwrap().lines().take(count).flatten().collect();
        assert_eq!(lines.len(), count, "{lines:?}");
        lines
    }

    pub fn signal(&mut self, signal: Signal) {
        kill(Pid::from_raw(self.launcher().id() as i32), signal).unwrap();
    }

    pub fn finish(mut self) -> Finished {
        let stdout = self.stdout.take().map(|rest| std::io::read_to_string(rest).unwrap());
        let finished = Finished::from(self.launcher.take().unwrap().wait_with_output().unwrap());
        Finished { stdout: stdout.unwrap_or_default(), ..finished }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(launcher) = &mut self.launcher {
            let _ = launcher.kill().and_then(|()| launcher.wait());
        }
    }
}
