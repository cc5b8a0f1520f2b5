//! Open MPI's options that place ranks. Each is followed or refused, and none is ignored.

use transom_launch::hosts::Order;
use transom_launch::{Affinity, Binding};

use super::last;
use super::options::{Part, count};

const UNITS: &str = "hwthread, core, l2cache, l3cache, socket or numa";

/// The words of parameters by which Open MPI places ranks.
const PLACING: [&str; 6] = ["rmaps", "binding", "cpu_set", "cpu_list", "host", "rankfile"];

/// What `--map-by` asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct MapBy {
    /// The units that the ranks of a host go round.
    unit: Binding,
    is_by_node: bool,
    /// Ranks go round the units of all hosts, before any unit has a second.
    spans: bool,
    /// Each unit takes this many, and no more.
    per_unit: Option<usize>,
    /// The cores of each rank.
    width: Option<usize>,
    counts_threads: bool,
    /// Whether ranks may outnumber slots, if that is said.
    oversubscribes: Option<bool>,
}

/// What `--rank-by` asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum RankBy {
    /// Host after host, and on each as they were mapped.
    Slot,
    /// Round the hosts.
    Node,
    /// Host after host, and on each round its units.
    Unit(Binding),
    /// Round these units of all hosts, or round those that were mapped to.
    Span(Option<Binding>),
}

/// What `--bind-to` asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct BindTo {
    unit: Binding,
    width: Option<usize>,
    may_overload: bool,
}

/// What all those options come to.
pub(super) struct Mapping {
    pub affinity: Affinity,
    pub order: Order,
    /// The slots of each host, in place of its own.
    pub per_host: Option<usize>,
    /// Whether a host takes no more ranks than it has slots.
    pub is_capped: bool,
}

fn unit(word: &str) -> Option<Binding> {
    Some(match word {
        "hwthread" => Binding::Thread,
        "core" | "l1cache" => Binding::Core,
        "l2cache" => Binding::L2Cache,
        "l3cache" => Binding::L3Cache,
        "socket" | "package" => Binding::Socket,
        "numa" => Binding::Numa,
        _ => return None,
    })
}

fn words(text: &str) -> Vec<String> {
    text.split([':', ',']).map(|word| word.trim().to_ascii_lowercase()).collect()
}

pub(super) fn map_by(text: &str) -> Result<MapBy, String> {
    let (words, mut map) = (words(text), MapBy::default());
    let policies = || format!("expected slot, node, ppr:N:UNIT, or a UNIT: {UNITS}");
    let qualifiers = match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["ppr", ranks, name, rest @ ..] => {
            map.unit =
                unit(name).or((*name == "node").then_some(Binding::None)).ok_or_else(policies)?;
            map.per_unit = Some(count(ranks)?);
            rest.len()
        }
        [name @ ("" | "slot" | "node"), rest @ ..] => {
            map.is_by_node = *name == "node";
            rest.len()
        }
        [name, rest @ ..] => {
            map.unit = unit(name).ok_or_else(policies)?;
            rest.len()
        }
        [] => 0,
    };
    for word in &words[words.len() - qualifiers..] {
        match (word.as_str(), word.split_once('=')) {
            (_, Some(("pe", cores))) => map.width = Some(count(cores)?),
            ("span", _) => map.spans = true,
            ("hwtcpus" | "corecpus", _) => map.counts_threads = word == "hwtcpus",
            ("oversubscribe" | "nooversubscribe", _) => {
                map.oversubscribes = Some(word == "oversubscribe")
            }
            _ => {
                return Err(format!(
                    "{word:?} is none of PE=N, SPAN, HWTCPUS, CORECPUS, OVERSUBSCRIBE and NOOVERSUBSCRIBE"
                ));
            }
        }
    }
    Ok(map)
}

pub(super) fn rank_by(text: &str) -> Result<RankBy, String> {
    let found = match &words(text).iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["slot"] => Some(RankBy::Slot),
        ["node"] => Some(RankBy::Node),
        ["span"] => Some(RankBy::Span(None)),
        ["fill"] => Some(RankBy::Unit(Binding::Core)),
        [name, "fill"] => unit(name).and(Some(RankBy::Unit(Binding::Core))),
        [name, "span"] => unit(name).map(|unit| RankBy::Span(Some(unit))),
        [name] => unit(name).map(RankBy::Unit),
        _ => None,
    };
    found
        .ok_or(format!("expected slot, node, fill, span, UNIT or UNIT:span, where UNIT is {UNITS}"))
}

