//! Operations on a window, written down so that either end can run them.
//!
//! A command is a header, the strided pieces of the target's part that it acts on, and packed data.
//! It holds whole elements only, so it is the unit of atomicity. Pieces are named by their offsets
//! in that part or, in a dynamic window, by their addresses. Nothing is aligned.

use std::ops::Range;

use transom_comm::{Query, Result, Stretch, bail};
use transom_datatype::{Buffer, Builtin, Cursor, Grid, Kernel};
use transom_transport::{ONE_LINE, Remote, Span};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, TryFromBytes, Unaligned};

use crate::protocol::{LockMode, Scope};

/// Room kept for finishing an element that a piece ends in, and for a comparand.
const SLACK: usize = 6 * size_of::<Piece>() + 64;
/// No command is begun in less space.
const LEAST_ROOM: usize = 2 * SLACK;
/// An atomic command takes two system calls of its own, which cost as much as this many runs.
const ATOMIC_COMMAND: usize = 12;
const BYTES_PER_RUN: usize = 512;

/// The tag of a query after whose commands the target's counter `index` goes up.
pub(super) fn notifying(index: usize) -> u32 {
    index as u32 + 1
}

pub(super) fn counter_in(tag: u32) -> Option<usize> {
    (tag as usize).checked_sub(1)
}

/// What to do to the target's memory.
#[derive(Clone, Copy)]
pub(crate) enum Action<'a> {
    Put(&'a Buffer),
    Get(&'a Buffer),
    Accumulate { kernel: Kernel, operand: &'a Buffer, result: Option<&'a Buffer> },
    CompareAndSwap { new: &'a Buffer, expected: &'a Buffer, result: &'a Buffer },
}

/// What to do to the synchronisation words of the target's host.
#[derive(Clone, Copy)]
pub(crate) enum SyncOp {
    Post,
    Complete,
    /// Answered once it is granted.
    Lock(Scope),
    /// Answered at once, by whether it is.
    TryLockAll,
    Unlock(Scope),
}

#[derive(Clone, Copy, PartialEq, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(u8)]
pub(super) enum Code {
    Put,
    Get,
    /// A get of one run, alone in its batch, which is read as the answer leaves.
    Stream,
    /// A put of one run, which the target has the kernel copy from the address in the data.
    Pull,
    /// The same for a get.
    Push,
    Accumulate,
    Fetch,
    CompareAndSwap,
    Post,
    Complete,
    Lock,
    TryLockAll,
    Unlock,
    /// Answered with a [`Description`].
    Describe,
}

/// What a target says of its part.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Description {
    pub len: usize,
    pub unit: usize,
    /// Not zero if `remote` leads to it.
    pub is_registered: usize,
    pub remote: Remote,
}

pub(super) fn describe() -> Vec<u8> {
    Header::new(Code::Describe, 0, 0).as_bytes().into()
}

#[derive(Clone, Copy, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Header {
    code: Code,
    /// The bits of a kernel, or the number of a scope.
    detail: [u8; 3],
    pieces: u32,
}

impl Header {
    fn new(code: Code, detail: u32, pieces: u32) -> Header {
        let [detail @ .., _] = detail.to_le_bytes();
        Header { code, detail, pieces }
    }
}

/// `count` runs of `len` bytes, `stride` apart. With no length, the runs are rows like the piece before.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C, packed)]
pub(super) struct Piece {
    pub offset: usize,
    pub stride: isize,
    pub len: u32,
    pub count: u32,
}

/// What `pieces` describe.
#[inline(always)]
pub(super) fn grids(mut pieces: &[Piece]) -> impl Iterator<Item = Grid> + Clone {
    std::iter::from_fn(move || {
        let Piece { offset, stride, len, count } = *pieces.split_off_first()?;
        let (offset, len, count) = (offset as isize, len as usize, count as usize);
        let row = transom_datatype::Batch { offset, len, stride, count };
        let [Piece { len: 0, count, stride, .. }, ref rest @ ..] = *pieces else {
            return Some(Grid { row, rows: 1, pitch: 0 });
        };
        pieces = rest;
        Some(Grid { row, rows: count as usize, pitch: stride })
    })
}

/// A command whose parts agree with each other.
pub(super) struct Command<'a> {
    pub code: Code,
    detail: u32,
    pub kernel: Option<Kernel>,
    pub pieces: &'a [Piece],
    /// The bytes in the pieces.
    pub len: usize,
    pub data: &'a [u8],
}

impl<'a> Command<'a> {
    /// Takes the next command off `bytes`, which may be anything.
    #[inline]
    pub fn read(bytes: &mut &'a [u8]) -> Result<Self> {
        match Self::parse(bytes) {
            Some(command) => Ok(command),
            None => bail!(Intern, "a one-sided operation has arrived garbled"),
        }
    }

