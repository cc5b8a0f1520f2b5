//! Reading and writing (section 14.4): each function names its kind of access and its form.

use transom_datatype::Primitive;
use transom_io::Direction::{self, Read, Write};
use transom_io::{Access, Position};

use super::collectively;
use crate::prelude::*;

/// An access whose offset may have been refused.
struct Call {
    direction: Direction,
    position: Result<Position>,
    is_collective: bool,
}

fn alone(direction: Direction, position: Result<Position>) -> Call {
    Call { direction, position, is_collective: false }
}

fn all(direction: Direction, position: Result<Position>) -> Call {
    Call { direction, position, is_collective: true }
}

const OWN: Result<Position> = Ok(Position::Individual);
const SHARED: Result<Position> = Ok(Position::Shared);

fn at(offset: i64) -> Result<Position> {
    u64::from_c(offset, "offset").map(Position::At)
}

impl Call {
    fn check(self, file: Ref<File>, data: Data) -> Result<(Access, Buffer)> {
        let Call { direction, position, is_collective } = self;
        let checked = position.and_then(|position| {
            Ok((Access { direction, position, is_collective }, data.buffer()?))
        });
        if is_collective { collectively(file, checked) } else { checked }
    }

    fn run(self, file: Ref<File>, data: Data, status: Statuses) -> Result<()> {
        let (access, buffer) = self.check(file, data)?;
        let moved = file.transfer(access, buffer.clone());
        let is_padded = |moved| moved < buffer.len() && is_padded(access, &buffer);
        report(
            moved.map(|moved| if is_padded(moved) { pad(&buffer, moved) } else { moved }),
            status,
        )
    }

    fn start(self, file: Ref<File>, data: Data, request: Out<Request>) -> Result<()> {
        let (access, buffer) = self.check(file, data)?;
        request.set_started(file.start(access, buffer)?, file.handle())
    }

    fn begin(self, file: Ref<File>, data: Data) -> Result<()> {
        let (access, buffer) = self.check(file, data)?;
        Ok(file.begin(access, buffer)?)
    }

    fn end(self, file: Ref<File>, status: Statuses) -> Result<()> {
        let Call { direction, position, is_collective } = self;
        report(file.end(Access { direction, position: position?, is_collective }), status)
    }
}

fn report(moved: transom_comm::Result<usize>, status: Statuses) -> Result<()> {
    status.set(CStatus::of_bytes(*moved.as_ref().unwrap_or(&0)));
    Ok(moved.map(drop)?)
}

/// After a short read HDF5 clears the missing bytes as if they were the end of one block at the
/// buffer's address. For any other buffer that would wipe good data or foreign memory. So its
/// own reads, blocking ones of scattered `MPI_BYTE` at an offset, are never short.
fn is_padded(access: Access, buffer: &Buffer) -> bool {
    matches!(access, Access { direction: Read, position: Position::At(_), .. })
        && buffer.run() != Some(buffer.origin())
        && buffer.datatype().sole_primitive() == Some(Primitive::Byte)
        && super::hdf5::is_calling()
}

/// Fills what was not read with zeros, and returns the buffer's whole length.
fn pad(buffer: &Buffer, moved: usize) -> usize {
    static ZEROS: [u8; 4096] = [0; 4096];
    for at in (moved..buffer.len()).step_by(ZEROS.len()) {
        buffer.unpack(at, &ZEROS[..ZEROS.len().min(buffer.len() - at)]);
    }
    buffer.len()
}

pub fn mpi_file_read(file: Ref<File>, data: Data, out: Statuses) -> Result<()> {
    alone(Read, OWN).run(file, data, out)
}

pub fn mpi_file_iread(file: Ref<File>, data: Data, out: Out<Request>) -> Result<()> {
    alone(Read, OWN).start(file, data, out)
}

pub fn mpi_file_read_at(file: Ref<File>, offset: i64, data: Data, out: Statuses) -> Result<()> {
    alone(Read, at(offset)).run(file, data, out)
}

pub fn mpi_file_iread_at(
    file: Ref<File>,
    offset: i64,
    data: Data,
    out: Out<Request>,
) -> Result<()> {
    alone(Read, at(offset)).start(file, data, out)
}

pub fn mpi_file_read_shared(file: Ref<File>, data: Data, out: Statuses) -> Result<()> {
    alone(Read, SHARED).run(file, data, out)
}

pub fn mpi_file_iread_shared(file: Ref<File>, data: Data, out: Out<Request>) -> Result<()> {
    alone(Read, SHARED).start(file, data, out)
}

pub fn mpi_file_read_all(file: Ref<File>, data: Data, out: Statuses) -> Result<()> {
    all(Read, OWN).run(file, data, out)
}

