//! Buffers in a GPU's memory, which the processor cannot touch.
//!
//! Each step of a cursor becomes one box for a [`Stream`]. Long data for the host passes through
//! the stream's two trays, so that the GPU moves one chunk while the processor has the other.

use std::ops::Range;

use transom_gpu::{Allocation, CHUNK, Device, Lattice, Stream};

use crate::error::Result;
use crate::layout::Step;
use crate::{Batch, Buffer, Cursor, Grid, TypeError, move_run};

/// The GPU that has the data of `buffer`, or `None` if the host has it.
pub(crate) fn device_of(buffer: &Buffer) -> Result<Option<Device>> {
    if buffer.is_empty() {
        return Ok(None);
    }
    let (base, span) = (buffer.origin(), buffer.datatype().span(buffer.count())?);
    let [first, last] = [span.start, span.end - 1].map(|offset| base.wrapping_add_signed(offset));
    match (Allocation::at(first)?, buffer.run()) {
        (Some(allocation), _) if allocation.bytes.contains(&last) => Ok(Some(allocation.device)),
        (Some(Allocation { bytes, .. }), Some(_)) => {
            Err(TypeError::BeyondAllocation { len: buffer.len(), room: bytes.end - first })
        }
        (None, Some(_)) => Ok(None),
        // Only absolute addresses can name a GPU's memory between two places of the host's.
        (None, None) if base != 0 && Allocation::at(last)?.is_none() => Ok(None),
        (known, None) => device_of_runs(buffer, known),
    }
}

/// The first run lies in the `known` allocation.
fn device_of_runs(buffer: &Buffer, mut known: Option<Allocation>) -> Result<Option<Device>> {
    const PAGE: usize = 4096;
    let (device, mut host_page) = (known.as_ref().map(|it| it.device), None);
    for (offset, len) in buffer.datatype().layout().runs(0..buffer.len()) {
        let first = buffer.origin().wrapping_add_signed(offset);
        for address in [first, first + len - 1] {
            let is_known = known.as_ref().is_some_and(|it| it.bytes.contains(&address));
            if !is_known && host_page.replace(address / PAGE) != Some(address / PAGE) {
                known = Allocation::at(address)?;
                if known.as_ref().map(|it| it.device) != device {
                    return Err(TypeError::MixedMemory);
                }
            }
        }
    }
    Ok(device)
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Gather,
    Scatter,
}

/// Queues the copy between the `bytes` of `buffer` and consecutive addresses from `packed` on.
///
/// # Safety
/// Those are the device's or a tray, and both ends stay valid until the stream has been waited for.
unsafe fn queue(
    stream: &mut Stream,
    way: Way,
    buffer: &Buffer,
    bytes: Range<usize>,
    mut packed: usize,
) {
    let (mut cursor, end): (Cursor, _) = (buffer.cursor_at(bytes.start), packed + bytes.len());
    let mut copy = |row: Batch, (rows, pitch), packed, packed_stride: usize| {
        let address = buffer.origin().wrapping_add_signed(row.offset);
        let spread = Lattice { address, stride: row.stride, pitch };
        let packed = Lattice {
            address: packed,
            stride: packed_stride as isize,
            pitch: row.bytes() as isize,
        };
        let (to, from) = if way == Way::Gather { (packed, spread) } else { (spread, packed) };
        // SAFETY: the caller's promise, and a step lies within the `bytes`.
        unsafe { stream.copy_box(to, from, [row.len, row.count, rows]) };
        row.bytes() * rows
    };
    while packed < end {
        packed += match cursor.next_step(end - packed) {
            Step::Batch(row) => copy(row, (1, 0), packed, row.len),
            Step::Grid(Grid { row, rows, pitch }) => copy(row, (rows, pitch), packed, row.len),
            Step::Table { offset, runs, size, rows, pitch } => {
                for run in runs {
                    let (offset, len) = (offset.wrapping_add(run.piece.offset), run.piece.size);
                    let column = Batch { offset, len, stride: pitch, count: rows };
                    copy(column, (1, 0), packed + run.before - runs[0].before, size);
                }
                size * rows
            }
        };
    }
    stream.submit();
}

