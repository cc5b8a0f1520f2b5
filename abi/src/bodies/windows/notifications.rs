//! Notified communication, as drafted for section 12.6 of MPI 5.1.

use super::operations::{finish, mpi_accumulate, mpi_get, mpi_get_accumulate, mpi_put};
use super::peer;
use crate::prelude::*;

// A negative number becomes one that is too high, which the window refuses.

pub fn mpi_win_set_num_notify(win: Ref<Win>, _hints: Info, count: i32) -> Result<()> {
    Ok(win.set_counters(count as usize)?)
}

pub fn mpi_win_get_num_notify(win: Ref<Win>, rank: i32, count: OutInt) -> Result<()> {
    count.set(peer(rank)?.map_or(Ok(0), |rank| win.counters_of(rank))?)
}

pub fn mpi_win_get_notify_value(win: Ref<Win>, index: i32, value: OutInt) -> Result<()> {
    value.set(win.counter(index as usize)?)
}

pub fn mpi_win_reset_notify_value(win: Ref<Win>, index: i32, value: OutInt) -> Result<()> {
    value.set(win.reset_counter(index as usize)?)
}

pub fn mpi_win_wait_notify(win: Ref<Win>, index: i32, value: i64) -> Result<()> {
    Ok(win.wait_for_counter(index as usize, value.max(0) as u64)?)
}

fn notified(
    rank: i32,
    index: i32,
    win: Handle<Win>,
    operation: impl FnOnce() -> Result<()>,
) -> Result<()> {
    match peer(rank)? {
        Some(rank) => win.get()?.notified(rank, index as usize, operation),
        None => operation(),
    }
}

pub fn mpi_put_notify(
    origin: Data,
    rank: i32,
    at: isize,
    count: Count,
    datatype: Handle<Type>,
    index: i32,
    win: Handle<Win>,
) -> Result<()> {
    notified(rank, index, win, || mpi_put(origin, rank, at, count, datatype, win))
}

pub fn mpi_rput_notify(
    origin: Data,
    rank: i32,
    at: isize,
    count: Count,
    datatype: Handle<Type>,
    index: i32,
    win: Handle<Win>,
    request: Out<Request>,
) -> Result<()> {
    mpi_put_notify(origin, rank, at, count, datatype, index, win)?;
    finish(rank, win, request)
}

pub fn mpi_get_notify(
    origin: Data,
    rank: i32,
    at: isize,
    count: Count,
    datatype: Handle<Type>,
    index: i32,
    win: Handle<Win>,
) -> Result<()> {
    notified(rank, index, win, || mpi_get(origin, rank, at, count, datatype, win))
}

pub fn mpi_rget_notify(
    origin: Data,
    rank: i32,
    at: isize,
    count: Count,
    datatype: Handle<Type>,
    index: i32,
    win: Handle<Win>,
    request: Out<Request>,
) -> Result<()> {
    mpi_get_notify(origin, rank, at, count, datatype, index, win)?;
    finish(rank, win, request)
}

pub fn mpi_accumulate_notify(
    origin: Buffer,
    rank: i32,
    at: isize,
    count: Count,
    datatype: Handle<Type>,
    op: Handle<Operation>,
    index: i32,
    win: Handle<Win>,
) -> Result<()> {
    notified(rank, index, win, || mpi_accumulate(origin, rank, at, count, datatype, op, win))
}

pub fn mpi_raccumulate_notify(
    origin: Buffer,
    rank: i32,
    at: isize,
    count: Count,
    datatype: Handle<Type>,
    op: Handle<Operation>,
    index: i32,
    win: Handle<Win>,
    request: Out<Request>,
) -> Result<()> {
    mpi_accumulate_notify(origin, rank, at, count, datatype, op, index, win)?;
    finish(rank, win, request)
}

pub fn mpi_get_accumulate_notify(
    origin: Data,
    result: Buffer,
    rank: i32,
    at: isize,
    count: Count,
    datatype: Handle<Type>,
    op: Handle<Operation>,
    index: i32,
    win: Handle<Win>,
) -> Result<()> {
    notified(rank, index, win, || {
        mpi_get_accumulate(origin, result, rank, at, count, datatype, op, win)
    })
}

pub fn mpi_rget_accumulate_notify(
    origin: Data,
    result: Buffer,
    rank: i32,
    at: isize,
    count: Count,
    datatype: Handle<Type>,
    op: Handle<Operation>,
    index: i32,
    win: Handle<Win>,
    request: Out<Request>,
) -> Result<()> {
    mpi_get_accumulate_notify(origin, result, rank, at, count, datatype, op, index, win)?;
    finish(rank, win, request)
}
