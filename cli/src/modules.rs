//! The Fortran modules, which suit only the compiler that has made them.
//!
//! Each compiler's are made on first use, in a folder that is named for the compiler and the
//! sources. `make install` leaves one in the installation; later ones go to the user's cache.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use transom_transport::digest::digest;

use crate::complain;
use crate::installation::Installation;

/// The procedures of the modules. Each source is a member of its own, so that a program may
/// bring its own copy of one.
pub(crate) const LIBRARY: &str = "transom_fortran";
const SOURCES: [&str; 2] = ["mpi.f90", "transom.f90"];

/// What there is for a Fortran compiler.
#[derive(Default)]
pub(crate) struct Fortran {
    pub(crate) is_gnu: bool,
    /// Where its modules and their library are.
    pub(crate) modules: Option<PathBuf>,
}

impl Fortran {
    /// A program that uses only `mpif.h` needs no modules, so a failure here is only a warning.
    pub(crate) fn prepare(compiler: &[OsString], files: &Installation) -> Fortran {
        // One that cannot be run is reported when it is to compile.
        let Ok(version) = run(command(compiler).arg("--version")) else {
            return Fortran::default();
        };
        let is_gnu = version.contains("GNU Fortran");
        let modules =
            find_or_make(compiler, version.lines().next().unwrap_or_default(), is_gnu, files);
        let warn = |cause: &io::Error| {
            complain("mpifort", format!("warning: cannot make the modules: {cause}"), 0);
        };
        Fortran { is_gnu, modules: modules.inspect_err(warn).ok() }
    }
}

fn find_or_make(
    compiler: &[OsString],
    version: &str,
    is_gnu: bool,
    files: &Installation,
) -> io::Result<PathBuf> {
    let sources = SOURCES.map(|name| files.headers.join(name));
    let mut facts = vec![version.to_owned()];
    // Flags can change the modules. The compiler's own name, or a cache before it, cannot.
    facts.extend(
        compiler
            .iter()
            .map(|word| word.to_string_lossy().into_owned())
            .filter(|it| it.starts_with('-')),
    );
    for source in &sources {
        facts.push(fs::read_to_string(source).map_err(about(source))?);
    }
    let name = format!(
        "transom/fortran-{:016x}",
        digest(&facts.iter().map(String::as_str).collect::<Vec<_>>()[..])
    );
    let installed = files.prefix.join("lib").join(&name);
    if installed.exists() {
        return Ok(installed);
    }
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let folder =
        cache.ok_or_else(|| io::Error::other("neither XDG_CACHE_HOME nor HOME is set"))?.join(name);
    if !folder.exists() {
        let needs: &[&str] = if is_gnu {
            &["-ffree-line-length-none"]
        } else if version.contains("flang-new version 19.") {
            // `MPI_Sizeof` takes any rank, which that release compiles only on request.
            &["-w", "-mmlir", "-allow-assumed-rank"]
        } else {
            &[]
        };
        make(compiler, needs, &sources, &folder)?;
    }
    Ok(folder)
}

/// Wrappers may run side by side, so a folder gets its name only once it is whole.
fn make(
    compiler: &[OsString],
    needs: &[&str],
    sources: &[PathBuf],
    folder: &Path,
) -> io::Result<()> {
    let parent = folder.parent().unwrap_or(folder);
    let mut draft = tempfile::Builder::new();
    let draft = fs::create_dir_all(parent)
        .and_then(|()| draft.permissions(Permissions::from_mode(0o777)).tempdir_in(parent));
    let draft = draft.map_err(|cause| {
        io::Error::other(format!(
            "{}; XDG_CACHE_HOME can name another folder",
            about(parent)(cause)
        ))
    })?;
    let flags = ["-c", "-O2", "-fPIC"].iter().chain(needs);
    run(command(compiler).args(flags).args(sources).current_dir(&draft))?;
    let objects = SOURCES.map(|name| draft.path().join(name).with_extension("o"));
    run(Command::new("ar")
        .arg("rcs")
        .arg(draft.path().join(format!("lib{LIBRARY}.a")))
        .args(&objects))?;
    objects.iter().try_for_each(fs::remove_file)?;
    fs::rename(&draft, folder)
        .or_else(|cause| if folder.exists() { Ok(()) } else { Err(about(folder)(cause)) })
}

/// It is to run in another folder too.
fn command(compiler: &[OsString]) -> Command {
    let program = Path::new(&compiler[0]);
    let absolute = std::path::absolute(program)
        .ok()
        .filter(|_| compiler[0].as_encoded_bytes().contains(&b'/'));
    let mut command = Command::new(absolute.as_deref().unwrap_or(program));
    command.args(&compiler[1..]);
    command
}

/// Gives what it prints.
fn run(command: &mut Command) -> io::Result<String> {
    let program = PathBuf::from(command.get_program());
    let output = command.stdin(Stdio::null()).output().map_err(about(&program))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(format!("{} failed:\n{said:.2000}", program.display())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |cause| io::Error::new(cause.kind(), format!("{}: {cause}", path.display()))
}
