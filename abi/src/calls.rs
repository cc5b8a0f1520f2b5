//! Which function of the C interface begins at an address.
//!
//! A report names a waiting thread's call by finding it on the stack, so no call has to spend
//! time on saying its name. `export!` leaves a [`Label`] for each, and the linker collects them.

/// The address of an entry, and its name in C.
#[repr(C)]
pub struct Label(pub *const (), pub &'static str);

// SAFETY: the pointer is only compared.
unsafe impl Sync for Label {}

// The linker defines these around the section `transom_calls`.
unsafe extern "C" {
    static __start_transom_calls: [usize; 0];
    static __stop_transom_calls: [usize; 0];
}

pub(crate) fn name_at(address: usize) -> Option<&'static str> {
    let (start, stop) = (&raw const __start_transom_calls, &raw const __stop_transom_calls);
    let count = (stop.addr() - start.addr()) / size_of::<Label>();
    // SAFETY: the section holds labels and nothing else, and they need no padding.
    let labels: &[Label] = unsafe { std::slice::from_raw_parts(start.cast(), count) };
    labels.iter().find(|label| label.0.addr() == address).map(|label| label.1)
}
