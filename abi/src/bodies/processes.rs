//! Dynamic processes (sections 11.8 to 11.10). Most arguments count only at the root.

use std::os::fd::BorrowedFd;
use std::path::PathBuf;

use transom_comm::Rank;
use transom_dynamic::{self as dynamic, Program};

use crate::prelude::*;
use crate::process::World;

fn root_of(comm: &Comm, root: i32) -> Result<Rank> {
    match usize::try_from(root) {
        Ok(root) if root < comm.size() => Ok(root),
        _ => bail!(Root, "the root {root} is not one of {} ranks", comm.size()),
    }
}

fn program(
    command: Text,
    arguments: Texts,
    ranks: i64,
    hints: Handle<InfoObject>,
) -> Result<Program> {
    let Ok(ranks @ 1..) = usize::try_from(ranks) else {
        bail!(Arg, "`maxprocs` is {ranks}, and must be at least 1");
    };
    let (command, hints) = (PathBuf::from_c(command, "command")?, Info::from_c(hints, "info")?);
    Ok(dynamic::program(command.into(), arguments.read_to_null()?, ranks, &hints)?)
}

fn spawn(
    comm: Ref<Comm>,
    root: i32,
    programs: impl FnOnce() -> Result<Vec<Program>>,
    made: Out<Comm>,
    codes: Integers,
) -> Result<()> {
    made.set_null();
    let (root, mut asked) = (root_of(&comm, root)?, 0);
    let count = |programs: &Vec<Program>| asked = programs.iter().map(|it| it.ranks).sum();
    let outcome = dynamic::spawn(&comm, root, || Ok(programs().inspect(count)?));
    // After a failure, only the root knows how long the array is.
    let (count, code) = match &outcome {
        Ok(children) => (children.peers().size(), 0),
        Err(_) => (asked, mpi::ERR_SPAWN.get()),
    };
    if codes.address() != 0 {
        codes.write(count, std::iter::repeat_n(code, count))?;
    }
    made.set_child(comm, Some(outcome?))
}

pub fn mpi_comm_spawn(
    command: Text,
    arguments: Texts,
    ranks: i64,
    hints: Handle<InfoObject>,
    root: i32,
    comm: Ref<Comm>,
    made: Out<Comm>,
    codes: Integers,
) -> Result<()> {
    spawn(comm, root, || Ok(vec![program(command, arguments, ranks, hints)?]), made, codes)
}

pub fn mpi_comm_spawn_multiple(
    count: i64,
    commands: Texts,
    argument_lists: Texts,
    ranks: Integers,
    hints: Handles<InfoObject>,
    root: i32,
    comm: Ref<Comm>,
    made: Out<Comm>,
    codes: Integers,
) -> Result<()> {
    let programs = || {
        let count = usize::from_c(count, "count")?;
        let (commands, ranks, hints) =
            (commands.texts(count)?, ranks.read(count)?, hints.read(count)?);
        let one = |at: usize| program(commands[at], argument_lists.list(at), ranks[at], hints[at]);
        (0..count).map(one).collect()
    };
    spawn(comm, root, programs, made, codes)
}

pub fn mpi_comm_get_parent(parent: Out<Comm>) -> Result<()> {
    let handle = World::current()?.parent;
    parent.set(handle.find().map_or(Handle::null(), |_| handle));
    Ok(())
}

pub fn mpi_comm_disconnect(comm: Out<Comm>) -> Result<()> {
    let object = comm.get_freeable()?;
    Comm::prepare_to_free(object)?;
    dynamic::disconnect(&object)?;
    comm.free().map(drop)
}

fn require_mpi() -> Result<()> {
    if crate::process::has_joined() { Ok(()) } else { World::current().map(drop) }
}

pub fn mpi_comm_join(descriptor: i32, made: Out<Comm>) -> Result<()> {
    let alone = Handle::<Comm>::of(mpi::COMM_SELF).get()?;
    if descriptor < 0 {
        bail!(Arg, "`fd` is {descriptor}, which is no socket");
    }
    // SAFETY: the program keeps its socket open during the call.
    made.set_child(alone, Some(dynamic::join(unsafe { BorrowedFd::borrow_raw(descriptor) })?))
}

pub fn mpi_open_port(_: Info, name: OutText) -> Result<()> {
    require_mpi()?;
    name.set(&dynamic::open_port()?, mpi::MAX_PORT_NAME.size()).map(drop)
}

pub fn mpi_close_port(name: String) -> Result<()> {
    Ok(dynamic::close_port(&name)?)
}

pub fn mpi_comm_accept(
    port: Text,
    _: Handle<InfoObject>,
    root: i32,
    comm: Ref<Comm>,
    made: Out<Comm>,
) -> Result<()> {
    let name = || Ok(String::from_c(port, "port_name")?);
    made.set_child(comm, Some(dynamic::accept(&comm, root_of(&comm, root)?, name)?))
}

pub fn mpi_comm_connect(
    port: Text,
    hints: Handle<InfoObject>,
    root: i32,
    comm: Ref<Comm>,
    made: Out<Comm>,
) -> Result<()> {
    let name = || Ok((String::from_c(port, "port_name")?, Info::from_c(hints, "info")?));
    made.set_child(comm, Some(dynamic::connect(&comm, root_of(&comm, root)?, name)?))
}

pub fn mpi_publish_name(service: String, _: Info, port: String) -> Result<()> {
    Ok(dynamic::publish(&service, &port)?)
}

pub fn mpi_unpublish_name(service: String, _: Info, port: String) -> Result<()> {
    Ok(dynamic::unpublish(&service, &port)?)
}

pub fn mpi_lookup_name(service: String, _: Info, port: OutText) -> Result<()> {
    port.set(&dynamic::look_up(&service)?, mpi::MAX_PORT_NAME.size()).map(drop)
}
