//! `mpicc`, `mpicxx` and `mpifort`: the system's compiler, with Transom's header and library added.
//!
//! Build tools learn the flags by asking in MPICH's or Open MPI's words; both are answered.
//! Every other argument goes to the compiler, which refuses a query that we do not know.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use clap::{Arg, ArgAction, ValueEnum, value_parser};

use crate::checking::Checking;
use crate::complain;
use crate::installation::{Abi, Installation};
use crate::modules::{self, Fortran};

/// A language that has a compiler wrapper.
pub struct Language {
    wrapper: &'static str,
    default_compiler: &'static str,
    /// The options that name another compiler.
    options: &'static [&'static str],
    /// The variables that do, the strongest first.
    variables: &'static [&'static str],
    is_fortran: bool,
}

/// The language of `mpicc`.
pub const C: Language = Language {
    wrapper: "mpicc",
    default_compiler: "cc",
    options: &["cc"],
    variables: &["MPICH_CC", "OMPI_CC"],
    is_fortran: false,
};

/// The language of `mpicxx`.
pub const CXX: Language = Language {
    wrapper: "mpicxx",
    default_compiler: "c++",
    options: &["cxx"],
    variables: &["MPICH_CXX", "OMPI_CXX"],
    is_fortran: false,
};

/// The language of `mpifort`.
pub const FORTRAN: Language = Language {
    wrapper: "mpifort",
    default_compiler: "gfortran",
    options: &["fc", "f90", "f77"],
    variables: &["MPICH_FC", "MPICH_F90", "MPICH_F77", "OMPI_FC"],
    is_fortran: true,
};

/// With any of these the compiler does not link, and may warn of linker flags.
const NO_LINK: [&str; 6] = ["-c", "-E", "-S", "-M", "-MM", "-fsyntax-only"];

#[derive(Clone, Copy)]
enum Query {
    Command,
    CompileCommand,
    CompileFlags,
    LinkFlags,
    HeaderFolder,
    LibraryFolder,
    Library,
    Version,
    Help,
}

impl Query {
    fn named(option: &str) -> Option<Query> {
        Some(match option {
            "show" | "showme" | "showme:command" | "link-info" | "link_info" => Query::Command,
            "compile-info" | "compile_info" => Query::CompileCommand,
            "showme:compile" | "show-compile-info" => Query::CompileFlags,
            "showme:link" | "show-link-info" => Query::LinkFlags,
            "showme:incdirs" => Query::HeaderFolder,
            "showme:libdirs" => Query::LibraryFolder,
            "showme:libs" => Query::Library,
            "showme:version" => Query::Version,
            "help" | "showme:help" => Query::Help,
            _ => return None,
        })
    }
}

/// A command line, with the wrapper's own options taken out.
struct Request<'a> {
    abi: Abi,
    language: &'a Language,
    query: Option<Query>,
    checks: bool,
    compiler: Vec<OsString>,
    arguments: Vec<OsString>,
}

impl Language {
    /// The wrapper's `main`.
    pub fn wrap(&self) -> ExitCode {
        match self.parse(env::args_os().skip(1)).and_then(Request::carry_out) {
            Ok(()) => ExitCode::SUCCESS,
            Err(cause) => complain(self.wrapper, cause, 1),
        }
    }

