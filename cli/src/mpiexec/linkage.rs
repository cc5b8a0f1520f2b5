//! Which ABI a program needs, seen from the libraries that it would load.
//!
//! Under our launcher another MPI would run each rank as a job of its own, and say nothing. So a
//! program whose MPI cannot be replaced is refused.
//!
//! Cost: a program that needs only MPI and the compilers' libraries is just read. For any other
//! the loader is asked, which runs none of its code.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clap::ValueEnum;
use transom_launch::{Program, locate};

use super::elf::Elf;
use crate::installation::{Abi, Installation};

/// The beginnings of the names of libraries that need no MPI.
const PLAIN: [&str; 12] = [
    "ld-linux",
    "libc.",
    "libdl.",
    "libgcc_s.",
    "libgfortran.",
    "libgomp.",
    "libm.",
    "libmvec.",
    "libpthread.",
    "libquadmath.",
    "librt.",
    "libstdc++.",
];

pub(super) struct Need {
    pub(super) abi: Abi,
    /// The loader takes this installation's libraries without their being preloaded.
    pub(super) finds_ours: bool,
}

/// What `program` needs, once `LD_LIBRARY_PATH` has our folders. `asked` is the user's word for it.
pub(super) fn need(program: &Program, asked: Option<Abi>) -> Result<Option<Need>, String> {
    // Starting it says what is wrong, or it lies only on other hosts.
    let path = locate(program).unwrap_or_default();
    let elf = Elf::read(&path);
    if let Some(elf) = &elf
        && let Some(mut need) = linked(&path, elf, program)
            .map_err(|why| format!("{} {why}", program.path.display()))?
    {
        need.finds_ours &= need.abi == Abi::Standard || asked != Some(need.abi);
        return Ok(Some(need));
    }
    let forced = |abi| Need { abi, finds_ours: false };
    let guessed = || {
        let interpreter = elf.or_else(|| Elf::read(&interpreter_of(&path, program)?));
        in_arguments(program).or_else(|| beside(&interpreter?).map(forced))
    };
    Ok(asked.filter(|&abi| abi != Abi::Standard).map(forced).or_else(guessed))
}

fn abi_of(soname: &str) -> Option<Abi> {
    Abi::value_variants().iter().copied().find(|abi| abi.sonames().contains(&soname))
}

fn is_ours(library: &Path, abi: Abi) -> bool {
    let folder = library.canonicalize().ok().and_then(|file| Some(file.parent()?.to_owned()));
    Installation::find(abi).is_ok_and(|ours| ours.libraries.canonicalize().ok() == folder)
}

/// The MPI that the executable is linked to. An error goes on from its name.
fn linked(path: &Path, elf: &Elf, program: &Program) -> Result<Option<Need>, String> {
    let is_plain =
        |name: &String| abi_of(name).is_some() || PLAIN.iter().any(|it| name.starts_with(it));
    let mut libraries: BTreeMap<_, _> =
        elf.needed.iter().map(|name| (name.clone(), None)).collect();
    if !elf.rpath.is_empty() || !elf.needed.iter().all(is_plain) {
        libraries.extend(loaded(path, elf, program));
    }
    const ADVICE: &str = "Build it for Open MPI 4.1 or 5.0, for MPICH, or with Transom's mpicc";
    let others =
        libraries.iter().filter(|(name, _)| abi_of(name).is_none() && name.contains("mpi"));
    if let Some(other) =
        others.flat_map(|(_, file)| file).find(|it| Elf::read(it).is_some_and(|it| it.is_an_mpi()))
    {
        return Err(format!(
            "would load another MPI, {}, whose ABI Transom lacks. {ADVICE}",
            other.display()
        ));
    }
    let known: Vec<_> =
        libraries.iter().filter_map(|(name, file)| Some((abi_of(name)?, name, file))).collect();
    let Some(&(abi, first, _)) = known.first() else {
        return match elf.is_an_mpi() {
            true => Err(format!("has another MPI linked into it. {ADVICE}, as a shared library")),
            false => Ok(None),
        };
    };
    if let Some((_, second, _)) = known.iter().find(|(other, ..)| *other != abi) {
        return Err(format!(
            "would load two MPIs, {first} and {second}. Build it and its libraries for one"
        ));
    }
    let finds_ours = known.iter().all(|(_, name, file)| match file {
        Some(file) => is_ours(file, abi),
        // Its folder holds other libraries too, and so is not put in `LD_LIBRARY_PATH`.
        None if abi == Abi::Standard => elf.runpath.iter().any(|it| is_ours(&it.join(name), abi)),
        None => elf.rpath.is_empty(),
    });
    Ok(Some(Need { abi, finds_ours }))
}

/// Each library that the loader would take, by name. None, if it lacks one: the start will say which.
fn loaded(path: &Path, elf: &Elf, program: &Program) -> Vec<(String, Option<PathBuf>)> {
    let Some(loader) = &elf.loader else { return Vec::new() };
    let mut list = Command::new(loader);
    list.arg("--list").arg(path.canonicalize().unwrap_or_default()).stdin(Stdio::null());
    if program.clear_environment {
        list.env_clear();
    }
    if let Some(directory) = &program.directory {
        list.current_dir(directory);
    }
    let listing = list.envs(program.environment.iter().cloned()).output();
    let library = |line: &str| {
        let (name, file) = line.trim().rsplit_once(" (")?.0.split_once(" => ")?;
        Some((name.into(), Some(program.directory.clone().unwrap_or_default().join(file))))
    };
    let text = listing.map(|it| it.stdout).unwrap_or_default();
    String::from_utf8_lossy(&text).lines().filter_map(library).collect()
}

/// The need of a program that a wrapper such as `numactl` or `valgrind` is given. Nothing is refused
/// here, since `cp` may be given one too.
fn in_arguments(program: &Program) -> Option<Need> {
    program.arguments.iter().find_map(|word| {
        let path =
            locate(&Program { path: word.clone(), arguments: Vec::new(), ..program.clone() })
                .ok()?;
        linked(&path, &Elf::read(&path)?, program).ok()?
    })
}

/// The ABI of another MPI in the folders of an interpreter's RPATH, as in a conda environment.
/// Its modules would load that one.
fn beside(interpreter: &Elf) -> Option<Abi> {
    [Abi::Mpich, Abi::OpenMpi].into_iter().find(|&abi| {
        let mut files = interpreter.rpath.iter().map(|folder| folder.join(abi.sonames()[0]));
        files.any(|file| file.exists() && !is_ours(&file, abi))
    })
}

/// What the first line of a script names, looking through `env`.
fn interpreter_of(script: &Path, program: &Program) -> Option<PathBuf> {
    let mut start = Vec::new();
    script.is_file().then(|| File::open(script))?.ok()?.take(256).read_to_end(&mut start).ok()?;
    let text = String::from_utf8_lossy(&start);
    let mut words = text.strip_prefix("#!")?.lines().next()?.split_whitespace();
    let name = words.find(|word| !word.ends_with("/env") && !word.starts_with('-'))?;
    locate(&Program { path: name.into(), ..program.clone() }).ok()
}
