//! The program's buffer as the stream of bytes that the file holds.
//!
//! In the native representation and the host's memory that is the buffer itself.
//! Otherwise the stream passes through
//! one chunk of bounded size, so it must be visited in order, as every access does.

use std::ops::Range;

use transom_comm::{Result, bail};
use transom_datatype::{Buffer, Streamer};

use crate::memory::{Bytes, Place, zeroes};
use crate::report::{Phase, Report};
use crate::storage::Direction;
use crate::transfer::{FileTransfer, Strategy};

pub(crate) struct Data<'a> {
    transfer: &'a FileTransfer,
    report: &'a Report,
    chunk: Option<Chunk>,
}

#[derive(Default)]
struct Chunk {
    bytes: Bytes,
    /// The bytes of the stream that it stands for.
    stream: Range<usize>,
    /// The packed bytes of the buffer that come before it.
    native_start: usize,
    native_len: usize,
}

/// Some consecutive bytes of the stream. It is valid until its [`Data`] is next used.
pub(crate) struct Part {
    pub stream: Range<usize>,
    pub buffer: Buffer,
    /// The position of its first byte in the buffer.
    pub from: usize,
}

impl<'a> Data<'a> {
    /// With `gathers`, even native data goes through the chunk, so that every part is one run.
    pub fn new(transfer: &'a FileTransfer, report: &'a Report, gathers: bool) -> Data<'a> {
        let gathers = gathers || transfer.buffer.device().is_some();
        let has_chunk = gathers || !transfer.view.representation().is_native();
        Data { transfer, report, chunk: has_chunk.then(Chunk::default) }
    }

    /// At least the first byte of `stream`, all bytes before which have been dealt with.
    pub fn part(&mut self, stream: Range<usize>) -> Result<Part> {
        let Some(chunk) = &mut self.chunk else {
            let buffer = self.transfer.buffer.clone();
            return Ok(Part { from: stream.start, stream, buffer });
        };
        if stream.start == chunk.stream.end {
            self.report.time(Phase::Copy, || chunk.advance(self.transfer))?;
        }
        let (from, end) = (stream.start - chunk.stream.start, stream.end.min(chunk.stream.end));
        Ok(Part { stream: stream.start..end, buffer: chunk.bytes.buffer(), from })
    }

    /// Copies the next bytes of the `stream` to `place`, or for a read from there.
    pub fn copy(
        &mut self,
        mut stream: Range<usize>,
        place: &Place,
        streamer: Option<Streamer>,
    ) -> Result<()> {
        let is_read = self.transfer.direction == Direction::Read;
        let is_vast_read = is_read && self.transfer.is_vast() && self.chunk.is_none();
        let streamer = streamer.or_else(|| is_vast_read.then(Streamer::default));
        while !stream.is_empty() {
            let part = self.part(stream.clone())?;
            stream.start = part.stream.end;
            let region = self.transfer.region().part(part.stream);
            let copy = if is_read { Place::load } else { Place::store };
            copy(place, &region, &part.buffer, part.from, streamer.as_ref());
        }
        Ok(())
    }

    /// Ends an access that moved `moved` bytes of the stream. Returns the bytes of the buffer.
    pub fn finish(self, moved: usize, strategy: Strategy) -> Result<usize> {
        self.report.count_call(self.transfer, strategy, moved);
        let Some(mut chunk) = self.chunk else { return Ok(moved) };
        self.report
            .time(Phase::Copy, || chunk.settle(self.transfer, moved - chunk.stream.start))?;
        Ok(chunk.native_start)
    }
}

impl Chunk {
    /// Accounts for the first `valid` bytes, which a read now hands to the program.
    fn settle(&mut self, transfer: &FileTransfer, valid: usize) -> Result<()> {
        let (representation, buffer) = (transfer.view.representation(), &transfer.buffer);
        let (start, mut stored) = (self.native_start, valid);
        if valid < self.stream.len() {
            let whole = representation.measure(buffer, start, valid)?;
            (self.native_len, stored) = (whole.native, whole.stored);
        }
        self.native_start += self.native_len;
        if transfer.direction == Direction::Read && stored > 0 {
            representation.decode(buffer, start..self.native_start, &mut self.bytes.0[..stored])?;
        }
        Ok(())
    }

    fn advance(&mut self, transfer: &FileTransfer) -> Result<()> {
        self.settle(transfer, self.stream.len())?;
        let (representation, buffer) = (transfer.view.representation(), &transfer.buffer);
        let mut room = transfer.hints.independent_buffer[transfer.direction as usize];
        let stretch = loop {
            match representation.measure(buffer, self.native_start, room)? {
                stretch if stretch.stored > 0 => break stretch,
                _ if self.native_start == buffer.len() => {
                    bail!(Conversion, "the sizes of {:?} have changed", representation.name())
                }
                _ => room *= 2,
            }
        };
        self.stream = self.stream.end..self.stream.end + stretch.stored;
        self.native_len = stretch.native;
        if self.bytes.0.len() < stretch.stored {
            self.bytes.0 = zeroes(stretch.stored)?;
        }
        if transfer.direction == Direction::Write {
            let native = self.native_start..self.native_start + stretch.native;
            representation.encode(buffer, native, &mut self.bytes.0[..stretch.stored])?;
        }
        Ok(())
    }
}
