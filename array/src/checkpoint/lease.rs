//! A lock that needs nothing of a file system but exclusive creation.
//!
//! The holder has the file `transom.lease.N` with the highest number, and changes it every second.
//! Another job takes the next number once that file says so, its process is known to be dead, or
//! it has stopped changing. No clocks are compared. The taker removes all lower numbers, which is
//! how a holder that was only suspended finds out.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::unistd::Pid;
use transom_comm::Helper;

const PREFIX: &str = "transom.lease.";
const BEAT: Duration = Duration::from_secs(1);
/// A holder that has missed this many beats is taken for dead.
const MISSED_BEATS: u32 = 15;

pub(super) struct Lease {
    path: PathBuf,
    heart: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Lease {
    /// `None` if another job has it.
    pub(super) fn take(root: &Path) -> io::Result<Option<Lease>> {
        Lease::take_with(root, BEAT)
    }

    fn take_with(root: &Path, beat: Duration) -> io::Result<Option<Lease>> {
        let path_of = |number: u64| root.join(format!("{PREFIX}{number}"));
        let (last, place) = (numbers_in(root)?.into_iter().max(), place());
        if let Some(last) = last
            && !has_ended(&path_of(last), &place, beat)?
        {
            return Ok(None);
        }
        let number = last.map_or(1, |last| last.saturating_add(1));
        let (path, holder) = (path_of(number), format!("{} {place}", std::process::id()));
        let file = match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
            file => file?,
        };
        let write = move |file: &File, beats: u64| {
            file.write_all_at(format!("{holder} {beats:020}\n").as_bytes(), 0)?;
            file.sync_data()
        };
        write(&file, 0)?;
        let (stop, stopped) = channel();
        // A beat that fails only lets another job in, and then `is_held` tells.
        let heart = Helper::Lease.spawn(move || {
            let is_due = |_: &u64| stopped.recv_timeout(beat) == Err(RecvTimeoutError::Timeout);
            (1..).take_while(is_due).for_each(|beats| _ = write(&file, beats));
            let _ = file.write_all_at(RELEASED.as_bytes(), 0).and_then(|()| file.sync_data());
        })?;
        let lease = Lease { path, heart: Some((stop, heart)) };
        // The number may have been free only because a later holder has removed it.
        let numbers = numbers_in(root)?;
        if numbers.iter().any(|&other| other > number) {
            return Ok(None);
        }
        for lower in numbers.into_iter().filter(|&other| other < number) {
            absent_as_none(fs::remove_file(path_of(lower)))?;
        }
        Ok(Some(lease))
    }

    /// Opening asks the server, where `stat` might not.
    pub(super) fn is_held(&self) -> io::Result<bool> {
        Ok(absent_as_none(File::open(&self.path))?.is_some())
    }
}

/// Takes the place of the holder's process id.
const RELEASED: &str = "released ";

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((stop, heart)) = self.heart.take() {
            drop(stop);
            let _ = heart.join();
        }
    }
}

fn absent_as_none<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(it) if matches!(it.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle) => {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

fn numbers_in(root: &Path) -> io::Result<Vec<u64>> {
    let mut numbers = Vec::new();
    for entry in fs::read_dir(root)? {
        let name = entry?.file_name();
        numbers.extend(name.to_str().and_then(|it| it.strip_prefix(PREFIX)?.parse::<u64>().ok()));
    }
    Ok(numbers)
}

/// The same for two processes only if they are on one host and mean the same by a process id.
fn place() -> String {
    let known = || {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
        let [processes, network] =
            ["pid", "net"].map(|it| fs::read_link(format!("/proc/self/ns/{it}")));
        io::Result::Ok(format!("{}/{}/{}", boot.trim(), processes?.display(), network?.display()))
    };
    known().unwrap_or_default()
}

/// Watches a lease until it is plain whether its holder is there.
fn has_ended(path: &Path, here: &str, beat: Duration) -> io::Result<bool> {
    let read = || absent_as_none(fs::read(path));
    let (first, start) = (read()?, Instant::now());
    loop {
        // If it is gone, a third job has come.
        let Some(bytes) = read()? else { return Ok(false) };
        let text = String::from_utf8_lossy(&bytes);
        let is_dead = match Vec::from_iter(text.split(' '))[..] {
            [process, place, _] if place == here && !here.is_empty() => {
                process.parse().is_ok_and(|id| {
                    nix::sys::signal::kill(Pid::from_raw(id), None) == Err(Errno::ESRCH)
                })
            }
            _ => false,
        };
        if is_dead || text.starts_with(RELEASED) {
            return Ok(true);
        }
        if first.as_ref() != Some(&bytes) || start.elapsed() > MISSED_BEATS * beat {
            return Ok(first == Some(bytes));
        }
        std::thread::sleep(beat / 10);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Too long to sit out in a test.
    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn a_live_holder_refuses_and_one_that_has_left_or_died_is_not_waited_for() {
        let folder = tempfile::tempdir().unwrap();
        let first = Lease::take(folder.path()).unwrap().unwrap();
        assert!(Lease::take(folder.path()).unwrap().is_none());
        assert!(first.is_held().unwrap());
        drop(first);
        drop(Lease::take_with(folder.path(), HOUR).unwrap().unwrap());

        let mut child = std::process::Command::new("true").spawn().unwrap();
        child.wait().unwrap();
        let text = format!("{} {} 7\n", child.id(), place());
        fs::write(folder.path().join("transom.lease.9"), text).unwrap();
        assert!(Lease::take_with(folder.path(), HOUR).unwrap().is_some());
        assert_eq!(numbers_in(folder.path()).unwrap(), [10]);
    }

    #[test]
    fn a_silent_holder_is_replaced_and_finds_out() {
        let folder = tempfile::tempdir().unwrap();
        let silent = Lease::take_with(folder.path(), HOUR).unwrap().unwrap();
        let taker = Lease::take_with(folder.path(), Duration::from_millis(2)).unwrap().unwrap();
        assert!(taker.is_held().unwrap() && !silent.is_held().unwrap());
    }

    #[test]
    fn of_jobs_that_start_together_one_gets_it() {
        let folder = tempfile::tempdir().unwrap();
        let leases = std::thread::scope(|scope| {
            let takers = [(); 6].map(|()| scope.spawn(|| Lease::take(folder.path()).unwrap()));
            takers.map(|taker| taker.join().unwrap())
        });
        assert_eq!(leases.iter().flatten().count(), 1);
    }
}
