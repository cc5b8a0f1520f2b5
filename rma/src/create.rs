//! Making windows (MPI 5.0, section 12.2). Whatever fails on one rank fails on all.
//!
//! The ranks of each host describe their parts to each other, [place](crate::placement) them, and
//! work out their routes to each other. Between hosts, only a few words pass along trees.

use std::sync::{Arc, Mutex};

use transom_comm::{Communicator, Info, Rank, Result, Service, bail, check, host};

use crate::check::Ledger;
use crate::heap::{self, Home};
use crate::latch::Holder;
use crate::peers::{Part, Peer, Peers};
use crate::placement::{Offer, Placement};
use crate::remote::{Exposed, Origin};
use crate::route::{self, Route};
use crate::window::LEAK;
use crate::{Flavor, Segment, Window, hints};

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
        // SAFETY: only `create` brings memory, with this promise.
        unsafe { Window::build_on(parent.duplicate()?, parent, flavor, memory, info) }
    }

    /// Makes the window on a `communicator` of its own. The steps in which all take part are those
    /// of `parent`, which may have a board. It has the same ranks, or in a simulation those that exist.
    ///
    /// # Safety
    /// As for [`create`](Self::create), if that is the flavor.
    #[doc(hidden)]
    pub unsafe fn build_on(
        communicator: Communicator,
        parent: &Communicator,
        flavor: Flavor,
        memory: Segment,
        info: &Info,
    ) -> Result<Window> {
        let (rank, is_spread) = (communicator.rank(), communicator.hosts().is_some());
        if is_spread && flavor == Flavor::Shared {
            bail!(
                RmaShared,
                "the ranks share no memory: split them with MPI_COMM_TYPE_SHARED first"
            );
        }
        let (near, (part, hints)) = (parent.near(), parent.agree(describe(flavor, memory, info))?);
        let is_uniform = is_spread && parent.is_uniform([part.flavor, part.len, part.unit])?;
        if is_spread && !is_uniform && !parent.is_uniform(part.flavor)? {
            bail!(NotSame, "the ranks are making different kinds of window");
        }
        let mut parts = near.all_gather_value(part)?;
        if let Some(other) = parts.iter().position(|other| other.flavor != part.flavor) {
            bail!(NotSame, "ranks {rank} and {other} are making different kinds of window");
        }
        let placement = Placement::new(&communicator, near, flavor, &mut parts);
        let placement = if is_spread { parent.agree(placement) } else { placement }?;
        let peer = |(place, part)| make_peer(flavor, &placement, place, part);
        // Where there is RDMA, each part has a key of its own.
        let has_keys = flavor != Flavor::Dynamic && host().has_rdma();
        let common = Part { len: part.len, unit: part.unit, route: Route::Served };
        let common = (is_uniform && !has_keys).then_some(common);
        let near_peers = parts.iter().enumerate().map(peer).collect();
        let peers = Peers::new(communicator.size(), near_peers, near.rank(), common);
        let is_private =
            |part: &Offer| flavor == Flavor::Create && part.len > 0 && !part.home.is_shared();
        let has_unmapped = is_spread
            || flavor == Flavor::Dynamic
            || !placement.is_mapped
            || parts.iter().any(is_private);
        let origin = (has_unmapped && peers.size > 1)
            .then(|| {
                let (own, control) = (peers[rank].mapped, placement.control.clone());
                let part = (flavor != Flavor::Dynamic).then_some(own);
                let service = Service::of(&communicator);
                // SAFETY: the part stays valid until the window is freed, which closes the service.
                let opened =
                    service.open(unsafe { Exposed::new(&communicator, control.clone(), part) });
                parent.agree(opened).inspect_err(|_| service.close())?;
                Result::Ok(Arc::new(Origin::new(&communicator, control)))
            })
            .transpose()?;
        let is_checked = check::is_on() && !communicator.spans_jobs();
        let ledger = is_checked
            .then(|| Ledger::new(&communicator, peers[rank].mapped).map(Box::new))
            .transpose()?;
        let is_watched = check::is_on() || host().tolerates_failures();
        let window = Window {
            is_immediate: origin.is_none() && !is_watched,
            is_watched,
            is_spread,
            origin,
            ledger,
            copy_paths: Mutex::default(),
            epochs: Default::default(),
            peers,
            permit: Default::default(),
            pace: Default::default(),
            rank,
            place: near.rank(),
            holder: Holder::of(host().me()),
            control: placement.control.clone(),
            placement: Some(placement),
            communicator,
            flavor,
            hints: Mutex::new(hints),
            name: Default::default(),
            empty_regions: Default::default(),
            freed: Default::default(),
        };
        window.show_title();
        check::made(LEAK, window.communicator.context().0);
        Ok(window)
    }
}

fn describe(flavor: Flavor, memory: Segment, info: &Info) -> Result<(Offer, Info)> {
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
    let part = Offer {
        flavor: flavor as usize,
        address,
        len,
        unit,
        alignment: hints::alignment(info)?.unwrap_or(1),
        allows_gaps: hints::allows_gaps(&hints).into(),
        home: if flavor == Flavor::Create && len > 0 {
            heap::home_of(address..address + len)?
        } else {
            Home::default()
        },
    };
    Ok((part, hints))
}

/// With its rank in the window.
fn make_peer(flavor: Flavor, placement: &Placement, place: usize, part: &Offer) -> (Rank, Peer) {
    let (rank, process) = (placement.control.rank_at(place), placement.control.near.process(place));
    let mapped = placement.address_of(flavor, place, part);
    let is_empty = flavor == Flavor::Create && part.len == 0;
    let route =
        match route::choose(process, part.address, mapped.or(is_empty.then_some(part.address))) {
            Route::Copied { .. } if part.home.is_on_gpu() => Route::Served,
            route => route,
        };
    let mapped = match route {
        Route::Mapped { base } if !part.home.is_on_gpu() || process == host().me() => {
            Segment { address: base.0, len: part.len, unit: part.unit }
        }
        _ => Segment { address: 0, len: 0, unit: part.unit },
    };
    let peer = Peer {
        permit: Default::default(),
        mapped,
        direct_len: if check::is_on() || part.home.is_on_gpu() { 0 } else { mapped.len },
        latch: placement.control.latch_address(rank),
        part: Part { len: part.len, unit: part.unit, route }.into(),
        attachments: (flavor == Flavor::Dynamic).then(Box::default),
    };
    (rank, peer)
}
