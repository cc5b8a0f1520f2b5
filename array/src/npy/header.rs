//! The header of a `.npy` file: a magic string, a version, a length and a Python dictionary.

use std::path::Path;

use transom_comm::{Error, ErrorClass, Result};
use transom_datatype::Order;

use crate::decomposition::byte_len;
use crate::literal::{Literal, tuple_text};
use crate::{Element, Piece, Scalar, disk};

const MAGIC: &[u8] = b"\x93NUMPY";
/// Far more than a numeric array needs; NumPy itself refuses more than 10,000 bytes.
const MAX_BYTES: usize = 1 << 17;
/// Where NumPy starts the data, and so where it starts in a file of the same bytes as NumPy's.
const ALIGNMENT: usize = 64;
/// NumPy leaves room for the slowest axis to grow to this many digits.
const GROWTH_DIGITS: usize = 21;

/// What a `.npy` file says of its array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// The type of the elements.
    pub element: Element,
    /// Whether their byte order is not this machine's.
    pub is_foreign: bool,
    /// How they lie in the file.
    pub order: Order,
    /// The array's lengths.
    pub shape: Vec<usize>,
    /// All that comes before the first element.
    pub(crate) bytes: Vec<u8>,
}

impl Header {
    /// The header that `numpy.save` writes for the array of `piece`.
    pub(crate) fn of(piece: &Piece) -> Header {
        let (element, order, shape) = (piece.element.packed(), piece.order, piece.shape.clone());
        let (is_fortran, slowest) = match order {
            Order::C => ("False", shape.first()),
            Order::Fortran => ("True", shape.last()),
        };
        let (descr, tuple) = (element.literal(), tuple_text(&shape));
        let text =
            format!("{{'descr': {descr}, 'fortran_order': {is_fortran}, 'shape': {tuple}, }}");
        let mut bytes = [MAGIC, &[1, 0, 0, 0], text.as_bytes()].concat();
        let least =
            bytes.len() + slowest.map_or(0, |len| GROWTH_DIGITS - len.to_string().len()) + 2;
        bytes.resize(least.next_multiple_of(ALIGNMENT) - 1, b' ');
        bytes.push(b'\n');
        let len = bytes.len() as u16 - 10;
        bytes[8..10].copy_from_slice(&len.to_le_bytes());
        Header { element, is_foreign: false, order, shape, bytes }
    }

    /// Reads the header of a file, and checks that all the elements are there. Local.
    pub(crate) fn read(path: &Path) -> Result<Header> {
        let (start, len) = Header::read_start(path)?;
        Header::of_file(path, &start, len)
    }

    /// Enough of a file for any header, and the file's length. Only the system can fail here.
    pub(crate) fn read_start(path: &Path) -> Result<(Vec<u8>, u64)> {
        disk::read_start(path, MAX_BYTES)
    }

    /// The rest of [`read`](Self::read). Only the file's contents can be at fault here.
    pub(crate) fn of_file(path: &Path, start: &[u8], len: u64) -> Result<Header> {
        let invalid = |reason| Error::new(ErrorClass::Io, format!("{} {reason}", path.display()));
        let header = Header::parse(start).map_err(invalid)?;
        if len < header.file_len() {
            let needed = header.file_len();
            return Err(invalid(format!(
                "is truncated: it has {len} bytes, but its array needs {needed}"
            )));
        }
        Ok(header)
    }

    /// Where the first element lies.
    pub fn data_offset(&self) -> usize {
        self.bytes.len()
    }

    /// The length of a file with this header and all its elements.
    pub(crate) fn file_len(&self) -> u64 {
        (self.bytes.len() + self.shape.iter().product::<usize>() * self.element.bytes()) as u64
    }

    /// Reads the start of a file. An error completes a sentence that begins with the file's name.
    pub(crate) fn parse(start: &[u8]) -> std::result::Result<Header, String> {
        let cut_short = || "is truncated: it ends inside its header".to_owned();
        let Some(rest) = start.strip_prefix(MAGIC) else {
            return Err(match start {
                [] => "is empty".into(),
                [b'P', b'K', ..] => "is a .npz archive; save the one array with numpy.save".into(),
                _ if MAGIC.starts_with(start) => cut_short(),
                _ => "is not a .npy file".into(),
            });
        };
        let (len, rest) = match *rest {
            [1, 0, a, b, ref rest @ ..] => (u16::from_le_bytes([a, b]).into(), rest),
            [2 | 3, 0, a, b, c, d, ref rest @ ..] => {
                (u32::from_le_bytes([a, b, c, d]) as usize, rest)
            }
            [1..=3, 0, ..] | [] | [_] => return Err(cut_short()),
            [major, minor, ..] => {
                return Err(format!("has the unknown .npy version {major}.{minor}"));
            }
        };
        let end = start.len() - rest.len() + len;
        if end > MAX_BYTES {
            return Err(format!("claims a header of {end} bytes; the limit is {MAX_BYTES}"));
        }
        let text = String::from_utf8_lossy(rest.get(..len).ok_or_else(cut_short)?);
        let (descr, order, shape) = dictionary(Literal(&text)).ok_or("has a damaged header")?;
        let (element, is_foreign) = descr?;
        byte_len(&shape, element.bytes()).map_err(|_| "claims an array too large to address")?;
        Ok(Header { element, is_foreign, order, shape, bytes: start[..end].to_vec() })
    }
}

