//! Reading and writing a status (sections 3.2.5, 5.1.11 and 13.3).

use crate::prelude::*;

pub fn mpi_get_count(status: Statuses, datatype: Ref<Type>, count: OutInt) -> Result<()> {
    let (bytes, size) = (status.get()?.bytes, datatype.size());
    count.set_or_undefined(bytes.is_multiple_of(size).then(|| bytes.checked_div(size).unwrap_or(0)))
}

pub fn mpi_get_elements(status: Statuses, datatype: Ref<Type>, count: OutInt) -> Result<()> {
    count.set_or_undefined(datatype.elements_in(status.get()?.bytes))
}

pub fn mpi_status_set_elements(status: Statuses, datatype: Ref<Type>, count: usize) -> Result<()> {
    datatype.checked_len(count.checked_div(datatype.elements()).unwrap_or(0))?;
    status.set(CStatus { bytes: datatype.bytes_of_elements(count), ..status.get()? });
    Ok(())
}

pub fn mpi_test_cancelled(status: Statuses, flag: OutInt) -> Result<()> {
    flag.set(status.get()?.cancelled)
}

pub fn mpi_status_set_cancelled(status: Statuses, cancelled: bool) -> Result<()> {
    status.get().map(|old| status.set(CStatus { cancelled, ..old }))
}

pub fn mpi_status_get_source(status: Statuses, source: OutInt) -> Result<()> {
    source.set(status.get()?.source)
}

pub fn mpi_status_set_source(status: Statuses, source: i32) -> Result<()> {
    status.get().map(|old| status.set(CStatus { source, ..old }))
}

pub fn mpi_status_get_tag(status: Statuses, tag: OutInt) -> Result<()> {
    tag.set(status.get()?.tag)
}

pub fn mpi_status_set_tag(status: Statuses, tag: i32) -> Result<()> {
    status.get().map(|old| status.set(CStatus { tag, ..old }))
}

pub fn mpi_status_get_error(status: Statuses, error: OutInt) -> Result<()> {
    error.set(status.error()?)
}

pub fn mpi_status_set_error(status: Statuses, error: i32) -> Result<()> {
    status.required().map(|status| status.set_error(error))
}
