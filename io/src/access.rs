//! Reading, writing and the file pointers (section 14.4).
//!
//! The standard's three dozen routines differ in direction, positioning, coordination and
//! synchronism. An [`Access`] holds the first three. Whatever the fourth is, the call settles
//! its place in the file at once, and then runs here or on a lane.

use std::sync::atomic::Ordering::SeqCst;

use transom_comm::{Request, Result, bail};
use transom_datatype::Buffer;

use crate::file::{Open, State};
use crate::meeting::{Call, require_same};
use crate::report::Strategy;
use crate::transfer::Transfer;
use crate::{Direction, File, Mode, independent};

/// Where in the view an access starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// After this many etypes.
    At(u64),
    /// At this rank's file pointer, which moves past all that is asked for.
    Individual,
    /// Likewise at the pointer that all ranks share. A collective access goes in rank order.
    Shared,
}

/// A kind of read or write.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the types say it")]
pub struct Access {
    pub direction: Direction,
    pub position: Position,
    pub is_collective: bool,
}

/// What a seek counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "as in `lseek`")]
pub enum Whence {
    Start,
    Current,
    End,
}

/// A split collective access that has begun.
pub(crate) struct Split {
    access: Access,
    request: Request,
}

impl Split {
    pub fn outcome(self) -> Result<usize> {
        Ok(self.request.wait()?.bytes)
    }
}

impl Open {
    pub(crate) fn run_alone(&self, transfer: &Transfer, strategy: Strategy) -> Result<usize> {
        let needs_lock = transfer.is_atomic && !transfer.positions.is_empty();
        let _lock = needs_lock.then(|| self.control.lock(transfer.share().span(), transfer.direction));
        independent::run(&self.storage, transfer, strategy)
    }
}

impl File {
    /// Reads or writes, and returns the bytes of the buffer that were moved: fewer than it has
    /// only at the end of the file.
    pub fn transfer(&self, access: Access, buffer: Buffer) -> Result<usize> {
        let transfer = self.plan(access, buffer);
        if !access.is_collective {
            return self.open.run_alone(&transfer?, Strategy::Independent);
        }
        self.collective_lane.wait();
        self.open.run_collective(access.direction, transfer)
    }

    /// Starts a [transfer](File::transfer) that goes on without further calls.
    pub fn start(&self, access: Access, buffer: Buffer) -> Result<Request> {
        let (transfer, open) = (self.plan(access, buffer), self.open.clone());
        if !access.is_collective {
            let transfer = transfer?;
            return self.independent_lane.start(move || open.run_alone(&transfer, Strategy::Independent));
        }
        let refusal = transfer.as_ref().err().cloned();
        let request = self.collective_lane.start(move || open.run_collective(access.direction, transfer));
        refusal.map_or(request, Err)
    }

    /// Begins a split collective access.
    pub fn begin(&self, access: Access, buffer: Buffer) -> Result<()> {
        if self.state().split.is_some() {
            bail!(Io, "a split collective access to {:?} has begun and not ended", self.name());
        }
        let request = self.start(access, buffer)?;
        self.state().split = Some(Split { access, request });
        Ok(())
    }

    /// Ends the split collective access that was begun like `access`, at whatever offset.
    pub fn end(&self, access: Access) -> Result<usize> {
        let kind = |access: Access| (access.direction, std::mem::discriminant(&access.position));
        let split = self.state().split.take_if(|split| kind(split.access) == kind(access));
        match split {
            Some(split) => split.outcome(),
            None => bail!(Io, "no split collective access of this kind to {:?} has begun", self.name()),
        }
    }

