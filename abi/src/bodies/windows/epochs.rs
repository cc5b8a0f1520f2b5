//! Synchronisation calls (section 12.5).

use transom_rma::{Assertions, LockMode};

use super::peer;
use crate::prelude::*;

/// Refuses any assertion but those `allowed`.
#[inline]
fn check_assertions(assertions: i32, allowed: &[Constant]) -> Result<()> {
    if allowed.iter().fold(assertions, |others, mode| others & !mode.get()) != 0 {
        let names: Vec<_> = allowed.iter().map(|mode| mode.name).collect();
        bail!(Assert, "`assert` is {assertions}, but may only combine {}", names.join(", "));
    }
    Ok(())
}

fn decoded(assertions: i32) -> Assertions {
    let modes = [mpi::MODE_NOSTORE, mpi::MODE_NOPUT, mpi::MODE_NOPRECEDE, mpi::MODE_NOSUCCEED];
    let [no_store, no_put, no_precede, no_succeed] = modes.map(|mode| assertions & mode.get() != 0);
    Assertions { no_store, no_put, no_precede, no_succeed }
}

/// Whether a lock has to be taken.
#[inline]
fn may_conflict(assertions: i32) -> Result<bool> {
    check_assertions(assertions, &[mpi::MODE_NOCHECK]).map(|()| assertions == 0)
}

pub fn mpi_win_fence(assertions: i32, win: Ref<Win>) -> Result<()> {
    check_assertions(
        assertions,
        &[mpi::MODE_NOSTORE, mpi::MODE_NOPUT, mpi::MODE_NOPRECEDE, mpi::MODE_NOSUCCEED],
    )?;
    win.expect(|| decoded(assertions));
    Ok(win.fence(assertions & mpi::MODE_NOSUCCEED.get() == 0)?)
}

pub fn mpi_win_post(group: Ref<Group>, assertions: i32, win: Ref<Win>) -> Result<()> {
    check_assertions(assertions, &[mpi::MODE_NOCHECK, mpi::MODE_NOSTORE, mpi::MODE_NOPUT])?;
    win.expect(|| decoded(assertions));
    Ok(win.post(&win.ranks_of(&group)?)?)
}

pub fn mpi_win_start(group: Ref<Group>, assertions: i32, win: Ref<Win>) -> Result<()> {
    check_assertions(assertions, &[mpi::MODE_NOCHECK])?;
    Ok(win.start(&win.ranks_of(&group)?)?)
}

pub fn mpi_win_complete(win: Ref<Win>) -> Result<()> {
    Ok(win.complete()?)
}

pub fn mpi_win_wait(win: Ref<Win>) -> Result<()> {
    Ok(win.wait()?)
}

pub fn mpi_win_test(win: Ref<Win>, flag: OutInt) -> Result<()> {
    flag.set(win.test()?)
}

pub fn mpi_win_lock(lock_type: i32, rank: i32, assertions: i32, win: Ref<Win>) -> Result<()> {
    let modes = [(mpi::LOCK_SHARED, LockMode::Shared), (mpi::LOCK_EXCLUSIVE, LockMode::Exclusive)];
    let Some(mode) = Constant::decode(lock_type, &modes) else {
        bail!(
            LockType,
            "the lock type is {lock_type}, and must be MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE"
        );
    };
    let take = may_conflict(assertions)?;
    Ok(peer(rank)?.map_or(Ok(()), |rank| win.lock(rank, mode, take))?)
}

pub fn mpi_win_unlock(rank: i32, win: Ref<Win>) -> Result<()> {
    Ok(peer(rank)?.map_or(Ok(()), |rank| win.unlock(rank))?)
}

pub fn mpi_win_lock_all(assertions: i32, win: Ref<Win>) -> Result<()> {
    Ok(win.lock_all(may_conflict(assertions)?)?)
}

pub fn mpi_win_unlock_all(win: Ref<Win>) -> Result<()> {
    Ok(win.unlock_all()?)
}

#[inline(always)]
pub fn mpi_win_flush(rank: i32, win: Handle<Win>) -> Result<()> {
    if win.find_made().is_some_and(|win| win.try_flush(rank as usize)) {
        Ok(())
    } else {
        flush(rank, win)
    }
}

#[cold]
#[inline(never)]
fn flush(rank: i32, win: Handle<Win>) -> Result<()> {
    let win = win.get()?;
    Ok(peer(rank)?.map_or(Ok(()), |rank| win.flush(rank))?)
}

pub fn mpi_win_flush_all(win: Ref<Win>) -> Result<()> {
    Ok(win.flush_all()?)
}

#[inline(always)]
pub fn mpi_win_flush_local(rank: i32, win: Ref<Win>) -> Result<()> {
    Ok(peer(rank)?.map_or(Ok(()), |rank| win.flush_local(Some(rank)))?)
}

pub fn mpi_win_flush_local_all(win: Ref<Win>) -> Result<()> {
    Ok(win.flush_local(None)?)
}

pub fn mpi_win_sync(win: Ref<Win>) -> Result<()> {
    win.sync_memory();
    Ok(())
}
