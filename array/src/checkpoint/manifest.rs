//! `manifest.json`, which says what a checkpoint holds. `docs/checkpoints.md` has the format.
//!
//! Every format opens with the same checksum of the rest of the file. So a manifest from a newer
//! release can be told from one in which a flipped bit has changed the format's number.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use transom_comm::{Error, ErrorClass, Result, bail};

use crate::decomposition::{byte_len, check_shape};
use crate::{Element, disk};

/// The newest format that this release reads. It writes the oldest that can hold the arrays.
const FORMAT: u64 = 2;
const MAX_BYTES: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 128;
/// What stands before and after the checksum's eight digits.
const ENVELOPE: (&str, &str) = ("{\n  \"crc32\": \"", "\",");

/// The contents of a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    format: u64,
    /// The step that the program had reached.
    pub step: u64,
    /// The program's own notes.
    pub metadata: BTreeMap<String, String>,
    /// The arrays.
    pub arrays: Vec<Entry>,
}

/// One array, which is in the file `NAME.npy`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// Its name.
    pub name: String,
    /// The type of its elements.
    #[serde(rename = "type", with = "type_string")]
    pub element: Element,
    /// Its lengths.
    pub shape: Vec<usize>,
    /// The length of its file.
    pub bytes: u64,
    /// The CRC-32 of its file.
    pub crc32: u32,
}

impl Entry {
    /// The name of its file.
    pub fn file_name(&self) -> String {
        format!("{}.npy", self.name)
    }

    /// The oldest format that can hold it.
    fn format(&self) -> u64 {
        if self.element.scalar().is_some() && !self.shape.is_empty() { 1 } else { 2 }
    }
}

impl Manifest {
    /// Checks that it can be written, whatever its checksums turn out to be.
    pub(super) fn new(
        step: u64,
        metadata: BTreeMap<String, String>,
        arrays: Vec<Entry>,
    ) -> Result<Manifest> {
        let format = arrays.iter().map(Entry::format).fold(1, u64::max);
        let manifest = Manifest { format, step, metadata, arrays };
        manifest.check_arrays()?;
        if manifest.to_bytes().len() + 10 * manifest.arrays.len() > MAX_BYTES {
            bail!(Arg, "a checkpoint's metadata and list of arrays must fit in {MAX_BYTES} bytes");
        }
        Ok(manifest)
    }

    /// The array of that name.
    pub fn entry(&self, name: &str) -> Result<&Entry> {
        self.arrays.iter().find(|entry| entry.name == name).ok_or_else(|| {
            let names: Vec<&str> = self.arrays.iter().map(|entry| entry.name.as_str()).collect();
            let message = format!(
                "the checkpoint of step {} has no array {name:?}, only {names:?}",
                self.step
            );
            Error::new(ErrorClass::Arg, message)
        })
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        sealed(self)
    }

    pub(super) fn read(path: &Path) -> Result<Manifest> {
        Manifest::of_file(path, &Manifest::read_bytes(path)?)
    }

    /// Only the system can fail here.
    pub(super) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
        Ok(disk::read_start(path, MAX_BYTES + 1)?.0)
    }

    /// The class of the error is `UnsupportedDatarep` for a newer format; any other means damage.
    pub(super) fn of_file(path: &Path, bytes: &[u8]) -> Result<Manifest> {
        Manifest::parse(bytes)
            .map_err(|error| Error::new(error.class(), format!("{}: {error}", path.display())))
    }

    fn parse(bytes: &[u8]) -> Result<Manifest> {
        #[derive(Deserialize)]
        struct AnyFormat {
            format: u64,
        }
        if bytes.len() > MAX_BYTES {
            bail!(Io, "it is longer than the limit of {MAX_BYTES} bytes");
        }
        let invalid = |error: serde_json::Error| {
            Error::new(ErrorClass::Io, format!("{:.200}", error.to_string()))
        };
        let format =
            serde_json::from_slice(bytes).map(|any: AnyFormat| any.format).map_err(invalid);
        let newer = format.as_ref().ok().filter(|&&format| format > FORMAT).map(|format| {
            format!(
                "format {format} is newer than this release of Transom, which reads up to format {FORMAT}"
            )
        });
        match (is_sealed(bytes), newer) {
            (false, None) => bail!(Io, "its checksum is wrong"),
            (false, Some(newer)) => bail!(Io, "its checksum is wrong, and its {newer}"),
            (true, Some(newer)) => bail!(UnsupportedDatarep, "its {newer}"),
            (true, None) if format? == 0 => bail!(Io, "there is no format 0"),
            (true, None) => {}
        }
        let manifest: Manifest = serde_json::from_slice(bytes).map_err(invalid)?;
        manifest.check_arrays().map(|()| manifest)
    }

    fn check_arrays(&self) -> Result<()> {
        check_names(self.arrays.iter().map(|entry| entry.name.as_str()))?;
        self.arrays.iter().try_for_each(|entry| {
            check_shape(&entry.shape)?;
            byte_len(&entry.shape, entry.element.bytes()).map(drop)
        })
    }
}

