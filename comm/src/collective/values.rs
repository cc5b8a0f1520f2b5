//! Collectives on plain values, for the library's own use: constructors, windows and files.

use transom_datatype::{Buffer, Builtin, Datatype, Op, Primitive};
use transom_transport::SharedMemory;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::all_to_all::AllToAll;
use super::arguments::{Blocks, Root};
use super::broadcast::{Barrier, Broadcast};
use super::fingerprint::{Errand, Purpose};
use super::gather::AllGather;
use super::reduce::Reduce;
use super::steps::Steps;
use crate::{Communicator, Error, Rank, Result, block_on, host};

/// A value that is nothing but its bytes.
pub trait Plain: FromBytes + IntoBytes + Immutable + Send + Sync + 'static {}

impl<T: FromBytes + IntoBytes + Immutable + Send + Sync + 'static> Plain for T {}

impl Communicator {
    fn library_steps(&self) -> Steps<'_> {
        Steps::blocking(self, Purpose::Library(Errand::Unnamed))
    }

    /// A barrier that only the same `errand` matches.
    #[inline]
    pub fn meet_for(&self, errand: Errand) -> Result<()> {
        Steps::blocking(self, Purpose::Library(errand)).run(&Barrier)
    }

    /// Every peer's `value`, in the order of their ranks.
    pub fn all_gather_value<T: Plain>(&self, value: T) -> Result<Vec<T>> {
        block_on(self.library_steps().all_gather_value(value))
    }

    /// The `value` of `root`, a rank of an intracommunicator.
    pub fn broadcast_value<T: Plain>(&self, value: T, root: Rank) -> Result<T> {
        block_on(self.library_steps().broadcast_value(value, root))
    }

    /// Every peer's `bytes`, which may differ in length.
    pub fn all_gather_bytes(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        block_on(self.library_steps().all_gather_lists(bytes))
    }

    /// Gives each peer its bytes out of `outgoing`, and returns what each has for the caller.
    pub fn all_to_all_bytes(&self, outgoing: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
        block_on(self.library_steps().all_to_all_lists(outgoing))
    }

    /// A zeroed block for the ranks of each host, of the length that the first of them names.
    /// Whatever fails on one rank, `len` included, fails on all.
    pub fn share_memory(&self, len: Result<usize>) -> Result<SharedMemory> {
        let block = block_on(self.near().library_steps().share_memory(len))?;
        if self.hosts().is_some() { self.agree(block) } else { block }
    }

    /// Whether all ranks of an intracommunicator have the same `value`.
    pub fn is_uniform<T: Plain + PartialEq + Copy>(&self, value: T) -> Result<bool> {
        let differs = self.broadcast_value(value, 0)? != value;
        Ok(block_on(self.library_steps().first_rank_where(differs))?.is_none())
    }

    /// Returns `outcome` if every rank of an intracommunicator has succeeded, and otherwise the
    /// error of the lowest rank that has not. No rank returns before all have called.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        block_on(self.library_steps().agree(outcome))
    }
}

/// # Safety
/// `values` must outlive the operation that sends them.
unsafe fn source<T: Plain>(values: &[T]) -> Buffer {
    // SAFETY: the caller's promise. `T` has no padding.
    unsafe { Buffer::of_bytes(values.as_ptr() as usize, size_of_val(values)) }
}

/// # Safety
/// `values` must be left alone until the operation that fills them has ended.
unsafe fn destination<T: Plain>(values: &mut [T]) -> Buffer {
    // SAFETY: the caller's promise. Any bytes are a valid `T`.
    unsafe { Buffer::of_bytes(values.as_mut_ptr() as usize, size_of_val(values)) }
}

fn zeroes<T: FromZeros>(count: usize) -> Vec<T> {
    std::iter::repeat_with(T::new_zeroed).take(count).collect()
}

/// Lists of zeroes with the given `lengths`.
fn room_for<T: FromZeros>(lengths: &[u64]) -> Vec<Vec<T>> {
    lengths.iter().map(|&length| zeroes(length as usize)).collect()
}

