//! Making windows (MPI 5.0, section 12.2). Whatever fails on one rank fails on all.
//!
//! The ranks describe their parts to each other, the first of each host allocates one block for the control
//! words and any data, and each rank works out its route to every other.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use transom_comm::{Communicator, Error, ErrorClass, Info, Rank, Result, bail, check, host};
use transom_transport::{SharedId, SharedMemory};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::control::Control;
use crate::epoch::Epochs;
use crate::far::Far;
use crate::heap::{self, Home};
use crate::remote::{Connection, Latches, Office};
use crate::window::{LEAK, Peer, Route};
use crate::{Flavor, Segment, Window, hints};

/// Allocated parts start on pages of their own, which then lie near the rank that touches them first.
const PAGE: usize = 4096;

/// What a rank tells the others of its part.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Offer {
    flavor: usize,
    address: usize,
    len: usize,
    unit: usize,
    alignment: usize,
    allows_gaps: usize,
    home: Home,
    mailbox: SharedId,
}

/// Where allocated parts lie in the window's block, before they are aligned.
struct Arrangement {
    offsets: Vec<usize>,
    /// The rank whose shift all parts follow, if they are contiguous.
    leader: Option<Rank>,
    bytes: usize,
}

/// What this rank has mapped of one target.
struct Approach {
    block: Option<SharedMemory>,
    connection: Option<Connection>,
}

impl Window {
    /// Makes a window with `len` zeroed bytes on this rank. Collective.
    pub fn allocate(
        communicator: &Communicator,
        len: usize,
        unit: usize,
        info: &Info,
    ) -> Result<Window> {
        Window::build(communicator, Flavor::Allocate, Segment { address: 0, len, unit }, info)
    }

    /// The same, with the parts following each other unless a hint allows gaps. Collective.
    pub fn allocate_shared(
        communicator: &Communicator,
        len: usize,
        unit: usize,
        info: &Info,
    ) -> Result<Window> {
        Window::build(communicator, Flavor::Shared, Segment { address: 0, len, unit }, info)
    }

    /// Makes a window on memory that the program has. Collective.
    ///
    /// # Safety
    /// The memory must stay valid for any access until the window is freed.
    pub unsafe fn create(
        communicator: &Communicator,
        memory: Segment,
        info: &Info,
    ) -> Result<Window> {
        Window::build(communicator, Flavor::Create, memory, info)
    }

    /// Makes a window that memory can be attached to. Collective.
    pub fn dynamic(communicator: &Communicator, info: &Info) -> Result<Window> {
        Window::build(communicator, Flavor::Dynamic, Segment { address: 0, len: 0, unit: 1 }, info)
    }

