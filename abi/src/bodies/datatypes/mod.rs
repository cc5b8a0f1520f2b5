//! What can be asked of a datatype, and its life (sections 5.1.5 to 5.1.10 and 19.1.9).

pub mod constructors;
pub mod contents;
pub mod packing;

use transom_datatype::{Primitive, TypeClass};

use crate::prelude::*;

pub fn mpi_get_address(location: Address, address: OutInt) -> Result<()> {
    address.set(location.get() as i64)
}

pub fn mpi_type_commit(datatype: Out<Type>) -> Result<()> {
    let datatype = datatype.get()?;
    datatype.layout();
    datatype.commit();
    Ok(())
}

pub fn mpi_type_dup(old: Ref<Type>, new: Out<Type>) -> Result<()> {
    let duplicate = Type::new(old.duplicate()?);
    if old.is_committed() {
        duplicate.commit();
    }
    new.set_duplicate(old, duplicate)
}

pub fn mpi_type_free(datatype: Out<Type>) -> Result<()> {
    let object = datatype.get()?;
    if object.is_predefined() {
        bail!(Type, "a predefined datatype cannot be freed");
    }
    Attributes::clear(object)?;
    datatype.free().map(drop)
}

pub fn mpi_type_size(datatype: Ref<Type>, size: OutInt) -> Result<()> {
    size.set_or_undefined(Some(datatype.size()))
}

pub fn mpi_type_get_extent(datatype: Ref<Type>, lower_bound: OutInt, extent: OutInt) -> Result<()> {
    lower_bound.set(datatype.lower_bound())?;
    extent.set(datatype.extent())
}

pub fn mpi_type_get_true_extent(
    datatype: Ref<Type>,
    lower_bound: OutInt,
    extent: OutInt,
) -> Result<()> {
    lower_bound.set(datatype.true_lower_bound())?;
    extent.set(datatype.true_extent())
}

pub fn mpi_type_extent(datatype: Ref<Type>, extent: OutInt) -> Result<()> {
    extent.set(datatype.extent())
}

pub fn mpi_type_lb(datatype: Ref<Type>, bound: OutInt) -> Result<()> {
    bound.set(datatype.lower_bound())
}

pub fn mpi_type_ub(datatype: Ref<Type>, bound: OutInt) -> Result<()> {
    bound.set(datatype.lower_bound() + datatype.extent())
}

pub fn mpi_type_match_size(class: i32, size: usize, datatype: Out<Type>) -> Result<()> {
    let classes = [
        (mpi::TYPECLASS_INTEGER, TypeClass::Integer),
        (mpi::TYPECLASS_REAL, TypeClass::Real),
        (mpi::TYPECLASS_COMPLEX, TypeClass::Complex),
    ];
    let Some(class) = Constant::decode(class, &classes) else {
        bail!(Arg, "{class} is no type class: use MPI_TYPECLASS_INTEGER, _REAL or _COMPLEX");
    };
    match Primitive::match_size(class, size).map(Type::predefined) {
        Some(handle) if !handle.is_null() => datatype.set(handle),
        _ => bail!(Arg, "no type of that class has {size} bytes"),
    }
    Ok(())
}

/// Gives `MPI_DATATYPE_NULL` for types that make no pair. On the other faces it does so for all
/// pairs without a name, as the standard allows, since clients such as mpi4py cannot handle them.
pub fn mpi_type_get_value_index(value: Ref<Type>, index: Ref<Type>, pair: Out<Type>) -> Result<()> {
    let primitives = value.as_primitive().zip(index.as_primitive());
    let found = primitives.and_then(|(value, index)| Datatype::value_index(value, index).ok());
    match found.filter(|found| Face::current() == Face::Standard || found.as_primitive().is_some())
    {
        Some(found) => pair.set(Type::handle_for(&found)?),
        None => pair.set_null(),
    }
    Ok(())
}
