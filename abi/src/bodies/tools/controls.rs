//! Control variables. A setting with choices is an `int` with an enumeration, and any other a string.
//!
//! A variable's handle and its enumeration's are both its index plus one.

use transom_comm::settings::{self, Setting};
use transom_datatype::Primitive;

use super::{check_initialized, offer, offer_text, refuse};
use crate::prelude::*;

/// A path's length, with its terminator.
const TEXT_CAPACITY: usize = 4096;

fn by_index(index: i32) -> Result<&'static Setting> {
    check_initialized()?;
    settings::ALL
        .get(index as usize)
        .map_or_else(|| refuse(mpi::T_ERR_INVALID_INDEX), |setting| Ok(*setting))
}

fn by_handle(handle: usize) -> Result<&'static Setting> {
    check_initialized()?;
    settings::ALL
        .get(handle.wrapping_sub(1))
        .map_or_else(|| refuse(mpi::T_ERR_INVALID_HANDLE), |setting| Ok(*setting))
}

/// The number that stands for a choice: its own if it is one, and otherwise its place in the list.
fn number(setting: &Setting, place: usize) -> i32 {
    let are_numbers = setting.choices.iter().all(|choice| choice.parse::<i32>().is_ok());
    setting.choices[place].parse().ok().filter(|_| are_numbers).unwrap_or(place as i32)
}

pub fn mpi_t_cvar_get_num(count: OutInt) -> Result<()> {
    check_initialized().and_then(|()| count.set(settings::ALL.len()))
}

pub fn mpi_t_cvar_get_index(name: String, index: OutInt) -> Result<()> {
    check_initialized()?;
    let found = settings::ALL.iter().position(|setting| setting.variable == name);
    found.map_or_else(|| refuse(mpi::T_ERR_INVALID_NAME), |found| index.set(found))
}

pub fn mpi_t_cvar_get_info(
    index: i32,
    name: OutText,
    name_length: Option<OutInt>,
    verbosity: Option<OutInt>,
    datatype: Option<Out<Type>>,
    enumeration: Option<OutPointer>,
    description: OutText,
    description_length: Option<OutInt>,
    binding: Option<OutInt>,
    scope: Option<OutInt>,
) -> Result<()> {
    let setting = by_index(index)?;
    let is_text = setting.choices.is_empty();
    if let Some(datatype) = datatype {
        datatype.set(Handle::of(if is_text { mpi::CHAR } else { mpi::INT }));
    }
    if let Some(enumeration) = enumeration {
        enumeration.set(if is_text { mpi::T_ENUM_NULL.size() } else { index as usize + 1 });
    }
    offer_text(name, name_length, setting.variable)?;
    offer_text(description, description_length, setting.description)?;
    offer(verbosity, mpi::T_VERBOSITY_USER_BASIC)?;
    offer(binding, mpi::T_BIND_NO_OBJECT)?;
    offer(scope, mpi::T_SCOPE_ALL_EQ)
}

pub fn mpi_t_cvar_handle_alloc(
    index: i32,
    _object: usize,
    handle: OutPointer,
    count: OutInt,
) -> Result<()> {
    count.set(if by_index(index)?.choices.is_empty() { TEXT_CAPACITY } else { 1 })?;
    handle.set(index as usize + 1);
    Ok(())
}

pub fn mpi_t_cvar_handle_free(handle: OutPointer) -> Result<()> {
    by_handle(handle.get()).map(|_| handle.set(mpi::T_CVAR_HANDLE_NULL.size()))
}

pub fn mpi_t_cvar_read(handle: usize, into: Address) -> Result<()> {
    let setting = by_handle(handle)?;
    let bytes = if setting.choices.is_empty() {
        setting.text().unwrap_or_default().bytes().take(TEXT_CAPACITY - 1).chain([0]).collect()
    } else {
        let chosen = setting.choice().map_err(transom_comm::Error::from)?;
        let place = setting.choices.iter().position(|choice| *choice == chosen);
        number(setting, place.unwrap_or(0)).to_ne_bytes().to_vec()
    };
    into.buffer(bytes.len(), Datatype::of(Primitive::Byte)).map(|buffer| buffer.unpack(0, &bytes))
}

/// Ranks agree on their settings as they join the job, so afterwards it is too late.
pub fn mpi_t_cvar_write(handle: usize, from: Address) -> Result<()> {
    let setting = by_handle(handle)?;
    if crate::process::has_joined() {
        return refuse(mpi::T_ERR_CVAR_SET_NEVER);
    }
    if setting.choices.is_empty() {
        // SAFETY: the value of a string variable is a string.
        return argument(Text::new(unsafe { Pointer::new(from.get(), "buf") }), "buf")
            .map(|text| setting.set(text));
    }
    let mut bytes = [0; size_of::<i32>()];
    from.buffer(1, Datatype::of(Primitive::Int))?.pack(0, &mut bytes);
    match (0..setting.choices.len())
        .find(|&place| number(setting, place) == i32::from_ne_bytes(bytes))
    {
        Some(place) => setting.set(setting.choices[place].into()),
        None => return refuse(mpi::T_ERR_INVALID),
    }
    Ok(())
}

pub fn mpi_t_enum_get_info(
    enumeration: usize,
    count: Option<OutInt>,
    name: OutText,
    length: Option<OutInt>,
) -> Result<()> {
    let setting = by_handle(enumeration)?;
    offer(count, setting.choices.len())?;
    offer_text(name, length, setting.variable)
}

pub fn mpi_t_enum_get_item(
    enumeration: usize,
    index: i32,
    value: Option<OutInt>,
    name: OutText,
    length: Option<OutInt>,
) -> Result<()> {
    let setting = by_handle(enumeration)?;
    let Some(choice) = setting.choices.get(index as usize) else {
        return refuse(mpi::T_ERR_INVALID_INDEX);
    };
    offer(value, number(setting, index as usize))?;
    offer_text(name, length, choice)
}
