//! Put, get and the accumulate family (MPI 5.0, section 12.3).
//!
//! On mapped memory an operation is done when it returns. Otherwise its results arrive with the
//! next completing call, and all but [`Window::start_put`] have read the origin's data when they
//! return, unless the window [borrows buffers](Window::borrow_buffers).
//!
//! Accumulates are atomic because each holds the target's latch, whatever its size or route.
//! Processor atomics would not exclude a vector loop or the kernel's copy, so none are used.

use std::ops::Range;

use transom_comm::{CopyPath, Rank, Result, bail};
use transom_datatype::{Buffer, Builtin, Datatype, Kernel, Scratch};
use transom_transport::{Span, locked};

use crate::latch::Latch;
use crate::locate::Place;
use crate::peers::Peer;
use crate::remote::{Action, Flush, LONG, Origin, copy_runs};
use crate::route::{self, Address, Route};
use crate::{Run, Target, Window};

/// A long accumulate lets go of the latch this often, and fetches what is still in the cache.
const LATCHED_BYTES: usize = 16 << 10;
/// What a target copies in one step, during which it serves nobody else.
const LONGEST_SHARE: usize = 2 << 20;
/// The widest predefined type that can be compared.
const WIDEST_COMPARABLE: usize = 16;

impl Window {
    /// Copies `source` to the start of `target`.
    #[inline]
    pub fn put(&self, source: &Buffer, target: Target) -> Result<()> {
        self.start_put(source, target).and_then(|()| self.free_source(target.rank, source.len()))
    }

    /// The same, but `source` may be read until the put has completed locally.
    #[inline]
    pub fn start_put(&self, source: &Buffer, target: Target) -> Result<()> {
        // SAFETY: the bytes are the buffer's.
        let put = |run| unsafe { self.try_put(source.address(), run) } || self.try_issue(Action::Put(source), run);
        if target.run_like(&[source]).is_some_and(put) {
            return Ok(());
        }
        let bytes = fit(source.len(), "origin", target.len()?, "target")?;
        self.pace.wrote();
        self.perform(Action::Put(source), target, 0..bytes)
    }

    /// [`put`](Self::put), after which the target's counter `index` goes up.
    pub fn put_notify(&self, source: &Buffer, target: Target, index: usize) -> Result<()> {
        self.notified(target.rank, index, || self.start_put(source, target))?;
        self.free_source(target.rank, source.len())
    }

    /// Copies `target` to the start of `result`.
    #[inline]
    pub fn get(&self, result: &Buffer, target: Target) -> Result<()> {
        // SAFETY: the bytes are the buffer's.
        let get = |run| unsafe { self.try_get(result.address(), run) } || self.try_issue(Action::Get(result), run);
        if target.run_like(&[result]).is_some_and(get) {
            return Ok(());
        }
        let bytes = fit(target.len()?, "target", result.len(), "origin")?;
        self.pace.read(target.digest());
        self.perform(Action::Get(result), target, 0..bytes)
    }

    /// Sets each element of `target` to `operand op target`, atomically.
    pub fn accumulate(&self, operand: &Buffer, target: Target, op: Builtin) -> Result<()> {
        if op == Builtin::NoOp {
            bail!(Op, "{op} is only for operations that fetch");
        }
        if let Some(run) = target.integer_like(&[operand])
            // SAFETY: the items are the buffer's.
            && unsafe { self.try_accumulate(operand.address(), run, op) }
        {
            return Ok(());
        }
        let kernel = target.kernel(op)?;
        let action = Action::Accumulate { kernel, operand, result: None };
        if target.run_like(&[operand]).is_some_and(|run| self.try_issue(action, run)) {
            return Ok(());
        }
        let bytes = fit(operand.len(), "origin", target.len()?, "target")?;
        check_elements(operand, "origin", target)?;
        self.pace.wrote();
        self.perform(action, target, 0..bytes)?;
        self.free_source(target.rank, bytes)
    }

