//! Message buffers: an address with counts and datatypes.

use super::pointer::{FIRST_MAPPED_ADDRESS, is_ordinary};
use super::{Count, FromC, Integers};
use crate::constants::IN_PLACE;
use crate::errors::{Result, bail};
use crate::handle::{Handle, Handles};
use crate::objects::{Scalar, Type};
use transom_comm::ErrorClass;
use transom_datatype::{Buffer, Datatype};

/// A buffer argument.
#[derive(Clone, Copy)]
pub struct Address(usize);

impl Address {
    /// # Safety
    /// The memory that the call's other arguments describe at `address` stays valid, and writable if it
    /// is a destination, until the operation completes. The standard demands this of the program.
    #[inline]
    pub unsafe fn new(address: usize) -> Address {
        Address(address)
    }

    #[inline]
    pub fn get(self) -> usize {
        self.0
    }

    #[inline]
    pub fn is_in_place(self) -> bool {
        self.0 == IN_PLACE.size()
    }

    /// Whether it can be an object's own address, and is not null, `MPI_BOTTOM` or `MPI_IN_PLACE`.
    #[inline]
    pub fn is_ordinary(self) -> bool {
        is_ordinary(self.0)
    }

    /// Whether it is ordinary and known to be the host's, as the short ways need.
    #[inline(always)]
    pub fn is_plain(self) -> bool {
        self.is_ordinary() && !transom_gpu::is_expected()
    }

    /// `count` elements of `datatype` here.
    #[inline]
    pub fn buffer(self, count: usize, datatype: Datatype) -> Result<Buffer> {
        self.buffer_at(0, count, datatype)
    }

    /// The same, `offset` bytes further on.
    #[inline]
    pub fn buffer_at(self, offset: isize, count: usize, datatype: Datatype) -> Result<Buffer> {
        let bytes = datatype.checked_len(count)?;
        let address = self.0.wrapping_add_signed(offset);
        if !self.is_ordinary() && bytes != 0 {
            self.check_special(address, count, &datatype)?;
        }
        // SAFETY: the length is checked, and the rest is the promise of `new`.
        Ok(unsafe { Buffer::new(address, count, datatype) }.located()?)
    }

    #[cold]
    fn check_special(self, address: usize, count: usize, datatype: &Datatype) -> Result<()> {
        if self.is_in_place() {
            bail!(Buffer, "MPI_IN_PLACE is not allowed for this buffer");
        }
        // Signed, since negative strides and displacements reach below a null pointer.
        let lowest = (address as isize).wrapping_add(datatype.span(count)?.start);
        if lowest < FIRST_MAPPED_ADDRESS as isize {
            bail!(
                Buffer,
                "the buffer is a null pointer, and the datatype holds no absolute addresses"
            );
        }
        Ok(())
    }
}

/// A buffer, a count and a datatype, none checked yet.
#[derive(Clone, Copy)]
pub struct Data {
    pub address: Address,
    pub count: Count,
    pub datatype: Handle<Type>,
}

impl Data {
    #[inline]
    pub fn new(address: Address, count: Count, datatype: Handle<Type>) -> Data {
        Data { address, count, datatype }
    }

    #[inline]
    pub fn is_in_place(self) -> bool {
        self.address.is_in_place()
    }

    /// The same count and datatype at another address.
    #[inline]
    pub fn at(self, address: Address) -> Data {
        Data { address, ..self }
    }

    /// Its type and count, if it is a modest number of predefined items at a plain address.
    #[inline(always)]
    pub fn scalars(self) -> Option<(Scalar, usize)> {
        let (scalar, count) = (Scalar::of(self.datatype)?, u32::try_from(self.count.value).ok()?);
        self.address.is_plain().then_some((scalar, count as usize))
    }

    #[inline(always)]
    pub fn buffer(self) -> Result<Buffer> {
        match self.scalars() {
            Some((scalar, count)) => {
                // SAFETY: the length cannot overflow, and the rest is the promise of `Address::new`.
                Ok(unsafe { Buffer::new(self.address.0, count, scalar.datatype()) })
            }
            None => self.any_buffer(),
        }
    }

    #[inline(never)]
    fn any_buffer(self) -> Result<Buffer> {
        let count = self.count.get("count")?;
        match self.datatype.get() {
            Ok(datatype) => self.address.buffer(count, datatype.committed()?),
            // Programs written for MPICH leave the datatype of an empty message null.
            Err(_) if count == 0 && self.datatype.is_null() => Ok(Buffer::empty()),
            Err(failure) => Err(failure),
        }
    }

