//! Files (chapter 14): opening, properties, views and pointers.

pub mod access;
mod hdf5;
pub mod representations;

use std::path::PathBuf;

use transom_io::{Mode, Whence};

use crate::errors::raise;
use crate::prelude::*;

const MODES: [(Constant, Mode); 9] = [
    (mpi::MODE_CREATE, Mode::CREATE),
    (mpi::MODE_RDONLY, Mode::READ_ONLY),
    (mpi::MODE_WRONLY, Mode::WRITE_ONLY),
    (mpi::MODE_RDWR, Mode::READ_WRITE),
    (mpi::MODE_DELETE_ON_CLOSE, Mode::DELETE_ON_CLOSE),
    (mpi::MODE_UNIQUE_OPEN, Mode::UNIQUE_OPEN),
    (mpi::MODE_EXCL, Mode::EXCLUSIVE),
    (mpi::MODE_APPEND, Mode::APPEND),
    (mpi::MODE_SEQUENTIAL, Mode::SEQUENTIAL),
];

fn amode_of(mode: Mode) -> i32 {
    MODES.iter().filter(|(_, bit)| mode.contains(*bit)).map(|(constant, _)| constant.get()).sum()
}

/// Passes on the checked arguments of a collective call. File errors return by default, so a
/// rank whose arguments are bad must not leave the others waiting.
fn collectively<T>(file: Ref<File>, checked: Result<T>) -> Result<T> {
    checked.map_err(|failure| file.withdraw(failure.into()).into())
}

pub fn mpi_file_open(
    comm: Ref<Comm>,
    name: Deferred<PathBuf>,
    amode: i32,
    info: Deferred<Info>,
    file: Deferred<Out<File>>,
) -> Result<()> {
    let check = || Ok((file.0.inspect(|file| file.set_null())?, name.0?, info.0?));
    let decline = |failure: Failure| transom_io::File::decline(&comm, failure.into());
    let (file, name, info) = check().map_err(decline)?;
    let bits = MODES.iter().filter(|(constant, _)| amode & constant.get() != 0);
    let mode: Mode = bits.map(|&(_, bit)| bit).collect();
    // An unknown bit stays unknown, so that all ranks hear of it.
    let mode = if amode_of(mode) == amode { mode } else { Mode::from_bits_retain(u32::MAX) };
    file.create(File::new(transom_io::File::open(&comm, &name, mode, &info)?, comm.session))
}

pub fn mpi_file_close(file: Out<File>) -> Result<()> {
    let open = file.get()?;
    // The file's own handler must hear of a failure while the handle still names it.
    let closed = open.close().map_err(|error| {
        let code = raise("MPI_File_close", open.handle().into(), error.clone().into());
        Failure::with_code(code, error).blame(Blame::Nothing)
    });
    file.free()?;
    closed
}

pub fn mpi_file_delete(name: PathBuf, _: Info) -> Result<()> {
    Ok(transom_io::File::delete(&name)?)
}

pub fn mpi_file_get_amode(file: Ref<File>, amode: OutInt) -> Result<()> {
    amode.set(amode_of(file.mode()))
}

pub fn mpi_file_get_group(file: Ref<File>, group: Out<Group>) -> Result<()> {
    group.set_group(file.group().clone(), file.session)
}

pub fn mpi_file_get_size(file: Ref<File>, size: OutInt) -> Result<()> {
    size.set(file.size()?)
}

pub fn mpi_file_set_size(file: Ref<File>, size: i64) -> Result<()> {
    Ok(file.set_size(collectively(file, u64::from_c(size, "size"))?)?)
}

pub fn mpi_file_preallocate(file: Ref<File>, size: i64) -> Result<()> {
    Ok(file.preallocate(collectively(file, u64::from_c(size, "size"))?)?)
}

pub fn mpi_file_get_info(file: Ref<File>, info: Out<InfoObject>) -> Result<()> {
    info.create(file.info().into())
}

pub fn mpi_file_set_info(file: Ref<File>, info: Deferred<Info>) -> Result<()> {
    Ok(file.set_info(&collectively(file, info.0)?)?)
}

pub fn mpi_file_get_atomicity(file: Ref<File>, flag: OutInt) -> Result<()> {
    flag.set(file.is_atomic())
}

pub fn mpi_file_set_atomicity(file: Ref<File>, flag: bool) -> Result<()> {
    Ok(file.set_atomic(flag)?)
}

pub fn mpi_file_sync(file: Ref<File>) -> Result<()> {
    Ok(file.sync()?)
}

pub fn mpi_file_set_view(
    file: Ref<File>,
    displacement: i64,
    etype: Handle<Type>,
    filetype: Handle<Type>,
    representation: Deferred<String>,
    info: Deferred<Info>,
) -> Result<()> {
    let check = || {
        let displacement = match u64::try_from(displacement) {
            _ if displacement == mpi::DISPLACEMENT_CURRENT.wide() => None,
            Ok(displacement) => Some(displacement),
            Err(_) => bail!(Arg, "the displacement is {displacement}, and must not be negative"),
        };
        let types = (etype.get()?.committed()?, filetype.get()?.committed()?);
        Ok((displacement, types, representation.0?, info.0?))
    };
    let (displacement, (etype, filetype), representation, info) = collectively(file, check())?;
    Ok(file.set_view(displacement, etype, filetype, &representation, &info)?)
}

pub fn mpi_file_get_view(
    file: Ref<File>,
    displacement: OutInt,
    etype: Out<Type>,
    filetype: Out<Type>,
    representation: OutText,
) -> Result<()> {
    let view = file.view();
    representation.set(view.representation().name(), mpi::MAX_DATAREP_STRING.size())?;
    etype.set(Type::handle_for(view.etype())?);
    filetype.set(Type::handle_for(view.filetype())?);
    displacement.set(view.displacement())
}

pub fn mpi_file_get_type_extent(
    file: Ref<File>,
    datatype: Ref<Type>,
    extent: OutInt,
) -> Result<()> {
    extent.set(file.view().representation().file_type(&datatype)?.extent())
}

pub fn mpi_file_get_byte_offset(file: Ref<File>, offset: u64, displacement: OutInt) -> Result<()> {
    displacement.set(file.byte_offset(offset)?)
}

pub fn mpi_file_get_position(file: Ref<File>, offset: OutInt) -> Result<()> {
    offset.set(file.position()?)
}

pub fn mpi_file_get_position_shared(file: Ref<File>, offset: OutInt) -> Result<()> {
    offset.set(file.shared_position()?)
}

fn whence_of(whence: i32) -> Result<Whence> {
    let meanings = [
        (mpi::SEEK_SET, Whence::Start),
        (mpi::SEEK_CUR, Whence::Current),
        (mpi::SEEK_END, Whence::End),
    ];
    match Constant::decode(whence, &meanings) {
        Some(whence) => Ok(whence),
        None => {
            bail!(Arg, "`whence` is {whence}, and not MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END")
        }
    }
}

pub fn mpi_file_seek(file: Ref<File>, offset: i64, whence: i32) -> Result<()> {
    Ok(file.seek(offset, whence_of(whence)?)?)
}

pub fn mpi_file_seek_shared(file: Ref<File>, offset: i64, whence: i32) -> Result<()> {
    Ok(file.seek_shared(offset, collectively(file, whence_of(whence))?)?)
}
