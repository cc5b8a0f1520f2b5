//! Programs and tests that start their own ranks.

use std::ffi::OsStr;
use std::time::Duration;

use transom_launch::Ranks;

use crate::{Communicator, Error, ErrorClass, Result, abort};

/// Starts `ranks` copies of this program or `#[test]`, and runs `body` in each. See [`Launch`].
pub fn launch(ranks: usize, body: impl FnOnce(&Communicator) -> Result<()>) -> Result<()> {
    Launch::new(ranks).run(body)
}

/// A job that a program or a `#[test]` starts for itself, with nothing installed.
///
/// Each rank is a process that runs the program from its beginning up to the same call, runs the
/// closure and exits. Earlier launches are not repeated, but all other code before the call is;
/// [`once`](crate::once) is for what must not be.
///
/// In a program that `mpiexec` started, the closure runs in that job, whatever its size.
#[derive(Clone, Debug)]
#[must_use]
pub struct Launch(Ranks);

impl Launch {
    /// A job of `ranks` processes.
    pub fn new(ranks: usize) -> Launch {
        Launch(Ranks::new(ranks))
    }

    /// Sets an environment variable in every rank.
    pub fn env(self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Launch {
        Launch(self.0.env(name, value))
    }

    /// Fails the job if it runs for longer. The default is two minutes in a test, else no limit.
    pub fn timeout(self, limit: Duration) -> Launch {
        Launch(self.0.timeout(limit))
    }

    /// Lets the job go on when ranks die, as `mpiexec --with-ft ulfm` does. See [`Communicator::survive`].
    pub fn survive(self) -> Launch {
        Launch(self.0.survive())
    }

    /// Runs the job. A rank that fails or panics says why and ends it, and then this call fails.
    pub fn run(self, body: impl FnOnce(&Communicator) -> Result<()>) -> Result<()> {
        let ended = self.0.try_run(|| in_job(body));
        ended.failure.map_or(Ok(()), |failure| Err(Error::new(ErrorClass::ProcAborted, failure)))
    }

    /// Like [`run`](Self::run), for a program that reports its own errors: each rank ends with the
    /// exit status that `body` gives, and the first that is not 0 is returned without a word.
    pub fn run_for_status(self, body: impl FnOnce(&Communicator) -> Result<u8>) -> Result<u8> {
        let ended = self.0.try_run(|| match in_job(body) {
            0 => {}
            status => std::process::exit(status.into()),
        });
        match ended.failure {
            Some(failure) if !ended.is_plain_exit => {
                Err(Error::new(ErrorClass::ProcAborted, failure))
            }
            _ => Ok(ended.status as u8),
        }
    }
}

fn in_job<R>(body: impl FnOnce(&Communicator) -> Result<R>) -> R {
    let mut who = String::from("transom");
    let outcome = crate::run(|world| {
        who = format!("rank {} of {}", world.rank(), world.size());
        body(world)
    });
    outcome.unwrap_or_else(|error| {
        eprintln!("{who}: {error:?}");
        abort(1)
    })
}
