//! The datatype constructors (sections 5.1.2 to 5.1.4, 5.1.7 and 19.1.9).

use std::sync::Arc;

use transom_datatype::{Constructor, Distributed, Distribution, Order};

use crate::prelude::*;

pub(super) const ORDERS: [(Constant, Order); 2] =
    [(mpi::ORDER_C, Order::C), (mpi::ORDER_FORTRAN, Order::Fortran)];

pub(super) const DISTRIBUTIONS: [(Constant, Distribution); 3] = [
    (mpi::DISTRIBUTE_BLOCK, Distribution::Block),
    (mpi::DISTRIBUTE_CYCLIC, Distribution::Cyclic),
    (mpi::DISTRIBUTE_NONE, Distribution::None),
];

fn create(constructor: Constructor, is_large: bool, new: Out<Type>) -> Result<()> {
    let datatype = Datatype::build(constructor)?;
    new.create(Type::new(if is_large { datatype.with_large_counts() } else { datatype }))
}

/// A type need not be committed to be part of another.
fn part(old: Ref<Type>) -> Datatype {
    Datatype::clone(&old)
}

fn block_length(length: Count) -> Result<usize> {
    usize::from_c(length.value, "blocklength")
}

fn lengths(array: Integers, count: usize) -> Result<Arc<[usize]>> {
    Ok(array.read_unsigned(count, ErrorClass::Arg)?.into())
}

fn offsets(array: Integers, count: usize) -> Result<Arc<[isize]>> {
    Ok(array.places(count)?.map(|place| place.get() as isize).collect())
}

pub(crate) fn order_of(order: i32) -> Result<Order> {
    match Constant::decode(order, &ORDERS) {
        Some(order) => Ok(order),
        None => bail!(Arg, "`order` is {order}: use MPI_ORDER_C or MPI_ORDER_FORTRAN"),
    }
}

pub fn mpi_type_contiguous(count: Count, old: Ref<Type>, new: Out<Type>) -> Result<()> {
    let constructor = Constructor::Contiguous { count: count.get("count")?, old: part(old) };
    create(constructor, count.is_large, new)
}

pub fn mpi_type_vector(
    count: usize,
    length: Count,
    stride: isize,
    old: Ref<Type>,
    new: Out<Type>,
) -> Result<()> {
    let len = block_length(length)?;
    create(Constructor::Vector { count, len, stride, old: part(old) }, length.is_large, new)
}

pub fn mpi_type_create_hvector(
    count: usize,
    length: Count,
    stride: isize,
    old: Ref<Type>,
    new: Out<Type>,
) -> Result<()> {
    let len = block_length(length)?;
    create(Constructor::Hvector { count, len, stride, old: part(old) }, length.is_large, new)
}

pub fn mpi_type_indexed(
    count: usize,
    blocks: Integers,
    places: Integers,
    old: Ref<Type>,
    new: Out<Type>,
) -> Result<()> {
    let (lens, displacements) = (lengths(blocks, count)?, offsets(places, count)?);
    create(Constructor::Indexed { lens, displacements, old: part(old) }, blocks.is_wide(), new)
}

pub fn mpi_type_create_hindexed(
    count: usize,
    blocks: Integers,
    places: Integers,
    old: Ref<Type>,
    new: Out<Type>,
) -> Result<()> {
    let (lens, displacements) = (lengths(blocks, count)?, offsets(places, count)?);
    create(Constructor::Hindexed { lens, displacements, old: part(old) }, blocks.is_wide(), new)
}

pub fn mpi_type_create_indexed_block(
    count: usize,
    length: Count,
    places: Integers,
    old: Ref<Type>,
    new: Out<Type>,
) -> Result<()> {
    let (len, displacements) = (block_length(length)?, offsets(places, count)?);
    create(Constructor::IndexedBlock { len, displacements, old: part(old) }, length.is_large, new)
}

pub fn mpi_type_create_hindexed_block(
    count: usize,
    length: Count,
    places: Integers,
    old: Ref<Type>,
    new: Out<Type>,
) -> Result<()> {
    let (len, displacements) = (block_length(length)?, offsets(places, count)?);
    create(Constructor::HindexedBlock { len, displacements, old: part(old) }, length.is_large, new)
}