/// A type and whether its byte order is foreign, or what to say of a type that is not supported.
type Descr = std::result::Result<(Element, bool), String>;

fn dictionary(mut literal: Literal) -> Option<(Descr, Order, Vec<usize>)> {
    let (mut descr, mut order, mut shape) = (None, None, None);
    let unsupported = |what: &str| format!("holds {what}; only plain numbers are supported");
    literal.take("{")?;
    while literal.take("}").is_none() {
        let key = literal.string()?;
        literal.take(":")?;
        match key {
            "descr" if literal.is_at('[') => match Element::read(&mut literal, 0) {
                Some(record) => descr = Some(Ok((record, false))),
                None => return Some((Err(unsupported("records")), Order::C, Vec::new())),
            },
            "descr" => {
                let text = literal.string()?;
                let known =
                    Scalar::parse(text).map(|(scalar, is_foreign)| (scalar.into(), is_foreign));
                let what = || format!("values of type {:.20}", format!("{text:?}"));
                descr = Some(known.ok_or_else(|| unsupported(&what())));
            }
            "fortran_order" if literal.take("True").is_some() => order = Some(Order::Fortran),
            "fortran_order" => order = Some(literal.take("False").map(|()| Order::C)?),
            "shape" => shape = Some(literal.tuple()?),
            _ => return None,
        }
        literal.separator('}')?;
    }
    literal.0.trim().is_empty().then_some((descr?, order?, shape?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutate;

    fn file(text: &str) -> Vec<u8> {
        [MAGIC, &[2, 0], &(text.len() as u32).to_le_bytes(), text.as_bytes()].concat()
    }

    #[test]
    fn other_writers_spellings_are_read() {
        for text in [
            "{'descr': '>i2', 'fortran_order': True, 'shape': (3, 4), }   \n",
            "{\"shape\":(3L,4L,),\r\n\"fortran_order\":True,\"descr\":\">i2\"}",
        ] {
            let header = Header::parse(&file(text)).unwrap();
            assert_eq!(header.element.to_string(), "int16");
            assert_eq!((header.order, header.shape), (Order::Fortran, vec![3, 4]));
        }
    }

    #[test]
    fn absurd_headers_are_refused() {
        let with = |descr, shape| {
            file(&format!("{{'descr':{descr},'fortran_order':False,'shape':{shape}}}"))
        };
        for (bytes, words) in [
            (with("'<f8'", "(4294967296, 4294967296)"), "too large"),
            (with("'<f8'", "(0, 4294967296, 4294967296)"), "too large"),
            (with("'<f8'", "(-1,)"), "damaged"),
            (with("'<f8'", "(1 2)"), "damaged"),
            (with("'|O'", "(1,)"), "values of type \"|O\""),
            (with("[('a', '|O')]", "(1,)"), "records"),
            ([MAGIC, &[2, 0, 255, 255, 255, 255]].concat(), "the limit is"),
            ([MAGIC, &[4, 0, 0, 0]].concat(), "version 4.0"),
        ] {
            let message = Header::parse(&bytes).unwrap_err();
            assert!(message.contains(words), "{message}");
        }
    }

    #[test]
    fn mutated_headers_are_refused_or_make_sense() {
        let sound =
            file("{'descr': '<c16', 'fortran_order': False, 'shape': (30, 4, 100000000), }\n");
        let mut random = fastrand::Rng::with_seed(1);
        let mut accepted = 0;
        for bytes in (0..200_000).map(|_| mutate(&sound, &mut random)) {
            if let Ok(header) = Header::parse(&bytes) {
                assert!(bytes.starts_with(&header.bytes) && header.file_len() < 1 << 63);
                accepted += 1;
            }
        }
        assert!(accepted > 100);
    }
}