    #[inline(always)]
    fn parse(bytes: &mut &'a [u8]) -> Option<Self> {
        let (Header { code, detail: [low, middle, high], pieces }, rest) =
            Header::try_read_from_prefix(bytes).ok()?;
        let detail = u32::from_le_bytes([low, middle, high, 0]);
        let (pieces, rest) = <[Piece]>::ref_from_prefix_with_elems(rest, pieces as usize).ok()?;
        let add = |sum: usize, grid: Grid| {
            sum.checked_add(grid.row.bytes().checked_mul(grid.rows).filter(|&it| it > 0)?)
        };
        let len = grids(pieces).try_fold(0, add).filter(|&len| len <= u32::MAX as usize)?;
        let kernel = match code {
            Code::Accumulate | Code::Fetch => {
                Some(Kernel::from_bits(detail).filter(|it| len.is_multiple_of(it.unit().size()))?)
            }
            _ => None,
        };
        let has_operand = kernel.is_some_and(|it| it.op() != Builtin::NoOp);
        let (data, rest) = rest.split_at_checked(match code {
            Code::CompareAndSwap => 2 * len,
            Code::Pull | Code::Push => size_of::<usize>(),
            _ => len * usize::from(code == Code::Put || has_operand),
        })?;
        *bytes = rest;
        Some(Command { code, detail, kernel, pieces, len, data })
    }

    /// The same for `bytes` that are one command on one short run, with all that follows from that known.
    #[inline(always)]
    pub fn read_lone(mut bytes: &'a [u8]) -> Option<Self> {
        let (Header { pieces, .. }, rest) = Header::try_read_from_prefix(bytes).ok()?;
        let (Piece { len, count, .. }, _) = Piece::read_from_prefix(rest).ok()?;
        let is_lone = pieces == 1 && count == 1 && len as usize <= ONE_LINE;
        is_lone.then(|| Self::parse(&mut bytes))?.filter(|_| bytes.is_empty())
    }

    /// What a lock command that has reached `target` covers.
    pub fn scope(&self, target: usize) -> Scope {
        match self.detail {
            0 => Scope::All,
            1 => Scope::One(target, LockMode::Shared),
            _ => Scope::One(target, LockMode::Exclusive),
        }
    }

    pub fn has_result(&self) -> bool {
        matches!(self.code, Code::Get | Code::Fetch | Code::CompareAndSwap)
    }
}

impl<'a> Action<'a> {
    /// The header of its commands.
    #[inline]
    fn header(&self, pieces: u32) -> Header {
        match *self {
            Action::Put(_) => Header::new(Code::Put, 0, pieces),
            Action::Get(_) => Header::new(Code::Get, 0, pieces),
            Action::Accumulate { kernel, result, .. } => {
                let code = result.map_or(Code::Accumulate, |_| Code::Fetch);
                Header::new(code, kernel.to_bits(), pieces)
            }
            Action::CompareAndSwap { .. } => Header::new(Code::CompareAndSwap, 0, pieces),
        }
    }

    /// Where the target's data goes.
    pub fn result(&self) -> Option<&'a Buffer> {
        match *self {
            Action::Put(_) => None,
            Action::Get(result) | Action::CompareAndSwap { result, .. } => Some(result),
            Action::Accumulate { result, .. } => result,
        }
    }

    /// The same, with the target's data going elsewhere.
    pub fn with_result(self, result: &'a Buffer) -> Action<'a> {
        match self {
            Action::Put(_) => self,
            Action::Get(_) => Action::Get(result),
            Action::Accumulate { kernel, operand, .. } => {
                Action::Accumulate { kernel, operand, result: Some(result) }
            }
            Action::CompareAndSwap { new, expected, .. } => {
                Action::CompareAndSwap { new, expected, result }
            }
        }
    }

    /// The data that goes to the target.
    pub fn source(&self) -> Option<&'a Buffer> {
        match *self {
            Action::Get(_) => None,
            Action::Put(source) | Action::CompareAndSwap { new: source, .. } => Some(source),
            Action::Accumulate { kernel, operand, .. } => {
                (kernel.op() != Builtin::NoOp).then_some(operand)
            }
        }
    }
}

/// Asks the target to do a put or a get between `offset` of its part and the origin's `local` bytes.
pub(super) fn copy_by_target(action: Action, offset: usize, local: Span) -> Query {
    let header = Header::new(action.source().map_or(Code::Push, |_| Code::Pull), 0, 1);
    let piece = Piece { offset, stride: 0, len: local.len as u32, count: 1 };
    let head = [header.as_bytes(), piece.as_bytes(), local.address.as_bytes()].concat();
    Query { head, ..Query::default() }
}

/// An action, and the part of it that has still to be written down.
pub(super) struct Order<'a> {
    pub action: Action<'a>,
    /// The offset that the cursor's count from.
    pub offset: usize,
    pub cursor: Cursor<'a>,
    pub left: Range<usize>,
}

/// Commands for one target.
#[derive(Default)]
pub(super) struct Batch {
    pub query: Query,
    /// Its commands' and their results' bytes.
    pub size: usize,
    /// What it would cost by single copy, in runs, for each of which the kernel pins a page.
    pub work: usize,
}

