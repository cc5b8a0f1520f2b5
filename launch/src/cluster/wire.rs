//! What `mpiexec` and its agents say to each other, over the standard streams of `ssh` or `srun`.
//!
//! So the launcher needs no port of its own, and arguments and variables pass through no shell.

use std::io::{self, Read, Write};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use transom_diagnose::{Moment, Question, Standing, Summary};
use transom_transport::net::PublicKey;

use crate::restart::Record;
use crate::{Failure, Plan};

/// An agent's first line. What comes before it is a login script's.
pub(super) const GREETING: &str = concat!("\0transom agent ", env!("CARGO_PKG_VERSION"), "\n");

#[derive(Serialize, Deserialize)]
pub(super) struct Orders {
    pub plan: Plan,
    /// The number of the agent's host.
    pub host: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Down {
    Orders(Box<Orders>),
    Beat,
    /// The launcher is being stopped, so its silence means nothing.
    Pause,
    /// All ranks listen.
    Begin {
        /// Wrapped for this agent.
        identity: Vec<u8>,
        ranks_on_machine: usize,
    },
    /// Those of the ranks of a host.
    Addresses(usize, Vec<u8>),
    /// The standard input, which ends with an empty piece.
    Input(Vec<u8>),
    Signal(i32),
    /// These ranks have died, and the job goes on.
    Died(Vec<usize>),
    /// The job has failed elsewhere.
    End,
    /// With its number.
    Survey(u64, Question),
    /// Asks where the ranks are, since they are about to be ended.
    Farewell,
    /// Whether the finding with this digest is new in the job.
    Verdict(u64, bool),
    /// When the agent asked, and how old the job is.
    Clock(Moment, Duration),
}

/// A job fails if it has both, on whichever hosts.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Attendance {
    /// Whether a rank has called `MPI_Init`.
    pub needs_every_rank: bool,
    /// A rank that has exited without using MPI.
    pub absent: Option<usize>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Listening {
    pub addresses: Vec<u8>,
    /// What tells its machine from others.
    pub machine: String,
    pub public_key: PublicKey,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Up {
    Beat,
    Listening(Listening),
    /// A rank is about to call one of this host.
    WantsAddresses(usize),
    Attendance(Attendance),
    InputTaken,
    /// A rank has died, and the job goes on.
    Died(Failure),
    Record(Record),
    /// The job must end.
    Failed(Failure),
    /// No process is left.
    Done(Option<Failure>),
    Survey(u64, Vec<Standing>),
    LastPlaces(Vec<Standing>),
    /// A rank wants to print the finding with this digest.
    Finding(u64),
    /// The time here.
    Clock(Moment),
    /// Some of the timeline.
    Events(String),
    Summary(Summary),
}

/// The kinds of frame. Output travels as it is, and all else as JSON.
pub(super) const MESSAGE: u8 = 0;
pub(super) const OUTPUT: u8 = 1;
pub(super) const ERRORS: u8 = 2;

pub(super) fn write_frame(to: &mut impl Write, kind: u8, bytes: &[u8]) -> io::Result<()> {
    to.write_all(&[&[kind], &(bytes.len() as u32).to_le_bytes()[..], bytes].concat())?;
    to.flush()
}

pub(super) fn write_message(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    write_frame(to, MESSAGE, &serde_json::to_vec(message)?)
}

pub(super) fn read_frame(from: &mut impl Read) -> io::Result<(u8, Vec<u8>)> {
    let mut head = [0; 5];
    from.read_exact(&mut head)?;
    let ([kind, len @ ..], mut bytes) = (head, Vec::new());
    let len = u64::from(u32::from_le_bytes(len));
    if from.take(len).read_to_end(&mut bytes)? as u64 != len {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok((kind, bytes))
}

pub(super) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    Ok(serde_json::from_slice(bytes)?)
}
