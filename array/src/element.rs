//! What an array is made of: numbers, or records of them.
//!
//! In a file a record's fields follow each other without padding, in their declared order. So
//! its bytes do not depend on the language or compiler, and hold nothing that was never written.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use transom_comm::{Error, ErrorClass, Result, bail};
use transom_datatype::Datatype;

use crate::decomposition::{byte_len, check_shape};
use crate::literal::{Literal, tuple_text};
use crate::{Scalar, product_text};

/// NumPy refuses a header of more than 10,000 bytes.
const MAX_DESCRIPTION_BYTES: usize = 9000;
/// How deep records may lie in each other.
const MAX_DEPTH: usize = 16;

/// The type of an array's elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Element {
    /// A number.
    Scalar(Scalar),
    /// A struct.
    Record(Arc<Record>),
}

/// A struct whose fields have been checked.
#[derive(Debug, PartialEq, Eq)]
pub struct Record {
    fields: Vec<Field>,
    bytes: usize,
}

/// One member of a struct.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// Its name.
    pub name: String,
    /// The bytes of the struct that lie before it.
    pub offset: usize,
    /// Its type.
    pub element: Element,
    /// Its lengths in C order, if it is an array.
    pub shape: Vec<usize>,
}

impl From<Scalar> for Element {
    fn from(scalar: Scalar) -> Element {
        Element::Scalar(scalar)
    }
}

impl Element {
    /// A struct of `bytes`, padding included.
    pub fn record(fields: Vec<Field>, bytes: usize) -> Result<Element> {
        let (mut names, mut places) = (HashSet::new(), Vec::new());
        for Field { name, offset, element, shape } in &fields {
            let is_plain = |c: char| (c == ' ' || c.is_ascii_graphic()) && !"'\"\\".contains(c);
            if name.is_empty() || !name.chars().all(is_plain) {
                bail!(Type, "{name:.40?} cannot name a field: use ASCII without quotes or '\\'");
            }
            if !names.insert(name) {
                bail!(Type, "two fields are named {name:.40?}");
            }
            check_shape(shape)?;
            places.push((*offset, offset.saturating_add(byte_len(shape, element.bytes())?)));
        }
        places.retain(|(start, end)| start < end);
        places.sort_unstable();
        let overlap = places.windows(2).any(|pair| pair[0].1 > pair[1].0);
        if overlap || places.last().is_none_or(|last| last.1 > bytes) {
            bail!(Type, "a record needs fields that lie apart, within its {bytes} bytes");
        }
        byte_len(&[], bytes)?;
        let record = Element::Record(Record { fields, bytes }.into());
        if record.description().len() > MAX_DESCRIPTION_BYTES || record.depth() > MAX_DEPTH {
            bail!(
                Type,
                "a record's description must fit in {MAX_DESCRIPTION_BYTES} bytes and {MAX_DEPTH} levels"
            );
        }
        Ok(record)
    }

    /// Reads what [`description`](Self::description) writes, or NumPy's `dtype.descr` with its padding.
    pub fn parse(text: &str) -> Result<Element> {
        let mut literal = Literal(text);
        let element = match literal.is_at('[') {
            true => Element::read(&mut literal, 0).filter(|_| literal.0.trim().is_empty()),
            false => native(text),
        };
        element.ok_or_else(|| {
            let reason = "only numbers in this machine's byte order, and records of them with \
                          plain names, are supported";
            Error::new(
                ErrorClass::Type,
                format!("{reason}, not {:.80}", text.escape_debug().to_string()),
            )
        })
    }

    /// Reads a list of fields that lies `depth` lists deep.
    pub(crate) fn read(literal: &mut Literal, depth: usize) -> Option<Element> {
        let (mut fields, mut offset) = (Vec::new(), 0_usize);
        literal.take("[").filter(|()| depth < MAX_DEPTH)?;
        while literal.take("]").is_none() {
            literal.take("(")?;
            let name = literal.string()?;
            literal.take(",")?;
            let bytes = if name.is_empty() {
                literal.string()?.strip_prefix("|V")?.parse().ok()?
            } else {
                let element = match literal.string() {
                    Some(text) => native(text)?,
                    None => Element::read(literal, depth + 1)?,
                };
                literal.separator(')')?;
                let shape = if literal.is_at('(') { literal.tuple()? } else { Vec::new() };
                let bytes = byte_len(&shape, element.bytes()).ok()?;
                fields.push(Field { name: name.into(), offset, element, shape });
                bytes
            };
            offset = offset.checked_add(bytes)?;
            literal.take(")")?;
            literal.separator(']')?;
        }
        Element::record(fields, offset).ok()
    }