// Each operation below ends, even if its future is dropped, before the locals that it uses do.
impl Steps<'_> {
    pub async fn barrier(&self) -> Result<()> {
        self.perform(&Barrier).await
    }

    /// Overwrites `values` with those of `root`.
    pub async fn broadcast<T: Plain>(&self, values: &mut [T], root: Rank) -> Result<()> {
        let root = Root::Rank(root).check(self.comm())?;
        // SAFETY: borrowed for the whole operation.
        self.perform(&Broadcast { buffer: unsafe { destination(values) }, root }).await
    }

    pub async fn broadcast_value<T: Plain>(&self, mut value: T, root: Rank) -> Result<T> {
        self.broadcast(std::slice::from_mut(&mut value), root).await?;
        Ok(value)
    }

    /// The `list` of `root`, whose length the others need not know.
    pub async fn broadcast_list<T: Plain>(&self, mut list: Vec<T>, root: Rank) -> Result<Vec<T>> {
        let length = self.broadcast_value(list.len() as u64, root).await?;
        list.resize_with(length as usize, T::new_zeroed);
        self.broadcast(&mut list, root).await?;
        Ok(list)
    }

    pub async fn all_gather_value<T: Plain>(&self, value: T) -> Result<Vec<T>> {
        let mut values = zeroes(self.comm().peers().size());
        // SAFETY: locals that the operation alone uses.
        let (send, receive) =
            unsafe { (source(std::slice::from_ref(&value)), destination(&mut values)) };
        self.perform(&AllGather { send: Some(send), receive: Blocks::Even(receive) }).await?;
        Ok(values)
    }

    pub async fn all_gather_lists<T: Plain>(&self, list: &[T]) -> Result<Vec<Vec<T>>> {
        let mut lists = room_for(&self.all_gather_value(list.len() as u64).await?);
        // SAFETY: an argument and a local that the operation alone uses.
        let (send, receive) =
            unsafe { (source(list), lists.iter_mut().map(|list| destination(list)).collect()) };
        self.perform(&AllGather { send: Some(send), receive: Blocks::Varying(receive) }).await?;
        Ok(lists)
    }

    /// Gives each rank its list out of `outgoing`, and returns what each has for the caller.
    pub async fn all_to_all_lists<T: Plain>(&self, outgoing: &[Vec<T>]) -> Result<Vec<Vec<T>>> {
        let mut lengths: Vec<u64> = outgoing.iter().map(|list| list.len() as u64).collect();
        // SAFETY: a local that the operation alone uses.
        let receive = Blocks::Even(unsafe { destination(&mut lengths) });
        self.perform(&AllToAll { send: None, receive }).await?;
        let mut incoming = room_for(&lengths);
        // SAFETY: an argument and a local that the operation alone uses.
        let (send, receive) = unsafe {
            let send = outgoing.iter().map(|list| source(list)).collect();
            (send, incoming.iter_mut().map(|list| destination(list)).collect())
        };
        let (send, receive) = (Some(Blocks::Varying(send)), Blocks::Varying(receive));
        self.perform(&AllToAll { send, receive }).await?;
        Ok(incoming)
    }

    /// The lowest rank of an intracommunicator on which `condition` holds.
    pub async fn first_rank_where(&self, condition: bool) -> Result<Option<Rank>> {
        let mut first = if condition { self.comm().rank() as u64 } else { u64::MAX };
        // SAFETY: a local that the operation alone uses.
        let buffer =
            unsafe { Buffer::new(&raw mut first as usize, 1, Datatype::of(Primitive::Uint64)) };
        self.perform(&Reduce::for_all(None, buffer, &Op::Builtin(Builtin::Min))?).await?;
        Ok((first != u64::MAX).then_some(first as Rank))
    }

    pub async fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        self.verdict(outcome).await?
    }

    /// The outer error is that of the exchange itself, and the inner one that on which all agree.
    async fn verdict<T>(&self, outcome: Result<T>) -> Result<Result<T>> {
        let Some(failed) = self.first_rank_where(outcome.is_err()).await? else {
            return Ok(outcome);
        };
        let own = outcome.as_ref().err().filter(|_| failed == self.comm().rank());
        let bytes =
            self.broadcast_list(own.map(Error::to_bytes).unwrap_or_default(), failed).await?;
        let theirs = Error::from_bytes(&bytes);
        Ok(Err(own
            .cloned()
            .unwrap_or_else(|| Error::new(theirs.class(), format!("{theirs} (on rank {failed})")))))
    }

    /// For ranks of one host. The errors are as for [`verdict`](Self::verdict).
    pub async fn share_memory(&self, len: Result<usize>) -> Result<Result<SharedMemory>> {
        let is_leader = self.comm().rank() == 0;
        let own = len.and_then(|len| Ok(is_leader.then(|| host().allocate(len)).transpose()?));
        let id = own.iter().flatten().map(SharedMemory::id).next().unwrap_or_default();
        let id = self.broadcast_value(id, 0).await?;
        // A leader that has failed has the lowest rank, so its error is the one told.
        self.verdict(own.and_then(|own| Ok(own.map_or_else(|| host().map(id), Ok)?))).await
    }
}
