//! The functions of `transom.f90` that take descriptors. Those of `transom.h` serve for the rest.

use transom_array::{Kind, Share};
use transom_datatype::Order;

use super::*;
use crate::fortran::descriptors::c_descriptor;

entry! {
    [transom_fortran_array_create] create(comm: i32, datatype: i32, sizes: usize, array: usize, halos: usize, periods: usize,
        corners: usize, grid: usize) -> i32
    { checked!("transom_array_create", Handle::<Comm>::from_fortran(comm).into(), {
        let division = || {
            let sizes = numbers(sizes, "sizes")?;
            Ok(Division { axes: sizes.all().len(), sizes, halos: numbers(halos, "halos")?, periods: numbers(periods, "periods")?,
                grid: numbers(grid, "grid")?, order: Order::Fortran, corners: flag(corners)? })
        };
        arrays::create(Handle::<Comm>::from_fortran(comm).get()?, Handle::from_fortran(datatype), division(), out(array, "array", false)?)
    }) }
}

entry! {
    [transom_fortran_array_wrap] wrap(comm: i32, block: usize, datatype: i32, sizes: usize, starts: usize, array: usize,
        halos: usize, upper_halos: usize, periods: usize, corners: usize) -> i32
    { checked!("transom_array_wrap", Handle::<Comm>::from_fortran(comm).into(), {
        let given = || view(block)?.surrounded(&place([sizes, starts, halos, upper_halos])?, Handle::from_fortran(datatype),
            &numbers(periods, "periods")?, flag(corners)?);
        arrays::wrap(Handle::<Comm>::from_fortran(comm).get()?, given(), out(array, "array", false)?)
    }) }
}

entry! {
    [transom_fortran_array_bounds] bounds(array: i32, first: usize, last: usize) -> i32
    { checked!("transom_array_bounds", arrays::blame(array), arrays::get_bounds(array, numbers(first, "first")?, numbers(last, "last")?)) }
}

/// Each specific procedure of a generic needs a symbol of its own.
macro_rules! pointers {
    ($($symbol:ident $entry:ident $kind:ident,)*) => {$(
        entry! {
            [$symbol] $entry(array: i32, pointer: usize) -> i32
            { checked!("transom_array_pointer", arrays::blame(array), arrays::point_at(array, Kind::$kind, c_descriptor(pointer))) }
        }
    )*};
}

pointers! {
    transom_fortran_array_pointer_i1 pointer_i1 Signed,
    transom_fortran_array_pointer_i2 pointer_i2 Signed,
    transom_fortran_array_pointer_i4 pointer_i4 Signed,
    transom_fortran_array_pointer_i8 pointer_i8 Signed,
    transom_fortran_array_pointer_r4 pointer_r4 Float,
    transom_fortran_array_pointer_r8 pointer_r8 Float,
    transom_fortran_array_pointer_c4 pointer_c4 Complex,
    transom_fortran_array_pointer_c8 pointer_c8 Complex,
}

entry! {
    [transom_fortran_array_exchange_halos] exchange_halos(list: usize) -> i32
    { checked!("transom_array_exchange_halos", first_blame(list), arrays::exchange_halos(&handles(list)?)) }
}

entry! {
    [transom_fortran_array_begin_exchange] begin_exchange(list: usize) -> i32
    { checked!("transom_array_begin_exchange", first_blame(list), arrays::begin_exchange(&handles(list)?)) }
}

entry! {
    [transom_fortran_array_end_exchange] end_exchange(list: usize) -> i32
    { checked!("transom_array_end_exchange", first_blame(list), arrays::end_exchange(&handles(list)?)) }
}

entry! {
    [transom_fortran_array_gather] gather(array: i32, root: i32, whole: usize) -> i32
    { checked!("transom_array_gather", arrays::blame(array), arrays::gather(array, root, Whole::Described(View::of_fortran(whole)))) }
}

entry! {
    [transom_fortran_array_scatter] scatter(array: i32, root: i32, whole: usize) -> i32
    { checked!("transom_array_scatter", arrays::blame(array), arrays::scatter(array, root, Whole::Described(View::of_fortran(whole)))) }
}

entry! {
    [transom_fortran_checkpoints_add] add(handle: i32, name: usize, block: usize, datatype: i32, sizes: usize, starts: usize,
        order: i32, halos: usize) -> i32
    { checked!("transom_checkpoints_add", checkpoints::blame(handle), {
        let piece = || view(block)?.in_order(order)?.at(&place([sizes, starts, halos, 0])?, Handle::from_fortran(datatype), Share::Boxes);
        checkpoints::add(handle, string(name)?, piece())
    }) }
}

