//! Memory described by an address, a count and a datatype.

use std::alloc::{Layout, handle_alloc_error};
use std::ops::Range;

use transom_gpu::Device;

use crate::copy::{copy, copy_twin, pack, unpack};
use crate::error::Result;
use crate::moves::move_run;
use crate::spares::Block;
use crate::{Cursor, Datatype, Primitive, TypeError, device};

/// `count` items of a datatype at an address.
///
/// Making one is the promise that its memory stays valid for as long as it or a clone is used,
/// so functions that take one are safe. The address is an integer because `MPI_BOTTOM` is 0.
#[derive(Clone, Debug)]
pub struct Buffer {
    address: usize,
    count: usize,
    datatype: Datatype,
    /// `None` for what the processor can load and store.
    device: Option<Device>,
}

impl Buffer {
    /// Items in the host's memory, or anywhere if the buffer is then [located](Self::located).
    ///
    /// # Safety
    /// `count` must pass [`Datatype::checked_len`]. While the buffer or a clone is in use, the data
    /// that it describes must stay readable; if it is used as a destination, writable, free of
    /// references, and able to hold any bytes. The address's provenance must have been exposed.
    #[inline]
    pub unsafe fn new(address: usize, count: usize, datatype: Datatype) -> Buffer {
        Buffer { address, count, datatype, device: None }
    }

    /// # Safety
    /// As for [`Buffer::new`].
    #[inline]
    pub unsafe fn of_bytes(address: usize, len: usize) -> Buffer {
        // SAFETY: the caller's promise.
        unsafe { Buffer::new(address, len, Datatype::of(Primitive::Byte)) }
    }

    /// No data.
    #[inline]
    pub const fn empty() -> Buffer {
        Buffer { address: 0, count: 0, datatype: Datatype::of(Primitive::Byte), device: None }
    }

    /// The same buffer, knowing whether a GPU has it. All of a program's addresses come this way.
    #[inline]
    pub fn located(self) -> Result<Buffer> {
        if !transom_gpu::is_expected() {
            return Ok(self);
        }
        Ok(Buffer { device: device::device_of(&self)?, ..self })
    }

    /// The GPU that has its data.
    #[inline]
    pub fn device(&self) -> Option<Device> {
        self.device
    }

    /// The address that the datatype's displacements count from, in whichever memory.
    #[inline]
    pub fn origin(&self) -> usize {
        self.address
    }

    /// The same for a buffer of the host's, which the caller is about to touch.
    #[inline]
    pub fn address(&self) -> usize {
        debug_assert!(self.device.is_none(), "the processor cannot touch a GPU's memory");
        self.address
    }

    /// Whether the lowest bytes of the two lie at the same place.
    #[inline]
    pub fn starts_at(&self, other: &Buffer) -> bool {
        let start = |it: &Buffer| it.address.wrapping_add_signed(it.datatype.true_lower_bound());
        start(self) == start(other)
    }

    /// Other items at the same place.
    ///
    /// # Safety
    /// As for [`Buffer::new`].
    #[inline]
    pub unsafe fn with_items(&self, count: usize, datatype: Datatype) -> Buffer {
        Buffer { count, datatype, ..*self }
    }

    /// The number of items.
    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// The type of each item.
    #[inline]
    pub fn datatype(&self) -> &Datatype {
        &self.datatype
    }

    /// Bytes of data.
    #[inline]
    pub fn len(&self) -> usize {
        self.count * self.datatype.size()
    }

    /// Whether it has no data.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The address of its data, if that is one run in the host's memory.
    #[inline]
    pub fn contiguous(&self) -> Option<usize> {
        self.run().filter(|_| self.device.is_none())
    }

    /// The same in whichever memory.
    #[inline]
    pub fn run(&self) -> Option<usize> {
        let start = self.address.wrapping_add_signed(self.datatype.true_lower_bound());
        self.datatype.is_contiguous(self.count).then_some(start)
    }

