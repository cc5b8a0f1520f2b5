//! Performance variables, events and sources, of which there are none. Sessions exist, and are empty.

use std::collections::BTreeSet;

use super::{check_initialized, refuse};
use crate::prelude::*;

static SESSIONS: Lock<BTreeSet<usize>> = Lock::new(BTreeSet::new());

type Number = Option<OutInt>;

fn invalid(what: Constant) -> Result<()> {
    check_initialized().and_then(|()| refuse(what))
}

fn check_session(session: usize) -> Result<()> {
    check_initialized()?;
    if SESSIONS.lock().contains(&session) { Ok(()) } else { refuse(mpi::T_ERR_INVALID_SESSION) }
}

pub fn mpi_t_count_none(count: OutInt) -> Result<()> {
    check_initialized().and_then(|()| count.set(0))
}

pub fn mpi_t_pvar_session_create(session: OutPointer) -> Result<()> {
    check_initialized()?;
    let mut sessions = SESSIONS.lock();
    session.set(sessions.last().map_or(1, |last| last + 1));
    sessions.insert(session.get());
    Ok(())
}

pub fn mpi_t_pvar_session_free(session: OutPointer) -> Result<()> {
    check_session(session.get())?;
    SESSIONS.lock().remove(&session.get());
    session.set(mpi::T_PVAR_SESSION_NULL.size());
    Ok(())
}

pub fn mpi_t_pvar_control(session: usize, handle: usize) -> Result<()> {
    check_session(session)?;
    if handle == mpi::T_PVAR_ALL_HANDLES.size() {
        Ok(())
    } else {
        refuse(mpi::T_ERR_INVALID_HANDLE)
    }
}

pub fn mpi_t_pvar_access(session: usize, _: usize, _: Address) -> Result<()> {
    check_session(session).and_then(|()| refuse(mpi::T_ERR_INVALID_HANDLE))
}

pub fn mpi_t_pvar_handle_alloc(
    session: usize,
    _: i32,
    _: usize,
    _: OutPointer,
    _: OutInt,
) -> Result<()> {
    check_session(session).and_then(|()| refuse(mpi::T_ERR_INVALID_INDEX))
}

pub fn mpi_t_pvar_handle_free(session: usize, _: OutPointer) -> Result<()> {
    check_session(session).and_then(|()| refuse(mpi::T_ERR_INVALID_HANDLE))
}

pub fn mpi_t_pvar_get_index(_: String, _: i32, _: OutInt) -> Result<()> {
    invalid(mpi::T_ERR_INVALID_NAME)
}

pub fn mpi_t_event_get_index(_: String, _: OutInt) -> Result<()> {
    invalid(mpi::T_ERR_INVALID_NAME)
}

pub fn mpi_t_pvar_get_info(
    _: i32,
    _: OutText,
    _: Number,
    _: Number,
    _: Number,
    _: Option<Out<Type>>,
    _: Option<OutPointer>,
    _: OutText,
    _: Number,
    _: Number,
    _: Number,
    _: Number,
    _: Number,
) -> Result<()> {
    invalid(mpi::T_ERR_INVALID_INDEX)
}

pub fn mpi_t_event_get_info(
    _: i32,
    _: OutText,
    _: Number,
    _: Number,
    _: Handles<Type>,
    _: Integers,
    _: Number,
    _: Option<OutPointer>,
    _: Option<Out<InfoObject>>,
    _: OutText,
    _: Number,
    _: Number,
) -> Result<()> {
    invalid(mpi::T_ERR_INVALID_INDEX)
}

pub fn mpi_t_event_handle_alloc(_: i32, _: usize, _: Info, _: OutPointer) -> Result<()> {
    invalid(mpi::T_ERR_INVALID_INDEX)
}

pub fn mpi_t_source_get_info(
    _: i32,
    _: OutText,
    _: Number,
    _: OutText,
    _: Number,
    _: Number,
    _: Number,
    _: Number,
    _: Option<Out<InfoObject>>,
) -> Result<()> {
    invalid(mpi::T_ERR_INVALID_INDEX)
}

pub fn mpi_t_source_get_timestamp(_: i32, _: OutInt) -> Result<()> {
    invalid(mpi::T_ERR_INVALID_INDEX)
}

pub fn mpi_t_event_callback_get_info(_: usize, _: i32, _: Out<InfoObject>) -> Result<()> {
    invalid(mpi::T_ERR_INVALID_HANDLE)
}

pub fn mpi_t_event_callback_set_info(_: usize, _: i32, _: Info) -> Result<()> {
    invalid(mpi::T_ERR_INVALID_HANDLE)
}

pub fn mpi_t_event_copy(_: usize, _: Address) -> Result<()> {
    invalid(mpi::T_ERR_INVALID_HANDLE)
}

pub fn mpi_t_event_query(_: usize, _: OutInt) -> Result<()> {
    invalid(mpi::T_ERR_INVALID_HANDLE)
}

pub fn mpi_t_event_handle_free(_: usize, _: usize, _: Callback) -> Result<()> {
    invalid(mpi::T_ERR_INVALID_HANDLE)
}

pub fn mpi_t_event_handle_get_info(_: usize, _: Out<InfoObject>) -> Result<()> {
    invalid(mpi::T_ERR_INVALID_HANDLE)
}

pub fn mpi_t_event_handle_set_info(_: usize, _: Info) -> Result<()> {
    invalid(mpi::T_ERR_INVALID_HANDLE)
}

pub fn mpi_t_event_read(_: usize, _: i32, _: Address) -> Result<()> {
    invalid(mpi::T_ERR_INVALID_HANDLE)
}

pub fn mpi_t_event_register_callback(
    _: usize,
    _: i32,
    _: Info,
    _: usize,
    _: Callback,
) -> Result<()> {
    invalid(mpi::T_ERR_INVALID_HANDLE)
}

pub fn mpi_t_event_set_dropped_handler(_: usize, _: Callback) -> Result<()> {
    invalid(mpi::T_ERR_INVALID_HANDLE)
}
