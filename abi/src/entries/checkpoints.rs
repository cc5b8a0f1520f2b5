//! The functions of `transom.h`. They are not MPI's, so they are not in the table.

use super::*;
use crate::bodies::checkpoints::{self, Placement, blame};

entry! {
    [transom_checkpoints_open] open(comm: usize, directory: usize, keep: i32, handle: usize) -> i32
    { checked!("transom_checkpoints_open", Handle::<Comm>::from_word(comm).into(),
        checkpoints::open(Handle::<Comm>::from_word(comm).get()?, text(directory, "directory")?, argument(keep, "keep")?,
            out(handle, "checkpoints", false)?)) }
}

entry! {
    [transom_checkpoints_add] add(handle: i32, name: usize, block: usize, datatype: usize, ndims: i32, sizes: usize,
        subsizes: usize, starts: usize, halos: usize, order: i32) -> i32
    { add_fortran(handle, name, block, datatype, ndims, sizes, subsizes, starts, halos, order, 0) }
}

entry! {
    [transom_checkpoints_add_fortran] add_fortran(handle: i32, name: usize, block: usize, datatype: usize, ndims: i32,
        sizes: usize, subsizes: usize, starts: usize, halos: usize, order: i32, descriptor: usize) -> i32
    { checked!("transom_checkpoints_add", blame(handle), {
        let lens = |address, name| Integers::new(Pointer::new(address, name), true);
        let (sizes, subsizes) = (lens(sizes, "sizes"), lens(subsizes, "subsizes"));
        let (starts, halos) = (lens(starts, "starts"), lens(halos, "halos"));
        let placement = Placement { block, datatype: Handle::from_word(datatype), ndims, sizes, subsizes, starts, halos, order, descriptor };
        checkpoints::add(handle, text(name, "name")?, placement)
    }) }
}

entry! {
    [transom_checkpoints_set_metadata] set_metadata(handle: i32, key: usize, value: usize) -> i32
    { checked!("transom_checkpoints_set_metadata", blame(handle),
        checkpoints::set_metadata(handle, text(key, "key")?, text(value, "value")?)) }
}

entry! {
    [transom_checkpoints_get_metadata] get_metadata(handle: i32, key: usize, buflen: usize, value: usize, flag: usize) -> i32
    { checked!("transom_checkpoints_get_metadata", blame(handle),
        checkpoints::get_metadata(handle, text(key, "key")?, out(buflen, "buflen", false)?,
            OutText::new(Pointer::new(value, "value")), out(flag, "flag", false)?)) }
}

entry! {
    [transom_checkpoints_restore] restore(handle: i32, step: usize) -> i32
    { checked!("transom_checkpoints_restore", blame(handle), checkpoints::restore(handle, out(step, "step", true)?)) }
}

entry! {
    [transom_checkpoints_save] save(handle: i32, step: i64) -> i32
    { checked!("transom_checkpoints_save", blame(handle), checkpoints::save(handle, argument(step, "step")?)) }
}

entry! {
    [transom_checkpoints_save_in_background] save_in_background(handle: i32, step: i64) -> i32
    { checked!("transom_checkpoints_save_in_background", blame(handle),
        checkpoints::save_in_background(handle, argument(step, "step")?)) }
}

entry! {
    [transom_checkpoints_wait] wait(handle: i32) -> i32
    { checked!("transom_checkpoints_wait", blame(handle), checkpoints::wait(handle)) }
}

entry! {
    [transom_checkpoints_close] close(handle: usize) -> i32
    { checked!("transom_checkpoints_close", Blame::Process, checkpoints::close(out(handle, "checkpoints", false)?)) }
}

/// # Safety
/// As for [`Pointer::new`].
unsafe fn text<T: FromC<Text>>(address: usize, name: &'static str) -> Result<T> {
    // SAFETY: the caller's promise.
    argument(Text::new(unsafe { Pointer::new(address, name) }), name)
}

/// # Safety
/// As for [`Pointer::new`].
unsafe fn out(address: usize, name: &'static str, is_wide: bool) -> Result<OutInt> {
    // SAFETY: the caller's promise.
    argument(OutInt::new(unsafe { Pointer::new(address, name) }, is_wide), name)
}
