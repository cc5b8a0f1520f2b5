//! `transom checkpoint`: shows, checks and exports a folder of checkpoints, with no job.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use indicatif::HumanBytes;
use transom_array::checkpoint::{self, Listed, Manifest};
use transom_array::product_text;

use crate::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each checkpoint's step, arrays and metadata
    List {
        /// A folder of checkpoints, or one of them
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Read every file and compare it with its checksum; fails on any damage
    Verify {
        /// A folder of checkpoints, or one of them
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Write DIR/checkpoints.xdmf, with which ParaView and VisIt open the arrays as a series, in place
    Export {
        /// A folder of checkpoints, or one of them
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

impl Command {
    pub fn run(&self) -> Outcome {
        match self {
            Command::List { folder } => list(folder, &mut io::stdout()),
            Command::Verify { folder } => verify(folder, &mut io::stdout()),
            Command::Export { folder } => crate::xdmf::export(folder, &mut io::stdout()),
        }
    }
}

fn name_of(listed: &Listed) -> impl std::fmt::Display {
    listed.folder.file_name().unwrap_or(listed.folder.as_ref()).display()
}

fn list(folder: &Path, out: &mut impl Write) -> Outcome {
    let found = checkpoint::list(folder)?;
    if found.is_empty() {
        writeln!(out, "no checkpoints in {}", folder.display())?;
    }
    for listed in &found {
        match &listed.manifest {
            Ok(manifest) => describe(listed, manifest, out)?,
            Err(error) => writeln!(out, "{}  unreadable: {error}", name_of(listed))?,
        }
    }
    Ok(())
}

fn describe(listed: &Listed, manifest: &Manifest, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{}  step {}", name_of(listed), manifest.step)?;
    for entry in &manifest.arrays {
        let (shape, size) = (product_text(&entry.shape), HumanBytes(entry.bytes));
        writeln!(out, "  {}.npy  {shape} {}, {size}", entry.name, entry.element)?;
    }
    // Escaped, since a note could hold a newline or a terminal's control codes.
    (manifest.metadata.iter())
        .try_for_each(|(key, value)| writeln!(out, "  {} = {value:?}", key.escape_debug()))
}

fn verify(folder: &Path, out: &mut impl Write) -> Outcome {
    let (mut sound, mut unsound) = (0, 0);
    for listed in checkpoint::list(folder)? {
        match listed.verify().and(listed.manifest.clone()) {
            Ok(manifest) => {
                sound += 1;
                writeln!(out, "{}  step {}  ok", name_of(&listed), manifest.step)?;
            }
            Err(_) if listed.is_gone() => {}
            Err(error) => {
                unsound += 1;
                writeln!(out, "{}  FAILED: {error}", name_of(&listed))?;
            }
        }
    }
    match (sound, unsound) {
        (0, 0) => Err(format!("no checkpoints in {}", folder.display()).into()),
        (_, 0) => Ok(()),
        _ => Err(format!("{unsound} of {} checkpoints cannot be restored", sound + unsound).into()),
    }
}
