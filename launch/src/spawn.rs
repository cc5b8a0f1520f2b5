//! One rank's process: starting it, hearing of its end, and making sure of it.
//!
//! No rank outlives the launcher, even one killed by SIGKILL. The rank's process
//! has a parent-death signal. Its children lose that, so it also inherits a
//! [`lifeline`].

use std::ffi::{OsStr, OsString};
use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{env, fs, mem};

use nix::errno::Errno;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::unistd::{AccessFlags, Pid, access, getpid, getppid};
use transom_transport::lifeline;

use crate::{Error, PARENT_VARIABLE, Program};

/// Two output pipes, a lifeline and a process descriptor.
const FILES_PER_RANK: u64 = 4;
/// Room for the launcher's own descriptors and those it inherited.
const SPARE_FILES: u64 = 64;

/// What a rank's process sets up for itself between `fork` and `exec`.
#[derive(Clone, Copy)]
pub(crate) struct Setup {
    pub(crate) inherited: [Option<RawFd>; 2],
    pub(crate) signal_mask: SigSet,
    pub(crate) file_limit: (u64, u64),
    pub(crate) processors: Option<CpuSet>,
}

/// Lets the launcher open what `size` ranks need, and returns the limits that they start with.
pub(crate) fn raise_file_limit(size: usize, more_each: usize) -> Result<(u64, u64), Error> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let each = FILES_PER_RANK + more_each as u64;
    let needed = (size as u64).saturating_mul(each).saturating_add(SPARE_FILES);
    if needed > hard {
        return Err(Error::FileLimit { size, needed, limit: hard });
    }
    if needed > soft / 2 {
        setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?;
    }
    Ok((soft, hard))
}

/// The command for each rank of `program`, before the job's own variables.
pub(crate) fn command(program: &Program, file: &Path) -> Command {
    let mut command = Command::new(file);
    command.arg0(&program.path).args(&program.arguments).env_remove(PARENT_VARIABLE);
    if program.clear_environment {
        command.env_clear();
    }
    if let Some(directory) = &program.directory {
        command.current_dir(directory).env_remove("PWD");
    }
    command.envs(program.environment.iter().map(|(name, value)| (name, value)));
    command
}

/// Finds a program's file: in the ranks' `PATH`, then in their directory, then in the launcher's.
pub fn locate(program: &Program) -> Result<PathBuf, Error> {
    let mut folders = Vec::new();
    if !program.path.as_encoded_bytes().contains(&b'/') {
        let given = program.environment.iter().rfind(|(name, _)| name == "PATH");
        let path = given.map(|(_, value)| value.clone()).or_else(|| env::var_os("PATH"));
        folders.extend(path.iter().flat_map(env::split_paths));
    }
    if let Some(path) = &program.directory {
        // The trailing dot fails for a file, and for a folder that may not be entered.
        fs::metadata(path.join("."))
            .map_err(|source| Error::Directory { path: path.clone(), source })?;
        folders.push(path.clone());
    }
    folders.push(PathBuf::from("."));
    let mut files = folders.iter().map(|folder| folder.join(&program.path));
    match files.find(|file| access(file, AccessFlags::X_OK).is_ok() && file.is_file()) {
        Some(file) => Ok(std::path::absolute(file)?),
        // Starting it will say what is wrong.
        None => Ok(Path::new(".").join(&program.path)),
    }
}

/// The name by which a launcher in another directory finds the same program as [`locate`] would.
pub(crate) fn anchor(path: &OsStr, directory: &Path) -> io::Result<OsString> {
    let is_only_here = !directory.join(path).exists() && Path::new(path).is_file();
    Ok(if is_only_here { std::path::absolute(path)?.into() } else { path.into() })
}

/// The running program's file, even if a rebuild has replaced it since.
pub(crate) fn own_program() -> io::Result<OsString> {
    let path = env::current_exe()?;
    Ok(if path.exists() { path.into() } else { "/proc/self/exe".into() })
}

/// How a process ended.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Exit {
    Status(u8),
    Signal(i32),
}

/// A rank's process. It is reaped only when dropped, so its id is never another's before then.
pub(crate) struct RankProcess {
    child: Child,
    /// Readable once the process has ended. Without it (Linux before 5.3) the clock serves.
    watch: Option<OwnedFd>,
    exit: Option<Exit>,
    _lifeline: PipeWriter,
}

impl RankProcess {
    pub(crate) fn start(mut command: Command, setup: Setup) -> io::Result<RankProcess> {
        let (held, kept) = io::pipe()?;
        let (launcher, held_number) = (getpid(), held.as_raw_fd());
        command.process_group(0).env(lifeline::VARIABLE, held_number.to_string());
        // SAFETY: `prepare` only makes system calls; it neither allocates nor takes a lock.
        unsafe { command.pre_exec(move || Ok(setup.prepare(launcher, held_number)?)) };
        let child = command.spawn()?;
        // SAFETY: the call takes no pointers, and a descriptor that it returns is ours alone.
        let watch = unsafe {
            let number = libc::syscall(libc::SYS_pidfd_open, child.id(), 0);
            (number >= 0).then(|| OwnedFd::from_raw_fd(number as RawFd))
        };
        Ok(RankProcess { child, watch, exit: None, _lifeline: kept })
    }

    pub(crate) fn watch(&self) -> Option<BorrowedFd<'_>> {
        self.watch.as_ref().map(OwnedFd::as_fd)
    }

    /// How it ended, as of the last [`Self::check`].
    pub(crate) fn exit(&self) -> Option<Exit> {
        self.exit
    }

    /// Asks the kernel whether it has ended.
    pub(crate) fn check(&mut self) -> nix::Result<()> {
        if self.exit.is_some() {
            return Ok(());
        }
        let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        // SAFETY: zeros are a valid `siginfo_t`. `waitid` leaves its process id zero or fills
        // in the fields of a child's end. (nix's wrapper fails on real-time signals.)
        let (ended, how, value) = unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            Errno::result(libc::waitid(libc::P_PID, self.child.id(), &mut info, options))?;
            (info.si_pid() != 0, info.si_code, info.si_status())
        };
        if ended {
            let exited = how == libc::CLD_EXITED;
            self.exit = Some(if exited { Exit::Status(value as u8) } else { Exit::Signal(value) });
            self.watch = None;
        }
        Ok(())
    }

    /// Signals the rank and all that it started.
    pub(crate) fn signal(&self, signal: Signal) {
        let leader = Pid::from_raw(self.child.id() as i32);
        // The group is empty only if the rank has moved to another.
        if killpg(leader, signal).is_err() || signal == Signal::SIGKILL {
            let _ = kill(leader, signal);
        }
    }
}

impl Drop for RankProcess {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
        let _ = self.child.wait();
    }
}

impl Setup {
    fn prepare(&self, launcher: Pid, held: RawFd) -> nix::Result<()> {
        set_pdeathsig(Signal::SIGKILL)?;
        if getppid() != launcher {
            return Err(Errno::ESRCH);
        }
        lifeline::arm(held)?;
        for descriptor in self.inherited.into_iter().flatten().chain([held]) {
            // SAFETY: the request takes an integer.
            Errno::result(unsafe { libc::fcntl(descriptor, libc::F_SETFD, 0) })?;
        }
        if let Some(processors) = &self.processors {
            sched_setaffinity(Pid::from_raw(0), processors)?;
        }
        setrlimit(Resource::RLIMIT_NOFILE, self.file_limit.0, self.file_limit.1)?;
        self.signal_mask.thread_set_mask()
    }
}
