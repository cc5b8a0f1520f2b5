//! A distributed array: a block on each rank, in a window that its neighbours read or in memory
//! that the program has.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use transom_comm::{Communicator, Info, Rank, Result, bail};
use transom_datatype::{Order, move_run};
use transom_rma::Window;
use transom_transport::locked;
use zerocopy::IntoBytes;

use crate::collective::{check_same, own_communicator};
use crate::decomposition::{byte_len, check_axes};
use crate::exchange::{Blocks, Flow, Neighbours};
use crate::layout::{Extent, Layout, Topology};
use crate::transfer::{Plans, SharedPlan};
use crate::{
    Axis, Block, Decomposition, Piece, Scalar, Share, Synchronization, cover, product_text,
};

/// An array whose elements are spread over the ranks of a communicator.
pub struct Array {
    pub(crate) scalar: Scalar,
    piece: Piece,
    layout: Layout,
    pub(crate) topology: Topology,
    pub(crate) communicator: Communicator,
    pub(crate) synchronization: Synchronization,
    /// Unless the memory is the program's.
    pub(crate) window: Option<Arc<Window>>,
    /// Those of the transfers in which this array comes first.
    pub(crate) plans: Mutex<Plans>,
    /// That of the transfer that it last took part in. Plans hold on to this only weakly.
    pub(crate) latest: Arc<Mutex<Option<SharedPlan>>>,
    pub(crate) is_busy: AtomicBool,
    /// The block, once it has left the window.
    reclaimed: Option<Vec<u128>>,
}

/// The halos around a block in the program's memory.
pub struct Surroundings {
    /// The ghost cells before and after the block along each axis. Ranks may differ in them.
    pub halos: Vec<[usize; 2]>,
    /// The axes whose ends are joined.
    pub periodic: Vec<bool>,
    /// Whether halos include the cells that lie diagonally from a block.
    pub corners: bool,
}

impl Array {
    /// Makes an array of zeros, and gives the decomposition with its grid filled in. Collective.
    pub fn new(
        parent: &Communicator,
        scalar: Scalar,
        decomposition: Decomposition,
        synchronization: Synchronization,
    ) -> Result<(Array, Decomposition)> {
        let communicator = own_communicator(parent)?;
        let Decomposition { axes, order, corners } = &decomposition;
        let mut numbers = vec![scalar.kind as usize, scalar.bytes, *order as usize];
        numbers.extend([usize::from(*corners), synchronization as usize]);
        for &Axis { len, ranks, cycle, halo, periodic } in axes {
            numbers.extend([len, ranks, cycle.unwrap_or(usize::MAX), halo, periodic.into()]);
        }
        let what = "shape, type, decomposition or synchronisation for an array";
        check_same(&communicator, numbers.as_bytes(), what)?;
        let decomposition = decomposition.resolve(communicator.size())?;
        let Decomposition { ref axes, order, corners } = decomposition;
        // Rank 0 has the largest block, so all ranks or none fail here.
        byte_len(&decomposition.padded_shape(0), scalar.bytes)?;
        byte_len(&decomposition.shape(), scalar.bytes)?;
        let padded = decomposition.padded_shape(communicator.rank());
        let window =
            Window::allocate(&communicator, byte_len(&padded, scalar.bytes)?, 1, &Info::default())?;
        let widths: Vec<usize> = axes.iter().map(|axis| axis.halo).collect();
        let block = Block {
            spans: decomposition.spans(communicator.rank()),
            address: window.local().address,
            strides: Block::strides(&padded, scalar.bytes, order)?,
        };
        let (shape, block) = (decomposition.shape(), block.within(&widths));
        // SAFETY: the window holds this block, and the piece is lent only by `piece`.
        let piece = unsafe { Piece::new(scalar.into(), shape, order, Share::Dealt, block) }?;
        let around = Surroundings {
            halos: widths.iter().map(|&width| [width; 2]).collect(),
            periodic: axes.iter().map(|axis| axis.periodic).collect(),
            corners,
        };
        let mut array = Array::of(communicator, scalar, piece, &around)?;
        (array.window, array.synchronization) = (Some(window.into()), synchronization);
        Ok((array, decomposition))
    }

