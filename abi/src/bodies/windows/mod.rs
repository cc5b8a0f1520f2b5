//! One-sided communication (chapter 12): making windows, and asking about them.

pub mod epochs;
pub mod notifications;
pub mod operations;

use transom_comm::{Error, Rank};
use transom_rma::{Segment, Window};

use crate::prelude::*;
use crate::process;

/// The rank, or `None` for `MPI_PROC_NULL`. Whether it is too high is left to the window.
#[inline]
fn peer(rank: i32) -> Result<Option<Rank>> {
    match Rank::try_from(rank) {
        Ok(rank) => Ok(Some(rank)),
        Err(_) if rank == mpi::PROC_NULL => Ok(None),
        Err(_) => {
            bail!(Rank, "the target rank is {rank}, and must be MPI_PROC_NULL or not negative")
        }
    }
}

fn byte_count(size: isize) -> transom_comm::Result<usize> {
    let negative = |_| {
        Error::new(ErrorClass::Size, format_args!("`size` is {size}, and must not be negative"))
    };
    usize::try_from(size).map_err(negative)
}

/// Checks a window's arguments on all ranks together, so that a fault on one leaves none waiting.
fn segment(comm: &Comm, address: usize, size: isize, unit: isize) -> Result<Segment> {
    let len = if comm.is_inter() { byte_count(size) } else { comm.agree(byte_count(size)) }?;
    // The window refuses a unit that is not positive.
    Ok(Segment { address, len, unit: unit as usize })
}

pub fn mpi_alloc_mem(size: isize, info: Info, base: OutPointer) -> Result<()> {
    if !process::has_joined() {
        bail!(Other, "MPI is not initialized: call MPI_Init or MPI_Session_init first");
    }
    base.set(transom_rma::allocate_memory(byte_count(size)?, &info)?);
    Ok(())
}

pub fn mpi_free_mem(base: Address) -> Result<()> {
    // Like `free`, it takes a null pointer.
    if base.get() != 0 {
        transom_rma::free_memory(base.get())?;
    }
    Ok(())
}

pub fn mpi_win_create(
    base: Address,
    size: isize,
    unit: isize,
    info: Info,
    comm: Ref<Comm>,
    win: Out<Win>,
) -> Result<()> {
    let memory = segment(&comm, base.get(), size, unit)?;
    // SAFETY: the standard has the program keep this memory until it frees the window.
    win.set_window(unsafe { Window::create(&comm, memory, &info) }?, comm.session)
}

pub fn mpi_win_allocate(
    size: isize,
    unit: isize,
    info: Info,
    comm: Ref<Comm>,
    base: OutPointer,
    win: Out<Win>,
) -> Result<()> {
    let Segment { len, unit, .. } = segment(&comm, 0, size, unit)?;
    let window = Window::allocate(&comm, len, unit, &info)?;
    base.set(window.local().address);
    win.set_window(window, comm.session)
}

pub fn mpi_win_allocate_shared(
    size: isize,
    unit: isize,
    info: Info,
    comm: Ref<Comm>,
    base: OutPointer,
    win: Out<Win>,
) -> Result<()> {
    let Segment { len, unit, .. } = segment(&comm, 0, size, unit)?;
    let window = Window::allocate_shared(&comm, len, unit, &info)?;
    base.set(window.local().address);
    win.set_window(window, comm.session)
}

pub fn mpi_win_create_dynamic(info: Info, comm: Ref<Comm>, win: Out<Win>) -> Result<()> {
    win.set_window(Window::dynamic(&comm, &info)?, comm.session)
}

pub fn mpi_win_attach(win: Ref<Win>, base: Address, size: isize) -> Result<()> {
    // SAFETY: the standard has the program keep this memory until it detaches it.
    Ok(unsafe { win.attach(base.get(), byte_count(size)?) }?)
}

pub fn mpi_win_detach(win: Ref<Win>, base: Address) -> Result<()> {
    Ok(win.detach(base.get())?)
}

pub fn mpi_win_shared_query(
    win: Ref<Win>,
    rank: i32,
    size: OutInt,
    unit: OutInt,
    base: OutPointer,
) -> Result<()> {
    let segment = win.shared_query(peer(rank)?)?;
    size.set(segment.len)?;
    base.set(segment.address);
    unit.set(segment.unit)
}

pub fn mpi_win_free(win: Out<Win>) -> Result<()> {
    let window = win.get_freeable()?;
    // A delete callback may release the window's memory, so peers must have finished with it.
    let freed = match window.free() {
        Err(error) if !window.is_freed() => return Err(error.into()),
        // The window's own handler must hear of a failure while the handle still names it.
        freed => freed.map_err(|error| {
            let code =
                crate::errors::raise("MPI_Win_free", window.handle().into(), error.clone().into());
            Failure::with_code(code, error).blame(Blame::Nothing)
        }),
    };
    Attributes::clear(window)?;
    win.free_window().and(freed)
}

pub fn mpi_win_get_group(win: Ref<Win>, group: Out<Group>) -> Result<()> {
    group.set_group(win.group().clone(), win.session)
}

pub fn mpi_win_get_info(win: Ref<Win>, info: Out<InfoObject>) -> Result<()> {
    let mut hints = win.info();
    hints.extend([transom_comm::memory_kinds()]);
    info.create(hints.into())
}

pub fn mpi_win_set_info(win: Ref<Win>, info: Info) -> Result<()> {
    win.set_info(&info);
    Ok(())
}
