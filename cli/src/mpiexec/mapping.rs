//! Open MPI's options that place ranks. Each is followed or refused, and none is ignored.

use clap::ValueEnum;

use super::last;
use super::options::{Part, Unit, count};

/// What `--map-by` asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Mapping {
    /// Each host takes its slots in turn.
    #[default]
    Slot,
    /// Each host takes one rank in turn.
    Node,
    /// Each host takes this many, and no more.
    PerNode(usize),
    /// As by slot, and the ranks of a host go round these units.
    Unit(Unit),
}

const POLICIES: &str = "expected slot, node, ppr:N:node, hwthread, core, socket or numa";

/// The words of parameters by which Open MPI places ranks.
const PLACING: [&str; 6] = ["rmaps", "binding", "cpu_set", "cpu_list", "host", "rankfile"];

pub(super) fn parse(text: &str) -> Result<Mapping, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    // Ranks may always outnumber slots.
    let words: Vec<&str> = text.split([':', ',']).filter(|&word| word != "oversubscribe").collect();
    match words[..] {
        [] | [""] | ["slot"] => Ok(Mapping::Slot),
        ["node"] => Ok(Mapping::Node),
        ["ppr", ranks, "node"] => count(ranks).map(Mapping::PerNode),
        [unit] if unit != "none" => Unit::from_str(unit, true).map(Mapping::Unit).or(Err(POLICIES)),
        _ => Err(POLICIES),
    }
}

/// The job's mapping, unless another option asks for what it does not give.
pub(super) fn of(parts: &[Part]) -> Result<Mapping, String> {
    let mapping = last(parts, |part| part.map_by).unwrap_or_default();
    if parts.iter().any(|part| part.map_by.is_some_and(|other| other != mapping)) {
        return Err("--map-by must be the same for all programs".into());
    }
    let is_in_order = |order| match (mapping, order) {
        (Mapping::Node | Mapping::Unit(Unit::Socket | Unit::Numa), _) => order == mapping,
        (_, Mapping::Slot | Mapping::Unit(Unit::Core | Unit::Hwthread)) => true,
        _ => false,
    };
    if !parts.iter().filter_map(|part| part.rank_by).all(is_in_order) {
        return Err("ranks are numbered as they are mapped, so use --map-by for --rank-by".into());
    }
    if let (Mapping::PerNode(_), Some(_)) = (mapping, last(parts, |part| part.ppn)) {
        return Err("give either -ppn or --map-by ppr:N:node".into());
    }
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
    Ok(mapping)
}