    /// `times` the count, as where a collective holds a block for each rank.
    #[inline]
    pub fn repeated(self, times: usize) -> Result<Buffer> {
        if let Some((scalar, count)) = self.scalars() {
            return self.address.buffer(count.saturating_mul(times), scalar.datatype());
        }
        self.address.buffer(
            self.count.get("count")?.saturating_mul(times),
            self.datatype.get()?.committed()?,
        )
    }
}

impl FromC<Data> for Buffer {
    #[inline(always)]
    fn from_c(data: Data, _: &'static str) -> Result<Buffer> {
        data.buffer()
    }
}

/// The blocks of a `v` or `w` collective, none checked yet.
#[derive(Clone, Copy)]
pub struct BlockList {
    pub address: Address,
    counts: Integers,
    displacements: Integers,
    types: BlockTypes,
}

#[derive(Clone, Copy)]
enum BlockTypes {
    /// Displacements count in its extent.
    One(Handle<Type>),
    /// Displacements count in bytes.
    Each(Handles<Type>),
}

impl BlockList {
    pub fn of_type(
        address: Address,
        counts: Integers,
        displacements: Integers,
        datatype: Handle<Type>,
    ) -> Self {
        BlockList { address, counts, displacements, types: BlockTypes::One(datatype) }
    }

    pub fn of_types(
        address: Address,
        counts: Integers,
        displacements: Integers,
        types: Handles<Type>,
    ) -> Self {
        BlockList { address, counts, displacements, types: BlockTypes::Each(types) }
    }

    pub fn is_in_place(self) -> bool {
        self.address.is_in_place()
    }

    /// The blocks of `peers` ranks.
    #[inline]
    pub fn buffers(self, peers: usize) -> Result<Vec<Buffer>> {
        self.runs_of_scalars(peers).map_or_else(|| self.any_buffers(peers), Ok)
    }

    /// Declines whatever is unusual or amiss.
    #[inline(always)]
    fn runs_of_scalars(self, peers: usize) -> Option<Vec<Buffer>> {
        let BlockTypes::One(handle) = self.types else { return None };
        let scalar = Scalar::of(handle).filter(|_| self.address.is_plain())?;
        let places = self.counts.places(peers).ok()?.zip(self.displacements.places(peers).ok()?);
        let (primitive, mut buffers) = (scalar.primitive(), Vec::with_capacity(peers));
        for (count, start) in places {
            let [count, start] = [count, start].map(|it| u32::try_from(it.get()).ok());
            let address = self.address.0.wrapping_add(start? as usize * scalar.size());
            // SAFETY: the length cannot overflow, and the rest is the promise of `Address::new`.
            buffers.push(unsafe { Buffer::new(address, count? as usize, Datatype::of(primitive)) });
        }
        Some(buffers)
    }

    #[inline(never)]
    fn any_buffers(self, peers: usize) -> Result<Vec<Buffer>> {
        let (counts, displacements) =
            (self.counts.places(peers)?, self.displacements.places(peers)?);
        let (common, mut types) = match self.types {
            BlockTypes::One(handle) => (Some(handle.get()?.committed()?), None),
            BlockTypes::Each(handles) => (None, Some(handles.places(peers)?)),
        };
        let unit = common.as_ref().map_or(1, Datatype::extent);
        let mut buffers = Vec::with_capacity(peers);
        for (peer, (count, displacement)) in counts.zip(displacements).enumerate() {
            let count = self.counts.unsigned(peer, count, ErrorClass::Count)?;
            let (displacement, own) = (displacement.get(), types.as_mut().and_then(Iterator::next));
            let datatype = match (&common, own) {
                (Some(common), _) if count > 0 => common.clone(),
                (_, Some(own)) if count > 0 => own.get()?.committed()?,
                // Programs leave the datatype of an empty block null.
                _ => {
                    buffers.push(Buffer::empty());
                    continue;
                }
            };
            let Some(offset) = (displacement as isize).checked_mul(unit) else {
                bail!(Arg, "the displacement {displacement} lies outside memory");
            };
            buffers.push(self.address.buffer_at(offset, count, datatype)?);
        }
        Ok(buffers)
    }
}
