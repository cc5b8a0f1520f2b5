//! Starting and ending the world model, and inquiries (sections 9.1, 9.6 and 11.2).

use crate::prelude::*;
use crate::process::{self, THREAD_LEVELS, World};

pub fn mpi_init(_: Option<OutInt>, _: Texts) -> Result<()> {
    World::begin(mpi::THREAD_SINGLE.get())
}

/// Every call is thread-safe at every level, so the program gets the level that it asks for.
pub fn mpi_init_thread(
    _: Option<OutInt>,
    _: Texts,
    required: i32,
    provided: Option<OutInt>,
) -> Result<()> {
    let Some(level) = THREAD_LEVELS.into_iter().find(|level| required == *level) else {
        bail!(Arg, "{required} is not a thread level, such as MPI_THREAD_MULTIPLE");
    };
    World::begin(required)?;
    provided.map_or(Ok(()), |provided| provided.set(level))
}

pub fn mpi_finalize() -> Result<()> {
    crate::errors::unheeded::report();
    World::current()?.end()
}

pub fn mpi_initialized(flag: OutInt) -> Result<()> {
    flag.set(World::has_begun())
}

pub fn mpi_finalized(flag: OutInt) -> Result<()> {
    flag.set(World::has_ended())
}

pub fn mpi_query_thread(provided: OutInt) -> Result<()> {
    provided.set(World::current()?.thread_level)
}

pub fn mpi_is_thread_main(flag: OutInt) -> Result<()> {
    flag.set(World::current()?.main_thread == nix::sys::pthread::pthread_self())
}

/// Ends the whole job, whatever the communicator.
pub fn mpi_abort(_: Handle<Comm>, code: i32) -> Result<()> {
    transom_comm::abort(code)
}

pub fn mpi_get_version(version: OutInt, subversion: OutInt) -> Result<()> {
    version.set(mpi::VERSION)?;
    subversion.set(mpi::SUBVERSION)
}

pub fn mpi_get_library_version(text: OutText, length: OutInt) -> Result<()> {
    let abi = Face::soname().to_string_lossy();
    let version = format!("Transom {} (MPI 5.0, {abi})", env!("CARGO_PKG_VERSION"));
    length.set(text.set(&version, mpi::MAX_LIBRARY_VERSION_STRING.size())?)
}

pub fn mpi_get_processor_name(name: OutText, length: OutInt) -> Result<()> {
    length.set(name.set(&process::host_name()?, mpi::MAX_PROCESSOR_NAME.size())?)
}

pub fn mpi_get_hw_resource_info(info: Out<InfoObject>) -> Result<()> {
    info.create(transom_comm::hardware_resources().into())
}

fn seconds(read: unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> i32) -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: both clock functions write one `timespec`, and cannot fail for this clock.
    unsafe { read(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

/// The host's monotonic clock, which all of its ranks share.
pub fn mpi_wtime() -> f64 {
    seconds(libc::clock_gettime)
}

pub fn mpi_wtick() -> f64 {
    seconds(libc::clock_getres)
}

pub fn mpi_aint_add(base: i64, displacement: i64) -> i64 {
    base.wrapping_add(displacement)
}

pub fn mpi_aint_diff(one: i64, other: i64) -> i64 {
    one.wrapping_sub(other)
}

/// It exists for profiling libraries to intercept.
pub fn mpi_pcontrol(_level: i32) -> Result<()> {
    Ok(())
}
