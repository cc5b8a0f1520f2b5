//! Buffers as bytes, in this machine's representation or the portable one.

use transom_comm::bail;
use transom_datatype::{Buffer, external32};

use crate::buffer::Lease;
use crate::{Destination, Result, Source};

/// The data of `source`, without gaps or padding: the bytes that a message of it carries.
pub fn pack(mut source: impl Source) -> Vec<u8> {
    // SAFETY: `source` outlives this call.
    let source = source.lend(unsafe { Lease::new() });
    let mut bytes = vec![0; source.len()];
    source.pack(0, &mut bytes);
    bytes
}

/// Fills `destination` from the start of `bytes`, and returns the rest of them.
pub fn unpack(bytes: &[u8], mut destination: impl Destination) -> Result<&[u8]> {
    // SAFETY: `destination` outlives this call.
    let destination = destination.lend(unsafe { Lease::new() });
    let (data, rest) = split(bytes, destination.len())?;
    destination.unpack(0, data);
    Ok(rest)
}

/// Like [`pack`], in the external32 representation, which every MPI library reads.
pub fn pack_external32(mut source: impl Source) -> Result<Vec<u8>> {
    // SAFETY: `source` outlives this call.
    let source = source.lend(unsafe { Lease::new() });
    let mut bytes = vec![0; external_len(&source)];
    external32::encode(&source, 0, &mut bytes)?;
    Ok(bytes)
}

/// Like [`unpack`], from the external32 representation.
pub fn unpack_external32(bytes: &[u8], mut destination: impl Destination) -> Result<&[u8]> {
    // SAFETY: `destination` outlives this call.
    let destination = destination.lend(unsafe { Lease::new() });
    let (data, rest) = split(bytes, external_len(&destination))?;
    external32::decode(&destination, 0, data);
    Ok(rest)
}

fn external_len(buffer: &Buffer) -> usize {
    buffer.count() * buffer.datatype().external_size()
}

fn split(bytes: &[u8], needed: usize) -> Result<(&[u8], &[u8])> {
    match bytes.split_at_checked(needed) {
        Some(parts) => Ok(parts),
        None => {
            bail!(Truncate, "the buffer takes {needed} bytes, but only {} are left", bytes.len())
        }
    }
}