    /// Some of its items.
    ///
    /// # Panics
    /// If it does not have them.
    #[inline]
    pub fn elements(&self, items: Range<usize>) -> Buffer {
        assert!(items.start <= items.end && items.end <= self.count);
        let offset = (items.start as isize).wrapping_mul(self.datatype.extent());
        let address = self.address.wrapping_add_signed(offset);
        Buffer { address, count: items.len(), datatype: self.datatype.clone(), ..*self }
    }

    /// A cursor at a packed offset, whose offsets count from [`Buffer::origin`].
    #[inline]
    pub fn cursor_at(&self, position: usize) -> Cursor<'_> {
        self.datatype.layout().cursor_at(position)
    }

    #[inline]
    pub(crate) fn assert_holds(&self, position: usize, bytes: usize) {
        assert!(
            position <= self.len() && bytes <= self.len() - position,
            "past the end of a buffer"
        );
    }

    /// Fills `into` with the data from packed offset `from` on.
    ///
    /// # Panics
    /// If there is not that much.
    #[inline(always)]
    pub fn pack(&self, from: usize, into: &mut [u8]) {
        // SAFETY: the bytes are the slice's.
        unsafe { self.pack_to(from, into.as_mut_ptr().expose_provenance(), into.len()) }
    }

    /// [`pack`](Self::pack), into the host's memory at `address`.
    ///
    /// # Safety
    /// `bytes` must be writable there.
    #[inline(always)]
    pub unsafe fn pack_to(&self, from: usize, address: usize, bytes: usize) {
        self.assert_holds(from, bytes);
        match self.contiguous() {
            // SAFETY: the range lies in this buffer, and the caller vouches for the other side.
            Some(start) => unsafe { move_run(address, start + from, bytes) },
            // SAFETY: the same.
            None => unsafe { self.pack_scattered(from, address, bytes) },
        }
    }

    /// Keeps the cursor out of the stack frames of contiguous callers.
    ///
    /// # Safety
    /// As for [`pack_to`](Self::pack_to), and the range lies in this buffer.
    #[inline(never)]
    unsafe fn pack_scattered(&self, from: usize, address: usize, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.device {
                Some(device) => device::pack(device, self, from..from + bytes, address),
                None => pack(address, self.address, &mut self.cursor_at(from), bytes),
            }
        }
    }

    /// Stores `bytes` from packed offset `at` on.
    ///
    /// # Panics
    /// If they do not fit.
    #[inline(always)]
    pub fn unpack(&self, at: usize, bytes: &[u8]) {
        // SAFETY: the bytes are the slice's.
        unsafe { self.unpack_from(at, bytes.as_ptr().expose_provenance(), bytes.len()) }
    }

    /// [`unpack`](Self::unpack), from the host's memory at `address`.
    ///
    /// # Safety
    /// `bytes` must be readable there.
    #[inline(always)]
    pub unsafe fn unpack_from(&self, at: usize, address: usize, bytes: usize) {
        self.assert_holds(at, bytes);
        match self.contiguous() {
            // SAFETY: the range lies in this buffer, and the caller vouches for the other side.
            Some(start) => unsafe { move_run(start + at, address, bytes) },
            // SAFETY: the same.
            None => unsafe { self.unpack_scattered(at, address, bytes) },
        }
    }

    /// # Safety
    /// As for [`unpack_from`](Self::unpack_from), and the range lies in this buffer.
    #[inline(never)]
    unsafe fn unpack_scattered(&self, at: usize, address: usize, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.device {
                Some(device) => device::unpack(device, self, at..at + bytes, address),
                None => unpack(self.address, &mut self.cursor_at(at), address, bytes),
            }
        }
    }

    /// The (address, length) of each run of a host's buffer within a range of packed offsets.
    pub fn runs(&self, range: Range<usize>) -> impl Iterator<Item = (usize, usize)> + Clone + '_ {
        self.assert_holds(range.start, range.len());
        let runs = self.datatype.layout().runs(range);
        runs.map(|(offset, len)| (self.address().wrapping_add_signed(offset), len))
    }

    /// The mean length of its runs.
    #[inline]
    pub fn average_run(&self) -> usize {
        if self.run().is_some() { self.len() } else { self.datatype.layout().average_run() }
    }

    /// Copies the first `bytes` of `source` to the start of this buffer.
    ///
    /// # Panics
    /// If either is shorter.
    #[inline]
    pub fn copy_from(&self, source: &Buffer, bytes: usize) {
        self.copy_range(0, source, 0, bytes);
    }

    /// Copies `bytes` from packed offset `from` of `source` to packed offset `at`.
    ///
    /// # Panics
    /// If either is too short.
    #[inline]
    pub fn copy_range(&self, at: usize, source: &Buffer, from: usize, bytes: usize) {
        self.assert_holds(at, bytes);
        source.assert_holds(from, bytes);
        // SAFETY: each range lies in its buffer.
        unsafe {
            match (self.contiguous(), source.contiguous()) {
                (Some(to), Some(start)) => move_run(to + at, start + from, bytes),
                _ => self.copy_scattered(at, source, from, bytes),
            }
        }
    }

    /// # Safety
    /// Each range must lie in its buffer.
    #[inline(never)]
    unsafe fn copy_scattered(&self, at: usize, source: &Buffer, from: usize, bytes: usize) {
        let mut cursor = self.cursor_at(at);
        // SAFETY: the caller's promise.
        unsafe {
            if self.device.or(source.device).is_some() {
                device::copy(self, at, source, from, bytes);
            } else if at == from && self.datatype.is(&source.datatype) {
                copy_twin(self.address(), source.address(), &mut cursor, bytes);
            } else {
                copy(
                    self.address(),
                    &mut cursor,
                    source.address(),
                    &mut source.cursor_at(from),
                    bytes,
                );
            }
        }
    }
}

