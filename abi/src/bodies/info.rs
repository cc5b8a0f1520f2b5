//! Info objects (chapter 11). These calls work at any time, before `MPI_Init` too.

use crate::prelude::*;

pub fn mpi_info_create(info: Out<InfoObject>) -> Result<()> {
    info.create(Info::default().into())
}

pub fn mpi_info_create_env(count: usize, arguments: Texts, info: Out<InfoObject>) -> Result<()> {
    let arguments = arguments.read(count)?;
    info.create(crate::process::environment((count > 0).then_some(arguments)).into())
}

pub fn mpi_info_dup(info: Ref<InfoObject>, duplicate: Out<InfoObject>) -> Result<()> {
    let contents = info.0.lock().clone();
    duplicate.create(contents.into())
}

pub fn mpi_info_free(info: Out<InfoObject>) -> Result<()> {
    info.free().map(drop)
}

fn check_key(key: &str) -> Result<()> {
    let longest = InfoObject::longest_key();
    if key.is_empty() || key.len() > longest {
        bail!(InfoKey, "the key has {} bytes, and must have 1 to {longest}", key.len());
    }
    Ok(())
}

pub fn mpi_info_set(info: Ref<InfoObject>, key: String, value: String) -> Result<()> {
    check_key(&key)?;
    if value.len() > mpi::MAX_INFO_VAL.size() {
        bail!(
            InfoValue,
            "the value of {key:?} has {} bytes, and MPI_MAX_INFO_VAL is {}",
            value.len(),
            mpi::MAX_INFO_VAL.get()
        );
    }
    info.0.lock().set(&key, &value);
    Ok(())
}

pub fn mpi_info_delete(info: Ref<InfoObject>, key: String) -> Result<()> {
    if look_up(info, &key)?.is_none() {
        bail!(InfoNoKey, "the info object has no key {key:?}");
    }
    info.0.lock().remove(&key);
    Ok(())
}

fn look_up(info: Ref<InfoObject>, key: &str) -> Result<Option<String>> {
    check_key(key)?;
    Ok(info.0.lock().get(key).map(String::from))
}

pub fn mpi_info_get(
    info: Ref<InfoObject>,
    key: String,
    length: usize,
    value: OutText,
    flag: OutInt,
) -> Result<()> {
    let found = look_up(info, &key)?;
    flag.set(found.is_some())?;
    found.map_or(Ok(()), |found| value.set(&found, length + 1).map(drop))
}

pub fn mpi_info_get_string(
    info: Ref<InfoObject>,
    key: String,
    length: OutInt,
    value: OutText,
    flag: OutInt,
) -> Result<()> {
    let found = look_up(info, &key)?;
    flag.set(found.is_some())?;
    found.map_or(Ok(()), |found| value.set_sized(&found, length))
}

pub fn mpi_info_get_valuelen(
    info: Ref<InfoObject>,
    key: String,
    length: OutInt,
    flag: OutInt,
) -> Result<()> {
    let found = look_up(info, &key)?;
    flag.set(found.is_some())?;
    found.map_or(Ok(()), |found| length.set(found.len()))
}

pub fn mpi_info_get_nkeys(info: Ref<InfoObject>, count: OutInt) -> Result<()> {
    count.set(info.0.lock().len())
}

pub fn mpi_info_get_nthkey(info: Ref<InfoObject>, index: usize, key: OutText) -> Result<()> {
    let info = info.0.lock();
    let Some(found) = info.key(index) else {
        bail!(Arg, "there is no key {index}: the info object has {}", info.len());
    };
    key.set(found, InfoObject::longest_key() + 1).map(drop)
}
