//! Hints (section 14.2.8), under the standard's names and ROMIO's.
//!
//! No hint changes what is read or written, so an unknown key or an unusable value is passed over.
//! [`Hints::to_info`] tells what is in effect.

mod file;

use transom_comm::{Info, host};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::placement::Placement;
use crate::storage::Direction;

/// The blocks that each aggregator's buffer is cut into, so that filling overlaps writing.
pub(crate) const BLOCKS_PER_AGGREGATOR: usize = 4;
const AGGREGATOR_BUFFER: u32 = 2 << 20;
const MOST_DEFAULT_AGGREGATORS: u32 = 8;
/// Fits the second-level cache, which `transom bench io` shows to matter more than call counts.
const INDEPENDENT_BUFFER: usize = 512 << 10;
/// No hint makes a buffer, or all the aggregators' buffers together, larger than this.
const LARGEST_BUFFER: usize = 256 << 20;

const READ: usize = Direction::Read as usize;
const WRITE: usize = Direction::Write as usize;

/// A hint that turns something on or off, or leaves it to us.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub(crate) struct Switch(u8);

impl Switch {
    pub const AUTOMATIC: Switch = Switch(0);
    pub const ON: Switch = Switch(1);
    pub const OFF: Switch = Switch(2);

    pub fn unwrap_or(self, automatic: bool) -> bool {
        self == Switch::ON || self != Switch::OFF && automatic
    }

    fn parse(value: &str) -> Option<Switch> {
        match value.to_ascii_lowercase().as_str() {
            "enable" | "enabled" | "true" | "on" | "yes" | "1" => Some(Switch::ON),
            "disable" | "disabled" | "false" | "off" | "no" | "0" => Some(Switch::OFF),
            "automatic" | "auto" => Some(Switch::AUTOMATIC),
            _ => None,
        }
    }

    fn spelled(self, on: &'static str, off: &'static str) -> &'static str {
        match self {
            Switch::ON => on,
            Switch::OFF => off,
            _ => "automatic",
        }
    }
}

/// The hints on which all ranks must act alike. Rank 0's are given to the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct CollectiveHints {
    buffer_size: u32,
    /// The most aggregators in all, and for each host.
    aggregators: [u32; 2],
    /// Zero for the file system's block size.
    striping_unit: u32,
    /// By direction, as are the other pairs.
    pub buffering: [Switch; 2],
    pub direct: [Switch; 2],
    pub sync_on_close: Switch,
    padding: [u8; 3],
}

/// How a collective access cuts up the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Geometry {
    /// Blocks start at multiples of this size.
    pub block: usize,
    pub aggregators: usize,
    unit: usize,
}

