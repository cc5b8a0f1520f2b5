//! The program's buffer as the stream of bytes that the file holds.
//!
//! In the native representation that is the buffer itself. Otherwise the stream passes through
//! one chunk of bounded size, so it must be visited in order, as every access does.

use std::ops::Range;

use transom_comm::{Result, bail};
use transom_datatype::{Buffer, Cursor};

use crate::report::{Phase, Report};
use crate::storage::Direction;
use crate::transfer::Transfer;

pub(crate) struct Data<'a> {
    transfer: &'a Transfer,
    report: &'a Report,
    chunk: Option<Chunk>,
}

#[derive(Default)]
struct Chunk {
    bytes: Vec<u8>,
    /// The bytes of the stream that it stands for.
    stream: Range<usize>,
    /// The packed bytes of the buffer that come before it.
    native_start: usize,
    native_len: usize,
}

/// Some consecutive bytes of the stream. It is valid until its [`Data`] is next used.
pub(crate) struct Part {
    pub stream: Range<usize>,
    buffer: Buffer,
    from: usize,
    is_chunk: bool,
}

impl Part {
    /// A base address and a cursor that name its bytes in memory.
    pub fn in_memory(&self) -> (usize, Cursor<'_>) {
        (self.buffer.address(), self.buffer.cursor_at(self.from))
    }

    /// Its address, if it is one run of the program's own buffer.
    pub fn in_program(&self) -> Option<usize> {
        self.buffer.contiguous().filter(|_| !self.is_chunk).map(|start| start + self.from)
    }

    /// The address and length of each run.
    pub fn runs(&self) -> impl Iterator<Item = (usize, usize)> {
        let whole = self.buffer.contiguous().map(|start| (start + self.from, self.stream.len()));
        let runs =
            whole.is_none().then(|| self.buffer.runs(self.from..self.from + self.stream.len()));
        whole.into_iter().chain(runs.into_iter().flatten())
    }
}

impl<'a> Data<'a> {
    /// With `gathers`, even native data goes through the chunk, so that every part is one run.
    pub fn new(transfer: &'a Transfer, report: &'a Report, gathers: bool) -> Data<'a> {
        let has_chunk = gathers || !transfer.view.representation().is_native();
        Data { transfer, report, chunk: has_chunk.then(Chunk::default) }
    }

    /// At least the first byte of `stream`, all bytes before which have been dealt with.
    pub fn part(&mut self, stream: Range<usize>) -> Result<Part> {
        let Some(chunk) = &mut self.chunk else {
            let buffer = self.transfer.buffer.clone();
            return Ok(Part { from: stream.start, stream, buffer, is_chunk: false });
        };
        if stream.start == chunk.stream.end {
            self.report.time(Phase::Copy, || chunk.advance(self.transfer))?;
        }
        let address = chunk.bytes.as_mut_ptr().expose_provenance();
        // SAFETY: the chunk stays in place and unborrowed until `self` is next used.
        let buffer = unsafe { Buffer::of_bytes(address, chunk.stream.len()) };
        let from = stream.start - chunk.stream.start;
        Ok(Part {
            stream: stream.start..stream.end.min(chunk.stream.end),
            buffer,
            from,
            is_chunk: true,
        })
    }

    /// Ends an access that moved `moved` bytes of the stream. Returns the bytes of the buffer.
    pub fn finish(self, moved: usize) -> Result<usize> {
        let Some(mut chunk) = self.chunk else { return Ok(moved) };
        self.report
            .time(Phase::Copy, || chunk.settle(self.transfer, moved - chunk.stream.start))?;
        Ok(chunk.native_start)
    }
}

impl Chunk {
    /// Accounts for the first `valid` bytes, which a read now hands to the program.
    fn settle(&mut self, transfer: &Transfer, valid: usize) -> Result<()> {
        let (representation, buffer) = (transfer.view.representation(), &transfer.buffer);
        let (start, mut stored) = (self.native_start, valid);
        if valid < self.stream.len() {
            let whole = representation.measure(buffer, start, valid)?;
            (self.native_len, stored) = (whole.native, whole.stored);
        }
        self.native_start += self.native_len;
        if transfer.direction == Direction::Read && stored > 0 {
            representation.decode(buffer, start..self.native_start, &mut self.bytes[..stored])?;
        }
        Ok(())
    }

    fn advance(&mut self, transfer: &Transfer) -> Result<()> {
        self.settle(transfer, self.stream.len())?;
        let (representation, buffer) = (transfer.view.representation(), &transfer.buffer);
        let mut room = transfer.hints.independent_buffer(transfer.direction);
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
        self.bytes.resize(stretch.stored, 0);
        if transfer.direction == Direction::Write {
            let native = self.native_start..self.native_start + stretch.native;
            representation.encode(buffer, native, &mut self.bytes)?;
        }
        Ok(())
    }
}