    fn build(
        parent: &Communicator,
        flavor: Flavor,
        memory: Segment,
        info: &Info,
    ) -> Result<Window> {
        if parent.is_inter() {
            bail!(Comm, "a window cannot be made on an intercommunicator; merge it first");
        }
        let communicator = parent.duplicate()?;
        let (rank, ranks) = (communicator.rank(), communicator.size());
        let leader = communicator.hosts().map_or(0, |hosts| hosts.near()[0]);
        let is_spread = communicator.hosts().is_some();
        let is_far = |rank| !host().is_near(communicator.group().process(rank));
        if is_spread && flavor == Flavor::Shared {
            bail!(
                RmaShared,
                "the ranks share no memory: split them with MPI_COMM_TYPE_SHARED first"
            );
        }
        let (offer, hints, office) = communicator.agree(make_offer(flavor, memory, info, ranks))?;
        let offers = communicator.all_gather_value(offer)?;
        if let Some(other) = offers.iter().position(|other| other.flavor != offer.flavor) {
            bail!(NotSame, "ranks {rank} and {other} are making different kinds of window");
        }
        let office = office.filter(|_| offers.iter().any(Offer::may_be_private));
        let on_this_host = |rank| if is_far(rank) { Offer::default() } else { offers[rank] };
        let allocate = |arrangement: Arrangement| {
            let own = (rank == leader).then(|| host().allocate(arrangement.bytes)).transpose()?;
            Ok((arrangement, own))
        };
        let arranged = arrange(flavor, &(0..ranks).map(on_this_host).collect::<Vec<_>>());
        let (arrangement, own) = communicator.agree(arranged.and_then(allocate))?;
        let block = own.as_ref().map(SharedMemory::id).unwrap_or_default();
        let block = match is_spread {
            true => communicator.all_gather_value(block)?[leader],
            false => communicator.broadcast_value(block, 0)?,
        };
        let prepare = || {
            let control = Control::new(own.map_or_else(|| host().map(block), Ok)?, ranks);
            let (header, start) =
                (control.header(rank), control.address() + arrangement.offsets[rank]);
            header.latch_address.store(control.latch_address(rank) as u64, Relaxed);
            header.shift.store((start.next_multiple_of(offer.alignment) - start) as u64, Relaxed);
            let approaches = approach_all(&communicator, &offers, office.as_ref());
            // Peers may still be mapping the block, so even a rank that has failed holds on to it.
            Ok((control, approaches))
        };
        let prepared: Result<_> = prepare();
        let outcome = prepared.as_ref().and_then(|(_, approaches)| approaches.as_ref());
        // This also publishes the headers.
        communicator.agree(outcome.map(drop).map_err(Error::clone))?;
        let (control, approaches) = prepared?;

        let peer = |(target, approach)| {
            let shift =
                control.header(arrangement.leader.unwrap_or(target)).shift.load(Relaxed) as usize;
            let allocated = control.address() + arrangement.offsets[target] + shift;
            // Among parts that do not follow each other, an empty one has no place.
            let is_nowhere =
                flavor == Flavor::Shared && arrangement.leader.is_none() && offers[target].len == 0;
            let allocated = if is_nowhere { 0 } else { allocated };
            make_peer(flavor, &offers[target], approach, allocated, &control, target)
        };
        let mut peers: Box<[Peer]> = approaches?.into_iter().enumerate().map(peer).collect();
        if is_spread {
            let own = [peers[rank].mapped.address, peers[rank].latch];
            let addresses = communicator.all_gather_value(own)?.into_iter().enumerate();
            for (target, [address, latch]) in addresses.filter(|&(target, _)| is_far(target)) {
                let (peer, Offer { len, unit, .. }) = (&mut peers[target], offers[target]);
                (peer.mapped, peer.direct_len) = (Segment { address: 0, len: 0, unit }, 0);
                peer.route = Route::Far { address, len, latch };
            }
        }
        let control = Arc::new(control);
        let window = Window {
            is_immediate: office.is_none() && !is_spread && !check::is_on(),
            far: is_spread.then(|| Far::start(&communicator, &control, flavor).into()),
            ledger: check::is_on().then(Box::default),
            peers,
            permit: Default::default(),
            pace: Default::default(),
            office,
            rank,
            control,
            epochs: Epochs::new(ranks).into(),
            communicator,
            flavor,
            hints: Mutex::new(hints),
            name: Default::default(),
            empty_regions: Default::default(),
            freed: Default::default(),
        };
        window.communicator.set_title(window.title());
        check::made(LEAK, window.communicator.context().0);
        Ok(window)
    }
}

impl Offer {
    fn is_private(&self) -> bool {
        self.flavor == Flavor::Create as usize && self.len > 0 && !self.home.is_shared()
    }

    fn may_be_private(&self) -> bool {
        self.is_private() || self.flavor == Flavor::Dynamic as usize
    }
}

fn make_offer(
    flavor: Flavor,
    memory: Segment,
    info: &Info,
    ranks: usize,
) -> Result<(Offer, Info, Option<Arc<Office>>)> {
    let Segment { address, len, unit } = memory;
    if unit == 0 || unit > isize::MAX as usize {
        bail!(
            Disp,
            "the displacement unit is {}, but must be a positive number of bytes",
            unit as isize
        );
    }
    if address.checked_add(len).is_none_or(|end| end > isize::MAX as usize) {
        bail!(Size, "a window of {len} bytes does not fit the address space");
    }
    if flavor == Flavor::Create && address == 0 && len > 0 {
        bail!(Arg, "the window's base is a null pointer, but its size is {len} bytes");
    }
    let hints = hints::initial(info)?;
    let brings_memory = matches!(flavor, Flavor::Create | Flavor::Dynamic);
    let office = (brings_memory && ranks > 1).then(Office::get).transpose()?;
    let offer = Offer {
        flavor: flavor as usize,
        address,
        len,
        unit,
        alignment: hints::alignment(info)?.unwrap_or(1),
        allows_gaps: hints::allows_gaps(&hints).into(),
        home: if flavor == Flavor::Create && len > 0 {
            heap::home_of(address..address + len)
        } else {
            Home::default()
        },
        mailbox: office.as_ref().map(|office| office.mailbox_id()).unwrap_or_default(),
    };
    if let Some(office) = office.as_ref().filter(|_| offer.is_private()) {
        office.start_serving()?;
    }
    Ok((offer, hints, office))
}

