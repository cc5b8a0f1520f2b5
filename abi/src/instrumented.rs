//! What a program that was built with `mpicc --check` calls. `abi/include/check` has its side.

use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicU32;

use transom_comm::check::{self, Access, Site};
use transom_datatype::Format;

use crate::prelude::*;

/// The formats that a C type can have, as the header numbers them from one on.
const FORMATS: [(&[Format], &str); 3] = [
    (&[Format::Signed, Format::Unsigned, Format::Logical, Format::Text], "integers"),
    (&[Format::Real, Format::Extended], "real numbers"),
    (&[Format::Complex, Format::ExtendedComplex], "complex numbers"),
];

#[unsafe(no_mangle)]
extern "C" fn transom_check_pages() -> *const AtomicU32 {
    check::instrument().as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn transom_check_access(
    address: usize,
    len: usize,
    writes: bool,
    is_volatile: bool,
    caller: usize,
) {
    Access { bytes: address..address.saturating_add(len), writes, is_volatile, caller }.check();
}

/// Checks `count` items of a datatype at `address`, where the compiler knows of `room` bytes that
/// hold elements of `element` bytes in a `format`. It gives the largest size and no format if it cannot tell.
///
/// # Safety
/// `call` is a C string that lasts.
#[unsafe(no_mangle)]
unsafe extern "C" fn transom_check_buffer(
    call: *const c_char,
    address: usize,
    room: usize,
    format: usize,
    element: usize,
    count: i64,
    datatype: usize,
) {
    let Some(Ok(datatype)) =
        Handle::<Type>::from_word(datatype).get().ok().map(|it| it.committed())
    else {
        return;
    };
    // SAFETY: the caller's promise, and the address is only compared.
    let (call, address) =
        unsafe { (CStr::from_ptr(call).to_str().unwrap_or_default(), Address::new(address)) };
    let Some(span) = usize::try_from(count).ok().and_then(|it| datatype.span(it).ok()) else {
        return;
    };
    if !check::is_on() || !address.is_ordinary() || span.is_empty() {
        return;
    }
    if span.end > 0 && span.end as usize > room {
        check::error("a buffer is too small", Site::here_as(call), || {
            format!(
                "its count and datatype cover {} bytes, but the object has {room} from there on",
                span.end
            )
        });
    }
    let declared = FORMATS.get(format.wrapping_sub(1)).zip(datatype.sole_primitive());
    let Some(((formats, words), given)) = declared.filter(|_| datatype.is_predefined()) else {
        return;
    };
    let is_complex_as_pairs = given.size() == 2 * element || 2 * given.size() == element;
    let are_both_floating =
        format > 1 && FORMATS[1..].iter().any(|it| it.0.contains(&given.format()));
    let fits = match formats.contains(&given.format()) {
        true => given.size() == element,
        false => are_both_floating && is_complex_as_pairs,
    };
    // Programs move anything as bytes or characters.
    if !fits && given.size() > 1 {
        check::error("a datatype does not match its buffer", Site::here_as(call), || {
            format!("it is {given}, but the buffer holds {words} of {element} bytes")
        });
    }
}
