//! Which processors a rank may run on, by Open MPI's three steps.
//!
//! The launcher's own affinity mask is cut into units (hardware threads, cores, caches, packages or
//! NUMA nodes). Processes are *mapped* to units of one kind in turn, wrapping round. Each is *bound*
//! to the next units of another kind that lie there. Then they may be *ranked* in another order.

use std::collections::{BTreeMap, HashMap};

use nix::sched::CpuSet;
use serde::{Deserialize, Serialize};
use transom_transport::cpus::{self, Resource};

use crate::Error;

/// A kind of unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Binding {
    /// The whole host: the kernel places ranks, which suits threaded programs and shared machines.
    #[default]
    None,
    /// One hardware thread.
    Thread,
    /// The threads of one core.
    Core,
    /// The cores that share a second-level cache.
    L2Cache,
    /// Those that share a third-level one.
    L3Cache,
    /// The cores of one package.
    Socket,
    /// The cores of one NUMA node.
    Numa,
}

/// How the ranks of a host are tied to its processors.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Affinity {
    /// What they are mapped to.
    pub map_by: Binding,
    /// How many each of those takes before the next has its turn, if not one.
    pub per_place: Option<usize>,
    /// What they are bound to.
    pub bind_to: Binding,
    /// How many of those each gets, if not one.
    pub width: Option<usize>,
    /// Whether it is an error that two get the same.
    pub is_exclusive: bool,
    /// The units that ranks go round, if they are not numbered as they are mapped.
    pub rank_by: Option<Binding>,
    /// Whether each rank's processors are printed.
    pub is_reported: bool,
}

/// Sets of CPUs.
type Units = Vec<Vec<usize>>;

impl Binding {
    /// How many of them the launcher may use on its own host.
    pub fn count(self) -> usize {
        cpus::allowed().map_or(1, |cpus| self.units(&cpus).len())
    }

    /// Without sysfs, each CPU is a core of one package.
    fn units(self, cpus: &[usize]) -> Units {
        let instance = |cpu| match self {
            Binding::None => Some(0),
            Binding::Thread => Resource::Pu.instance_of(cpu),
            Binding::Core => Resource::Core.instance_of(cpu).or(Some(cpu)),
            Binding::L2Cache => Resource::L2Cache.instance_of(cpu),
            Binding::L3Cache => Resource::L3Cache.instance_of(cpu),
            Binding::Socket => Resource::Package.instance_of(cpu),
            Binding::Numa => Resource::NumaNode.instance_of(cpu),
        };
        let mut units = BTreeMap::<_, Vec<_>>::new();
        cpus.iter().for_each(|&cpu| units.entry(instance(cpu)).or_default().push(cpu));
        units.into_values().collect()
    }
}

impl Affinity {
    /// The CPUs of each of so many `ranks`, unless they are not bound.
    pub(crate) fn cpus(self, ranks: usize) -> Result<Option<Units>, Error> {
        if self.bind_to == Binding::None {
            return Ok(None);
        }
        let cpus = cpus::allowed()?;
        self.assign(ranks, |kind| kind.units(&cpus)).map(Some)
    }

    fn assign(self, ranks: usize, cut: impl Fn(Binding) -> Units) -> Result<Units, Error> {
        let (units, mut places) = (cut(self.bind_to), cut(self.map_by));
        let (width, turn) = (self.width.unwrap_or(1), self.per_place.unwrap_or(1));
        let within = |place: &[usize]| -> Vec<&Vec<usize>> {
            units.iter().filter(|unit| unit.iter().any(|cpu| place.contains(cpu))).collect()
        };
        // As in `--map-by core:PE=2`, a rank takes several places.
        if places.iter().all(|place| within(place).len() < width) {
            places = cut(Binding::None);
        }
        let (places, mut all): (Vec<_>, Units) =
            (places.iter().map(|place| within(place)).collect(), Vec::new());
        let mut taken = vec![0; places.len()];
        for place in (0..ranks).map(|process| process / turn % places.len()) {
            let (there, first) = (&places[place], taken[place]);
            taken[place] += width.min(there.len());
            if self.is_exclusive && width > there.len().saturating_sub(first) {
                return Err(Error::Overloaded { ranks, width, available: units.len() });
            }
            all.push(
                (first..taken[place]).flat_map(|at| there[at % there.len()]).copied().collect(),
            );
        }
        if let Some(groups) = self.rank_by.map(cut) {
            let mut rounds = HashMap::new();
            all.sort_by_cached_key(|cpus| {
                let group = groups.iter().position(|group| group.contains(&cpus[0]));
                (*rounds.entry(group).and_modify(|round| *round += 1).or_insert(0), group)
            });
        }
        Ok(all)
    }
}

