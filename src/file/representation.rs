//! How a file stores values (section 14.5).

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use transom_datatype::{Buffer, Primitive};
use transom_io as raw;

use crate::unwind::or_abort;
use crate::{Element, Result};

/// How a file stores values. See [`File::set_view_as`](super::File::set_view_as).
#[derive(Clone)]
pub struct Representation(pub(super) raw::Representation);

impl Representation {
    /// As in this machine's memory.
    pub const NATIVE: Representation = Representation(raw::Representation::Native);
    /// Big-endian and unpadded, in sizes that every MPI library shares.
    pub const EXTERNAL32: Representation = Representation(raw::Representation::External32);

    /// Defines a representation. Every rank that uses it must do so, under the same new name.
    pub fn register(name: &str, conversion: impl Conversion) -> Result<Representation> {
        let sizes = [const { OnceLock::new() }; _];
        raw::Representation::register(name, Arc::new(ByScalar { conversion, sizes }))?;
        raw::Representation::named(name).map(Representation)
    }

    /// Its name, such as `external32`.
    pub fn name(&self) -> &str {
        self.0.name()
    }
}

impl fmt::Debug for Representation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Representation").field(&self.name()).finish()
    }
}

/// One of the number types that elements are made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar(Primitive);

impl Scalar {
    /// Whether it is `T`.
    pub fn is<T: Element>(self) -> bool {
        T::datatype().raw().as_primitive() == Some(self.0)
    }

    /// Its bytes in memory.
    pub fn size(self) -> usize {
        self.0.size()
    }
}

/// Converts numbers for a [registered](Representation::register) representation.
///
/// Each call gets several values of one scalar, packed. Nonblocking operations call from another thread.
/// A panic aborts the job.
pub trait Conversion: Send + Sync + 'static {
    /// The bytes that one value takes in the file. It is asked once for each scalar.
    fn stored_size(&self, scalar: Scalar) -> usize;

    /// Fills `stored` from the values in `native`.
    fn encode(&self, scalar: Scalar, native: &[u8], stored: &mut [u8]) -> Result<()>;

    /// Fills `native` from the values in `stored`.
    fn decode(&self, scalar: Scalar, stored: &[u8], native: &mut [u8]) -> Result<()>;
}

const CONVERSION: &str = "a file's conversion";

struct ByScalar<C> {
    conversion: C,
    /// By primitive. An access is planned from these, so they must not change.
    sizes: [OnceLock<usize>; Primitive::ALL.len()],
}

impl<C: Conversion> ByScalar<C> {
    fn stored_size(&self, scalar: Scalar) -> usize {
        let ask = || or_abort(CONVERSION, || self.conversion.stored_size(scalar));
        *self.sizes[scalar.0 as usize].get_or_init(ask)
    }

    /// Calls `convert` for each stretch of like scalars, with its packed offset and both its forms.
    fn by_stretch(
        &self,
        buffer: &Buffer,
        scalars: Range<usize>,
        mut stored: &mut [u8],
        mut convert: impl FnMut(Scalar, usize, &mut [u8], &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut at, mut left) =
            (buffer.datatype().bytes_of_elements(scalars.start), scalars.len());
        let mut native = Vec::new();
        for (scalar, count) in buffer.datatype().signature(at) {
            let (scalar, count) = (Scalar(scalar), count.min(left));
            if count == 0 {
                break;
            }
            let part = stored
                .split_off_mut(..count * self.stored_size(scalar))
                .expect("it was measured with these sizes");
            native.resize(count * scalar.size(), 0);
            or_abort(CONVERSION, || convert(scalar, at, &mut native, part))?;
            (at, left) = (at + native.len(), left - count);
        }
        Ok(())
    }
}

impl<C: Conversion> raw::Converter for ByScalar<C> {
    fn size_of(&self, scalar: Primitive) -> Result<usize> {
        Ok(self.stored_size(Scalar(scalar)))
    }

    fn encode(&self, buffer: &Buffer, scalars: Range<usize>, stored: &mut [u8]) -> Result<()> {
        self.by_stretch(buffer, scalars, stored, |scalar, at, native, stored| {
            buffer.pack(at, native);
            self.conversion.encode(scalar, native, stored)
        })
    }

    fn decode(&self, buffer: &Buffer, scalars: Range<usize>, stored: &mut [u8]) -> Result<()> {
        self.by_stretch(buffer, scalars, stored, |scalar, at, native, stored| {
            self.conversion.decode(scalar, stored, native).map(|()| buffer.unpack(at, native))
        })
    }
}
