//! The line of the Python script that has called MPI, through CPython's stable C API.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;
use std::sync::LazyLock;

use crate::location::shortened;

type Object = *mut c_void;

/// The function `name` of the interpreter in this process, if there is one.
///
/// # Safety
/// `F` is that function's pointer type.
unsafe fn function<F>(name: &CStr) -> Option<F> {
    // SAFETY: the name is a C string, and a symbol that is found has the caller's type.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

/// `script.py:line`, if this thread is running Python code.
pub(crate) fn current_line() -> Option<String> {
    // SAFETY: the address is not used.
    static IS_LOADED: LazyLock<bool> =
        LazyLock::new(|| unsafe { function::<usize>(c"Py_IsInitialized").is_some() });
    if !*IS_LOADED {
        return None;
    }
    // SAFETY: these are the signatures in `Python.h`. Objects are used only under the interpreter
    // lock, each after a check for null. The code object keeps the name alive.
    unsafe {
        let is_initialized: extern "C" fn() -> c_int = function(c"Py_IsInitialized")?;
        let thread_state: extern "C" fn() -> Object = function(c"PyGILState_GetThisThreadState")?;
        let lock: extern "C" fn() -> c_int = function(c"PyGILState_Ensure")?;
        let unlock: extern "C" fn(c_int) = function(c"PyGILState_Release")?;
        let frame: extern "C" fn() -> Object = function(c"PyEval_GetFrame")?;
        let line_of: extern "C" fn(Object) -> c_int = function(c"PyFrame_GetLineNumber")?;
        let code_of: extern "C" fn(Object) -> Object = function(c"PyFrame_GetCode")?;
        let let_go: extern "C" fn(Object) = function(c"Py_DecRef")?;
        let attribute: extern "C" fn(Object, *const c_char) -> Object =
            function(c"PyObject_GetAttrString")?;
        let text_of: extern "C" fn(Object, *mut isize) -> *const c_char =
            function(c"PyUnicode_AsUTF8AndSize")?;
        if is_initialized() == 0 || thread_state().is_null() {
            return None;
        }
        let present = |object: Object| (!object.is_null()).then_some(object);
        let state = lock();
        let line = present(frame()).and_then(|frame| {
            // The frame keeps its code alive.
            let code = code_of(frame);
            let name = attribute(code, c"co_filename".as_ptr());
            let_go(code);
            let_go(name);
            let file = text_of(present(name)?, std::ptr::null_mut());
            let file = (!file.is_null()).then(|| CStr::from_ptr(file).to_string_lossy())?;
            Some(format!("{}:{}", shortened(Path::new(&*file)).display(), line_of(frame)))
        });
        unlock(state);
        line
    }
}
