//! The functions of `transom.h`.

use std::path::PathBuf;

use transom_array::Share;

use super::*;
use crate::bodies::arrays::descriptions::axes_of;
use crate::bodies::datatypes::constructors::order_of;

entry! {
    [transom_array_create] create(comm: usize, datatype: usize, ndims: i32, sizes: usize, halos: usize, periods: usize,
        grid: usize, corners: i32, order: i32, array: usize) -> i32
    { checked!("transom_array_create", comm_blame(comm), {
        let division = || Ok(Division { axes: axes_of(ndims)?, sizes: wide(sizes, "sizes"), halos: wide(halos, "halos"),
            periods: narrow(periods, "periods"), grid: narrow(grid, "grid"), order: order_of(order)?, corners: corners != 0 });
        arrays::create(Handle::<Comm>::from_word(comm).get()?, Handle::from_word(datatype), division(), out(array, "array", false)?)
    }) }
}

entry! {
    [transom_array_wrap] wrap(comm: usize, block: usize, datatype: usize, ndims: i32, sizes: usize, subsizes: usize,
        starts: usize, strides: usize, halos: usize, upper_halos: usize, periods: usize, corners: i32, order: i32, array: usize) -> i32
    { checked!("transom_array_wrap", comm_blame(comm), {
        let halos = [wide(halos, "halos"), wide(upper_halos, "upper_halos")];
        let place = Place { sizes: wide(sizes, "sizes"), starts: wide(starts, "starts"), halos };
        let given = view(block, ndims, subsizes, strides, order)
            .and_then(|view| view.surrounded(&place, Handle::from_word(datatype), &narrow(periods, "periods"), corners != 0));
        arrays::wrap(Handle::<Comm>::from_word(comm).get()?, given, out(array, "array", false)?)
    }) }
}

entry! {
    [transom_array_get_block] get_block(array: i32, block: usize, starts: usize, subsizes: usize) -> i32
    { checked!("transom_array_get_block", arrays::blame(array),
        arrays::get_block(array, argument(OutPointer::new(Pointer::new(block, "block")), "block")?,
            Integers::new(Pointer::new(starts, "starts"), true), Integers::new(Pointer::new(subsizes, "subsizes"), true))) }
}

entry! {
    [transom_array_exchange_halos] exchange_halos(count: i32, list: usize) -> i32
    { checked!("transom_array_exchange_halos", first_blame(count, list), arrays::exchange_halos(handles(count, list)?)) }
}

entry! {
    [transom_array_begin_exchange] begin_exchange(count: i32, list: usize) -> i32
    { checked!("transom_array_begin_exchange", first_blame(count, list), arrays::begin_exchange(handles(count, list)?)) }
}

entry! {
    [transom_array_end_exchange] end_exchange(count: i32, list: usize) -> i32
    { checked!("transom_array_end_exchange", first_blame(count, list), arrays::end_exchange(handles(count, list)?)) }
}

entry! {
    [transom_array_redistribute] redistribute(from: i32, to: i32) -> i32
    { checked!("transom_array_redistribute", arrays::blame(from), arrays::redistribute(from, to)) }
}

entry! {
    [transom_array_gather] gather(array: i32, root: i32, whole: usize) -> i32
    { checked!("transom_array_gather", arrays::blame(array), arrays::gather(array, root, Whole::At(whole))) }
}

entry! {
    [transom_array_scatter] scatter(array: i32, root: i32, whole: usize) -> i32
    { checked!("transom_array_scatter", arrays::blame(array), arrays::scatter(array, root, Whole::At(whole))) }
}

entry! {
    [transom_array_free] free(array: usize) -> i32
    { checked!("transom_array_free", Blame::Process, arrays::free(out(array, "array", false)?)) }
}

entry! {
    [transom_checkpoints_open] open(comm: usize, directory: usize, keep: i32, handle: usize) -> i32
    { checked!("transom_checkpoints_open", comm_blame(comm),
        checkpoints::open(Handle::<Comm>::from_word(comm).get()?, &text::<PathBuf>(directory, "directory")?,
            argument(keep, "keep")?, out(handle, "checkpoints", false)?)) }
}

entry! {
    [transom_checkpoints_add] add(handle: i32, name: usize, block: usize, datatype: usize, ndims: i32, sizes: usize,
        subsizes: usize, starts: usize, halos: usize, order: i32) -> i32
    { checked!("transom_checkpoints_add", checkpoints::blame(handle), {
        let halos = [wide(halos, "halos"), Numbers::Absent("upper_halos")];
        let place = Place { sizes: wide(sizes, "sizes"), starts: wide(starts, "starts"), halos };
        let piece = view(block, ndims, subsizes, 0, order).and_then(|view| view.at(&place, Handle::from_word(datatype), Share::Boxes));
        checkpoints::add(handle, text(name, "name")?, piece)
    }) }
}

