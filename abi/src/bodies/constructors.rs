//! Communicator constructors (sections 7.4.2 and 7.6.2).

use transom_comm::{Bridge, Communicator, Rank, SplitType, Tag, check_tag};

use crate::errors::HandlerCell;
use crate::prelude::*;

pub fn mpi_comm_dup(comm: Ref<Comm>, made: Out<Comm>) -> Result<()> {
    mpi_comm_dup_with_info(comm, Info::default(), made)
}

pub fn mpi_comm_dup_with_info(comm: Ref<Comm>, hints: Info, made: Out<Comm>) -> Result<()> {
    let duplicate = comm.duplicate()?;
    duplicate.set_info(&hints);
    made.set_duplicate(comm, comm.child(duplicate))
}

pub fn mpi_comm_idup(comm: Ref<Comm>, made: Out<Comm>, request: Out<Request>) -> Result<()> {
    mpi_comm_idup_with_info(comm, Info::default(), made, request)
}

pub fn mpi_comm_idup_with_info(
    comm: Ref<Comm>,
    hints: Info,
    made: Out<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let (duplicate, started) = comm.start_duplicate();
    duplicate.set_info(&hints);
    request.set_null();
    made.set_duplicate(comm, comm.child(duplicate))?;
    request.set_started(started, comm)
}

pub fn mpi_comm_create(comm: Ref<Comm>, group: Ref<Group>, made: Out<Comm>) -> Result<()> {
    made.set_child(comm, comm.create(&group)?)
}

pub fn mpi_comm_create_group(
    comm: Ref<Comm>,
    group: Ref<Group>,
    tag: Tag,
    made: Out<Comm>,
) -> Result<()> {
    check_tag(tag)?;
    made.set_child(comm, comm.create_group(&group, tag)?)
}

pub fn mpi_comm_split(comm: Ref<Comm>, color: i32, key: i64, made: Out<Comm>) -> Result<()> {
    if color < 0 && color != mpi::UNDEFINED {
        bail!(Arg, "`color` is {color}, and must be MPI_UNDEFINED or not negative");
    }
    made.set_child(comm, comm.split((color >= 0).then_some(color.into()), key)?)
}

/// What `OMPI_COMM_TYPE_HWTHREAD` and those after it, up to `OMPI_COMM_TYPE_HOST`, split by.
fn open_mpi_hardware(kind: i32) -> Option<&'static str> {
    const ALL: [&str; 9] = [
        "PU", "Core", "L1Cache", "L2Cache", "L3Cache", "Package", "NUMANode", "Machine", "Machine",
    ];
    ALL.get((kind as usize).wrapping_sub(1)).copied().filter(|_| Face::current() == Face::OpenMpi)
}

pub fn mpi_comm_split_type(
    comm: Ref<Comm>,
    kind: i32,
    key: i64,
    hints: Handle<InfoObject>,
    made: Out<Comm>,
) -> Result<()> {
    let kinds = [
        (mpi::UNDEFINED, None),
        (mpi::COMM_TYPE_SHARED, Some(SplitType::Shared)),
        (mpi::COMM_TYPE_HW_GUIDED, Some(SplitType::HardwareGuided)),
        (mpi::COMM_TYPE_HW_UNGUIDED, Some(SplitType::HardwareUnguided)),
        (mpi::COMM_TYPE_RESOURCE_GUIDED, Some(SplitType::ResourceGuided)),
    ];
    if let Some(hardware) = open_mpi_hardware(kind) {
        let mut hints = Info::default();
        hints.set("mpi_hw_resource_type", hardware);
        return made
            .set_child(comm, comm.split_by_type(Some(SplitType::HardwareGuided), key, &hints)?);
    }
    let Some(kind) = Constant::decode(kind, &kinds) else {
        bail!(Arg, "`split_type` is {kind}, which is neither an MPI_COMM_TYPE nor MPI_UNDEFINED");
    };
    let part = comm.split_by_type(kind, key, &Info::from_c(hints, "info")?)?;
    // An unguided split tells the program, in its own info object, which hardware it went by.
    if let Some((part, hints)) = part.as_ref().zip(hints.find().filter(|_| !hints.is_predefined()))
    {
        hints.0.lock().extend(part.info().iter());
    }
    made.set_child(comm, part)
}

fn leader(rank: i32, name: &str) -> Result<Rank> {
    Rank::try_from(rank).or_else(|_| bail!(Rank, "`{name}` is {rank}, which is not a rank"))
}

pub fn mpi_intercomm_create(
    comm: Ref<Comm>,
    local_leader: i32,
    peer: Handle<Comm>,
    remote_leader: i32,
    tag: Tag,
    made: Out<Comm>,
) -> Result<()> {
    let bridge = || {
        check_tag(tag)?;
        let remote_leader = leader(remote_leader, "remote_leader")?;
        Ok(Bridge { comm: Communicator::clone(&*peer.get()?), remote_leader, tag })
    };
    made.set_child(comm, Some(comm.connect(leader(local_leader, "local_leader")?, bridge)?))
}

pub fn mpi_intercomm_merge(comm: Ref<Comm>, high: bool, made: Out<Comm>) -> Result<()> {
    made.set_child(comm, Some(comm.merge(high)?))
}

/// What a constructor without a parent is given instead.
struct Origin {
    session: Handle<Session>,
    hints: Info,
    handler: HandlerCell,
}

impl Origin {
    fn new(group: &Group, tag: &str, hints: Info, handler: Ref<Errhandler>) -> Result<Origin> {
        let most = mpi::MAX_STRINGTAG_LEN.size();
        if tag.len() > most {
            bail!(Arg, "`stringtag` has {} bytes, and may have {most}", tag.len());
        }
        Ok(Origin {
            session: group.session,
            hints,
            handler: HandlerCell::holding::<Comm>(handler)?,
        })
    }

    fn adopt(self, core: Option<Communicator>, made: Out<Comm>) -> Result<()> {
        made.set_null();
        let Some(core) = core else { return Ok(()) };
        core.set_info(&self.hints);
        made.create(Comm::new(core, self.handler, self.session))
    }
}

pub fn mpi_comm_create_from_group(
    group: Ref<Group>,
    tag: String,
    hints: Info,
    handler: Ref<Errhandler>,
    made: Out<Comm>,
) -> Result<()> {
    Origin::new(&group, &tag, hints, handler)?.adopt(Communicator::from_group(&group, &tag)?, made)
}

pub fn mpi_intercomm_create_from_groups(
    local: Ref<Group>,
    local_leader: i32,
    remote: Handle<Group>,
    remote_leader: i32,
    tag: String,
    hints: Info,
    handler: Ref<Errhandler>,
    made: Out<Comm>,
) -> Result<()> {
    let origin = Origin::new(&local, &tag, hints, handler)?;
    if local.size() == 0 || remote == Handle::of(mpi::GROUP_EMPTY) {
        return origin.adopt(None, made);
    }
    let other = || {
        Ok((transom_comm::Group::clone(&*remote.get()?), leader(remote_leader, "remote_leader")?))
    };
    let core =
        Communicator::connect_groups(&local, leader(local_leader, "local_leader")?, other, &tag)?;
    origin.adopt(Some(core), made)
}
