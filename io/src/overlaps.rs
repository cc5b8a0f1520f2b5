//! Under `--check`: ranks that write the same bytes in one collective call, which leaves those
//! bytes undefined unless the file is in atomic mode (section 14.6.1).
//! Ranks that write the very same data to the very same place, as for a header, do no harm.

use transom_comm::check::{self, Site};
use transom_comm::{Communicator, Result};
use transom_datatype::Footprint;

use crate::transfer::FileTransfer;

/// Collective.
pub(crate) fn check_write(
    communicator: &Communicator,
    transfer: &FileTransfer,
    site: Site,
) -> Result<()> {
    let span = transfer.region().span();
    let mut spans = communicator.all_gather_value([span.start, span.end])?;
    spans.retain(|[start, end]| start < end);
    spans.sort_unstable();
    if transfer.is_atomic || spans.is_sorted_by(|[_, end], [start, _]| end <= start) {
        return Ok(());
    }
    let (own, me, mut bytes) = (transfer.region().footprint(), communicator.rank(), Vec::new());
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