pub fn mpi_type_create_struct(
    count: usize,
    blocks: Integers,
    places: Integers,
    types: Handles<Type>,
    new: Out<Type>,
) -> Result<()> {
    let (lens, displacements) = (lengths(blocks, count)?, offsets(places, count)?);
    let types = types.read(count)?.into_iter().map(part).collect();
    create(Constructor::Struct { lens, displacements, types }, blocks.is_wide(), new)
}

pub fn mpi_type_create_subarray(
    dimensions: usize,
    sizes: Integers,
    subsizes: Integers,
    starts: Integers,
    order: i32,
    old: Ref<Type>,
    new: Out<Type>,
) -> Result<()> {
    let constructor = Constructor::Subarray {
        sizes: lengths(sizes, dimensions)?,
        subsizes: lengths(subsizes, dimensions)?,
        starts: lengths(starts, dimensions)?,
        order: order_of(order)?,
        old: part(old),
    };
    create(constructor, sizes.is_wide(), new)
}

pub fn mpi_type_create_darray(
    size: usize,
    rank: i32,
    dimensions: usize,
    sizes: Integers,
    distributions: Integers,
    blocks: Integers,
    grid: Integers,
    order: i32,
    old: Ref<Type>,
    new: Out<Type>,
) -> Result<()> {
    let Ok(rank) = usize::try_from(rank) else {
        bail!(Rank, "rank {rank} is not one of {size} processes");
    };
    let is_large = sizes.is_wide();
    let (sizes, grid) = (lengths(sizes, dimensions)?, lengths(grid, dimensions)?);
    let (distributions, blocks) = (distributions.read(dimensions)?, blocks.read(dimensions)?);
    let axis = |axis: usize| {
        let (given, block) = (distributions[axis] as i32, blocks[axis] as i32);
        let Some(distribution) = Constant::decode(given, &DISTRIBUTIONS) else {
            bail!(
                Arg,
                "dimension {axis} has the distribution {given}, which is no MPI_DISTRIBUTE_*"
            );
        };
        let block = match usize::try_from(block) {
            _ if block == mpi::DISTRIBUTE_DFLT_DARG => None,
            Err(_) if distribution != Distribution::None => {
                bail!(Arg, "dimension {axis} has the negative block size {block}")
            }
            block => block.ok(),
        };
        Ok(Distributed { size: sizes[axis], distribution, block, processes: grid[axis] })
    };
    let axes = (0..dimensions).map(axis).collect::<Result<_>>()?;
    let order = order_of(order)?;
    create(Constructor::Darray { size, rank, axes, order, old: part(old) }, is_large, new)
}

pub fn mpi_type_create_resized(
    old: Ref<Type>,
    lower_bound: isize,
    extent: Count,
    new: Out<Type>,
) -> Result<()> {
    let constructor =
        Constructor::Resized { lower_bound, extent: extent.value as isize, old: part(old) };
    create(constructor, extent.is_large, new)
}

fn fortran_kind(constructor: Constructor, new: Out<Type>) -> Result<()> {
    Type::handle_for(&Datatype::build(constructor)?).map(|handle| new.set(handle))
}

fn defined(value: i32) -> Option<i32> {
    (value != mpi::UNDEFINED).then_some(value)
}

pub fn mpi_type_create_f90_integer(range: i32, new: Out<Type>) -> Result<()> {
    fortran_kind(Constructor::F90Integer { range }, new)
}

pub fn mpi_type_create_f90_real(precision: i32, range: i32, new: Out<Type>) -> Result<()> {
    fortran_kind(Constructor::F90Real { precision: defined(precision), range: defined(range) }, new)
}

pub fn mpi_type_create_f90_complex(precision: i32, range: i32, new: Out<Type>) -> Result<()> {
    let (precision, range) = (defined(precision), defined(range));
    fortran_kind(Constructor::F90Complex { precision, range }, new)
}
