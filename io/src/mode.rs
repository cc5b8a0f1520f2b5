//! Access modes (section 14.2.1).

use nix::fcntl::OFlag;
use transom_comm::{Result, bail};

bitflags::bitflags! {
    /// How a file is opened.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Mode: u32 {
        /// Create the file if it does not exist.
        const CREATE = 1;
        /// Only read.
        const READ_ONLY = 2;
        /// Only write.
        const WRITE_ONLY = 4;
        /// Read and write.
        const READ_WRITE = 8;
        /// Delete the file when it is closed.
        const DELETE_ON_CLOSE = 16;
        /// Nobody else opens the file meanwhile.
        const UNIQUE_OPEN = 32;
        /// With `CREATE`, fail if the file exists.
        const EXCLUSIVE = 64;
        /// Start the file pointers at the end.
        const APPEND = 128;
        /// Only use the shared pointer, and never move it back.
        const SEQUENTIAL = 256;
        /// Empty the file. The standard has no such mode.
        const TRUNCATE = 512;
    }
}

impl Mode {
    /// The flags that open the file without creating it. `APPEND` has none: with `O_APPEND` the
    /// kernel would ignore offsets.
    pub(crate) fn access_flags(self) -> Result<OFlag> {
        if !Mode::all().contains(self) {
            bail!(Amode, "the access mode has bits that are no MPI_MODE_ constant of files");
        }
        let flags = match self & (Mode::READ_ONLY | Mode::WRITE_ONLY | Mode::READ_WRITE) {
            Mode::READ_ONLY => OFlag::O_RDONLY,
            Mode::WRITE_ONLY => OFlag::O_WRONLY,
            Mode::READ_WRITE => OFlag::O_RDWR,
            _ => bail!(Amode, "the access mode needs exactly one of RDONLY, WRONLY and RDWR"),
        };
        if self.contains(Mode::READ_ONLY) && self.intersects(Mode::CREATE | Mode::EXCLUSIVE) {
            bail!(Amode, "the access mode RDONLY cannot go with CREATE or EXCL");
        }
        if self.contains(Mode::READ_ONLY | Mode::TRUNCATE) {
            bail!(Amode, "a file that is only read cannot be emptied");
        }
        if self.contains(Mode::READ_WRITE | Mode::SEQUENTIAL) {
            bail!(Amode, "the access mode RDWR cannot go with SEQUENTIAL");
        }
        Ok(flags)
    }

    /// The flags that only the first rank to open the file gives.
    pub(crate) fn creation_flags(self) -> OFlag {
        let mut flags = OFlag::empty();
        flags.set(OFlag::O_CREAT, self.contains(Mode::CREATE));
        flags.set(OFlag::O_EXCL, self.contains(Mode::CREATE | Mode::EXCLUSIVE));
        flags.set(OFlag::O_TRUNC, self.contains(Mode::TRUNCATE));
        flags
    }
}
