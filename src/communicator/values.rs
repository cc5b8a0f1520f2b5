//! Collectives that return their results, and work out lengths and places themselves.

use transom_comm::bail;

use super::Communicator;
use crate::op::{LogicalAnd, Operator};
use crate::{Blocks, Element, Rank, Result};

/// The length comes from another process, so it may be anything.
pub(super) fn zeroed_vec<T: Element>(len: usize) -> Result<Vec<T>> {
    let mut elements = Vec::new();
    if elements.try_reserve_exact(len).is_err() {
        bail!(NoMem, "there is no memory for {len} elements of {} bytes", size_of::<T>());
    }
    elements.resize(len, T::zeroed());
    Ok(elements)
}

/// Lets `receive` fill blocks of these lengths, and gives each as a vector.
fn receive_lists<T: Element>(
    counts: &[usize],
    receive: impl FnOnce(Blocks<&mut Vec<T>>) -> Result<()>,
) -> Result<Vec<Vec<T>>> {
    let mut all = zeroed_vec(counts.iter().copied().fold(0, usize::saturating_add))?;
    receive(Blocks::with_counts(&mut all, counts)?)?;
    let mut rest = all.into_iter();
    Ok(counts.iter().map(|&count| rest.by_ref().take(count).collect()).collect())
}

/// The lists as one vector, and their lengths.
fn join<T: Element>(lists: &[Vec<T>]) -> (Vec<T>, Vec<usize>) {
    (lists.concat(), lists.iter().map(Vec::len).collect())
}

/// # Collectives that return values
///
/// These block. Those with a root need an intracommunicator.
impl Communicator {
    fn is_root(&self, root: Rank) -> Result<bool> {
        if self.raw().is_inter() {
            bail!(
                Comm,
                "on an intercommunicator, use the form of this collective that takes buffers"
            );
        }
        Ok(self.rank() == root)
    }

    /// The root's `value`.
    pub fn broadcast_value<T: Element>(&self, value: T, root: Rank) -> Result<T> {
        self.is_root(root)?;
        let mut value = [value];
        self.broadcast(&mut value, root)?;
        Ok(value[0])
    }

    /// Replaces everybody's `elements` by the root's, whatever their lengths.
    pub fn broadcast_vec<T: Element>(&self, elements: &mut Vec<T>, root: Rank) -> Result<()> {
        let len = self.broadcast_value(elements.len(), root)?;
        if len != elements.len() {
            *elements = zeroed_vec(len)?;
        }
        self.broadcast(elements, root)
    }

    /// Every rank's `value`, at the root.
    pub fn gather_value<T: Element>(&self, value: T, root: Rank) -> Result<Option<Vec<T>>> {
        let mut all = self.is_root(root)?.then(|| vec![value; self.size()]);
        self.gather(&[value], all.as_mut(), root)?;
        Ok(all)
    }

    /// Every rank's `elements`, whatever their lengths, at the root.
    pub fn gather_vecs<T: Element>(
        &self,
        elements: &[T],
        root: Rank,
    ) -> Result<Option<Vec<Vec<T>>>> {
        let counts = self.gather_value(elements.len(), root)?;
        let lists = receive_lists(counts.as_deref().unwrap_or(&[]), |all| {
            self.gather(elements, all, root)
        })?;
        Ok(counts.map(|_| lists))
    }

    /// Every rank's `value`.
    pub fn all_gather_value<T: Element>(&self, value: T) -> Result<Vec<T>> {
        let mut all = vec![value; self.raw().peers().size()];
        self.all_gather(&[value], &mut all)?;
        Ok(all)
    }

    /// Every rank's `elements`, whatever their lengths.
    pub fn all_gather_vecs<T: Element>(&self, elements: &[T]) -> Result<Vec<Vec<T>>> {
        receive_lists(&self.all_gather_value(elements.len())?, |all| self.all_gather(elements, all))
    }

    /// This rank's one among the root's `values`.
    pub fn scatter_value<T: Element>(&self, values: &[T], root: Rank) -> Result<T> {
        self.is_root(root)?;
        let mut value = [T::zeroed()];
        self.scatter(values, &mut value, root)?;
        Ok(value[0])
    }

    /// This rank's one among the root's `lists`, whatever their lengths.
    pub fn scatter_vecs<T: Element>(&self, lists: &[Vec<T>], root: Rank) -> Result<Vec<T>> {
        let (all, counts) = join(lists);
        let mut elements = zeroed_vec(self.scatter_value(&counts, root)?)?;
        self.scatter(Blocks::with_counts(&all, &counts)?, &mut elements, root)?;
        Ok(elements)
    }

    /// Sends one of `lists` to each rank, whatever their lengths, and gives those sent to this one.
    pub fn all_to_all_vecs<T: Element>(&self, lists: &[Vec<T>]) -> Result<Vec<Vec<T>>> {
        let (all, counts) = join(lists);
        let mut incoming = vec![0; self.raw().peers().size()];
        self.all_to_all(&counts, &mut incoming)?;
        receive_lists(&incoming, |blocks| {
            self.all_to_all(Blocks::with_counts(&all, &counts)?, blocks)
        })
    }

    /// The reduction of every rank's `value`, at the root.
    pub fn reduce_value<T: Element>(
        &self,
        value: T,
        op: impl Operator<T>,
        root: Rank,
    ) -> Result<Option<T>> {
        let mut result = self.is_root(root)?.then_some([value]);
        self.reduce(&[value], result.as_mut(), op, root)?;
        Ok(result.map(|[value]| value))
    }

    /// The reduction of every rank's `value`.
    #[inline]
    pub fn all_reduce_value<T: Element>(&self, value: T, op: impl Operator<T>) -> Result<T> {
        let mut result = [value];
        self.all_reduce(&[value], &mut result, op)?;
        Ok(result[0])
    }

    /// The reduction over the ranks up to and including this one.
    pub fn scan_value<T: Element>(&self, value: T, op: impl Operator<T>) -> Result<T> {
        let mut result = [value];
        self.scan(&[value], &mut result, op)?;
        Ok(result[0])
    }

    /// The reduction over the ranks before this one; `None` on rank 0.
    pub fn exclusive_scan_value<T: Element>(
        &self,
        value: T,
        op: impl Operator<T>,
    ) -> Result<Option<T>> {
        let mut result = [value];
        self.exclusive_scan(&[value], &mut result, op)?;
        Ok((self.rank() > 0).then_some(result[0]))
    }

    /// Whether `condition` holds on every rank.
    pub fn all(&self, condition: bool) -> Result<bool> {
        Ok(self.all_reduce_value(u8::from(condition), LogicalAnd)? != 0)
    }

    /// Whether `condition` holds on any rank.
    pub fn any(&self, condition: bool) -> Result<bool> {
        Ok(!self.all(!condition)?)
    }

    /// This rank's `outcome` if all ranks succeeded, and else the lowest failing rank's error on every rank.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        let _call = transom_comm::Call::enter("Communicator::agree");
        self.raw().agree(outcome)
    }
}
