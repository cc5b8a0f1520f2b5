//! Start-up under a scheduler, through version 1.1 of the process management interface.
//!
//! Slurm's `pmi2` plug-in speaks it. The first rank of each host stands in for our launcher: it
//! makes the host's memory and writes the roster, so only it reads every rank's address.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{FromRawFd, RawFd};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use nix::unistd::{gethostname, getppid};
use socket2::Socket;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::job::Place;
use crate::net::{Address, chosen_interface, interface_for};
use crate::roster::Roster;
use crate::{Error, Identity, Job, Result, Seat, locked};

/// The connection, for as long as the scheduler expects to hear of this rank's end.
static SCHEDULER: Mutex<Option<Client>> = Mutex::new(None);
static HAS_JOINED: AtomicBool = AtomicBool::new(false);

struct Client {
    stream: BufReader<File>,
    store: String,
}

fn number(variable: &str) -> Option<usize> {
    std::env::var(variable).ok()?.parse().ok()
}

/// The socket that a scheduler has left this process. Programs that a rank starts do not get it.
pub(crate) fn descriptor() -> Option<RawFd> {
    let descriptor = RawFd::try_from(number("PMI_FD")?).ok()?;
    let target = std::fs::read_link(format!("/proc/self/fd/{descriptor}")).ok()?;
    target.to_string_lossy().starts_with("socket:").then_some(descriptor)
}

pub(crate) fn has_joined() -> bool {
    HAS_JOINED.load(Relaxed)
}

impl Client {
    fn tell(&mut self, request: &str) -> Result<()> {
        let line = format!("cmd={request}\n");
        self.stream.get_mut().write_all(line.as_bytes()).map_err(Error::trying_to("write to PMI"))
    }

    /// The field `wanted` of the answer.
    fn ask(&mut self, request: &str, wanted: &str) -> Result<String> {
        self.tell(request)?;
        let mut line = String::new();
        self.stream.read_line(&mut line).map_err(Error::trying_to("read from PMI"))?;
        let field = |name: &str| {
            line.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
        };
        match (field("rc"), field(wanted)) {
            (None | Some("0"), Some(value)) => Ok(value.into()),
            _ => {
                let command = request.split(' ').next().unwrap_or_default();
                Err(Error::Scheduler(format!("its answer to `{command}` is {:?}", line.trim())))
            }
        }
    }

    fn fence(&mut self) -> Result<()> {
        self.ask("barrier_in", "cmd").map(drop)
    }

    fn put(&mut self, key: &str, value: &str) -> Result<()> {
        self.ask(&format!("put kvsname={} key={key} value={value}", self.store), "cmd").map(drop)
    }

    fn get(&mut self, key: &str) -> Result<String> {
        self.ask(&format!("get kvsname={} key={key}", self.store), "value")
    }

    fn put_bytes(&mut self, key: &str, value: impl IntoBytes + Immutable) -> Result<()> {
        self.put(key, &hex::encode(value.as_bytes()))
    }

    fn get_bytes<T: FromBytes>(&mut self, key: &str) -> Result<T> {
        let bytes = hex::decode(self.get(key)?).unwrap_or_default();
        T::read_from_bytes(&bytes).map_err(|_| Error::Scheduler(format!("it garbled `{key}`")))
    }
}

/// The host of each rank, from a text such as `(vector,(0,2,4),(2,1,3))`. Each triple gives a
/// first host, a number of hosts and the ranks on each, and the list repeats as often as needed.
fn hosts_in(mapping: &str, size: usize) -> Option<Vec<usize>> {
    let words = mapping.strip_prefix("(vector,")?.split(['(', ')', ',']);
    let numbers: Vec<usize> = words
        .filter(|word| !word.is_empty())
        .map(|word| word.parse().ok())
        .collect::<Option<_>>()?;
    let (blocks, []) = numbers.as_chunks() else { return None };
    let hosts = blocks.iter().flat_map(|&[first, hosts, each]| {
        (first..first.saturating_add(hosts)).flat_map(move |host| std::iter::repeat_n(host, each))
    });
    Some(hosts.cycle().take(size).collect()).filter(|hosts: &Vec<usize>| hosts.len() == size)
}

