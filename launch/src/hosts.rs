//! Lists of hosts, as MPICH and Open MPI spell them, and the ranks' places on them.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::Read;
use std::net::IpAddr;
use std::path::Path;

const LONGEST_FILE: u64 = 16 << 20;
/// The most ranks that are placed on hosts.
pub(crate) const MOST_RANKS: usize = 1 << 20;

/// A host, and how many ranks it takes before the next has its turn.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Its name or address.
    pub host: String,
    /// That number.
    pub slots: usize,
    /// The most ranks that it takes in all turns together.
    pub max_slots: Option<usize>,
}

impl Entry {
    /// Changes its slots, within its limit.
    pub fn set_slots(&mut self, slots: usize) -> Result<(), String> {
        match self.max_slots {
            Some(most) if slots > most => Err(format!(
                "{} cannot take {slots} ranks, since it has max_slots={most}",
                self.host
            )),
            _ => {
                self.slots = slots;
                Ok(())
            }
        }
    }
}

/// `HOST`, `HOST:SLOTS` or `HOST slots=SLOTS`, and perhaps `max_slots=N`.
pub fn entry(text: &str) -> Result<Entry, String> {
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
            "binding" => return Err(format!("{word:?} is not supported; use -bind-to")),
            _ => return Err(format!("{word:?} is not slots=N or max_slots=N")),
        }
    }
    let host = host.trim_start_matches('[').trim_end_matches(']');
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-@:".contains(letter);
    if host.is_empty() || host.starts_with('-') || !host.chars().all(is_allowed) {
        return Err(format!("{host:?} is no host name"));
    }
    let number = |slots: &str| match slots.parse() {
        Ok(slots @ 1..) => Ok(slots),
        _ => Err(format!("{host} has {slots:?} slots, which is not a whole number from 1 up")),
    };
    let mut entry = Entry { host: host.into(), slots: 1, max_slots: most.map(number).transpose()? };
    entry.set_slots(number(slots.or(most).unwrap_or("1"))?).map(|()| entry)
}

