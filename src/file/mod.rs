//! Files that ranks read and write together (chapter 14).

mod access;
mod options;
mod representation;

use std::fmt;
use std::io::SeekFrom;
use std::path::Path;
use std::sync::Arc;

pub use options::FileOptions;
pub use representation::{Conversion, Representation, Scalar};
use transom_comm::bail;
use transom_io::{self as raw, Whence};

use crate::form::{Blocking, Nonblocking, Scoped};
use crate::{Communicator, Datatype, Element, Group, Info, Result, Scope};

/// A file that the ranks of a communicator have opened together.
///
/// ```no_run
/// # use transom::{Element, File, Order};
/// # fn f(world: &transom::Communicator, block: &[f64]) -> transom::Result<()> {
/// // Each rank writes its 100 columns of a matrix with 100 rows.
/// let (sizes, corner) = ([100, 100 * world.size()], [0, 100 * world.rank()]);
/// let columns = f64::datatype().subarray(&sizes, &[100, 100], &corner, Order::C)?;
/// let file = File::create(world, "matrix.bin")?;
/// file.set_view(0, &columns)?;
/// file.write_all(block)?;
/// file.close()
/// # }
/// ```
///
/// Offsets count the elements that the [view](File::set_view) shows; at first those are all bytes.
/// A collective call fails on every rank if it fails on one.
///
/// Reads and writes block. [`nonblocking`](File::nonblocking) and [`within`](File::within) give
/// the same file in another [`form`](crate::form), whose operations advance while the program computes.
///
/// As with messages, an operation that returns at once cannot borrow outside a scope.
///
/// Dropping a file waits for no other rank and reports nothing, so [`close`](File::close) one
/// that was written.
pub struct File<F = Blocking> {
    raw: Arc<raw::File>,
    form: F,
}

impl File {
    /// Collective: opens a file for reading.
    pub fn open(communicator: &Communicator, path: impl AsRef<Path>) -> Result<File> {
        File::options().read(true).open(communicator, path)
    }

    /// Collective: opens a file for writing and reading, and creates or empties it.
    pub fn create(communicator: &Communicator, path: impl AsRef<Path>) -> Result<File> {
        File::options().read(true).write(true).create(true).truncate(true).open(communicator, path)
    }

    /// Other ways to open a file, and hints.
    pub fn options() -> FileOptions {
        FileOptions::default()
    }

    /// Deletes a file. One rank calls it.
    pub fn delete(path: impl AsRef<Path>) -> Result<()> {
        raw::File::delete(path.as_ref())
    }

    /// Collective: completes what is under way, and does what [`sync`](File::sync) does if the file
    /// was written and is not being deleted. The hint `sync_on_close=false` leaves that out.
    pub fn close(self) -> Result<()> {
        let _call = transom_comm::Call::enter("File::close");
        self.raw.close()
    }

    /// This file, with operations that own their buffers and return a [`Request`](crate::Request).
    pub fn nonblocking(&self) -> File<Nonblocking> {
        File { raw: self.raw.clone(), form: Nonblocking }
    }

