//! The signals that the launcher passes on, read from a descriptor.
//!
//! They are blocked in the supervising thread only, and only while the job runs.
//! In a program with other threads a signal may take its usual course instead;
//! if that ends the program, the ranks' lifelines end the job.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

const FORWARDED: [Signal; 9] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
    Signal::SIGTSTP,
    Signal::SIGCONT,
];

/// Tools such as `timeout` send one signal twice, to the process and to its group.
const ECHO: Duration = Duration::from_millis(250);

/// What a signal asks of the launcher.
pub(crate) enum Demand {
    /// To pass it on to every rank.
    Forward(Signal),
    /// To pass on SIGTSTP, and stop.
    Suspend,
    /// To end the job, since this is the second SIGINT or SIGTERM. Ranks may take their time
    /// over the first, to save their work.
    End(Signal),
}

pub(crate) struct Signals {
    queue: SignalFd,
    /// When SIGINT or SIGTERM first came.
    asked_to_end: Option<Instant>,
    /// The thread's mask before the job, which is also the mask that ranks start with.
    pub(crate) previous_mask: SigSet,
}

impl Signals {
    pub(crate) fn watch() -> nix::Result<Signals> {
        // While SIGCHLD is ignored the kernel discards children's statuses.
        if is_ignored(Signal::SIGCHLD) {
            // SAFETY: the default action runs no code of ours.
            unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        }
        // What `nohup` made the launcher ignore stays ignored.
        let mut watched: SigSet = FORWARDED.into_iter().filter(|&one| !is_ignored(one)).collect();
        watched.add(Signal::SIGCHLD);
        let queue = SignalFd::with_flags(&watched, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        let previous_mask = watched.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        Ok(Signals { queue, asked_to_end: None, previous_mask })
    }

    /// What the next pending signal asks for, if any does.
    pub(crate) fn next_demand(&mut self) -> Option<Demand> {
        loop {
            let signal = self.next()?;
            match (signal, self.asked_to_end) {
                (Signal::SIGCHLD, _) => {}
                (Signal::SIGTSTP, _) => return Some(Demand::Suspend),
                (Signal::SIGINT | Signal::SIGTERM, None) => {
                    self.asked_to_end = Some(Instant::now());
                    return Some(Demand::Forward(signal));
                }
                (Signal::SIGINT | Signal::SIGTERM, Some(first)) if first.elapsed() < ECHO => {}
                (Signal::SIGINT | Signal::SIGTERM, _) => return Some(Demand::End(signal)),
                _ => return Some(Demand::Forward(signal)),
            }
        }
    }

    fn next(&self) -> Option<Signal> {
        let info = self.queue.read_signal().ok()??;
        Signal::try_from(info.ssi_signo as i32).ok()
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // These were meant for the job, which is over.
        while self.next().is_some() {}
        let _ = self.previous_mask.thread_set_mask();
    }
}

fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action the call only fills `action`, for which zeros are valid too.
    unsafe {
        libc::sigaction(signal as i32, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
