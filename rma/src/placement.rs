//! Where the parts of a new window lie, and which of them each rank maps.
//!
//! Each host decides for itself, and here a rank is a place among its host's.
//! They share one block: the control words, then the parts that the window allocates.
//! Under a limit on address space or on file size that may not fit. Then each rank keeps its part
//! to itself, and the others reach it as they would the program's own memory.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use memmap2::MmapMut;
use nix::sys::resource::{Resource, getrlimit};
use transom_comm::{Communicator, Error, ErrorClass, Rank, Result, bail, host};
use transom_gpu::{Allocation, Device, Export, Import};
use transom_transport::{SharedMemory, locked};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

use crate::Flavor;
use crate::control::ControlBlock;
use crate::heap::{Home, private_memory};

/// Allocated parts start on pages of their own, which then lie near the rank that touches them first.
const PAGE: usize = 4096;

/// What a rank tells the others of its part.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Offer {
    pub flavor: usize,
    /// In its own process, if the memory is private or the program's.
    pub address: usize,
    pub len: usize,
    pub unit: usize,
    pub alignment: usize,
    pub allows_gaps: usize,
    pub home: Home,
}

/// The memory that a window holds on to in this process.
pub(crate) struct Placement {
    pub control: Arc<ControlBlock>,
    /// Whether the ranks have mapped what they could of each other.
    pub is_mapped: bool,
    offsets: Vec<usize>,
    /// The rank whose shift all allocated parts follow, if they are contiguous.
    leader: Option<Rank>,
    /// For each rank, the block of `MPI_Alloc_mem` that holds its part.
    homes: Vec<Option<SharedMemory>>,
    /// The same for parts in a GPU's memory, or nothing if there are none.
    imports: Mutex<Vec<Option<Import>>>,
    _private: Option<MmapMut>,
}

impl Placement {
    /// Collective over `communicator`, which is this host's share of the `window`. The addresses
    /// of its `parts` are brought up to date.
    pub fn new(
        window: &Communicator,
        communicator: &Communicator,
        flavor: Flavor,
        parts: &mut [Offer],
    ) -> Result<Self> {
        match Placement::mapped(window, communicator, flavor, parts) {
            Err(error) if error.class() == ErrorClass::NoMem && flavor != Flavor::Shared => {}
            placed => return placed,
        }
        let rank = communicator.rank();
        let allocate = || {
            host().check_memory(
                parts.iter().fold(0, |sum: usize, part| sum.saturating_add(part.len)),
            )?;
            private_memory(parts[rank].len.saturating_add(parts[rank].alignment))
        };
        let mut private =
            communicator.agree((flavor == Flavor::Allocate).then(allocate).transpose())?;
        if let Some(memory) = &mut private {
            let own =
                memory.as_mut_ptr().expose_provenance().next_multiple_of(parts[rank].alignment);
            let addresses = communicator.all_gather_value(own)?;
            parts.iter_mut().zip(addresses).for_each(|(part, address)| part.address = address);
        }
        let memory = communicator.share_memory(Ok(ControlBlock::bytes(window, communicator)))?;
        let control = ControlBlock::new(memory, window, communicator).into();
        Ok(Placement {
            control,
            is_mapped: false,
            offsets: Vec::new(),
            leader: None,
            homes: Vec::new(),
            imports: Mutex::default(),
            _private: private,
        })
    }

    fn mapped(
        window: &Communicator,
        communicator: &Communicator,
        flavor: Flavor,
        parts: &[Offer],
    ) -> Result<Self> {
        let rank = communicator.rank();
        let (offsets, leader, bytes) =
            arrange(flavor, parts, ControlBlock::bytes(window, communicator));
        let control = ControlBlock::new(
            communicator.share_memory(check_room(flavor, parts, rank).and(bytes))?,
            window,
            communicator,
        );
        let start = control.address() + offsets[rank];
        control
            .header(window.rank())
            .shift
            .store((start.next_multiple_of(parts[rank].alignment) - start) as u64, Relaxed);
        let map = |(other, part): (Rank, &Offer)| {
            (other != rank && part.home.is_shared())
                .then(|| host().map(part.home.block))
                .transpose()
        };
        let homes: transom_transport::Result<_> = parts.iter().enumerate().map(map).collect();
        // This also publishes the shifts.
        let homes = communicator.agree(homes.map_err(Error::from))?;
        Ok(Placement {
            control: control.into(),
            is_mapped: true,
            offsets,
            leader,
            homes,
            imports: import_parts(communicator, parts)?.into(),
            _private: None,
        })
    }

