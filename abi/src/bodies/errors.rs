//! Error handlers, classes and codes (sections 10.3 to 10.5).

use crate::errors::{HandlerCell, HasHandler, codes, invoke};
use crate::prelude::*;
use crate::shared::Shared;

pub fn mpi_comm_create_errhandler(function: Callback, handler: Out<Errhandler>) -> Result<()> {
    create_errhandler::<Comm>(function, handler)
}

pub fn mpi_file_create_errhandler(function: Callback, handler: Out<Errhandler>) -> Result<()> {
    create_errhandler::<File>(function, handler)
}

pub fn mpi_session_create_errhandler(function: Callback, handler: Out<Errhandler>) -> Result<()> {
    create_errhandler::<Session>(function, handler)
}

pub fn mpi_win_create_errhandler(function: Callback, handler: Out<Errhandler>) -> Result<()> {
    create_errhandler::<Win>(function, handler)
}

fn create_errhandler<K: HasHandler>(function: Callback, handler: Out<Errhandler>) -> Result<()> {
    handler.create(Errhandler::calling::<K>(function.required("errhandler_fn")?))
}

fn with_cell<K: HasHandler, R>(
    object: Handle<K>,
    action: impl FnOnce(&HandlerCell) -> R,
) -> Result<R> {
    match K::null_handler() {
        Some(cell) if object.is_null() => Ok(action(cell)),
        _ => Ok(action(object.get()?.handler())),
    }
}

pub fn mpi_set_errhandler<K: HasHandler>(
    object: Handle<K>,
    handler: Ref<Errhandler>,
) -> Result<()> {
    with_cell(object, |cell| cell.set::<K>(handler))?
}

pub fn mpi_get_errhandler<K: HasHandler>(
    object: Handle<K>,
    handler: Out<Errhandler>,
) -> Result<()> {
    handler.set(
        with_cell(object, HandlerCell::get)?.map_or(Handle::of(K::DEFAULT_HANDLER), Shared::give),
    );
    Ok(())
}

pub fn mpi_call_errhandler<K: HasHandler>(object: Handle<K>, code: i32) -> Result<()>
where
    Blame: From<Handle<K>>,
{
    with_cell(object, |_| ())?;
    let message = codes::text_of(code).unwrap_or_default();
    invoke("the program", object.into(), code, &message);
    Ok(())
}

pub fn mpi_errhandler_free(handler: Out<Errhandler>) -> Result<()> {
    let object = handler.get()?;
    // Programs free whatever MPI_Comm_get_errhandler gave them, predefined or not.
    if !object.handle().is_predefined() && Shared::take(object).is_none() {
        return Err(object.handle().invalid());
    }
    handler.set_null();
    Ok(())
}

pub fn mpi_error_class(code: i32, class: OutInt) -> Result<()> {
    crate::errors::unheeded::forget();
    class.set(codes::class_of(code)?)
}

pub fn mpi_error_string(code: i32, text: OutText, length: OutInt) -> Result<()> {
    crate::errors::unheeded::forget();
    length.set(text.set(&codes::text_of(code)?, mpi::MAX_ERROR_STRING.size())?)
}

pub fn mpi_add_error_class(class: OutInt) -> Result<()> {
    class.set(codes::add(None)?)
}

pub fn mpi_add_error_code(class: i32, code: OutInt) -> Result<()> {
    code.set(codes::add(Some(class))?)
}

pub fn mpi_add_error_string(code: i32, text: String) -> Result<()> {
    if text.len() > mpi::MAX_ERROR_STRING.size() {
        bail!(
            Arg,
            "the string has {} bytes, and MPI_MAX_ERROR_STRING is {}",
            text.len(),
            mpi::MAX_ERROR_STRING.get()
        );
    }
    codes::set_text(code, Some(text))
}

pub fn mpi_remove_error_class(class: i32) -> Result<()> {
    codes::remove(class, true)
}

pub fn mpi_remove_error_code(code: i32) -> Result<()> {
    codes::remove(code, false)
}

pub fn mpi_remove_error_string(code: i32) -> Result<()> {
    codes::set_text(code, None)
}
