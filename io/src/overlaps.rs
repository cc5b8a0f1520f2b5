//! Under `--check`: ranks that write the same bytes in one collective call, or in independent calls
//! that nothing orders, which leaves those bytes undefined unless the file is in atomic mode (section 14.6.1).
//! Ranks that write the very same data to the very same place, as for a header, do no harm.

use std::sync::Mutex;

use transom_comm::check::{self, Clock, Site, Stamp};
use transom_comm::{Communicator, Result};
use transom_datatype::{Footprint, Footprints};
use transom_transport::locked;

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

/// Later writes before the next sync are not compared.
const MOST_WRITES: usize = 2048;

struct Write {
    footprint: Footprint,
    checksum: u32,
    /// What came before it, and when it was.
    clock: Clock,
    stamp: Stamp,
}

impl Write {
    fn conflicts_with(&self, other: &Write) -> bool {
        let is_same =
            self.checksum == other.checksum && self.footprint.span() == other.footprint.span();
        !is_same && !self.clock.has_seen(other.stamp) && !other.clock.has_seen(self.stamp)
    }

    fn write(&self, site: Site, out: &mut Vec<u8>) {
        out.extend(
            [self.checksum, self.stamp.rank as u32, self.stamp.count]
                .map(u32::to_le_bytes)
                .as_flattened(),
        );
        self.clock.write(out);
        self.footprint.write(site.text(), out);
    }

    fn read<'a>(bytes: &mut &'a [u8]) -> Option<(Write, &'a str)> {
        let mut word = || Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?));
        let (checksum, stamp) = (word()?, Stamp { rank: word()? as usize, count: word()? });
        let (clock, (footprint, site)) = (Clock::read(bytes)?, Footprint::read(bytes)?);
        Some((Write { footprint, checksum, clock, stamp }, site))
    }
}

/// This rank's independent writes since the last sync.
#[derive(Default)]
pub(crate) struct Writes(Mutex<Vec<(Write, Site)>>);

impl Writes {
    #[inline]
    pub fn note(&self, transfer: &FileTransfer) {
        let Some(site) =
            transfer.site.filter(|_| !transfer.is_atomic && locked(&self.0).len() < MOST_WRITES)
        else {
            return;
        };
        let (footprint, checksum) =
            (transfer.region().footprint(), check::checksum(&transfer.buffer));
        locked(&self.0).push((
            Write { footprint, checksum, clock: Clock::release(), stamp: Stamp::now() },
            site,
        ));
    }

    /// Collective.
    pub fn compare(&self, communicator: &Communicator) -> Result<()> {
        if !check::is_on() || communicator.spans_jobs() {
            return Ok(());
        }
        let (own, mut bytes, mut earlier) =
            (std::mem::take(&mut *locked(&self.0)), Vec::new(), Footprints::new());
        own.iter().for_each(|(write, site)| write.write(*site, &mut bytes));
        let (all, me) = (communicator.all_gather_bytes(&bytes)?, communicator.rank());
        for (rank, theirs) in all[..me].iter().enumerate() {
            let mut theirs = &theirs[..];
            while let Some((write, site)) = Write::read(&mut theirs) {
                earlier.insert(write.footprint.clone(), (rank, write, site));
            }
        }
        for (write, site) in own {
            if let Some(((rank, _, other), bytes)) =
                earlier.find_where(&write.footprint, |_, it| it.1.conflicts_with(&write))
            {
                check::error(
                    "two ranks write the same bytes of a file, and nothing orders them",
                    site,
                    || {
                        format!(
                            "bytes {bytes:?} of {communicator} are also written by rank {rank} in {other}"
                        )
                    },
                );
            }
        }
        Ok(())
    }
}
