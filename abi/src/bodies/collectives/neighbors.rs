//! Neighbourhood collectives (section 8.6).

use super::movement::PerPeer;
use crate::prelude::*;

fn all_gather(send: Buffer, receive: impl PerPeer, comm: Ref<Comm>, form: Form) -> Result<()> {
    let receive = receive.blocks(comm.neighborhood()?.sources.len())?;
    form.perform(comm.neighbor_all_gather(send, receive)?, comm)
}

pub fn mpi_neighbor_allgather(
    send: Buffer,
    receive: Data,
    comm: Ref<Comm>,
    form: Form,
) -> Result<()> {
    all_gather(send, receive, comm, form)
}

pub fn mpi_neighbor_allgatherv(
    send: Buffer,
    receive: BlockList,
    comm: Ref<Comm>,
    form: Form,
) -> Result<()> {
    all_gather(send, receive, comm, form)
}

fn all_to_all<All: PerPeer>(send: All, receive: All, comm: Ref<Comm>, form: Form) -> Result<()> {
    let around = comm.neighborhood()?;
    let (send, receive) =
        (send.blocks(around.destinations.len())?, receive.blocks(around.sources.len())?);
    form.perform(comm.neighbor_all_to_all(send, receive)?, comm)
}

pub fn mpi_neighbor_alltoall(send: Data, receive: Data, comm: Ref<Comm>, form: Form) -> Result<()> {
    all_to_all(send, receive, comm, form)
}

/// Also the body of `MPI_Neighbor_alltoallw`.
pub fn mpi_neighbor_alltoallv(
    send: BlockList,
    receive: BlockList,
    comm: Ref<Comm>,
    form: Form,
) -> Result<()> {
    all_to_all(send, receive, comm, form)
}
