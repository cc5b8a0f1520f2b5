//! Under `--check`: ranks that write the same bytes in one collective call, which leaves those
//! bytes undefined unless the file is in atomic mode (section 14.6.1).
//! Ranks that write the very same data to the very same place, as for a header, do no harm.

use std::ops::Range;

use transom_comm::check::{self, Footprint, Site};
use transom_comm::{Communicator, Result};

use crate::transfer::Transfer;

/// Collective. `spans` hold the bytes of each rank.
pub(crate) fn check_write(
    communicator: &Communicator,
    transfer: &Transfer,
    site: Site,
    mut spans: Vec<Range<u64>>,
) -> Result<()> {
    spans.retain(|span| !span.is_empty());
    spans.sort_unstable_by_key(|span| span.start);
    if transfer.is_atomic || spans.windows(2).all(|pair| pair[0].end <= pair[1].start) {
        return Ok(());
    }
    let (own, me, mut bytes) = (transfer.share().footprint(), communicator.rank(), Vec::new());
    own.write(&check::checksum(&transfer.buffer).to_string(), &mut bytes);
    let all = communicator.all_gather_bytes(&bytes)?;
    let overlap =
        |theirs: &[u8]| own.overlap(&Footprint::read(&mut &*theirs).filter(|_| theirs != bytes)?.0);
    if let Some((rank, bytes)) = (0..me).find_map(|rank| Some((rank, overlap(&all[rank])?))) {
        check::error("two ranks write the same bytes in one collective call", site, || {
            format!("ranks {rank} and {me} both write bytes {bytes:?} of {communicator}")
        });
    }
    Ok(())
}
