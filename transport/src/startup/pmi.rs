//! Version 1.1 of the process management interface: lines of text on an inherited socket.
//!
//! Slurm's `pmi2` plug-in, Hydra and Flux speak it.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::detect::number;
use super::mapping::layout_in;
use super::store::Store;
use crate::{Error, Layout, Result, locked};

pub(super) struct Client {
    socket: UnixStream,
    rank: usize,
    size: usize,
    /// The name of the job's key-value store.
    name: String,
    /// Held from a request to its answer.
    turn: Mutex<()>,
    has_finalized: AtomicBool,
}

/// The value of `name=` in an answer, unless that reports a failure.
fn field<'a>(answer: &'a str, name: &str) -> Option<&'a str> {
    let find = |name: &str| {
        answer.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
    };
    find(name).filter(|_| find("rc").is_none_or(|code| code == "0"))
}

impl Client {
    /// Takes over `descriptor`, which [`origin`](super::detect::origin) has found.
    pub fn new(descriptor: RawFd) -> Result<Client> {
        static IS_TAKEN: AtomicBool = AtomicBool::new(false);
        let place = number("PMI_RANK").zip(number("PMI_SIZE")).filter(|(rank, size)| rank < size);
        let (rank, size) =
            place.ok_or(Error::Launcher("it set no PMI_RANK and PMI_SIZE".into()))?;
        if IS_TAKEN.swap(true, Relaxed) {
            return Err(Error::Launcher("an earlier attempt has failed".into()));
        }
        // SAFETY: the descriptor is open, the launcher left it for this library alone, and it is
        // taken once. Setting its flag, which keeps it from a rank's children, touches no memory.
        let socket = unsafe {
            libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            UnixStream::from_raw_fd(descriptor)
        };
        let (name, turn, has_finalized) = Default::default();
        Ok(Client { socket, rank, size, name, turn, has_finalized })
    }

    fn tell(&self, request: &str) -> Result<()> {
        let line = format!("cmd={request}\n");
        (&self.socket).write_all(line.as_bytes()).map_err(Error::trying_to("write to PMI"))
    }

    fn answer(&self, request: &str) -> Result<String> {
        let _turn = locked(&self.turn);
        self.tell(request)?;
        let mut line = String::new();
        // Nothing follows an answer, so the buffer keeps nothing back.
        match BufReader::new(&self.socket).read_line(&mut line) {
            Ok(0) => Err(Error::Launcher("it has closed the connection".into())),
            read => read.map(|_| line).map_err(Error::trying_to("read from PMI")),
        }
    }

    /// The field `wanted` of the answer.
    fn ask(&self, request: &str, wanted: &str) -> Result<String> {
        let answer = self.answer(request)?;
        field(&answer, wanted).map(Into::into).ok_or_else(|| {
            let command = request.split(' ').next().unwrap_or_default();
            Error::Launcher(format!("its answer to `{command}` is {:?}", answer.trim()))
        })
    }
}

impl Store for Client {
    fn init(&mut self) -> Result<()> {
        self.ask("init pmi_version=1 pmi_subversion=1", "cmd")?;
        self.ask("get_my_kvsname", "kvsname").map(|name| self.name = name)
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn layout(&self) -> Result<Option<Layout>> {
        let answer = self.answer(&format!("get kvsname={} key=PMI_process_mapping", self.name))?;
        Ok(field(&answer, "value").and_then(|mapping| layout_in(mapping, self.size)))
    }

    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        let (key, value) = (format!("{key}-{}", self.rank), hex::encode(value));
        self.ask(&format!("put kvsname={} key={key} value={value}", self.name), "cmd").map(drop)
    }

    fn fence(&self) -> Result<()> {
        self.ask("barrier_in", "cmd").map(drop)
    }

    fn get(&self, rank: usize, key: &str) -> Result<Vec<u8>> {
        let value = self.ask(&format!("get kvsname={} key={key}-{rank}", self.name), "value")?;
        hex::decode(value).map_err(|_| Error::Launcher(format!("it garbled `{key}`")))
    }

    /// PMI 1 cannot begin again, so a process that may need it keeps it until its exit.
    fn finalize(&self) {
        if !self.has_finalized.swap(true, Relaxed) {
            // If the launcher is gone, so is the job.
            let _ = self.answer("finalize");
        }
    }

    fn abort(&self, code: i32) {
        let _ = self.tell(&format!("abort exitcode={code}"));
    }
}
