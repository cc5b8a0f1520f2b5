//! Messages between the checks of two ranks, on a communicator that is the library's own.

use transom_datatype::Buffer;

use crate::{Communicator, Courier, Pattern, Rank, Result, Tag};

const NOTE: Tag = Tag::MAX;

/// Sends `bytes` without waiting.
pub fn send_note(comm: &Communicator, to: Rank, bytes: &[u8]) -> Result<()> {
    Courier(comm.clone()).send_copy(bytes, to, NOTE);
    Ok(())
}

/// Waits for the next note that `from` has sent.
pub fn take_note(comm: &Communicator, from: Rank) -> Result<Vec<u8>> {
    let message = comm.claim(Pattern { source: Some(from), tag: Some(NOTE) })?;
    let mut bytes = vec![0; message.status().bytes];
    // SAFETY: the vector outlives the wait.
    let buffer = unsafe { Buffer::of_bytes(bytes.as_mut_ptr().expose_provenance(), bytes.len()) };
    message.start_unchecked(&buffer).wait()?;
    Ok(bytes)
}
