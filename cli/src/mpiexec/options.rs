//! The options of `mpiexec`, in Hydra's spelling and Open MPI's.
//!
//! Both take long options after one dash, and `:` between programs. [`parse`] cuts the line
//! into one part for each program and respells the options; clap does the rest.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{ArgAction, CommandFactory, FromArgMatches, Parser};
use transom_launch::hosts::lines_of;

use super::mapping::{self, BindTo, MapBy, RankBy};
use crate::installation::Abi;

const PER_PROGRAM: &str = "Options for one program";
const WHOLE_JOB: &str = "Options for the whole job";

/// Runs programs as the ranks of one MPI job.
#[derive(Debug, Parser)]
#[command(
    display_name = "mpiexec (Transom)",
    version,
    args_override_self = true,
    after_help = "Long options may be typed with one dash, as in `-np 4`."
)]
pub(super) struct Part {
    /// The number of ranks [default: one for each slot, or 1]
    #[arg(short = 'n', long = "np", alias = "c", value_name = "N", value_parser = count,
        allow_hyphen_values = true, help_heading = PER_PROGRAM)]
    pub ranks: Option<usize>,
    /// Set a variable
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"], allow_hyphen_values = true, help_heading = PER_PROGRAM)]
    pub env: Vec<OsString>,
    /// Pass on only these variables
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', help_heading = PER_PROGRAM)]
    pub envlist: Vec<String>,
    /// Pass on no variables
    #[arg(long, help_heading = PER_PROGRAM)]
    pub envnone: bool,
    /// The working directory; before the first program, that of all that name none
    #[arg(long, alias = "wd", value_name = "DIR", help_heading = PER_PROGRAM)]
    pub wdir: Option<PathBuf>,
    /// Set or pass on a variable; before the first program, for all
    #[arg(short = 'x', long = "export", value_name = "NAME[=VALUE]", help_heading = PER_PROGRAM)]
    pub export: Vec<OsString>,

    /// Set a variable in every rank
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"], allow_hyphen_values = true, help_heading = WHOLE_JOB)]
    pub genv: Vec<OsString>,
    /// Pass on only these variables
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', help_heading = WHOLE_JOB)]
    pub genvlist: Vec<String>,
    /// Pass on no variables
    #[arg(long, help_heading = WHOLE_JOB)]
    pub genvnone: bool,
    /// Start each line of output with its rank
    #[arg(short = 'l', long, aliases = ["prepend-rank", "tag-output"], help_heading = WHOLE_JOB)]
    pub label: bool,
    /// Send each rank's output to a file, in whose name %r is the rank and %h its host
    #[arg(long, value_name = "PATTERN", help_heading = WHOLE_JOB)]
    pub outfile_pattern: Option<OsString>,
    /// The same for its errors
    #[arg(long, value_name = "PATTERN", help_heading = WHOLE_JOB)]
    pub errfile_pattern: Option<OsString>,
    /// Also write each rank's output to DIR/1/rank.N/stdout and stderr
    #[arg(long, value_name = "DIR[:nocopy]", help_heading = WHOLE_JOB)]
    pub output_filename: Option<OsString>,
    /// Read the programs and their options from a file, one to a line
    #[arg(long, alias = "app", value_name = "FILE", help_heading = WHOLE_JOB)]
    configfile: Option<PathBuf>,
    /// MPI_UNIVERSE_SIZE: a number, SYSTEM for the slots, or INFINITE for none
    #[arg(long, value_name = "SIZE", value_parser = universe, help_heading = WHOLE_JOB)]
    pub usize: Option<Universe>,
    /// End the job after this long [default: MPIEXEC_TIMEOUT, or never]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = WHOLE_JOB)]
    pub timeout: Option<Duration>,
    /// Start the job again, up to N times, if a rank or a host is lost
    #[arg(long, value_name = "N", help_heading = WHOLE_JOB)]
    pub restarts: Option<usize>,
    /// With `ulfm`, the job goes on when ranks die, and calls that need them fail
    #[arg(long, value_name = "KIND", value_parser = ["ulfm", "mpi", "no"], ignore_case = true, help_heading = WHOLE_JOB)]
    pub with_ft: Option<String>,
    /// Also look for the mistakes that cost time to find, such as mismatched types and leaks
    #[arg(long, help_heading = WHOLE_JOB)]
    pub check: bool,
    /// Write a timeline of all MPI calls for Perfetto, and print the time by call and by rank
    #[arg(long, value_name = "FILE", help_heading = WHOLE_JOB)]
    pub trace: Option<PathBuf>,
    /// Print time by call site, who waited for whom, message sizes, and advice on files
    #[arg(long, help_heading = WHOLE_JOB)]
    pub profile: bool,
    /// The ABI for a script or an interpreter. A program's own is seen from its libraries
    #[arg(long, ignore_case = true, help_heading = WHOLE_JOB)]
    pub abi: Option<Abi>,
    /// The rank that reads the standard input [default: 0]
    #[arg(long, value_name = "RANK", value_parser = ["0", "none"], help_heading = WHOLE_JOB)]
    pub stdin: Option<String>,
    /// Ranks on each host, which gives the number of ranks if -n does not
    #[arg(long, aliases = ["N", "npernode", "perhost"], value_name = "N", value_parser = count, help_heading = WHOLE_JOB)]
    pub ppn: Option<usize>,
    /// How ranks are dealt out: slot, node, UNIT or ppr:N:UNIT, and perhaps :PE=CORES [default: slot]
    #[arg(long, value_name = "POLICY", value_parser = mapping::map_by, help_heading = WHOLE_JOB)]
    pub map_by: Option<MapBy>,
    /// How they are then numbered: slot, node, fill, span or UNIT [default: as they were dealt out]
    #[arg(long, value_name = "POLICY", value_parser = mapping::rank_by, help_heading = WHOLE_JOB)]
    pub rank_by: Option<RankBy>,
    /// Tie each rank to hwthread, core, l2cache, l3cache, socket or numa, or to N of them [default: none]
    #[arg(long, value_name = "UNIT[:N]", value_parser = mapping::bind_to, help_heading = WHOLE_JOB)]
    pub bind_to: Option<BindTo>,
    /// Print the processors of each rank
    #[arg(long, help_heading = WHOLE_JOB)]
    pub report_bindings: bool,
    /// The hosts to run on, each taking its slots in turn
    #[arg(long, aliases = ["host", "H", "hostlist"], value_name = "HOST[:SLOTS],...", value_delimiter = ',', help_heading = WHOLE_JOB)]
    pub hosts: Vec<String>,
    /// A file of hosts, one to a line: HOST[:SLOTS] or HOST slots=SLOTS [max_slots=N]
    #[arg(short = 'f', long, aliases = ["machinefile", "machine"], conflicts_with = "hosts", value_name = "FILE", help_heading = WHOLE_JOB)]
    pub hostfile: Option<PathBuf>,
    /// What runs a command on a host, given the two as arguments [default: srun in Slurm, else ssh]
    #[arg(long, alias = "bootstrap-exec", value_name = "COMMAND", help_heading = WHOLE_JOB)]
    pub launcher_exec: Option<String>,
    /// The network interface on which ranks listen [default: TRANSOM_INTERFACE, or that of the host's name]
    #[arg(long, value_name = "NAME", help_heading = WHOLE_JOB)]
    pub iface: Option<String>,

    // Other spellings of the above.
    #[arg(long, hide = true, alias = "bootstrap", value_parser = ["ssh", "slurm"])]
    pub launcher: Option<String>,
    #[arg(long, hide = true, value_parser = count)]
    pub npersocket: Option<usize>,
    #[arg(long, hide = true, alias = "cpus-per-rank", value_parser = count)]
    pub cpus_per_proc: Option<usize>,
    #[arg(long, hide = true)]
    pub use_hwthread_cpus: bool,
    #[arg(long, hide = true)]
    pub oversubscribe: bool,
    #[arg(long, hide = true)]
    pub disable_auto_cleanup: bool,

    // What follows asks for what is always so, or tunes parts that Transom does not have.
    // `mapping` refuses what would place ranks.
    #[arg(long, hide = true, aliases = ["envall", "genvall", "quiet", "q"])]
    allow_run_as_root: bool,
    #[arg(long, hide = true, num_args = 2, aliases = ["gmca", "prtemca", "pmixmca"], allow_hyphen_values = true)]
    pub mca: Vec<OsString>,

    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required_unless_present = "configfile", action = ArgAction::Append)]
    pub command: Vec<OsString>,
}