entry! {
    [transom_fortran_checkpoints_add_block] add_block(handle: i32, name: usize, block: usize, datatype: i32, sizes: usize,
        starts: usize) -> i32
    { checked!("transom_checkpoints_add_block", checkpoints::blame(handle), {
        let piece = view(block)?.at(&place([sizes, starts, 0, 0])?, Handle::from_fortran(datatype), Share::Boxes)?;
        checkpoints::add_further_block(handle, string(name)?, piece)
    }) }
}

entry! {
    [transom_fortran_checkpoints_add_replicated] add_replicated(handle: i32, name: usize, data: usize, datatype: i32, fields: usize) -> i32
    { checked!("transom_checkpoints_add_replicated", checkpoints::blame(handle),
        checkpoints::add_whole(handle, string(name)?, whole_of(view(data)?, Handle::<Type>::from_fortran(datatype).word(), &string(fields)?)?)) }
}

entry! {
    [transom_fortran_checkpoints_add_records] add_records(handle: i32, name: usize, records: usize, datatype: i32, fields: usize) -> i32
    { checked!("transom_checkpoints_add_records", checkpoints::blame(handle),
        checkpoints::add_whole(handle, string(name)?, records_of(view(records)?, Handle::<Type>::from_fortran(datatype).word(), &string(fields)?)?)) }
}

entry! {
    [transom_fortran_checkpoints_take_records] take_records(handle: i32, name: usize, records: usize) -> i32
    { checked!("transom_checkpoints_take_records", checkpoints::blame(handle),
        checkpoints::take_records(handle, string(name)?, view(records)?)) }
}

entry! {
    [transom_fortran_checkpoints_read_part] read_part(handle: i32, step: i64, name: usize, block: usize, datatype: i32,
        sizes: usize, starts: usize) -> i32
    { checked!("transom_checkpoints_read_part", checkpoints::blame(handle), {
        let part = || Ok((string(name)?, view(block)?.at(&place([sizes, starts, 0, 0])?, Handle::from_fortran(datatype), Share::Part)?));
        checkpoints::read_part(handle, argument(step, "step"), part())
    }) }
}

// Each of these takes descriptors that the compiler has made for the call, or null for what is absent.

unsafe fn numbers(place: usize, name: &'static str) -> Result<Numbers> {
    // SAFETY: the caller's promise.
    unsafe { Numbers::of_fortran(place, name) }
}

unsafe fn flag(place: usize) -> Result<bool> {
    // SAFETY: the caller's promise.
    Ok(unsafe { numbers(place, "corners") }?.flags(1)?[0])
}

unsafe fn view(place: usize) -> Result<View> {
    // SAFETY: the caller's promise.
    unsafe { View::of_fortran(place) }
        .ok_or_else(|| Failure::new(ErrorClass::Buffer, "the array is absent"))
}

unsafe fn string(place: usize) -> Result<String> {
    // SAFETY: the caller's promise.
    unsafe { View::of_fortran(place) }.map_or(Ok(String::new()), |view| view.text())
}

unsafe fn place([sizes, starts, halos, upper_halos]: [usize; 4]) -> Result<Place> {
    // SAFETY: the caller's promise.
    unsafe {
        let halos = [numbers(halos, "halos")?, numbers(upper_halos, "upper_halos")?];
        Ok(Place { sizes: numbers(sizes, "sizes")?, starts: numbers(starts, "starts")?, halos })
    }
}

unsafe fn handles(list: usize) -> Result<Vec<i32>> {
    // SAFETY: the caller's promise.
    Ok(unsafe { numbers(list, "arrays") }?.all().into_iter().map(|handle| handle as i32).collect())
}

unsafe fn first_blame(list: usize) -> Blame {
    // SAFETY: the caller's promise.
    unsafe { handles(list) }
        .ok()
        .and_then(|all| all.first().copied())
        .map_or(Blame::Process, arrays::blame)
}

entry! {
    [transom_fortran_checkpoints_open] open(comm: i32, directory: usize, keep: i32, checkpoints: usize) -> i32
    { super::c::open(Handle::<Comm>::from_fortran(comm).word(), directory, keep, checkpoints) }
}
