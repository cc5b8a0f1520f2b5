//! Runs commands, in the target with loads and stores or in the origin with single copy.

use std::mem::MaybeUninit;
use std::ops::Range;

use smallvec::SmallVec;
use transom_comm::{Error, ErrorClass, Result, bail, host};
use transom_datatype::{Buffer, Builtin, Datatype, Grid, Primitive};
use transom_transport::{Process, Span};

use super::command::{Action, Code, Command, Piece, grids};
use crate::latch::Latch;
use crate::route::Address;

/// Bounds the lists of runs for one system call.
const SINGLE_COPY_STEP: usize = 16 << 20;

/// Which way data moves, as the target's memory sees it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    In,
    Out,
}

/// The target's part, as the process that runs the commands reaches it.
pub(super) trait Memory {
    /// Copies between `pieces` and the bytes at `packed`, by the time that `settle` returns.
    ///
    /// # Safety
    /// Both stay valid until then.
    unsafe fn copy(&mut self, direction: Direction, pieces: &[Piece], packed: usize) -> Result<()>;

    fn settle(&mut self) -> Result<()> {
        Ok(())
    }

    /// The address in this process of `pieces`, if they are one run here.
    fn run_of(&self, _: &[Piece]) -> Option<usize> {
        None
    }
}

/// This process is the target, and its part starts at this address.
pub(super) struct OwnMemory(pub Address);

impl Memory for OwnMemory {
    #[inline]
    unsafe fn copy(
        &mut self,
        direction: Direction,
        pieces: &[Piece],
        mut packed: usize,
    ) -> Result<()> {
        for grid in grids(pieces) {
            // SAFETY: the caller's promise.
            unsafe {
                match direction {
                    Direction::In => grid.unpack(self.0.0, packed),
                    Direction::Out => grid.pack(packed, self.0.0),
                }
            }
            packed += grid.bytes();
        }
        Ok(())
    }

    fn run_of(&self, pieces: &[Piece]) -> Option<usize> {
        let &[Piece { offset, count: 1, .. }] = pieces else { return None };
        Some(self.0.plus(offset).0)
    }
}

/// The same, where the part may be a GPU's.
pub(super) struct AnyMemory(pub Address);

impl Memory for AnyMemory {
    unsafe fn copy(&mut self, direction: Direction, pieces: &[Piece], packed: usize) -> Result<()> {
        let type_of = |Grid { row, rows, pitch }| {
            Datatype::of(Primitive::Byte)
                .hvector(row.count, row.len, row.stride)?
                .hvector(rows, 1, pitch)
        };
        let types = grids(pieces).map(type_of).collect::<std::result::Result<Vec<_>, _>>()?;
        let starts =
            Vec::from_iter(grids(pieces).map(|it| self.0.plus(it.row.offset as usize).0 as isize));
        let all = Datatype::structure(&vec![1; types.len()], &starts, &types)?;
        // SAFETY: the caller's promise.
        unsafe {
            let here = Buffer::new(0, 1, all).located()?;
            match direction {
                Direction::In => here.unpack_from(0, packed, here.len()),
                Direction::Out => here.pack_to(0, packed, here.len()),
            }
        }
        Ok(())
    }
}

/// This process is the origin. Successive copies in one direction share a system call.
pub(super) struct PeerMemory {
    peer: Process,
    /// Where the part starts in the peer.
    base: Address,
    direction: Direction,
    local: SmallVec<[Span; 8]>,
    remote: SmallVec<[Span; 8]>,
}

impl PeerMemory {
    pub fn new(peer: Process, base: Address) -> Self {
        let (local, remote) = Default::default();
        PeerMemory { peer, base, direction: Direction::In, local, remote }
    }
}

impl Memory for PeerMemory {
    unsafe fn copy(&mut self, direction: Direction, pieces: &[Piece], packed: usize) -> Result<()> {
        if direction != self.direction {
            self.settle()?;
            self.direction = direction;
        }
        let (base, mut len) = (self.base, 0);
        let runs = grids(pieces).flat_map(Grid::runs).inspect(|run| len += run.len());
        self.remote
            .extend(runs.map(|run| Span { address: base.plus(run.start).0, len: run.len() }));
        self.local.push(Span { address: packed, len });
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        // SAFETY: whoever has added the spans keeps them valid until now.
        let copied = unsafe {
            match self.direction {
                Direction::In => host().write_to(self.peer, &self.local, &self.remote),
                Direction::Out => host().read_from(self.peer, &self.local, &self.remote),
            }
        };
        self.local.clear();
        self.remote.clear();
        copied.map_err(|cause| {
            // The kernel knows of a death first, but the next agreement must know of it too.
            if cause.raw_os_error() == Some(nix::libc::ESRCH) && host().await_death(self.peer) {
                return Error::of_failed(self.peer);
            }
            let is_short = cause.kind() == std::io::ErrorKind::OutOfMemory;
            let action = "cannot copy between the origin's buffer and the target's window";
            Error::new(
                if is_short { ErrorClass::NoMem } else { ErrorClass::Buffer },
                format_args!("{action}: {cause}"),
            )
        })
    }
}

