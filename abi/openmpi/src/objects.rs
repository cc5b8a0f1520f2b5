//! The objects whose addresses are the predefined handles.

use std::sync::atomic::AtomicU64;

use transom_abi::Object;

/// As large as Open MPI's own: an executable reserves that much for its copy.
#[repr(C)]
pub struct Padded<const REST: usize>(Object, [u8; REST]);

impl<const REST: usize> Padded<REST> {
    pub const fn new(number: u32) -> Self {
        Padded(Object { number, scalar: AtomicU64::new(0) }, [0; REST])
    }
}

/// Defines each object, given its size and its number, and the table of them all.
macro_rules! objects {
    (@all $($name:ident $bytes:literal $number:literal)*) => {
        $(
            // Mutable, or the compiler would take it for the copy that the program uses.
            #[unsafe(no_mangle)]
            #[allow(non_upper_case_globals)]
            static mut $name: $crate::objects::Padded<{ $bytes - size_of::<transom_abi::Object>() }> =
                $crate::objects::Padded::new($number);
        )*
        #[unsafe(no_mangle)]
        static TRANSOM_OBJECTS: &[transom_abi::Exported] = &{
            let mut table = [transom_abi::Exported(std::ptr::null()); 0x600];
            $(table[$number].0 = (&raw const $name).cast();)*
            table
        };
    };
    ($($row:tt)*) => {
        // Of 5.0's extension for short floats only the real type exists. The others are refused.
        $crate::objects::objects! { @all $($row)*
            ompi_mpi_short_float 512 0x14a
            ompi_mpi_c_short_float_complex 512 0x14b
            ompi_mpi_cxx_sfltcplex 512 0x14c
        }
    };
}
pub(crate) use objects;
