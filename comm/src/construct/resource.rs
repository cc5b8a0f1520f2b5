//! Splitting a communicator by the hardware that its ranks share (MPI 5.0, section 7.4.2).
//!
//! A rank uses one instance of a resource if all the CPUs that it may run on belong to it.

use std::fs;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

use crate::collective::{Purpose, Steps};
use crate::{Communicator, Context, Info, Result, block_on, host};

const HARDWARE_KEY: &str = "mpi_hw_resource_type";
const SET_KEY: &str = "mpi_pset_name";

/// The kinds of hardware, from large to small, under hwloc's names.
const RESOURCES: [(&str, Resource); 8] = [
    ("Machine", Resource::Host),
    ("Package", Resource::Listed("topology/package_cpus_list")),
    ("NUMANode", Resource::MemoryNode),
    ("L3Cache", Resource::Listed("cache/index3/shared_cpu_list")),
    ("L2Cache", Resource::Listed("cache/index2/shared_cpu_list")),
    ("L1Cache", Resource::Listed("cache/index0/shared_cpu_list")),
    ("Core", Resource::Listed("topology/core_cpus_list")),
    ("PU", Resource::Cpu),
];

/// What the ranks of each new communicator have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitType {
    /// They can share memory.
    Shared,
    /// They use one instance of the hardware that the hint `mpi_hw_resource_type` names.
    HardwareGuided,
    /// They use one instance of the largest kind of hardware that divides the communicator.
    HardwareUnguided,
    /// Like `HardwareGuided`, or they belong to the process set that the hint `mpi_pset_name` names.
    ResourceGuided,
}

#[derive(Clone, Copy)]
enum Resource {
    Host,
    /// The file, in a CPU's folder in sysfs, that lists the CPUs with which it shares the resource.
    Listed(&'static str),
    MemoryNode,
    Cpu,
}

impl Resource {
    fn named(name: &str) -> Option<Resource> {
        let name = name.trim();
        let name = name.strip_prefix("hwloc://").unwrap_or(name);
        let mut known = RESOURCES.into_iter().chain([("mpi_shared_memory", Resource::Host)]);
        known.find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, resource)| resource)
    }

    /// A number for the instance that `cpu` belongs to.
    fn instance_of(self, cpu: usize) -> Option<i64> {
        let folder = format!("/sys/devices/system/cpu/cpu{cpu}");
        match self {
            Resource::Host => Some(0),
            Resource::Cpu => Some(cpu as i64),
            Resource::Listed(file) => {
                let list = fs::read_to_string(format!("{folder}/{file}")).ok()?;
                list.trim().split([',', '-']).next()?.parse().ok()
            }
            Resource::MemoryNode => fs::read_dir(folder).ok()?.find_map(|entry| {
                entry.ok()?.file_name().to_str()?.strip_prefix("node")?.parse().ok()
            }),
        }
    }

    /// The same for the processes of one host that use one instance.
    fn color(self) -> Option<i64> {
        let instance = if let Resource::Host = self { 0 } else { self.instance()? };
        Some(Context::named((host().host_of(host().me()), instance)).0 as i64)
    }

    /// The one instance that this process uses, if it is confined to one.
    fn instance(self) -> Option<i64> {
        let allowed = sched_getaffinity(Pid::from_raw(0)).ok()?;
        let cpus = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true));
        let mut instances = cpus.map(|cpu| self.instance_of(cpu));
        let first = instances.next()?;
        first.filter(|_| instances.all(|instance| instance == first))
    }
}

impl Communicator {
    /// Like [`split`](Self::split), with a colour that follows from `kind` and the hints. There is no
    /// communicator for a rank without a `kind`, or that is not confined to one instance of a known resource.
    pub fn split_by_type(
        &self,
        kind: Option<SplitType>,
        key: i64,
        hints: &Info,
    ) -> Result<Option<Communicator>> {
        let hardware = || Resource::named(hints.get(HARDWARE_KEY)?)?.color();
        let me = host().name_of(host().me());
        let unguided = self.largest_divider(kind == Some(SplitType::HardwareUnguided))?;
        let color = kind.and_then(|kind| match (kind, hints.get(SET_KEY)) {
            (SplitType::Shared, _) => Resource::Host.color(),
            (SplitType::ResourceGuided, Some("mpi://WORLD")) => Some(me.job as i64),
            (SplitType::ResourceGuided, Some("mpi://SELF")) => Some(Context::named(me).0 as i64),
            (SplitType::ResourceGuided | SplitType::HardwareGuided, _) => hardware(),
            (SplitType::HardwareUnguided, _) => unguided?.1.color(),
        });
        let made = self.split(color, key)?;
        if let Some((made, (name, _))) = made.as_ref().zip(unguided) {
            let mut chosen = Info::default();
            chosen.set(HARDWARE_KEY, format!("hwloc://{name}"));
            made.set_info(&chosen);
        }
        Ok(made)
    }

    /// The largest kind of hardware of which the ranks do not all use the same instance.
    /// Every rank takes part, since one without a kind cannot know what the others ask for.
    fn largest_divider(&self, is_wanted: bool) -> Result<Option<(&'static str, Resource)>> {
        let instance =
            |resource: Resource| is_wanted.then(|| resource.color()).flatten().unwrap_or(-1);
        let own = RESOURCES.map(|(_, resource)| instance(resource));
        let all = block_on(Steps::blocking(self, Purpose::Constructor).all_gather_value(own))?;
        let divides = |level: usize| all.iter().any(|theirs| theirs[level] != own[level]);
        Ok((0..RESOURCES.len())
            .find(|&level| is_wanted && divides(level))
            .map(|level| RESOURCES[level]))
    }
}
