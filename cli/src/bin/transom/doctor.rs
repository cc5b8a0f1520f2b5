//! `transom doctor`: what this machine allows, and so which paths Transom takes.

use std::error::Error;
use std::fs::{self, OpenOptions};
use std::net::Ipv4Addr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::fcntl::OFlag;
use transom_comm::settings;
use transom_launch::Ranks;
use transom_transport::libfabric::{Choice, choose};
use transom_transport::net::chosen_interface;
use transom_transport::{Process, usable_cores};

/// The findings, a line each, for files in `folder`.
pub fn report(folder: &Path) -> Result<String, Box<dyn Error>> {
    transom_launch::refuse_launcher()?;
    // Ranks run everything before their launch, so it comes first.
    let single_copy = single_copy()?;
    let folder = folder.canonicalize().map_err(|cause| format!("{}: {cause}", folder.display()))?;
    let cores = usable_cores();
    let mut findings = vec![
        (
            "usable cores",
            format!(
                "{cores}: waiting ranks spin in jobs of up to {cores}, and sleep in larger ones"
            ),
        ),
        ("single copy", single_copy.into()),
        ("other hosts", network().unwrap_or_else(|error| format!("out of reach: {error}"))),
        ("io_uring", io_uring()?),
        ("file system", format!("{} at {}", file_system(&folder), folder.display())),
        ("direct I/O", direct_io(&folder)),
        (
            "GPU memory",
            if transom_comm::takes_gpu_memory() { "CUDA's is taken" } else { "none is taken" }
                .into(),
        ),
        ("mpi4py", mpi4py()),
    ];
    let set = settings::ALL.iter().filter_map(|it| Some(format!("{}={}", it.variable, it.text()?)));
    findings.extend(set.map(|assignment| ("setting", assignment)));
    let lines = findings.iter().map(|(subject, finding)| format!("{subject:<14}{finding}"));
    Ok(lines.collect::<Vec<_>>().join("\n"))
}

fn single_copy() -> Result<&'static str, String> {
    let trial = Ranks::new(2).capture(|| {
        let tried = transom::run(|world| {
            world.barrier()?;
            Ok(transom_comm::host().can_single_copy(Process::new(world.size() - 1 - world.rank())))
        });
        match tried {
            Ok(is_allowed) => println!("{is_allowed}"),
            Err(error) => {
                eprintln!("{error}");
                transom::abort(1)
            }
        }
    });
    match trial.stdout.contains("false") {
        _ if !trial.success() => Err(trial.stderr.lines().next().unwrap_or_default().into()),
        true => Ok(
            "refused or switched off: long messages pass through shared memory, and a thread serves windows on private memory",
        ),
        false => Ok("allowed: long messages and windows on private memory take one copy"),
    }
}

fn network() -> transom_transport::Result<String> {
    // To find the interface that a job would take, it would have to ask a name server.
    let interface = chosen_interface()?.unwrap_or(Ipv4Addr::LOCALHOST.into());
    let cipher = if settings::ENCRYPT.is_on()? { "encrypted" } else { "unencrypted" };
    Ok(match choose(interface)? {
        Choice::Tcp(reason) => format!("{cipher} TCP: {reason}"),
        Choice::Libfabric(provider, reason) => format!("{provider}: {reason}"),
    })
}

fn io_uring() -> Result<String, Box<dyn Error>> {
    Ok(match (transom_io::check_ring(), settings::IO.choice()?) {
        (Err(cause), "uring") => format!(
            "refused ({}): opening a file fails, since TRANSOM_IO asks for it",
            cause.desc()
        ),
        (Err(cause), _) => format!("refused ({}): files use preadv and pwritev", cause.desc()),
        (Ok(()), "sync") => "allowed, but switched off: files use preadv and pwritev".into(),
        (Ok(()), "uring") => "allowed: all file data goes through it".into(),
        (Ok(()), _) => "allowed: used where a transfer overlaps other work".into(),
    })
}

fn mpi4py() -> String {
    match transom_cli::mpich_library() {
        Ok(library) => format!(
            "finds Transom under mpiexec. Without it, set MPI4PY_LIBMPI={} unless Transom is \
             installed in Python's prefix or its virtual environment",
            library.display()
        ),
        Err(why) => why,
    }
}

fn file_system(folder: &Path) -> String {
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    let mounts = mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        Some((fields.next()?.replace("\\040", " "), fields.next()?))
    });
    let holders = mounts.filter(|(point, _)| folder.starts_with(point));
    holders.max_by_key(|(point, _)| point.len()).map_or("unknown", |(_, kind)| kind).into()
}

fn direct_io(folder: &Path) -> String {
    let flags = OFlag::O_TMPFILE | OFlag::O_DIRECT;
    match OpenOptions::new().write(true).custom_flags(flags.bits()).open(folder) {
        Ok(_) => "allowed: checkpoints bypass the page cache".into(),
        Err(cause) => {
            format!("not confirmed ({cause}): without it, checkpoints use the page cache")
        }
    }
}
