//! How to open a file.

use std::path::Path;
use std::sync::Arc;

use transom_io::{self as raw, Mode};

use super::File;
use crate::form::Blocking;
use crate::{Communicator, Info, Result};

/// How to open a [`File`]. Everything is off at first, and all ranks must choose alike.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct FileOptions {
    /// `READ_ONLY` and `WRITE_ONLY` stand for reading and writing.
    mode: Mode,
    hints: Info,
}

impl FileOptions {
    fn with(mut self, mode: Mode, is_on: bool) -> Self {
        self.mode.set(mode, is_on);
        self
    }

    /// Allows reading.
    pub fn read(self, is_on: bool) -> Self {
        self.with(Mode::READ_ONLY, is_on)
    }

    /// Allows writing.
    pub fn write(self, is_on: bool) -> Self {
        self.with(Mode::WRITE_ONLY, is_on)
    }

    /// Creates the file if it does not exist.
    pub fn create(self, is_on: bool) -> Self {
        self.with(Mode::CREATE, is_on)
    }

    /// Creates the file, and fails if it exists.
    pub fn create_new(self, is_on: bool) -> Self {
        self.with(Mode::EXCLUSIVE, is_on)
    }

    /// Empties the file.
    pub fn truncate(self, is_on: bool) -> Self {
        self.with(Mode::TRUNCATE, is_on)
    }

    /// Starts both file pointers at the end. Explicit offsets still reach the whole file.
    pub fn append(self, is_on: bool) -> Self {
        self.with(Mode::APPEND, is_on)
    }

    /// Deletes the file at its [`close`](File::close).
    pub fn delete_on_close(self, is_on: bool) -> Self {
        self.with(Mode::DELETE_ON_CLOSE, is_on)
    }

    /// Allows access only through the shared pointer, and no seeking.
    pub fn sequential(self, is_on: bool) -> Self {
        self.with(Mode::SEQUENTIAL, is_on)
    }

    /// Adds a hint, such as `cb_buffer_size`. Hints change speed, never results.
    pub fn hint(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.hints.set(key, value);
        self
    }

    /// Collective: opens the file that `path` names on every rank.
    pub fn open(&self, communicator: &Communicator, path: impl AsRef<Path>) -> Result<File> {
        let _call = transom_comm::Call::enter("File::open");
        let mut mode = self.mode;
        if mode.contains(Mode::READ_ONLY | Mode::WRITE_ONLY) {
            mode.toggle(Mode::READ_ONLY | Mode::WRITE_ONLY | Mode::READ_WRITE);
        }
        if mode.contains(Mode::EXCLUSIVE) {
            mode.insert(Mode::CREATE);
        }
        let raw = raw::File::open(communicator.raw(), path.as_ref(), mode, &self.hints)?;
        Ok(File { raw: Arc::new(raw), form: Blocking })
    }
}
