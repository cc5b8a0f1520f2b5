//! The tool information interface (section 15.3).
//!
//! The settings are its control variables, in one category. There are no performance variables,
//! events or sources, so every index or handle of those is invalid.

pub mod absent;
pub mod controls;

use std::sync::atomic::{AtomicUsize, Ordering};

use transom_comm::settings;

use crate::prelude::*;

static USERS: AtomicUsize = AtomicUsize::new(0);

const CATEGORY: &str = "Transom";

fn refuse<T>(code: Constant) -> Result<T> {
    Err(Failure::with_code(code.get(), code.name))
}

fn check_initialized() -> Result<()> {
    if USERS.load(Ordering::Relaxed) == 0 { refuse(mpi::T_ERR_NOT_INITIALIZED) } else { Ok(()) }
}

/// Every result of this interface may be declined with a null pointer.
fn offer(place: Option<OutInt>, value: impl TryInto<i64>) -> Result<()> {
    place.map_or(Ok(()), |place| place.set(value))
}

/// Section 15.3.3: with no room, the length is the one needed; otherwise, the one stored.
fn offer_text(place: OutText, length: Option<OutInt>, text: &str) -> Result<()> {
    let Some(length) = length else { return Ok(()) };
    match usize::try_from(length.get()) {
        Ok(capacity @ 1..) if !place.is_null() => length.set(place.set(text, capacity)? + 1),
        _ => length.set(text.len() + 1),
    }
}

pub fn mpi_t_init_thread(required: i32, provided: Option<OutInt>) -> Result<()> {
    USERS.fetch_add(1, Ordering::Relaxed);
    offer(provided, required)
}

pub fn mpi_t_finalize() -> Result<()> {
    let left =
        USERS.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |users| users.checked_sub(1));
    left.map(drop).or_else(|_| refuse(mpi::T_ERR_NOT_INITIALIZED))
}

fn check_category(index: i32) -> Result<()> {
    check_initialized()?;
    if index == 0 { Ok(()) } else { refuse(mpi::T_ERR_INVALID_INDEX) }
}

pub fn mpi_t_category_get_num(count: OutInt) -> Result<()> {
    check_initialized().and_then(|()| count.set(1))
}

pub fn mpi_t_category_changed(update: OutInt) -> Result<()> {
    check_initialized().and_then(|()| update.set(0))
}

pub fn mpi_t_category_get_index(name: String, index: OutInt) -> Result<()> {
    check_initialized()?;
    if name == CATEGORY { index.set(0) } else { refuse(mpi::T_ERR_INVALID_NAME) }
}

pub fn mpi_t_category_get_info(
    index: i32,
    name: OutText,
    name_length: Option<OutInt>,
    description: OutText,
    description_length: Option<OutInt>,
    controls: Option<OutInt>,
    performance: Option<OutInt>,
    categories: Option<OutInt>,
) -> Result<()> {
    check_category(index)?;
    offer_text(name, name_length, CATEGORY)?;
    offer_text(
        description,
        description_length,
        "The settings, which are also environment variables.",
    )?;
    offer(controls, settings::ALL.len()).and(offer(performance, 0)).and(offer(categories, 0))
}

pub fn mpi_t_category_get_cvars(index: i32, length: usize, indices: Integers) -> Result<()> {
    check_category(index)?;
    indices.write(length, (0..settings::ALL.len()).take(length))
}

pub fn mpi_t_category_get_num_events(index: i32, count: OutInt) -> Result<()> {
    check_category(index).and_then(|()| count.set(0))
}

pub fn mpi_t_category_list_none(index: i32, _length: usize, _indices: Integers) -> Result<()> {
    check_category(index)
}
