//! The job that a row of files was measured in, for JSON and CSV.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use transom_comm::Info;

use super::pattern::{Array, product_text};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setting {
    pub ranks: usize,
    pub hosts: usize,
    /// Of all ranks together.
    pub bytes: usize,
    #[serde(flatten)]
    pub array: Array,
    pub hints: BTreeMap<String, String>,
}

impl Setting {
    pub const COLUMNS: [&str; 8] =
        ["ranks", "hosts", "bytes", "shape", "element_bytes", "grid", "halo", "hints"];

    pub fn set_hints(&mut self, hints: &Info) {
        self.hints = hints.iter().map(|(key, value)| (key.into(), value.into())).collect();
    }

    pub fn fields(&self) -> [String; 8] {
        let Array { shape, element_bytes, grid, halo } = &self.array;
        let [ranks, hosts, bytes, element_bytes] =
            [self.ranks, self.hosts, self.bytes, *element_bytes].map(|it| it.to_string());
        let [shape, grid, halo] = [shape, grid, halo].map(|it| product_text(it).replace('×', "x"));
        let hints = Vec::from_iter(self.hints.iter().map(|(key, value)| format!("{key}={value}")));
        [ranks, hosts, bytes, shape, element_bytes, grid, halo, hints.join(" ")]
    }
}
