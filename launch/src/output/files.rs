//! Files that take the output of ranks, on the ranks' own hosts.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Where one of the two streams of each rank goes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutputFiles {
    /// A path in which, as in Hydra, `%r` is the rank, `%h` its host, `%p` that host's number,
    /// `%g` is 0 and `%%` a per cent sign. `%R` is the rank with as many digits as the job's size.
    pub pattern: OsString,
    /// Whether the launcher's own stream gets the lines too.
    pub is_shown: bool,
}

/// What a pattern's marks stand for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Writer<'a> {
    pub rank: usize,
    pub size: usize,
    pub host: &'a str,
    pub host_number: usize,
}

impl OutputFiles {
    /// Open MPI's files for a `stream`, which is `stdout` or `stderr`.
    pub fn in_folder(folder: &Path, stream: &str, is_shown: bool) -> OutputFiles {
        OutputFiles { pattern: literal(folder).join("1/rank.%R").join(stream).into(), is_shown }
    }

    /// The same files for a launcher in another directory than `here`.
    pub fn anchored(self, here: &Path) -> OutputFiles {
        OutputFiles { pattern: literal(here).join(self.pattern).into(), ..self }
    }

    /// The file of all ranks, if they have the same.
    pub fn only_file(&self) -> Result<Option<PathBuf>, String> {
        let path = self.path(Writer::default())?;
        let other = self.path(Writer { rank: 1, size: 0, host: "other", host_number: 1 })?;
        Ok((path == other).then_some(path))
    }

    pub(crate) fn path(&self, writer: Writer<'_>) -> Result<PathBuf, String> {
        let Writer { rank, size, host, host_number } = writer;
        let (mut bytes, mut path) = (self.pattern.as_bytes().iter(), Vec::new());
        while let Some(&byte) = bytes.next() {
            let text = match (byte == b'%').then(|| bytes.next()) {
                None => {
                    path.push(byte);
                    continue;
                }
                Some(Some(b'r')) => rank.to_string(),
                Some(Some(b'R')) => format!("{rank:00$}", size.to_string().len()),
                Some(Some(b'h')) => host.into(),
                Some(Some(b'p')) => host_number.to_string(),
                Some(Some(b'g')) => "0".into(),
                Some(Some(b'%')) => "%".into(),
                Some(_) => {
                    let pattern = self.pattern.display();
                    return Err(format!("in {pattern}, a % is none of %r, %h, %p, %g and %%"));
                }
            };
            path.extend(text.bytes());
        }
        Ok(OsString::from_vec(path).into())
    }
}

/// The pattern that gives `path`.
fn literal(path: &Path) -> PathBuf {
    let parts: Vec<_> = path.as_os_str().as_bytes().split(|&byte| byte == b'%').collect();
    OsString::from_vec(parts.join(&b"%%"[..])).into()
}

/// Makes an empty file, and the folders that it lies in.
pub fn create_output_file(path: &Path) -> io::Result<File> {
    let file = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(path));
    file.map_err(|cause| io::Error::other(format!("cannot write to {}: {cause}", path.display())))
}
