//! Copies that a GPU does in order, while the processor goes on.
//!
//! A box of evenly spaced runs is one copy by the driver. Irregular pieces are listed in a table,
//! which one launch of the kernel in `pieces.ptx` works off.

use std::ffi::CStr;
use std::ptr::{null, with_exposed_provenance_mut};

use crate::driver::{self, Copy3D, End, Handle, call};
use crate::{Device, Error, locked, policy};

/// The bytes in each of a stream's [trays](Stream::tray). A copy this long hides the cost of its call.
pub const CHUNK: usize = 1 << 20;
const TABLE_PIECES: usize = 16 << 10;
/// A call takes as long as listing this many pieces, or as the kernel takes for this many bytes.
const MANY_PIECES: usize = 256;
const MANY_BYTES: usize = 64 << 10;
/// The first boxes of a transfer get a call however small, so that a face needs no kernel.
const FIRST_BOXES: usize = 8;
const THREADS: u32 = 32;
const KERNEL: &CStr =
    match CStr::from_bytes_with_nul(concat!(include_str!("pieces.ptx"), "\0").as_bytes()) {
        Ok(text) => text,
        Err(_) => panic!("the kernel is text"),
    };

/// Destination, source and length.
type Piece = [usize; 3];

/// Where the runs of a box lie: run `i` of row `j` is at `address + i * stride + j * pitch`.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Lattice {
    pub address: usize,
    pub stride: isize,
    pub pitch: isize,
}

impl Lattice {
    fn at(self, run: usize, row: usize) -> Lattice {
        let offset = (run as isize).wrapping_mul(self.stride);
        let offset = offset.wrapping_add((row as isize).wrapping_mul(self.pitch));
        Lattice { address: self.address.wrapping_add_signed(offset), ..self }
    }

    /// The driver takes runs that ascend, in rows that are a whole number of strides apart.
    fn as_end(self, [len, runs, rows]: [usize; 3], most_pitch: usize) -> Option<End> {
        let pitch =
            usize::try_from(self.stride).ok().filter(|it| (len..=most_pitch).contains(it))?;
        let slice = if rows == 1 { pitch * runs } else { usize::try_from(self.pitch).ok()? };
        let height = Some(slice / pitch).filter(|&it| it >= runs && it * pitch == slice)?;
        let memory_type = driver::MEMORYTYPE_UNIFIED;
        Some(End { memory_type, device: self.address, pitch, height, ..End::default() })
    }
}

/// What a stream is made of. It is kept for the next one.
#[derive(Clone, Copy)]
pub(crate) struct Lane {
    stream: Handle,
    /// Two trays, and the table.
    pinned: usize,
    scratch: Option<usize>,
}

impl Lane {
    /// In the current context.
    pub fn new() -> Result<Lane, Error> {
        let (mut stream, mut pinned) = (0, 0);
        // SAFETY: each fills its first argument, and nothing else knows of the memory.
        unsafe {
            call!(cuMemHostAlloc(&mut pinned, 2 * CHUNK + TABLE_PIECES * size_of::<Piece>(), 0))?;
            // It must not wait for the kernels that the program overlaps with communication.
            call!(cuStreamCreate(&mut stream, driver::STREAM_NON_BLOCKING))
                .inspect_err(|_| _ = call!(cuMemFreeHost(pinned)))?;
        }
        Ok(Lane { stream, pinned, scratch: None })
    }
}

/// A queue of copies, with pinned memory to pass them through. Dropping it waits for them.
pub struct Stream {
    device: Device,
    lane: Lane,
    /// Counts of the table's pieces.
    launched: usize,
    listed: usize,
    /// Since the last [`submit`](Self::submit).
    boxes: usize,
    is_idle: bool,
}

impl Device {
    /// A stream for one call. If the driver has no room for another, some thread is about to give
    /// back the one that is never kept for longer.
    pub fn stream(self) -> Stream {
        loop {
            match self.stream_leaving(0) {
                Ok(stream) => return stream,
                Err(_) => std::thread::yield_now(),
            }
        }
    }

    /// One to keep for longer, if the driver has room for another.
    pub fn spare_stream(self) -> Option<Stream> {
        self.stream_leaving(1).ok()
    }

    fn stream_leaving(self, kept: usize) -> Result<Stream, Error> {
        let mut lanes = locked(&self.0.lanes);
        let free = if lanes.len() > kept { lanes.pop() } else { None };
        drop(lanes);
        let lane = free.map_or_else(|| self.within(Lane::new), Ok)?;
        Ok(Stream { device: self, lane, launched: 0, listed: 0, boxes: 0, is_idle: true })
    }
}

impl Stream {
    /// The address of one of two [`CHUNK`]s that both the processor and the GPU can reach.
    pub fn tray(&self, which: bool) -> usize {
        self.lane.pinned + usize::from(which) * CHUNK
    }

