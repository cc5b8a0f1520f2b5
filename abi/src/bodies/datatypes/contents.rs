//! Gives a program back the call that made a datatype (section 5.1.13).

use transom_datatype::Constructor;

use super::constructors::{DISTRIBUTIONS, ORDERS};
use crate::prelude::*;

/// A constructor's arguments, sorted into the standard's four arrays.
#[derive(Default)]
struct Contents {
    is_large: bool,
    integers: Vec<i64>,
    addresses: Vec<i64>,
    large_counts: Vec<i64>,
    types: Vec<Datatype>,
}

fn constant_for<T: PartialEq>(meaning: T, meanings: &[(Constant, T)]) -> Option<i64> {
    meanings.iter().find(|(_, known)| *known == meaning).map(|(constant, _)| constant.wide())
}

impl Contents {
    fn counts(&mut self, values: &[usize]) -> &mut Self {
        self.wide_or_int(values.iter().map(|&value| value as i64))
    }

    /// Displacements that count in items.
    fn steps(&mut self, values: &[isize]) -> &mut Self {
        self.wide_or_int(values.iter().map(|&value| value as i64))
    }

    fn wide_or_int(&mut self, values: impl Iterator<Item = i64>) -> &mut Self {
        if self.is_large { &mut self.large_counts } else { &mut self.integers }.extend(values);
        self
    }

    fn bytes(&mut self, values: &[isize]) -> &mut Self {
        let array = if self.is_large { &mut self.large_counts } else { &mut self.addresses };
        array.extend(values.iter().map(|&value| value as i64));
        self
    }

    fn ints(&mut self, values: impl IntoIterator<Item = i64>) -> &mut Self {
        self.integers.extend(values);
        self
    }

    fn kinds(&mut self, values: &[Option<i32>]) -> &mut Self {
        self.ints(values.iter().map(|value| value.map_or(mpi::UNDEFINED.wide(), i64::from)))
    }

    /// The combiner and the arguments.
    fn of(datatype: &Datatype) -> (Constant, Contents) {
        use Constructor::*;
        let constructor = datatype.contents();
        let mut contents = Contents {
            is_large: datatype.has_large_counts(),
            types: constructor.children().to_vec(),
            ..Contents::default()
        };
        let list = &mut contents;
        let (combiner, _) = match constructor {
            Named(_) => (mpi::COMBINER_NAMED, list),
            Duplicate { .. } => (mpi::COMBINER_DUP, list),
            &Contiguous { count, .. } => (mpi::COMBINER_CONTIGUOUS, list.counts(&[count])),
            &Vector { count, len, stride, .. } => {
                (mpi::COMBINER_VECTOR, list.counts(&[count, len]).steps(&[stride]))
            }
            &Hvector { count, len, stride, .. } => {
                (mpi::COMBINER_HVECTOR, list.counts(&[count, len]).bytes(&[stride]))
            }
            Indexed { lens, displacements: at, .. } => {
                (mpi::COMBINER_INDEXED, list.counts(&[at.len()]).counts(lens).steps(at))
            }
            Hindexed { lens, displacements: at, .. } => {
                (mpi::COMBINER_HINDEXED, list.counts(&[at.len()]).counts(lens).bytes(at))
            }
            IndexedBlock { len, displacements: at, .. } => {
                (mpi::COMBINER_INDEXED_BLOCK, list.counts(&[at.len(), *len]).steps(at))
            }
            HindexedBlock { len, displacements: at, .. } => {
                (mpi::COMBINER_HINDEXED_BLOCK, list.counts(&[at.len(), *len]).bytes(at))
            }
            Struct { lens, displacements: at, .. } => {
                (mpi::COMBINER_STRUCT, list.counts(&[at.len()]).counts(lens).bytes(at))
            }
            Subarray { sizes, subsizes, starts, order, .. } => {
                list.ints([sizes.len() as i64]).counts(sizes).counts(subsizes).counts(starts);
                (mpi::COMBINER_SUBARRAY, list.ints(constant_for(*order, &ORDERS)))
            }
            Darray { size, rank, axes, order, .. } => {
                let default = mpi::DISTRIBUTE_DFLT_DARG.size();
                list.ints([*size, *rank, axes.len()].map(|value| value as i64))
                    .wide_or_int(axes.iter().map(|axis| axis.size as i64))
                    .ints(axes.iter().flat_map(|it| constant_for(it.distribution, &DISTRIBUTIONS)))
                    .ints(axes.iter().map(|axis| axis.block.unwrap_or(default) as i64))
                    .ints(axes.iter().map(|axis| axis.processes as i64));
                (mpi::COMBINER_DARRAY, list.ints(constant_for(*order, &ORDERS)))
            }
            &Resized { lower_bound, extent, .. } => {
                (mpi::COMBINER_RESIZED, list.bytes(&[lower_bound, extent]))
            }
            &F90Integer { range } => (mpi::COMBINER_F90_INTEGER, list.kinds(&[Some(range)])),
            &F90Real { precision, range } => {
                (mpi::COMBINER_F90_REAL, list.kinds(&[precision, range]))
            }
            &F90Complex { precision, range } => {
                (mpi::COMBINER_F90_COMPLEX, list.kinds(&[precision, range]))
            }
            &ValueIndex { value, index } => {
                list.types = vec![value.into(), index.into()];
                (mpi::COMBINER_VALUE_INDEX, list)
            }
        };
        (combiner, contents)
    }
}

