//! Who started this process, as its environment tells it.

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::sync::LazyLock;
use std::{env, fs, iter};

use procfs_core::FromRead;
use procfs_core::process::Stat;

use crate::job::JOB_VARIABLE;
use crate::observer::find_memory;

/// The variables in which a launcher gives each process its rank and the size of the job.
struct Signature {
    rank: &'static str,
    size: Option<&'static str>,
    launcher: &'static str,
}

const SLURM: Signature = Signature {
    rank: "SLURM_PROCID",
    size: Some("SLURM_STEP_NUM_TASKS"),
    launcher: "srun, without --mpi=pmix or --mpi=pmi2",
};

const PMIX: Signature =
    Signature { rank: "PMIX_RANK", size: None, launcher: "a launcher without PMIX_NAMESPACE" };

const PMI: Signature =
    Signature { rank: "PMI_RANK", size: Some("PMI_SIZE"), launcher: "a launcher without PMI_FD" };

/// Launchers that run inside a step of Slurm come before it.
const SIGNATURES: [Signature; 6] = [
    Signature {
        rank: "OMPI_COMM_WORLD_RANK",
        size: Some("OMPI_COMM_WORLD_SIZE"),
        launcher: "Open MPI's mpirun",
    },
    Signature { rank: "PALS_RANKID", size: None, launcher: "Cray's PALS" },
    Signature { rank: "PMI_PORT", size: None, launcher: "a launcher with -pmi-port" },
    SLURM,
    PMIX,
    PMI,
];

pub(super) enum Origin {
    Alone,
    /// With the value of its variable.
    Mpiexec(OsString),
    /// With its socket.
    Pmi(RawFd),
    Pmix,
    /// With what to do instead.
    Unsupported(String),
}

/// It is found once, since joining hides the traces.
pub(super) fn origin() -> &'static Origin {
    static ORIGIN: LazyLock<Origin> = LazyLock::new(|| {
        if let Some(variable) = env::var_os(JOB_VARIABLE) {
            return Origin::Mpiexec(variable);
        }
        if let Some(descriptor) = inherited_socket("PMI_FD") {
            return Origin::Pmi(descriptor);
        }
        let signature = one_of_several().filter(|signature| !descends_from_rank(signature));
        if signature.is_some() && is_set("PMIX_NAMESPACE") {
            return Origin::Pmix;
        }
        signature.map_or(Origin::Alone, |signature| Origin::Unsupported(advice(signature)))
    });
    &ORIGIN
}

pub(super) fn number(variable: &str) -> Option<usize> {
    env::var(variable).ok()?.trim().parse().ok()
}

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty())
}

/// A socket that closes on `exec` is one of the program's own, which happens to have that number.
fn inherited_socket(variable: &str) -> Option<RawFd> {
    let descriptor = RawFd::try_from(number(variable)?).ok()?;
    // SAFETY: all zeroes is a valid `stat`, and both calls fail cleanly on a closed descriptor.
    let is_inherited = unsafe {
        let mut stat: libc::stat = std::mem::zeroed();
        libc::fstat(descriptor, &mut stat) == 0
            && stat.st_mode & libc::S_IFMT == libc::S_IFSOCK
            && libc::fcntl(descriptor, libc::F_GETFD) == 0
    };
    is_inherited.then_some(descriptor)
}

impl Signature {
    fn is_first_slurm_task(&self) -> bool {
        self.rank == SLURM.rank && number(self.rank) == Some(0)
    }

    fn is_present(&self) -> bool {
        // A batch script is task 0 of no step.
        let is_script = self.is_first_slurm_task() && self.size().is_none();
        // Transom's own launcher sets PMI's variables for scripts to read.
        let is_ours = self.rank == PMI.rank && is_set("TRANSOM_RANK");
        is_set(self.rank) && !is_script && !is_ours
    }

    fn size(&self) -> Option<usize> {
        // The shell of `srun --pty` runs by itself, however many tasks were asked for.
        let is_shell = self.is_first_slurm_task() && is_set("SLURM_PTY_PORT");
        if is_shell { Some(1) } else { number(self.size?) }
    }
}

/// The launcher that says that this process has peers, or does not say that it has none.
fn one_of_several() -> Option<&'static Signature> {
    let present = || SIGNATURES.iter().filter(|signature| signature.is_present());
    let is_single = present().any(|signature| signature.size() == Some(1));
    present().find(|signature| {
        number(signature.rank) > Some(0) || signature.size().map_or(!is_single, |size| size > 1)
    })
}

/// Whether the variables are only left over from an ancestor that has joined its job.
fn descends_from_rank(signature: &Signature) -> bool {
    let parent = |pid: &u32| Some(Stat::from_file(format!("/proc/{pid}/stat")).ok()?.ppid as u32);
    let assignment = format!("{}={}", signature.rank, env::var(signature.rank).unwrap_or_default());
    iter::successors(Some(std::os::unix::process::parent_id()), parent).any(|pid| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|entry| entry == assignment.as_bytes())
            && matches!(find_memory(pid), Ok(Some(_)))
    })
}

fn advice(signature: &Signature) -> String {
    if let Some(descriptor) = number("PMI_FD") {
        return format!(
            "its socket, PMI_FD={descriptor}, was closed before this program began. The wrapper \
             must exec the program or keep the socket open (in Python, with close_fds=False)"
        );
    }
    let Signature { rank, launcher, .. } = signature;
    format!(
        "{rank}={} shows that this process was started by {launcher}, which Transom cannot talk \
         to. Use Transom's mpiexec, `srun --mpi=pmix` or `srun --mpi=pmi2`. For copies that each run alone, put \
         Transom's `mpiexec -n 1` before the program",
        env::var(rank).unwrap_or_default()
    )
}