pub fn mpi_file_iread_all(file: Ref<File>, data: Data, out: Out<Request>) -> Result<()> {
    all(Read, OWN).start(file, data, out)
}

pub fn mpi_file_read_all_begin(file: Ref<File>, data: Data) -> Result<()> {
    all(Read, OWN).begin(file, data)
}

pub fn mpi_file_read_all_end(file: Ref<File>, _: Address, out: Statuses) -> Result<()> {
    all(Read, OWN).end(file, out)
}

pub fn mpi_file_read_at_all(file: Ref<File>, offset: i64, data: Data, out: Statuses) -> Result<()> {
    all(Read, at(offset)).run(file, data, out)
}

pub fn mpi_file_iread_at_all(
    file: Ref<File>,
    offset: i64,
    data: Data,
    out: Out<Request>,
) -> Result<()> {
    all(Read, at(offset)).start(file, data, out)
}

pub fn mpi_file_read_at_all_begin(file: Ref<File>, offset: i64, data: Data) -> Result<()> {
    all(Read, at(offset)).begin(file, data)
}

pub fn mpi_file_read_at_all_end(file: Ref<File>, _: Address, out: Statuses) -> Result<()> {
    all(Read, at(0)).end(file, out)
}

pub fn mpi_file_read_ordered(file: Ref<File>, data: Data, out: Statuses) -> Result<()> {
    all(Read, SHARED).run(file, data, out)
}

pub fn mpi_file_read_ordered_begin(file: Ref<File>, data: Data) -> Result<()> {
    all(Read, SHARED).begin(file, data)
}

pub fn mpi_file_read_ordered_end(file: Ref<File>, _: Address, out: Statuses) -> Result<()> {
    all(Read, SHARED).end(file, out)
}

pub fn mpi_file_write(file: Ref<File>, data: Data, out: Statuses) -> Result<()> {
    alone(Write, OWN).run(file, data, out)
}

pub fn mpi_file_iwrite(file: Ref<File>, data: Data, out: Out<Request>) -> Result<()> {
    alone(Write, OWN).start(file, data, out)
}

pub fn mpi_file_write_at(file: Ref<File>, offset: i64, data: Data, out: Statuses) -> Result<()> {
    alone(Write, at(offset)).run(file, data, out)
}

pub fn mpi_file_iwrite_at(
    file: Ref<File>,
    offset: i64,
    data: Data,
    out: Out<Request>,
) -> Result<()> {
    alone(Write, at(offset)).start(file, data, out)
}

pub fn mpi_file_write_shared(file: Ref<File>, data: Data, out: Statuses) -> Result<()> {
    alone(Write, SHARED).run(file, data, out)
}

pub fn mpi_file_iwrite_shared(file: Ref<File>, data: Data, out: Out<Request>) -> Result<()> {
    alone(Write, SHARED).start(file, data, out)
}

pub fn mpi_file_write_all(file: Ref<File>, data: Data, out: Statuses) -> Result<()> {
    all(Write, OWN).run(file, data, out)
}

pub fn mpi_file_iwrite_all(file: Ref<File>, data: Data, out: Out<Request>) -> Result<()> {
    all(Write, OWN).start(file, data, out)
}

pub fn mpi_file_write_all_begin(file: Ref<File>, data: Data) -> Result<()> {
    all(Write, OWN).begin(file, data)
}

pub fn mpi_file_write_all_end(file: Ref<File>, _: Address, out: Statuses) -> Result<()> {
    all(Write, OWN).end(file, out)
}

pub fn mpi_file_write_at_all(
    file: Ref<File>,
    offset: i64,
    data: Data,
    out: Statuses,
) -> Result<()> {
    all(Write, at(offset)).run(file, data, out)
}

pub fn mpi_file_iwrite_at_all(
    file: Ref<File>,
    offset: i64,
    data: Data,
    out: Out<Request>,
) -> Result<()> {
    all(Write, at(offset)).start(file, data, out)
}

pub fn mpi_file_write_at_all_begin(file: Ref<File>, offset: i64, data: Data) -> Result<()> {
    all(Write, at(offset)).begin(file, data)
}

pub fn mpi_file_write_at_all_end(file: Ref<File>, _: Address, out: Statuses) -> Result<()> {
    all(Write, at(0)).end(file, out)
}

pub fn mpi_file_write_ordered(file: Ref<File>, data: Data, out: Statuses) -> Result<()> {
    all(Write, SHARED).run(file, data, out)
}

pub fn mpi_file_write_ordered_begin(file: Ref<File>, data: Data) -> Result<()> {
    all(Write, SHARED).begin(file, data)
}

pub fn mpi_file_write_ordered_end(file: Ref<File>, _: Address, out: Statuses) -> Result<()> {
    all(Write, SHARED).end(file, out)
}
