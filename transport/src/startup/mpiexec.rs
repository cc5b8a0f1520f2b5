//! Start-up under Transom's own launcher, which has made the host's memory and writes the roster.

use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::SeqCst;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid};

use super::{Attached, Launcher, Place};
use crate::roster::Roster;
use crate::{Contact, Error, Host, Job, MAX_RANKS, Process, RankState, Result, lifeline};

struct Mpiexec {
    pid: Pid,
    appnum: usize,
}

impl Mpiexec {
    /// Has the launcher look at the slots now. If it is gone, so is the job.
    fn alert(&self) {
        let _ = kill(self.pid, Signal::SIGCHLD);
    }
}

impl Launcher for Mpiexec {
    fn exchange(&self, place: &mut Place) -> Result<()> {
        place.listening = Roster::announce(&place.job.segment, place.me)?;
        place.listening.iter().for_each(|_| self.alert());
        Ok(())
    }

    fn contact_of(&self, host: &Host, rank: usize) -> Result<Contact> {
        let roster = host.roster.as_ref().expect("only a job with a roster has far ranks");
        roster.look_up((&host.segment, host.me()), rank, || self.alert())
    }

    fn report(&self, state: RankState) {
        // Behind a wrapper script, the launcher would not see this process end.
        if let RankState::Aborted(_) = state {
            self.alert();
        }
    }

    fn appnum(&self) -> Option<usize> {
        Some(self.appnum)
    }
}

/// Claims the slot that [`Job::variable`] names. A program that a rank starts inherits the
/// variable, but gets no slot.
pub(super) fn attach(variable: &OsStr) -> Result<Option<Attached>> {
    let fields: Option<Vec<u64>> =
        variable.to_string_lossy().split(':').map(|field| field.parse().ok()).collect();
    let fields = fields.and_then(|fields| <[u64; 6]>::try_from(fields).ok());
    let [launcher, descriptor, inode, size, slot, appnum] = fields
        .filter(|&[.., size, slot, _]| slot < size && size <= MAX_RANKS as u64)
        .ok_or(Error::Join("the variable is not as mpiexec sets it"))?;
    let job = Job::open(find_memfd(launcher, descriptor as RawFd, inode)?, size as usize)?;
    let me = Process(slot as u32);
    match job.segment.slot(me).pid.compare_exchange(0, getpid().as_raw(), SeqCst, SeqCst) {
        Ok(_) => {}
        Err(holder) if size == 1 || kill(Pid::from_raw(holder), None).is_ok() => return Ok(None),
        Err(_) => {
            return Err(Error::Join(
                "another program has already run as this rank; give each its own mpiexec",
            ));
        }
    }
    lifeline::hold(&job.segment.file).map_err(Error::trying_to("watch the launcher"))?;
    let launcher = Mpiexec { pid: Pid::from_raw(launcher as i32), appnum: appnum as usize };
    Ok(Some((Place { job, me, listening: None }, Box::leak(Box::new(launcher)))))
}

/// The inherited memfd or, if a wrapper has closed that, the launcher's own.
fn find_memfd(launcher: u64, descriptor: RawFd, inode: u64) -> Result<File> {
    // SAFETY: all zeroes is a valid `stat`, and `fstat` fails cleanly on a closed descriptor.
    let inherited = unsafe {
        let mut stat: libc::stat = std::mem::zeroed();
        libc::fstat(descriptor, &mut stat) == 0 && stat.st_ino == inode && stat.st_nlink == 0
    };
    if inherited {
        // SAFETY: the descriptor is open, and the launcher passed it on for this library alone.
        let file = unsafe { File::from_raw_fd(descriptor) };
        fcntl(&file, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))
            .map_err(Error::trying_to("keep the job's memory from child processes"))?;
        return Ok(file);
    }
    let path = format!("/proc/{launcher}/fd/{descriptor}");
    if !std::fs::metadata(&path).is_ok_and(|found| found.ino() == inode && found.nlink() == 0) {
        return Err(Error::Join(
            "its launcher has ended or is out of reach; unset the variable to run alone",
        ));
    }
    OpenOptions::new()
        .read(true)
        .write(true)
        .open(path)
        .map_err(Error::trying_to("open the job's memory"))
}
