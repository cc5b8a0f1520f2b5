//! Messages between the checks of two ranks, on a communicator that is the library's own.

use transom_datatype::Buffer;

use crate::point_to_point::start_copy;
use crate::{Communicator, Pattern, Rank, Result};

/// Sends `bytes` without waiting.
pub fn send_note(comm: &Communicator, to: Rank, bytes: &[u8]) -> Result<()> {
    // SAFETY: the bytes are only read, and have been copied when this returns.
    let buffer = unsafe { Buffer::of_bytes(bytes.as_ptr().expose_provenance(), bytes.len()) };
    start_copy(comm.outgoing(to, 0)?, &buffer).map(drop)
}

/// Waits for the next note that `from` has sent.
pub fn take_note(comm: &Communicator, from: Rank) -> Result<Vec<u8>> {
    let message = comm.claim(Pattern { source: Some(from), tag: None })?;
    let mut bytes = vec![0; message.status().bytes];
    // SAFETY: the vector outlives the wait.
    let buffer = unsafe { Buffer::of_bytes(bytes.as_mut_ptr().expose_provenance(), bytes.len()) };
    message.start_unchecked(&buffer).wait()?;
    Ok(bytes)
}
