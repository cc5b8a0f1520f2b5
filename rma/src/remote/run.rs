//! Runs commands, in the target with loads and stores or in the origin with single copy.

use std::io;
use std::mem::MaybeUninit;

use smallvec::SmallVec;
use transom_comm::host;
use transom_datatype::{Builtin, Kernel, Strided, move_run, move_strided};
use transom_transport::{Process, Span};
use zerocopy::FromBytes;

use super::command::{ACCUMULATE, COMPARE_AND_SWAP, GET, Header, PUT, Piece};
use crate::latch::Latch;

/// Which way data moves, as the target's memory sees it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    In,
    Out,
}

/// The target's memory, as the process that runs the commands reaches it.
pub(crate) trait Memory {
    const IS_OWN: bool;

    /// Copies between `pieces` and the bytes at `packed`, by the time that `settle` returns.
    ///
    /// # Safety
    /// Both stay valid until then.
    unsafe fn copy(
        &mut self,
        direction: Direction,
        pieces: &[Piece],
        packed: usize,
    ) -> io::Result<()>;

    fn settle(&mut self) -> io::Result<()>;
}

/// This process is the target.
pub(crate) struct OwnMemory;

impl Memory for OwnMemory {
    const IS_OWN: bool = true;

    unsafe fn copy(
        &mut self,
        direction: Direction,
        pieces: &[Piece],
        mut packed: usize,
    ) -> io::Result<()> {
        for piece in pieces {
            let (len, count) = (piece.len as usize, piece.count as usize);
            let here = Strided { address: piece.address, stride: piece.stride };
            let there = Strided { address: packed, stride: len as isize };
            let (to, from) = if direction == Direction::In { (here, there) } else { (there, here) };
            // SAFETY: the caller's promise.
            unsafe { move_strided(to, from, len, count) };
            packed += len * count;
        }
        Ok(())
    }

    fn settle(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// This process is the origin. Successive copies in one direction share a system call.
pub(crate) struct PeerMemory {
    peer: Process,
    direction: Direction,
    local: SmallVec<[Span; 8]>,
    remote: SmallVec<[Span; 8]>,
}

impl PeerMemory {
    pub fn new(peer: Process) -> Self {
        PeerMemory {
            peer,
            direction: Direction::In,
            local: SmallVec::new(),
            remote: SmallVec::new(),
        }
    }

    /// Adds runs of equal total length to the next system call.
    ///
    /// # Safety
    /// Both stay valid until `settle` returns.
    pub unsafe fn queue(
        &mut self,
        direction: Direction,
        local: impl Iterator<Item = (usize, usize)>,
        remote: impl Iterator<Item = (usize, usize)>,
    ) -> io::Result<()> {
        if direction != self.direction {
            self.settle()?;
            self.direction = direction;
        }
        let span = |(address, len)| Span { address, len };
        self.local.extend(local.map(span));
        self.remote.extend(remote.map(span));
        Ok(())
    }
}

impl Memory for PeerMemory {
    const IS_OWN: bool = false;

    unsafe fn copy(
        &mut self,
        direction: Direction,
        pieces: &[Piece],
        packed: usize,
    ) -> io::Result<()> {
        let len = pieces.iter().map(|piece| piece.len as usize * piece.count as usize).sum();
        let runs = pieces.iter().flat_map(|piece| {
            let start = Strided { address: piece.address, stride: piece.stride };
            (0..piece.count as usize).map(move |run| (start.skip(run).address, piece.len as usize))
        });
        // SAFETY: the caller's promise.
        unsafe { self.queue(direction, std::iter::once((packed, len)), runs) }
    }

    fn settle(&mut self) -> io::Result<()> {
        // SAFETY: `queue`'s callers keep the spans valid until now.
        let copied = unsafe {
            match self.direction {
                Direction::In => host().write_to(self.peer, &self.local, &self.remote),
                Direction::Out => host().read_from(self.peer, &self.local, &self.remote),
            }
        };
        self.local.clear();
        self.remote.clear();
        copied
    }
}

/// Runs a list of commands in order.
///
/// # Safety
/// The memory and the latches that they name belong to live windows.
pub(crate) unsafe fn run_all<M: Memory>(mut commands: &mut [u8], memory: &mut M) -> io::Result<()> {
    let mut spare = SmallVec::<[MaybeUninit<u8>; 256]>::new();
    loop {
        let (header, rest) =
            Header::mut_from_prefix(commands).expect("a list has room for its end");
        if header.code == 0 {
            return memory.settle();
        }
        let (pieces, rest) = <[Piece]>::mut_from_prefix_with_elems(rest, header.pieces as usize)
            .expect("a command lies within its list");
        let (data, rest) = rest.split_at_mut(header.data_bytes());
        commands = rest;
        let data = data.as_mut_ptr().expose_provenance();
        // SAFETY: the caller vouches for the pieces. The data is as long, and outlives the loop.
        unsafe {
            match header.code {
                PUT => memory.copy(Direction::In, pieces, data)?,
                GET => memory.copy(Direction::Out, pieces, data)?,
                _ => {
                    spare.reserve(header.len as usize);
                    update(header, pieces, data, spare.as_mut_ptr().expose_provenance(), memory)?;
                }
            }
        }
    }
}

/// Runs an atomic command.
///
/// # Safety
/// As for [`run_all`]. `data` is the command's, and `old` has room for its length.
unsafe fn update<M: Memory>(
    header: &Header,
    pieces: &[Piece],
    data: usize,
    old: usize,
    memory: &mut M,
) -> io::Result<()> {
    let len = header.len as usize;
    let latch = if M::IS_OWN { header.latches.at_target } else { header.latches.at_origin };
    let kernel = (header.code != COMPARE_AND_SWAP)
        .then(|| Kernel::from_bits(header.kernel).expect("the origin had it"));
    memory.settle()?;
    // SAFETY: the caller's promise covers the latch, and `len` bytes at each address.
    unsafe {
        let _held = (*std::ptr::with_exposed_provenance::<Latch>(latch)).hold();
        if let (true, ACCUMULATE, Some(kernel), [run @ Piece { count: 1, .. }]) =
            (M::IS_OWN, header.code, kernel, pieces)
        {
            kernel.combine(data, run.address, run.address, len);
            return Ok(());
        }
        let overwrites = kernel.is_some_and(|kernel| kernel.op() == Builtin::Replace);
        if header.code != ACCUMULATE || !overwrites {
            memory.copy(Direction::Out, pieces, old)?;
            memory.settle()?;
        }
        let changes = match kernel {
            Some(kernel) if kernel.op() == Builtin::NoOp => false,
            Some(kernel) => {
                kernel.combine(data, old, data, len);
                true
            }
            None => same_bytes(old, data + len, len),
        };
        if changes {
            memory.copy(Direction::In, pieces, data)?;
            memory.settle()?;
        }
        if header.code != ACCUMULATE {
            move_run(data, old, len);
        }
    }
    Ok(())
}

/// # Safety
/// `len` bytes are readable at both addresses, and nobody writes them meanwhile.
#[inline]
unsafe fn same_bytes(left: usize, right: usize, len: usize) -> bool {
    // SAFETY: the caller's promise.
    let bytes = |address| unsafe {
        std::slice::from_raw_parts(std::ptr::with_exposed_provenance::<u8>(address), len)
    };
    bytes(left) == bytes(right)
}
