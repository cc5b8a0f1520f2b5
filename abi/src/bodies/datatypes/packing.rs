//! Packing, in this machine's representation and in external32 (sections 5.2 and 5.3).

use transom_datatype::{Primitive, external32};

use crate::prelude::*;

/// The next `needed` bytes of a program's packed buffer. `advance` then passes them.
struct Room {
    bytes: Buffer,
    position: OutInt,
}

impl Room {
    fn new(packed: Address, size: usize, position: OutInt, needed: usize) -> Result<Room> {
        let start = usize::from_c(position.get(), "position")?;
        if start.checked_add(needed).is_none_or(|end| end > size) {
            bail!(
                Truncate,
                "{needed} bytes from position {start} do not fit in a packed buffer of {size}"
            );
        }
        if needed != 0 && !packed.is_ordinary() {
            bail!(Arg, "the packed buffer is a null pointer");
        }
        let bytes = packed.buffer_at(start as isize, needed, Primitive::Byte.into())?;
        Ok(Room { bytes, position })
    }

    fn advance(self) -> Result<()> {
        self.position.set(self.position.get() + self.bytes.len() as i64)
    }
}

pub fn mpi_pack(
    data: Buffer,
    packed: Address,
    size: usize,
    position: OutInt,
    _: Ref<Comm>,
) -> Result<()> {
    let room = Room::new(packed, size, position, data.len())?;
    room.bytes.copy_from(&data, data.len());
    room.advance()
}

pub fn mpi_unpack(
    packed: Address,
    size: usize,
    position: OutInt,
    data: Buffer,
    _: Ref<Comm>,
) -> Result<()> {
    let room = Room::new(packed, size, position, data.len())?;
    data.copy_from(&room.bytes, data.len());
    room.advance()
}

pub fn mpi_pack_size(count: usize, datatype: Datatype, _: Ref<Comm>, size: OutInt) -> Result<()> {
    size.set_or_undefined(Some(datatype.checked_len(count)?))
}

fn external_len(representation: &str, count: usize, datatype: &Datatype) -> Result<usize> {
    if representation != "external32" {
        bail!(UnsupportedDatarep, "`datarep` is {representation:?}, and must be \"external32\"");
    }
    datatype.checked_len(count)?;
    Ok(count.saturating_mul(datatype.external_size()))
}

pub fn mpi_pack_external(
    representation: String,
    data: Buffer,
    packed: Address,
    size: usize,
    position: OutInt,
) -> Result<()> {
    let needed = external_len(&representation, data.count(), data.datatype())?;
    let room = Room::new(packed, size, position, needed)?;
    external32::encode_into(&data, &room.bytes)?;
    room.advance()
}

pub fn mpi_unpack_external(
    representation: String,
    packed: Address,
    size: usize,
    position: OutInt,
    data: Buffer,
) -> Result<()> {
    let needed = external_len(&representation, data.count(), data.datatype())?;
    let room = Room::new(packed, size, position, needed)?;
    external32::decode_from(&data, &room.bytes);
    room.advance()
}

pub fn mpi_pack_external_size(
    representation: String,
    count: usize,
    datatype: Ref<Type>,
    size: OutInt,
) -> Result<()> {
    size.set(external_len(&representation, count, &datatype)?)
}
