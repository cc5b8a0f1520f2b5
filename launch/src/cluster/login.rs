//! The way to one host's agent: the process that logs in, and a thread for each direction.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};

use nix::sys::signal::{SigSet, Signal, killpg};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use transom_transport::{Helper, locked, settings};

use super::wire::{self, Down, Up};
use super::{Cluster, is_this_host};
use crate::{Failure, allocation};

/// A host's number and what its agent has said, or `None` once it can say no more.
pub(super) type News = (usize, Option<Up>);

pub(super) struct Login {
    child: Child,
    pub outbox: Sender<Down>,
    /// While output waits for its reader, nothing else is heard from the host.
    is_writing: Arc<AtomicBool>,
}

impl Login {
    pub fn start(cluster: &Cluster, host: usize, news: Sender<News>) -> io::Result<Login> {
        let words = command_line(cluster, &cluster.hosts[host])?;
        let mut command = Command::new(&words[0]);
        // In a group of its own, so that the terminal's signals reach ranks only through us.
        command.args(&words[1..]).process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        // These would have `srun` change what the agent writes.
        command.env_remove("SLURM_LABELIO").env_remove("SLURM_STDOUTMODE");
        // SAFETY: setting the mask is one system call.
        unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
        let mut child = command.spawn().map_err(|cause| {
            io::Error::other(format!("cannot start {}: {cause}", words[0].display()))
        })?;
        let (Some(mut to), Some(from)) = (child.stdin.take(), child.stdout.take()) else {
            unreachable!("both streams are piped")
        };
        let ((outbox, queue), is_writing) = (channel(), Arc::new(AtomicBool::new(false)));
        let login = Login { child, outbox, is_writing: is_writing.clone() };
        Helper::Login
            .spawn(move || _ = queue.iter().try_for_each(|it| wire::write_message(&mut to, &it)))?;
        Helper::Login.spawn(move || {
            let _ = hear(BufReader::new(from), &is_writing, |up| _ = news.send((host, Some(up))));
            let _ = news.send((host, None));
        })?;
        Ok(login)
    }

    pub fn tell(&self, message: Down) {
        let _ = self.outbox.send(message);
    }

    /// Cuts the link, after which the agent ends its ranks.
    pub fn cut(&self) {
        let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
    }

    pub fn is_writing(&self) -> bool {
        self.is_writing.load(Relaxed)
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        self.cut();
        let _ = self.child.wait();
    }
}

/// What runs a command on a host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum RemoteShell {
    /// `ssh`, or nothing for a name of this machine.
    #[default]
    Ssh,
    /// A step of Slurm for each host.
    Srun,
    /// These words, with the host and the command as further arguments.
    Command(Vec<OsString>),
}

impl RemoteShell {
    /// What `TRANSOM_LAUNCHER_EXEC` says, unless a `command` is given. Without either, it is `srun`
    /// for hosts that Slurm has granted.
    pub fn choose(command: Option<&str>, hosts: &[String]) -> Result<RemoteShell, String> {
        let command = command.map(Into::into).or_else(|| settings::LAUNCHER_EXEC.text());
        Ok(match command.as_deref().map(str::trim) {
            None if allocation::are_slurms(hosts) => RemoteShell::Srun,
            None | Some("" | "ssh") => RemoteShell::Ssh,
            Some("srun") => RemoteShell::Srun,
            Some(command) if Path::new(command).is_file() => {
                RemoteShell::Command(vec![command.into()])
            }
            Some(command) => {
                let words = shlex::split(command).filter(|words| !words.is_empty());
                let words = words.ok_or("-launcher-exec has an unclosed quote, or no command")?;
                RemoteShell::Command(words.into_iter().map(Into::into).collect())
            }
        })
    }
}

/// The step takes all that the job has on the host, beside any other step, and binds nothing.
const SRUN: [&str; 13] = [
    "srun",
    "--nodes=1",
    "--ntasks=1",
    "--ntasks-per-node=1",
    "--overlap",
    "--whole",
    "--cpu-bind=none",
    "--mpi=none",
    "--export=ALL",
    "--input=all",
    "--unbuffered",
    "--quiet",
    "--nodelist",
];

fn command_line(cluster: &Cluster, host: &str) -> io::Result<Vec<OsString>> {
    let mut words = match &cluster.remote_shell {
        RemoteShell::Ssh if is_this_host(host) => return Ok(cluster.agent.clone()),
        // A prompt for each host could not be answered.
        RemoteShell::Ssh => ["ssh", "-x", "-T", "-o", "BatchMode=yes"].map(OsString::from).into(),
        RemoteShell::Srun => {
            let srun = SRUN.into_iter().chain([host]).map(OsString::from);
            return Ok(srun.chain(cluster.agent.iter().cloned()).collect());
        }
        RemoteShell::Command(given) => given.clone(),
    };
    words.push(host.into());
    for word in &cluster.agent {
        // A plain word stays as it is, which also suits a program that runs no shell.
        let quoted = shlex::bytes::try_quote(word.as_bytes()).map_err(io::Error::other)?;
        words.push(OsStr::from_bytes(&quoted).into());
    }
    Ok(words)
}

fn hear(mut from: impl BufRead, is_writing: &AtomicBool, report: impl Fn(Up)) -> io::Result<()> {
    /// Keeps the lines of different hosts apart, also where both streams are one file.
    static TURN: Mutex<()> = Mutex::new(());
    loop {
        let mut line = Vec::new();
        if from.by_ref().take(1 << 16).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        let chatter = line.strip_suffix(wire::GREETING.as_bytes());
        io::stderr().write_all(chatter.unwrap_or(&line))?;
        if chatter.is_some() {
            break;
        }
        if line.contains(&0) {
            return Err(io::ErrorKind::InvalidData.into());
        }
    }
    loop {
        let (kind, bytes) = wire::read_frame(&mut from)?;
        if kind == wire::MESSAGE {
            report(wire::parse(&bytes)?);
            continue;
        }
        is_writing.store(true, Relaxed);
        let turn = locked(&TURN);
        let written = match kind {
            wire::OUTPUT => io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush()),
            _ => io::stderr().write_all(&bytes),
        };
        drop(turn);
        report(
            written
                .map_or_else(|it| Up::Failed(Failure::OutputLost(it.to_string())), |()| Up::Beat),
        );
        is_writing.store(false, Relaxed);
    }
}