impl Batch {
    /// Whether it takes no further command, given that its size may come to `limit`.
    pub fn is_full(&self, limit: usize) -> bool {
        self.query.body.is_some() || self.size + LEAST_ROOM > limit
    }

    /// Adds as much of `order` as fits as one command. If it `borrows`, the source is not copied.
    pub fn add(&mut self, order: &mut Order, limit: usize, borrows: bool) {
        let unit = match order.action {
            Action::Put(_) | Action::Get(_) => 1,
            Action::Accumulate { kernel, .. } => kernel.unit().size(),
            Action::CompareAndSwap { .. } => order.left.len(),
        };
        let (head, mut header) = (&mut self.query.head, order.action.header(0));
        let (start, mut len, mut runs) = (head.len(), 0, 0);
        head.extend(header.as_bytes());
        loop {
            let room = limit.saturating_sub(self.size + head.len() - start + len + SLACK);
            let most = match room.min(order.left.len() - len) {
                0 if len.is_multiple_of(unit) => break,
                0 => unit - len % unit,
                most => most,
            };
            let grid @ Grid { row, rows, pitch } = order.cursor.next_grid(most);
            let (offset, count) = (order.offset.wrapping_add_signed(row.offset), row.count as u32);
            head.extend(
                Piece { offset, stride: row.stride, len: row.len as u32, count }.as_bytes(),
            );
            if rows > 1 {
                head.extend(Piece { offset, stride: pitch, len: 0, count: rows as u32 }.as_bytes());
            }
            header.pieces += 1 + u32::from(rows > 1);
            (len, runs) = (len + grid.bytes(), runs + row.count * rows);
        }
        head[start..][..size_of::<Header>()].copy_from_slice(header.as_bytes());
        let (packed, described) = (order.left.start..order.left.start + len, head.len() - start);
        order.left.start = packed.end;
        self.add_data(order.action, packed, borrows, [described, runs]);
    }

    /// Whether [`add_run`](Self::add_run) can take `len` bytes.
    #[inline]
    pub fn has_room_for(&self, len: usize, limit: usize) -> bool {
        self.query.body.is_none() && self.size + len + LEAST_ROOM <= limit
    }

    /// Adds `action` on the one run at `offset`, with no need for a cursor.
    #[inline(always)]
    pub fn add_run(&mut self, action: Action, offset: usize, packed: Range<usize>) {
        let piece = Piece { offset, stride: 0, len: packed.len() as u32, count: 1 };
        self.query.head.extend(action.header(1).as_bytes());
        self.query.head.extend(piece.as_bytes());
        self.add_data(action, packed, false, [size_of::<Header>() + size_of::<Piece>(), 1]);
    }

    /// Ends a command whose header and pieces have taken `described` bytes, and cover `runs`.
    #[inline(always)]
    fn add_data(
        &mut self,
        action: Action,
        packed: Range<usize>,
        borrows: bool,
        [described, runs]: [usize; 2],
    ) {
        let len = packed.len();
        match action.source() {
            Some(source) if borrows => self.query.body = Some((source.clone(), packed.clone())),
            Some(source) => self.copy_in(source, &packed),
            None => {}
        }
        if let Action::CompareAndSwap { expected, .. } = action {
            self.copy_in(expected, &packed);
            self.size += len;
        }
        if let Some(result) = action.result() {
            self.query.results.push((result.clone(), packed));
        }
        self.size += described + len;
        let is_copy = matches!(action, Action::Put(_) | Action::Get(_));
        self.work += (described + len) / BYTES_PER_RUN
            + if is_copy { runs } else { ATOMIC_COMMAND + 2 * runs };
    }

    #[inline(always)]
    fn copy_in(&mut self, source: &Buffer, packed: &Range<usize>) {
        let (head, len) = (&mut self.query.head, packed.len());
        head.reserve(len);
        // SAFETY: the room is reserved, and packing fills it.
        unsafe {
            source.pack_to(packed.start, head.as_mut_ptr().expose_provenance() + head.len(), len);
            head.set_len(head.len() + len);
        }
    }

    /// Makes this empty batch a get of the one run at `offset`.
    pub fn add_stream(&mut self, offset: usize, result: Stretch) {
        let header = Header::new(Code::Stream, 0, 1);
        let piece = Piece { offset, stride: 0, len: result.1.len() as u32, count: 1 };
        self.query.head = [header.as_bytes(), piece.as_bytes()].concat();
        self.query.results.push(result);
    }

    pub fn add_sync(&mut self, op: SyncOp) {
        let (code, scope) = match op {
            SyncOp::Post => (Code::Post, Scope::All),
            SyncOp::Complete => (Code::Complete, Scope::All),
            SyncOp::Lock(scope) => (Code::Lock, scope),
            SyncOp::TryLockAll => (Code::TryLockAll, Scope::All),
            SyncOp::Unlock(scope) => (Code::Unlock, scope),
        };
        let detail = match scope {
            Scope::All => 0,
            Scope::One(_, mode) => 1 + mode as u32,
        };
        self.query.head.extend(Header::new(code, detail, 0).as_bytes());
    }
}