    /// That of one for the GPU alone, which is a tray if its own memory is full.
    pub fn scratch(&mut self) -> usize {
        let mut address = 0;
        // SAFETY: it fills the address.
        let allocate = || unsafe { call!(cuMemAlloc_v2(&mut address, CHUNK)) };
        if self.lane.scratch.is_none() && self.device.within(allocate).is_ok() {
            self.lane.scratch = Some(address);
        }
        self.lane.scratch.unwrap_or(self.tray(false))
    }

    /// Queues the copy of one run. One end may be any memory of the host.
    ///
    /// # Safety
    /// Both stay valid until the next [`wait`](Self::wait) has returned.
    pub unsafe fn copy_run(&mut self, to: usize, from: usize, len: usize) {
        let stream = self.lane.stream;
        // SAFETY: the caller's promise.
        self.queue(|| unsafe { call!(cuMemcpyAsync(to, from, len, stream)) });
    }

    /// Queues the copy of `rows` rows of `runs` runs of `len` bytes, in no order with the other
    /// boxes since the last [`submit`](Self::submit).
    ///
    /// # Safety
    /// As for [`copy_run`](Self::copy_run), and both ends are the device's or a tray.
    pub unsafe fn copy_box(&mut self, to: Lattice, from: Lattice, shape: [usize; 3]) {
        let ([len, runs, rows], stream) = (shape, self.lane.stream);
        let is_large = runs * rows >= MANY_PIECES || len * runs * rows >= MANY_BYTES;
        let gets_call = is_large || self.boxes < FIRST_BOXES;
        let ends = [to, from].map(|it| it.as_end(shape, self.device.0.most_pitch));
        self.boxes += 1;
        // SAFETY: the caller's promise, for the box or a part of it.
        unsafe {
            match ends {
                _ if gets_call && runs * rows == 1 => self.copy_run(to.address, from.address, len),
                [Some(to), Some(from)] if gets_call => {
                    let copy = Copy3D { from, to, width_height_and_depth: shape };
                    self.queue(|| call!(cuMemcpy3DAsync_v2(&copy, stream)))
                }
                _ if rows > 1 => (0..rows)
                    .for_each(|row| self.copy_box(to.at(0, row), from.at(0, row), [len, runs, 1])),
                _ if len >= MANY_BYTES => (0..runs).for_each(|run| {
                    self.copy_run(to.at(run, 0).address, from.at(run, 0).address, len)
                }),
                _ => (0..runs).for_each(|run| {
                    self.list([to.at(run, 0).address, from.at(run, 0).address, len])
                }),
            }
        }
    }

    fn entry(&self, index: usize) -> usize {
        self.lane.pinned + 2 * CHUNK + index * size_of::<Piece>()
    }

    fn list(&mut self, piece: Piece) {
        if self.listed == TABLE_PIECES {
            let boxes = self.boxes;
            self.wait();
            self.boxes = boxes;
        }
        // SAFETY: the entry lies in the table, beyond those that a kernel may be reading.
        unsafe { with_exposed_provenance_mut::<Piece>(self.entry(self.listed)).write(piece) };
        self.listed += 1;
    }

    /// Has all that is queued begin, before whatever is queued next.
    pub fn submit(&mut self) {
        let (table, blocks) = (self.entry(self.launched), (self.listed - self.launched) as u32);
        let (kernel, stream) = (&self.device.0.kernel, self.lane.stream);
        (self.launched, self.boxes) = (self.listed, 0);
        if blocks > 0 {
            self.queue(|| {
                let kernel = match kernel.get() {
                    Some(kernel) => kernel,
                    None => load_kernel().map(|loaded| kernel.get_or_init(|| loaded))?,
                };
                // SAFETY: the kernel takes one address, and `copy_box`'s caller vouches for the pieces.
                unsafe {
                    call!(cuLaunchKernel(
                        *kernel,
                        blocks,
                        1,
                        1,
                        THREADS,
                        1,
                        1,
                        0,
                        stream,
                        &(&raw const table),
                        null()
                    ))
                }
            });
        }
    }

    /// Returns once all that is queued is done.
    pub fn wait(&mut self) {
        self.submit();
        if !self.is_idle {
            let stream = self.lane.stream;
            // SAFETY: the stream is this context's.
            self.queue(|| unsafe { call!(cuStreamSynchronize(stream)) });
        }
        (self.launched, self.listed, self.is_idle) = (0, 0, true);
    }

    fn queue(&mut self, calls: impl FnOnce() -> Result<(), Error>) {
        self.is_idle = false;
        self.device.within(calls).unwrap_or_else(|error| (policy().give_up)(error))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.wait();
        locked(&self.device.0.lanes).push(self.lane);
    }
}

/// The driver compiles it for the current context's GPU.
fn load_kernel() -> Result<Handle, Error> {
    let (mut module, mut kernel) = (0, 0);
    // SAFETY: each fills its first argument, and reads text.
    unsafe {
        call!(cuModuleLoadData(&mut module, KERNEL.as_ptr()))?;
        call!(cuModuleGetFunction(&mut kernel, module, c"copy_pieces".as_ptr()))?;
    }
    Ok(kernel)
}