/// How many processes a job should expect to be able to start.
#[derive(Clone, Copy, Debug)]
pub(super) enum Universe {
    Size(usize),
    Slots,
    Unlimited,
}

fn universe(text: &str) -> Result<Universe, &'static str> {
    match &*text.trim().to_ascii_lowercase() {
        "system" => Ok(Universe::Slots),
        "infinite" => Ok(Universe::Unlimited),
        text => count(text).map(Universe::Size).or(Err("expected a number, SYSTEM or INFINITE")),
    }
}

pub(super) fn count(text: &str) -> Result<usize, &'static str> {
    text.trim().parse().ok().filter(|&count| count > 0).ok_or("expected a whole number, at least 1")
}

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let limit =
        text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    limit.ok_or("expected a number of seconds")
}

/// Reads a command line, less the launcher's own `name`.
pub(super) fn parse(name: &str, words: &[OsString]) -> Result<Vec<Part>, clap::Error> {
    let usage = format!("{name} [OPTIONS] PROGRAM [ARGS]... [: [OPTIONS] PROGRAM [ARGS]...]...");
    let mut grammar = Part::command().bin_name(name).no_binary_name(true).override_usage(usage);
    grammar.build();
    let mut parts = Vec::new();
    let (mut first, is_only) = respell_part(&mut grammar, &mut words.iter())?;
    let part = Part::from_arg_matches(&grammar.try_get_matches_from_mut(&first)?)?;
    let mut words = words.to_vec();
    if let Some(file) = part.configfile.filter(|_| is_only && part.command.is_empty()) {
        let at = first.windows(2).rposition(|it| it[0] == "--configfile" && it[1] == *file);
        first.drain(at.map_or(0..0, |at| at..at + 2));
        let read = words_in(&file).map_err(|why| grammar.error(ErrorKind::InvalidValue, why))?;
        words = [first, read].concat();
    }
    let mut words = words.iter();
    loop {
        let (part, is_last) = respell_part(&mut grammar, &mut words)?;
        let part = Part::from_arg_matches(&grammar.try_get_matches_from_mut(part)?)?;
        if part.configfile.is_some() {
            let mistake = "-configfile gives all the programs, and is given only once";
            return Err(grammar.error(ErrorKind::ArgumentConflict, mistake));
        }
        parts.push(part);
        if is_last {
            return Ok(parts);
        }
    }
}

