//! The hosts and slots that a scheduler has granted, as its variables tell them.

use std::env;
use std::iter::repeat_n;
use std::path::Path;

use crate::hosts::{self, Entry, MOST_RANKS};

/// The number of the step that runs the shell of `salloc`.
const INTERACTIVE_STEP: &str = "4294967290";

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// The hosts for a job that names none. A rank or a task of `srun` has been given its place
/// already, so what it launches stays there.
pub fn allocated_hosts() -> Result<Option<Vec<Entry>>, String> {
    let is_task = variable("SLURM_STEP_ID").is_some_and(|step| step != INTERACTIVE_STEP)
        && variable("SLURM_PTY_PORT").is_none();
    if is_task || ["TRANSOM_RANK", "PMI_RANK"].into_iter().any(|name| variable(name).is_some()) {
        return Ok(None);
    }
    slurm().or_else(pbs).or_else(lsf).transpose()
}

/// Whether Slurm has granted all of `hosts`.
pub(crate) fn are_slurms(hosts: &[String]) -> bool {
    let granted = variable("SLURM_JOB_NODELIST").and_then(|list| expand(&list)).unwrap_or_default();
    let granted: std::collections::HashSet<_> = granted.iter().collect();
    hosts.iter().all(|host| granted.contains(host))
}

fn slurm() -> Option<Result<Vec<Entry>, String>> {
    let (list, tasks) = (variable("SLURM_JOB_NODELIST")?, variable("SLURM_TASKS_PER_NODE"));
    let Some(names) = expand(&list) else {
        return Some(Err(format!("SLURM_JOB_NODELIST is {list:?}, which is no list of hosts")));
    };
    let counts = tasks.as_deref().map_or(Some(vec!["1"; names.len()]), repeated);
    Some(match counts.filter(|counts| counts.len() == names.len()) {
        Some(counts) => entries("Slurm", names.iter().map(String::as_str).zip(counts)),
        None => Err(format!(
            "SLURM_TASKS_PER_NODE is {:?}, which does not fit the hosts {list:?}",
            tasks.unwrap_or_default()
        )),
    })
}

/// Its file names a host once for each slot.
fn pbs() -> Option<Result<Vec<Entry>, String>> {
    variable("PBS_NODEFILE").map(|file| hosts::read(Path::new(&file)).map(hosts::merged))
}

fn lsf() -> Option<Result<Vec<Entry>, String>> {
    let list = variable("LSB_MCPU_HOSTS")?;
    let words: Vec<&str> = list.split_whitespace().collect();
    Some(entries("LSF", words.chunks(2).map(|pair| (pair[0], *pair.get(1).unwrap_or(&"")))))
}

fn entries<'a>(
    scheduler: &str,
    pairs: impl Iterator<Item = (&'a str, &'a str)>,
) -> Result<Vec<Entry>, String> {
    let all: Result<_, _> =
        pairs.map(|(host, slots)| hosts::entry(&format!("{host}:{slots}"))).collect();
    all.map(hosts::merged).map_err(|why| format!("in the allocation of {scheduler}, {why}"))
}

/// The items of a list such as `4(x2),3`.
fn repeated(list: &str) -> Option<Vec<&str>> {
    let mut items = Vec::new();
    for item in list.trim().split(',') {
        let (count, times) =
            item.strip_suffix(')').map_or(Some((item, "1")), |it| it.split_once("(x"))?;
        items.extend(repeat_n(
            count,
            times.parse().ok().filter(|&it| it <= MOST_RANKS - items.len())?,
        ));
    }
    Some(items)
}

/// The names in a list such as `login,rack[1-2]n[08-10,15]`.
fn expand(list: &str) -> Option<Vec<String>> {
    let (mut is_inside, mut names) = (false, Vec::new());
    let ends_pattern = |letter| {
        is_inside = letter == '[' || (is_inside && letter != ']');
        letter == ',' && !is_inside
    };
    for pattern in list.trim().split(ends_pattern) {
        let (mut starts, mut rest) = (vec![String::new()], pattern);
        while let Some((text, after)) = rest.split_once('[') {
            let ranges;
            (ranges, rest) = after.split_once(']')?;
            let numbers = numbers(ranges, (MOST_RANKS - names.len()) / starts.len())?;
            let longer = |start| numbers.iter().map(move |number| format!("{start}{text}{number}"));
            starts = starts.iter().flat_map(longer).collect();
        }
        names.extend(starts.into_iter().map(|start| start + rest));
        if names.len() > MOST_RANKS {
            return None;
        }
    }
    Some(names)
}

/// Each is as wide as the first of its range.
fn numbers(ranges: &str, most: usize) -> Option<Vec<String>> {
    let mut all = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (width, first, last): (_, usize, usize) =
            (first.len(), first.parse().ok()?, last.parse().ok()?);
        last.checked_sub(first).filter(|&more| more < most - all.len())?;
        all.extend((first..=last).map(|number| format!("{number:0width$}")));
    }
    Some(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slurms_lists_are_written_out() {
        let names = expand("login,r[1-2]n[09-10,7]-ib,x5").unwrap().join(" ");
        assert_eq!(names, "login r1n09-ib r1n10-ib r1n7-ib r2n09-ib r2n10-ib r2n7-ib x5");
        assert_eq!(repeated("4(x2),3").unwrap(), ["4", "4", "3"]);
        for bad in ["n[1-", "n[3-1]", "n[]", "n[a]", "n[0-99999999999]", "[0-9999][0-9999]"] {
            assert_eq!(expand(bad), None, "{bad}");
        }
        assert_eq!(repeated("1(x99999999999)").or(repeated("1(2)")), None);
    }
}