impl CollectiveHints {
    pub fn geometry(&self, placement: &Placement, io_unit: usize) -> Geometry {
        let unit = if self.striping_unit == 0 { io_unit } else { self.striping_unit as usize };
        let unit = unit.clamp(1, LARGEST_BUFFER / BLOCKS_PER_AGGREGATOR);
        let block = (self.buffer_size as usize / BLOCKS_PER_AGGREGATOR / unit).max(1) * unit;
        let [most, per_host] = self.aggregators.map(|count| count as usize);
        let ranks: usize = placement.hosts.iter().map(|ranks| ranks.len().min(per_host)).sum();
        let aggregators = most.min(ranks).min(LARGEST_BUFFER / BLOCKS_PER_AGGREGATOR / block);
        Geometry { block, aggregators, unit }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hints {
    pub collective: CollectiveHints,
    pub sieving: Switch,
    pub permissions: Option<u32>,
    /// `sequential`, `random` or nothing.
    pub access_style: &'static str,
    pub independent_buffer: [usize; 2],
    is_collective_only: bool,
}

/// Why a hint has no effect.
#[derive(Debug, PartialEq, Eq)]
enum Unused {
    Key,
    /// With a description of the values that would do.
    Value(&'static str),
}

impl Hints {
    /// The defaults, as changed by the user's hints file.
    pub fn initial() -> Hints {
        static INITIAL: std::sync::OnceLock<Hints> = std::sync::OnceLock::new();
        *INITIAL.get_or_init(|| {
            // An aggregator spins on the file's lock, on a core that waiting ranks need for copying.
            let halved = host().is_oversubscribed().then(|| host().cores().div_ceil(2) as u32);
            let mut hints = Hints::built_in(halved.unwrap_or(u32::MAX));
            file::apply(&mut hints);
            hints
        })
    }

    fn built_in(per_host: u32) -> Hints {
        Hints {
            collective: CollectiveHints {
                buffer_size: AGGREGATOR_BUFFER,
                aggregators: [MOST_DEFAULT_AGGREGATORS, per_host],
                striping_unit: 0,
                buffering: [Switch::AUTOMATIC; 2],
                direct: [Switch::AUTOMATIC; 2],
                sync_on_close: Switch::ON,
                padding: [0; 3],
            },
            sieving: Switch::AUTOMATIC,
            permissions: None,
            access_style: "",
            independent_buffer: [INDEPENDENT_BUFFER; 2],
            is_collective_only: false,
        }
    }

    pub fn updated(mut self, info: &Info) -> Hints {
        self.set_all(info.iter().collect());
        self
    }

    /// Applies the broad hints first, so that the order of the keys does not matter.
    fn set_all(&mut self, mut hints: Vec<(&str, &str)>) {
        const BROAD: [&str; 4] =
            ["collective_buffering", "romio_no_indep_rw", "cb_config_list", "cb_block_size"];
        hints.sort_by_key(|(key, _)| !BROAD.iter().any(|broad| key.eq_ignore_ascii_case(broad)));
        for (key, value) in hints {
            let _ = self.set(key, value);
        }
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), Unused> {
        let value = value.trim();
        let switch = || Switch::parse(value).ok_or(Unused::Value("enable, disable or automatic"));
        let size = || {
            parse_size(value)
                .map(|size| size.min(LARGEST_BUFFER))
                .ok_or(Unused::Value("a size such as 65536 or 4M"))
        };
        let collective = &mut self.collective;
        match key.trim().to_ascii_lowercase().as_str() {
            "cb_buffer_size" => collective.buffer_size = size()? as u32,
            "cb_block_size" => {
                let buffer_size = (size()? * BLOCKS_PER_AGGREGATOR).min(LARGEST_BUFFER);
                collective.buffer_size = buffer_size as u32;
            }
            "cb_nodes" => collective.aggregators = [parse_count(value)?, u32::MAX],
            "cb_config_list" => {
                collective.aggregators = match value.split_once(':').map(|(_, n)| n.trim()) {
                    Some("*") => [u32::MAX; 2],
                    Some(count) => [u32::MAX, parse_count(count)?],
                    None => return Err(Unused::Value("*:COUNT or *:*")),
                };
            }
            "striping_unit" => collective.striping_unit = size()? as u32,
            "collective_buffering" => {
                let is_off = switch()? == Switch::OFF;
                collective.buffering = [if is_off { Switch::OFF } else { Switch::AUTOMATIC }; 2];
            }
            "romio_cb_read" => collective.buffering[READ] = switch()?,
            "romio_cb_write" => collective.buffering[WRITE] = switch()?,
            "romio_no_indep_rw" => {
                self.is_collective_only = switch()? == Switch::ON;
                if self.is_collective_only {
                    collective.buffering = [Switch::ON; 2];
                }
            }
            "direct_read" => collective.direct[READ] = switch()?,
            "direct_write" => collective.direct[WRITE] = switch()?,
            "sync_on_close" => collective.sync_on_close = switch()?,
            "ind_rd_buffer_size" => self.independent_buffer[READ] = size()?,
            "ind_wr_buffer_size" => self.independent_buffer[WRITE] = size()?,
            "romio_ds_read" => self.sieving = switch()?,
            "file_perm" => {
                let bits = u32::from_str_radix(value, 8).ok().filter(|&bits| bits <= 0o777);
                self.permissions = Some(bits.ok_or(Unused::Value("octal bits such as 644"))?);
            }
            "access_style" => {
                let has = |style| value.split(',').any(|it| it.trim().eq_ignore_ascii_case(style));
                self.access_style = match (has("sequential"), has("random")) {
                    (true, false) => "sequential",
                    (false, true) => "random",
                    _ => "",
                };
            }
            _ => return Err(Unused::Key),
        }
        Ok(())
    }

    /// The hints in effect.
    pub fn to_info(self, placement: &Placement, io_unit: usize) -> Info {
        let enabled = |switch: Switch| switch.spelled("enable", "disable").to_owned();
        let truth = |switch: Switch| switch.spelled("true", "false").to_owned();
        let (collective, geometry) =
            (self.collective, self.collective.geometry(placement, io_unit));
        let hints = [
            ("cb_buffer_size", (geometry.block * BLOCKS_PER_AGGREGATOR).to_string()),
            ("cb_block_size", geometry.block.to_string()),
            ("cb_nodes", geometry.aggregators.to_string()),
            ("striping_unit", geometry.unit.to_string()),
            ("collective_buffering", (collective.buffering != [Switch::OFF; 2]).to_string()),
            ("romio_cb_read", enabled(collective.buffering[READ])),
            ("romio_cb_write", enabled(collective.buffering[WRITE])),
            ("romio_no_indep_rw", self.is_collective_only.to_string()),
            ("direct_read", truth(collective.direct[READ])),
            ("direct_write", truth(collective.direct[WRITE])),
            ("ind_rd_buffer_size", self.independent_buffer[READ].to_string()),
            ("ind_wr_buffer_size", self.independent_buffer[WRITE].to_string()),
            ("romio_ds_read", enabled(self.sieving)),
            ("romio_ds_write", enabled(Switch::OFF)),
            ("sync_on_close", collective.sync_on_close.unwrap_or(true).to_string()),
            // Other hosts have other page caches.
            ("romio_visibility_immediate", placement.is_one_host().to_string()),
            ("access_style", self.access_style.to_owned()),
            ("file_perm", self.permissions.map(|bits| format!("{bits:04o}")).unwrap_or_default()),
            ("mpi_memory_alloc_kinds", "mpi,system".to_owned()),
        ];
        hints.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }
}

fn parse_count(text: &str) -> Result<u32, Unused> {
    text.parse().ok().filter(|&count| count > 0).ok_or(Unused::Value("a count from 1 up"))
}

/// A positive number of bytes. `K`, `M` and `G` are powers of 1024 however they are spelled.
pub fn parse_size(text: &str) -> Option<usize> {
    let (digits, unit) = text.split_at(text.rfind(|c: char| c.is_ascii_digit())? + 1);
    let shift = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        _ => return None,
    };
    let number = digits.parse::<usize>().ok().filter(|&number| number > 0)?;
    Some(number.saturating_mul(1 << shift))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(count: usize, ranks: usize) -> Placement {
        Placement { hosts: vec![vec![0; ranks]; count], here: 0 }
    }

    fn with(pairs: &[(&str, &str)]) -> Hints {
        let mut hints = Hints::built_in(2);
        hints.set_all(pairs.to_vec());
        hints
    }

    #[test]
    fn what_is_reported_reads_back_the_same() {
        let hints = with(&[
            ("cb_buffer_size", " 8 MiB"),
            ("CB_NODES", "3"),
            ("striping_unit", "128k"),
            ("romio_cb_read", "Disable"),
            ("romio_no_indep_rw", "true"),
            ("file_perm", "640"),
            ("access_style", "read_once, sequential"),
        ]);
        let geometry = hints.collective.geometry(&hosts(1, 4), 4096);
        assert_eq!(geometry, Geometry { block: 2 << 20, aggregators: 3, unit: 128 << 10 });
        assert_eq!(hints.collective.buffering, [Switch::OFF, Switch::ON]);
        let reported = hints.to_info(&hosts(1, 4), 4096);
        assert_eq!(with(&reported.iter().collect::<Vec<_>>()), hints);
    }

    #[test]
    fn unusable_values_change_nothing() {
        for value in ["", "0", "-4", "1.5M", "4,096", "lots", "99999999999999999999999"] {
            assert_eq!(with(&[("cb_buffer_size", value), ("cb_nodes", value)]), with(&[]));
        }
    }

    #[test]
    fn staging_stays_bounded_whatever_is_asked() {
        let hints = with(&[("cb_config_list", "*:*"), ("striping_unit", "9G")]);
        let geometry = hints.collective.geometry(&hosts(10, 100), 4096);
        assert_eq!(geometry.block * BLOCKS_PER_AGGREGATOR * geometry.aggregators, LARGEST_BUFFER);
    }
}