/// The command line in a file (section 11.5): a line for each program, with a shell's quotes,
/// comments and continued lines.
fn words_in(file: &Path) -> Result<Vec<OsString>, String> {
    let (name, lines) = (file.display(), lines_of("configuration file", file)?);
    let lines = lines.iter().map(|line| line.trim()).filter(|line| !line.starts_with('#'));
    let mut programs = Vec::new();
    for line in lines.collect::<Vec<_>>().join("\n").replace("\\\n", " ").lines() {
        let mut words = shlex::split(line)
            .ok_or(format!("in the configuration file {name}, {line:?} has an unclosed quote"))?;
        words.pop_if(|last| last == ":");
        programs.extend((!words.is_empty()).then_some(words));
    }
    match programs.is_empty() {
        true => Err(format!("the configuration file {name} names no program")),
        false => Ok(programs.join(&":".to_owned()).into_iter().map(Into::into).collect()),
    }
}

/// Takes one program's words as clap expects them, and tells whether the line ends there.
fn respell_part(
    grammar: &mut clap::Command,
    words: &mut std::slice::Iter<OsString>,
) -> Result<(Vec<OsString>, bool), clap::Error> {
    let mut part = Vec::new();
    while let Some(word) = words.as_slice().first().and_then(|word| word.to_str()) {
        let Some(option) = word.strip_prefix('-').filter(|option| !option.is_empty()) else {
            break;
        };
        words.next();
        if option == "-" {
            break;
        }
        let option = option.strip_prefix('-').unwrap_or(option);
        let (name, mut value) = match option.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (option, None),
        };
        let digits = name.strip_prefix('n').filter(|rest| rest.parse::<usize>().is_ok());
        value = digits.or(value);
        let Some((long, values)) = look_up(grammar, if digits.is_some() { "n" } else { name })
        else {
            return Err(
                grammar.error(ErrorKind::UnknownArgument, format!("unknown option '{word}'"))
            );
        };
        let mut given: Vec<OsString> = value.map(Into::into).into_iter().collect();
        while given.len() < values && words.len() > 0 {
            given.extend(words.next().cloned());
            // Hydra also takes `-genv NAME=VALUE`.
            if let ([first], "env" | "genv") = (&given[..], long.as_str())
                && let (name, Some(value)) = super::split_assignment(first)
            {
                given = vec![name, value];
            }
        }
        if given.len() > values {
            return Err(
                grammar.error(ErrorKind::TooManyValues, format!("'-{name}' takes no value"))
            );
        }
        part.push(format!("--{long}").into());
        part.extend(given);
    }
    let end = words.as_slice().iter().position(|word| word == ":");
    let command: Vec<_> = words.take(end.unwrap_or(usize::MAX)).cloned().collect();
    if !command.is_empty() {
        part.push("--".into());
        part.extend(command);
    }
    Ok((part, words.next().is_none()))
}

/// An option's long name and how many values it takes.
fn look_up(grammar: &clap::Command, name: &str) -> Option<(String, usize)> {
    let option = grammar.get_arguments().find(|option| {
        option.get_long() == Some(name)
            || option.get_all_aliases().is_some_and(|aliases| aliases.contains(&name))
            || option.get_short().is_some_and(|short| name.chars().eq([short]))
    })?;
    Some((option.get_long()?.into(), option.get_num_args()?.min_values()))
}