fn refuse_large_counts(datatype: &Datatype) -> Result<()> {
    if datatype.has_large_counts() {
        bail!(Type, "a large-count function made this datatype: call the _c function");
    }
    Ok(())
}

pub fn mpi_type_get_envelope(
    datatype: Ref<Type>,
    integers: OutInt,
    addresses: OutInt,
    types: OutInt,
    combiner: OutInt,
) -> Result<()> {
    refuse_large_counts(&datatype)?;
    let (found, contents) = Contents::of(&datatype);
    integers.set(contents.integers.len())?;
    addresses.set(contents.addresses.len())?;
    types.set(contents.types.len())?;
    combiner.set(found)
}

pub fn mpi_type_get_envelope_c(
    datatype: Ref<Type>,
    integers: OutInt,
    addresses: OutInt,
    large_counts: OutInt,
    types: OutInt,
    combiner: OutInt,
) -> Result<()> {
    let (found, contents) = Contents::of(&datatype);
    integers.set(contents.integers.len())?;
    addresses.set(contents.addresses.len())?;
    large_counts.set(contents.large_counts.len())?;
    types.set(contents.types.len())?;
    combiner.set(found)
}

pub fn mpi_type_get_contents(
    datatype: Ref<Type>,
    max_integers: usize,
    max_addresses: usize,
    max_types: usize,
    integers: Integers,
    addresses: Integers,
    types: Handles<Type>,
) -> Result<()> {
    refuse_large_counts(&datatype)?;
    // There are no large counts to write, so any array stands for theirs.
    let unused = integers;
    mpi_type_get_contents_c(
        datatype,
        max_integers,
        max_addresses,
        0,
        max_types,
        integers,
        addresses,
        unused,
        types,
    )
}

pub fn mpi_type_get_contents_c(
    datatype: Ref<Type>,
    max_integers: usize,
    max_addresses: usize,
    max_large_counts: usize,
    max_types: usize,
    integers: Integers,
    addresses: Integers,
    large_counts: Integers,
    types: Handles<Type>,
) -> Result<()> {
    if let Some(named) = datatype.as_primitive() {
        bail!(Type, "{named} is a named datatype, which has no contents");
    }
    let (_, contents) = Contents::of(&datatype);
    let needed = contents.types.len();
    if needed > max_types {
        bail!(Arg, "`array_of_datatypes` has room for {max_types} values, and needs {needed}");
    }
    integers.write(max_integers, contents.integers)?;
    addresses.write(max_addresses, contents.addresses)?;
    large_counts.write(max_large_counts, contents.large_counts)?;
    for (place, part) in types.places(needed)?.zip(&contents.types) {
        place.set(Type::handle_for(part)?);
    }
    Ok(())
}
