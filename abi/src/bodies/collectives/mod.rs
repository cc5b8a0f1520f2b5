//! Collective communication (chapter 6 and section 8.6).
//!
//! A body looks only at the arguments that are significant on its rank, and refuses bad ones before
//! it makes its plan. So a failed call has not taken its turn, and may be made again.

pub mod movement;
pub mod neighbors;
pub mod reductions;

use transom_comm::{Plan, Rank, Root};

use crate::prelude::*;

impl Form {
    #[inline]
    fn perform(self, plan: Plan<'_>, comm: Ref<Comm>) -> Result<()> {
        match self {
            Form::Blocking => Ok(plan.run()?),
            Form::Immediate(request) => request.set_started(plan.start(), comm),
            Form::Persistent(_hints, request) => {
                let persistent = plan.persistent();
                request.set_persistent(move || Ok(persistent.start()), comm)
            }
        }
    }
}

#[inline]
fn root_of(comm: &Comm, root: i32) -> Result<Root> {
    let root = match Rank::try_from(root) {
        Ok(rank) => Root::Rank(rank),
        Err(_) if root == mpi::ROOT => Root::Here,
        Err(_) if root == mpi::PROC_NULL => Root::Elsewhere,
        Err(_) => bail!(Root, "root {root} is not one of the {} ranks", comm.peers().size()),
    };
    Ok(root.check(comm)?)
}

/// The buffer, or `None` for `MPI_IN_PLACE`.
#[inline]
fn unless_in_place(data: Data) -> Result<Option<Buffer>> {
    if data.is_in_place() { Ok(None) } else { data.buffer().map(Some) }
}

/// Refuses the usual way of forgetting `MPI_IN_PLACE`: data that is sent from where it is to land.
#[inline]
fn check_distinct(send: &Buffer, receive: &Buffer) -> Result<()> {
    if send.starts_at(receive) && !send.is_empty() && !receive.is_empty() {
        bail!(Buffer, "`sendbuf` and `recvbuf` name the same memory: pass MPI_IN_PLACE instead");
    }
    Ok(())
}
