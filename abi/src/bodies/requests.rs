//! Completing, starting and cancelling requests (sections 3.7 to 3.9 and 13.2).
//!
//! The wait, test and get-status calls are one search each for any, all or some, told by a
//! [`Mode`] whether to block and whether to retire what it finds.

use transom_comm::{progress, wait_until};

use crate::prelude::*;
use crate::process;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Wait,
    Test,
    GetStatus,
}

impl Mode {
    /// Looks until `look` finds something, or else before and after one step of progress.
    #[inline]
    fn search<T>(self, mut look: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
        let mut found = look();
        if matches!(found, Ok(None)) {
            let mut look_again = || {
                found = look();
                !matches!(found, Ok(None))
            };
            if self != Mode::Wait {
                progress();
                look_again();
            } else if Generalized::is_any_polled() {
                while !look_again() {
                    progress();
                }
            } else {
                wait_until(look_again);
            }
        }
        found
    }

    #[inline]
    fn finish(self, request: Out<Request>, status: Statuses) -> Result<()> {
        if self == Mode::GetStatus { request.peek().report(status) } else { request.retire(status) }
    }

    #[inline]
    fn is_settled(self, request: Handle<Request>) -> Result<bool> {
        Ok(self.search(|| Ok((request.stage()? != Stage::Pending).then_some(())))?.is_some())
    }
}

#[inline]
pub fn mpi_wait(request: Out<Request>, status: Statuses) -> Result<()> {
    if request.retire_soon(status) {
        return Ok(());
    }
    Mode::Wait.is_settled(request.peek())?;
    request.retire(status)
}

pub fn mpi_test(request: Out<Request>, flag: OutInt, status: Statuses) -> Result<()> {
    let is_settled = Mode::Test.is_settled(request.peek())?;
    flag.set(is_settled)?;
    if is_settled { request.retire(status) } else { Ok(()) }
}

pub fn mpi_request_get_status(
    request: Handle<Request>,
    flag: OutInt,
    status: Statuses,
) -> Result<()> {
    let is_settled = Mode::GetStatus.is_settled(request)?;
    flag.set(is_settled)?;
    if is_settled { request.report(status) } else { Ok(()) }
}

pub fn mpi_waitany(
    count: usize,
    requests: Handles<Request>,
    index: OutInt,
    status: Statuses,
) -> Result<()> {
    any(Mode::Wait, count, requests, index, None, status)
}

pub fn mpi_testany(
    count: usize,
    requests: Handles<Request>,
    index: OutInt,
    flag: OutInt,
    status: Statuses,
) -> Result<()> {
    any(Mode::Test, count, requests, index, Some(flag), status)
}

pub fn mpi_request_get_status_any(
    count: usize,
    requests: Handles<Request>,
    index: OutInt,
    flag: OutInt,
    status: Statuses,
) -> Result<()> {
    any(Mode::GetStatus, count, requests, index, Some(flag), status)
}

fn any(
    mode: Mode,
    count: usize,
    requests: Handles<Request>,
    index: OutInt,
    flag: Option<OutInt>,
    status: Statuses,
) -> Result<()> {
    let found = complete_ones(mode, count, requests, 1)?;
    flag.map_or(Ok(()), |flag| flag.set(found.is_some()))?;
    let first = found.as_ref().and_then(|complete| complete.first());
    index.set_or_undefined(first.map(|(position, _)| *position))?;
    match first {
        Some(&(_, request)) => return mode.finish(request, status),
        None if found.is_some() => status.set_empty(),
        None => {}
    }
    Ok(())
}

pub fn mpi_waitsome(
    count: usize,
    requests: Handles<Request>,
    found: OutInt,
    indices: Integers,
    statuses: Statuses,
) -> Result<()> {
    some(Mode::Wait, count, requests, found, indices, statuses)
}

pub fn mpi_testsome(
    count: usize,
    requests: Handles<Request>,
    found: OutInt,
    indices: Integers,
    statuses: Statuses,
) -> Result<()> {
    some(Mode::Test, count, requests, found, indices, statuses)
}

pub fn mpi_request_get_status_some(
    count: usize,
    requests: Handles<Request>,
    found: OutInt,
    indices: Integers,
    statuses: Statuses,
) -> Result<()> {
    some(Mode::GetStatus, count, requests, found, indices, statuses)
}

fn some(
    mode: Mode,
    count: usize,
    requests: Handles<Request>,
    found: OutInt,
    indices: Integers,
    statuses: Statuses,
) -> Result<()> {
    let indices = indices.places(count)?;
    statuses.check_length(count)?;
    // Without this, requests that are complete at once would keep the others from ever being so.
    if process::has_joined() {
        progress();
    }
    let Some(complete) = complete_ones(mode, count, requests, count)? else { return found.set(0) };
    found.set_or_undefined((!complete.is_empty()).then_some(complete.len()))?;
    indices.zip(&complete).try_for_each(|(index, (position, _))| index.set(*position))?;
    finish_each(mode, complete.into_iter().map(|(_, request)| request).enumerate(), statuses)
}

