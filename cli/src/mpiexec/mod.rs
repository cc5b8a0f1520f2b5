//! `mpiexec`, `mpirun` and `transom run`: from a command line to a job.

mod hosts;
mod mapping;
mod options;
mod preload;

use std::collections::HashSet;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use transom_comm::settings;
use transom_launch::{Binding, Cluster, Input, Plan, Program, is_this_host, serve_as_agent};

use crate::complain;
use crate::installation::Abi;
use hosts::{Entry, Placement, Turns};
use mapping::Mapping;
use options::{Part, Unit};
use preload::Preload;

type Variables = Vec<(OsString, OsString)>;

/// The only word of the command that `mpiexec` runs on each host.
const AGENT: &str = "--agent";

/// The launcher's `main`, for a launcher called `name` and the words after that.
pub fn main(name: &str, words: impl IntoIterator<Item = OsString>) -> ExitCode {
    let words: Vec<OsString> = words.into_iter().collect();
    if words == [AGENT] {
        return serve_as_agent();
    }
    let parts = options::parse(name, &words).unwrap_or_else(|error| error.exit());
    // The ranks need the preload's folder for as long as they run.
    let (plan, _preload) = match plan(&parts).and_then(|plan| with_library(plan, &parts)) {
        Ok(both) => both,
        Err(mistake) => return complain(name, mistake, 2),
    };
    match plan.run() {
        Ok(None) => ExitCode::SUCCESS,
        Ok(Some(failure)) => complain(name, &failure, failure.status()),
        Err(error) => complain(name, &error, error.status()),
    }
}

/// The launcher's options, for manual pages and completions.
pub fn grammar(name: &'static str) -> clap::Command {
    <Part as clap::CommandFactory>::command().name(name).display_name(name)
}

/// Points the ranks at the library with MPICH's ABI. Only `--abi=mpich` cannot do without it.
fn with_library(mut plan: Plan, parts: &[Part]) -> Result<(Plan, Option<Preload>), String> {
    let wants_mpich = last(parts, |part| part.abi) == Some(Abi::Mpich);
    let is_local = plan.cluster.iter().flat_map(|it| &it.hosts).all(|host| is_this_host(host));
    let preload = match Preload::find(is_local) {
        Ok(preload) => preload,
        Err(why) if wants_mpich => return Err(why),
        Err(_) => return Ok((plan, None)),
    };
    let point_at = if wants_mpich { Preload::apply } else { Preload::offer };
    plan.programs.iter_mut().for_each(|program| point_at(&preload, program));
    Ok((plan, Some(preload)))
}

/// An option for the whole job may stand before any program.
fn last<T>(parts: &[Part], option: impl FnMut(&Part) -> Option<T>) -> Option<T> {
    parts.iter().rev().find_map(option)
}

fn plan(parts: &[Part]) -> Result<Plan, String> {
    let mut plan = Plan::default();
    let mapping = mapping::of(parts)?;
    let per_host = match mapping {
        Mapping::PerNode(ranks) => Some(ranks),
        _ => last(parts, |part| part.ppn),
    };
    let lists =
        parts.iter().map(|part| entries(part, per_host, mapping)).collect::<Result<Vec<_>, _>>()?;
    for (part, list) in parts.iter().zip(&lists) {
        let slots = list.iter().map(|entry| entry.slots).reduce(usize::saturating_add);
        plan.programs.push(program(part, parts, part.ranks.or(slots).or(per_host).unwrap_or(1))?);
    }
    plan.label = parts.iter().any(|part| part.label);
    plan.trace = last(parts, |part| part.trace.clone());
    plan.timeout = timeout(parts)?.filter(|limit| !limit.is_zero());
    let mapped_to = if let Mapping::Unit(unit) = mapping { Some(unit) } else { None };
    // As in Open MPI, a rank is bound to what it is mapped to.
    plan.binding = binding(last(parts, |part| part.bind_to).or(mapped_to));
    plan.mapping = binding(mapped_to);
    if last(parts, |part| part.stdin.clone()).is_some_and(|rank| rank == "none") {
        plan.input = Input::Nobody;
    }
    plan.cluster = cluster(parts, &lists, &plan, mapping)?;
    Ok(plan)
}

fn binding(unit: Option<Unit>) -> Binding {
    match unit {
        None | Some(Unit::None) => Binding::None,
        Some(Unit::Hwthread) => Binding::Thread,
        Some(Unit::Core) => Binding::Core,
        Some(Unit::Socket) => Binding::Socket,
        Some(Unit::Numa) => Binding::Numa,
    }
}

fn timeout(parts: &[Part]) -> Result<Option<Duration>, String> {
    let given = last(parts, |part| part.timeout);
    let text = env::var_os("MPIEXEC_TIMEOUT").unwrap_or_default().to_string_lossy().into_owned();
    // Hydra reads -1 as no limit.
    if given.is_some() || matches!(text.trim(), "" | "-1") {
        return Ok(given);
    }
    options::seconds(&text).map(Some).map_err(|why| format!("MPIEXEC_TIMEOUT is {text:?}; {why}"))
}

