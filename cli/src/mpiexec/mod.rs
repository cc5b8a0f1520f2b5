//! `mpiexec`, `mpirun` and `transom run`: from a command line to a job.

mod elf;
mod linkage;
mod mapping;
mod options;
mod preload;
mod redirection;

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;
use std::time::Duration;

use transom_comm::settings;
use transom_launch::hosts::{self, Entry};
use transom_launch::{Cluster, Input, Plan, Program, RemoteShell, allocated_hosts, serve_as_agent};
use transom_transport::usable_cores;

use crate::complain;
use mapping::Mapping;
use options::{Part, Universe};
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
    let (mut plan, _preload) = match plan(&parts).and_then(|plan| with_library(plan, &parts)) {
        Ok(both) => both,
        Err(mistake) => return complain(name, mistake, 2),
    };
    let outcome = match redirection::apply(&parts, &mut plan) {
        Ok(_until_the_end) => {
            let restarts = last(&parts, |part| part.restarts).unwrap_or(0);
            plan.run_with_restarts(restarts, |line| _ = complain(name, line, 0))
        }
        Err(mistake) => return complain(name, mistake, 2),
    };
    match outcome {
        Ok(None) => ExitCode::SUCCESS,
        Ok(Some(failure)) => complain(name, &failure, failure.status()),
        Err(error) => complain(name, &error, error.status()),
    }
}

/// The launcher's options, for manual pages and completions.
pub fn grammar(name: &'static str) -> clap::Command {
    <Part as clap::CommandFactory>::command().name(name).display_name(name)
}

/// Points each program at the library of its ABI.
fn with_library(mut plan: Plan, parts: &[Part]) -> Result<(Plan, Preload), String> {
    let mut preload = Preload::new(plan.cluster.as_ref().is_none_or(Cluster::is_local));
    for program in &mut plan.programs {
        preload.prepare(program, last(parts, |part| part.abi))?;
    }
    Ok((plan, preload))
}

/// An option for the whole job may stand before any program.
fn last<T>(parts: &[Part], option: impl FnMut(&Part) -> Option<T>) -> Option<T> {
    parts.iter().rev().find_map(option)
}

fn plan(parts: &[Part]) -> Result<Plan, String> {
    let mut plan = Plan::default();
    let mapping = mapping::of(parts)?;
    let mut lists = parts.iter().map(named_hosts).collect::<Result<Vec<_>, _>>()?;
    if lists.iter().all(Vec::is_empty) {
        lists[0] = allocated_hosts()?.unwrap_or_default();
    }
    for (part, mut hosts) in parts.iter().zip(lists) {
        set_slots(&mut hosts, &mapping)?;
        let ranks = part.ranks.or(slots(&hosts)).or(mapping.per_host).unwrap_or(1);
        plan.programs.push(program(part, parts, ranks, hosts)?);
    }
    let all_slots = slots(plan.programs.iter().flat_map(|program| &program.hosts));
    let (size, own_slots) = (plan.size(), mapping.per_host.unwrap_or_else(usable_cores));
    if all_slots.is_none() && mapping.is_capped && size > own_slots {
        return Err(format!("{size} ranks do not fit on one host that takes {own_slots}"));
    }
    let universe = last(parts, |part| part.usize).map(|universe| match universe {
        Universe::Size(size) => size.to_string(),
        Universe::Slots => all_slots.unwrap_or(own_slots).to_string(),
        Universe::Unlimited => String::new(),
    });
    // Ranks need these to spawn others.
    let variables = [
        ("MPIEXEC_UNIVERSE_SIZE", universe),
        (settings::LAUNCHER_EXEC.variable, launcher_exec(parts)),
        (settings::INTERFACE.variable, last(parts, |part| part.iface.clone())),
    ];
    for (name, value) in variables.into_iter().filter_map(|(name, value)| Some((name, value?))) {
        plan.programs.iter_mut().for_each(|it| it.environment.push((name.into(), (&value).into())));
    }
    plan.label = parts.iter().any(|part| part.label);
    plan.survives = parts.iter().any(|part| part.disable_auto_cleanup)
        || last(parts, |part| part.with_ft.clone())
            .is_some_and(|it| !it.eq_ignore_ascii_case("no"));
    plan.trace = last(parts, |part| part.trace.clone());
    plan.profile = parts.iter().any(|part| part.profile);
    plan.timeout = timeout(parts)?.filter(|limit| !limit.is_zero());
    plan.affinity = mapping.affinity;
    if last(parts, |part| part.stdin.clone()).is_some_and(|rank| rank == "none") {
        plan.input = Input::Nobody;
    }
    plan.cluster = cluster(parts, &plan, &mapping)?;
    Ok(plan)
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

fn program(
    part: &Part,
    parts: &[Part],
    ranks: usize,
    hosts: Vec<Entry>,
) -> Result<Program, String> {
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
        hosts,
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

fn named_hosts(part: &Part) -> Result<Vec<Entry>, String> {
    match &part.hostfile {
        Some(file) => hosts::read(file),
        None => part.hosts.iter().map(|text| hosts::entry(text)).collect(),
    }
}

fn slots<'a>(hosts: impl IntoIterator<Item = &'a Entry>) -> Option<usize> {
    hosts.into_iter().map(|entry| entry.slots).reduce(usize::saturating_add)
}

fn set_slots(entries: &mut Vec<Entry>, mapping: &Mapping) -> Result<(), String> {
    if mapping.per_host.is_some() || mapping.is_capped {
        *entries = hosts::merged(std::mem::take(entries));
    }
    for entry in entries {
        entry.set_slots(mapping.per_host.unwrap_or(entry.slots))?;
        entry.max_slots = mapping.is_capped.then_some(entry.slots).or(entry.max_slots);
    }
    Ok(())
}

fn launcher_exec(parts: &[Part]) -> Option<String> {
    let named = last(parts, |part| part.launcher.clone()).map(|it| it.replace("slurm", "srun"));
    last(parts, |part| part.launcher_exec.clone()).or(named)
}

/// Where the ranks go, unless that is this host alone.
fn cluster(parts: &[Part], plan: &Plan, mapping: &Mapping) -> Result<Option<Cluster>, String> {
    let choose = |hosts: &[String]| RemoteShell::choose(launcher_exec(parts).as_deref(), hosts);
    let Some(cluster) = Cluster::place(&plan.programs, mapping.order, choose)? else {
        return Ok(None);
    };
    let own = env::current_exe().map_err(|cause| format!("cannot find this program: {cause}"))?;
    let is_subcommand = own.file_name().is_some_and(|name| name == "transom");
    let words = is_subcommand.then_some("run").into_iter().chain([AGENT]).map(OsString::from);
    let agent = [own.into()].into_iter().chain(words).collect();
    let interface = last(parts, |part| part.iface.clone()).or_else(|| settings::INTERFACE.text());
    Ok(Some(Cluster { agent, interface, ..cluster }))
}
