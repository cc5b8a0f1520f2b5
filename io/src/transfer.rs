//! One rank's read or write once its place in the file is settled, and what all ways to run it share.

use std::ops::Range;
use std::sync::Arc;

use transom_comm::Result;
use transom_comm::check::Site;
use transom_datatype::{Buffer, Streamer, copy};

use crate::data::Data;
use crate::hints::Hints;
use crate::report::{Report, Strategy};
use crate::storage::Direction;
use crate::view::{Image, Share, View};

/// A buffer of this size would not stay in the caches, so a read need not pass through them.
const VAST: usize = 16 << 20;

/// It holds all that the call depends on, so that it can run on another thread.
pub(crate) struct Transfer {
    pub direction: Direction,
    pub buffer: Buffer,
    pub view: Arc<View>,
    /// Checked against the view.
    pub positions: Range<usize>,
    pub hints: Hints,
    pub is_atomic: bool,
    /// Under `--check`, the call of a collective write.
    pub site: Option<Site>,
}

impl Transfer {
    pub fn share(&self) -> Share<'_> {
        self.view.share(self.positions.clone())
    }

    pub fn is_vast(&self) -> bool {
        self.positions.len() >= VAST
    }

    /// Copies some bytes of the `stream` to their places in `image`, or for a read from there.
    ///
    /// # Safety
    ///
    /// Those places must be valid memory, and the `stream` must come next in `data`.
    pub unsafe fn exchange(
        &self,
        data: &mut Data,
        mut stream: Range<usize>,
        image: Image,
    ) -> Result<()> {
        while !stream.is_empty() {
            let part = data.part(stream.clone())?;
            let (memory, mut in_memory) = part.in_memory();
            let (file, mut in_file) = self.share().part(part.stream.clone()).in_image(image);
            let len = part.stream.len();
            // SAFETY: the part lies in a buffer, and the caller vouches for the image.
            unsafe {
                match self.direction {
                    Direction::Read
                        if self.is_vast()
                            && let Some(start) = part.in_program() =>
                    {
                        Streamer::default().pack(start, file, &mut in_file, len)
                    }
                    Direction::Read => copy(memory, &mut in_memory, file, &mut in_file, len),
                    Direction::Write => copy(file, &mut in_file, memory, &mut in_memory, len),
                }
            }
            stream.start += len;
        }
        Ok(())
    }

    /// [`exchange`](Self::exchange) for a write, whose stores go past the caches.
    ///
    /// # Safety
    ///
    /// The same.
    pub unsafe fn stream_to(
        &self,
        data: &mut Data,
        mut stream: Range<usize>,
        image: Image,
        streamer: Streamer,
    ) -> Result<()> {
        while !stream.is_empty() {
            let part = data.part(stream.clone())?;
            let (memory, mut in_memory) = part.in_memory();
            for (offset, len) in self.share().part(part.stream.clone()).runs() {
                let place = image.address + (offset - image.offset) as usize;
                // SAFETY: the part lies in a buffer, and the caller vouches for the image.
                unsafe { streamer.pack(place, memory, &mut in_memory, len) };
            }
            stream.start = part.stream.end;
        }
        Ok(())
    }

    pub fn count_in(&self, report: &Report, strategy: Strategy, moved: usize) {
        let pieces = || self.share().part(0..moved).batches().map(|batch| (batch.len, batch.count));
        report.count_call((self.direction, strategy), moved, pieces);
    }
}