    fn plan(&self, access: Access, buffer: Buffer) -> Result<Transfer> {
        let Access { direction, position, is_collective } = access;
        let (view, view_number, hints, is_atomic) = {
            let State { view, view_number, hints, is_atomic, .. } = &*self.state();
            (view.clone(), *view_number, *hints, *is_atomic)
        };
        let len = self.check_access(access).and_then(|()| view.representation().stored_len(&buffer));
        let after = |start: usize, len: usize| {
            view.check(start..start.saturating_add(len))?;
            view.position_of(view.etypes_before(start.saturating_add(len)))
        };
        let shared = self.open.control.pointer(view_number);
        let start = match position {
            Position::Shared if is_collective => {
                let call = if direction == Direction::Read { Call::ReadOrdered } else { Call::WriteOrdered };
                let lens = self.meet(call, len.clone().and_then(|len| after(0, len)))?;
                let sum = |lens: &[usize]| lens.iter().fold(0, |sum: usize, &len| sum.saturating_add(len));
                let communicator = &self.open.communicator;
                let first = (communicator.rank() == 0).then(|| shared.fetch_add(sum(&lens) as u64, SeqCst));
                let first = communicator.broadcast_value(first.unwrap_or(0), 0)? as usize;
                first.saturating_add(sum(&lens[..communicator.rank()]))
            }
            Position::Shared => shared.fetch_add(after(0, len.clone()?)? as u64, SeqCst) as usize,
            Position::Individual => {
                let mut state = self.state();
                let end = after(state.position, len.clone()?)?;
                std::mem::replace(&mut state.position, end)
            }
            Position::At(etypes) => view.position_of(etypes)?,
        };
        let positions = start..after(start, len?)?;
        Ok(Transfer { direction, buffer, view, positions, hints, is_atomic })
    }

    fn check_access(&self, access: Access) -> Result<()> {
        if access.position != Position::Shared {
            self.check_seekable()?;
        }
        match access.direction {
            Direction::Read if self.mode().contains(Mode::WRITE_ONLY) => {
                bail!(Access, "{:?} was opened only for writing", self.name())
            }
            Direction::Read => Ok(()),
            Direction::Write => self.check_writable(),
        }
    }

    /// This rank's file pointer, in etypes.
    pub fn position(&self) -> Result<u64> {
        self.check_seekable()?;
        let state = self.state();
        Ok(state.view.etypes_before(state.position))
    }

    /// The shared file pointer, in etypes.
    pub fn shared_position(&self) -> u64 {
        let state = self.state();
        state.view.etypes_before(self.open.control.pointer(state.view_number).load(SeqCst) as usize)
    }

    /// The offset in the file of the etype at `offset` in the view.
    pub fn byte_offset(&self, offset: u64) -> Result<u64> {
        let view = self.view();
        view.offset_of(view.position_of(offset)?)
    }

    /// Moves this rank's file pointer by `offset` etypes from `whence`.
    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        self.check_seekable()?;
        let mut state = self.state();
        state.position = self.target(&state, state.position, offset, whence)?;
        Ok(())
    }

    /// Collective: moves the shared file pointer likewise.
    pub fn seek_shared(&self, offset: i64, whence: Whence) -> Result<()> {
        let arguments = self.check_seekable().map(|()| [offset, whence as i64]);
        let arguments = self.meet(Call::SeekShared, arguments)?;
        require_same("offset", arguments.iter().map(|[offset, _]| offset))?;
        let origins = [Whence::Start, Whence::Current, Whence::End];
        require_same("origin", arguments.iter().map(|&[_, whence]| origins[whence as usize]))?;
        self.on_rank_zero(|| {
            let state = self.state();
            let pointer = self.open.control.pointer(state.view_number);
            let target = self.target(&state, pointer.load(SeqCst) as usize, offset, whence)?;
            pointer.store(target as u64, SeqCst);
            Ok(())
        })
    }

    fn target(&self, state: &State, current: usize, offset: i64, whence: Whence) -> Result<usize> {
        let origin = state.view.etypes_before(match whence {
            Whence::Start => 0,
            Whence::Current => current,
            Whence::End => state.view.end_position(self.size()?)?,
        });
        match origin.checked_add_signed(offset) {
            Some(target) => state.view.position_of(target),
            None => bail!(Arg, "offset {offset} from position {origin} is before the view starts"),
        }
    }
}
