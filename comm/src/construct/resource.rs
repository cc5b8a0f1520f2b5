//! Splitting a communicator by the hardware that its ranks share (MPI 5.0, section 7.4.2).
//!
//! A rank uses one instance of a resource if all the CPUs that it may run on belong to it.

use transom_transport::cpus::{self, Resource};

use crate::collective::{Purpose, Steps};
use crate::{Communicator, Info, Result, block_on, host};

const HARDWARE_KEY: &str = "mpi_hw_resource_type";
const SET_KEY: &str = "mpi_pset_name";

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

/// For each kind of hardware that this host is known to have, whether this process is confined to
/// one instance of it (section 9.1.2).
pub fn hardware_resources() -> Info {
    let cpus = cpus::allowed().unwrap_or_default();
    let mut info = Info::default();
    for (name, resource) in Resource::ALL {
        if cpus.iter().any(|&cpu| resource.instance_of(cpu).is_some()) {
            let is_confined = resource.instance_of_all(&cpus).is_some();
            info.set(format!("hwloc://{name}"), is_confined.to_string());
        }
    }
    info
}

fn resource_named(name: &str) -> Option<Resource> {
    let name = name.trim();
    let name = name.strip_prefix("hwloc://").unwrap_or(name);
    let mut known = Resource::ALL.into_iter().chain([("mpi_shared_memory", Resource::Machine)]);
    known.find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, resource)| resource)
}

/// The colour of one `member` of a job. The numbers of jobs and hosts are random but for an index.
fn color(job: u64, member: u64) -> i64 {
    (job.wrapping_add(member << 32) as i64) & i64::MAX
}

/// The same for the processes of one host that use one instance.
fn color_by(resource: Resource) -> Option<i64> {
    let instance = match resource {
        Resource::Machine => 0,
        _ => resource.instance_of_all(&cpus::allowed().ok()?)?,
    };
    Some(color(host().host_of(host().me()), instance as u64))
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
        let hardware = || color_by(resource_named(hints.get(HARDWARE_KEY)?)?);
        let me = host().name_of(host().me());
        let unguided = self.largest_divider(kind == Some(SplitType::HardwareUnguided))?;
        let color = kind.and_then(|kind| match (kind, hints.get(SET_KEY)) {
            (SplitType::Shared, _) => color_by(Resource::Machine),
            (SplitType::ResourceGuided, Some("mpi://WORLD")) => Some(color(me.job, 0)),
            (SplitType::ResourceGuided, Some("mpi://SELF")) => Some(color(me.job, me.rank)),
            (SplitType::ResourceGuided | SplitType::HardwareGuided, _) => hardware(),
            (SplitType::HardwareUnguided, _) => color_by(unguided?.1),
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
            |resource: Resource| is_wanted.then(|| color_by(resource)).flatten().unwrap_or(-1);
        let own = Resource::ALL.map(|(_, resource)| instance(resource));
        let all = block_on(Steps::blocking(self, Purpose::Constructor).all_gather_value(own))?;
        let divides = |level: usize| all.iter().any(|theirs| theirs[level] != own[level]);
        Ok((0..Resource::ALL.len())
            .find(|&level| is_wanted && divides(level))
            .map(|level| Resource::ALL[level]))
    }
}