const PAGE: usize = 4096;

/// Uninitialised memory in the shape of `count` items of a datatype.
#[derive(Debug)]
pub struct Scratch {
    _memory: Block,
    buffer: Buffer,
}

impl Scratch {
    /// Allocates the items' data and their padding, which a user's operation may assign to.
    pub fn new(count: usize, datatype: &Datatype) -> Result<Scratch> {
        let Range { start, end } = datatype.span(count)?;
        let alignment = datatype.alignment().max(16);
        // Bounds far from the data mark a stride, not padding.
        let padding = |gap: isize| if gap.unsigned_abs() <= 4096 { gap.max(0) as usize } else { 0 };
        let lead = datatype.true_lower_bound().saturating_sub(datatype.lower_bound());
        let tail = (datatype.extent().saturating_sub(lead)).saturating_sub(datatype.true_extent());
        let first = start.wrapping_sub_unsigned(padding(lead)) & -(alignment as isize);
        let bytes = (end.wrapping_sub(first) as usize + padding(tail)).max(1);

        let memory = match Block::new(bytes, alignment) {
            Some(memory) => memory,
            None if bytes >= PAGE => return Err(TypeError::OutOfMemory { bytes }),
            // As for any small allocation. An error would take this rank out of a collective step.
            None => handle_alloc_error(Layout::for_value(&[0_u8; PAGE][..bytes])),
        };
        let address = memory.address().wrapping_sub(first as usize);
        Ok(Scratch {
            _memory: memory,
            buffer: Buffer { address, count, datatype: datatype.clone(), device: None },
        })
    }

    /// `len` plain bytes.
    pub fn bytes(len: usize) -> Result<Scratch> {
        Scratch::new(len, &Datatype::of(Primitive::Byte))
    }

    /// The memory. Clones of the buffer must not be used once the scratch is dropped.
    #[inline]
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }
}
