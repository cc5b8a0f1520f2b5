//! NumPy's `.npy` files, read and written collectively. Rank 0 says which file is meant.

mod convert;
mod header;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;
use transom_comm::{Communicator, Error, ErrorClass, Info, Result, bail};
use transom_datatype::{Buffer, Datatype, Primitive};
use transom_io::{Access, Direction, File, Mode, Position};

use crate::collective::{on_first_rank, path_from_first_rank};
use crate::disk::failed_to;
use crate::piece::Mapping;
use crate::{Piece, product_text};
pub use header::Header;

/// A file of another type passes through a buffer of this many elements on each rank.
const CONVERTED_AT_ONCE: usize = 256 << 10;

/// Reads a file's header, and checks that the file is whole. Collective.
pub fn header(communicator: &Communicator, path: &Path) -> Result<Header> {
    let bytes = on_first_rank(communicator, || Ok(Header::read(path)?.bytes))?;
    let header = Header::parse(&bytes).map_err(|reason| Error::new(ErrorClass::Intern, reason))?;
    if header.element.scalar().is_none() {
        bail!(Io, "{} holds records; only plain numbers are supported", path.display());
    }
    Ok(header)
}

/// Fills `piece` from a file of the same shape, of any order and numeric type. Collective.
pub fn read(communicator: &Communicator, path: &Path, piece: &Piece) -> Result<()> {
    let header = header(communicator, path)?;
    if header.shape != piece.shape {
        let (found, wanted) =
            (product_text(&header.shape).replace("()", ""), product_text(&piece.shape));
        bail!(Dims, "{} holds an array of shape ({found}), not ({wanted})", path.display());
    }
    let Some((from, to)) = header.element.scalar().zip(piece.element.scalar()) else {
        bail!(Type, "{} holds numbers, not {}", path.display(), piece.element);
    };
    convert::check(from, to).map_err(in_file(path))?;
    read_elements(communicator, path, &header, piece)
}

/// Fills `piece` from the file at `path`, which has `header` and, if records, the same. Collective.
pub(crate) fn read_elements(
    communicator: &Communicator,
    path: &Path,
    header: &Header,
    piece: &Piece,
) -> Result<()> {
    // An absolute name cannot be taken for one with a file system's prefix.
    let name = path_from_first_rank(communicator, || {
        std::path::absolute(path).map_err(failed_to("find", path))
    })?;
    with_file(communicator, &name, Mode::READ_ONLY, &Info::default(), |file| {
        let memory = view(communicator, file, header, piece)?;
        let scalars = header.element.scalar().zip(piece.element.scalar());
        let Some((from, to)) = scalars.filter(|(from, to)| from != to || header.is_foreign) else {
            return read_all(communicator, file, 0, memory);
        };
        let most = communicator.all_gather_value(piece.len())?.into_iter().max().unwrap_or(0);
        let (mut raw, mut converted) = (Vec::new(), Vec::new());
        for first in (0..most).step_by(CONVERTED_AT_ONCE).map(|first| first.min(piece.len())) {
            raw.resize((piece.len() - first).min(CONVERTED_AT_ONCE) * from.bytes, 0u8);
            // SAFETY: the vector is left alone until the blocking read has returned.
            let buffer =
                unsafe { Buffer::of_bytes(raw.as_mut_ptr().expose_provenance(), raw.len()) };
            read_all(communicator, file, first * from.bytes, buffer)?;
            converted.clear();
            let outcome = convert::convert(from, header.is_foreign, &mut raw, to, &mut converted);
            communicator.agree(outcome.map_err(in_file(path)))?;
            memory.unpack(first * to.bytes, &converted);
        }
        Ok(())
    })
}

/// Writes the array to a file. One that was there is replaced only by a complete one. Collective.
pub fn write(communicator: &Communicator, path: &Path, piece: &Piece) -> Result<()> {
    let mut replacement = None;
    let draft = path_from_first_rank(communicator, || {
        Ok(replacement.insert(Replacement::new(path)?).draft.to_path_buf())
    })?;
    let written = with_file(communicator, &draft, Mode::WRITE_ONLY, &Info::default(), |file| {
        write_contents(communicator, file, &Header::of(piece), piece)
    });
    // The user knows nothing of the draft.
    written.map_err(|error| {
        let message = error.to_string().replace(&*draft.to_string_lossy(), &path.to_string_lossy());
        Error::new(error.class(), message)
    })?;
    communicator.agree(replacement.map_or(Ok(()), Replacement::commit))
}

