//! Every environment variable that a user may set. `docs/settings.md` describes them.

use std::sync::Mutex;

use crate::{Error, Result, locked};

/// One environment variable.
#[derive(Debug)]
pub struct Setting {
    /// The variable's name.
    pub variable: &'static str,
    /// The values it takes, the default first. Empty if it takes any text.
    pub choices: &'static [&'static str],
    /// What it does, in one sentence.
    pub description: &'static str,
}

const ON_BY_DEFAULT: &[&str] = &["1", "0"];

/// Whether ranks may copy straight from and to each other's memory.
pub static SINGLE_COPY: Setting = Setting {
    variable: "TRANSOM_SINGLE_COPY",
    choices: ON_BY_DEFAULT,
    description: "Copy between ranks with process_vm_readv where the system allows it.",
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

/// Where a rank listens for other hosts.
pub static INTERFACE: Setting = Setting {
    variable: "TRANSOM_INTERFACE",
    choices: &[],
    description: "The name or address of the network interface on which ranks listen.",
};

/// Where `MPI_Publish_name` keeps its names.
pub static NAMES: Setting = Setting {
    variable: "TRANSOM_NAMES",
    choices: &[],
    description: "The folder of published service names, instead of ~/.cache/transom/names.",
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
];

/// Values that the program has set, by variable. They win over the environment.
static OVERRIDES: Mutex<Vec<(&str, String)>> = Mutex::new(Vec::new());

impl Setting {
    /// Acts as if the variable had this value, from now on and in this process alone.
    pub fn set(&self, value: String) {
        let mut overrides = locked(&OVERRIDES);
        overrides.retain(|(variable, _)| *variable != self.variable);
        overrides.push((self.variable, value));
    }

    /// The value as it was typed, unless the variable is unset or blank.
    pub fn text(&self) -> Option<String> {
        let overrides = locked(&OVERRIDES);
        let value = match overrides.iter().find(|(variable, _)| *variable == self.variable) {
            Some((_, value)) => value.clone(),
            None => std::env::var_os(self.variable)?.to_string_lossy().into_owned(),
        };
        (!value.trim().is_empty()).then_some(value)
    }

    /// The chosen one of `choices`, whatever its case. A switch also takes words such as `off`.
    pub fn choice(&self) -> Result<&'static str> {
        self.parse(self.text())
    }

    /// Whether a switch is on.
    pub fn is_on(&self) -> Result<bool> {
        Ok(self.choice()? == "1")
    }

    fn parse(&self, text: Option<String>) -> Result<&'static str> {
        let Some(value) = text else {
            return Ok(self.choices.first().copied().unwrap_or_default());
        };
        let word = value.trim().to_ascii_lowercase();
        let digit = match word.as_str() {
            "on" | "yes" | "true" => "1",
            "off" | "no" | "false" => "0",
            other => other,
        };
        let chosen = self.choices.iter().copied().find(|&choice| choice == word || choice == digit);
        chosen.ok_or_else(|| Error::Setting {
            variable: self.variable,
            value,
            choices: self.choices.join(", "),
        })
    }
}

/// The text of a file that a person has typed, whichever encoding their editor marked it with.
pub fn decode_typed(bytes: &[u8]) -> String {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    }
}

/// Refuses a mistyped value at start-up rather than when the setting is first needed.
pub(crate) fn check_all() -> Result<()> {
    ALL.iter()
        .filter(|setting| !setting.choices.is_empty())
        .try_for_each(|setting| setting.choice().map(drop))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_read_as_people_type_them() {
        assert_eq!(SINGLE_COPY.parse(None).unwrap(), "1");
        assert_eq!(SINGLE_COPY.parse(Some(" Off\r".into())).unwrap(), "0");
        assert_eq!(IO.parse(Some("URING".into())).unwrap(), "uring");
    }

    #[test]
    fn an_unknown_value_is_refused_with_the_choices() {
        let message = IO.parse(Some("aio".into())).unwrap_err().to_string();
        assert_eq!(message, "TRANSOM_IO is \"aio\"; it must be one of auto, uring, sync");
    }
}
