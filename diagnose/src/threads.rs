//! Whether the other threads of a process could still do something, as `/proc` tells it.
//!
//! A thread is dormant if it waits, with no time limit, on a futex that only the job can
//! wake: that covers joins, mutexes, condition variables and idle thread pools. Anything
//! else, and anything that cannot be read, counts as able to go on.

use std::fs;

use transom_transport::Job;

/// Begins the names of the library's own threads, which may complete an operation whatever the program has promised.
pub const LIBRARY_THREAD_PREFIX: &str = "transom-";
/// The kernel's io_uring workers. While one has work, a thread of the library waits for it.
const KERNEL_PREFIX: &str = "iou-";

/// A thread with the number of times it has been scheduled, which shows whether it has run since.
pub(crate) type Stillness = (i32, u64);

struct Thread {
    id: i32,
    name: String,
    state: char,
    switches: u64,
}

impl Thread {
    fn read(pid: i32, id: i32) -> Option<Self> {
        let status = fs::read(format!("/proc/{pid}/task/{id}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field =
            |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let count = |name| field(name).and_then(|value| value.parse::<u64>().ok()).unwrap_or(0);
        Some(Self {
            id,
            name: field("Name:")?.to_owned(),
            state: field("State:")?.chars().next()?,
            switches: count("voluntary_ctxt_switches:") + count("nonvoluntary_ctxt_switches:"),
        })
    }

    fn is_dormant(&self, pid: i32) -> bool {
        let Ok(call) = fs::read_to_string(format!("/proc/{pid}/task/{}/syscall", self.id)) else {
            return false;
        };
        let mut fields = call.split_whitespace();
        if fields.next().and_then(|number| number.parse().ok()) != Some(libc::SYS_futex) {
            return false;
        }
        let arguments: Vec<u64> = fields
            .filter_map(|field| u64::from_str_radix(field.strip_prefix("0x")?, 16).ok())
            .collect();
        let [address, operation, _, time_limit, ..] = arguments[..] else { return false };
        let operation = operation as i32;
        matches!(operation & libc::FUTEX_CMD_MASK, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET)
            && time_limit == 0
            && (operation & libc::FUTEX_PRIVATE_FLAG != 0 || belongs_to_job(pid, address))
    }
}

/// Whether no process outside the job maps this address.
fn belongs_to_job(pid: i32, address: u64) -> bool {
    let verdict = |line: &str| {
        let (range, rest) = line.split_once(' ')?;
        let (start, end) = range.split_once('-')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        range
            .contains(&address)
            .then(|| rest.as_bytes().get(3) == Some(&b'p') || rest.ends_with(Job::MEMORY_PATH))
    };
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    String::from_utf8_lossy(&maps).lines().find_map(verdict).unwrap_or(false)
}

fn threads_of(pid: i32) -> Option<Vec<Thread>> {
    let id = |entry: std::io::Result<fs::DirEntry>| entry.ok()?.file_name().to_str()?.parse().ok();
    fs::read_dir(format!("/proc/{pid}/task"))
        .ok()?
        .map(|entry| Thread::read(pid, id(entry)?))
        .collect()
}

/// The threads that matter, if none of them can go on by itself; `sleepers` of them sleep in MPI.
pub(crate) fn stillness(
    pid: i32,
    sleepers: usize,
    has_one_caller: bool,
    ignored: Option<&str>,
) -> Option<Vec<Stillness>> {
    let mut threads = threads_of(pid)?;
    // Whoever has stopped the process may change it, or the user is simply not done looking.
    if threads.iter().any(|thread| matches!(thread.state, 'T' | 't')) {
        return None;
    }
    let observer = nix::unistd::gettid().as_raw();
    threads.retain(|thread| {
        thread.id != observer && thread.state != 'Z' && !thread.name.starts_with(KERNEL_PREFIX)
    });
    threads.retain(|thread| Some(&*thread.name) != ignored);
    let are_all_in_mpi = threads.len() == sleepers;
    if has_one_caller {
        threads.retain(|thread| thread.name.starts_with(LIBRARY_THREAD_PREFIX));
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
