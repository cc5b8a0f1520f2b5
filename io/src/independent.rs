//! Access by one rank alone.
//!
//! Each run of the file becomes one operation on the matching runs of memory. A read of small
//! pieces that lie close together is *sieved*: it reads them with the gaps and copies them out.
//! A write never is, since it would rewrite bytes that are not its own.

use transom_comm::Result;

use crate::data::{Data, Part};
use crate::hints::Switch;
use crate::report::{Phase, Route, Strategy};
use crate::storage::{Direction, Landing, Operation, Queue, Storage};
use crate::transfer::Transfer;
use crate::view::{Image, Share};

/// Reading this many bytes from the page cache costs about as much as one more system call.
pub(crate) const CALL_BYTES: usize = 8 << 10;
/// Memory in shorter runs than this is gathered, since the kernel walks vectors slowly.
const SHORT_MEMORY_RUN: usize = 1 << 10;
/// Reads of at least this many runs go through a ring, which lets the device work on many.
const MANY_RUNS: usize = 8;

/// Returns the bytes of the buffer that were moved.
pub(crate) fn run(storage: &Storage, transfer: &Transfer, strategy: Strategy) -> Result<usize> {
    let (share, buffer) = (transfer.share(), &transfer.buffer);
    let is_read = transfer.direction == Direction::Read;
    let has_gaps = share.span().end - share.span().start > share.len() as u64;
    let sieves = is_read
        && has_gaps
        && share.is_ordered()
        && transfer.hints.sieving.unwrap_or_else(|| is_worth_sieving(&share));
    let gathers = !sieves
        && buffer.contiguous().is_none()
        && buffer.average_run() < SHORT_MEMORY_RUN.min(share.average_run());
    let overlaps = is_read && !sieves && share.len() / share.average_run() >= MANY_RUNS;

    let mut data = Data::new(transfer, &storage.report, gathers);
    let mut queue = Queue::new(storage, transfer.direction, overlaps);
    queue.set_vast(transfer.is_vast());
    if has_gaps && transfer.hints.collective.direct(Direction::Write) != Switch::ON {
        queue.allow_mapping();
    }
    let moved = match sieves {
        true => sieve(storage, transfer, &mut data, &mut queue)?,
        false => by_runs(&share, &mut data, &mut queue)?,
    };
    transfer.count_in(&storage.report, strategy, moved);
    data.finish(moved)
}

fn is_worth_sieving(share: &Share) -> bool {
    let span = share.span();
    (span.end - span.start) as usize / CALL_BYTES < share.len() / share.average_run()
}

fn by_runs(share: &Share, data: &mut Data, queue: &mut Queue) -> Result<usize> {
    let mut moved = 0;
    while moved < share.len() {
        let part = data.part(moved..share.len())?;
        let in_file = share.part(part.stream.clone());
        push_runs(&in_file, &part, queue);
        queue.finish()?;
        if let Some(end) = queue.take_end_of_file(0) {
            return Ok(moved + in_file.bytes_before(end));
        }
        moved = part.stream.end;
    }
    Ok(moved)
}

/// The caller must finish the queue while `part` is valid.
fn push_runs(in_file: &Share, part: &Part, queue: &mut Queue) {
    let mut in_memory = part.runs();
    let (mut address, mut available) = (0, 0);
    let mut open: Option<Operation> = None;
    for (mut offset, mut left) in in_file.runs() {
        while left > 0 {
            if available == 0 {
                (address, available) = in_memory.next().expect("both sides have the same length");
            }
            let len = left.min(available);
            // SAFETY: these bytes are in the part.
            unsafe {
                if !open.as_mut().is_some_and(|open| open.extend(offset, address, len))
                    && let Some(full) = open.replace(Operation::new(offset, address, len))
                {
                    queue.push(full);
                }
            }
            (offset, left) = (offset + len as u64, left - len);
            (address, available) = (address + len, available - len);
        }
    }
    open.into_iter().for_each(|last| queue.push(last));
}

fn sieve(
    storage: &Storage,
    transfer: &Transfer,
    data: &mut Data,
    queue: &mut Queue,
) -> Result<usize> {
    let (share, span) = (transfer.share(), transfer.share().span());
    let room =
        transfer.hints.independent_buffer(Direction::Read).min((span.end - span.start) as usize);
    let landing = Landing::new(room)?;
    let mut moved = 0;
    while let Some(offset) = share.offset_of(moved) {
        let mut stream = moved..share.bytes_before(offset + room as u64);
        let len = (share.part(stream.clone()).span().end - offset) as usize;
        let image = Image { address: landing.address_for(offset), offset };
        // SAFETY: `len` is at most `room`, and the queue is finished at once.
        queue.push(unsafe { Operation::new(offset, image.address, len) });
        queue.finish()?;
        storage.report.count(Route::SievedBytes, len);
        let end_of_file = queue.take_end_of_file(0);
        stream.end = end_of_file.map_or(stream.end, |end| share.bytes_before(end));
        moved = stream.end;
        // SAFETY: these bytes of the stream lie within the `len` that the image holds.
        storage.report.time(Phase::Copy, || unsafe { transfer.exchange(data, stream, image) })?;
        if end_of_file.is_some() {
            break;
        }
    }
    Ok(moved)
}