pub(super) fn bind_to(text: &str) -> Result<BindTo, String> {
    let words = words(text);
    let unit = unit(&words[0]).or((words[0] == "none").then_some(Binding::None));
    let unit = unit.ok_or(format!("expected none, {UNITS}"))?;
    let mut bind = BindTo { unit, width: None, may_overload: false };
    for word in &words[1..] {
        match word.as_str() {
            "overload-allowed" => bind.may_overload = true,
            "if-supported" => {}
            width => {
                bind.width = Some(
                    count(width)
                        .map_err(|_| format!("{word:?} is neither a count nor overload-allowed"))?,
                )
            }
        }
    }
    Ok(bind)
}

/// The job's mapping, unless its options contradict each other.
pub(super) fn of(parts: &[Part]) -> Result<Mapping, String> {
    refuse_placing_parameters(parts)?;
    let mut map = last(parts, |part| part.map_by).unwrap_or_default();
    if parts.iter().any(|part| part.map_by.is_some_and(|other| other != map)) {
        return Err("--map-by must be the same for all programs".into());
    }
    let (ppn, per_socket) = (last(parts, |part| part.ppn), last(parts, |part| part.npersocket));
    if [map.per_unit, ppn, per_socket].into_iter().flatten().count() > 1 {
        return Err("give either -ppn, -npersocket or --map-by ppr:N:UNIT".into());
    }
    if per_socket.is_some() {
        (map.unit, map.per_unit) = (Binding::Socket, per_socket);
    }
    map.width = map.width.or(last(parts, |part| part.cpus_per_proc));
    map.counts_threads |= parts.iter().any(|part| part.use_hwthread_cpus);

    // As in Open MPI, a rank is bound to its cores, or else to what it is mapped to.
    let cpu = if map.counts_threads { Binding::Thread } else { Binding::Core };
    let unit = if map.width.is_some() { cpu } else { map.unit };
    let bind = last(parts, |part| part.bind_to);
    let bind = bind.unwrap_or(BindTo { unit, width: None, may_overload: false });
    let is_cpu = matches!(bind.unit, Binding::None | Binding::Thread | Binding::Core);
    if map.width.is_some() && (!is_cpu || bind.width.is_some_and(|it| Some(it) != map.width)) {
        return Err("PE=N binds each rank to N cores, which --bind-to contradicts".into());
    }
    let may_overload = bind.may_overload
        || map.oversubscribes == Some(true)
        || parts.iter().any(|part| part.oversubscribe);

    let ranking = last(parts, |part| part.rank_by);
    let (renumbering, rank_by) = match ranking {
        None => (None, None),
        Some(RankBy::Slot) => (Some(usize::MAX), None),
        Some(RankBy::Node) => (Some(1), None),
        Some(RankBy::Unit(unit)) => (Some(usize::MAX), Some(unit)),
        Some(RankBy::Span(unit)) => {
            (Some(unit.unwrap_or(map.unit).count()), unit.or(Some(map.unit)))
        }
    };
    let turn = if map.is_by_node || map.spans { map.unit.count() } else { usize::MAX };
    Ok(Mapping {
        affinity: Affinity {
            map_by: map.unit,
            per_place: map.per_unit,
            bind_to: bind.unit,
            width: map.width.or(bind.width),
            is_exclusive: map.width.is_some() && !may_overload,
            rank_by,
            is_reported: parts.iter().any(|part| part.report_bindings),
        },
        order: Order { turn, renumbering },
        per_host: map.per_unit.map(|ranks| ranks.saturating_mul(map.unit.count())).or(ppn),
        is_capped: map.per_unit.is_some() || map.oversubscribes == Some(false),
    })
}

fn refuse_placing_parameters(parts: &[Part]) -> Result<(), String> {
    for pair in parts.iter().flat_map(|part| part.mca.chunks_exact(2)) {
        let (name, value) = (pair[0].to_string_lossy(), pair[1].to_string_lossy());
        let is_always_so = match name.rsplit('_').next() {
            Some("oversubscribe") => !name.contains("_no_"),
            Some("policy") => ["none", ":oversubscribe"].contains(&&*value.to_ascii_lowercase()),
            _ => false,
        };
        let places = |word: &&str| name.contains(word) && !name.contains("hostname");
        if PLACING.iter().any(places) && !is_always_so {
            return Err(format!(
                "--mca {name} would place ranks; use --map-by, --bind-to, -hosts or -f instead"
            ));
        }
    }
    Ok(())
}
