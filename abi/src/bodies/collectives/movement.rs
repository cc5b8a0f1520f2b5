//! The collectives that only move data (sections 6.3 to 6.8).

use transom_comm::{Blocks, Root};

use super::{check_distinct, root_of, unless_in_place};
use crate::prelude::*;

/// An argument with a block for each peer: [`Data`] in the plain call, and a [`BlockList`] in `v` and `w`.
pub trait PerPeer: Copy {
    fn is_in_place(self) -> bool;

    fn blocks(self, peers: usize) -> Result<Blocks>;

    /// What stands for it on a rank where it is not significant.
    fn absent() -> Blocks;
}

impl PerPeer for Data {
    fn is_in_place(self) -> bool {
        Data::is_in_place(self)
    }

    fn blocks(self, peers: usize) -> Result<Blocks> {
        self.repeated(peers).map(Blocks::Even)
    }

    fn absent() -> Blocks {
        Blocks::Even(Buffer::empty())
    }
}

impl PerPeer for BlockList {
    fn is_in_place(self) -> bool {
        BlockList::is_in_place(self)
    }

    fn blocks(self, peers: usize) -> Result<Blocks> {
        self.buffers(peers).map(Blocks::Varying)
    }

    fn absent() -> Blocks {
        Blocks::Varying(Vec::new())
    }
}

#[inline(always)]
pub fn mpi_barrier(comm: Ref<Comm>, form: Form) -> Result<()> {
    match form {
        Form::Blocking => Ok(comm.synchronize()?),
        Form::Immediate(request) => request.set_started(comm.start_barrier(), comm),
        Form::Persistent(..) => form.perform(comm.barrier(), comm),
    }
}

pub fn mpi_bcast(data: Data, root: i32, comm: Ref<Comm>, form: Form) -> Result<()> {
    let root = root_of(&comm, root)?;
    let buffer = if root == Root::Elsewhere { Buffer::empty() } else { data.buffer()? };
    form.perform(comm.broadcast(buffer, root)?, comm)
}

/// Refuses an `own` block that lies at the caller's place among `all`.
fn check_own_block(comm: &Comm, own: Option<&Buffer>, all: &Blocks) -> Result<()> {
    match own {
        Some(own) if !comm.is_inter() => check_distinct(own, &all.block(comm.rank(), comm.size())),
        _ => Ok(()),
    }
}

/// The arguments of a gather or a scatter: the caller's own block, and the root's of all ranks.
fn rooted<All: PerPeer>(
    comm: &Comm,
    own: Data,
    all: All,
    root: Root,
) -> Result<(Option<Buffer>, Blocks)> {
    let own = if root.serves_caller() { unless_in_place(own)? } else { Some(Buffer::empty()) };
    if !root.is_caller(comm) {
        return Ok((own, All::absent()));
    }
    let all = all.blocks(comm.peers().size())?;
    check_own_block(comm, own.as_ref(), &all)?;
    Ok((own, all))
}

fn gather(send: Data, receive: impl PerPeer, root: i32, comm: Ref<Comm>, form: Form) -> Result<()> {
    let root = root_of(&comm, root)?;
    let (send, receive) = rooted(&comm, send, receive, root)?;
    form.perform(comm.gather(send, receive, root)?, comm)
}

pub fn mpi_gather(send: Data, receive: Data, root: i32, comm: Ref<Comm>, form: Form) -> Result<()> {
    gather(send, receive, root, comm, form)
}

pub fn mpi_gatherv(
    send: Data,
    receive: BlockList,
    root: i32,
    comm: Ref<Comm>,
    form: Form,
) -> Result<()> {
    gather(send, receive, root, comm, form)
}

fn scatter(
    send: impl PerPeer,
    receive: Data,
    root: i32,
    comm: Ref<Comm>,
    form: Form,
) -> Result<()> {
    let root = root_of(&comm, root)?;
    let (receive, send) = rooted(&comm, receive, send, root)?;
    form.perform(comm.scatter(send, receive, root)?, comm)
}

pub fn mpi_scatter(
    send: Data,
    receive: Data,
    root: i32,
    comm: Ref<Comm>,
    form: Form,
) -> Result<()> {
    scatter(send, receive, root, comm, form)
}

pub fn mpi_scatterv(
    send: BlockList,
    receive: Data,
    root: i32,
    comm: Ref<Comm>,
    form: Form,
) -> Result<()> {
    scatter(send, receive, root, comm, form)
}

fn all_gather(send: Data, receive: impl PerPeer, comm: Ref<Comm>, form: Form) -> Result<()> {
    let (send, receive) = (unless_in_place(send)?, receive.blocks(comm.peers().size())?);
    check_own_block(&comm, send.as_ref(), &receive)?;
    form.perform(comm.all_gather(send, receive)?, comm)
}

pub fn mpi_allgather(send: Data, receive: Data, comm: Ref<Comm>, form: Form) -> Result<()> {
    all_gather(send, receive, comm, form)
}

pub fn mpi_allgatherv(send: Data, receive: BlockList, comm: Ref<Comm>, form: Form) -> Result<()> {
    all_gather(send, receive, comm, form)
}

fn all_to_all<All: PerPeer>(send: All, receive: All, comm: Ref<Comm>, form: Form) -> Result<()> {
    let peers = comm.peers().size();
    let send = (!send.is_in_place()).then(|| send.blocks(peers)).transpose()?;
    let receive = receive.blocks(peers)?;
    let own = send.as_ref().map(|send| send.block(comm.rank() % peers, peers));
    check_own_block(&comm, own.as_ref(), &receive)?;
    form.perform(comm.all_to_all(send, receive)?, comm)
}

pub fn mpi_alltoall(send: Data, receive: Data, comm: Ref<Comm>, form: Form) -> Result<()> {
    all_to_all(send, receive, comm, form)
}

/// Also the body of `MPI_Alltoallw`.
pub fn mpi_alltoallv(
    send: BlockList,
    receive: BlockList,
    comm: Ref<Comm>,
    form: Form,
) -> Result<()> {
    all_to_all(send, receive, comm, form)
}
