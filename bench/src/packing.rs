//! `transom bench packing`: datatypes beside the loops that a programmer would write for them.

use std::hint::black_box;

use transom_datatype::{Buffer, Datatype, Order, Primitive};
use zerocopy::IntoBytes;

use crate::Result;
use crate::halo::{DEPTH, PADDED, SIDE};
use crate::measure::{Case, ROUNDS, Row, heading, megabytes_per_second, nanoseconds};

const ITEMS: usize = 1 << 16;
/// Three doubles at 0, an integer at 24 and a double at 40 are packed; the rest is left out.
const STRUCT_BYTES: usize = 56;

pub fn rows() -> Result<Vec<Row>> {
    heading("Packing");
    let double = Datatype::of(Primitive::Double);
    let face = |lens: [usize; 3]| double.subarray(&[PADDED; 3], &lens, &[DEPTH; 3], Order::C);
    let fields = [double.clone(), Datatype::of(Primitive::Int32), double.clone()];
    let record = Datatype::structure(&[3, 1, 1], &[0, 24, 40], &fields)?
        .resized(0, STRUCT_BYTES as isize)?;
    Ok(vec![
        row(
            "face of a 128³ block, across the first axis",
            face([DEPTH, SIDE, SIDE])?,
            box_loop::<DEPTH, SIDE, SIDE>,
        )?,
        row(
            "face across the second axis",
            face([SIDE, DEPTH, SIDE])?,
            box_loop::<SIDE, DEPTH, SIDE>,
        )?,
        row(
            "face across the last axis",
            face([SIDE, SIDE, DEPTH])?,
            box_loop::<SIDE, SIDE, DEPTH>,
        )?,
        row("vector of every second double", double.vector(ITEMS, 1, 2)?, vector_loop::<8, 16>)?,
        row("vector of 3 doubles in every 8", double.vector(ITEMS, 3, 8)?, vector_loop::<24, 64>)?,
        row("three fields of an array of structs", record.contiguous(ITEMS)?, struct_loop)?,
    ])
}

fn row(work: &str, datatype: Datatype, by_hand: fn(&[u8], &mut [u8])) -> Result<Row> {
    let words: Vec<u64> =
        (0..PADDED.pow(3) as u64).map(|at| at.wrapping_mul(0x9e37_79b9_7f4a_7c15)).collect();
    let (source, bytes) = (words.as_bytes(), datatype.size());
    assert!(datatype.span(1)?.end as usize <= source.len());
    // SAFETY: the item lies in `source`, which outlives the buffer and is only read.
    let buffer = unsafe { Buffer::new(source.as_ptr().expose_provenance(), 1, datatype) };
    let (mut expected, mut packed) = (vec![0; bytes], vec![0; bytes]);
    by_hand(source, &mut expected);
    buffer.pack(0, &mut packed);
    if packed != expected {
        return Err(format!("{work}: the datatype and the loop pack different bytes").into());
    }
    // Both write to the same place, whose alignment matters.
    let packed = std::cell::RefCell::new(packed);
    let rate = |pack: &dyn Fn(&mut [u8])| {
        let call = || {
            pack(black_box(&mut packed.borrow_mut()));
            Result::Ok(())
        };
        Ok(megabytes_per_second(bytes, nanoseconds(100, call)?))
    };
    let case = Case::rate(work, "a loop by hand", Some(1.0));
    case.compare(
        ROUNDS,
        || rate(&|into| by_hand(source, into)),
        || rate(&|into| buffer.pack(0, into)),
    )
}

fn box_loop<const X: usize, const Y: usize, const Z: usize>(source: &[u8], packed: &mut [u8]) {
    let (source, packed) = (&source[..8 * PADDED.pow(3)], &mut packed[..8 * X * Y * Z]);
    for x in 0..X {
        for y in 0..Y {
            let start = 8 * (((DEPTH + x) * PADDED + DEPTH + y) * PADDED + DEPTH);
            packed[8 * (x * Y + y) * Z..][..8 * Z].copy_from_slice(&source[start..][..8 * Z]);
        }
    }
}

fn vector_loop<const LEN: usize, const STRIDE: usize>(source: &[u8], packed: &mut [u8]) {
    for (to, from) in packed.chunks_exact_mut(LEN).zip(source.chunks_exact(STRIDE)) {
        to.copy_from_slice(&from[..LEN]);
    }
}

fn struct_loop(source: &[u8], packed: &mut [u8]) {
    for (to, from) in packed.chunks_exact_mut(36).zip(source.chunks_exact(STRUCT_BYTES)) {
        to[..28].copy_from_slice(&from[..28]);
        to[28..].copy_from_slice(&from[40..48]);
    }
}