/// Does a put or a get at once by single copy, with no command in between.
///
/// # Safety
/// `peer` exposes the `packed` part of the items of `datatype` at `address`.
pub(crate) unsafe fn copy_runs(
    peer: Process,
    action: Action,
    address: Address,
    datatype: &Datatype,
    packed: Range<usize>,
) -> Result<()> {
    let mut memory = PeerMemory::new(peer, address);
    let local: &Buffer = action.source().or(action.result()).expect("a put or a get");
    memory.direction = action.source().map_or(Direction::Out, |_| Direction::In);
    for start in packed.clone().step_by(SINGLE_COPY_STEP) {
        let step = start..packed.end.min(start + SINGLE_COPY_STEP);
        memory.local.extend(local.runs(step.clone()).map(|(address, len)| Span { address, len }));
        let span = |(offset, len)| Span { address: address.0.wrapping_add_signed(offset), len };
        memory.remote.extend(datatype.layout().runs(step).map(span));
        memory.settle()?;
    }
    Ok(())
}

/// Runs a `Pull` or a `Push` of `origin`.
///
/// # Safety
/// The command's bytes at `here` lie in a live window.
pub(super) unsafe fn copy_for_origin(
    origin: Process,
    command: &Command,
    here: Address,
) -> Result<()> {
    if !host().can_single_copy(origin) {
        bail!(Other, "the target cannot reach the origin's memory");
    }
    let there = usize::from_ne_bytes(command.data.try_into().expect("an address"));
    let mut memory = PeerMemory::new(origin, Address(there));
    let direction = if command.code == Code::Pull { Direction::Out } else { Direction::In };
    let piece = Piece { offset: 0, stride: 0, len: command.len as u32, count: 1 };
    // SAFETY: the caller's promise, and the origin keeps its bytes until it has the answer.
    unsafe { memory.copy(direction, &[piece], here.0) }.and_then(|()| memory.settle())
}

/// Runs a command on data. Its result is at the end of `results` once `memory` has settled.
///
/// # Safety
/// Its pieces lie in a live window, of which `latch` is the target's. `results` must not be read,
/// nor moved by growing, before `memory` has settled, and the command must last as long.
pub(super) unsafe fn run(
    command: &Command,
    memory: &mut impl Memory,
    latch: &Latch,
    results: &mut Vec<u8>,
) -> Result<()> {
    let (&Command { code, kernel, pieces, len, .. }, known) = (command, results.len());
    let data = command.data.as_ptr().expose_provenance();
    if command.has_result() {
        results.resize(known + len, 0);
    }
    let result = results.as_mut_ptr().expose_provenance() + known;
    // SAFETY: the caller vouches for the pieces. `Command::read` has found the data to be as long
    // as the code needs, and `result` and `spare` have `len` bytes where they are used.
    unsafe {
        match code {
            Code::Put => return memory.copy(Direction::In, pieces, data),
            Code::Get => return memory.copy(Direction::Out, pieces, result),
            _ => memory.settle()?,
        }
        let _held = latch.hold()?;
        let mut copy = |direction, packed| {
            memory.copy(direction, pieces, packed).and_then(|()| memory.settle())
        };
        if command.has_result() {
            copy(Direction::Out, result)?;
        }
        let kernel = match kernel {
            None if results[known..] != command.data[len..] => return Ok(()),
            Some(kernel) if kernel.op() == Builtin::NoOp => return Ok(()),
            Some(kernel) if kernel.op() != Builtin::Replace => kernel,
            _ => return copy(Direction::In, data),
        };
        if let Some(run) = memory.run_of(pieces) {
            kernel.combine(data, run, run, len);
            return Ok(());
        }
        let mut spare = SmallVec::<[MaybeUninit<u8>; 256]>::with_capacity(len);
        let new = spare.as_mut_ptr().expose_provenance();
        if !command.has_result() {
            memory.copy(Direction::Out, pieces, new).and_then(|()| memory.settle())?;
        }
        kernel.combine(data, if command.has_result() { result } else { new }, new, len);
        memory.copy(Direction::In, pieces, new).and_then(|()| memory.settle())
    }
}
