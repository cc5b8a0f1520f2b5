//! Access by one rank alone.
//!
//! Each run of the file becomes one operation on the matching runs of memory. A read of small
//! pieces that lie close together is *sieved*: it reads them with the gaps and copies them out.
//! A write never is, since it would rewrite bytes that are not its own.

use std::ops::Range;

use transom_comm::Result;

use crate::data::Data;
use crate::memory::Place;
use crate::read_ahead::SHORT_READ;
use crate::report::{Counter, Phase};
use crate::storage::{BounceBuffer, Direction, Operation, Queue, Storage};
use crate::transfer::{FileTransfer, Strategy};
use crate::view::Region;

/// Reading this many bytes from the page cache costs about as much as one more system call.
const CALL_BYTES: usize = 8 << 10;
/// Memory in shorter runs than this is gathered, since the kernel walks vectors slowly.
const SHORT_MEMORY_RUN: usize = 1 << 10;
/// At least this many runs go through a ring if each waits for a device, which can work on many.
const MANY_RUNS: usize = 8;

/// Returns the bytes of the buffer that were moved.
pub(crate) fn run(storage: &Storage, transfer: &FileTransfer, strategy: Strategy) -> Result<usize> {
    let (region, buffer) = (transfer.region(), &transfer.buffer);
    let is_read = transfer.direction == Direction::Read;
    let has_gaps = region.span().end - region.span().start > region.len() as u64;
    let sieves = is_read
        && has_gaps
        && region.is_ordered()
        && transfer.hints.sieving.unwrap_or(is_worth_sieving(region.span(), region.run_count()));
    let gathers = !sieves
        && buffer.contiguous().is_none()
        && buffer.average_run() < SHORT_MEMORY_RUN.min(region.average_run());
    let waits = is_read || storage.file_system.is_weak();
    let overlaps = waits && !sieves && region.run_count() >= MANY_RUNS;
    if is_read && !region.is_empty() {
        if let Some(moved) = read_ahead(storage, transfer, strategy)? {
            return Ok(moved);
        }
        storage.refresh()?;
    }

    let mut data = Data::new(transfer, &storage.report, gathers);
    let mut queue = Queue::new(storage, transfer.direction, overlaps);
    queue.set_vast(transfer.is_vast());
    if has_gaps && !transfer.is_direct() {
        queue.allow_mapping();
    }
    let moved = match sieves {
        true => sieve(storage, transfer, &mut data, &mut queue)?,
        false => by_runs(&region, &mut data, &mut queue)?,
    };
    queue.publish()?;
    data.finish(moved, strategy)
}

fn read_ahead(
    storage: &Storage,
    transfer: &FileTransfer,
    strategy: Strategy,
) -> Result<Option<usize>> {
    let (region, span) = (transfer.region(), transfer.region().span());
    let is_short = span.end - span.start <= SHORT_READ as u64 && region.is_ordered();
    let applies = is_short && !transfer.is_atomic && transfer.hints.sieving.unwrap_or(true);
    let ahead = storage.read_ahead.as_ref().filter(|_| applies);
    let Some(mut ahead) = ahead.and_then(|it| it.try_lock().ok()) else { return Ok(None) };
    let Some((image, offset)) = ahead.image_of(storage, span) else { return Ok(None) };
    let mut data = Data::new(transfer, &storage.report, false);
    data.copy(0..region.len(), &Place::image(image, offset), None)?;
    data.finish(region.len(), strategy).map(Some)
}

/// Whether one read of all of `span` costs less than one for each of its `runs`.
pub(crate) fn is_worth_sieving(span: Range<u64>, runs: usize) -> bool {
    (span.end - span.start) as usize / CALL_BYTES < runs
}

fn by_runs(region: &Region, data: &mut Data, queue: &mut Queue) -> Result<usize> {
    let mut moved = 0;
    while moved < region.len() {
        let part = data.part(moved..region.len())?;
        let in_file = region.part(part.stream.clone());
        Operation::split(in_file.runs(), &part.buffer, part.from, |it| queue.push(it));
        queue.finish()?;
        if let Some(end) = queue.take_end_of_file(0) {
            return Ok(moved + in_file.bytes_before(end));
        }
        moved = part.stream.end;
    }
    Ok(moved)
}

fn sieve(
    storage: &Storage,
    transfer: &FileTransfer,
    data: &mut Data,
    queue: &mut Queue,
) -> Result<usize> {
    let (region, span) = (transfer.region(), transfer.region().span());
    let most = transfer.hints.independent_buffer[Direction::Read as usize];
    let room = most.min((span.end - span.start) as usize);
    let buffer = BounceBuffer::new(room)?;
    let mut moved = 0;
    while let Some(offset) = region.offset_of(moved) {
        let mut stream = moved..region.bytes_before(offset + room as u64);
        let len = (region.part(stream.clone()).span().end - offset) as usize;
        let image = buffer.for_bytes(offset, len);
        queue.push(Operation::new(offset, &image));
        queue.finish()?;
        storage.report.count(Counter::SievedBytes, len);
        let end_of_file = queue.take_end_of_file(0);
        stream.end = end_of_file.map_or(stream.end, |end| region.bytes_before(end));
        moved = stream.end;
        storage
            .report
            .time(Phase::Copy, || data.copy(stream, &Place::image(image, offset), None))?;
        if end_of_file.is_some() {
            break;
        }
    }
    Ok(moved)
}
