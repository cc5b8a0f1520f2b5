//! A program or test that starts its own ranks.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::time::Duration;
use std::{env, process, thread};

use crate::journal::{self, Entry, Step};
use crate::output::Output;
use crate::spawn::own_program;
use crate::{Binding, Captured, Cause, Error, Failure, Input, Plan, Program, supervisor};

/// A rank writes this on reaching its call; what came before only repeats the launcher.
const START_MARK: &[u8] = b"\0transom: the rank starts here\n";
/// A test that hangs should fail, not stall its suite.
const TEST_TIMEOUT: Duration = Duration::from_secs(120);
/// The status of a Rust program that panicked.
const PANIC_STATUS: i32 = 101;

/// Starts copies of this program, or of this `#[test]`, and runs a closure in each.
///
/// Each rank runs the program from its beginning up to the same call, runs the closure
/// and exits. Earlier calls are not run again: they return what they did in the launcher.
/// All other code before the call runs in every rank too; see [`once`] for what must not.
///
/// In a program that `mpiexec` started, a call runs the closure in the existing job.
#[derive(Clone, Debug)]
#[must_use]
pub struct Ranks {
    count: usize,
    environment: Vec<(OsString, OsString)>,
    timeout: Option<Duration>,
    binding: Binding,
    survives: bool,
}

/// Runs `make` in the launcher only. Ranks started later get the same text from this call.
///
/// This is how ranks learn a random seed or the name of a temporary folder, and how a
/// test keeps a step between two jobs from running in the ranks of the second.
pub fn once(make: impl FnOnce() -> String) -> String {
    match journal::next_step() {
        Step::Past(entry) => entry.concat(),
        Step::Own => make(),
        Step::New => {
            let text = make();
            journal::record(vec![text.clone()]);
            text
        }
    }
}

/// Fails under `mpiexec`, for a program that needs jobs of its own. It succeeds in their ranks.
pub fn refuse_launcher() -> Result<(), &'static str> {
    match &*once(|| transom_transport::is_launched().to_string()) {
        "true" => Err("it starts its own ranks, so run it without mpiexec"),
        _ => Ok(()),
    }
}

impl Ranks {
    /// A job of `count` ranks.
    pub fn new(count: usize) -> Ranks {
        Ranks {
            count,
            environment: Vec::new(),
            timeout: None,
            binding: Binding::None,
            survives: false,
        }
    }

    /// Sets a variable in every rank.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Ranks {
        self.environment.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Fails the job if it runs for longer. The default is two minutes in a test, else no limit.
    pub fn timeout(self, limit: Duration) -> Ranks {
        Ranks { timeout: Some(limit), ..self }
    }

    /// Ties each rank to some processors.
    pub fn bind(self, binding: Binding) -> Ranks {
        Ranks { binding, ..self }
    }

    /// Lets the job go on when ranks die.
    pub fn survive(self) -> Ranks {
        Ranks { survives: true, ..self }
    }

    /// Runs the job, forwarding its output.
    ///
    /// # Panics
    /// If the job fails, with the line that says why.
    #[track_caller]
    pub fn run(self, body: impl FnOnce()) {
        if let Some(failure) = self.try_run(body).failure {
            panic!("{failure}");
        }
    }

    /// Runs the job, forwarding its output, and returns how it ended.
    #[must_use]
    pub fn try_run(self, body: impl FnOnce()) -> Captured {
        let output = if test_name().is_some() { Output::printed } else { Output::forwarded };
        self.launch(output, body)
    }

    /// Runs the job and returns how it ended and what it wrote.
    #[must_use]
    pub fn capture(self, body: impl FnOnce()) -> Captured {
        let mut captured = self.launch(Output::collected, body);
        if let Some(failure) = &captured.failure {
            captured.stderr += &format!("{failure}\n");
        }
        captured
    }

