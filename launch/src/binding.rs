//! Which processors a rank may run on.
//!
//! The launcher's own affinity mask is cut into units (hardware threads, cores,
//! packages or NUMA nodes), which ranks take in turn, wrapping round.

use std::collections::BTreeMap;
use std::fs;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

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
    /// The masks that ranks take in turn; empty when they are not bound.
    pub(crate) fn units(self) -> nix::Result<Vec<CpuSet>> {
        if self == Binding::None {
            return Ok(Vec::new());
        }
        let allowed = sched_getaffinity(Pid::from_raw(0))?;
        let mut index_of = BTreeMap::new();
        let mut units = Vec::new();
        for cpu in (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)) {
            let index = *index_of.entry(self.unit_of(cpu)).or_insert(units.len());
            if index == units.len() {
                units.push(CpuSet::new());
            }
            units[index].set(cpu)?;
        }
        Ok(units)
    }

    /// A name that the processors of one unit share. Without sysfs each is a core of one package.
    fn unit_of(self, cpu: usize) -> String {
        let folder = format!("/sys/devices/system/cpu/cpu{cpu}");
        let topology = |file: &str| fs::read_to_string(format!("{folder}/topology/{file}"));
        match self {
            Binding::None | Binding::Thread => cpu.to_string(),
            Binding::Core => topology("thread_siblings_list").unwrap_or_else(|_| cpu.to_string()),
            Binding::Socket => topology("physical_package_id").unwrap_or_default(),
            Binding::Numa => (fs::read_dir(&folder).into_iter().flatten().flatten())
                .filter_map(|entry| entry.file_name().into_string().ok())
                .find(|name| name.starts_with("node"))
                .unwrap_or_default(),
        }
    }
}