fn program(part: &Part, parts: &[Part], ranks: usize) -> Result<Program, String> {
    let listed: Vec<&String> =
        parts.iter().flat_map(|part| &part.genvlist).chain(&part.envlist).collect();
    let mut environment: Variables = listed.iter().filter_map(inherited).collect();
    environment.extend(parts.iter().flat_map(|part| pairs(&part.genv)));
    for export in parts[0].export.iter().chain(&part.export) {
        environment.extend(match split_assignment(export) {
            (name, Some(value)) => Some((name, value)),
            (name, None) => inherited(name),
        });
    }
    environment.extend(pairs(&part.env));
    if parts.iter().any(|part| part.check) {
        environment.push((settings::CHECK.variable.into(), "1".into()));
    }
    if environment.iter().any(|(name, _)| name.is_empty()) {
        return Err("a variable needs a name".into());
    }
    let passes_none = part.envnone || parts.iter().any(|part| part.genvnone);
    Ok(Program {
        ranks,
        path: part.command[0].clone(),
        arguments: part.command[1..].to_vec(),
        environment,
        clear_environment: passes_none || !listed.is_empty(),
        directory: part.wdir.clone().or_else(|| parts[0].wdir.clone()),
    })
}

fn inherited(name: impl AsRef<OsStr>) -> Option<(OsString, OsString)> {
    env::var_os(&name).map(|value| (name.as_ref().into(), value))
}

fn pairs(words: &[OsString]) -> impl Iterator<Item = (OsString, OsString)> {
    words.chunks_exact(2).map(|pair| (pair[0].clone(), pair[1].clone()))
}

/// `NAME` or `NAME=VALUE`.
fn split_assignment(word: &OsStr) -> (OsString, Option<OsString>) {
    let mut halves = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (halves.next().unwrap_or_default().into(), halves.next().map(Into::into))
}

/// The hosts that a part names, each with as many slots as `per_host` says if it does.
fn entries(part: &Part, per_host: Option<usize>, mapping: Mapping) -> Result<Vec<Entry>, String> {
    let mut entries = match &part.hostfile {
        Some(file) => hosts::read(file)?,
        None => part.hosts.iter().map(|text| hosts::entry(text)).collect::<Result<_, _>>()?,
    };
    let Some(slots) = per_host else { return Ok(entries) };
    let mut seen = HashSet::new();
    entries.retain(|entry| seen.insert(entry.host.to_ascii_lowercase()));
    for entry in &mut entries {
        entry.set_slots(slots)?;
        if let Mapping::PerNode(_) = mapping {
            entry.max_slots = Some(slots);
        }
    }
    Ok(entries)
}

/// Where the ranks go, unless that is this host alone. A later program's own hosts are for it alone.
fn cluster(
    parts: &[Part],
    lists: &[Vec<Entry>],
    plan: &Plan,
    mapping: Mapping,
) -> Result<Option<Cluster>, String> {
    let Some(common) = lists.iter().find(|list| !list.is_empty()) else {
        return match mapping {
            Mapping::PerNode(ranks) if plan.size() > ranks => {
                Err(format!("{} ranks do not fit on one host that takes {ranks}", plan.size()))
            }
            _ => Ok(None),
        };
    };
    let is_by_node = mapping == Mapping::Node;
    let mut in_common = Turns::new(common, is_by_node);
    let mut placement = Placement::new(lists.iter().flatten());
    for (list, program) in lists.iter().zip(&plan.programs) {
        match list.is_empty() || std::ptr::eq(list, common) {
            true => placement.place(&mut in_common, program.ranks)?,
            false => placement.place(&mut Turns::new(list, is_by_node), program.ranks)?,
        }
    }
    let Placement { hosts, host_of_rank, .. } = placement;
    let remote_shell: Vec<OsString> = match last(parts, |part| part.launcher_exec.clone()) {
        Some(command) if Path::new(&command).is_file() => vec![command.into()],
        Some(command) => {
            let words = shlex::split(&command).ok_or("-launcher-exec has an unclosed quote")?;
            words.into_iter().map(Into::into).collect()
        }
        None => Vec::new(),
    };
    if matches!(&hosts[..], [only] if is_this_host(only)) && remote_shell.is_empty() {
        return Ok(None);
    }
    if plan.trace.is_some() {
        return Err("--trace is supported only for a job on this host alone".into());
    }
    let own = env::current_exe().map_err(|cause| format!("cannot find this program: {cause}"))?;
    let is_subcommand = own.file_name().is_some_and(|name| name == "transom");
    let words = is_subcommand.then_some("run").into_iter().chain([AGENT]).map(OsString::from);
    let agent = [own.into()].into_iter().chain(words).collect();
    let interface = last(parts, |part| part.iface.clone()).or_else(|| settings::INTERFACE.text());
    Ok(Some(Cluster {
        hosts,
        layout: host_of_rank.into_iter().collect(),
        remote_shell,
        agent,
        interface,
    }))
}