/// Packs some of a GPU's buffer in order, and fetches the next chunk meanwhile.
pub struct Outflow {
    stream: Stream,
    buffer: Buffer,
    /// The packed offsets in the tray of this `turn`. The other is being filled with what follows.
    ready: Range<usize>,
    turn: bool,
    end: usize,
}

impl Outflow {
    /// `None` if the `bytes` are the host's or too few to gain, or if pinned memory is short.
    #[inline]
    pub fn of(buffer: &Buffer, bytes: Range<usize>) -> Option<Box<Outflow>> {
        let stream = buffer.device().filter(|_| bytes.len() > CHUNK / 8)?.spare_stream()?;
        Some(Outflow::new(stream, buffer, bytes).into())
    }

    fn new(stream: Stream, buffer: &Buffer, Range { start, end }: Range<usize>) -> Outflow {
        buffer.assert_holds(start, end - start);
        let mut flow =
            Outflow { stream, buffer: buffer.clone(), ready: start..start, turn: false, end };
        flow.fetch();
        flow
    }

    fn coming(&self) -> Range<usize> {
        self.ready.end..self.end.min(self.ready.end + CHUNK)
    }

    fn fetch(&mut self) {
        let (coming, tray) = (self.coming(), self.stream.tray(!self.turn));
        // SAFETY: the tray holds a chunk, and the buffer is in use until the stream is dropped.
        unsafe { queue(&mut self.stream, Way::Gather, &self.buffer, coming, tray) }
    }

    /// [`Buffer::pack`], from where the last call has ended.
    pub fn pack(&mut self, from: usize, into: &mut [u8]) {
        // SAFETY: the bytes are the slice's.
        unsafe { self.pack_to(from..from + into.len(), into.as_mut_ptr().expose_provenance()) }
    }

    /// # Safety
    /// As many bytes are writable at `to`.
    unsafe fn pack_to(&mut self, mut bytes: Range<usize>, mut to: usize) {
        assert!(
            (self.ready.start..=self.ready.end).contains(&bytes.start) && bytes.end <= self.end
        );
        while !bytes.is_empty() {
            if bytes.start == self.ready.end {
                self.stream.wait();
                (self.ready, self.turn) = (self.coming(), !self.turn);
                self.fetch();
            }
            let len = bytes.end.min(self.ready.end) - bytes.start;
            // SAFETY: the caller's promise, and the tray has these bytes.
            unsafe {
                move_run(to, self.stream.tray(self.turn) + bytes.start - self.ready.start, len)
            };
            (bytes.start, to) = (bytes.start + len, to + len);
        }
    }
}

/// Unpacks into a GPU's buffer in order, a chunk behind. All has arrived once it is dropped.
pub struct Inflow {
    stream: Stream,
    buffer: Buffer,
    /// The packed offsets in the tray of this `turn`.
    filled: Range<usize>,
    turn: bool,
}

impl Inflow {
    /// For the first `len` bytes, and `None` as for an [`Outflow`].
    #[inline]
    pub fn of(buffer: &Buffer, len: usize) -> Option<Box<Inflow>> {
        let stream = buffer.device().filter(|_| len > CHUNK / 8)?.spare_stream()?;
        Some(Inflow::new(stream, buffer, 0).into())
    }

    fn new(stream: Stream, buffer: &Buffer, at: usize) -> Inflow {
        Inflow { stream, buffer: buffer.clone(), filled: at..at, turn: false }
    }

    /// Stores the next bytes.
    pub fn unpack(&mut self, bytes: &[u8]) {
        // SAFETY: the bytes are the slice's.
        unsafe { self.unpack_from(bytes.as_ptr().expose_provenance(), bytes.len()) }
    }

    /// # Safety
    /// `bytes` are readable at `from`.
    unsafe fn unpack_from(&mut self, mut from: usize, mut bytes: usize) {
        self.buffer.assert_holds(self.filled.end, bytes);
        while bytes > 0 {
            let len = bytes.min(CHUNK - self.filled.len());
            // SAFETY: the caller's promise, and the tray has this much room.
            unsafe { move_run(self.stream.tray(self.turn) + self.filled.len(), from, len) };
            (self.filled.end, from, bytes) = (self.filled.end + len, from + len, bytes - len);
            if self.filled.len() == CHUNK {
                self.deliver();
            }
        }
    }