    /// A GPU's memory must not be freed while another process has it mapped.
    pub fn close_imports(&self) {
        locked(&self.imports).clear();
    }

    /// Where this process has mapped the `part` of `rank`.
    pub fn address_of(&self, flavor: Flavor, rank: Rank, part: &Offer) -> Option<usize> {
        match flavor {
            _ if !self.is_mapped => None,
            Flavor::Dynamic => None,
            Flavor::Create if part.home.is_on_gpu() => {
                locked(&self.imports)[rank].as_ref()?.address_of(part.address, part.len)
            }
            Flavor::Create => {
                Some(self.homes[rank].as_ref()?.as_ptr().expose_provenance() + part.home.offset)
            }
            // Among parts that do not follow each other, an empty one has no place.
            Flavor::Shared if self.leader.is_none() && part.len == 0 => Some(0),
            Flavor::Allocate | Flavor::Shared => {
                let leader = self.control.rank_at(self.leader.unwrap_or(rank));
                let shift = self.control.header(leader).shift.load(Relaxed);
                Some(self.control.address() + self.offsets[rank] + shift as usize)
            }
        }
    }
}

/// Maps the parts that are in a GPU's memory, as far as the driver will. Collective.
fn import_parts(communicator: &Communicator, parts: &[Offer]) -> Result<Vec<Option<Import>>> {
    if !parts.iter().any(|part| part.home.is_on_gpu()) {
        return Ok(Vec::new());
    }
    let (me, none) = (communicator.rank(), Export::new_zeroed());
    let own = Some(&parts[me]).filter(|part| part.home.is_on_gpu());
    let export = own.and_then(|part| Export::of(part.address, part.len));
    let exports = communicator.all_gather_value(export.unwrap_or(none))?;
    let device = own.and_then(|part| Allocation::at(part.address).ok()?).map(|it| it.device);
    let device = device.or_else(Device::current);
    let import = |(rank, export): (Rank, &Export)| {
        let device = device.filter(|_| rank != me && *export != none)?;
        device.import(communicator.group().process(rank).index(), export)
    };
    Ok(exports.iter().enumerate().map(import).collect())
}

/// Others' parts must leave most of a limited address space to the program.
fn check_room(flavor: Flavor, parts: &[Offer], rank: Rank) -> Result<()> {
    let is_mapped = |&(other, part): &(Rank, &Offer)| {
        other != rank && (flavor == Flavor::Allocate || part.home.is_shared())
    };
    let others = parts
        .iter()
        .enumerate()
        .filter(is_mapped)
        .fold(0, |sum: u64, (_, part)| sum.saturating_add(part.len as u64));
    if others > 0 && getrlimit(Resource::RLIMIT_AS).is_ok_and(|(limit, _)| others > limit / 2) {
        bail!(
            NoMem,
            "the other ranks' parts would take over half of the address space (ulimit -v)"
        );
    }
    Ok(())
}

/// Where allocated parts lie in the block before they are aligned, their leader, and the block's length.
/// The control words `end` where the parts may begin.
fn arrange(
    flavor: Flavor,
    parts: &[Offer],
    mut end: usize,
) -> (Vec<usize>, Option<Rank>, Result<usize>) {
    if matches!(flavor, Flavor::Create | Flavor::Dynamic) {
        return (vec![0; parts.len()], None, Ok(end));
    }
    let contiguous = flavor == Flavor::Shared && parts.iter().any(|part| part.allows_gaps == 0);
    let leader = contiguous.then(|| parts.iter().position(|part| part.len > 0).unwrap_or(0));
    // A mapping is aligned to a page, so only a stricter alignment needs room to shift.
    let room_to_shift = |part: &Offer| part.alignment.saturating_sub(PAGE);
    let mut offsets = Vec::with_capacity(parts.len());
    let placed = parts.iter().enumerate().try_for_each(|(rank, part)| {
        if !contiguous || rank == 0 {
            end = end.checked_next_multiple_of(PAGE)?;
        }
        offsets.push(end);
        end = end.checked_add(part.len)?.checked_add(if contiguous {
            0
        } else {
            room_to_shift(part)
        })?;
        Some(())
    });
    let bytes = placed
        .and_then(|()| end.checked_add(leader.map_or(0, |leader| room_to_shift(&parts[leader]))));
    let too_large = || {
        Error::new(
            ErrorClass::NoMem,
            "the parts of the window do not fit the address space together",
        )
    };
    (offsets, leader, bytes.ok_or_else(too_large))
}
