//! Lists, such as particles, of which each rank has as many rows as it happens to have.
//!
//! A list is saved as two plain arrays: all rows in the order of the ranks, and how many each
//! rank had. A job of as many ranks gets the same rows back; any other gets even shares.

use transom_comm::{Communicator, Result};
use transom_datatype::Order;

use super::restore::{Restoring, Source};
use super::{Entry, Manifest, Pieces};
use crate::{Axis, Block, Element, Kind, Piece, Scalar, Share, Span};

const COUNT: Element = Element::Scalar(Scalar { kind: Kind::Signed, bytes: size_of::<i64>() });

/// Memory for the rows that a rank gets of a list.
///
/// # Safety
/// What it gives must be writable with any bytes until it is asked again, or the restore returns.
pub unsafe trait Room {
    /// The address of `rows` rows that follow each other, and take `bytes` in all.
    fn resize(&mut self, rows: usize, bytes: usize) -> Result<usize>;
}

/// The name of the array that says how many rows of a list each rank had.
pub fn counts_name(list: &str) -> String {
    format!("{list}.counts")
}

/// Gives the rows of each list their places, and adds its counts, which are returned and must
/// outlive the pieces. Collective.
pub(super) fn line_up(communicator: &Communicator, arrays: &mut Pieces) -> Result<Vec<Vec<i64>>> {
    let (rank, mut all_counts, mut added) = (communicator.rank(), Vec::new(), Pieces::new());
    for (name, piece) in arrays.iter_mut().filter(|(_, piece)| piece.share == Share::List) {
        let counts = communicator.all_gather_value(piece.shape[0] as i64)?;
        piece.blocks[0].spans[0].start = counts[..rank].iter().sum::<i64>() as usize;
        piece.shape[0] = counts.iter().sum::<i64>() as usize;
        let address = counts[rank..].as_ptr().expose_provenance();
        let own = Block::new(address, &[rank], &[1], vec![size_of::<i64>() as isize])?;
        // SAFETY: the caller keeps the counts.
        let own = unsafe { Piece::new(COUNT, vec![counts.len()], Order::C, Share::Dealt, own) }?;
        added.push((counts_name(name), own));
        all_counts.push(counts);
    }
    arrays.extend(added);
    Ok(all_counts)
}

pub(super) fn read(
    source: &impl Source,
    manifest: &Manifest,
    entry: &Entry,
    element: &Element,
    room: &mut dyn Room,
) -> Restoring<()> {
    // A damaged file is passed over before any memory is asked for.
    source.check(entry)?;
    let rows = own_rows(source, manifest, entry)?;
    let mut piece = || {
        let lens = [&[rows.len], &entry.shape[1..]].concat();
        let mut block = Block::whole(0, &lens, element.bytes(), Order::C)?;
        block.address = room.resize(rows.len, block.len() * element.bytes())?;
        block.spans[0] = rows;
        // SAFETY: the room's promise.
        unsafe { Piece::new(element.clone(), entry.shape.clone(), Order::C, Share::Dealt, block) }
    };
    source.read(entry, &source.communicator().agree(piece())?)
}

fn own_rows(source: &impl Source, manifest: &Manifest, list: &Entry) -> Restoring<Span> {
    let (rank, ranks, len) =
        (source.communicator().rank(), source.communicator().size(), list.shape[0]);
    let even = Axis { len, ranks, ..Axis::default() }.span(rank);
    let entry = manifest.entry(&counts_name(&list.name)).ok();
    let Some(entry) = entry.filter(|entry| entry.element == COUNT && entry.shape == [ranks]) else {
        return Ok(even);
    };
    let mut counts = vec![0_u64; ranks];
    let block =
        Block::whole(counts.as_mut_ptr().expose_provenance(), &[ranks], COUNT.bytes(), Order::C)?;
    // SAFETY: the vector is left alone until the read has returned.
    let piece = unsafe { Piece::new(COUNT, vec![ranks], Order::C, Share::Replicated, block) }?;
    source.read(entry, &piece)?;
    // An array of the program's own may have that name.
    if counts.iter().try_fold(0_u64, |sum, &count| sum.checked_add(count)) != Some(len as u64) {
        return Ok(even);
    }
    Ok(Span::range(counts[..rank].iter().sum::<u64>() as usize, counts[rank] as usize))
}
