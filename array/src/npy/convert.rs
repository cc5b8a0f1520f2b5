//! Turns a file's numbers into an array's.
//!
//! Any real number becomes a float or a complex number, rounded to the nearest. An integer
//! array takes only values that it can hold exactly.

use transom_comm::{Result, bail};

use crate::{Kind, Scalar};

#[derive(Clone, Copy)]
enum Number {
    Whole(i128),
    Real(f64),
    Complex(f64, f64),
}

/// Refuses a pair of types that [`convert`] does not take.
pub(super) fn check(from: Scalar, to: Scalar) -> Result<()> {
    let is_writable =
        to.kind != Kind::Bool && (to.kind != Kind::Float || matches!(to.bytes, 4 | 8));
    if from != to && (!is_writable || (from.kind == Kind::Complex && to.kind != Kind::Complex)) {
        bail!(Type, "it holds {from}, which cannot be read as {to}");
    }
    Ok(())
}

/// Converts the elements in `raw`, which it may overwrite, and appends them to `into`.
pub(super) fn convert(
    from: Scalar,
    is_foreign: bool,
    raw: &mut [u8],
    to: Scalar,
    into: &mut Vec<u8>,
) -> Result<()> {
    if is_foreign {
        let part = if from.kind == Kind::Complex { from.bytes / 2 } else { from.bytes };
        raw.chunks_exact_mut(part).for_each(<[u8]>::reverse);
    }
    if from == to {
        into.extend(&*raw);
        return Ok(());
    }
    raw.chunks_exact(from.bytes).try_for_each(|bytes| encode(decode(from.kind, bytes), to, into))
}

#[inline]
fn decode(kind: Kind, bytes: &[u8]) -> Number {
    let spare = 128 - 8 * bytes.len();
    match kind {
        Kind::Bool => Number::Whole((bytes[0] != 0).into()),
        Kind::Unsigned => Number::Whole(bits(bytes) as i128),
        Kind::Signed => Number::Whole((bits(bytes) << spare) as i128 >> spare),
        Kind::Float => Number::Real(float(bytes)),
        Kind::Complex => {
            let (real, imaginary) = bytes.split_at(bytes.len() / 2);
            Number::Complex(float(real), float(imaginary))
        }
    }
}

#[inline]
fn bits(bytes: &[u8]) -> u128 {
    match *bytes {
        [a] => a.into(),
        [a, b] => u16::from_ne_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_ne_bytes([a, b, c, d, e, f, g, h]).into(),
        _ => u128::from_ne_bytes(bytes.try_into().unwrap_or_default()),
    }
}

#[inline]
fn float(bytes: &[u8]) -> f64 {
    let bits = bits(bytes);
    match bytes.len() {
        2 => unusual_float(bits, 5, 10),
        4 => f32::from_bits(bits as u32).into(),
        8 => f64::from_bits(bits as u64),
        // The x87 format stores the leading bit of the significand, which IEEE formats imply.
        _ if cfg!(target_arch = "x86_64") => {
            unusual_float((bits >> 64 & 0xffff) << 63 | bits & ((1 << 63) - 1), 15, 63)
        }
        _ => unusual_float(bits, 15, 112),
    }
}

/// An IEEE 754 number of a width that Rust has no type for.
fn unusual_float(bits: u128, exponent_bits: u32, fraction_bits: u32) -> f64 {
    let (fraction, top) = (bits & ((1 << fraction_bits) - 1), (1 << exponent_bits) - 1);
    let exponent = (bits >> fraction_bits) as i32 & top;
    let magnitude = if exponent == top {
        if fraction == 0 { f64::INFINITY } else { f64::NAN }
    } else {
        let significand = (fraction | u128::from(exponent > 0) << fraction_bits) as f64;
        let power = (exponent.max(1) - top / 2 - fraction_bits as i32).clamp(-2000, 2000);
        // In two steps, so that neither factor is out of range when the product is not.
        significand * 2f64.powi(power / 2) * 2f64.powi(power - power / 2)
    };
    if bits >> (fraction_bits + exponent_bits) & 1 == 1 { -magnitude } else { magnitude }
}

#[inline]
fn encode(number: Number, to: Scalar, into: &mut Vec<u8>) -> Result<()> {
    let is_single = matches!((to.kind, to.bytes), (Kind::Float, 4) | (Kind::Complex, 8));
    let (real, imaginary) = match number {
        // By way of `f64` it would be rounded twice.
        Number::Whole(whole) if is_single => ((whole as f32).into(), 0.0),
        Number::Whole(whole) if whole < 0 => (whole as i64 as f64, 0.0),
        Number::Whole(whole) => (whole as u64 as f64, 0.0),
        Number::Real(real) => (real, 0.0),
        Number::Complex(real, imaginary) => (real, imaginary),
    };
    let mut push = |part: f64, bytes| match bytes {
        4 => into.extend((part as f32).to_ne_bytes()),
        _ => into.extend(part.to_ne_bytes()),
    };
    match (to.kind, number) {
        (Kind::Float, _) => push(real, to.bytes),
        (Kind::Complex, _) => {
            [real, imaginary].into_iter().for_each(|part| push(part, to.bytes / 2))
        }
        (_, Number::Whole(whole)) => return encode_whole(whole, to, into),
        _ if real.fract() == 0.0 && real.abs() < 1e30 => {
            return encode_whole(real as i128, to, into);
        }
        _ => bail!(Conversion, "it holds {real:?}, which does not fit {to}"),
    }
    Ok(())
}

fn encode_whole(whole: i128, to: Scalar, into: &mut Vec<u8>) -> Result<()> {
    let values = 1 << (8 * to.bytes);
    let least = if to.kind == Kind::Signed { -values / 2 } else { 0 };
    if !(least..least + values).contains(&whole) {
        bail!(Conversion, "it holds {whole}, which does not fit {to}");
    }
    let first = if cfg!(target_endian = "little") { 0 } else { 16 - to.bytes };
    into.extend(&whole.to_ne_bytes()[first..][..to.bytes]);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_integer_is_rounded_once() {
        let (just_past_a_tie, mut bytes) = ((1 << 60) + (1 << 36) + 1, Vec::new());
        let single = Scalar { kind: Kind::Float, bytes: 4 };
        encode(Number::Whole(just_past_a_tie), single, &mut bytes).unwrap();
        assert_eq!(bytes, (2f32.powi(60) + 2f32.powi(37)).to_ne_bytes());
    }
}
