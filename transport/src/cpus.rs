//! This host's CPUs: which a process may use, and which share a core, a cache or a package.

use std::fs;
use std::path::Path;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

/// A kind of hardware that CPUs share, under hwloc's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Resource {
    Machine,
    Package,
    NumaNode,
    L3Cache,
    L2Cache,
    L1Cache,
    Core,
    /// A processing unit: one hardware thread.
    Pu,
}

impl Resource {
    /// All with their names, from large to small.
    pub const ALL: [(&str, Resource); 8] = [
        ("Machine", Resource::Machine),
        ("Package", Resource::Package),
        ("NUMANode", Resource::NumaNode),
        ("L3Cache", Resource::L3Cache),
        ("L2Cache", Resource::L2Cache),
        ("L1Cache", Resource::L1Cache),
        ("Core", Resource::Core),
        ("PU", Resource::Pu),
    ];

    /// A number for the instance that `cpu` belongs to, if sysfs knows of one.
    pub fn instance_of(self, cpu: usize) -> Option<usize> {
        let folder = format!("/sys/devices/system/cpu/cpu{cpu}");
        let first_in = |list: &str| {
            let cpus = fs::read_to_string(format!("{folder}/{list}")).ok()?;
            cpus.trim().split([',', '-']).next()?.parse().ok()
        };
        match self {
            Resource::Machine => Some(0),
            Resource::Package => first_in("topology/core_siblings_list"),
            Resource::NumaNode => fs::read_dir(&folder).ok()?.find_map(|entry| {
                entry.ok()?.file_name().to_str()?.strip_prefix("node")?.parse().ok()
            }),
            Resource::L3Cache => first_in("cache/index3/shared_cpu_list"),
            Resource::L2Cache => first_in("cache/index2/shared_cpu_list"),
            Resource::L1Cache => first_in("cache/index0/shared_cpu_list"),
            Resource::Core => first_in("topology/thread_siblings_list"),
            Resource::Pu => Some(cpu),
        }
    }

    /// The one instance that all of `cpus` belong to, if there is one.
    pub fn instance_of_all(self, cpus: &[usize]) -> Option<usize> {
        let mut instances = cpus.iter().map(|&cpu| self.instance_of(cpu));
        let first = instances.next()?;
        first.filter(|_| instances.all(|instance| instance == first))
    }
}

/// The CPUs that the calling thread may run on.
pub fn allowed() -> nix::Result<Vec<usize>> {
    let mask = sched_getaffinity(Pid::from_raw(0))?;
    Ok((0..CpuSet::count()).filter(|&cpu| mask.is_set(cpu) == Ok(true)).collect())
}

/// The cores that this process may keep busy: the smaller of its affinity mask and its cgroup quota.
pub fn usable_cores() -> usize {
    within_quota(allowed().map_or(1, |cpus| cpus.len()))
}

/// How many of so many `cpus` this process's cgroup may keep busy. The standard library tells
/// that only for the process's own mask.
pub(crate) fn within_quota(cpus: usize) -> usize {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    quota(&groups, Path::new("/sys/fs/cgroup")).map_or(cpus, |quota| quota.clamp(1, cpus.max(1)))
}

/// The smallest quota of these `groups` and their ancestors, in whole CPUs.
fn quota(groups: &str, root: &Path) -> Option<usize> {
    let of_line = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, files) = match controllers {
            "" => (root.to_owned(), &["cpu.max"][..]),
            _ if controllers.split(',').any(|name| name == "cpu") => {
                (root.join("cpu"), &["cpu.cfs_quota_us", "cpu.cfs_period_us"][..])
            }
            _ => return None,
        };
        let of_group = |group: &Path| {
            let read = |file| fs::read_to_string(mount.join(group).join(file)).ok();
            let text: String = files.iter().map(read).collect::<Option<_>>()?;
            let mut numbers = text.split_whitespace().map(|word| word.parse::<usize>().ok());
            numbers.next()??.checked_div(numbers.next()??)
        };
        Path::new(group).ancestors().filter_map(of_group).min()
    };
    groups.lines().filter_map(of_line).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_quota_of_any_ancestor_holds() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("job/cpu.max", "350000 100000\n"),
            ("job/step/cpu.max", "max 100000\n"),
            ("job/step/task/cpu.max", "800000 100000\n"),
            ("cpu/cpu.cfs_quota_us", "-1\n"),
            ("cpu/cpu.cfs_period_us", "100000\n"),
            ("cpu/old/cpu.cfs_quota_us", "100000\n"),
            ("cpu/old/cpu.cfs_period_us", "50000\n"),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        assert_eq!(quota("0::/job/step/task\n", root.path()), Some(3));
        assert_eq!(quota("3:cpuset:/\n2:cpu,cpuacct:/old\n0::/\n", root.path()), Some(2));
        assert_eq!(quota("2:cpu:/free\n0::/other\n", root.path()), None);
    }
}
