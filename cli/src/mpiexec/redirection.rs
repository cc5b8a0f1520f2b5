//! The options that send the ranks' output to files.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path};

use nix::unistd::{dup2_stderr, dup2_stdout};
use transom_launch::{OutputFiles, Plan, create_output_file};

use super::last;
use super::options::Part;

/// While it lives, the launcher's own streams may be files. It holds the true standard error.
pub(super) struct Redirection(OwnedFd);

impl Drop for Redirection {
    fn drop(&mut self) {
        let _ = dup2_stderr(&self.0);
    }
}

/// A file for all ranks is written by the launcher, so that hosts need not share it.
pub(super) fn apply(parts: &[Part], plan: &mut Plan) -> Result<Redirection, String> {
    let describe = |cause: io::Error| cause.to_string();
    let redirection = Redirection(io::stderr().as_fd().try_clone_to_owned().map_err(describe)?);
    let patterns = [
        last(parts, |part| part.outfile_pattern.clone()),
        last(parts, |part| part.errfile_pattern.clone()),
    ];
    let folder = last(parts, |part| part.output_filename.clone());
    let mut output = None;
    for (stream, (pattern, name)) in patterns.into_iter().zip(["stdout", "stderr"]).enumerate() {
        let files = match (pattern, &folder) {
            (Some(pattern), _) => OutputFiles { pattern, is_shown: false },
            (None, Some(folder)) => in_folder(folder, name),
            (None, None) => continue,
        };
        let Some(path) = files.only_file()? else {
            plan.output[stream] = Some(files.anchored(&path::absolute(".").map_err(describe)?));
            continue;
        };
        if output.as_ref() == Some(&path) {
            dup2_stderr(io::stdout()).map_err(|cause| describe(cause.into()))?;
            continue;
        }
        let file = create_output_file(&path).map_err(describe)?;
        let replace = if stream == 0 { dup2_stdout } else { dup2_stderr };
        replace(file).map_err(|cause| describe(cause.into()))?;
        output = Some(path);
    }
    Ok(redirection)
}

/// Takes `FOLDER` or `FOLDER:nocopy`.
fn in_folder(text: &OsStr, stream: &str) -> OutputFiles {
    let text = text.as_bytes();
    let is_quiet = text.to_ascii_lowercase().ends_with(b":nocopy");
    let folder = &text[..text.len() - if is_quiet { b":nocopy".len() } else { 0 }];
    OutputFiles::in_folder(Path::new(OsStr::from_bytes(folder)), stream, !is_quiet)
}
