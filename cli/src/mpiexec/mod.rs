//! `mpiexec`, `mpirun` and `transom run`: from a command line to a job.

mod options;
mod preload;

use std::env;
use std::ffi::{OsStr, OsString};
use std::net::IpAddr;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;
use std::time::Duration;

use transom_launch::{Binding, Input, Plan, Program};
use transom_transport::settings;

use crate::complain;
use crate::installation::Abi;
use options::{Part, Unit};
use preload::Preload;

type Variables = Vec<(OsString, OsString)>;

/// The launcher's `main`, for a launcher called `name` and the words after that.
pub fn main(name: &str, words: impl IntoIterator<Item = OsString>) -> ExitCode {
    let words: Vec<OsString> = words.into_iter().collect();
    let parts = options::parse(name, &words).unwrap_or_else(|error| error.exit());
    let wants_mpich = last(&parts, |part| part.abi) == Some(Abi::Mpich);
    let (mut plan, preload) = match (plan(&parts), wants_mpich.then(Preload::find).transpose()) {
        (Ok(plan), Ok(preload)) => (plan, preload),
        (Err(cause), _) | (_, Err(cause)) => return complain(name, cause, 2),
    };
    if let Some(preload) = &preload {
        plan.programs.iter_mut().for_each(|program| preload.apply(program));
    }
    match plan.run() {
        Ok(None) => ExitCode::SUCCESS,
        Ok(Some(failure)) => complain(name, &failure, failure.status()),
        Err(error) => complain(name, &error, error.status()),
    }
}

/// An option for the whole job may stand before any program.
fn last<T>(parts: &[Part], option: impl FnMut(&Part) -> Option<T>) -> Option<T> {
    parts.iter().rev().find_map(option)
}

fn plan(parts: &[Part]) -> Result<Plan, String> {
    let mut plan = Plan::default();
    plan.programs = parts.iter().map(|part| program(part, parts)).collect::<Result<_, _>>()?;
    plan.label = parts.iter().any(|part| part.label);
    plan.trace = last(parts, |part| part.trace.clone());
    plan.timeout = timeout(parts)?.filter(|limit| !limit.is_zero());
    plan.binding = match last(parts, |part| part.bind_to) {
        None | Some(Unit::None) => Binding::None,
        Some(Unit::Hwthread) => Binding::Thread,
        Some(Unit::Core) => Binding::Core,
        Some(Unit::Socket) => Binding::Socket,
        Some(Unit::Numa) => Binding::Numa,
    };
    if last(parts, |part| part.stdin.clone()).is_some_and(|rank| rank == "none") {
        plan.input = Input::Nobody;
    }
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

fn program(part: &Part, parts: &[Part]) -> Result<Program, String> {
    let slots = local_slots(part)?;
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
        ranks: part.ranks.or(last(parts, |part| part.ppn)).or(slots).unwrap_or(1),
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

/// The slots of the hosts that a part names, if it names any; all must be this one.
fn local_slots(part: &Part) -> Result<Option<usize>, String> {
    const ONE_HOST: &str = "a job runs on one host; other hosts are not supported";
    if let Some(file) = &part.hostfile {
        return Err(format!("cannot use the host file {}: {ONE_HOST}", file.display()));
    }
    let mut total = None;
    for entry in &part.hosts {
        let (host, slots) = entry.trim().split_once(':').unwrap_or((entry.trim(), "1"));
        let slots: usize = slots.parse().map_err(|_| format!("{entry:?} is not HOST[:SLOTS]"))?;
        if !is_this_host(host) {
            return Err(format!("cannot run on {host:?}: {ONE_HOST}"));
        }
        total = Some(slots.saturating_add(total.unwrap_or(0)));
    }
    Ok(total)
}

fn is_this_host(host: &str) -> bool {
    let own = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
    let names = ["localhost", &own, own.split('.').next().unwrap_or_default()];
    names.iter().any(|name| name.eq_ignore_ascii_case(host))
        || host.parse() == Ok(IpAddr::from([127, 0, 0, 1]))
}