fn arrange(flavor: Flavor, offers: &[Offer]) -> Result<Arrangement> {
    let mut end = Control::bytes(offers.len());
    if matches!(flavor, Flavor::Create | Flavor::Dynamic) {
        return Ok(Arrangement { offsets: vec![0; offers.len()], leader: None, bytes: end });
    }
    let contiguous = flavor == Flavor::Shared && offers.iter().any(|offer| offer.allows_gaps == 0);
    let leader = contiguous.then(|| offers.iter().position(|offer| offer.len > 0).unwrap_or(0));
    // A mapping is aligned to a page, so only a stricter alignment needs room to shift.
    let room_to_shift = |offer: &Offer| offer.alignment.saturating_sub(PAGE);
    let mut offsets = Vec::with_capacity(offers.len());
    let mut place = |(rank, offer): (Rank, &Offer)| {
        if !contiguous || rank == 0 {
            end = end.checked_next_multiple_of(PAGE)?;
        }
        offsets.push(end);
        end = end.checked_add(offer.len)?.checked_add(if contiguous {
            0
        } else {
            room_to_shift(offer)
        })?;
        Some(())
    };
    let placed = offers.iter().enumerate().try_for_each(&mut place);
    match placed
        .and_then(|()| end.checked_add(leader.map_or(0, |leader| room_to_shift(&offers[leader]))))
    {
        Some(bytes) => Ok(Arrangement { offsets, leader, bytes }),
        None => Err(Error::new(
            ErrorClass::NoMem,
            "the parts of the window do not fit the address space together",
        )),
    }
}

fn approach_all(
    communicator: &Communicator,
    offers: &[Offer],
    office: Option<&Arc<Office>>,
) -> Result<Vec<Approach>> {
    let approach = |(target, offer): (Rank, &Offer)| {
        let process = communicator.group().process(target);
        if target == communicator.rank() || !host().is_near(process) {
            return Ok(Approach { block: None, connection: None });
        }
        Ok(Approach {
            block: offer.home.is_shared().then(|| host().map(offer.home.block)).transpose()?,
            connection: office.map(|office| office.connect(process, offer.mailbox)).transpose()?,
        })
    };
    offers.iter().enumerate().map(approach).collect()
}

fn make_peer(
    flavor: Flavor,
    offer: &Offer,
    approach: Approach,
    allocated: usize,
    control: &Control,
    target: Rank,
) -> Peer {
    let Offer { address, len, unit, .. } = *offer;
    let latch = control.latch_address(target);
    let latches = Latches {
        at_origin: latch,
        at_target: control.header(target).latch_address.load(Relaxed) as usize,
    };
    let link = approach.connection.map(|connection| connection.into_link(latches));
    let nothing = Segment { address: 0, len: 0, unit };
    let at = |address, block| (Segment { address, len, unit }, Route::Mapped { _block: block });
    let (mapped, route) = match (flavor, approach.block, link) {
        (Flavor::Allocate | Flavor::Shared, ..) => at(allocated, None),
        (Flavor::Dynamic, _, link) => {
            (nothing, Route::Dynamic { attachments: Box::default(), link })
        }
        (Flavor::Create, Some(block), _) => {
            at(block.as_ptr().expose_provenance() + offer.home.offset, Some(block))
        }
        (Flavor::Create, None, Some(link)) if len > 0 => {
            (nothing, Route::Private { address, len, link })
        }
        // This rank's own memory, or none.
        (Flavor::Create, None, _) => at(address, None),
    };
    let direct_len = if check::is_on() { 0 } else { mapped.len };
    Peer { permit: Default::default(), mapped, direct_len, latch, route }
}
