//! Attributes and names of communicators, datatypes and windows (sections 7.7 and 7.8).

use crate::prelude::*;
use crate::shared::Shared;

pub fn mpi_comm_create_keyval(
    copy: Callback,
    delete: Callback,
    key: OutInt,
    state: usize,
) -> Result<()> {
    create_keyval(Keyval::new::<Comm>(copy, delete, state), key)
}

pub fn mpi_type_create_keyval(
    copy: Callback,
    delete: Callback,
    key: OutInt,
    state: usize,
) -> Result<()> {
    create_keyval(Keyval::new::<Type>(copy, delete, state), key)
}

pub fn mpi_win_create_keyval(
    copy: Callback,
    delete: Callback,
    key: OutInt,
    state: usize,
) -> Result<()> {
    create_keyval(Keyval::new::<Win>(copy, delete, state), key)
}

pub(super) fn create_keyval(keyval: Keyval, key: OutInt) -> Result<()> {
    key.set(Ref::new(keyval)?.handle().number() as i32)
}

pub fn mpi_comm_free_keyval(key: OutInt) -> Result<()> {
    free_keyval::<Comm>(key)
}

pub fn mpi_type_free_keyval(key: OutInt) -> Result<()> {
    free_keyval::<Type>(key)
}

pub fn mpi_win_free_keyval(key: OutInt) -> Result<()> {
    free_keyval::<Win>(key)
}

/// Freeing a key again while attributes still use it does nothing: delete callbacks do that.
fn free_keyval<K: HasAttributes>(key: OutInt) -> Result<()> {
    drop(Shared::take(Keyval::find::<K>(key.get() as i32)?));
    key.set(mpi::KEYVAL_INVALID)
}

pub fn mpi_set_attr<K: HasAttributes>(object: Ref<K>, key: i32, value: usize) -> Result<()> {
    Attributes::set(object, Keyval::find::<K>(key)?, Value::Pointer(value))
}

pub fn mpi_get_attr<K: HasAttributes>(
    object: Ref<K>,
    key: i32,
    value: OutPointer,
    flag: OutInt,
) -> Result<()> {
    let found = match K::PREDEFINED_KEYS.iter().any(|predefined| key == *predefined) {
        true => object.predefined_attribute(key),
        false => object.attributes().get(Keyval::find::<K>(key)?).map(|value| value.for_c()),
    };
    if let Some(found) = found {
        value.set(found);
    }
    flag.set(found.is_some())
}

pub fn mpi_delete_attr<K: HasAttributes>(object: Ref<K>, key: i32) -> Result<()> {
    Attributes::delete(object, Keyval::find::<K>(key)?)
}

pub fn mpi_set_name<K: HasName>(object: Ref<K>, name: String) -> Result<()> {
    let kept = &name[..name.floor_char_boundary(mpi::MAX_OBJECT_NAME.size() - 1)];
    object.set_object_name(kept.trim_end_matches(' ').into());
    Ok(())
}

pub fn mpi_get_name<K: HasName>(object: Handle<K>, name: OutText, length: OutInt) -> Result<()> {
    let text = if object.is_null() { K::NULL.name.into() } else { object.get()?.object_name() };
    length.set(name.set(&text, mpi::MAX_OBJECT_NAME.size())?)
}
