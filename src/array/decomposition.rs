//! How an array is to be divided.

use std::marker::PhantomData;

use ndarray::{Dimension, IntoDimension};
use transom_array::{Axis, Synchronization};
use transom_comm::bail;

use crate::{Order, Result};

/// The shape of a distributed array, how it is split over the ranks, and its halos.
///
/// By default each rank gets one block, in C order and without halos, on the grid of ranks that
/// cuts the least surface. Axes count from 0. Mistakes are reported by [`Array::new`](super::Array::new).
#[derive(Clone, Debug)]
#[must_use]
pub struct Decomposition<D> {
    inner: transom_array::Decomposition,
    pub(super) synchronization: Synchronization,
    /// An axis that was named but does not exist.
    missing_axis: Option<usize>,
    dimension: PhantomData<D>,
}

impl<D: Dimension> Decomposition<D> {
    /// For a whole array of `shape`: `[usize; N]` for 1 to 6 axes, or a slice for 1 to 7.
    pub fn new(shape: impl IntoDimension<Dim = D>) -> Self {
        let shape = shape.into_dimension();
        let axes = shape.slice().iter().map(|&len| Axis { len, ..Axis::default() }).collect();
        Decomposition {
            inner: transom_array::Decomposition { axes, order: Order::C, corners: false },
            synchronization: Synchronization::default(),
            missing_axis: None,
            dimension: PhantomData,
        }
    }

    /// Puts `width` ghost cells on both sides of each block, along every axis.
    pub fn halo(mut self, width: usize) -> Self {
        self.inner.axes.iter_mut().for_each(|axis| axis.halo = width);
        self
    }

    /// The same along one axis.
    pub fn halo_along(self, axis: usize, width: usize) -> Self {
        self.with_axis(axis, |axis| axis.halo = width)
    }

    /// Fills the halos at the two ends of `axis` from each other. Otherwise exchanges leave them alone.
    pub fn periodic(self, axis: usize) -> Self {
        self.with_axis(axis, |axis| axis.periodic = true)
    }

    /// Also exchanges the edges and corners of the halo, which star-shaped stencils do not need.
    pub fn with_corners(mut self) -> Self {
        self.inner.corners = true;
        self
    }

    /// Fixes the number of ranks along `axis`; 1 keeps it whole, and 0 leaves it free again.
    pub fn ranks_along(self, axis: usize, ranks: usize) -> Self {
        self.with_axis(axis, |axis| axis.ranks = ranks)
    }

    /// Deals `axis` out to its ranks in turn, `block` indices at a time. It can then have no halo.
    pub fn block_cyclic(self, axis: usize, block: usize) -> Self {
        self.with_axis(axis, |axis| axis.cycle = Some(block))
    }

    /// Sets how elements lie in memory and in the files that are written.
    pub fn order(mut self, order: Order) -> Self {
        self.inner.order = order;
        self
    }

    /// Sets how ranks keep in step while they exchange halos.
    pub fn synchronization(self, synchronization: Synchronization) -> Self {
        Decomposition { synchronization, ..self }
    }

    fn with_axis(mut self, index: usize, change: impl FnOnce(&mut Axis)) -> Self {
        match self.inner.axes.get_mut(index) {
            Some(axis) => change(axis),
            None => self.missing_axis = Some(index),
        }
        self
    }

    pub(super) fn checked(&self) -> Result<transom_array::Decomposition> {
        if let Some(axis) = self.missing_axis {
            bail!(Dims, "an array of {} dimensions has no axis {axis}", self.inner.axes.len());
        }
        Ok(self.inner.clone())
    }
}