    /// This file, with operations that may borrow their buffers, return a
    /// [`Request`](crate::Request), and finish before the [`scope`](crate::scope) ends.
    pub fn within<'scope>(&self, scope: &'scope Scope<'scope, '_>) -> File<Scoped<'scope>> {
        File { raw: self.raw.clone(), form: scope.form() }
    }

    /// Collective: from byte `displacement` on, this rank sees only the elements of `filetype`,
    /// repeated without end. Both file pointers return to zero.
    ///
    /// A `repr(C)` struct lies in the file as it does in memory. The fields of any other follow
    /// each other in the declared order, and its padding comes last. Padding is never written.
    pub fn set_view<T: Element>(&self, displacement: u64, filetype: &Datatype<T>) -> Result<()> {
        self.set_view_as(displacement, filetype, &Representation::NATIVE)
    }

    /// Collective: like [`set_view`](File::set_view), for values stored in another representation.
    /// A [sequential](FileOptions::sequential) file takes `None`: the place of the shared pointer.
    pub fn set_view_as<T: Element>(
        &self,
        displacement: impl Into<Option<u64>>,
        filetype: &Datatype<T>,
        representation: &Representation,
    ) -> Result<()> {
        let _call = transom_comm::Call::enter("File::set_view");
        let (element, stored) = (T::datatype().into_raw(), T::stored());
        let filetype = match &stored {
            Some(stored) => filetype.raw().replacing(&element, stored),
            None => Ok(filetype.raw().clone()),
        };
        let filetype = filetype.map_err(|error| self.raw.withdraw(error.into()))?;
        let etype = stored.unwrap_or(element);
        self.raw.set_view(displacement.into(), etype, filetype, representation.name(), &Info::new())
    }

    /// The byte at which the view starts.
    pub fn displacement(&self) -> u64 {
        self.raw.view().displacement()
    }

    /// How the view stores values.
    pub fn representation(&self) -> Representation {
        Representation(self.raw.view().representation().clone())
    }

    /// The extent that `datatype` has in the view's representation.
    pub fn extent_of<T>(&self, datatype: &Datatype<T>) -> Result<isize> {
        Ok(self.raw.view().representation().file_type(datatype.raw())?.extent())
    }

    /// The byte of the file at which the element at `offset` of the view starts.
    pub fn byte_offset(&self, offset: u64) -> Result<u64> {
        self.raw.byte_offset(offset)
    }

    /// This rank's file pointer.
    pub fn position(&self) -> Result<u64> {
        self.raw.position()
    }

    /// The pointer that all ranks share. Rank 0 keeps it, so its loss ends the job.
    pub fn shared_position(&self) -> u64 {
        self.try_shared_position().unwrap_or_else(|loss| transom_comm::abort_because(loss))
    }

    /// The same, with that loss as an error.
    pub fn try_shared_position(&self) -> Result<u64> {
        self.raw.shared_position()
    }

    /// Moves this rank's file pointer, in elements of the view.
    pub fn seek(&self, to: SeekFrom) -> Result<()> {
        let (offset, whence) = parts_of(to)?;
        self.raw.seek(offset, whence)
    }

    /// Collective: moves the shared pointer.
    pub fn seek_shared(&self, to: SeekFrom) -> Result<()> {
        let _call = transom_comm::Call::enter("File::seek_shared");
        let (offset, whence) = parts_of(to).map_err(|error| self.raw.withdraw(error))?;
        self.raw.seek_shared(offset, whence)
    }

    /// The size in bytes.
    pub fn size(&self) -> Result<u64> {
        self.raw.size()
    }

    /// Collective: cuts or extends the file to `size` bytes.
    pub fn set_size(&self, size: u64) -> Result<()> {
        let _call = transom_comm::Call::enter("File::set_size");
        self.raw.set_size(size)
    }

    /// Collective: reserves space for the first `size` bytes, and extends the file if it is shorter.
    pub fn preallocate(&self, size: u64) -> Result<()> {
        let _call = transom_comm::Call::enter("File::preallocate");
        self.raw.preallocate(size)
    }

    /// Collective: waits until all that has been written is on the disk. Once that has failed,
    /// data may be lost, so every later `sync` and `close` fails too.
    pub fn sync(&self) -> Result<()> {
        let _call = transom_comm::Call::enter("File::sync");
        self.raw.sync()
    }

    /// Whether overlapping accesses act as if one came after the other.
    pub fn is_atomic(&self) -> bool {
        self.raw.is_atomic()
    }

    /// Collective: turns [atomic mode](File::is_atomic) on or off.
    pub fn set_atomic(&self, is_atomic: bool) -> Result<()> {
        let _call = transom_comm::Call::enter("File::set_atomic");
        self.raw.set_atomic(is_atomic)
    }

    /// The hints in effect.
    pub fn info(&self) -> Info {
        self.raw.info()
    }

    /// Collective: changes the hints that `info` names.
    pub fn set_info(&self, info: &Info) -> Result<()> {
        let _call = transom_comm::Call::enter("File::set_info");
        self.raw.set_info(info)
    }

    /// The ranks that opened it.
    pub fn group(&self) -> Group {
        Group(self.raw.group().clone())
    }

    /// The path that it was opened by.
    pub fn path(&self) -> &Path {
        self.raw.name()
    }
}

fn parts_of(seek: SeekFrom) -> Result<(i64, Whence)> {
    match seek {
        SeekFrom::Start(offset) => match i64::try_from(offset) {
            Ok(offset) => Ok((offset, Whence::Start)),
            Err(_) => bail!(Arg, "offset {offset} is past the largest file offset"),
        },
        SeekFrom::Current(offset) => Ok((offset, Whence::Current)),
        SeekFrom::End(offset) => Ok((offset, Whence::End)),
    }
}

impl<F> fmt::Debug for File<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("File").field("path", &self.raw.name()).finish_non_exhaustive()
    }
}