/// A name becomes that of a file, which must stay in its folder on any file system.
pub(super) fn check_names<'a>(names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    for name in names {
        let is_plain =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        if !is_plain || !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.starts_with('.') {
            let start: String = name.chars().take(MAX_NAME_BYTES).collect();
            bail!(
                Arg,
                "{start:?} cannot name an array: use 1 to {MAX_NAME_BYTES} letters, digits, '_', '-' and, but not first, '.'"
            );
        }
        if !seen.insert(name) {
            bail!(Arg, "two arrays are named {name:?}");
        }
    }
    Ok(())
}

/// A struct as JSON that opens with its checksum.
pub(super) fn sealed(value: &impl Serialize) -> Vec<u8> {
    let json = serde_json::to_string_pretty(value).expect("all keys are strings");
    seal(&[&json.as_bytes()[1..], b"\n"].concat())
}

pub(super) fn is_sealed(bytes: &[u8]) -> bool {
    seal(bytes.get(ENVELOPE.0.len() + 8 + ENVELOPE.1.len()..).unwrap_or_default()) == bytes
}

fn seal(rest: &[u8]) -> Vec<u8> {
    let (before, after) = ENVELOPE;
    [format!("{before}{:08x}{after}", crc32fast::hash(rest)).as_bytes(), rest].concat()
}

mod type_string {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::Element;

    pub fn serialize<S: Serializer>(element: &Element, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&element.description())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Element, D::Error> {
        let element = Element::parse(&String::deserialize(input)?);
        element.map_err(|_| D::Error::custom("unsupported element type"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutate;
    use crate::{Kind, Scalar};

    const SEALED: usize = ENVELOPE.0.len() + 8 + ENVELOPE.1.len();

    fn sample() -> Manifest {
        let element = Scalar { kind: Kind::Float, bytes: 8 }.into();
        let entry =
            Entry { name: "heat".into(), element, shape: vec![3, 400], bytes: 9728, crc32: 7 };
        Manifest::new(12, [("time\n".into(), "\"½\"".into())].into(), vec![entry]).unwrap()
    }

    fn edited(from: &str, to: &str) -> Result<Manifest> {
        let text = String::from_utf8(sample().to_bytes()).unwrap();
        Manifest::parse(&seal(text[SEALED..].replace(from, to).as_bytes()))
    }

    #[test]
    fn every_flipped_bit_is_damage() {
        let sound = sample().to_bytes();
        assert_eq!(Manifest::parse(&sound).unwrap(), sample());
        for bit in 0..sound.len() * 8 {
            let mut bytes = sound.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(Manifest::parse(&bytes).unwrap_err().class(), ErrorClass::Io, "bit {bit}");
        }
    }

    #[test]
    fn a_newer_format_is_told_from_damage() {
        let error = edited("\"format\": 1", "\"format\": 3, \"step\": {}").unwrap_err();
        assert_eq!(error.class(), ErrorClass::UnsupportedDatarep);
    }

    #[test]
    fn absurd_contents_are_refused() {
        assert!(edited("heat", "cold").is_ok());
        for (from, to) in [
            ("heat", "../heat"),
            ("400", "18446744073709551615"),
            ("400", "1,1,1,1,1,1,1"),
            ("400", &"[".repeat(100_000)),
            ("f8", "O"),
            ("time", &"x".repeat(MAX_BYTES)),
        ] {
            assert!(edited(from, to).unwrap_err().to_string().len() < 300);
        }
    }

    #[test]
    fn mutated_manifests_with_a_right_checksum_are_refused_or_make_sense() {
        let (sound, mut random) = (sample().to_bytes(), fastrand::Rng::with_seed(1));
        let mutants = (0..50_000).map(|_| seal(&mutate(&sound[SEALED..], &mut random)));
        let accepted: Vec<_> = mutants.flat_map(|bytes| Manifest::parse(&bytes)).collect();
        assert!(accepted.len() > 100);
        for manifest in accepted {
            assert!(manifest.arrays.iter().all(|entry| !entry.name.contains('/')));
            assert_eq!(Manifest::parse(&manifest.to_bytes()).unwrap(), manifest);
        }
    }
}
