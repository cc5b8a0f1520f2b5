//! Attaching, flushing and detaching the buffers of buffered sends (section 3.6).

use crate::prelude::*;

pub fn mpi_buffer_attach(address: Address, size: i64) -> Result<()> {
    SendBuffer::of_process().attach(address.get(), size)
}

pub fn mpi_attach_buffer<K: HasSendBuffer>(
    owner: Ref<K>,
    address: Address,
    size: i64,
) -> Result<()> {
    owner.send_buffer().attach(address.get(), size)
}

pub fn mpi_buffer_detach(address: OutPointer, size: OutInt) -> Result<()> {
    detach(SendBuffer::of_process(), address, size)
}

pub fn mpi_detach_buffer<K: HasSendBuffer>(
    owner: Ref<K>,
    address: OutPointer,
    size: OutInt,
) -> Result<()> {
    detach(owner.send_buffer(), address, size)
}

fn detach(buffer: &SendBuffer, address: OutPointer, size: OutInt) -> Result<()> {
    let (attached_address, attached_size) = buffer.detach()?;
    address.set(attached_address);
    size.set_or_undefined(Some(attached_size))
}

pub fn mpi_buffer_flush() -> Result<()> {
    Ok(SendBuffer::of_process().flush().wait().map(drop)?)
}

pub fn mpi_flush_buffer<K: HasSendBuffer>(owner: Ref<K>) -> Result<()> {
    Ok(owner.send_buffer().flush().wait().map(drop)?)
}

pub fn mpi_buffer_iflush(request: Out<Request>) -> Result<()> {
    request.set_started(SendBuffer::of_process().flush(), Blame::Process)
}

pub fn mpi_iflush_buffer<K: HasSendBuffer>(owner: Ref<K>, request: Out<Request>) -> Result<()>
where
    Blame: From<Handle<K>>,
{
    request.set_started(owner.send_buffer().flush(), owner.handle())
}