pub(crate) fn mask(cpus: &[usize]) -> nix::Result<CpuSet> {
    let mut mask = CpuSet::new();
    cpus.iter().try_for_each(|&cpu| mask.set(cpu)).map(|()| mask)
}

/// What `--report-bindings` prints for the `ranks` of a host. In the picture, brackets are a
/// package and slashes part its cores.
pub(crate) fn report(host: &str, ranks: &[usize], bound: Option<&Units>) -> nix::Result<String> {
    let packages = Binding::Socket.units(&cpus::allowed()?);
    let packages: Vec<Units> = packages.iter().map(|cpus| Binding::Core.units(cpus)).collect();
    let line = |(slot, rank): (usize, &usize)| {
        let Some(cpus) = bound.map(|all| &all[slot]) else {
            return format!("[{host}] rank {rank} is not bound");
        };
        let mark = |cpu: &usize| if cpus.contains(cpu) { 'B' } else { '.' };
        let draw = |cores: &Units| {
            let cores = cores.iter().map(|core| core.iter().map(mark).collect::<String>());
            format!("[{}]", cores.collect::<Vec<_>>().join("/"))
        };
        let picture: String = packages.iter().map(draw).collect();
        format!("[{host}] rank {rank} is bound to CPUs {}: {picture}", ranges(cpus.clone()))
    };
    Ok(ranks.iter().enumerate().map(line).collect::<Vec<_>>().join("\n"))
}

/// As `taskset` takes them.
fn ranges(mut cpus: Vec<usize>) -> String {
    cpus.sort();
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    cpus.chunk_by(|one, next| one + 1 == *next).map(range).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::Binding::{Core, None as Host, Socket, Thread};
    use super::*;

    /// On two packages of four cores, in which core `n` has the threads `n` and `n + 8`.
    fn bound(affinity: Affinity, ranks: usize) -> Result<String, Error> {
        let cut = |kind| {
            let cores = if kind == Socket {
                4
            } else if kind == Host {
                8
            } else {
                1
            };
            let threads = |first| (first..first + cores).flat_map(|it| [it, it + 8]).collect();
            match kind {
                Thread => (0..16).map(|cpu| vec![cpu]).collect(),
                _ => (0..8).step_by(cores).map(threads).collect(),
            }
        };
        let first_threads =
            |cpus: Vec<usize>| ranges(cpus.into_iter().filter(|&it| it < 8).collect());
        Ok(affinity
            .assign(ranks, cut)?
            .into_iter()
            .map(first_threads)
            .collect::<Vec<_>>()
            .join(" "))
    }

    #[test]
    fn ranks_are_mapped_bound_and_ranked_as_in_open_mpi() {
        let cores = Affinity { bind_to: Core, ..Affinity::default() };
        let (by_socket, width) = (Affinity { map_by: Socket, ..cores }, Some(2));
        for (affinity, expected) in [
            (cores, "0 1 2 3 4 5 6 7 0"),
            (by_socket, "0 4 1 5"),
            (Affinity { map_by: Core, bind_to: Socket, ..cores }, "0-3 0-3 0-3 0-3 4-7"),
            (Affinity { width, ..cores }, "0-1 2-3 4-5 6-7 0-1"),
            (Affinity { width, map_by: Core, ..cores }, "0-1 2-3 4-5"),
            (Affinity { width, ..by_socket }, "0-1 4-5 2-3 6-7"),
            (Affinity { per_place: Some(3), ..by_socket }, "0 1 2 4 5 6"),
            (Affinity { rank_by: Some(Core), ..by_socket }, "0 1 4 5"),
            (Affinity { rank_by: Some(Socket), per_place: Some(2), ..by_socket }, "0 4 1 5"),
        ] {
            assert_eq!(bound(affinity, expected.split(' ').count()).unwrap(), expected);
        }
        let threaded = Affinity { width: Some(3), is_exclusive: true, ..by_socket };
        assert!(bound(threaded, 2).is_ok() && bound(threaded, 3).is_err());
    }
}