    fn deliver(&mut self) {
        // That frees the other tray.
        self.stream.wait();
        let (filled, tray) = (self.filled.clone(), self.stream.tray(self.turn));
        // SAFETY: the tray has these bytes, and the buffer is in use until the stream is dropped.
        unsafe { queue(&mut self.stream, Way::Scatter, &self.buffer, filled, tray) };
        (self.filled.start, self.turn) = (self.filled.end, !self.turn);
    }
}

impl Drop for Inflow {
    fn drop(&mut self) {
        self.deliver();
    }
}

/// [`Buffer::pack_to`]. The driver has its own pipeline for one run.
///
/// # Safety
/// The same.
#[cold]
pub(crate) unsafe fn pack(device: Device, buffer: &Buffer, bytes: Range<usize>, to: usize) {
    // SAFETY: the caller's promise, and dropping the stream waits.
    unsafe {
        match buffer.run() {
            _ if bytes.is_empty() => {}
            Some(start) => device.stream().copy_run(to, start + bytes.start, bytes.len()),
            None => Outflow::new(device.stream(), buffer, bytes.clone()).pack_to(bytes, to),
        }
    }
}

/// [`Buffer::unpack_from`].
///
/// # Safety
/// The same.
#[cold]
pub(crate) unsafe fn unpack(device: Device, buffer: &Buffer, bytes: Range<usize>, from: usize) {
    // SAFETY: the caller's promise, and dropping the stream waits.
    unsafe {
        match buffer.run() {
            _ if bytes.is_empty() => {}
            Some(start) => device.stream().copy_run(start + bytes.start, from, bytes.len()),
            None => {
                Inflow::new(device.stream(), buffer, bytes.start).unpack_from(from, bytes.len())
            }
        }
    }
}

/// [`Buffer::copy_range`], where either is a GPU's.
///
/// # Safety
/// Each range lies in its buffer.
#[cold]
pub(crate) unsafe fn copy(to: &Buffer, at: usize, source: &Buffer, from: usize, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match (to.contiguous(), source.contiguous(), to.device()) {
            (Some(start), ..) => source.pack_to(from, start + at, bytes),
            (_, Some(start), _) => to.unpack_from(at, start + from, bytes),
            (.., Some(device)) if source.device() == Some(device) && bytes > 0 => {
                copy_within(&mut device.stream(), (to, at), (source, from), bytes)
            }
            _ => in_chunks(bytes, 1, |done, chunk| {
                source.pack(from + done, chunk);
                to.unpack(at + done, chunk);
            }),
        }
    }
}

/// # Safety
/// As for [`copy`], and both are the stream's device's.
unsafe fn copy_within(
    stream: &mut Stream,
    (to, at): (&Buffer, usize),
    (source, from): (&Buffer, usize),
    bytes: usize,
) {
    // SAFETY: the caller's promise, and the scratch holds a chunk.
    unsafe {
        match (to.run(), source.run()) {
            (Some(start), _) => queue(stream, Way::Gather, source, from..from + bytes, start + at),
            (_, Some(start)) => queue(stream, Way::Scatter, to, at..at + bytes, start + from),
            (None, None) => {
                let scratch = stream.scratch();
                for done in (0..bytes).step_by(CHUNK) {
                    let end = bytes.min(done + CHUNK);
                    queue(stream, Way::Gather, source, from + done..from + end, scratch);
                    queue(stream, Way::Scatter, to, at + done..at + end, scratch);
                }
            }
        }
    }
}

/// Calls `work` with room in the host's memory for each chunk of whole `unit`s, and the bytes before it.
pub(crate) fn in_chunks(bytes: usize, unit: usize, mut work: impl FnMut(usize, &mut [u8])) {
    let step = CHUNK - CHUNK % unit;
    let mut room = vec![0; bytes.min(step)];
    (0..bytes).step_by(step).for_each(|done| work(done, &mut room[..step.min(bytes - done)]));
}
