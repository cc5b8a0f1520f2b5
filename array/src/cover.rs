//! Whether boxes that a program has chosen hold each element of an array exactly once.
//!
//! Give each index of each axis a random number, and each box the product over the axes of the
//! number at its end less that at its start. Cutting a box in two keeps the sum, so an exact cover
//! adds up to the whole array's, and anything else does so by a chance near 2⁻⁶⁰. That costs a
//! rank only its own boxes. They are compared in pairs only to word an error.

use transom_comm::{Communicator, Error, ErrorClass, Result, bail};
use transom_transport::digest::digest;
use zerocopy::{FromBytes, IntoBytes};

use crate::{MAX_AXES, Piece};

const PRIME: u128 = (1 << 61) - 1;

/// The start and the end along each axis.
type Bounds = [[usize; 2]; MAX_AXES];

fn bounds_of(ranges: impl Iterator<Item = [usize; 2]>) -> Bounds {
    let mut bounds = [[0, 1]; MAX_AXES];
    bounds.iter_mut().zip(ranges).for_each(|(place, range)| *place = range);
    bounds
}

fn weight(bounds: &Bounds) -> u128 {
    let number = |axis: usize, index: usize| u128::from(digest((axis, index))) % PRIME;
    let side = |(axis, [start, end]): (usize, &[usize; 2])| {
        PRIME + number(axis, *end) - number(axis, *start)
    };
    bounds.iter().enumerate().map(side).fold(1, |product, side| product * side % PRIME)
}

/// Fails on every rank unless the ranks' blocks, which are boxes, cover the array. Collective.
pub(crate) fn check(communicator: &Communicator, piece: &Piece) -> Result<()> {
    let blocks = piece.blocks.iter().filter(|block| block.len() > 0);
    let own: Vec<Bounds> = blocks
        .map(|block| bounds_of(block.spans.iter().map(|it| [it.start, it.start + it.len])))
        .collect();
    let sums =
        communicator.all_gather_value((own.iter().map(weight).sum::<u128>() % PRIME) as u64)?;
    let whole = bounds_of(piece.shape.iter().map(|&len| [0, len]));
    if sums.into_iter().map(u128::from).sum::<u128>() % PRIME == weight(&whole) {
        return Ok(());
    }
    let (rank, mut all) = (communicator.rank(), Vec::new());
    for (owner, bytes) in communicator.all_gather_bytes(own.as_bytes())?.iter().enumerate() {
        let boxes = bytes.chunks(size_of::<Bounds>()).flat_map(Bounds::read_from_bytes);
        all.extend(boxes.map(|bounds| (owner, bounds)));
    }
    let meet =
        |a: &Bounds, b: &Bounds| a.iter().zip(b).all(|(a, b)| a[0].max(b[0]) < a[1].min(b[1]));
    let mut places = (0..all.len()).filter(|&place| all[place].0 == rank);
    let other = places.find_map(|at| all[at + 1..].iter().find(|later| meet(&all[at].1, &later.1)));
    let overlap = |(other, _): &(usize, Bounds)| match *other == rank {
        true => format!("two boxes of rank {rank} overlap"),
        false => format!("the boxes of ranks {rank} and {other} overlap"),
    };
    communicator
        .agree(other.map_or(Ok(()), |it| Err(Error::new(ErrorClass::Dims, overlap(it)))))?;
    let volume = |bounds: &Bounds| bounds.iter().map(|[start, end]| end - start).product::<usize>();
    let held: usize = all.iter().map(|(_, bounds)| volume(bounds)).sum();
    bail!(Dims, "the ranks' boxes hold only {held} of the array's {} elements", volume(&whole))
}