    /// The same, and `result` receives what was there. `operand` is not read for `NoOp`.
    pub fn get_accumulate(
        &self,
        operand: &Buffer,
        result: &Buffer,
        target: Target,
        op: Builtin,
    ) -> Result<()> {
        let fetched = fit(target.len()?, "target", result.len(), "result")?;
        check_elements(result, "result", target)?;
        let run = |op, operand: &Buffer, packed| {
            let kernel = target.kernel(op)?;
            let action = Action::Accumulate { kernel, operand, result: Some(result) };
            self.perform(action, target, packed)
                .and_then(|()| self.free_source(target.rank, operand.len()))
        };
        let mut combined = 0;
        if op != Builtin::NoOp {
            self.pace.wrote();
            combined = fit(operand.len(), "origin", fetched, "target")?;
            check_elements(operand, "origin", target)?;
            if operand.starts_at(result) {
                // The standard forbids this, but it is an easy slip and its meaning is plain.
                let copy = Scratch::bytes(combined)?;
                copy.buffer().copy_from(operand, combined);
                run(op, copy.buffer(), 0..combined)?;
            } else {
                run(op, operand, 0..combined)?;
            }
        }
        if op == Builtin::NoOp || combined < fetched {
            run(Builtin::NoOp, operand, combined..fetched)?;
        }
        self.pace.read(target.digest());
        Ok(())
    }

    /// [`get_accumulate`](Self::get_accumulate) on one element of a predefined type.
    #[inline]
    pub fn fetch_and_op(
        &self,
        operand: &Buffer,
        result: &Buffer,
        target: Target,
        op: Builtin,
    ) -> Result<()> {
        if let Some(run) = target.integer_like(&[result, if op == Builtin::NoOp { result } else { operand }])
            // SAFETY: the items are the buffers'.
            && unsafe { self.try_fetch_and_op(operand.address(), result.address(), run, op) }
        {
            return Ok(());
        }
        if !target.datatype.is_predefined() {
            bail!(Type, "fetch-and-op takes a predefined datatype");
        }
        if let Some(run) = target.run_like(&[operand, result])
            && !operand.starts_at(result)
            && self.try_issue(
                Action::Accumulate { kernel: target.kernel(op)?, operand, result: Some(result) },
                run,
            )
        {
            return Ok(());
        }
        self.get_accumulate(operand, result, target, op)
    }

    /// Stores `new` in the one element of `target` if that equals `expected`, atomically.
    /// `result` receives what was there.
    pub fn compare_and_swap(
        &self,
        new: &Buffer,
        expected: &Buffer,
        result: &Buffer,
        target: Target,
    ) -> Result<()> {
        let addresses = [new, expected, result].map(Buffer::origin);
        let integer = target.integer_like(&[new, expected, result]);
        // SAFETY: the items are the buffers'.
        let swap = |run| unsafe { self.try_compare_and_swap(addresses, run) };
        let action = Action::CompareAndSwap { new, expected, result };
        if integer.is_some_and(|run| swap(run) || self.try_issue(action, run)) {
            return Ok(());
        }
        let comparable =
            target.datatype.sole_primitive().filter(|primitive| primitive.is_comparable());
        if comparable.is_none() || !target.datatype.is_predefined() || target.count != 1 {
            bail!(
                Type,
                "compare-and-swap takes one integer, logical or byte, not {:?}",
                target.datatype
            );
        }
        self.pace.read(target.digest());
        self.perform(action, target, 0..target.datatype.size())
    }

    /// Returns once an operation that has `len` bytes for `target` reads them no more.
    #[inline]
    fn free_source(&self, target: Rank, len: usize) -> Result<()> {
        if len < LONG { Ok(()) } else { self.complete_issued(Some(target), Flush::Local) }
    }

    /// Tries the short way to private memory, for buffers that are like the `run`.
    #[inline(always)]
    fn try_issue(&self, action: Action, run: Run) -> bool {
        let Some((route, offset)) = self.locate_short_run(run) else { return false };
        if action.source().is_some() && !matches!(action, Action::CompareAndSwap { .. }) {
            self.pace.wrote();
        }
        if action.result().is_some() {
            self.pace.read(digest(run.rank, run.displacement));
        }
        self.origin().issue_run(run.rank, route, action, offset, 0..run.len)
    }

