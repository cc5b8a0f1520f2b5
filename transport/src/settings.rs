//! What a setting is, and those of the transport. `transom_comm::settings` lists all.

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

/// Whether ranks may copy straight from and to each other's memory.
pub static SINGLE_COPY: Setting = Setting {
    variable: "TRANSOM_SINGLE_COPY",
    choices: &["1", "0"],
    description: "Copy between ranks with process_vm_readv where the system allows it, and between GPUs by IPC handles.",
};

/// Where a rank listens for other hosts.
pub static INTERFACE: Setting = Setting {
    variable: "TRANSOM_INTERFACE",
    choices: &[],
    description: "The name or address of the network interface on which ranks listen.",
};

/// What carries data between hosts.
pub static NETWORK: Setting = Setting {
    variable: "TRANSOM_NETWORK",
    choices: &["auto", "libfabric", "tcp"],
    description: "What joins hosts: libfabric where it has hardware to drive and else TCP, or one of the two.",
};

/// What starts ranks on other hosts.
pub static LAUNCHER_EXEC: Setting = Setting {
    variable: "TRANSOM_LAUNCHER_EXEC",
    choices: &[],
    description: "What runs a command on another host: ssh, srun, or a command that takes the two.",
};

/// Whether TCP carries only ciphertext.
pub static ENCRYPT: Setting = Setting {
    variable: "TRANSOM_ENCRYPT",
    choices: &["1", "0"],
    description: "Encrypt and authenticate all that TCP carries. Turn it off only on a trusted network.",
};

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

#[cfg(test)]
mod tests {
    use super::*;

    static IO: Setting =
        Setting { variable: "TRANSOM_IO", choices: &["auto", "uring", "sync"], description: "" };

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
