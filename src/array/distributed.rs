//! An array over the ranks of a communicator.

use std::marker::PhantomData;
use std::path::Path;
use std::{fmt, ptr};

use ndarray::{
    ArrayView, ArrayViewMut, Dimension, IntoDimension, RawArrayViewMut, ShapeBuilder, Slice,
};
use transom_array::{Piece, Share, Transfer, npy};

use super::number::scalar_of;
use super::{Decomposition, Number, pieces};
use crate::{Communicator, Error, ErrorClass, Order, Rank, Result};

/// An array of which each rank holds a part, in a window that its neighbours can read.
///
/// Only this rank ever writes its part, so views of it are ordinary borrows. Dropping it is local.
pub struct Array<T, D> {
    inner: transom_array::Array,
    decomposition: transom_array::Decomposition,
    shape: D,
    /// Of this rank's block, halos included.
    padded_shape: D,
    element: PhantomData<T>,
}

/// A halo exchange that is under way. If it is dropped, the array can have no further one.
///
/// The rank's own elements can be read meanwhile, but not its halos.
#[must_use = "the halos are filled only once the exchange is ended"]
pub struct HaloExchange<'a, T, D> {
    array: &'a Array<T, D>,
}

/// An [`Array`] of any type and dimension.
pub trait AnyArray: sealed::Sealed {}

mod sealed {
    pub trait Sealed {
        fn inner(&self) -> &transom_array::Array;
    }
}

impl<T, D> AnyArray for Array<T, D> {}

impl<T, D> sealed::Sealed for Array<T, D> {
    fn inner(&self) -> &transom_array::Array {
        &self.inner
    }
}

/// Collective: fills the halos of several arrays in one synchronisation, with one message for each
/// neighbour. They may differ in all but their ranks. All ranks name them in the same order.
pub fn exchange_halos(arrays: &mut [&mut dyn AnyArray]) -> Result<()> {
    let _call = transom_comm::Call::enter("array::exchange_halos");
    let arrays: Vec<_> = arrays.iter().map(|array| array.inner()).collect();
    // SAFETY: they are borrowed mutably, and settled before their halos are lent.
    unsafe { Transfer::Halos(&arrays).run() }
}

fn dimension_of<D: Dimension>(lens: &[usize]) -> D {
    let mut dimension = D::zeros(lens.len());
    dimension.slice_mut().copy_from_slice(lens);
    dimension
}

impl<T: Number, D: Dimension> Array<T, D> {
    /// Collective: makes an array of zeros. All ranks give the same decomposition.
    pub fn new(communicator: &Communicator, decomposition: &Decomposition<D>) -> Result<Self> {
        let _call = transom_comm::Call::enter("Array::new");
        let (parent, synchronization) = (communicator.raw(), decomposition.synchronization);
        let checked = parent.agree(decomposition.checked())?;
        let (inner, decomposition) =
            transom_array::Array::new(parent, scalar_of::<T>(), checked, synchronization)?;
        Ok(Array {
            shape: dimension_of(inner.shape()),
            padded_shape: dimension_of(&decomposition.padded_shape(parent.rank())),
            inner,
            decomposition,
            element: PhantomData,
        })
    }

    /// The lengths of the whole array.
    pub fn shape(&self) -> &[usize] {
        self.shape.slice()
    }

    /// The number of ranks along each axis. Ranks fill this grid in row-major order.
    pub fn grid(&self) -> Vec<usize> {
        self.decomposition.axes.iter().map(|axis| axis.ranks).collect()
    }

    /// The indices in the whole array that this rank owns along `axis`, in the order of [`local`](Self::local).
    ///
    /// # Panics
    /// If there is no such axis.
    pub fn indices(&self, axis: usize) -> impl ExactSizeIterator<Item = usize> + Clone + use<T, D> {
        let span = self.inner.block().spans[axis];
        (0..span.len).map(move |local| span.global(local))
    }

