//! How C and Fortran programs describe their memory and what it holds.

use transom_array::{Block, Element, Field, MAX_AXES, Piece, Scalar, Share, Surroundings};
use transom_datatype::{Constructor, Order};

use crate::bodies::datatypes::constructors::order_of;
use crate::fortran::descriptors::c_descriptor;
use crate::prelude::*;

/// A number for each axis, which the program may have left out.
#[derive(Clone)]
pub enum Numbers {
    Absent(&'static str),
    C(Integers),
    Fortran(&'static str, Vec<OutInt>),
}

impl Numbers {
    pub fn of_c(pointer: Pointer, is_wide: bool) -> Numbers {
        match pointer.is_null() {
            true => Numbers::Absent(pointer.name()),
            false => Numbers::C(Integers::new(pointer, is_wide)),
        }
    }

    /// # Safety
    /// `place` is null, or describes a default integer or logical, or a list of them, for this call.
    pub unsafe fn of_fortran(place: usize, name: &'static str) -> Result<Numbers> {
        // SAFETY: the caller's promise.
        let Some(view) = (unsafe { View::of_fortran(place) }) else {
            return Ok(Numbers::Absent(name));
        };
        if view.element_bytes != Some(size_of::<i32>()) || view.lens.len() > 1 {
            bail!(Arg, "`{name}` must have the default kind, and at most one dimension");
        }
        let stride = view.strides.iter().flatten().sum::<isize>();
        let place = |index: usize| {
            // SAFETY: it is one of the elements.
            OutInt::new(
                unsafe {
                    Pointer::new(view.address.wrapping_add_signed(index as isize * stride), name)
                },
                false,
            )
        };
        Ok(Numbers::Fortran(name, (0..view.lens.iter().product()).map(place).collect()))
    }

    /// All that a Fortran program has given.
    pub fn all(&self) -> Vec<i64> {
        let Numbers::Fortran(_, places) = self else { return Vec::new() };
        places.iter().map(|place| place.get()).collect()
    }

    fn places(&self, count: usize) -> Result<Vec<OutInt>> {
        match self {
            Numbers::Absent(_) if count == 0 => Ok(Vec::new()),
            Numbers::Absent(name) => bail!(Arg, "`{name}` is a null pointer"),
            Numbers::C(list) => Ok(list.places(count)?.collect()),
            Numbers::Fortran(_, places) if places.len() == count => Ok(places.clone()),
            Numbers::Fortran(name, places) => {
                bail!(
                    Dims,
                    "`{name}` has {} entries, but the array has {count} dimensions",
                    places.len()
                )
            }
        }
    }

    pub fn required(&self, count: usize) -> Result<Vec<usize>> {
        match self {
            Numbers::C(list) => list.read_unsigned(count, ErrorClass::Arg),
            Numbers::Absent(name) | Numbers::Fortran(name, _) => {
                self.places(count)?.into_iter().map(|place| argument(place.get(), name)).collect()
            }
        }
    }

    pub fn or_zeros(&self, count: usize) -> Result<Vec<usize>> {
        if let Numbers::Absent(_) = self { Ok(vec![0; count]) } else { self.required(count) }
    }

    fn signed(&self, count: usize) -> Result<Option<Vec<isize>>> {
        let Numbers::Absent(_) = self else {
            return Ok(Some(
                self.places(count)?.into_iter().map(|place| place.get() as isize).collect(),
            ));
        };
        Ok(None)
    }

    pub fn flags(&self, count: usize) -> Result<Vec<bool>> {
        Ok(self
            .signed(count)?
            .map_or(vec![false; count], |flags| flags.iter().map(|&it| it != 0).collect()))
    }

    pub fn write(&self, values: Vec<usize>) -> Result<()> {
        self.places(values.len())?
            .into_iter()
            .zip(values)
            .try_for_each(|(place, value)| place.set(value))
    }
}

/// The number of axes that C gives.
pub fn axes_of(ndims: i32) -> Result<usize> {
    match usize::try_from(ndims).ok().filter(|&axes| axes <= MAX_AXES) {
        Some(axes) => Ok(axes),
        None => bail!(Dims, "an array has 1 to {MAX_AXES} dimensions, not {ndims}"),
    }
}

/// Elements in the program's memory.
pub struct View {
    address: usize,
    /// From C, those of the own cells. Fortran's include the halos.
    lens: Vec<usize>,
    /// Without them, the address is that of the halos before the own cells, and there are no gaps.
    strides: Option<Vec<isize>>,
    /// What Fortran knows of the type.
    element_bytes: Option<usize>,
    order: Order,
}

/// Where a view lies in an array.
pub struct Place {
    pub sizes: Numbers,
    pub starts: Numbers,
    /// The halos before the own cells, and those after them if they differ.
    pub halos: [Numbers; 2],
}

impl Place {
    pub fn without_halos(sizes: Numbers, starts: Numbers) -> Place {
        Place { sizes, starts, halos: [Numbers::Absent("halos"), Numbers::Absent("halos")] }
    }

    fn halos(&self, axes: usize) -> Result<Vec<[usize; 2]>> {
        let before = self.halos[0].or_zeros(axes)?;
        let after = match &self.halos[1] {
            Numbers::Absent(_) => before.clone(),
            given => given.required(axes)?,
        };
        Ok(before.into_iter().zip(after).map(Into::into).collect())
    }
}

impl View {
    pub fn of_c(
        address: usize,
        ndims: i32,
        lens: Numbers,
        strides: Numbers,
        order: i32,
    ) -> Result<View> {
        let axes = axes_of(ndims)?;
        let (lens, strides) = (lens.required(axes)?, strides.signed(axes)?);
        Ok(View { address, lens, strides, element_bytes: None, order: order_of(order)? })
    }

    /// `count` items that follow each other.
    pub fn of_items(address: usize, count: usize) -> View {
        View { address, lens: vec![count], strides: None, element_bytes: None, order: Order::C }
    }

    /// # Safety
    /// `place` is null for an argument that is absent, or else its descriptor.
    pub unsafe fn of_fortran(place: usize) -> Option<View> {
        // SAFETY: the caller's promise.
        let (descriptor, dimensions) = (place != 0).then(|| unsafe { c_descriptor(place) })?;
        Some(View {
            address: descriptor.base,
            lens: dimensions.iter().map(|it| it.extent.max(0) as usize).collect(),
            strides: Some(dimensions.iter().map(|it| it.stride_bytes).collect()),
            element_bytes: Some(descriptor.element_bytes),
            order: Order::Fortran,
        })
    }

    pub fn in_order(self, order: i32) -> Result<View> {
        Ok(View { order: order_of(order)?, ..self })
    }

    /// The string that it is, without trailing blanks.
    pub fn text(&self) -> Result<String> {
        let Some(len) = self.element_bytes.filter(|_| self.lens.is_empty()) else {
            bail!(Arg, "a name must be one string, not an array");
        };
        let mut bytes = vec![0; len];
        // SAFETY: the view is of one element with so many bytes.
        unsafe { Buffer::of_bytes(self.address, len) }.pack(0, &mut bytes);
        Ok(String::from_utf8_lossy(&bytes).trim_end_matches(' ').into())
    }

    /// Its own cells, of which the first has the indices `starts`.
    fn block(mut self, bytes: usize, starts: &[usize], halos: &[[usize; 2]]) -> Result<Block> {
        let (before, widths): (Vec<_>, Vec<_>) =
            halos.iter().map(|&[a, b]| (a, a.saturating_add(b))).unzip();
        let Some(strides) = self.strides else {
            let padded: Vec<usize> =
                self.lens.iter().zip(widths).map(|(len, it)| len.saturating_add(it)).collect();
            let block = Block::new(
                self.address,
                starts,
                &self.lens,
                Block::strides(&padded, bytes, self.order)?,
            )?;
            return Ok(if self.address == 0 { block } else { block.within(&before) });
        };
        let Some(given) = self.element_bytes else {
            return Ok(Block::new(self.address, starts, &self.lens, strides)?);
        };
        if given != bytes {
            bail!(Type, "the array's elements have {given} bytes, but the datatype has {bytes}");
        }
        for (len, width) in self.lens.iter_mut().zip(widths) {
            let Some(own) = len.checked_sub(width) else {
                bail!(Dims, "an axis of {len} cells has no room for halos of {width}");
            };
            *len = own;
        }
        Ok(Block::new(self.address, starts, &self.lens, strides)?.within(&before))
    }

    /// It as a box of an array.
    pub fn at(self, place: &Place, datatype: Handle<Type>, share: Share) -> Result<Piece> {
        let (axes, order, scalar) = (self.lens.len(), self.order, scalar_of(datatype)?);
        let (shape, starts) = (place.sizes.required(axes)?, place.starts.required(axes)?);
        let block = self.block(scalar.bytes, &starts, &place.halos(axes)?)?;
        // SAFETY: the program keeps the memory for as long as `transom.h` demands.
        Ok(unsafe { Piece::new(scalar.into(), shape, order, share, block) }?)
    }

    /// The same, with the halos that are to be exchanged.
    pub fn surrounded(
        self,
        place: &Place,
        datatype: Handle<Type>,
        periods: &Numbers,
        corners: bool,
    ) -> Result<(Piece, Surroundings)> {
        let axes = self.lens.len();
        let around =
            Surroundings { halos: place.halos(axes)?, periodic: periods.flags(axes)?, corners };
        Ok((self.at(place, datatype, Share::Boxes)?, around))
    }

    /// It as all of an array.
    pub fn whole(self, element: Element, share: Share) -> Result<Piece> {
        let (shape, order) = (self.lens.clone(), self.order);
        let block =
            self.block(element.bytes(), &vec![0; shape.len()], &vec![[0; 2]; shape.len()])?;
        // SAFETY: as in `at`.
        Ok(unsafe { Piece::new(element, shape, order, share, block) }?)
    }

    /// It as the rows of a list, each of `row` elements unless it has axes for those itself.
    /// In Fortran the last axis is the one that counts the rows.
    pub fn rows(mut self, element: Element, row: &[usize]) -> Result<Piece> {
        if self.order == Order::Fortran {
            self.lens.reverse();
            self.strides.iter_mut().for_each(|strides| strides.reverse());
        }
        if self.lens.len() == 1 && !row.is_empty() {
            let inner = Block::strides(row, element.bytes(), Order::C)?;
            let row_bytes = inner[0] as usize * row[0];
            self.element_bytes =
                self.element_bytes.map(|it| if it == row_bytes { element.bytes() } else { 0 });
            self.strides.iter_mut().for_each(|strides| strides.extend(&inner));
            self.lens.extend(row);
        }
        View { order: Order::C, ..self }.whole(element, Share::List)
    }
}

pub fn scalar_of(datatype: Handle<Type>) -> Result<Scalar> {
    number_of(&argument(datatype, "datatype")?)
}

fn number_of(datatype: &Datatype) -> Result<Scalar> {
    match datatype.as_primitive().and_then(Scalar::of) {
        Some(scalar) => Ok(scalar),
        None => {
            bail!(Type, "an array holds predefined numbers that NumPy has too, not {datatype:?}")
        }
    }
}

/// What `datatype` is in NumPy's terms: an array of some shape, often none, of numbers or records.
/// `fields` names the members of a struct, with commas between them.
pub fn item_of(datatype: Handle<Type>, fields: &str) -> Result<(Element, Vec<usize>)> {
    let (mut datatype, mut shape): (Datatype, _) = (argument(datatype, "datatype")?, Vec::new());
    let extent = datatype.extent().max(0) as usize;
    let element = loop {
        datatype = match datatype.contents() {
            Constructor::Duplicate { old } | Constructor::Resized { old, lower_bound: 0, .. } => {
                old.clone()
            }
            Constructor::Contiguous { count, old }
                if old.is_contiguous(*count) && fields.is_empty() =>
            {
                shape.push(*count);
                old.clone()
            }
            Constructor::Struct { lens, displacements, types } if shape.is_empty() => {
                let names: Vec<&str> = fields.split(',').map(str::trim).collect();
                if names.len() != types.len() || fields.is_empty() {
                    bail!(
                        Arg,
                        "`fields` must name the {} members of the struct, but is {fields:?}",
                        types.len()
                    );
                }
                let field = |at: usize| {
                    let (name, element) = (names[at].into(), number_of(&types[at])?.into());
                    let shape = if lens[at] == 1 { Vec::new() } else { vec![lens[at]] };
                    Ok(Field { name, offset: displacements[at] as usize, element, shape })
                };
                break Element::record(
                    (0..names.len()).map(field).collect::<Result<_>>()?,
                    extent,
                )?;
            }
            _ if !fields.is_empty() => {
                bail!(Type, "`fields` is for a datatype from MPI_Type_create_struct")
            }
            _ => break number_of(&datatype)?.into(),
        }
    };
    if extent != element.bytes() * shape.iter().product::<usize>() {
        bail!(Type, "only a struct may have an extent other than its size");
    }
    Ok((element, shape))
}
