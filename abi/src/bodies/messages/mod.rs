//! Point-to-point communication (chapters 3 and 4).

pub mod buffers;
pub mod partitioned;
pub mod receive;
pub mod send;

use transom_comm::{Pattern, Rank, Tag, check_tag};

use crate::prelude::*;

/// The rank, or `None` for `MPI_PROC_NULL`. Whether it is too high is left to the communicator.
#[inline]
fn peer(comm: &Comm, rank: i32) -> Result<Option<Rank>> {
    match Rank::try_from(rank) {
        Ok(rank) => Ok(Some(rank)),
        Err(_) if rank == mpi::PROC_NULL => Ok(comm.check_peer(None).map(|()| None)?),
        Err(_) => Err(negative_rank(comm, rank)),
    }
}

#[cold]
fn negative_rank(comm: &Comm, rank: i32) -> Failure {
    let (comm, last) = (&**comm, comm.peers().size() - 1);
    Failure::new(
        ErrorClass::Rank,
        format_args!("rank {rank} is not in {comm}, whose ranks are 0 to {last}"),
    )
}

/// What a receive takes, or `None` if the source is `MPI_PROC_NULL`.
#[inline]
fn pattern(comm: &Comm, source: i32, tag: Tag) -> Result<Option<Pattern>> {
    let tag = (tag != mpi::ANY_TAG).then_some(tag);
    if source == mpi::ANY_SOURCE {
        return Ok(Some(Pattern { source: None, tag }));
    }
    Ok(peer(comm, source)?.map(|source| Pattern { source: Some(source), tag }))
}

/// The same, checked now, for a call that must not fail halfway or later.
fn checked_pattern(comm: &Comm, source: i32, tag: Tag) -> Result<Option<Pattern>> {
    let pattern = pattern(comm, source, tag)?;
    if let Some(Pattern { source, tag }) = pattern {
        source.map(|source| comm.peer(source)).transpose()?;
        tag.map_or(Ok(()), check_tag)?;
    }
    Ok(pattern)
}
