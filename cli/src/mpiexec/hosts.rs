//! Lists of hosts, as MPICH and Open MPI spell them, and the ranks' places on them.

use std::fs::File;
use std::io::Read;
use std::net::IpAddr;
use std::path::Path;

const LONGEST_FILE: u64 = 16 << 20;
/// The most ranks that are placed on hosts.
pub(super) const MOST_RANKS: usize = 1 << 20;

/// A host, and how many ranks it takes before the next has its turn.
#[derive(Debug, PartialEq)]
pub(super) struct Entry {
    pub host: String,
    pub slots: usize,
}

/// `HOST`, `HOST:SLOTS` or `HOST slots=SLOTS`, with any other words that the two launchers know.
pub(super) fn entry(text: &str) -> Result<Entry, String> {
    let tight = text.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    let tight = tight.split(':').map(str::trim).collect::<Vec<_>>().join(":");
    let mut words = tight.split_whitespace();
    let first = words.next().unwrap_or_default();
    let (host, mut slots) = match first.rsplit_once(':') {
        Some((host, slots)) if first.parse::<IpAddr>().is_err() && !first.ends_with(']') => {
            (host, Some(slots))
        }
        _ => (first, None),
    };
    let mut most = None;
    for word in words {
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        match key.to_ascii_lowercase().replace('-', "_").as_str() {
            "slots" | "cpu" | "count" => slots = Some(value),
            "max_slots" => most = Some(value),
            // Hydra's choice of processors, which -bind-to makes here.
            "binding" => {}
            _ => return Err(format!("{word:?} is not slots=N or max_slots=N")),
        }
    }
    let host = host.trim_start_matches('[').trim_end_matches(']');
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-@:".contains(letter);
    if host.is_empty() || host.starts_with('-') || !host.chars().all(is_allowed) {
        return Err(format!("{host:?} is no host name"));
    }
    let slots = slots.or(most).unwrap_or("1");
    match slots.parse() {
        Ok(slots @ 1..) => Ok(Entry { host: host.into(), slots }),
        _ => Err(format!("{host} has {slots:?} slots, which is not a whole number from 1 up")),
    }
}

/// The entries of a host file, one to a line.
pub(super) fn read(path: &Path) -> Result<Vec<Entry>, String> {
    let (name, mut bytes) = (path.display(), Vec::new());
    let read =
        File::open(path).and_then(|file| file.take(LONGEST_FILE + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| format!("cannot read the host file {name}: {cause}"))? as u64
        > LONGEST_FILE
    {
        return Err(format!("the host file {name} is longer than {} MiB", LONGEST_FILE >> 20));
    }
    let text = transom_comm::decode_typed(&bytes).replace("\r\n", "\n");
    let lines = text.split(['\n', '\r']).map(|line| line.split('#').next().unwrap_or_default());
    let entries =
        (1..).zip(lines).filter(|(_, line)| !line.trim().is_empty()).map(|(number, line)| {
            entry(line).map_err(|why| format!("in line {number} of the host file {name}, {why}"))
        });
    let entries: Vec<Entry> = entries.collect::<Result<_, _>>()?;
    if entries.is_empty() {
        Err(format!("the host file {name} names no host"))
    } else {
        Ok(entries)
    }
}

/// The host of each rank. The list repeats as often as needed.
pub(super) fn turns(entries: &[Entry]) -> impl Iterator<Item = &String> {
    entries.iter().cycle().flat_map(|entry| std::iter::repeat_n(&entry.host, entry.slots))
}

/// The different hosts among those of all ranks, and the index of each rank's.
pub(super) fn number(turns: &[&String]) -> Result<(Vec<String>, Vec<usize>), String> {
    if turns.len() > MOST_RANKS {
        return Err(format!("a job has at most {MOST_RANKS} ranks"));
    }
    let (mut hosts, mut numbers) = (Vec::new(), std::collections::HashMap::new());
    let number = |host: &String| {
        *numbers.entry(host.to_ascii_lowercase()).or_insert_with(|| {
            hosts.push(host.clone());
            hosts.len() - 1
        })
    };
    let host_of_rank = turns.iter().copied().map(number).collect();
    Ok((hosts, host_of_rank))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_read_alike() {
        for text in
            ["a:4", " a : 4 ", "a\tSlots = 4 max-slots=9", "a max_slots=4", "a:4 binding=rr"]
        {
            assert_eq!(entry(text), Ok(Entry { host: "a".into(), slots: 4 }), "{text}");
        }
        assert_eq!(entry("::1"), Ok(Entry { host: "::1".into(), slots: 1 }));
        assert_eq!(entry("[::1]:2"), Ok(Entry { host: "::1".into(), slots: 2 }));
        for text in ["", "-oProxyCommand", "a;b", "a:0", "a:x", "a b", "a slots="] {
            assert!(entry(text).is_err(), "{text}");
        }
    }

    #[test]
    fn ranks_fill_the_slots_and_then_start_again() {
        let entries = ["a:2", "b", "A", "unused"].map(|text| entry(text).unwrap());
        let place = |entries, size| number(&turns(entries).take(size).collect::<Vec<_>>());
        assert_eq!(
            place(&entries[..], 4).unwrap(),
            (vec!["a".into(), "b".into()], vec![0, 0, 1, 0])
        );
        assert_eq!(place(&entries[..2], 5).unwrap().1, [0, 0, 1, 0, 0]);
    }
}
