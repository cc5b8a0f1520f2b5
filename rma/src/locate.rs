//! Checks an access against the epoch and the window, and finds the route to its bytes.

use std::ops::Range;
use std::sync::Arc;

use transom_comm::{Error, ErrorClass, Rank, Result};
use transom_datatype::Datatype;
use transom_transport::SharedMemory;

use crate::peers::Peer;
use crate::regions::Found;
use crate::route::{Address, LONG_REMOTE_RUN, Route};
use crate::{Flavor, Run, Window};

/// The target's side of an operation.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    /// Whose memory it is.
    pub rank: Rank,
    /// Where the items start, in the target's unit; in a dynamic window, their address.
    pub displacement: isize,
    /// The number of items.
    pub count: usize,
    /// Their type.
    pub datatype: &'a Datatype,
}

/// Where the items of a [`Target`] start.
pub(crate) struct Place {
    pub route: Route,
    pub offset: usize,
    /// Another access may reach the same bytes by a mapping, so this one must complete before it
    /// can be overtaken.
    pub is_urgent: bool,
    /// Keeps an attached region mapped.
    _block: Option<Arc<SharedMemory>>,
}

impl Window {
    /// The route and offset of a short run in the private memory of a rank of this host. It declines
    /// whatever is unusual or amiss.
    #[inline(always)]
    pub(crate) fn locate_short_run(
        &self,
        Run { rank, displacement, len }: Run,
    ) -> Option<(Route, usize)> {
        let peer = self.peers.beside(rank)?;
        let part = peer.part.get().filter(|it| matches!(it.route, Route::Copied { .. }))?;
        let offset = usize::try_from(displacement.checked_mul(part.unit as isize)?).ok()?;
        let is_short = (1..LONG_REMOTE_RUN).contains(&len) && self.ledger.is_none();
        let is_there = || match peer.attachments {
            None => offset + len <= part.len,
            Some(_) => {
                matches!(self.find_region(rank, &(offset..offset + len)), Ok(Some(Found::Private)))
            }
        };
        (is_short && self.permits(&peer.permit) && is_there()).then_some((part.route, offset))
    }

    /// Checks the epoch, and unless `is_empty` the range too. `verb` is for messages.
    pub(crate) fn locate(
        &self,
        verb: &str,
        target: Target,
        is_empty: bool,
    ) -> Result<Option<(&Peer, Place)>> {
        let peer = self.peer(target.rank)?;
        let span = target.datatype.span(target.count)?;
        let part = self.part_of(target.rank, peer)?;
        let start = target.displacement as i128 * part.unit as i128;
        let bytes = start + span.start as i128..start + span.end as i128;
        if !self.permits(&peer.permit) && !self.open_fence_epoch() {
            return Err(self.refusal(ErrorClass::RmaSync, verb, target, bytes, self.why_closed()));
        }
        if is_empty {
            return Ok(None);
        }
        let place =
            Place { route: part.route, offset: start as usize, is_urgent: false, _block: None };
        if peer.attachments.is_some() {
            return Ok(Some((peer, self.locate_attached(verb, target, bytes, place)?)));
        }
        let len = if self.flavor == Flavor::Dynamic { usize::MAX } else { part.len };
        if target.displacement < 0 || bytes.start < 0 || bytes.end > len as i128 {
            let class =
                if target.displacement < 0 { ErrorClass::Disp } else { ErrorClass::RmaRange };
            let reason = format!(
                "that rank has {len} bytes in it\nthe displacement ({}) counts in the target's unit of {} bytes",
                target.displacement, part.unit
            );
            return Err(self.refusal(class, verb, target, bytes, &reason));
        }
        Ok(Some((peer, place)))
    }

    fn locate_attached(
        &self,
        verb: &str,
        target: Target,
        bytes: Range<i128>,
        place: Place,
    ) -> Result<Place> {
        let address = target.displacement as usize;
        let unattached = |bytes| {
            self.refusal(ErrorClass::RmaRange, verb, target, bytes, "they are not attached")
        };
        let (Ok(start), Ok(end)) = (usize::try_from(bytes.start), usize::try_from(bytes.end))
        else {
            return Err(unattached(bytes));
        };
        let is_urgent = match self.find_region(target.rank, &(start..end))? {
            Some(Found::Mapped { shift, block }) => {
                return Ok(Place {
                    route: Route::Mapped { base: Address(shift) },
                    _block: block,
                    ..place
                });
            }
            Some(Found::Private) => false,
            Some(Found::OnGpu) => return Ok(Place { route: Route::Served, ..place }),
            Some(Found::Unmappable) => true,
            None => {
                // A datatype may pick its data from several regions.
                let runs = target.datatype.layout().runs(0..target.count * target.datatype.size());
                let runs = runs.map(|(offset, len)| (address.wrapping_add_signed(offset), len));
                if let Some(run) =
                    self.first_unattached(target.rank, runs.map(|(start, len)| start..start + len))?
                {
                    return Err(unattached(run.start as i128..run.end as i128));
                }
                if transom_gpu::is_expected() && target.rank != self.rank {
                    return Ok(Place { route: Route::Served, is_urgent: true, ..place });
                }
                true
            }
        };
        Ok(Place { is_urgent, ..place })
    }

    #[cold]
    fn refusal(
        &self,
        class: ErrorClass,
        verb: &str,
        target: Target,
        bytes: Range<i128>,
        reason: &str,
    ) -> Error {
        let bytes = match self.flavor {
            Flavor::Dynamic => {
                format!("{:#x}..{:#x}", bytes.start as usize, bytes.end as usize)
            }
            _ => format!("{bytes:?}"),
        };
        Error::new(
            class,
            format!(
                "cannot {verb} bytes {bytes} of {} on rank {}: {reason}",
                self.title(),
                target.rank
            ),
        )
    }
}
