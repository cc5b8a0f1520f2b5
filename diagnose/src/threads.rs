//! Whether the other threads of a process could still do something, as `/proc` tells it.
//!
//! A thread is dormant if it waits, with no time limit, on a futex that only the job can
//! wake: that covers joins, mutexes, condition variables and idle thread pools. Anything
//! else, and anything that cannot be read, counts as able to go on.

use std::fs;

use procfs_core::FromRead;
use procfs_core::process::{MMPermissions, MMapPath, MemoryMaps, Status, Syscall};
use transom_transport::{Helper, Job};

/// The kernel's io_uring workers. While one has work, a thread of the library waits for it.
const KERNEL_PREFIX: &str = "iou-";

/// A thread with the number of times it has been scheduled, which shows whether it has run since.
pub(crate) type Activity = (i32, u64);

struct Thread {
    id: i32,
    name: String,
    state: char,
    switches: u64,
}

/// A file of `/proc`. Names of threads and files are any bytes, but the parsers want text.
fn read<T: FromRead>(path: String) -> Option<T> {
    T::from_read(String::from_utf8_lossy(&fs::read(path).ok()?).as_bytes()).ok()
}

impl Thread {
    fn read(pid: i32, id: i32) -> Option<Self> {
        let status: Status = read(format!("/proc/{pid}/task/{id}/status"))?;
        let switches = [status.voluntary_ctxt_switches, status.nonvoluntary_ctxt_switches];
        Some(Self {
            id,
            name: status.name,
            state: status.state.chars().next()?,
            switches: switches.into_iter().flatten().sum(),
        })
    }

    fn is_dormant(&self, pid: i32) -> bool {
        let Some(Syscall::Blocked { syscall_number: libc::SYS_futex, argument_registers, .. }) =
            read(format!("/proc/{pid}/task/{}/syscall", self.id))
        else {
            return false;
        };
        let [address, operation, _, time_limit, ..] = argument_registers;
        let operation = operation as i32;
        matches!(operation & libc::FUTEX_CMD_MASK, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET)
            && time_limit == 0
            && (operation & libc::FUTEX_PRIVATE_FLAG != 0 || belongs_to_job(pid, address))
    }
}

/// Whether no process outside the job maps this address.
fn belongs_to_job(pid: i32, address: u64) -> bool {
    let maps = read::<MemoryMaps>(format!("/proc/{pid}/maps"));
    maps.into_iter().flatten().any(|map| {
        (map.address.0..map.address.1).contains(&address)
            && (map.perms.contains(MMPermissions::PRIVATE)
                || map.pathname == MMapPath::Path(Job::MEMORY_PATH.into()))
    })
}

fn threads_of(pid: i32) -> Option<Vec<Thread>> {
    let id = |entry: std::io::Result<fs::DirEntry>| entry.ok()?.file_name().to_str()?.parse().ok();
    fs::read_dir(format!("/proc/{pid}/task"))
        .ok()?
        .map(|entry| Thread::read(pid, id(entry)?))
        .collect()
}

/// The threads that matter, if none of them can go on by itself; `sleepers` of them sleep in MPI.
/// A `poller` speaks for itself.
pub(crate) fn idle_threads(
    pid: i32,
    sleepers: usize,
    has_one_caller: bool,
    poller: Option<i32>,
) -> Option<Vec<Activity>> {
    let mut threads = threads_of(pid)?;
    // Whoever has stopped the process may change it, or the user is simply not done looking.
    if threads.iter().any(|thread| matches!(thread.state, 'T' | 't')) {
        return None;
    }
    let observer = nix::unistd::gettid().as_raw();
    threads.retain(|thread| {
        thread.id != observer && thread.state != 'Z' && !thread.name.starts_with(KERNEL_PREFIX)
    });
    // These act only on what is under way, or end the process.
    let passive =
        [Helper::Network, Helper::Fabric, Helper::Monitor, Helper::Watchdog, Helper::Spawn];
    threads.retain(|it| {
        Some(it.id) != poller && passive.iter().all(|helper| it.name != helper.name())
    });
    let are_all_in_mpi = threads.len() == sleepers;
    if has_one_caller {
        threads.retain(|thread| thread.name.starts_with(Helper::PREFIX));
    }
    let is_still =
        |thread: &Thread| thread.state == 'S' && (are_all_in_mpi || thread.is_dormant(pid));
    threads.iter().map(|thread| is_still(thread).then_some((thread.id, thread.switches))).collect()
}

/// The kernel's state letter for a process, unless it has ended.
pub(crate) fn state_of(pid: i32) -> Option<char> {
    let living: Vec<char> = threads_of(pid)?
        .iter()
        .map(|thread| thread.state)
        .filter(|state| !matches!(state, 'Z' | 'X'))
        .collect();
    "tTRD".chars().find(|state| living.contains(state)).or(living.first().copied())
}
