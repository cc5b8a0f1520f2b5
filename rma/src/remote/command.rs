//! Operations on a process's private memory, written down so that either end can run them.
//!
//! A command is a header, the strided pieces of memory that it acts on, and packed data, which
//! results replace. It holds whole elements only, so it is the unit of atomicity.

use std::ops::Range;

use transom_datatype::{Buffer, Builtin, Cursor, Kernel};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

pub(crate) const PUT: u32 = 1;
pub(crate) const GET: u32 = 2;
pub(crate) const ACCUMULATE: u32 = 3;
const FETCH: u32 = 4;
pub(crate) const COMPARE_AND_SWAP: u32 = 5;

/// Room kept for finishing an element that a piece ends in, a comparand, and the closing zero.
const SLACK: usize = 4 * size_of::<Piece>() + 2 * size_of::<Header>();
/// No command is begun in less space.
pub(crate) const LEAST_ROOM: usize = 2 * SLACK;

/// What to do to the target's memory.
#[derive(Clone, Copy)]
pub(crate) enum Action<'a> {
    Put(&'a Buffer),
    Get(&'a Buffer),
    Accumulate { kernel: Kernel, operand: &'a Buffer, result: Option<&'a Buffer> },
    CompareAndSwap { new: &'a Buffer, expected: &'a Buffer, result: &'a Buffer },
}

/// An action, and the part of it that has still to be written down.
pub(crate) struct Order<'a> {
    pub action: Action<'a>,
    /// The target's address that the cursor's offsets count from.
    pub base: usize,
    pub cursor: Cursor<'a>,
    pub left: Range<usize>,
    pub latches: Latches,
}

/// The address of the target's accumulate latch in each of the two processes.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Latches {
    pub at_origin: usize,
    pub at_target: usize,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Header {
    /// Zero ends the list of commands.
    pub code: u32,
    pub kernel: u32,
    pub pieces: u32,
    pub len: u32,
    pub latches: Latches,
}

/// `count` runs of `len` bytes, `stride` apart.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Piece {
    pub address: usize,
    pub stride: isize,
    pub len: u32,
    pub count: u32,
}

/// What writing one command used up.
pub(crate) struct Written {
    pub bytes: usize,
    pub runs: usize,
    /// Where its data begins.
    pub data: usize,
    /// The part of the order that it covers.
    pub packed: Range<usize>,
}

impl<'a> Action<'a> {
    /// Where the target's data goes.
    pub fn result(&self) -> Option<&'a Buffer> {
        match *self {
            Action::Put(_) => None,
            Action::Get(result) | Action::CompareAndSwap { result, .. } => Some(result),
            Action::Accumulate { result, .. } => result,
        }
    }
}

impl Order<'_> {
    /// What a list needs after its last command.
    pub const END_BYTES: usize = size_of::<Header>();

    /// Writes as much as fits into `room` as one command, followed by the end of the list.
    pub fn write_command(&mut self, room: &mut [u8]) -> Written {
        let (code, kernel, unit) = match self.action {
            Action::Put(_) => (PUT, 0, 1),
            Action::Get(_) => (GET, 0, 1),
            Action::Accumulate { kernel, result, .. } => (
                if result.is_some() { FETCH } else { ACCUMULATE },
                kernel.to_bits(),
                kernel.unit().size(),
            ),
            Action::CompareAndSwap { .. } => (COMPARE_AND_SWAP, 0, self.left.len()),
        };
        let (mut data, mut len, mut runs) = (size_of::<Header>(), 0, 0);
        loop {
            let most =
                match room.len().saturating_sub(data + len + SLACK).min(self.left.len() - len) {
                    0 if len.is_multiple_of(unit) => break,
                    0 => unit - len % unit,
                    most => most,
                };
            let batch = self.cursor.next_batch(most);
            let address = self.base.wrapping_add_signed(batch.offset);
            let piece = Piece {
                address,
                stride: batch.stride,
                len: batch.len as u32,
                count: batch.count as u32,
            };
            room[data..][..size_of::<Piece>()].copy_from_slice(piece.as_bytes());
            (data, len, runs) =
                (data + size_of::<Piece>(), len + batch.bytes(), runs + batch.count);
        }
        let pieces = ((data - size_of::<Header>()) / size_of::<Piece>()) as u32;
        let header = Header { code, kernel, pieces, len: len as u32, latches: self.latches };
        room[..size_of::<Header>()].copy_from_slice(header.as_bytes());

        let packed = self.left.start..self.left.start + len;
        self.left.start = packed.end;
        match self.action {
            Action::Get(_) => {}
            Action::Accumulate { kernel, .. } if kernel.op() == Builtin::NoOp => {}
            Action::Put(source) | Action::Accumulate { operand: source, .. } => {
                source.pack(packed.start, &mut room[data..][..len]);
            }
            Action::CompareAndSwap { new, expected, .. } => {
                new.pack(0, &mut room[data..][..len]);
                expected.pack(0, &mut room[data + len..][..len]);
            }
        }
        let bytes = data + header.data_bytes();
        room[bytes..][..size_of::<u32>()].fill(0);
        Written { bytes, runs, data, packed }
    }
}

/// The target's bytes that a list of commands acts on.
pub(crate) fn runs_in(mut commands: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let lists = std::iter::from_fn(move || {
        let (header, rest) = Header::ref_from_prefix(commands).ok().filter(|it| it.0.code != 0)?;
        let (pieces, rest) =
            <[Piece]>::ref_from_prefix_with_elems(rest, header.pieces as usize).ok()?;
        commands = rest.get(header.data_bytes()..)?;
        Some(pieces)
    });
    lists.flatten().flat_map(|piece| {
        let start = move |run| piece.address.wrapping_add_signed(run as isize * piece.stride);
        (0..piece.count).map(start).map(|start| start..start.wrapping_add(piece.len as usize))
    })
}

impl Header {
    pub fn data_bytes(&self) -> usize {
        let copies = if self.code == COMPARE_AND_SWAP { 2 } else { 1 };
        (copies * self.len as usize).next_multiple_of(align_of::<Header>())
    }
}