    /// The wrapper's own options, for its help and its manual page. Clap does not read the
    /// command line, since most of that is the compiler's.
    pub fn grammar(&self) -> clap::Command {
        let option = |name: &'static str| Arg::new(name).long(name).require_equals(true);
        let query = |name: &'static str, help: &'static str| {
            Arg::new(name).long(name).action(ArgAction::SetTrue).help(help)
        };
        let defaults = format!("{}, or {}", self.variables.join(", "), self.default_compiler);
        clap::Command::new(self.wrapper)
            .about("Compiles and links an MPI program")
            .after_help("Options may be typed with one dash, as in `-show`.")
            .disable_help_flag(true)
            .args([
                Arg::new("ARGUMENTS").num_args(0..).help("For the compiler, unchanged"),
                (option("abi").value_name("ABI").value_parser(value_parser!(Abi)))
                    .help("The binary interface to build for [default: standard]"),
                (option(self.options[0]).value_name("COMMAND"))
                    .help(format!("The compiler [default: {defaults}]")),
                query("check", "Let the checks of `mpiexec --check` see loads, stores and C types, and turn them on"),
                query("show", "Print the command instead of running it"),
                query("showme:compile", "Print only the flags for compiling"),
                query("showme:link", "Print only the flags for linking"),
                query("help", "Print help"),
            ])
    }

    fn parse(&self, mut words: impl Iterator<Item = OsString>) -> Result<Request<'_>, String> {
        let mut chosen = self.variables.iter().filter_map(|name| env::var(name).ok());
        let mut compiler = chosen.find(|value| !value.trim().is_empty()).unwrap_or_default();
        let (mut abi, mut query, mut checks, mut arguments) =
            (Abi::default(), None, false, Vec::new());
        let abi_named = |name: &str| {
            Abi::from_str(name, true)
                .map_err(|_| format!("--abi is standard, mpich or openmpi, not {name:?}"))
        };
        while let Some(word) = words.next() {
            let option = word.to_str().and_then(|text| text.strip_prefix('-')).unwrap_or_default();
            let option = option.strip_prefix('-').unwrap_or(option);
            match (option.split_once('='), Query::named(option)) {
                (Some(("abi", name)), _) => abi = abi_named(name)?,
                (Some((name, value)), _) if self.options.contains(&name) => compiler = value.into(),
                (_, Some(asked)) => query = Some(asked),
                // With one dash, it is an option of Intel's Fortran.
                _ if word == "--check" => checks = true,
                _ if option == "abi" => {
                    abi = abi_named(&words.next().unwrap_or_default().to_string_lossy())?;
                }
                _ => arguments.push(word),
            }
        }
        // The compiler may come with a cache or flags, as in "ccache gcc".
        let mut compiler: Vec<OsString> = compiler.split_whitespace().map(Into::into).collect();
        if compiler.is_empty() {
            compiler.push(self.default_compiler.into());
        }
        Ok(Request { abi, language: self, query, checks, compiler, arguments })
    }
}

impl Request<'_> {
    fn carry_out(self) -> Result<(), String> {
        let version = || format!("Transom {}", env!("CARGO_PKG_VERSION"));
        let answer = match self.query {
            Some(Query::Help) => {
                self.language.grammar().render_help().to_string().trim_end().into()
            }
            Some(Query::Version) => version(),
            Some(query) => {
                let words = self.answer(query, &self.files()?);
                words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ")
            }
            None => {
                if self.arguments == ["-v"] {
                    let _ = writeln!(io::stdout(), "{}", version());
                }
                let words = self.command(&self.files()?, self.links());
                let error = Command::new(&words[0]).args(&words[1..]).exec();
                return Err(format!("cannot run the compiler {}: {error}", words[0].display()));
            }
        };
        writeln!(io::stdout(), "{answer}").map_err(|error| error.to_string())
    }

    fn files(&self) -> Result<Files, String> {
        let installed = Installation::find(self.abi)?;
        let fortran =
            self.language.is_fortran.then(|| Fortran::prepare(&self.compiler, &installed));
        let checking = self.checks.then(|| Checking::new(&self.compiler, &installed));
        Ok(Files { installed, fortran: fortran.unwrap_or_default(), checking })
    }

    fn answer(&self, query: Query, files: &Files) -> Vec<OsString> {
        match query {
            Query::CompileCommand => self.command(files, false),
            Query::CompileFlags => files.compile_flags(),
            Query::LinkFlags => files.link_flags(),
            Query::HeaderFolder => {
                files.folders(&files.installed.headers).map(Into::into).collect()
            }
            Query::LibraryFolder => {
                files.folders(&files.installed.libraries).map(Into::into).collect()
            }
            Query::Library => files.libraries().map(Into::into).collect(),
            _ => self.command(files, !self.only_compiles()),
        }
    }

    fn only_compiles(&self) -> bool {
        self.arguments.iter().any(|word| NO_LINK.iter().any(|flag| word == flag))
    }

    /// Our library counts as an input file, so `mpicc -v` would link if it were always added.
    fn links(&self) -> bool {
        let is_input = |word: &OsString| match word.as_encoded_bytes() {
            [b'-'] | [b'-', b'l', ..] | [b'-', b'W', b'l', b',', ..] => true,
            bytes => !bytes.starts_with(b"-"),
        };
        !self.only_compiles() && self.arguments.iter().any(is_input)
    }

    /// Our header's folder comes first: the user's flags may name one with another `mpi.h`.
    fn command(&self, files: &Files, link: bool) -> Vec<OsString> {
        let libraries = if link { files.link_flags() } else { Vec::new() };
        [self.compiler.clone(), files.compile_flags(), self.arguments.clone(), libraries].concat()
    }
}

