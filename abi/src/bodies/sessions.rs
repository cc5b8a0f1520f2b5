//! The sessions model (section 11.3).

use transom_comm::process_sets;

use crate::errors::HandlerCell;
use crate::prelude::*;
use crate::process::{self, THREAD_LEVELS};

pub fn mpi_session_init(
    hints: Info,
    handler: Handle<Errhandler>,
    session: Out<Session>,
) -> Result<()> {
    let handler = if handler.is_null() {
        HandlerCell::new()
    } else {
        HandlerCell::holding::<Session>(handler.get()?)?
    };
    let level = hints.get("thread_level").unwrap_or(mpi::THREAD_MULTIPLE.name).trim();
    let Some(level) = THREAD_LEVELS.iter().find(|known| known.name.eq_ignore_ascii_case(level))
    else {
        bail!(
            Arg,
            "the hint thread_level is {level:?}, and must name a level, such as MPI_THREAD_MULTIPLE"
        );
    };
    let info = [("thread_level", level.name), transom_comm::memory_kinds()].into_iter().collect();
    process::join()?;
    session.create(Session { handler, send_buffer: SendBuffer::new(), info })
}

pub fn mpi_session_finalize(session: Out<Session>) -> Result<()> {
    session.get()?.send_buffer.detach()?;
    transom_array::checkpoint::finish_saves()?;
    session.free()?;
    transom_comm::release();
    Ok(())
}

pub fn mpi_session_get_info(session: Ref<Session>, info: Out<InfoObject>) -> Result<()> {
    info.create(session.info.clone().into())
}

pub fn mpi_session_get_num_psets(_: Ref<Session>, _: Info, count: OutInt) -> Result<()> {
    count.set(process_sets::names().len())
}

pub fn mpi_session_get_nth_pset(
    _: Ref<Session>,
    _: Info,
    index: usize,
    length: OutInt,
    name: OutText,
) -> Result<()> {
    let names = process_sets::names();
    let Some(found) = names.get(index) else {
        bail!(Arg, "there is no process set {index}: there are {}", names.len());
    };
    name.set_sized(found, length)
}

pub fn mpi_session_get_pset_info(
    _: Ref<Session>,
    name: String,
    info: Out<InfoObject>,
) -> Result<()> {
    info.create(
        Info::from_iter([("mpi_size", process_sets::group(&name)?.size().to_string())]).into(),
    )
}

pub fn mpi_group_from_session_pset(
    session: Ref<Session>,
    name: String,
    group: Out<Group>,
) -> Result<()> {
    group.set_group(process_sets::group(&name)?, session.handle())
}
