//! Data representations that a program defines with callbacks (section 14.5.3).

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use transom_comm::Result as CoreResult;
use transom_datatype::Primitive;
use transom_io::{Converter, Representation};

use crate::prelude::*;

type ExtentFunction = unsafe extern "C" fn(usize, *mut isize, usize) -> i32;
/// The count is an `int` in the plain form. It travels in the same register, and always fits.
type ConversionFunction = unsafe extern "C" fn(usize, usize, i64, *mut u8, i64, usize) -> i32;

struct Callbacks {
    read: Callback,
    write: Callback,
    extent: Callback,
    state: usize,
    /// By primitive, so that the program is asked once.
    sizes: Vec<OnceLock<usize>>,
}

pub fn mpi_register_datarep(
    name: String,
    read: Callback,
    write: Callback,
    extent: Callback,
    state: usize,
) -> Result<()> {
    let longest = mpi::MAX_DATAREP_STRING.size() - 1;
    if name.is_empty() || name.len() > longest {
        bail!(Arg, "the name has {} bytes, and must have 1 to {longest}", name.len());
    }
    let extent = extent.required("dtype_file_extent_fn")?;
    let sizes = vec![OnceLock::new(); Primitive::ALL.len()];
    Ok(Representation::register(&name, Arc::new(Callbacks { read, write, extent, state, sizes }))?)
}

impl Callbacks {
    /// Runs a conversion function. For `MPI_CONVERSION_FN_NULL`, returns the packed offset from
    /// which the caller is to copy the bytes as they are.
    fn convert(
        &self,
        callback: Callback,
        buffer: &Buffer,
        scalars: Range<usize>,
        stored: &mut [u8],
    ) -> Result<Option<usize>> {
        // SAFETY: this is the type of both conversion functions.
        let Some(function) = (unsafe { callback.function::<ConversionFunction>() }) else {
            let [start, end] =
                [scalars.start, scalars.end].map(|at| buffer.datatype().bytes_of_elements(at));
            if end - start != stored.len() {
                bail!(Conversion, "values change their size, but there is no conversion function");
            }
            return Ok(Some(start));
        };
        let (count, position) = (scalars.len() as i64, scalars.start as i64);
        // SAFETY: the buffer is the program's own, and `stored` has the room that its extents ask for.
        let call = |datatype: Handle<Type>| unsafe {
            function(
                buffer.origin(),
                datatype.word(),
                count,
                stored.as_mut_ptr(),
                position,
                self.state,
            )
        };
        match Type::lend(buffer.datatype(), Handle::null(), call)? {
            0 => Ok(None),
            code => bail!(Conversion, "the conversion function returned {code}"),
        }
    }

    fn ask_size(&self, scalar: Primitive) -> Result<usize> {
        let (datatype, mut extent) = (Type::predefined(scalar).word(), 0);
        // SAFETY: this is the type of the extent function, and the pointer is to a local.
        let code = unsafe {
            let function = self.extent.function::<ExtentFunction>();
            function.map_or(0, |function| function(datatype, &mut extent, self.state))
        };
        match usize::try_from(extent) {
            _ if code != 0 => bail!(Conversion, "for {scalar} the extent function returned {code}"),
            Ok(size) => Ok(size),
            Err(_) if extent as i64 == mpi::UNDEFINED.wide() => {
                bail!(ValueTooLarge, "the extent of {scalar} in the file is too large")
            }
            Err(_) => bail!(Conversion, "the extent function gave {scalar} the extent {extent}"),
        }
    }
}

impl Converter for Callbacks {
    fn size_of(&self, scalar: Primitive) -> CoreResult<usize> {
        let known = &self.sizes[scalar as usize];
        let size = known.get().map_or_else(|| self.ask_size(scalar), |&size| Ok(size))?;
        Ok(*known.get_or_init(|| size))
    }

    fn encode(&self, buffer: &Buffer, scalars: Range<usize>, stored: &mut [u8]) -> CoreResult<()> {
        if let Some(from) = self.convert(self.write, buffer, scalars, stored)? {
            buffer.pack(from, stored);
        }
        Ok(())
    }

    fn decode(&self, buffer: &Buffer, scalars: Range<usize>, stored: &mut [u8]) -> CoreResult<()> {
        if let Some(at) = self.convert(self.read, buffer, scalars, stored)? {
            buffer.unpack(at, stored);
        }
        Ok(())
    }
}