    /// This rank's own elements.
    pub fn local(&self) -> ArrayView<'_, T, D> {
        // SAFETY: they are valid numbers, which only this array's `&mut` methods write.
        unsafe { self.owned().deref_into_view() }
    }

    /// The same, for writing.
    pub fn local_mut(&mut self) -> ArrayViewMut<'_, T, D> {
        self.inner.reclaim();
        // SAFETY: neighbours read the block only during an exchange, which cannot begin in the borrow.
        unsafe { self.owned().deref_into_view_mut() }
    }

    /// This rank's elements with the halos around them, contiguous in the array's order.
    pub fn with_halos(&self) -> ArrayView<'_, T, D> {
        self.inner.settle();
        // SAFETY: as in `local`, and no exchange is writing the halos or can begin.
        unsafe { self.block().deref_into_view() }
    }

    /// The same, for writing; boundary values go in the halos that have no neighbour.
    pub fn with_halos_mut(&mut self) -> ArrayViewMut<'_, T, D> {
        self.inner.reclaim();
        // SAFETY: as in `local_mut`, and no exchange is writing the halos or can begin.
        unsafe { self.block().deref_into_view_mut() }
    }

    /// Sets each of this rank's elements from its index in the whole array.
    pub fn fill_with(&mut self, mut value_at: impl FnMut(D::Pattern) -> T) {
        let spans = self.inner.block().spans.clone();
        for (index, element) in self.local_mut().indexed_iter_mut() {
            let mut index: D = index.into_dimension();
            index.slice_mut().iter_mut().zip(&spans).for_each(|(at, span)| *at = span.global(*at));
            *element = value_at(index.into_pattern());
        }
    }

    /// Collective: fills the halos from the neighbours' elements.
    pub fn exchange_halos(&mut self) -> Result<()> {
        let _call = transom_comm::Call::enter("Array::exchange_halos");
        self.begin_halo_exchange()?.end()
    }

    /// Collective: starts to fill the halos, so that work that needs none can be done meanwhile.
    pub fn begin_halo_exchange(&mut self) -> Result<HaloExchange<'_, T, D>> {
        let _call = transom_comm::Call::enter("Array::begin_halo_exchange");
        // SAFETY: the exchange lends only the own cells, and the halos are settled before they are lent.
        unsafe { Transfer::Halos(&[&self.inner]).begin() }?;
        Ok(HaloExchange { array: self })
    }

    /// Collective: copies the elements of `source`, which has the same shape and ranks but any
    /// decomposition and order. This is the transpose between the pencils of an FFT.
    pub fn redistribute_from(&mut self, source: &Self) -> Result<()> {
        let _call = transom_comm::Call::enter("Array::redistribute_from");
        // SAFETY: this array is borrowed mutably and the source immutably, until all is over.
        unsafe { Transfer::Redistribution(&[&source.inner, &self.inner]).run() }
    }

    /// Collective: gives `root` the whole array, in this one's order.
    pub fn gather(&self, root: Rank) -> Result<Option<ndarray::Array<T, D>>> {
        let _call = transom_comm::Call::enter("Array::gather");
        let mut whole = None;
        let piece = (self.inner.communicator().rank() == root).then(|| {
            let (mut cells, len) = (Vec::new(), self.shape.size());
            pieces::refill(&mut cells, len)?;
            let shape = self.shape.clone().set_f(self.inner.order() == Order::Fortran);
            let made = ndarray::Array::from_shape_vec(shape, cells);
            let made = whole.insert(made.map_err(|cause| Error::new(ErrorClass::Size, cause))?);
            // SAFETY: the array is left alone until it has been filled.
            unsafe { pieces::of_whole(made.raw_view_mut().raw_view(), Share::Replicated) }
        });
        self.inner.gather(root, piece.transpose()).map(|()| whole)
    }

    /// Collective: fills the array from `whole`, which only `root` need give.
    pub fn scatter(&mut self, root: Rank, whole: Option<ArrayView<'_, T, D>>) -> Result<()> {
        let _call = transom_comm::Call::enter("Array::scatter");
        // SAFETY: the view is only read, and this array is borrowed mutably.
        unsafe {
            let piece = whole.map(|view| pieces::of_whole(view.raw_view(), Share::Replicated));
            self.inner.scatter(root, piece.transpose())
        }
    }

    /// Collective: reads a `.npy` file of the same shape, in either order and byte order.
    ///
    /// Other numeric types are converted: to floats by rounding, to integers only if exact.
    pub fn read_npy(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let _call = transom_comm::Call::enter("Array::read_npy");
        self.inner.reclaim();
        // SAFETY: the array is borrowed mutably for as long as the piece exists.
        npy::read(self.inner.communicator(), path.as_ref(), &unsafe { self.piece() })
    }

    /// Collective: writes a `.npy` file. If that fails, a file of that name stays as it was.
    pub fn write_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let _call = transom_comm::Call::enter("Array::write_npy");
        // SAFETY: the array is borrowed for as long as the piece exists, which is only read.
        npy::write(self.inner.communicator(), path.as_ref(), &unsafe { self.piece() })
    }

    /// # Safety
    /// The array must stay borrowed while the piece is in use: mutably, if it is read into.
    pub(super) unsafe fn piece(&self) -> Piece {
        // SAFETY: the borrow keeps the block, and keeps other writers away.
        unsafe { self.inner.piece() }
    }

    fn block(&self) -> RawArrayViewMut<T, D> {
        let is_fortran = self.inner.order() == Order::Fortran;
        let start = match self.padded_shape.size() {
            0 => ptr::dangling_mut(),
            _ => ptr::with_exposed_provenance_mut(self.inner.address()),
        };
        // SAFETY: the array holds a dense, aligned block of this shape, whose size was checked.
        unsafe {
            RawArrayViewMut::from_shape_ptr(self.padded_shape.clone().set_f(is_fortran), start)
        }
    }

    fn owned(&self) -> RawArrayViewMut<T, D> {
        let (mut view, axes) = (self.block(), &self.decomposition.axes);
        let layout: &mut ndarray::LayoutRef<T, D> = view.as_mut();
        layout.slice_each_axis_inplace(|whole| {
            let halo = axes[whole.axis.index()].halo;
            Slice::from(halo..whole.len - halo)
        });
        view
    }
}

impl<'a, T: Number, D: Dimension> HaloExchange<'a, T, D> {
    /// This rank's own elements.
    pub fn local(&self) -> ArrayView<'a, T, D> {
        self.array.local()
    }

    /// Collective: returns once the halos are filled and the neighbours have what they need.
    pub fn end(self) -> Result<()> {
        let _call = transom_comm::Call::enter("HaloExchange::end");
        Transfer::Halos(&[&self.array.inner]).end(None).map(drop)
    }
}

impl<T, D: Dimension> fmt::Debug for Array<T, D> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = out.debug_struct("Array");
        fields
            .field("shape", &self.shape.slice())
            .field("spans", &self.inner.block().spans)
            .finish()
    }
}