/// What a program is built with.
struct Files {
    installed: Installation,
    fortran: Fortran,
    checking: Option<Checking>,
}

impl Files {
    /// The modules' folder comes first, since an older installation has left modules in the other.
    fn folders<'a>(&'a self, installed: &'a PathBuf) -> impl Iterator<Item = &'a PathBuf> {
        self.fortran.modules.iter().chain([installed])
    }

    fn libraries(&self) -> impl Iterator<Item = &str> {
        self.fortran.modules.iter().map(|_| modules::LIBRARY).chain([self.installed.library])
    }

    fn compile_flags(&self) -> Vec<OsString> {
        // With `mpif.h`, one routine takes buffers of several types, which gfortran refuses by default.
        let lenient = self.fortran.is_gnu.then(|| "-fallow-argument-mismatch".into());
        let headers = self.folders(&self.installed.headers).map(|it| joined("-I", it));
        self.checking
            .iter()
            .flat_map(Checking::compile_flags)
            .chain(headers)
            .chain(lenient)
            .collect()
    }

    fn link_flags(&self) -> Vec<OsString> {
        let folder = &self.installed.libraries;
        let mut flags: Vec<_> = self.folders(folder).map(|it| joined("-L", it)).collect();
        // `-Wl` splits its value at commas.
        if folder.as_os_str().as_encoded_bytes().contains(&b',') {
            flags.extend(["-Xlinker".into(), joined("-rpath=", folder)]);
        } else {
            flags.push(joined("-Wl,-rpath,", folder));
        }
        // With this LD_LIBRARY_PATH can put another library of the same ABI in place of ours.
        flags.push("-Wl,--enable-new-dtags".into());
        flags.extend(self.checking.iter().flat_map(Checking::link_flags));
        flags.extend(self.libraries().map(|it| joined("-l", it)));
        flags
    }
}

pub(crate) fn joined(flag: &str, value: impl AsRef<OsStr>) -> OsString {
    [flag.as_ref(), value.as_ref()].into_iter().collect()
}

/// A word as a shell reads it. CMake knows only double quotes, and only after the flag, so
/// `shlex` will not do.
fn quoted(word: &OsStr) -> String {
    let word = word.to_string_lossy();
    let is_plain = |c: char| c.is_alphanumeric() || "-_=+,./:@%".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    let flag = ["-I", "-L", "-Wl,"].into_iter().find(|flag| word.starts_with(flag)).unwrap_or("");
    let mut text = format!("{flag}\"");
    for c in word[flag.len()..].chars() {
        text.extend("\"$`\\".contains(c).then_some('\\').into_iter().chain([c]));
    }
    text + "\""
}
