//! `MPI_Alloc_mem` (MPI 5.0, section 9.2), served from shared memory so that peers can map it.
//! Where a file size limit leaves no room for that, the memory is private.
//!
//! Small requests share chunks; a large one has a chunk to itself. The books are private to the
//! process, so a stray put cannot damage them.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use memmap2::MmapMut;
use range_alloc::RangeAllocator;
use rustc_hash::{FxBuildHasher, FxHashMap};
use transom_comm::{Error, ErrorClass, Info, Result, bail, host};
use transom_datatype::TypeError;
use transom_gpu::Allocation;
use transom_transport::{Lock, SharedId, SharedMemory};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::hints;

const CHUNK: usize = 2 << 20;
const LARGEST_SHARER: usize = CHUNK / 8;
/// The chunks of large blocks are kept for the next of about their size, up to this much. Programs
/// such as NWChem take and free the same blocks over and over, and each fresh page is a fault.
const MOST_SPARE_BYTES: usize = 16 << 20;
/// Blocks never share a cache line.
const GRANULE: usize = 64;

static HEAP: Lock<Heap> = Lock::new(Heap {
    chunks: BTreeMap::new(),
    blocks: FxHashMap::with_hasher(FxBuildHasher),
    current: 0,
    spares: VecDeque::new(),
});

struct Heap {
    chunks: BTreeMap<usize, Chunk>,
    /// The length of each block that is handed out, by address.
    blocks: FxHashMap<usize, usize>,
    /// The chunk that small requests try first. It stays when it empties.
    current: usize,
    /// Empty chunks with their starts, the oldest first.
    spares: VecDeque<(usize, Chunk)>,
}

struct Chunk {
    memory: Memory,
    free: RangeAllocator<usize>,
}

enum Memory {
    Shared(SharedMemory),
    Private { _map: MmapMut },
}

pub(crate) fn private_memory(len: usize) -> Result<MmapMut> {
    MmapMut::map_anon(len).map_err(|cause| {
        Error::new(ErrorClass::NoMem, format_args!("cannot allocate {len} bytes: {cause}"))
    })
}

/// Where a peer can map some memory of this process. Private memory, and a GPU's, have no block.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Home {
    pub block: SharedId,
    pub offset: usize,
}

impl Home {
    const GPU: usize = usize::MAX;

    pub fn is_on_gpu(&self) -> bool {
        self.offset == Home::GPU
    }

    pub fn is_shared(&self) -> bool {
        self.block != SharedId::default()
    }
}

/// Returns the address of `len` bytes on which a window is as fast as one that allocates its own.
pub fn allocate_memory(len: usize, info: &Info) -> Result<usize> {
    let alignment = hints::alignment(info)?.unwrap_or(1).max(GRANULE);
    let Some(padded) = len.checked_add(alignment).filter(|&padded| padded <= isize::MAX as usize)
    else {
        bail!(NoMem, "{len} bytes aligned to {alignment} do not fit the address space");
    };
    let len = len.max(1).next_multiple_of(GRANULE);
    let mut heap = HEAP.lock();
    let address = if padded > LARGEST_SHARER {
        heap.add_chunk(len + alignment)?.1.take(len, alignment)
    } else if let Some(address) = heap.take_from_any(len, alignment) {
        Some(address)
    } else {
        let (start, chunk) = heap.add_chunk(CHUNK)?;
        let address = chunk.take(len, alignment);
        heap.current = start;
        address
    };
    let address = address.expect("a new chunk has room for the request it was made for");
    heap.blocks.insert(address, len);
    Ok(address)
}

/// Gives back a block from [`allocate_memory`].
pub fn free_memory(address: usize) -> Result<()> {
    let mut heap = HEAP.lock();
    let Some(len) = heap.blocks.remove(&address) else {
        bail!(Base, "{address:#x} did not come from MPI_Alloc_mem, or has been freed already");
    };
    let current = heap.current;
    let (&start, chunk) =
        heap.chunks.range_mut(..=address).next_back().expect("a block lies in a chunk");
    chunk.free.free_range(address..address + len);
    if chunk.free.is_empty() && start != current {
        heap.retire(start);
    }
    Ok(())
}

/// Finds the chunk that holds all of `bytes`, if one does.
pub(crate) fn home_of(bytes: Range<usize>) -> Result<Home> {
    if let Some(allocation) = Allocation::at(bytes.start).map_err(TypeError::from)? {
        let (len, room) = (bytes.len(), allocation.bytes.end - bytes.start);
        if len > room {
            return Err(TypeError::BeyondAllocation { len, room }.into());
        }
        return Ok(Home { offset: Home::GPU, ..Home::default() });
    }
    Ok(match HEAP.lock().chunks.range(..=bytes.start).next_back() {
        Some((start, Chunk { memory: Memory::Shared(memory), .. }))
            if bytes.end - start <= memory.len() =>
        {
            Home { block: memory.id(), offset: bytes.start - start }
        }
        _ => Home::default(),
    })
}

impl Heap {
    fn take_from_any(&mut self, len: usize, alignment: usize) -> Option<usize> {
        if let Some(address) =
            self.chunks.get_mut(&self.current).and_then(|chunk| chunk.take(len, alignment))
        {
            return Some(address);
        }
        // A small block in a large one's chunk would keep all of it alive.
        let mut sharers = self.chunks.iter_mut().filter(|(_, chunk)| chunk.len() == CHUNK);
        let (start, address) =
            sharers.find_map(|(&start, chunk)| Some((start, chunk.take(len, alignment)?)))?;
        self.current = start;
        Some(address)
    }

    fn retire(&mut self, start: usize) {
        let chunk = self.chunks.remove_entry(&start);
        self.spares.extend(chunk.filter(|(_, chunk)| chunk.len() <= MOST_SPARE_BYTES));
        while self.spares.iter().map(|(_, chunk)| chunk.len()).sum::<usize>() > MOST_SPARE_BYTES {
            self.spares.pop_front();
        }
    }

    fn add_chunk(&mut self, len: usize) -> Result<(usize, &mut Chunk)> {
        let fits = |(_, chunk): &(usize, Chunk)| {
            (len..=len.saturating_add(len / 4)).contains(&chunk.len())
        };
        if let Some((start, chunk)) =
            self.spares.iter().rposition(fits).and_then(|it| self.spares.remove(it))
        {
            return Ok((start, self.chunks.entry(start).or_insert(chunk)));
        }
        let (start, memory) = match host().allocate(len) {
            Err(transom_transport::Error::FileSizeLimit(_)) => {
                let mut map = private_memory(len)?;
                (map.as_mut_ptr().expose_provenance(), Memory::Private { _map: map })
            }
            shared => shared.map(|it| (it.as_ptr().expose_provenance(), Memory::Shared(it)))?,
        };
        let chunk = Chunk { memory, free: RangeAllocator::new(start..start + len) };
        Ok((start, self.chunks.entry(start).or_insert(chunk)))
    }
}

impl Chunk {
    fn len(&self) -> usize {
        self.free.initial_range().len()
    }

    fn take(&mut self, len: usize, alignment: usize) -> Option<usize> {
        self.free.allocate_range_aligned(len, alignment).ok().map(|block| block.start)
    }
}
