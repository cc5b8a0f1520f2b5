//! Lets a rank retrace its launcher's steps to the call that started it.
//!
//! A rank of [`Ranks`](crate::Ranks) runs the program from its beginning, so it meets
//! the program's earlier calls first. Each thread keeps a journal of what its calls
//! returned, and a rank gets its launcher's: earlier calls return the same again
//! without running, and the call for which the journal has no entry is the rank's own.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::parent_id;
use std::sync::{LazyLock, Mutex};
use std::{env, process};

use nix::sys::memfd::{MFdFlags, memfd_create};
use transom_transport::locked;

/// Holds the launcher's process id and the journal's descriptor.
const VARIABLE: &str = "TRANSOM_JOB_JOURNAL";

/// What one call returned.
pub(crate) type Entry = Vec<String>;

thread_local! {
    static WRITTEN: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
}

/// In a rank, the entries that it has yet to pass.
static INHERITED: LazyLock<Option<Mutex<VecDeque<Entry>>>> =
    LazyLock::new(|| inherit().map(Mutex::new));

/// What a call means in this process.
pub(crate) enum Step {
    /// This is not a rank that a program started for itself: the call is new.
    New,
    /// The launcher made the call before it started this rank, with this result.
    Past(Entry),
    /// The call started this rank.
    Own,
}

pub(crate) fn next_step() -> Step {
    let Some(entries) = &*INHERITED else { return Step::New };
    let entry = locked(entries).pop_front();
    entry.map_or(Step::Own, Step::Past)
}

pub(crate) fn record(entry: Entry) {
    WRITTEN.with_borrow_mut(|entries| entries.push(entry));
}

/// This thread's journal as a file for ranks to inherit, and the variable that tells them.
pub(crate) fn hand_over() -> io::Result<(File, (&'static str, String))> {
    let mut file = File::from(memfd_create(c"transom-journal", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(&WRITTEN.with_borrow(serde_json::to_vec)?)?;
    let value = format!("{},{}", process::id(), file.as_raw_fd());
    Ok((file, (VARIABLE, value)))
}

fn inherit() -> Option<VecDeque<Entry>> {
    let value = env::var(VARIABLE).ok()?;
    let (launcher, descriptor) = value.split_once(',')?;
    // A rank's own children see the variable too.
    if launcher.parse() != Ok(parent_id()) {
        return None;
    }
    // Opened anew, since the ranks share the descriptor's file position.
    let bytes = fs::read(format!("/proc/self/fd/{}", descriptor.parse::<u32>().ok()?)).ok()?;
    serde_json::from_slice(&bytes).ok()
}
