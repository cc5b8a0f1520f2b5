//! The memory attached to dynamic windows (MPI 5.0, section 12.2.4).
//!
//! Origins search the target's table themselves, and remember the last region they found.
//! Regions from `MPI_Alloc_mem` are mapped on first use.

mod table;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use transom_comm::{Rank, Result, bail, host};
use transom_transport::{Lock, SharedId, SharedMemory, locked};

use table::Region;
pub(crate) use table::{Directory, Table};

use crate::{Flavor, Window, heap};

/// What this process knows of one rank's regions.
#[derive(Default)]
pub(crate) struct Attachments {
    table: Option<SharedMemory>,
    /// The target's count of detachments when `last` and `blocks` were known to be good.
    detachments: u64,
    last: Option<Region>,
    blocks: FxHashMap<SharedId, Arc<SharedMemory>>,
}

/// The region that holds an access.
pub(crate) enum Found {
    /// In another process's private memory.
    Private,
    /// In another process's GPU memory.
    OnGpu,
    /// In shared memory for which this process has no room just now.
    Unmappable,
    /// In this process, `shift` bytes from where the target has it, while `block` is held.
    Mapped { shift: usize, block: Option<Arc<SharedMemory>> },
}

impl Window {
    /// Exposes `bytes` of this process. Others name them by their address.
    ///
    /// # Safety
    /// They must stay valid for any access until they are detached or the window is freed.
    pub unsafe fn attach(&self, address: usize, len: usize) -> Result<()> {
        self.check_dynamic("attach memory to")?;
        let Some(end) = address.checked_add(len) else {
            bail!(Size, "{len} bytes at {address:#x} do not fit the address space");
        };
        if len == 0 {
            // In the table, it would hide a region around it from a search.
            locked(&self.empty_regions).push(address);
            return Ok(());
        }
        let region = Region { start: address, end, home: heap::home_of(address..end)? };
        self.with_table(self.rank, |table| {
            let index = table.count_up_to(address);
            let mut neighbours = [table.preceding(address), table.get(index)].into_iter().flatten();
            match neighbours.find(|other| other.start < end && address < other.end) {
                None => table.insert(index, region),
                Some(Region { start, end: other_end, .. }) => bail!(
                    RmaAttach,
                    "bytes {address:#x}..{end:#x} overlap {start:#x}..{other_end:#x}, already attached to {}",
                    self.title()
                ),
            }
        })
    }

    /// Withdraws the region that was attached at `address`.
    pub fn detach(&self, address: usize) -> Result<()> {
        self.check_dynamic("detach memory from")?;
        let mut empty = locked(&self.empty_regions);
        if let Some(index) = empty.iter().rposition(|&start| start == address) {
            empty.swap_remove(index);
            return Ok(());
        }
        self.with_table(self.rank, |table| {
            if table.preceding(address).is_none_or(|region| region.start != address) {
                bail!(RmaRange, "no region of {} was attached at {address:#x}", self.title());
            }
            table.remove(table.count_up_to(address) - 1);
            Ok(())
        })
    }

    /// The one region of `target` that holds `bytes`, if there is one.
    pub(crate) fn find_region(&self, target: Rank, bytes: &Range<usize>) -> Result<Option<Found>> {
        let directory = &self.control.header(target).directory;
        let known = &mut *self.attachments(target).lock();
        let current = directory.detachments.load(Relaxed) == known.detachments;
        let region = match known.last {
            Some(region) if current && region.contains(bytes) => region,
            _ => {
                let table = Table::open(directory, &mut known.table)?;
                let Some(region) =
                    table.preceding(bytes.start).filter(|region| region.contains(bytes))
                else {
                    return Ok(None);
                };
                let detachments = directory.detachments.load(Relaxed);
                if std::mem::replace(&mut known.detachments, detachments) != detachments {
                    // A mapping would keep memory alive that the target may have freed.
                    known.blocks.retain(|&block, _| block == region.home.block);
                }
                known.last = None;
                if target != self.rank
                    && region.home.is_shared()
                    && !known.blocks.contains_key(&region.home.block)
                {
                    let Ok(block) = host().map(region.home.block) else {
                        return Ok(Some(Found::Unmappable));
                    };
                    known.blocks.insert(region.home.block, Arc::new(block));
                }
                *known.last.insert(region)
            }
        };
        Ok(Some(if target == self.rank {
            Found::Mapped { shift: 0, block: None }
        } else if region.home.is_shared() {
            let block = known.blocks[&region.home.block].clone();
            let start = block.as_ptr().expose_provenance() + region.home.offset;
            Found::Mapped { shift: start.wrapping_sub(region.start), block: Some(block) }
        } else if region.home.is_on_gpu() {
            Found::OnGpu
        } else {
            Found::Private
        }))
    }

    /// The first of `runs` that the regions of `target` do not cover between them.
    pub(crate) fn first_unattached(
        &self,
        target: Rank,
        runs: impl Iterator<Item = Range<usize>>,
    ) -> Result<Option<Range<usize>>> {
        self.with_table(target, |table| Ok(table.first_uncovered(runs)))
    }

    fn with_table<T>(&self, rank: Rank, action: impl FnOnce(&mut Table) -> Result<T>) -> Result<T> {
        let mut known = self.attachments(rank).lock();
        action(&mut Table::open(&self.control.header(rank).directory, &mut known.table)?)
    }

    fn attachments(&self, rank: Rank) -> &Lock<Attachments> {
        self.peers[rank].attachments.as_ref().expect("only dynamic windows have regions")
    }

    fn check_dynamic(&self, action: &str) -> Result<()> {
        if self.flavor() != Flavor::Dynamic {
            bail!(RmaFlavor, "cannot {action} {}, which is not dynamic", self.title());
        }
        Ok(())
    }
}
