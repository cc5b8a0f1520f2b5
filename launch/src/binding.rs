//! Which processors a rank may run on.
//!
//! The launcher's own affinity mask is cut into units (hardware threads, cores, packages or NUMA
//! nodes). Ranks are mapped to units of one kind in turn, wrapping round, and each is bound to
//! the next unit of the other kind that lies there.

use nix::sched::CpuSet;
use transom_transport::cpus::{self, Resource};

/// The unit that each rank is tied to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Binding {
    /// The kernel places ranks, which suits threaded programs and shared machines.
    #[default]
    None,
    /// One hardware thread.
    Thread,
    /// The threads of one core.
    Core,
    /// The cores of one package.
    Socket,
    /// The cores of one NUMA node.
    Numa,
}

impl Binding {
    /// The masks of so many `ranks`, mapped to the units of `mapping` or else to these.
    /// There are none if ranks are not bound.
    pub(crate) fn masks(self, mapping: Binding, ranks: usize) -> nix::Result<Vec<CpuSet>> {
        if self == Binding::None {
            return Ok(Vec::new());
        }
        let cpus = cpus::allowed()?;
        let (units, places) = (self.units(&cpus), mapping.units(&cpus));
        let mask = |cpus: &[usize]| {
            let mut mask = CpuSet::new();
            cpus.iter().try_for_each(|&cpu| mask.set(cpu)).map(|()| mask)
        };
        (0..ranks).map(|rank| mask(unit_of(rank, &places, &units))).collect()
    }

    /// Without sysfs, each CPU is a core of one package.
    fn units(self, cpus: &[usize]) -> Vec<Vec<usize>> {
        let instance = |cpu| match self {
            Binding::None => Some(0),
            Binding::Thread => Resource::Pu.instance_of(cpu),
            Binding::Core => Resource::Core.instance_of(cpu).or(Some(cpu)),
            Binding::Socket => Resource::Package.instance_of(cpu),
            Binding::Numa => Resource::NumaNode.instance_of(cpu),
        };
        let mut units = std::collections::BTreeMap::<_, Vec<_>>::new();
        cpus.iter().for_each(|&cpu| units.entry(instance(cpu)).or_default().push(cpu));
        units.into_values().collect()
    }
}

/// `places` and `units` are two ways to cut the same CPUs.
fn unit_of<'a>(rank: usize, places: &[Vec<usize>], units: &'a [Vec<usize>]) -> &'a [usize] {
    let (round, place) = (rank / places.len(), &places[rank % places.len()]);
    let there: Vec<_> =
        units.iter().filter(|it| it.iter().any(|cpu| place.contains(cpu))).collect();
    there[round % there.len()]
}

#[cfg(test)]
mod tests {
    use super::unit_of;

    #[test]
    fn ranks_go_round_the_places_and_then_round_the_units_in_each() {
        let (host, sockets) = ([vec![0, 1, 2, 3]], [vec![0, 1], vec![2, 3]]);
        let cores = [0, 1, 2, 3].map(|cpu| vec![cpu]);
        let first_cpus =
            |places: &[_], units: &[_]| [0, 1, 2, 3, 4].map(|rank| unit_of(rank, places, units)[0]);
        assert_eq!(first_cpus(&host, &cores), [0, 1, 2, 3, 0]);
        assert_eq!(first_cpus(&sockets, &cores), [0, 2, 1, 3, 0]);
        assert_eq!(first_cpus(&cores, &sockets), [0, 0, 2, 2, 0]);
    }
}