/// Fails if [`write`] could not even begin, and changes nothing. Collective.
pub fn check_destination(communicator: &Communicator, path: &Path) -> Result<()> {
    on_first_rank(communicator, || Replacement::new(path).map(|_| Vec::new())).map(drop)
}

/// Writes the header and all ranks' elements to an open file. Collective.
pub(crate) fn write_contents(
    communicator: &Communicator,
    file: &File,
    header: &Header,
    piece: &Piece,
) -> Result<()> {
    let access = |is_collective| Access {
        direction: Direction::Write,
        position: Position::At(0),
        is_collective,
    };
    // SAFETY: the header outlives the blocking write, which only reads it.
    let start =
        unsafe { Buffer::of_bytes(header.bytes.as_ptr().expose_provenance(), header.bytes.len()) };
    let written = (communicator.rank() == 0).then(|| file.transfer(access(false), start));
    communicator.agree(written.transpose())?;
    let memory = view(communicator, file, header, piece)?;
    communicator.agree(file.transfer(access(true), memory).map(drop))
}

/// Opens a file for `work`, which must fail on all ranks or none, and closes it. Collective.
pub(crate) fn with_file<T>(
    communicator: &Communicator,
    path: &Path,
    mode: Mode,
    hints: &Info,
    work: impl FnOnce(&File) -> Result<T>,
) -> Result<T> {
    let file = File::open(communicator, path, mode, hints)?;
    let outcome = work(&file);
    let closed = file.close();
    outcome.and_then(|value| closed.map(|()| value))
}

/// Shows this rank its elements of the file, and returns the memory that they belong in.
fn view(
    communicator: &Communicator,
    file: &File,
    header: &Header,
    piece: &Piece,
) -> Result<Buffer> {
    let Mapping { memory, places } =
        communicator.agree(piece.mapping(header.element.bytes(), header.order))?;
    let (start, byte) = (header.bytes.len() as u64, Datatype::of(Primitive::Byte));
    file.set_view(Some(start), byte, places, "native", &Info::default())?;
    Ok(memory)
}

fn read_all(communicator: &Communicator, file: &File, offset: usize, into: Buffer) -> Result<()> {
    let (position, wanted) = (Position::At(offset as u64), into.len());
    let read =
        file.transfer(Access { direction: Direction::Read, position, is_collective: true }, into);
    communicator.agree(read.and_then(|len| {
        if len < wanted {
            bail!(Io, "{} was cut short while it was read", file.name().display());
        }
        Ok(())
    }))
}

fn in_file(path: &Path) -> impl Fn(Error) -> Error {
    move |error| Error::new(error.class(), format!("cannot read {}: {error}", path.display()))
}

/// A new file beside the one that it is to replace. Dropping it removes it.
struct Replacement {
    draft: TempPath,
    destination: PathBuf,
    /// Those of the file that is there.
    permissions: Option<Permissions>,
}

impl Replacement {
    fn new(path: &Path) -> Result<Replacement> {
        let failed = failed_to("write", path);
        // A link stays a link, to the new contents.
        let destination =
            fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(&failed)?;
        let existing = fs::metadata(&destination).ok();
        let names_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        if names_folder || existing.as_ref().is_some_and(|found| !found.is_file()) {
            bail!(BadFile, "cannot write {}: it is not a regular file", path.display());
        }
        if existing.is_some() {
            // Renaming would replace even a file that its owner has made read-only.
            fs::File::options().write(true).open(&destination).map_err(&failed)?;
        }
        let draft = tempfile::Builder::new()
            .prefix(".transom-")
            .suffix(".npy.partial")
            .make_in(destination.parent().unwrap_or(&destination), |name| {
                fs::File::create_new(name)
            })
            .map_err(&failed)?;
        let permissions = existing.map(|found| found.permissions());
        if let Some(permissions) = &permissions {
            // What was private is never readable by others, not even as a draft.
            let writable = Permissions::from_mode(permissions.mode() | 0o600);
            draft.as_file().set_permissions(writable).map_err(&failed)?;
        }
        Ok(Replacement { draft: draft.into_temp_path(), destination, permissions })
    }

    fn commit(self) -> Result<()> {
        let failed = failed_to("write", &self.destination);
        if let Some(permissions) = self.permissions {
            fs::set_permissions(&self.draft, permissions).map_err(&failed)?;
        }
        self.draft.persist(&self.destination).map_err(|refusal| failed(refusal.error))
    }
}
