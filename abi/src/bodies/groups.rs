//! Groups (section 7.3).

use transom_comm::{Rank, Similarity};

use crate::prelude::*;

pub(super) fn constant_of(similarity: Similarity) -> Constant {
    match similarity {
        Similarity::Identical => mpi::IDENT,
        Similarity::Congruent => mpi::CONGRUENT,
        Similarity::Similar => mpi::SIMILAR,
        Similarity::Unequal => mpi::UNEQUAL,
    }
}

pub fn mpi_group_size(group: Ref<Group>, size: OutInt) -> Result<()> {
    size.set(group.size())
}

pub fn mpi_group_rank(group: Ref<Group>, rank: OutInt) -> Result<()> {
    rank.set_or_undefined(group.rank())
}

pub fn mpi_group_compare(one: Ref<Group>, other: Ref<Group>, result: OutInt) -> Result<()> {
    result.set(constant_of(one.compare(&other)))
}

pub fn mpi_group_translate_ranks(
    from: Ref<Group>,
    count: usize,
    ranks: Integers,
    to: Ref<Group>,
    translated: Integers,
) -> Result<()> {
    for (rank, place) in ranks.places(count)?.map(OutInt::get).zip(translated.places(count)?) {
        match Rank::try_from(rank) {
            Ok(rank) => place.set_or_undefined(from.translate(rank, &to)?)?,
            Err(_) if rank == mpi::PROC_NULL.wide() => place.set(rank)?,
            Err(_) => {
                bail!(Rank, "rank {rank} is not in the group, which has {} members", from.size())
            }
        }
    }
    Ok(())
}

/// Stores what `operation` makes of two groups. The empty group belongs to every session.
fn combine(
    operation: fn(&transom_comm::Group, &transom_comm::Group) -> transom_comm::Group,
    [one, other]: [Ref<Group>; 2],
    result: Out<Group>,
) -> Result<()> {
    let session = if one.size() == 0 { other.session } else { one.session };
    result.set_group(operation(&one, &other), session)
}

pub fn mpi_group_union(one: Ref<Group>, other: Ref<Group>, result: Out<Group>) -> Result<()> {
    combine(transom_comm::Group::union, [one, other], result)
}

pub fn mpi_group_intersection(
    one: Ref<Group>,
    other: Ref<Group>,
    result: Out<Group>,
) -> Result<()> {
    combine(transom_comm::Group::intersection, [one, other], result)
}

pub fn mpi_group_difference(one: Ref<Group>, other: Ref<Group>, result: Out<Group>) -> Result<()> {
    combine(transom_comm::Group::difference, [one, other], result)
}

pub fn mpi_group_incl(
    group: Ref<Group>,
    count: usize,
    ranks: Integers,
    result: Out<Group>,
) -> Result<()> {
    result.set_group(group.include(&ranks.read_unsigned(count, ErrorClass::Rank)?)?, group.session)
}

pub fn mpi_group_excl(
    group: Ref<Group>,
    count: usize,
    ranks: Integers,
    result: Out<Group>,
) -> Result<()> {
    result.set_group(group.exclude(&ranks.read_unsigned(count, ErrorClass::Rank)?)?, group.session)
}

fn ranks_in(group: &Group, count: usize, ranges: Integers) -> Result<Vec<Rank>> {
    let numbers: Vec<i32> = ranges.places(3 * count)?.map(|place| place.get() as i32).collect();
    Ok(group.ranks_in_ranges(numbers.as_chunks().0)?)
}

pub fn mpi_group_range_incl(
    group: Ref<Group>,
    count: usize,
    ranges: Integers,
    result: Out<Group>,
) -> Result<()> {
    result.set_group(group.include(&ranks_in(&group, count, ranges)?)?, group.session)
}

pub fn mpi_group_range_excl(
    group: Ref<Group>,
    count: usize,
    ranges: Integers,
    result: Out<Group>,
) -> Result<()> {
    result.set_group(group.exclude(&ranks_in(&group, count, ranges)?)?, group.session)
}

/// Constructors return `MPI_GROUP_EMPTY`, so programs free it like any other group.
pub fn mpi_group_free(group: Out<Group>) -> Result<()> {
    if group.peek() == Handle::of(mpi::GROUP_EMPTY) {
        group.set_null();
        return Ok(());
    }
    group.free().map(drop)
}
