//! Reading, writing and the file pointers (section 14.4).
//!
//! The standard's three dozen routines differ in direction, positioning, coordination and
//! synchronism. An [`Access`] holds the first three. Whatever the fourth is, the call settles
//! its place in the file at once, and then runs here or on a worker.

use transom_comm::check::{self, Site};
use transom_comm::{Error, ErrorClass, Request, Result, Status, abort_because, bail};
use transom_datatype::{Buffer, Builtin, Datatype, Primitive, Scratch};

use crate::agreement::{self, Call};
use crate::file::{Open, State};
use crate::storage::LONGEST_SINGLE;
use crate::transfer::{FileTransfer, Strategy};
use crate::{Direction, File, Mode, View, independent};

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

impl Open {
    fn run(&self, access: Access, transfer: Result<FileTransfer>) -> Result<usize> {
        let transfer = transfer.as_ref().map_err(Clone::clone);
        match access.is_collective {
            true => self.run_collective(access.direction, transfer),
            false => self.run_alone(transfer?, Strategy::Independent),
        }
    }

    pub(crate) fn run_alone(&self, transfer: &FileTransfer, strategy: Strategy) -> Result<usize> {
        let (len, start) = (transfer.positions.len(), transfer.positions.start);
        if strategy == Strategy::Bypass
            && !transfer.is_atomic
            && (1..=LONGEST_SINGLE).contains(&len)
            && let Some(offset) = transfer.view.plain_offset(start, len)
            && let Some(moved) =
                self.storage.try_single(transfer.direction, offset, &transfer.buffer, true)
        {
            return moved;
        }
        let needs_lock = transfer.is_atomic && !transfer.positions.is_empty();
        let _lock = needs_lock
            .then(|| self.control.lock(transfer.region().span(), transfer.direction))
            .transpose()?;
        independent::run(&self.storage, transfer, strategy)
    }
}

impl File {
    /// Reads or writes, and returns the bytes of the buffer that were moved: fewer than it has
    /// only at the end of the file.
    pub fn transfer(&self, access: Access, buffer: Buffer) -> Result<usize> {
        let access = match self.try_single(access, &buffer, true) {
            Ok(moved) => return moved,
            Err(access) => access,
        };
        let _turn = access.is_collective.then(|| self.take_turn());
        let transfer = self.plan(access, self.place_in_order(access, &buffer)?, buffer);
        if access.is_collective {
            self.collective_worker.wait();
        }
        self.open.run(access, transfer)
    }

    /// Starts a [transfer](File::transfer) that goes on without further calls. A short one that
    /// needs only the page cache is over at once.
    pub fn start(&self, access: Access, buffer: Buffer) -> Result<Request> {
        let access = match self.try_single(access, &buffer, false) {
            Ok(moved) => return Ok(Request::done(moved.map(Status::of_bytes))),
            Err(access) => access,
        };
        let _turn = access.is_collective.then(|| self.take_turn());
        let transfer = self.plan(access, self.place_in_order(access, &buffer)?, buffer);
        let (open, refusal) = (self.open.clone(), transfer.as_ref().err().cloned());
        let worker =
            if access.is_collective { &self.collective_worker } else { &self.independent_worker };
        let request = worker.start(move || open.run(access, transfer));
        refusal.map_or(Ok(request), Err)
    }

    /// Makes a short independent access to one run of the file, or returns what is left to make.
    #[inline]
    fn try_single(
        &self,
        access: Access,
        buffer: &Buffer,
        may_wait: bool,
    ) -> std::result::Result<Result<usize>, Access> {
        let len = buffer.len();
        let forbidding = Mode::SEQUENTIAL
            | if access.direction == Direction::Write { Mode::READ_ONLY } else { Mode::WRITE_ONLY };
        let is_short = (1..=LONGEST_SINGLE).contains(&len);
        if access.is_collective || !is_short || self.mode().intersects(forbidding) || check::is_on()
        {
            return Err(access);
        }
        let mut state = self.state();
        let (start, etypes) = match access.position {
            Position::At(etypes) => (state.view.position_of(etypes).map_err(|_| access)?, etypes),
            Position::Individual => (state.position, state.view.etypes_before(state.position)),
            Position::Shared => return Err(access),
        };
        let offset =
            state.view.plain_offset(start, len).filter(|_| !state.is_atomic).ok_or(access)?;
        if access.position == Position::Individual {
            state.position += len;
        }
        drop(state);
        let moved = self.open.storage.try_single(access.direction, offset, buffer, may_wait);
        moved.ok_or(Access { position: Position::At(etypes), ..access })
    }

    /// Begins a split collective access.
    pub fn begin(&self, access: Access, buffer: Buffer) -> Result<()> {
        if self.state().split.is_some() {
            let why =
                format!("a split collective access to {:?} has begun and not ended", self.name());
            return Err(self.withdraw(Error::new(ErrorClass::Io, why)));
        }
        let request = self.start(access, buffer)?;
        self.state().split = Some((access, request));
        Ok(())
    }

