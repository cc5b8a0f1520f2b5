//! The two forms in which compilers describe an array.
//!
//! The routines take gfortran's own form, as MPICH's do and as a profiler that replaces one does. A
//! `bind(c)` procedure gets the form of `ISO_Fortran_binding.h`, converts it, and calls the routine.
//! flang passes that form to every procedure, so the routines tell the two apart.

use std::mem::MaybeUninit;
use std::ptr::{from_ref, with_exposed_provenance};

use super::sections::section;

const MAX_RANK: usize = 15;
/// gfortran's code for a derived type.
const DERIVED: u8 = 5;

/// gfortran's array descriptor since version 8. One [`Dimension`] for each rank follows it.
#[repr(C)]
pub struct Descriptor {
    pub base: usize,
    _offset: isize,
    pub element_bytes: usize,
    _version: i32,
    pub rank: u8,
    _type: u8,
    _attribute: i16,
    /// The bytes that a stride of one stands for.
    pub span: isize,
}

/// Whether the descriptor at `place` is a [`CDescriptor`]. Where gfortran's own has the size of an
/// element, that has a type that is never zero, in a byte that no real size reaches.
///
/// # Safety
/// It must have one of the two forms.
#[inline(always)]
pub unsafe fn has_c_form(place: usize) -> bool {
    // SAFETY: both have three words.
    unsafe { with_exposed_provenance::<usize>(place).add(2).read() >> 40 != 0 }
}

#[repr(C)]
pub struct Dimension {
    pub stride: isize,
    pub lower: isize,
    pub upper: isize,
}

/// `CFI_cdesc_t`, as far as gfortran and flang agree on it. One [`CDimension`] for each rank follows it.
#[repr(C)]
pub struct CDescriptor {
    pub base: usize,
    pub element_bytes: usize,
    _version: i32,
    pub rank: u8,
    _type_and_attribute: [u8; 3],
}

#[repr(C)]
pub struct CDimension {
    pub lower: isize,
    pub extent: isize,
    pub stride_bytes: isize,
}

/// The descriptor at `place`, and its dimensions.
///
/// # Safety
/// It must be one, which the compiler has made for this call.
#[inline(always)]
pub unsafe fn c_descriptor<'a>(place: usize) -> (&'a mut CDescriptor, &'a mut [CDimension]) {
    let start = std::ptr::with_exposed_provenance_mut::<CDescriptor>(place);
    // SAFETY: the caller's promise.
    unsafe {
        (&mut *start, std::slice::from_raw_parts_mut(start.add(1).cast(), (*start).rank.into()))
    }
}

/// A [`CDescriptor`] in gfortran's own form.
#[repr(C)]
pub struct Converted {
    descriptor: Descriptor,
    dimensions: [MaybeUninit<Dimension>; MAX_RANK],
}

impl Converted {
    #[inline]
    pub unsafe fn new(place: usize) -> Converted {
        let given = with_exposed_provenance::<CDescriptor>(place);
        // SAFETY: the caller's promise.
        let CDescriptor { base, element_bytes, rank, .. } = unsafe { given.read() };
        // An array that is not allocated has no bounds. Programs pass one where a call ignores it.
        let rank = if base == 0 { 0 } else { rank };
        let mut dimensions = [const { MaybeUninit::uninit() }; MAX_RANK];
        for (axis, dimension) in dimensions[..rank.into()].iter_mut().enumerate() {
            // SAFETY: it has this many dimensions.
            let given = unsafe { given.add(1).cast::<CDimension>().add(axis).read() };
            dimension.write(Dimension {
                stride: given.stride_bytes,
                lower: 1,
                upper: given.extent,
            });
        }
        let descriptor = Descriptor {
            base,
            _offset: 0,
            element_bytes,
            _version: 0,
            rank,
            _type: DERIVED,
            _attribute: 0,
            span: 1,
        };
        Converted { descriptor, dimensions }
    }

    #[inline]
    pub fn address(&self) -> usize {
        from_ref(self).expose_provenance()
    }

    #[inline]
    pub fn base(&self) -> usize {
        self.descriptor.base
    }

    #[inline]
    pub fn is_contiguous(&self) -> bool {
        // SAFETY: it is a descriptor, with as many dimensions as it says.
        unsafe { section(self.address()) }.is_contiguous()
    }
}

/// Exports a `bind(c)` procedure that calls `$described`, or if it can `$plain`, which takes addresses.
macro_rules! forward {
    ($name:ident [$($buffer:ident)*] ($($parameter:ident)*) -> () => $described:ident $($plain:tt)*) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: usize),*) {
            // SAFETY: the program passes what the standard demands of this routine.
            unsafe {
                $(let $buffer = Converted::new($buffer);)*
                forward! { @shortcut [$($buffer)*] ($($parameter)*) $($plain)* }
                $(let $buffer = $buffer.address();)*
                forward!(@call $described $($parameter)*)
            }
        }
    };
    (@shortcut $buffers:tt $parameters:tt) => {};
    (@shortcut [$($buffer:ident)*] ($($parameter:ident)*) if contiguous $plain:ident) => {
        if $($buffer.is_contiguous())&&* {
            $(let $buffer = $buffer.base();)*
            return forward!(@call $plain $($parameter)*);
        }
    };
    (@call $routine:ident $($parameter:ident)*) => {{
        unsafe extern "C" {
            fn $routine($($parameter: usize),*);
        }
        // The loader must choose the routine, which a profiler may have replaced.
        std::hint::black_box($routine as unsafe extern "C" fn($($parameter: usize),*))($($parameter),*)
    }};
}
pub(super) use forward;
