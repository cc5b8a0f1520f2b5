//! Every environment variable that a user may set. `docs/settings.md` describes them.
//!
//! They are one list, since start-up checks them all and `MPI_T` numbers them.

use transom_transport::Result;
pub use transom_transport::settings::{
    ENCRYPT, INTERFACE, LAUNCHER_EXEC, NETWORK, SINGLE_COPY, Setting,
};

/// Which system interface moves file data.
pub static IO: Setting = Setting {
    variable: "TRANSOM_IO",
    choices: &["auto", "uring", "sync"],
    description: "Access files through io_uring, through preadv and pwritev, or whichever fits.",
};

/// Whether closing a file prints what was done with it.
pub static IO_REPORT: Setting = Setting {
    variable: "TRANSOM_IO_REPORT",
    choices: &["0", "1"],
    description: "Print the bytes, calls, piece sizes, strategy and times of each file at its close.",
};

/// The file of default I/O hints.
pub static IO_HINTS: Setting = Setting {
    variable: "TRANSOM_IO_HINTS",
    choices: &[],
    description: "The path of a file of I/O hints that every open starts from.",
};

/// ROMIO's name for [`IO_HINTS`].
pub static ROMIO_HINTS: Setting = Setting {
    variable: "ROMIO_HINTS",
    choices: &[],
    description: "The same as TRANSOM_IO_HINTS, which wins if both are set.",
};

/// What happens when no rank can go on.
pub static DEADLOCK: Setting = Setting {
    variable: "TRANSOM_DEADLOCK",
    choices: &["abort", "warn", "off"],
    description: "When no rank can go on: report it and end the job, only report it, or do nothing.",
};

/// Whether the checks that cost time are on.
pub static CHECK: Setting = Setting {
    variable: "TRANSOM_CHECK",
    choices: &["0", "1"],
    description: "Look for the mistakes that cost time to find, as `mpiexec --check` does.",
};

/// Where `MPI_Publish_name` keeps its names.
pub static NAMES: Setting = Setting {
    variable: "TRANSOM_NAMES",
    choices: &[],
    description: "The folder of published service names, instead of ~/.cache/transom/names.",
};

/// Where checkpoints in levels keep their first copies.
pub static LOCAL_CHECKPOINTS: Setting = Setting {
    variable: "TRANSOM_LOCAL_CHECKPOINTS",
    choices: &[],
    description: "Save all checkpoints in levels, first to this folder of each host's own.",
};

/// Whether buffers may lie in a GPU's memory.
pub static GPU: Setting = Setting {
    variable: "TRANSOM_GPU",
    choices: &["auto", "1", "0"],
    description: "Take buffers in CUDA's memory: on hosts that have its driver, always, or never.",
};

/// All settings.
pub static ALL: &[&Setting] = &[
    &SINGLE_COPY,
    &DEADLOCK,
    &CHECK,
    &IO,
    &IO_REPORT,
    &IO_HINTS,
    &ROMIO_HINTS,
    &INTERFACE,
    &NAMES,
    &ENCRYPT,
    &LAUNCHER_EXEC,
    &NETWORK,
    &LOCAL_CHECKPOINTS,
    &GPU,
];

/// Refuses a mistyped value at start-up rather than when the setting is first needed.
pub(crate) fn check_all() -> Result<()> {
    ALL.iter()
        .filter(|setting| !setting.choices.is_empty())
        .try_for_each(|setting| setting.choice().map(drop))
}