    /// Checks `target` and does `action` to its `packed` part.
    #[inline(never)]
    fn perform(&self, action: Action, target: Target, packed: Range<usize>) -> Result<()> {
        let verb = match action {
            Action::Put(_) => "put to",
            Action::Get(_) => "get",
            Action::Accumulate { .. } => "accumulate into",
            Action::CompareAndSwap { .. } => "compare and swap",
        };
        let Some((peer, place)) = self.locate(verb, target, packed.is_empty())? else {
            return Ok(());
        };
        let Some(ledger) = &self.ledger else {
            return self.carry_out(action, target, (peer, &place), packed);
        };
        let access = (place.offset as isize, packed.clone());
        ledger.perform(self, (action, target), access, |action| {
            self.carry_out(action, target, (peer, &place), packed)
        })
    }

    #[inline(always)]
    fn carry_out(
        &self,
        action: Action,
        target: Target,
        (peer, place): (&Peer, &Place),
        packed: Range<usize>,
    ) -> Result<()> {
        let (Target { rank, count, datatype, .. }, offset) = (target, place.offset);
        match place.route {
            Route::Mapped { base } => {
                // SAFETY: `locate` found all of its data inside the window.
                let memory = unsafe { Buffer::new(base.plus(offset).0, count, datatype.clone()) };
                perform_here(action, &memory.located()?, peer.latch(), packed)
            }
            Route::Copied { base }
                if route::copies_at_once(action, base.plus(offset), datatype, packed.len()) =>
            {
                // SAFETY: as above.
                unsafe { self.copy(action, target, base, offset, packed) }
            }
            route => {
                let origin = self.origin();
                origin.issue(rank, route, action, offset, datatype, packed);
                if place.is_urgent { origin.complete(Some(rank), Flush::Remote) } else { Ok(()) }
            }
        }
    }

    pub(crate) fn origin(&self) -> &Origin {
        self.origin.as_ref().expect("a window with unmapped parts has an origin")
    }

    /// Does a put or a get of long runs, on two cores where that is possible.
    ///
    /// # Safety
    /// The target exposes the `packed` part of its items at `offset` from `base`.
    unsafe fn copy(
        &self,
        action: Action,
        Target { rank, datatype, .. }: Target,
        base: Address,
        offset: usize,
        packed: Range<usize>,
    ) -> Result<()> {
        let (process, len) = (self.process(rank), packed.len());
        if !route::shares_copy(process, len) {
            // SAFETY: the caller's promise.
            return unsafe { copy_runs(process, action, base.plus(offset), datatype, packed) };
        }
        let (path, mut trial) = locked(&self.copy_paths).choose(process, len);
        trial.iter_mut().for_each(|trial| trial.begin());
        match path {
            CopyPath::Kernel => {
                // SAFETY: the caller's promise.
                unsafe { self.copy_together(action, (rank, datatype), base, offset, packed) }?
            }
            CopyPath::Ring => {
                self.origin().issue(rank, Route::Served, action, offset, datatype, packed)
            }
        }
        if let Some(trial) = trial {
            self.complete_issued(Some(rank), Flush::Remote)?;
            locked(&self.copy_paths).learn(trial);
        }
        Ok(())
    }