type Complete = smallvec::SmallVec<[(usize, Out<Request>); 4]>;

/// Up to `most` complete requests with their positions. It is empty if none is active, and `None`
/// if all the active ones are pending.
fn complete_ones(
    mode: Mode,
    count: usize,
    requests: Handles<Request>,
    most: usize,
) -> Result<Option<Complete>> {
    let requests = requests.places(count)?;
    mode.search(|| {
        let (mut complete, mut is_any_pending) = (Complete::new(), false);
        for (position, request) in requests.clone().enumerate() {
            match request.peek().stage()? {
                Stage::Inactive => {}
                Stage::Pending => is_any_pending = true,
                Stage::Complete => complete.push((position, request)),
            }
            if complete.len() == most {
                break;
            }
        }
        Ok((!complete.is_empty() || !is_any_pending).then_some(complete))
    })
}

pub fn mpi_waitall(count: usize, requests: Handles<Request>, statuses: Statuses) -> Result<()> {
    all(Mode::Wait, count, requests, None, statuses)
}

pub fn mpi_testall(
    count: usize,
    requests: Handles<Request>,
    flag: OutInt,
    statuses: Statuses,
) -> Result<()> {
    all(Mode::Test, count, requests, Some(flag), statuses)
}

pub fn mpi_request_get_status_all(
    count: usize,
    requests: Handles<Request>,
    flag: OutInt,
    statuses: Statuses,
) -> Result<()> {
    all(Mode::GetStatus, count, requests, Some(flag), statuses)
}

#[inline(always)]
fn all(
    mode: Mode,
    count: usize,
    requests: Handles<Request>,
    flag: Option<OutInt>,
    statuses: Statuses,
) -> Result<()> {
    let requests = requests.places(count)?;
    statuses.check_length(count)?;
    // Each look resumes at the request that stopped the last, so the time is linear in their number.
    // A wait retires the first ones as they succeed.
    let (mut unsettled, mut settled, mut retired) = (requests.clone(), 0, 0);
    while mode == Mode::Wait
        && unsettled.clone().next().is_some_and(|it| it.retire_soon(statuses.at(retired)))
    {
        unsettled.next();
        (settled, retired) = (settled + 1, retired + 1);
    }
    if mode == Mode::Wait && retired == count {
        return Ok(());
    }
    let look = || {
        while let Some(request) = unsettled.clone().next() {
            let may_retire = mode == Mode::Wait && retired == settled;
            if may_retire && request.retire_if_successful(statuses.at(settled)) {
                retired += 1;
            } else if request.peek().stage()? == Stage::Pending {
                if transom_comm::is_asked() || Generalized::is_any_polled() {
                    unsettled.clone().skip(1).try_for_each(|it| it.peek().stage().map(drop))?;
                }
                return Ok(None);
            }
            unsettled.next();
            settled += 1;
        }
        Ok(Some(()))
    };
    let are_settled = mode.search(look)?.is_some();
    flag.map_or(Ok(()), |flag| flag.set(are_settled))?;
    if are_settled {
        finish_each(mode, requests.enumerate().skip(retired), statuses)
    } else {
        Ok(())
    }
}

/// Sets the error fields only if a request has failed, and then all of them.
fn finish_each(
    mode: Mode,
    requests: impl Iterator<Item = (usize, Out<Request>)>,
    statuses: Statuses,
) -> Result<()> {
    let mut first: Option<Failure> = None;
    for (position, request) in requests {
        let status = statuses.at(position);
        match mode.finish(request, status) {
            Ok(()) if first.is_none() => {}
            Ok(()) => status.set_error(0),
            Err(failure) => {
                status.set_error(failure.code("the request"));
                if first.is_none() {
                    (0..position).for_each(|earlier| statuses.at(earlier).set_error(0));
                    first = Some(failure.in_status(position));
                }
            }
        }
    }
    first.map_or(Ok(()), Err)
}

pub fn mpi_start(request: Out<Request>) -> Result<()> {
    request.get()?.start()
}

pub fn mpi_startall(count: usize, requests: Handles<Request>) -> Result<()> {
    // The receives are then posted while the messages are on their way.
    for sends in [true, false] {
        for request in requests.places(count)? {
            let request = request.get()?;
            if request.is_persistent_send() == sends {
                request.start()?;
            }
        }
    }
    Ok(())
}

pub fn mpi_cancel(request: Out<Request>) -> Result<()> {
    request.peek().cancel()
}

pub fn mpi_request_free(request: Out<Request>) -> Result<()> {
    request.release()
}

pub fn mpi_grequest_start(
    query: Callback,
    free: Callback,
    cancel: Callback,
    state: usize,
    request: Out<Request>,
) -> Result<()> {
    request.set_generalized([query, free, cancel], None, state)
}

pub fn mpi_grequest_complete(request: Handle<Request>) -> Result<()> {
    request.complete_generalized()
}
