//! Partitioned communication (chapter 4).

use transom_comm::Tag;

use super::peer;
use crate::prelude::*;

fn whole(address: Address, partitions: usize, count: usize, datatype: Datatype) -> Result<Buffer> {
    let Some(total) = partitions.checked_mul(count) else {
        bail!(Count, "{partitions} partitions of {count} elements are more than memory can hold");
    };
    address.buffer(total, datatype)
}

pub fn mpi_psend_init(
    address: Address,
    partitions: usize,
    count: usize,
    datatype: Datatype,
    dest: i32,
    tag: Tag,
    comm: Ref<Comm>,
    _: Info,
    request: Out<Request>,
) -> Result<()> {
    let data = whole(address, partitions, count, datatype)?;
    let send = peer(&comm, dest)?
        .map(|to| comm.partitioned_send(data, partitions, to, tag))
        .transpose()?;
    request.set_partitioned(send.map_or(Partitioned::Nobody, Partitioned::Send), comm.into())
}

pub fn mpi_precv_init(
    address: Address,
    partitions: usize,
    count: usize,
    datatype: Datatype,
    source: i32,
    tag: Tag,
    comm: Ref<Comm>,
    _: Info,
    request: Out<Request>,
) -> Result<()> {
    let data = whole(address, partitions, count, datatype)?;
    let receive = peer(&comm, source)?
        .map(|from| comm.partitioned_receive(data, partitions, from, tag))
        .transpose()?;
    request.set_partitioned(receive.map_or(Partitioned::Nobody, Partitioned::Receive), comm.into())
}

fn ready(request: Handle<Request>, mut partitions: impl Iterator<Item = i64>) -> Result<()> {
    request.with_partitioned(|partitioned| match partitioned {
        Partitioned::Send(send) => {
            partitions.try_for_each(|partition| Ok(send.ready(argument(partition, "partition")?)?))
        }
        Partitioned::Receive(_) => {
            bail!(Request, "the request is a partitioned receive, not a send")
        }
        Partitioned::Nobody => Ok(()),
    })
}

pub fn mpi_pready(partition: i64, request: Handle<Request>) -> Result<()> {
    mpi_pready_range(partition, partition, request)
}

pub fn mpi_pready_range(low: i64, high: i64, request: Handle<Request>) -> Result<()> {
    ready(request, low..=high)
}

pub fn mpi_pready_list(
    length: usize,
    partitions: Integers,
    request: Handle<Request>,
) -> Result<()> {
    ready(request, partitions.places(length)?.map(OutInt::get))
}

pub fn mpi_parrived(request: Handle<Request>, partition: i64, flag: OutInt) -> Result<()> {
    if request.is_null() {
        return flag.set(true);
    }
    request.with_partitioned(|partitioned| match partitioned {
        Partitioned::Receive(receive) => {
            flag.set(receive.has_arrived(argument(partition, "partition")?)?)
        }
        Partitioned::Send(_) => bail!(Request, "the request is a partitioned send, not a receive"),
        Partitioned::Nobody => flag.set(true),
    })
}