entry! {
    [transom_checkpoints_add_array] add_array(handle: i32, name: usize, array: i32) -> i32
    { checked!("transom_checkpoints_add_array", checkpoints::blame(handle), checkpoints::add_array(handle, text(name, "name")?, array)) }
}

entry! {
    [transom_checkpoints_add_block] add_block(handle: i32, name: usize, block: usize, datatype: usize, ndims: i32,
        sizes: usize, subsizes: usize, starts: usize, strides: usize, order: i32) -> i32
    { checked!("transom_checkpoints_add_block", checkpoints::blame(handle), {
        let place = Place::without_halos(wide(sizes, "sizes"), wide(starts, "starts"));
        let piece = view(block, ndims, subsizes, strides, order)?.at(&place, Handle::from_word(datatype), Share::Boxes)?;
        checkpoints::add_further_block(handle, text(name, "name")?, piece)
    }) }
}

entry! {
    [transom_checkpoints_add_replicated] add_replicated(handle: i32, name: usize, data: usize, datatype: usize, fields: usize,
        ndims: i32, sizes: usize, order: i32) -> i32
    { checked!("transom_checkpoints_add_replicated", checkpoints::blame(handle), {
        let view = View::of_c(data, ndims, wide(sizes, "sizes"), Numbers::Absent("strides"), order)?;
        checkpoints::add_whole(handle, text(name, "name")?, whole_of(view, datatype, &names(fields)?)?)
    }) }
}

entry! {
    [transom_checkpoints_add_records] add_records(handle: i32, name: usize, records: usize, count: i64, datatype: usize, fields: usize) -> i32
    { checked!("transom_checkpoints_add_records", checkpoints::blame(handle), {
        let view = View::of_items(records, argument(count, "count")?);
        checkpoints::add_whole(handle, text(name, "name")?, records_of(view, datatype, &names(fields)?)?)
    }) }
}

entry! {
    [transom_checkpoints_count_records] count_records(handle: i32, name: usize, count: usize) -> i32
    { checked!("transom_checkpoints_count_records", checkpoints::blame(handle),
        checkpoints::count_records(handle, text(name, "name")?, out(count, "count", true)?)) }
}

entry! {
    [transom_checkpoints_take_records] take_records(handle: i32, name: usize, records: usize, count: i64) -> i32
    { checked!("transom_checkpoints_take_records", checkpoints::blame(handle),
        checkpoints::take_records(handle, text(name, "name")?, View::of_items(records, argument(count, "count")?))) }
}

entry! {
    [transom_checkpoints_remove] remove(handle: i32, name: usize) -> i32
    { checked!("transom_checkpoints_remove", checkpoints::blame(handle), checkpoints::remove(handle, text(name, "name")?)) }
}

entry! {
    [transom_checkpoints_set_metadata] set_metadata(handle: i32, key: usize, value: usize) -> i32
    { checked!("transom_checkpoints_set_metadata", checkpoints::blame(handle),
        checkpoints::set_metadata(handle, text(key, "key")?, text(value, "value")?)) }
}

entry! {
    [transom_checkpoints_get_metadata] get_metadata(handle: i32, key: usize, buflen: usize, value: usize, flag: usize) -> i32
    { checked!("transom_checkpoints_get_metadata", checkpoints::blame(handle), note(handle, None, key, [buflen, value, flag])) }
}

entry! {
    [transom_checkpoints_list] list(handle: i32, count: usize, steps: usize) -> i32
    { checked!("transom_checkpoints_list", checkpoints::blame(handle),
        checkpoints::list(handle, out(count, "count", false)?, Integers::new(Pointer::new(steps, "steps"), true))) }
}

entry! {
    [transom_checkpoints_get_listed_shape] get_listed_shape(handle: i32, step: i64, name: usize, ndims: usize, sizes: usize) -> i32
    { checked!("transom_checkpoints_get_listed_shape", checkpoints::blame(handle),
        checkpoints::get_shape(handle, argument(step, "step")?, text(name, "name")?, out(ndims, "ndims", false)?,
            Integers::new(Pointer::new(sizes, "sizes"), true))) }
}

entry! {
    [transom_checkpoints_get_listed_metadata] get_listed_metadata(handle: i32, step: i64, key: usize, buflen: usize, value: usize,
        flag: usize) -> i32
    { checked!("transom_checkpoints_get_listed_metadata", checkpoints::blame(handle),
        note(handle, Some(argument(step, "step")?), key, [buflen, value, flag])) }
}

