//! User-Level Failure Mitigation, as the MPI Forum has drafted it.

use transom_comm::{Agreement, block_on, spawn};

use crate::prelude::*;

pub fn mpi_comm_revoke(comm: Ref<Comm>) -> Result<()> {
    comm.revoke();
    Ok(())
}

pub fn mpi_comm_is_revoked(comm: Ref<Comm>, flag: OutInt) -> Result<()> {
    flag.set(comm.is_revoked())
}

pub fn mpi_comm_get_failed(comm: Ref<Comm>, group: Out<Group>) -> Result<()> {
    group.set_group(comm.failed(), comm.session)
}

pub fn mpi_comm_ack_failed(comm: Ref<Comm>, count: usize, acknowledged: OutInt) -> Result<()> {
    acknowledged.set(comm.acknowledge_failed(count))
}

pub fn mpi_comm_failure_ack(comm: Ref<Comm>) -> Result<()> {
    comm.acknowledge_failed(comm.failed().size());
    Ok(())
}

pub fn mpi_comm_failure_get_acked(comm: Ref<Comm>, group: Out<Group>) -> Result<()> {
    let ranks = Vec::from_iter(0..comm.acknowledge_failed(0));
    group.set_group(comm.failed().include(&ranks)?, comm.session)
}

fn agree(comm: &Comm, flag: OutInt) -> impl Future<Output = transom_comm::Result<Status>> + use<> {
    let agreement = comm.agree_on_flag(flag.get() as u32);
    async move {
        let Agreement { flag: agreed, error } = agreement.await?;
        flag.set(agreed as i32)?;
        error.map_or(Ok(Status::default()), Err)
    }
}

pub fn mpi_comm_agree(comm: Ref<Comm>, flag: OutInt) -> Result<()> {
    Ok(block_on(agree(&comm, flag)).map(drop)?)
}

pub fn mpi_comm_iagree(comm: Ref<Comm>, flag: OutInt, request: Out<Request>) -> Result<()> {
    request.set_started(spawn(agree(&comm, flag)), comm)
}

pub fn mpi_comm_shrink(comm: Ref<Comm>, made: Out<Comm>) -> Result<()> {
    made.set_null();
    made.set_child(comm, Some(block_on(comm.shrink())?))
}

/// The handle is given at once, since Fortran's is a copy, and gets its members at the end.
pub fn mpi_comm_ishrink(comm: Ref<Comm>, made: Out<Comm>, request: Out<Request>) -> Result<()> {
    made.set_child(comm, Some(transom_comm::solo()))?;
    let (shrunk, handle) = (comm.shrink(), made.peek().number());
    let finish = async move {
        let core = shrunk.await?;
        // SAFETY: the program may not use the communicator before the request is complete.
        unsafe { Comm::table().change(handle, |made| *made = made.child(core)) };
        Ok(Status::default())
    };
    request.set_started(spawn(finish), comm)
}
