//! The memory in which the library holds regions of a file, and the copies to and from it.
//!
//! All memory is named by a [`Buffer`], whose maker has promised that it lasts, and every copy
//! checks its bounds. So the algorithms above this module are safe code.

use std::sync::LazyLock;

use memmap2::{Advice, MmapMut, MmapRaw};
use transom_comm::{Result, bail};
use transom_datatype::{Buffer, Cursor, Datatype, Primitive, Streamer, copy};
use zerocopy::FromZeros;

use crate::view::{Map, Region, View};

/// Plain bytes of ours that stand for some of the file.
pub(crate) struct Place {
    memory: Buffer,
    /// What its first byte stands for: an offset in the file, or if packed a position in a view.
    start: u64,
    is_packed: bool,
}

impl Place {
    /// An *image*: memory laid out as the file is from `offset` on.
    pub fn image(memory: Buffer, offset: u64) -> Place {
        Place { memory, start: offset, is_packed: false }
    }

    /// Memory that holds the bytes of `region` without their gaps.
    pub fn packed(memory: Buffer, region: &Region) -> Place {
        Place { memory, start: region.positions.start as u64, is_packed: true }
    }

    /// An address, and the region whose offsets from there are where the bytes of `region` lie.
    fn locate<'a>(&self, region: &Region<'a>) -> (usize, Region<'a>) {
        static BYTES: LazyLock<View> = LazyLock::new(View::default);
        let map = if self.is_packed { BYTES.ordered_map() } else { region.map };
        let region = Region { map, positions: region.positions.clone() };
        let (span, end) = (region.span(), self.start + self.memory.len() as u64);
        assert!(span.is_empty() || (self.start <= span.start && span.end <= end));
        let address = self.memory.contiguous().expect("a place is one run");
        (address.wrapping_sub(self.start as usize), region)
    }

    fn cursor<'a>(&self, region: &Region<'a>) -> (usize, Cursor<'a>) {
        let (base, region) = self.locate(region);
        let Map { displacement, layout } = region.map;
        (base.wrapping_add(*displacement as usize), layout.cursor_at(region.positions.start))
    }

    /// Fills its bytes of `region` from another place.
    pub fn copy_from(&self, source: &Place, region: &Region) {
        let ((to, mut target), (from, mut origin)) = (self.cursor(region), source.cursor(region));
        // SAFETY: `locate` has checked that the region lies in both places.
        unsafe { copy(to, &mut target, from, &mut origin, region.len()) }
    }

    /// Fills its bytes of `region` from position `at` of `buffer` on. With a `streamer`, the
    /// stores go past the caches.
    pub fn store(&self, region: &Region, buffer: &Buffer, at: usize, streamer: Option<&Streamer>) {
        assert!(at + region.len() <= buffer.len());
        let (from, mut origin) = (buffer.address(), buffer.cursor_at(at));
        let Some(streamer) = streamer else {
            let (to, mut target) = self.cursor(region);
            // SAFETY: both cursors have been checked for this length.
            return unsafe { copy(to, &mut target, from, &mut origin, region.len()) };
        };
        let (base, region) = self.locate(region);
        for (offset, len) in region.runs() {
            // SAFETY: the run lies in this place, and all runs together in the buffer.
            unsafe { streamer.pack(base.wrapping_add(offset as usize), from, &mut origin, len) };
        }
    }

    /// The reverse of [`store`](Self::store). Only a contiguous buffer is streamed to.
    pub fn load(&self, region: &Region, buffer: &Buffer, at: usize, streamer: Option<&Streamer>) {
        assert!(at + region.len() <= buffer.len());
        let (to, mut target) = (buffer.address(), buffer.cursor_at(at));
        let (from, mut origin) = self.cursor(region);
        // SAFETY: both cursors have been checked for this length.
        unsafe {
            match streamer.zip(buffer.contiguous()) {
                Some((streamer, start)) => {
                    streamer.pack(start + at, from, &mut origin, region.len())
                }
                None => copy(to, &mut target, from, &mut origin, region.len()),
            }
        }
    }
}

/// Initialised bytes on the heap.
#[derive(Default)]
pub(crate) struct Bytes(pub Vec<u8>);

impl Bytes {
    /// As with a `Scratch`, it must not be used once the bytes are next borrowed or dropped.
    pub fn buffer(&mut self) -> Buffer {
        // SAFETY: the vector stays in place and unborrowed for that long.
        unsafe { Buffer::of_bytes(self.0.as_mut_ptr().expose_provenance(), self.0.len()) }
    }
}

/// Lends `words` to a blocking call.
#[inline]
pub(crate) fn with_words<T>(words: &mut [u32], call: impl FnOnce(Buffer) -> T) -> T {
    let (address, word) = (words.as_mut_ptr().expose_provenance(), Primitive::Uint32);
    // SAFETY: they are borrowed until the call, which keeps no buffer, has returned.
    call(unsafe { Buffer::new(address, words.len(), Datatype::of(word)) })
}

/// A large vector, for which memory may be short.
pub(crate) fn zeroes<T: FromZeros>(len: usize) -> Result<Vec<T>> {
    let bytes = len.saturating_mul(size_of::<T>());
    T::new_vec_zeroed(len).or_else(|_| bail!(NoMem, "cannot allocate {bytes} bytes for a file"))
}

/// Memory for direct writes to leave from. A device is handed each physically contiguous piece
/// of a buffer on its own, and shared memory has small pages. On a virtio disk, a copy to huge
/// pages first doubles the rate of `transom bench checkpoint`.
pub(crate) struct HugePages(MmapRaw);

impl HugePages {
    const SIZE: usize = 2 << 20;

    /// `None` if there are none to be had.
    pub fn new(len: usize) -> Option<HugePages> {
        let memory = MmapMut::map_anon(len.next_multiple_of(Self::SIZE) + Self::SIZE).ok()?;
        memory.advise(Advice::HugePage).ok().map(|()| HugePages(memory.into()))
    }

    /// It must not be used once the pages are dropped.
    pub fn buffer(&self) -> Buffer {
        let start = self.0.as_mut_ptr().expose_provenance().next_multiple_of(Self::SIZE);
        // SAFETY: `new` has left room for the alignment, and no reference to the pages exists.
        unsafe { Buffer::of_bytes(start, self.0.len() - Self::SIZE) }
    }
}
