//! Small collective steps that keep the ranks of one array in agreement.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use transom_comm::{Communicator, Result, bail};
use transom_transport::digest::digest;

/// A copy of `parent` whose collective calls mix with none of the program's.
pub(crate) fn own_communicator(parent: &Communicator) -> Result<Communicator> {
    if parent.is_inter() {
        bail!(Comm, "arrays cannot be spread over an intercommunicator; merge it first");
    }
    parent.duplicate().inspect(|own| own.revoke_with(parent))
}

/// Fails on every rank unless all give the same `description` of `what`. Collective.
pub(crate) fn check_same(
    communicator: &Communicator,
    description: &[u8],
    what: &str,
) -> Result<()> {
    let hashes = communicator.all_gather_value(digest(description))?;
    match hashes.iter().position(|&other| other != hashes[0]) {
        Some(rank) => bail!(NotSame, "ranks 0 and {rank} give a different {what}"),
        None => Ok(()),
    }
}

/// Runs `work` on rank 0, and gives all ranks its bytes or its error. Collective.
pub(crate) fn on_first_rank(
    communicator: &Communicator,
    work: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let bytes =
        communicator.agree(if communicator.rank() == 0 { work() } else { Ok(Vec::new()) })?;
    Ok(communicator.all_gather_bytes(&bytes)?.swap_remove(0))
}

/// The same, for work that ends in a path.
pub(crate) fn path_from_first_rank(
    communicator: &Communicator,
    work: impl FnOnce() -> Result<PathBuf>,
) -> Result<PathBuf> {
    let bytes = on_first_rank(communicator, || Ok(work()?.into_os_string().into_vec()))?;
    Ok(OsString::from_vec(bytes).into())
}
