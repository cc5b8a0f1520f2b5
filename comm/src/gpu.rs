//! Whether this process takes buffers in a GPU's memory, and what it tells programs of that.

use transom_gpu::Policy;

use crate::state::host;
use crate::{Result, abort_because, settings};

/// It may be asked before the job is joined.
pub fn takes_gpu_memory() -> bool {
    match settings::GPU.choice() {
        _ if crate::state::try_state().is_some() => transom_gpu::is_expected(),
        Ok("auto") => transom_gpu::is_present(),
        choice => choice.is_ok_and(|it| it == "1"),
    }
}

/// The hint that names the kinds of memory that calls accept (section 11.4.3).
pub fn memory_kinds() -> (&'static str, &'static str) {
    ("mpi_memory_alloc_kinds", if takes_gpu_memory() { "mpi,system,cuda" } else { "mpi,system" })
}

/// Comes before the network is opened, which may take such memory too.
pub(crate) fn begin() -> Result<()> {
    if takes_gpu_memory() {
        let give_up = |error| {
            abort_because(format_args!("rank {} cannot copy GPU memory: {error}", host().rank()))
        };
        transom_gpu::expect(Policy { shares: settings::SINGLE_COPY.is_on()?, give_up });
    }
    Ok(())
}