    /// Makes an array of the boxes that the ranks have, and gives all ranks the error of any. Collective.
    ///
    /// # Safety
    /// The piece, and the halos around it, must stay valid for as long as the array exists.
    pub unsafe fn wrap(
        parent: &Communicator,
        given: Result<(Piece, Surroundings)>,
    ) -> Result<Array> {
        let communicator = own_communicator(parent)?;
        let checked = given.and_then(|(piece, around)| Ok((around.check(&piece)?, piece, around)));
        let (scalar, mut piece, around) = communicator.agree(checked)?;
        let mut numbers =
            vec![scalar.kind as usize, scalar.bytes, piece.order as usize, around.corners.into()];
        numbers
            .extend(piece.shape.iter().copied().chain(around.periodic.iter().map(|&it| it.into())));
        check_same(
            &communicator,
            numbers.as_bytes(),
            "shape, type, order or periods for an array",
        )?;
        cover::check(&communicator, &piece)?;
        piece.share = Share::Dealt;
        Array::of(communicator, scalar, piece, &around)
    }

    fn of(
        communicator: Communicator,
        scalar: Scalar,
        piece: Piece,
        around: &Surroundings,
    ) -> Result<Array> {
        let periods = piece.shape.iter().zip(&around.periodic).map(|(&len, is)| is.then_some(len));
        Ok(Array {
            scalar,
            layout: Layout::gather(
                &communicator,
                &Extent::all_of(&piece.blocks[0], &around.halos),
            )?,
            topology: Topology { periods: periods.collect(), corners: around.corners },
            piece,
            communicator,
            synchronization: Synchronization::Notify,
            window: None,
            plans: Mutex::default(),
            latest: Arc::default(),
            is_busy: AtomicBool::new(false),
            reclaimed: None,
        })
    }

    /// The type of its elements.
    pub fn scalar(&self) -> Scalar {
        self.scalar
    }

    /// The lengths of the whole array.
    pub fn shape(&self) -> &[usize] {
        &self.piece.shape
    }

    /// How the whole array lies in a file.
    pub fn order(&self) -> Order {
        self.piece.order
    }

    /// This rank's own cells.
    pub fn block(&self) -> &Block {
        &self.piece.blocks[0]
    }

    /// This rank's ghost cells before and after its own, along each axis.
    pub fn halos(&self) -> Vec<[usize; 2]> {
        self.layout.of(self.communicator.rank()).iter().map(|axis| axis.halo).collect()
    }

    /// The array's own copy of the communicator that it was made on.
    pub fn communicator(&self) -> &Communicator {
        &self.communicator
    }

    /// Where this rank's block starts, halos included. In a window it is aligned for any scalar.
    pub fn address(&self) -> usize {
        let axes = self.layout.of(self.communicator.rank()).iter();
        let lead = axes.map(|axis| axis.stride.wrapping_mul(axis.halo[0] as isize));
        lead.fold(self.block().address, usize::wrapping_sub_signed)
    }

    /// This rank's elements, for reading or writing a file.
    ///
    /// # Safety
    /// The piece must not outlive the array, and is subject to [`Piece::new`].
    pub unsafe fn piece(&self) -> Piece {
        self.piece.clone()
    }