/// The lines of a short text file, each without its line end. `what` is for messages.
pub fn lines_of(what: &str, path: &Path) -> Result<Vec<String>, String> {
    let (name, mut bytes) = (path.display(), Vec::new());
    let read =
        File::open(path).and_then(|file| file.take(LONGEST_FILE + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| format!("cannot read the {what} {name}: {cause}"))? as u64
        > LONGEST_FILE
    {
        return Err(format!("the {what} {name} is longer than {} MiB", LONGEST_FILE >> 20));
    }
    let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n");
    Ok(text.split(['\n', '\r']).map(Into::into).collect())
}

/// The entries of a host file, one to a line.
pub fn read(path: &Path) -> Result<Vec<Entry>, String> {
    let (name, lines) = (path.display(), lines_of("host file", path)?);
    let lines = lines.iter().map(|line| line.split('#').next().unwrap_or_default());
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

/// One entry for each host, with all the slots that it had.
pub fn merged(entries: Vec<Entry>) -> Vec<Entry> {
    let (mut places, mut all) = (HashMap::new(), Vec::<Entry>::new());
    for entry in entries {
        let place = *places.entry(entry.host.to_ascii_lowercase()).or_insert(all.len());
        match all.get_mut(place) {
            Some(first) => first.slots = first.slots.saturating_add(entry.slots),
            None => all.push(entry),
        }
    }
    all
}

/// How hosts take ranks.
#[derive(Clone, Copy)]
pub struct Order {
    /// The most that one takes before the next has its turn, if it has the slots.
    pub turn: usize,
    /// If ranks are then numbered anew: how many numbers a host takes in each turn.
    pub renumbering: Option<usize>,
}

impl Default for Order {
    fn default() -> Order {
        Order { turn: usize::MAX, renumbering: None }
    }
}

/// The order in which a list's entries take ranks. It starts again when all slots are taken.
pub(crate) struct Turns<'a> {
    /// Those that may have room.
    entries: Vec<&'a Entry>,
    /// What is left of this round: each entry with the slots that it has filled.
    round: VecDeque<(&'a Entry, usize)>,
    turn: usize,
}

impl<'a> Turns<'a> {
    pub fn new(entries: &'a [Entry], turn: usize) -> Self {
        Turns { entries: entries.iter().collect(), round: VecDeque::new(), turn }
    }

    fn next(&mut self, has_room: impl Fn(&Entry) -> bool) -> Option<&'a Entry> {
        loop {
            if self.round.is_empty() {
                self.entries.retain(|entry| has_room(entry));
                self.round.extend(self.entries.iter().map(|&entry| (entry, 0)));
            }
            let (entry, filled) = self.round.pop_front()?;
            if has_room(entry) {
                match filled + 1 {
                    filled if filled == entry.slots => {}
                    filled if filled % self.turn == 0 => self.round.push_back((entry, filled)),
                    filled => self.round.push_front((entry, filled)),
                }
                return Some(entry);
            }
        }
    }
}

/// Has the `hosts` of some ranks take `turn` of them at a time. Each keeps as many as it had.
pub(crate) fn renumber(hosts: &mut [usize], turn: usize) {
    let mut counts = HashMap::new();
    hosts.sort_by_cached_key(|&host| {
        (*counts.entry(host).and_modify(|count| *count += 1).or_insert(0) / turn, host)
    });
}

/// The ranks that have been placed so far.
#[derive(Default)]
pub(crate) struct Placement {
    /// The different hosts that have a rank.
    pub hosts: Vec<String>,
    /// The index of each rank's.
    pub host_of_rank: Vec<usize>,
    indices: HashMap<String, usize>,
    /// How many more ranks each host with a limit may take.
    room: HashMap<String, usize>,
}

impl Placement {
    /// A host that is named twice is held to the smaller limit.
    pub fn new<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Placement {
        let mut room = HashMap::new();
        for entry in entries {
            if let Some(most) = entry.max_slots {
                let room = room.entry(entry.host.to_ascii_lowercase()).or_insert(most);
                *room = most.min(*room);
            }
        }
        Placement { room, ..Placement::default() }
    }

    pub fn place(&mut self, turns: &mut Turns, ranks: usize) -> Result<(), String> {
        if ranks > MOST_RANKS - self.host_of_rank.len() {
            return Err(format!("a job has at most {MOST_RANKS} ranks"));
        }
        for _ in 0..ranks {
            let has_room = |it: &Entry| self.room.get(&it.host.to_ascii_lowercase()) != Some(&0);
            let Some(Entry { host, .. }) = turns.next(has_room) else {
                let rank = self.host_of_rank.len();
                return Err(format!("no host has room for rank {rank}, by max_slots or --map-by"));
            };
            let name = host.to_ascii_lowercase();
            self.room.entry(name.clone()).and_modify(|room| *room -= 1);
            self.host_of_rank.push(*self.indices.entry(name).or_insert_with(|| {
                self.hosts.push(host.clone());
                self.hosts.len() - 1
            }));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_read_alike() {
        let read = |text| entry(text).map(|it| (it.host, it.slots, it.max_slots));
        for (text, most) in [
            ("a:4", None),
            (" a : 4 ", None),
            ("a\tSlots = 4 max-slots=9", Some(9)),
            ("a max_slots=4", Some(4)),
        ] {
            assert_eq!(read(text), Ok(("a".into(), 4, most)), "{text}");
        }
        assert_eq!(read("::1"), Ok(("::1".into(), 1, None)));
        assert_eq!(read("[::1]:2"), Ok(("::1".into(), 2, None)));
        let bad_hosts = ["", "-oProxyCommand", "a;b", "a b", "a:4 binding=rr"];
        for text in bad_hosts.into_iter().chain(["a:0", "a:x", "a slots=", "a:3 max_slots=2"]) {
            assert!(entry(text).is_err(), "{text}");
        }
    }

    /// The first letter of each rank's host.
    fn place(list: &str, turn: usize, ranks: usize) -> Result<String, String> {
        let entries: Vec<_> = list.split(',').map(|text| entry(text).unwrap()).collect();
        let mut placement = Placement::new(&entries);
        placement.place(&mut Turns::new(&entries, turn), ranks)?;
        assert!(!placement.hosts.contains(&"unused".into()));
        Ok(placement.host_of_rank.iter().map(|&host| &placement.hosts[host][..1]).collect())
    }

    #[test]
    fn ranks_fill_the_slots_and_then_start_again() {
        assert_eq!(place("a:2,b,A,unused", usize::MAX, 4).unwrap(), "aaba");
        assert_eq!(place("a:2,b", usize::MAX, 5).unwrap(), "aabaa");
        assert_eq!(place("a:3,b,c:2", 1, 8).unwrap(), "abcacaab");
        assert_eq!(place("a:4,b:3", 2, 7).unwrap(), "aabbaab");
    }

    #[test]
    fn new_numbers_leave_each_host_its_share() {
        for (turn, expected) in [(1, [0, 1, 0, 1, 0]), (2, [0, 0, 1, 1, 0]), (9, [0, 0, 0, 1, 1])] {
            let mut hosts = [0, 1, 1, 0, 0];
            renumber(&mut hosts, turn);
            assert_eq!(hosts, expected);
        }
    }

    #[test]
    fn a_full_host_has_no_more_turns() {
        assert_eq!(place("a:2 max_slots=3,b", usize::MAX, 7).unwrap(), "aababbb");
        assert!(place("a max_slots=2,b:1 max_slots=2", 1, 5).unwrap_err().contains("rank 4"));
    }
}
