//! What can be asked of a communicator, and freeing one (sections 7.4 and 7.6).

use super::groups::constant_of;
use crate::prelude::*;

pub fn mpi_comm_rank(comm: Ref<Comm>, rank: OutInt) -> Result<()> {
    rank.set(comm.rank())
}

pub fn mpi_comm_size(comm: Ref<Comm>, size: OutInt) -> Result<()> {
    size.set(comm.size())
}

pub fn mpi_comm_group(comm: Ref<Comm>, group: Out<Group>) -> Result<()> {
    group.set_group(comm.group().clone(), comm.session)
}

pub fn mpi_comm_test_inter(comm: Ref<Comm>, flag: OutInt) -> Result<()> {
    flag.set(comm.is_inter())
}

fn remote_group(comm: &Comm) -> Result<&transom_comm::Group> {
    match comm.remote_group() {
        Some(group) => Ok(group),
        None => bail!(Comm, "{} is not an intercommunicator", **comm),
    }
}

pub fn mpi_comm_remote_size(comm: Ref<Comm>, size: OutInt) -> Result<()> {
    size.set(remote_group(&comm)?.size())
}

pub fn mpi_comm_remote_group(comm: Ref<Comm>, group: Out<Group>) -> Result<()> {
    group.set_group(remote_group(&comm)?.clone(), comm.session)
}

pub fn mpi_comm_compare(one: Ref<Comm>, other: Ref<Comm>, result: OutInt) -> Result<()> {
    result.set(constant_of(one.compare(&other)))
}

pub fn mpi_comm_set_info(comm: Ref<Comm>, info: Info) -> Result<()> {
    comm.set_info(&info);
    Ok(())
}

const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

/// The standard's hints, with their defaults. Others are not in use, so they are left out.
pub fn mpi_comm_get_info(comm: Ref<Comm>, info: Out<InfoObject>) -> Result<()> {
    let mut hints: Info = ASSERTIONS.into_iter().map(|key| (key, "false")).collect();
    hints.extend(
        comm.info()
            .iter()
            .filter(|(key, _)| key.starts_with("mpi_"))
            .chain([transom_comm::memory_kinds()]),
    );
    info.create(hints.into())
}

pub fn mpi_comm_free(comm: Out<Comm>) -> Result<()> {
    Comm::prepare_to_free(comm.get_freeable()?)?;
    comm.free().map(drop)
}