    pub(crate) fn blocks(&self) -> Blocks<'_> {
        Blocks {
            layout: &self.layout,
            address: self.block().address,
            window: self.window.as_deref(),
        }
    }

    /// Copies the whole array to `root`, which alone gives a piece for it. Collective.
    pub fn gather(&self, root: Rank, whole: Result<Option<Piece>>) -> Result<()> {
        self.with_whole(root, whole, "gather", |own, whole| [Blocks { window: None, ..own }, whole])
    }

    /// The reverse. Collective.
    ///
    /// # Safety
    /// No reference to this rank's cells may exist.
    pub unsafe fn scatter(&self, root: Rank, whole: Result<Option<Piece>>) -> Result<()> {
        self.with_whole(root, whole, "scatter", |own, whole| [whole, own])
    }

    fn with_whole(
        &self,
        root: Rank,
        whole: Result<Option<Piece>>,
        verb: &str,
        ends: impl for<'a> FnOnce(Blocks<'a>, Blocks<'a>) -> [Blocks<'a>; 2],
    ) -> Result<()> {
        let communicator = self.communicator.duplicate()?;
        check_same(
            &communicator,
            format!("{verb} {root}").as_bytes(),
            &format!("root or call for a {verb}"),
        )?;
        let block = communicator.agree(whole.and_then(|whole| self.block_of_whole(root, whole)))?;
        let extents = Extent::all_of(&block, &vec![[0; 2]; self.shape().len()]);
        let layout = Layout::gather(&communicator, &extents)?;
        let [from, to] =
            ends(self.blocks(), Blocks { layout: &layout, address: block.address, window: None });
        let flow = Flow { scalar: self.scalar, order: self.order(), from, to, halos: None };
        // SAFETY: the round is over before this returns. The piece's maker vouches for the whole,
        // and the caller of `scatter` for the cells that it writes.
        let mut plan = unsafe { Neighbours::new(communicator, &[flow]) }?;
        let outcome = plan.begin().and_then(|()| plan.end(None));
        plan.settle();
        outcome.map(drop)
    }

    /// The root's block, or an empty one on the other ranks.
    fn block_of_whole(&self, root: Rank, whole: Option<Piece>) -> Result<Block> {
        let (shape, ranks) = (self.shape(), self.communicator.size());
        if root >= ranks {
            bail!(Root, "root {root} is not one of the {ranks} ranks");
        }
        if self.is_busy.load(Relaxed) {
            bail!(RmaSync, "the array's last exchange was begun but never ended");
        }
        if root != self.communicator.rank() {
            return Block::whole(0, &vec![0; shape.len()], self.scalar.bytes, self.order());
        }
        let Some(mut whole) = whole else { bail!(Buffer, "the root must give the whole array") };
        if whole.element != self.piece.element {
            bail!(Type, "the root gives {}, but the array holds {}", whole.element, self.scalar);
        }
        let block = whole.blocks.swap_remove(0);
        if block.lens() != shape || whole.shape != shape {
            let (given, wanted) = (product_text(&block.lens()), product_text(shape));
            bail!(Dims, "the root gives the shape {given}, but the array has {wanted}");
        }
        Ok(block)
    }

    /// Makes sure that an exchange that was never ended writes to the halos no more. Local.
    pub fn settle(&self) {
        if self.is_busy.load(Relaxed)
            && let Some(plan) = locked(&self.latest).clone()
        {
            locked(&plan).abandon();
        }
    }

    /// Makes sure that nobody else touches the block, which may move. Local.
    ///
    /// After an exchange that was never ended, neighbours may read the window at any time. No
    /// further exchange can begin, so the block can leave it.
    pub fn reclaim(&mut self) {
        if let Some(window) =
            self.window.as_ref().filter(|_| self.is_busy.load(Relaxed) && self.reclaimed.is_none())
        {
            self.settle();
            let served = window.local();
            let mut block = vec![0_u128; served.len.div_ceil(size_of::<u128>())];
            let address = block.as_mut_ptr().expose_provenance();
            // SAFETY: both have the block's bytes.
            unsafe { move_run(address, served.address, served.len) };
            let own = &mut self.piece.blocks[0].address;
            *own = address + (*own - served.address);
            self.reclaimed = Some(block);
        }
    }
}

impl Surroundings {
    /// Gives the type of the elements, if they can have these halos.
    fn check(&self, piece: &Piece) -> Result<Scalar> {
        let axes = piece.shape.len();
        check_axes(axes)?;
        if self.halos.len() != axes || self.periodic.len() != axes {
            bail!(Dims, "an array of {axes} dimensions needs as many halos and periods");
        }
        let padded = |(len, [before, after]): (usize, &[usize; 2])| {
            len.saturating_add(*before).saturating_add(*after)
        };
        let padded: Vec<usize> =
            piece.blocks[0].lens().into_iter().zip(&self.halos).map(padded).collect();
        byte_len(&padded, piece.element.bytes())?;
        match piece.element.scalar() {
            Some(scalar) => Ok(scalar),
            None => bail!(Type, "an array with halos holds numbers, not {}", piece.element),
        }
    }
}

impl Drop for Array {
    fn drop(&mut self) {
        self.settle();
        if let Some(window) = self.window.as_ref().filter(|_| !self.is_busy.load(Relaxed)) {
            // SAFETY: neighbours get at this block only during its own transfers.
            unsafe { window.assume_freed() };
        }
    }
}