/// Takes this rank's place, and listens if the job has other hosts.
pub(crate) fn join(descriptor: RawFd) -> Result<(Place, Option<(Socket, Address)>)> {
    let place = number("PMI_RANK").zip(number("PMI_SIZE")).filter(|(rank, size)| rank < size);
    let (rank, size) = place.ok_or(Error::Scheduler("it set no PMI_RANK and PMI_SIZE".into()))?;
    // SAFETY: the descriptor is open, the scheduler left it for this library alone, and setting
    // its flag touches no memory.
    let stream = unsafe {
        libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        BufReader::new(File::from_raw_fd(descriptor))
    };
    HAS_JOINED.store(true, Relaxed);
    let mut slot = locked(&SCHEDULER);
    let client = slot.insert(Client { stream, store: String::new() });
    client.ask("init pmi_version=1 pmi_subversion=1", "cmd")?;
    client.store = client.ask("get_my_kvsname", "kvsname")?;
    let mapping = client.get("PMI_process_mapping")?;
    let hosts = hosts_in(&mapping, size)
        .ok_or_else(|| Error::Scheduler(format!("its process mapping is {mapping:?}")))?;
    let near: Vec<usize> = (0..size).filter(|&other| hosts[other] == hosts[rank]).collect();
    let (is_first, is_spread) = (near[0] == rank, near.len() < size);

    let job = is_first.then(|| Job::create(near.len())).transpose()?;
    if rank == 0 {
        client.put_bytes("transom-job", Identity::new()?)?;
    }
    client.fence()?;
    if let Some(job) = &job {
        // The scheduler's daemon is the ancestor that all ranks of this host have in common.
        job.segment.preamble().launcher.store(getppid().as_raw(), Relaxed);
        if is_spread {
            let name = gethostname().unwrap_or_default();
            let by_name = || interface_for(&name.to_string_lossy(), false);
            let interface = chosen_interface()?.map_or_else(by_name, Ok)?;
            job.spread(client.get_bytes("transom-job")?, size, hosts[rank], interface);
        }
        client.put(&format!("transom-host-{rank}"), &job.whereabouts())?;
    }
    client.fence()?;
    let whereabouts = client.get(&format!("transom-host-{}", near[0]))?;
    let place = Place::beside(&whereabouts, near.partition_point(|&other| other < rank))?;
    let listening = Roster::announce(&place.segment, place.me)?;
    if let Some((_, address)) = &listening {
        client.put_bytes(&format!("transom-rank-{rank}"), *address)?;
    }
    client.fence()?;
    if let Some(job) = job.filter(|_| is_spread) {
        let seat = |(rank, &host): (usize, &usize)| {
            Ok(Seat {
                host: host as u64,
                address: client.get_bytes(&format!("transom-rank-{rank}"))?,
            })
        };
        job.publish(&hosts.iter().enumerate().map(seat).collect::<Result<Vec<_>>>()?)?;
    }
    Ok((place, listening))
}

/// Tells the scheduler, if there is one, that this rank ends in good order or ends the job.
pub(crate) fn leave(abort_code: Option<i32>) {
    let Some(mut client) = locked(&SCHEDULER).take() else { return };
    // If the scheduler is gone, so is the job.
    let _ = match abort_code {
        Some(code) => client.tell(&format!("abort exitcode={code}")),
        None => client.ask("finalize", "cmd").map(drop),
    };
}

#[cfg(test)]
mod tests {
    use super::hosts_in;

    #[test]
    fn mappings_give_blocks_and_cycles() {
        assert_eq!(hosts_in("(vector,(0,2,2),(2,1,1))", 5).unwrap(), [0, 0, 1, 1, 2]);
        assert_eq!(hosts_in("(vector,(0,3,1))", 5).unwrap(), [0, 1, 2, 0, 1]);
        for bad in ["", "(vector,)", "(vector,(0,0,1))", "(vector,(0,1))", "(vector,(0,x,1))"] {
            assert_eq!(hosts_in(bad, 2), None);
        }
    }
}