    fn launch(self, output: fn() -> Output, body: impl FnOnce()) -> Captured {
        match journal::next_step() {
            Step::Past(entry) => from_entry(entry),
            Step::Own => be_rank(body),
            Step::New if transom_transport::is_launched() => {
                body();
                Captured::default()
            }
            Step::New => {
                let captured =
                    self.supervise(output().starting_after(START_MARK)).unwrap_or_else(|error| {
                        failed(error.status(), error.to_string(), Captured::default())
                    });
                journal::record(to_entry(&captured));
                captured
            }
        }
    }

    fn supervise(mut self, mut output: Output) -> Result<Captured, Error> {
        let (journal, (name, value)) = journal::hand_over()?;
        self.environment.push((name.into(), value.into()));
        let mut plan = Plan { timeout: self.timeout, survives: self.survives, ..Plan::default() };
        plan.affinity.bind_to = self.binding;
        plan.inherited = Some(journal.as_raw_fd());
        let arguments = match test_name() {
            Some(test) => {
                plan.input = Input::Nobody;
                plan.timeout.get_or_insert(TEST_TIMEOUT);
                // With more threads the harness waits on a timer, and no deadlock could be proven.
                let options = ["--exact", "--include-ignored", "--nocapture", "--test-threads=1"];
                [&*test].into_iter().chain(options).map(OsString::from).collect()
            }
            None => env::args_os().skip(1).collect(),
        };
        plan.programs.push(Program {
            ranks: self.count,
            path: own_program()?,
            arguments,
            environment: self.environment,
            ..Program::default()
        });
        // If the reader has left, a job that writes to it finds out for itself.
        let _ = io::stdout().flush();
        let failure = supervisor::run(&plan, &mut output)?;
        let (texts, lost): (Vec<String>, Option<Failure>) = match output.finish() {
            Ok(texts) => (texts, None),
            Err(lost) => (Vec::new(), Some(lost)),
        };
        let [stdout, stderr] = texts.try_into().unwrap_or_default();
        let captured = Captured { stdout, stderr, ..Captured::default() };
        Ok(match (failure.or(lost), output.rank_without_mark()) {
            (Some(failure), _) => {
                let is_plain_exit =
                    matches!(failure, Failure::Rank { cause: Cause::Exited(_), .. });
                failed(
                    failure.status(),
                    failure.to_string(),
                    Captured { is_plain_exit, ..captured },
                )
            }
            (None, Some(rank)) if !self.survives => {
                failed(1, format!("rank {rank} ended before the call that started it"), captured)
            }
            (None, _) => captured,
        })
    }
}

fn failed(status: u8, failure: String, captured: Captured) -> Captured {
    Captured { status: status.into(), failure: Some(failure), ..captured }
}

fn to_entry(captured: &Captured) -> Entry {
    let Captured { status, failure, is_plain_exit, stdout, stderr } = captured.clone();
    [status.to_string(), is_plain_exit.to_string(), stdout, stderr]
        .into_iter()
        .chain(failure)
        .collect()
}

fn from_entry(entry: Entry) -> Captured {
    let mut fields = entry.into_iter();
    Captured {
        status: fields.next().and_then(|status| status.parse().ok()).unwrap_or_default(),
        is_plain_exit: fields.next().is_some_and(|flag| flag == "true"),
        stdout: fields.next().unwrap_or_default(),
        stderr: fields.next().unwrap_or_default(),
        failure: fields.next(),
    }
}

fn be_rank(body: impl FnOnce()) -> ! {
    // If the launcher is gone, so is this process in a moment.
    let _ = io::stdout().write_all(START_MARK);
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    process::exit(if outcome.is_ok() { 0 } else { PANIC_STATUS })
}

/// The `#[test]` that this thread runs. The harness names each thread after its test,
/// and Cargo ends the names of test programs with a hash.
fn test_name() -> Option<String> {
    let name = thread::current().name().filter(|&name| name != "main")?.to_owned();
    let program = env::args_os().next()?;
    let (_, hash) = Path::new(&program).file_name()?.to_str()?.rsplit_once('-')?;
    (hash.len() == 16 && hash.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(name)
}
