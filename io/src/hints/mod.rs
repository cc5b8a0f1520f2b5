//! Hints (section 14.2.8), under the standard's names and ROMIO's.
//!
//! No hint changes what is read or written, so an unknown key or an unusable value is passed over.
//! [`Hints::to_info`] tells what is in effect.

mod file;

use transom_comm::{Info, host, memory_kinds};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::placement::Placement;
use crate::storage::{ANY, Direction, Layout, Striping, Visibility};
use crate::two_phase::Geometry;

/// The blocks that each aggregator's buffer is cut into, so that filling overlaps writing.
pub(crate) const BLOCKS_PER_AGGREGATOR: usize = 4;
const AGGREGATOR_BUFFER: u32 = 2 << 20;
/// Fits the second-level cache, which `transom bench io` shows to matter more than call counts.
const INDEPENDENT_BUFFER: usize = 512 << 10;
/// No hint makes a buffer, or those of a host's aggregators together, larger than this.
pub(crate) const LARGEST_BUFFER: usize = 256 << 20;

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
    pub buffer_size: u32,
    /// The most aggregators in all, or zero to leave that to us, and for each host.
    pub aggregators: [u32; 2],
    /// Zero for the file system's block size.
    pub striping_unit: u32,
    /// By direction, as are the other pairs.
    pub buffering: [Switch; 2],
    pub direct: [Switch; 2],
    pub sync_on_close: Switch,
    padding: [u8; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hints {
    pub collective: CollectiveHints,
    pub sieving: Switch,
    pub permissions: Option<u32>,
    /// For a new file.
    pub striping: Striping,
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

    pub fn built_in(per_host: u32) -> Hints {
        Hints {
            collective: CollectiveHints {
                buffer_size: AGGREGATOR_BUFFER,
                aggregators: [0, per_host],
                striping_unit: 0,
                buffering: [Switch::AUTOMATIC; 2],
                direct: [Switch::AUTOMATIC; 2],
                sync_on_close: Switch::ON,
                padding: [0; 3],
            },
            sieving: Switch::AUTOMATIC,
            permissions: None,
            striping: Striping::DEFAULT,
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
        let key = key.trim().to_ascii_lowercase();
        let is_of_layout = |key: &&str| key.starts_with("striping_") || *key == "start_iodevice";
        match key.strip_prefix("romio_lustre_").filter(is_of_layout).unwrap_or(&key) {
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
            "striping_unit" => {
                collective.striping_unit = size()? as u32;
                self.striping.unit = collective.striping_unit;
            }
            "striping_factor" => {
                self.striping.count = parse_index(value, "a count, or -1 for all targets")?;
            }
            "start_iodevice" => {
                self.striping.first_target = parse_index(value, "a target's index, or -1 for any")?;
            }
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
    pub fn to_info(self, placement: &Placement, layout: &Layout) -> Info {
        let enabled = |switch: Switch| switch.spelled("enable", "disable").to_owned();
        let truth = |switch: Switch| switch.spelled("true", "false").to_owned();
        let (collective, striping) = (self.collective, layout.striping_at(0));
        let geometry = Geometry::new(&collective, placement, striping);
        let known =
            |value: u16, unknown| if value == unknown { String::new() } else { value.to_string() };
        let is_coherent = layout.file_system().visibility == Visibility::Locks;
        let hints = [
            ("cb_buffer_size", (geometry.block * BLOCKS_PER_AGGREGATOR).to_string()),
            ("cb_block_size", geometry.block.to_string()),
            ("cb_nodes", geometry.aggregators.to_string()),
            ("striping_unit", geometry.unit.to_string()),
            ("striping_factor", known(striping.count, 0)),
            ("start_iodevice", known(striping.first_target, ANY)),
            ("romio_lustre_start_iodevice", known(striping.first_target, ANY)),
            ("file_system", layout.file_system().name.to_owned()),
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
            ("romio_visibility_immediate", (placement.is_one_host() || is_coherent).to_string()),
            ("access_style", self.access_style.to_owned()),
            ("file_perm", self.permissions.map(|bits| format!("{bits:04o}")).unwrap_or_default()),
            (memory_kinds().0, memory_kinds().1.to_owned()),
        ];
        hints.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }
}

fn parse_count(text: &str) -> Result<u32, Unused> {
    text.parse().ok().filter(|&count| count > 0).ok_or(Unused::Value("a count from 1 up"))
}

fn parse_index(text: &str, wanted: &'static str) -> Result<u16, Unused> {
    if text == "-1" { Ok(ANY) } else { text.parse().map_err(|_| Unused::Value(wanted)) }
}

/// Says why a hint would be passed over, if it would.
pub fn check_hint(key: &str, value: &str) -> Result<(), String> {
    Hints::built_in(1).set(key, value).map_err(|unused| match unused {
        Unused::Key => format!("there is no hint {key:?}"),
        Unused::Value(wanted) => format!("{key} takes {wanted}, not {value:?}"),
    })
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
    use crate::FileSystem;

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
        let file = std::fs::File::open("/dev/null").unwrap();
        let layout = Layout::of(std::os::fd::AsFd::as_fd(&file), FileSystem::numbered(0), 0);
        let geometry = Geometry::new(&hints.collective, &hosts(1, 4), layout.striping_at(0));
        assert_eq!((geometry.block, geometry.aggregators, geometry.unit), (2 << 20, 3, 128 << 10));
        assert_eq!(hints.collective.buffering, [Switch::OFF, Switch::ON]);
        let reported = hints.to_info(&hosts(1, 4), &layout);
        assert_eq!(with(&reported.iter().collect::<Vec<_>>()), hints);
    }

    #[test]
    fn unusable_values_change_nothing() {
        for value in ["", "0", "-4", "1.5M", "4,096", "lots", "99999999999999999999999"] {
            assert_eq!(with(&[("cb_buffer_size", value), ("cb_nodes", value)]), with(&[]));
        }
    }
}