    /// Ends the split collective access that was begun like `access`, at whatever offset.
    pub fn end(&self, access: Access) -> Result<usize> {
        let kind = |access: Access| (access.direction, std::mem::discriminant(&access.position));
        let Some((_, request)) = self.state().split.take_if(|it| kind(it.0) == kind(access)) else {
            bail!(Io, "no split collective access of this kind to {:?} has begun", self.name());
        };
        Ok(request.wait()?.bytes)
    }

    /// Takes the place of a collective call for which this rank has no valid arguments, so that
    /// the call ends with `error` on the other ranks too. Returns the error.
    pub fn withdraw(&self, error: Error) -> Error {
        let _turn = self.take_turn();
        let _ = self.agree::<()>(Call::named("write_all"), Err(error.clone()));
        error
    }

    /// For an ordered access, collectively: moves the shared pointer past all ranks' data, and
    /// returns the position of this rank's.
    fn place_in_order(&self, access: Access, buffer: &Buffer) -> Result<Option<usize>> {
        if !access.is_collective || access.position != Position::Shared {
            return Ok(None);
        }
        let Open { communicator, control, .. } = &*self.open;
        let is_read = access.direction == Direction::Read;
        let call = Call::named(if is_read { "read_ordered" } else { "write_ordered" });
        let len = self.checked_len(access, &self.view(), buffer);
        self.collective_worker.wait();
        agreement::greatest(communicator, call, len.clone().map(drop))?;
        let len = len?;
        let total = agreement::merge(communicator, len, usize::saturating_add)?;
        if total > isize::MAX as usize {
            bail!(Arg, "the access would pass the largest file offset");
        }
        let (is_first, view_number) = (communicator.rank() == 0, self.state().view_number);
        let start = if is_first { control.advance_pointer(view_number, total)? } else { 0 };
        // The sum up to each rank is where its data ends.
        let sum = Scratch::new(1, &Datatype::of(Primitive::Uint64));
        let sum = sum.unwrap_or_else(|error| abort_because(error));
        let mut end = start.wrapping_add(len).to_ne_bytes();
        sum.buffer().unpack(0, &end);
        communicator.scan(None, sum.buffer().clone(), &Builtin::Sum.into())?.run()?;
        sum.buffer().pack(0, &mut end);
        Ok(Some(usize::from_ne_bytes(end).wrapping_sub(len)))
    }

    fn plan(
        &self,
        access: Access,
        in_order: Option<usize>,
        buffer: Buffer,
    ) -> Result<FileTransfer> {
        // A registered representation calls the program, so no lock is held meanwhile.
        let view = self.view();
        let is_checked = check::is_on() && access.direction == Direction::Write;
        let site = is_checked.then(Site::here);
        let len = self.checked_len(access, &view, &buffer)?;
        let mut state = self.state();
        let start = match (access.position, in_order) {
            (_, Some(start)) => start,
            (Position::At(etypes), _) => view.position_of(etypes)?,
            (Position::Individual, _) => state.position,
            (Position::Shared, _) => self.open.control.advance_pointer(state.view_number, len)?,
        };
        let positions = start..start.saturating_add(len);
        view.check(positions.clone())?;
        if access.position == Position::Individual {
            state.position = positions.end;
        }
        let (hints, is_atomic, direction) = (state.hints, state.is_atomic, access.direction);
        let transfer = FileTransfer { direction, buffer, view, positions, hints, is_atomic, site };
        if !access.is_collective {
            self.open.writes.note(&transfer);
        }
        Ok(transfer)
    }

    /// The bytes that an allowed access takes in the view.
    fn checked_len(&self, access: Access, view: &View, buffer: &Buffer) -> Result<usize> {
        if access.position != Position::Shared {
            self.check_seekable()?;
        }
        if access.direction == Direction::Write {
            self.check_writable()?;
        } else if self.mode().contains(Mode::WRITE_ONLY) {
            bail!(Access, "{:?} was opened only for writing", self.name());
        }
        let len = view.representation().stored_len(buffer)?;
        view.check_len(len).map(|()| len)
    }

    /// This rank's file pointer, in etypes.
    pub fn position(&self) -> Result<u64> {
        self.check_seekable()?;
        let state = self.state();
        Ok(state.view.etypes_before(state.position))
    }

    /// The shared file pointer, in etypes.
    pub fn shared_position(&self) -> Result<u64> {
        let state = self.state();
        Ok(state.view.etypes_before(self.open.control.pointer(state.view_number)?))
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
        let _turn = self.take_turn();
        let call = Call::with("seek_shared", "offset and origin", (offset, whence));
        self.agree(call, self.check_seekable())?;
        self.on_rank_zero(|| {
            let (state, control) = (self.state(), &self.open.control);
            let target =
                self.target(&state, control.pointer(state.view_number)?, offset, whence)?;
            control.set_pointer(state.view_number, target)?;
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
