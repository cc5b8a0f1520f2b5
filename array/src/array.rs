//! A distributed array: a block on each rank, in a window that its neighbours read.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use transom_comm::{Communicator, Info, Result, bail};
use transom_datatype::move_run;
use transom_rma::Window;
use zerocopy::IntoBytes;

use crate::collective::{check_same, own_communicator};
use crate::decomposition::byte_len;
use crate::halo::{HaloPlan, Synchronization};
use crate::{Axis, Block, Decomposition, Piece, Scalar, Span};

/// An array whose elements are spread over the ranks of a communicator.
pub struct Array {
    scalar: Scalar,
    decomposition: Decomposition,
    spans: Vec<Span>,
    communicator: Communicator,
    window: Window,
    halos: HaloPlan,
    is_exchanging: AtomicBool,
    /// The block, once it has left the window.
    reclaimed: Option<Vec<u128>>,
}

impl Array {
    /// Makes an array of zeros. Collective.
    pub fn new(
        parent: &Communicator,
        scalar: Scalar,
        decomposition: Decomposition,
        synchronization: Synchronization,
    ) -> Result<Array> {
        let communicator = own_communicator(parent)?;
        let Decomposition { axes, order, corners } = &decomposition;
        let mut numbers = vec![scalar.kind as usize, scalar.bytes, *order as usize];
        numbers.extend([usize::from(*corners), synchronization as usize]);
        for &Axis { len, ranks, cycle, halo, periodic } in axes {
            numbers.extend([len, ranks, cycle.unwrap_or(usize::MAX), halo, periodic.into()]);
        }
        check_same(
            &communicator,
            numbers.as_bytes(),
            "shape, type, decomposition or synchronisation for an array",
        )?;
        let decomposition = decomposition.resolve(communicator.size())?;
        // Rank 0 has the largest block, so all ranks or none fail here.
        byte_len(&decomposition.padded_shape(0), scalar.bytes)?;
        let rank = communicator.rank();
        let bytes = byte_len(&decomposition.padded_shape(rank), scalar.bytes)?;
        let window = Window::allocate(&communicator, bytes, scalar.bytes, &Info::default())?;
        let halos = HaloPlan::new(&communicator, &decomposition, scalar, synchronization)?;
        Ok(Array {
            scalar,
            spans: decomposition.spans(rank),
            decomposition,
            communicator,
            window,
            halos,
            is_exchanging: AtomicBool::new(false),
            reclaimed: None,
        })
    }

    /// Its axes, with the grid filled in.
    pub fn decomposition(&self) -> &Decomposition {
        &self.decomposition
    }

    /// What this rank owns along each axis.
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// The array's own copy of the communicator that it was made on.
    pub fn communicator(&self) -> &Communicator {
        &self.communicator
    }

    /// Where this rank's block starts, halos included. It is aligned for any scalar.
    pub fn address(&self) -> usize {
        match &self.reclaimed {
            Some(block) => block.as_ptr().expose_provenance(),
            None => self.window.local().address,
        }
    }

    /// This rank's elements, for reading or writing a file.
    ///
    /// # Safety
    /// The piece must not outlive the array, and is subject to [`Piece::new`].
    pub unsafe fn piece(&self) -> Result<Piece> {
        let halos: Vec<usize> = self.decomposition.axes.iter().map(|axis| axis.halo).collect();
        let block =
            Block { address: self.address(), halos: &halos, order: self.decomposition.order };
        // SAFETY: the window holds this block, and the caller promises the rest.
        unsafe { Piece::new(self.scalar, self.decomposition.shape(), self.spans.clone(), block) }
    }

    /// Starts to fill the halos. Until the end, the block must not change. Collective.
    pub fn begin_exchange(&self) -> Result<()> {
        if self.is_exchanging.swap(true, Relaxed) {
            bail!(RmaSync, "the array's last halo exchange was begun but never ended");
        }
        // SAFETY: the window holds the block, and is settled before the halos are lent or freed.
        unsafe { self.halos.begin(&self.window) }
    }

    /// Returns once the halos are filled and the neighbours have read this block. Collective.
    pub fn end_exchange(&self) -> Result<()> {
        self.halos.end(&self.window)?;
        self.is_exchanging.store(false, Relaxed);
        Ok(())
    }

    /// Makes sure that an exchange that was never ended writes to the halos no more. Local.
    pub fn settle(&self) {
        if self.is_exchanging.load(Relaxed) {
            // Gets that have failed write nothing more either.
            let _ = self.window.complete_reads(None);
        }
    }

    /// Makes sure that nobody else touches the block, which may move. Local.
    ///
    /// After an exchange that was never ended, neighbours may read the window at any time. No
    /// further exchange can begin, so the block can leave it.
    pub fn reclaim(&mut self) {
        if *self.is_exchanging.get_mut() && self.reclaimed.is_none() {
            self.settle();
            let served = self.window.local();
            let mut block = vec![0_u128; served.len.div_ceil(size_of::<u128>())];
            // SAFETY: both have the block's bytes.
            unsafe { move_run(block.as_mut_ptr().expose_provenance(), served.address, served.len) };
            self.reclaimed = Some(block);
        }
    }
}

impl Drop for Array {
    fn drop(&mut self) {
        self.settle();
        if !self.is_exchanging.load(Relaxed) {
            // SAFETY: in every mode, neighbours get at this block only during its own exchanges.
            unsafe { self.window.assume_freed() };
        }
    }
}