    /// Has the kernel copy half for each end.
    ///
    /// # Safety
    /// As for [`copy`](Self::copy).
    unsafe fn copy_together(
        &self,
        action: Action,
        (rank, datatype): (Rank, &Datatype),
        base: Address,
        offset: usize,
        mut packed: Range<usize>,
    ) -> Result<()> {
        let process = self.process(rank);
        // SAFETY: the caller's promise.
        let alone = |part| unsafe { copy_runs(process, action, base.plus(offset), datatype, part) };
        let local = action.source().or(action.result()).and_then(Buffer::contiguous);
        while let Some(local) = local.filter(|_| datatype.layout().is_dense())
            && route::shares_copy(process, packed.len())
        {
            let half = (packed.len() / 2).min(LONGEST_SHARE);
            let (start, theirs) =
                (packed.start + half, Span { address: local + packed.start, len: half });
            let first = offset.wrapping_add_signed(datatype.true_lower_bound()) + packed.start;
            let request = self.origin().delegate(rank, action, first, theirs);
            let end = packed.end.min(start + half + 1);
            let copied = alone(start..end);
            request.wait().map(drop).or_else(|_| alone(packed.start..start)).and(copied)?;
            packed.start = end;
        }
        alone(packed)
    }
}

fn perform_here(
    action: Action,
    memory: &Buffer,
    latch: &Latch,
    packed: Range<usize>,
) -> Result<()> {
    match action {
        Action::Put(source) => memory.copy_from(source, packed.end),
        Action::Get(result) => result.copy_from(memory, packed.end),
        Action::Accumulate { kernel, operand, result } => {
            let is_on_gpu = memory.device().or(operand.device()).is_some();
            let step = if is_on_gpu { transom_gpu::CHUNK } else { LATCHED_BYTES };
            let step = step - step % kernel.unit().size();
            for at in packed.clone().step_by(step) {
                let bytes = step.min(packed.end - at);
                let _held = latch.hold()?;
                if let Some(result) = result {
                    result.copy_range(at, memory, at, bytes);
                }
                if kernel.op() != Builtin::NoOp {
                    kernel.accumulate(memory, at, operand, at, bytes);
                }
            }
        }
        Action::CompareAndSwap { new, expected, result } => {
            let (mut old, mut wanted, len) =
                ([0; WIDEST_COMPARABLE], [0; WIDEST_COMPARABLE], packed.end);
            expected.pack(0, &mut wanted[..len]);
            let held = latch.hold()?;
            memory.pack(0, &mut old[..len]);
            if old == wanted {
                memory.copy_from(new, len);
            }
            drop(held);
            result.unpack(0, &old[..len]);
        }
    }
    Ok(())
}

impl Peer {
    #[inline(always)]
    pub fn latch(&self) -> &Latch {
        // SAFETY: it lies in the control block of the window that owns this peer.
        unsafe { &*std::ptr::with_exposed_provenance(self.latch) }
    }
}

impl Target<'_> {
    #[inline]
    fn len(&self) -> Result<usize> {
        Ok(self.datatype.checked_len(self.count)?)
    }

    /// Any operation is defined on no elements.
    fn kernel(&self, op: Builtin) -> Result<Kernel> {
        Ok(Kernel::for_datatype(
            if self.count == 0 { Builtin::Replace } else { op },
            self.datatype,
        )?)
    }

    #[inline]
    fn digest(&self) -> u64 {
        digest(self.rank, self.displacement)
    }
}

/// Tells places apart for [`Pace`](crate::pace::Pace).
#[inline]
fn digest(rank: Rank, displacement: isize) -> u64 {
    !(displacement as u64 ^ (rank as u64).rotate_right(16))
}

/// As in a message, the data may be shorter than the room for it.
#[inline]
fn fit(bytes: usize, from: &str, room: usize, into: &str) -> Result<usize> {
    if bytes > room {
        bail!(
            Truncate,
            "the {from} has {bytes} bytes of data, but the {into}'s count and datatype describe only {room}"
        );
    }
    Ok(bytes)
}

#[inline]
fn check_elements(buffer: &Buffer, side: &str, target: Target) -> Result<()> {
    match (buffer.datatype().unit(), target.datatype.unit()) {
        (here, there)
            if here == there || buffer.is_empty() || target.count * target.datatype.size() == 0 =>
        {
            Ok(())
        }
        (Some(here), Some(there)) => {
            bail!(Type, "the {side} holds {here}, but the target holds {there}")
        }
        _ => {
            bail!(Type, "the datatypes of an accumulate must all be built from one predefined type")
        }
    }
}