entry! {
    [transom_checkpoints_restore] restore(handle: i32, step: usize) -> i32
    { checked!("transom_checkpoints_restore", checkpoints::blame(handle), checkpoints::restore(handle, out(step, "step", true)?)) }
}

entry! {
    [transom_checkpoints_restore_step] restore_step(handle: i32, step: i64) -> i32
    { checked!("transom_checkpoints_restore_step", checkpoints::blame(handle), checkpoints::restore_step(handle, argument(step, "step"))) }
}

entry! {
    [transom_checkpoints_read_part] read_part(handle: i32, step: i64, name: usize, block: usize, datatype: usize, ndims: i32,
        sizes: usize, subsizes: usize, starts: usize, strides: usize, order: i32) -> i32
    { checked!("transom_checkpoints_read_part", checkpoints::blame(handle), {
        let place = Place::without_halos(wide(sizes, "sizes"), wide(starts, "starts"));
        let piece = view(block, ndims, subsizes, strides, order).and_then(|view| view.at(&place, Handle::from_word(datatype), Share::Part));
        checkpoints::read_part(handle, argument(step, "step"), text(name, "name").and_then(|name| Ok((name, piece?))))
    }) }
}

entry! {
    [transom_checkpoints_save] save(handle: i32, step: i64) -> i32
    { checked!("transom_checkpoints_save", checkpoints::blame(handle), checkpoints::save(handle, argument(step, "step"), false)) }
}

entry! {
    [transom_checkpoints_save_in_background] save_in_background(handle: i32, step: i64) -> i32
    { checked!("transom_checkpoints_save_in_background", checkpoints::blame(handle),
        checkpoints::save(handle, argument(step, "step"), true)) }
}

entry! {
    [transom_checkpoints_use_levels] use_levels(handle: i32) -> i32
    { checked!("transom_checkpoints_use_levels", checkpoints::blame(handle), checkpoints::use_levels(handle)) }
}

entry! {
    [transom_checkpoints_is_due] is_due(handle: i32, seconds: f64, flag: usize) -> i32
    { checked!("transom_checkpoints_is_due", checkpoints::blame(handle), out(flag, "flag", false)?.set(checkpoints::is_due(handle, seconds)?)) }
}

entry! {
    [transom_checkpoints_wait] wait(handle: i32) -> i32
    { checked!("transom_checkpoints_wait", checkpoints::blame(handle), checkpoints::wait(handle)) }
}

entry! {
    [transom_checkpoints_close] close(handle: usize) -> i32
    { checked!("transom_checkpoints_close", Blame::Process, checkpoints::close(out(handle, "checkpoints", false)?)) }
}

// Each of these asks of its addresses what `Pointer::new` does.

unsafe fn wide(address: usize, name: &'static str) -> Numbers {
    // SAFETY: the caller's promise.
    Numbers::of_c(unsafe { Pointer::new(address, name) }, true)
}

unsafe fn narrow(address: usize, name: &'static str) -> Numbers {
    // SAFETY: the caller's promise.
    Numbers::of_c(unsafe { Pointer::new(address, name) }, false)
}

unsafe fn view(
    block: usize,
    ndims: i32,
    subsizes: usize,
    strides: usize,
    order: i32,
) -> Result<View> {
    // SAFETY: the caller's promise.
    unsafe { View::of_c(block, ndims, wide(subsizes, "subsizes"), wide(strides, "strides"), order) }
}

unsafe fn names(fields: usize) -> Result<String> {
    // SAFETY: the caller's promise.
    Ok(unsafe { text::<Option<String>>(fields, "fields") }?.unwrap_or_default())
}

unsafe fn note(
    handle: i32,
    step: Option<u64>,
    key: usize,
    [buflen, value, flag]: [usize; 3],
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        let value = OutText::new(Pointer::new(value, "value"));
        checkpoints::get_metadata(
            handle,
            step,
            text(key, "key")?,
            out(buflen, "buflen", false)?,
            value,
            out(flag, "flag", false)?,
        )
    }
}

pub(super) unsafe fn handles<'a>(count: i32, list: usize) -> Result<&'a [i32]> {
    let count: usize = argument(count, "count")?;
    if count == 0 {
        return Ok(&[]);
    }
    // SAFETY: the caller's promise that there are so many.
    unsafe {
        Pointer::new(list, "arrays").check()?;
        Ok(std::slice::from_raw_parts(std::ptr::with_exposed_provenance(list), count))
    }
}

unsafe fn first_blame(count: i32, list: usize) -> Blame {
    // SAFETY: the caller's promise.
    unsafe { handles(count, list) }
        .ok()
        .and_then(<[i32]>::first)
        .map_or(Blame::Process, |&it| arrays::blame(it))
}
