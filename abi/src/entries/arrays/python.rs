//! The functions that the Python package calls.

use std::cell::RefCell;
use std::ffi::CString;

use super::*;
use crate::bodies::arrays::python;

thread_local! {
    /// Each lasts until this thread gets another of its kind.
    static REPLY: RefCell<CString> = RefCell::default();
    static FAILURE: RefCell<CString> = RefCell::default();
}

fn keep(place: &mut CString, reply: String) -> usize {
    *place = CString::new(reply).expect("JSON has no null bytes");
    place.as_ptr().expose_provenance()
}

/// # Safety
/// Both are strings.
#[unsafe(no_mangle)]
unsafe extern "C" fn transom_python_call(subject: usize, request: usize) -> usize {
    // SAFETY: the caller's promise.
    let call = || unsafe {
        python::call(&text::<String>(subject, "subject")?, &text::<String>(request, "request")?)
    };
    let reply = python::reply(transom_comm::or_abort("a call from Python", call));
    REPLY.with_borrow_mut(|place| keep(place, reply))
}

/// Gives the steps that are left, or -1 for a failure.
///
/// # Safety
/// `words` has the steps to take, the number of arrays, and their handles.
#[unsafe(no_mangle)]
unsafe extern "C" fn transom_python_transfer(words: *const i32) -> i32 {
    // SAFETY: the caller's promise.
    let transfer = || unsafe {
        python::transfer(*words, c::handles(*words.add(1), words.add(2).expose_provenance())?)
    };
    transom_comm::or_abort("a call from Python", transfer).unwrap_or_else(|failure| {
        FAILURE.with_borrow_mut(|place| keep(place, python::reply(Err(failure))));
        -1
    })
}

/// The reply for this thread's latest transfer that has failed.
#[unsafe(no_mangle)]
extern "C" fn transom_python_failure() -> usize {
    FAILURE.with_borrow(|reply| reply.as_ptr().expose_provenance())
}