    /// NumPy's words for it as it lies in a file: a type string, or a list of fields.
    pub fn description(&self) -> String {
        let field = |Field { name, element, shape, .. }: &Field| match shape[..] {
            [] => format!("('{name}', {})", element.literal()),
            _ => format!("('{name}', {}, {})", element.literal(), tuple_text(shape)),
        };
        match self {
            Element::Scalar(scalar) => scalar.type_string(),
            Element::Record(record) => {
                format!("[{}]", record.fields.iter().map(field).collect::<Vec<_>>().join(", "))
            }
        }
    }

    /// The same as Python source.
    pub(crate) fn literal(&self) -> String {
        match self {
            Element::Scalar(scalar) => format!("'{}'", scalar.type_string()),
            Element::Record(_) => self.description(),
        }
    }

    /// The number, if it is one.
    pub fn scalar(&self) -> Option<Scalar> {
        match self {
            Element::Scalar(scalar) => Some(*scalar),
            Element::Record(_) => None,
        }
    }

    /// Its size, padding included.
    pub fn bytes(&self) -> usize {
        match self {
            Element::Scalar(scalar) => scalar.bytes,
            Element::Record(record) => record.bytes,
        }
    }

    /// The same type as it lies in a file.
    pub(crate) fn packed(&self) -> Element {
        let Element::Record(record) = self else { return self.clone() };
        let mut bytes = 0;
        let pack = |field: &Field| {
            let (element, offset) = (field.element.packed(), bytes);
            bytes += element.bytes() * field.shape.iter().product::<usize>();
            Field { element, offset, ..field.clone() }
        };
        let fields = record.fields.iter().map(pack).collect();
        Element::Record(Record { fields, bytes }.into())
    }

    /// Its bytes in the order of a file, which is all that moving it needs.
    pub(crate) fn datatype(&self) -> Result<Datatype> {
        let record = match self {
            Element::Scalar(scalar) => return scalar.datatype(),
            Element::Record(record) => record,
        };
        let (mut lens, mut offsets, mut types) = (Vec::new(), Vec::new(), Vec::new());
        for field in &record.fields {
            lens.push(field.shape.iter().product());
            offsets.push(field.offset as isize);
            types.push(field.element.datatype()?);
        }
        Ok(Datatype::structure(&lens, &offsets, &types)?.resized(0, record.bytes as isize)?)
    }

    fn depth(&self) -> usize {
        let Element::Record(record) = self else { return 0 };
        1 + record.fields.iter().map(|field| field.element.depth()).max().unwrap_or(0)
    }
}

fn native(type_string: &str) -> Option<Element> {
    Scalar::parse(type_string).filter(|&(_, is_foreign)| !is_foreign).map(|found| found.0.into())
}

impl fmt::Display for Element {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = |Field { name, element, shape, .. }: &Field| match shape[..] {
            [] => format!("{name}: {element}"),
            _ => format!("{name}: {} {element}", product_text(shape)),
        };
        match self {
            Element::Scalar(scalar) => scalar.fmt(out),
            Element::Record(record) => {
                write!(
                    out,
                    "{{{}}}",
                    record.fields.iter().map(field).collect::<Vec<_>>().join(", ")
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PADDED: &str =
        "[('id', '|u1'), ('', '|V7'), ('at', [('x', '=f8', (2, 3))]), ('', '|V8')]";

    #[test]
    fn padding_is_left_out_of_files() {
        let record = Element::parse(PADDED).unwrap();
        assert_eq!((record.bytes(), record.packed().bytes()), (64, 49));
        assert_eq!(record.to_string(), "{id: uint8, at: {x: 2×3 float64}}");
        assert_eq!(Element::parse(&record.description()).unwrap(), record.packed());
    }

    #[test]
    fn absurd_records_are_refused() {
        let deep = "[('a', ".repeat(100_000);
        let huge = "[('a', '=f8', (4294967296, 4294967296))]";
        for text in ["[]", "[('a', '|O')]", "[('a', '|u1'), ('a', '|u1')]", huge, &deep] {
            assert!(Element::parse(text).unwrap_err().to_string().len() < 300);
        }
    }

    #[test]
    fn mutated_records_are_refused_or_read_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let mutants = (0..50_000).map(|_| crate::testing::mutate(PADDED.as_bytes(), &mut random));
        let accepted: Vec<_> =
            mutants.flat_map(|bytes| Element::parse(&String::from_utf8_lossy(&bytes))).collect();
        assert!(accepted.len() > 100);
        for record in accepted {
            assert_eq!(Element::parse(&record.description()).unwrap(), record.packed());
        }
    }
}
