//! Handles as integers, and what a Fortran layer needs to know (sections 19.3.4 and 20.4).

use transom_datatype::Primitive;

use crate::prelude::*;

pub fn mpi_toint<K: Kind>(handle: Handle<K>) -> i32 {
    handle.to_fortran()
}

pub fn mpi_fromint<K: Kind>(number: i32) -> Handle<K> {
    Handle::from_fortran(number)
}

/// A status has the same layout in C and in both Fortran forms.
pub fn mpi_status_convert(from: Statuses, to: Statuses) -> Result<()> {
    to.required()?.set(from.get()?);
    to.set_error(from.error()?);
    Ok(())
}

/// Programs such as mpi4py choose an ABI by this answer, so the other faces give -1.
pub fn mpi_abi_get_version(major: OutInt, minor: OutInt) -> Result<()> {
    major.set(Face::pick(mpi::ABI_VERSION.standard, -1, -1))?;
    minor.set(Face::pick(mpi::ABI_SUBVERSION.standard, -1, -1))
}

fn sizes(keys: &[(&str, Primitive)]) -> Info {
    let mut info = Info::default();
    for (key, primitive) in keys {
        info.set(*key, primitive.size().to_string());
    }
    info
}

pub fn mpi_abi_get_info(info: Out<InfoObject>) -> Result<()> {
    let keys = [
        ("mpi_aint_size", Primitive::Aint),
        ("mpi_count_size", Primitive::Count),
        ("mpi_offset_size", Primitive::Offset),
    ];
    info.create(sizes(&keys).into())
}

const FORTRAN_SIZES: [(&str, Primitive); 4] = [
    ("mpi_logical_size", Primitive::Logical),
    ("mpi_integer_size", Primitive::Integer),
    ("mpi_real_size", Primitive::Real),
    ("mpi_double_precision_size", Primitive::DoublePrecision),
];

const OPTIONAL_FORTRAN_TYPES: &str = "logical1 logical2 logical4 logical8 logical16 integer1 integer2 integer4 integer8 \
    integer16 real2 real4 real8 real16 complex4 complex8 complex16 complex32 double_complex";

pub fn mpi_abi_get_fortran_info(info: Out<InfoObject>) -> Result<()> {
    let mut facts = sizes(&FORTRAN_SIZES);
    for name in OPTIONAL_FORTRAN_TYPES.split(' ') {
        facts.set(format!("mpi_{name}_supported"), "true");
    }
    info.create(facts.into())
}

/// The library knows its Fortran types from the start, and the standard lets them be set only once.
pub fn mpi_abi_set_fortran_info(_: Ref<InfoObject>) -> Result<()> {
    bail!(Abi, "the Fortran types are already known: see MPI_Abi_get_fortran_info")
}

/// `.TRUE.` and `.FALSE.` as gfortran writes them, and as the logical reductions take them.
const BOOLEANS: [u128; 2] = [1, 0];

fn logical(address: Address, size: usize) -> Result<Buffer> {
    if ![1, 2, 4, 8, 16].contains(&size) {
        bail!(Arg, "no LOGICAL has {size} bytes");
    }
    address.buffer(size, Datatype::of(Primitive::Byte))
}

pub fn mpi_abi_get_fortran_booleans(
    size: usize,
    yes: Address,
    no: Address,
    is_set: OutInt,
) -> Result<()> {
    for (address, value) in [yes, no].into_iter().zip(BOOLEANS) {
        logical(address, size)?.unpack(0, &value.to_le_bytes()[..size]);
    }
    is_set.set(true)
}

pub fn mpi_abi_set_fortran_booleans(size: usize, yes: Address, no: Address) -> Result<()> {
    logical(yes, size).and(logical(no, size))?;
    bail!(Abi, "the Fortran booleans are already known: see MPI_Abi_get_fortran_booleans")
}
