//! The info keys of windows (MPI 5.0, sections 12.2.1 to 12.2.3).
//!
//! Two shape the memory that a window allocates. The others promise what a program will not do;
//! they are checked and reported back, but no route here would gain from them.

use transom_comm::{Info, Result, bail};

const ALIGNMENT: &str = "mpi_minimum_memory_alignment";
const NONCONTIGUOUS: &str = "alloc_shared_noncontig";

struct Hint {
    key: &'static str,
    default: &'static str,
    accepts: fn(&str) -> bool,
}

const HINTS: [Hint; 7] = [
    Hint { key: "no_locks", default: "false", accepts: is_boolean },
    Hint { key: "accumulate_ordering", default: "rar,raw,war,waw", accepts: is_ordering },
    Hint {
        key: "accumulate_ops",
        default: "same_op_no_op",
        accepts: |ops| matches!(ops, "same_op" | "same_op_no_op"),
    },
    Hint {
        key: "mpi_accumulate_granularity",
        default: "0",
        accepts: |bytes| bytes.parse::<usize>().is_ok(),
    },
    Hint { key: "same_size", default: "false", accepts: is_boolean },
    Hint { key: "same_disp_unit", default: "false", accepts: is_boolean },
    Hint { key: NONCONTIGUOUS, default: "false", accepts: is_boolean },
];

/// The hints of a new window.
pub(crate) fn initial(given: &Info) -> Result<Info> {
    let mut hints = Info::default();
    for hint in &HINTS {
        hints.set(hint.key, hint.default);
    }
    if let Some(alignment) = alignment(given)? {
        hints.set(ALIGNMENT, alignment.to_string());
    }
    update(&mut hints, given);
    Ok(hints)
}

/// Takes over the known keys whose values make sense. The standard has the rest ignored.
pub(crate) fn update(hints: &mut Info, given: &Info) {
    for hint in &HINTS {
        let Some(value) = given.get(hint.key) else { continue };
        let value = value.split(',').map(str::trim).collect::<Vec<_>>().join(",").to_lowercase();
        if (hint.accepts)(&value) {
            hints.set(hint.key, value);
        }
    }
}

/// The alignment asked for. A program relies on this one, so a bad value is an error.
pub(crate) fn alignment(info: &Info) -> Result<Option<usize>> {
    let Some(value) = info.get(ALIGNMENT) else { return Ok(None) };
    match value.trim().parse::<usize>() {
        Ok(alignment) if alignment.is_power_of_two() => Ok(Some(alignment)),
        _ => bail!(InfoValue, "{ALIGNMENT} is {value:?}, which is not a power of two"),
    }
}

pub(crate) fn allows_gaps(hints: &Info) -> bool {
    hints.get(NONCONTIGUOUS) == Some("true")
}

fn is_boolean(value: &str) -> bool {
    matches!(value, "true" | "false")
}

fn is_ordering(value: &str) -> bool {
    value == "none" || value.split(',').all(|pair| matches!(pair, "rar" | "raw" | "war" | "waw"))
}
