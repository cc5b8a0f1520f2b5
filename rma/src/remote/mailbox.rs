//! The shared memory through which one process asks others to act on their private memory.
//!
//! A process writes commands into its own slots, so origins never compete for room. It then
//! addresses the slot, marks itself in the target's mailbox and wakes whoever serves that.
//! The target runs the commands where they lie, leaves any results there, and clears the address.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};

use crossbeam_utils::CachePadded;
use transom_comm::{Result, host};
use transom_transport::{Doorbell, Process, Shareable, SharedId, SharedMemory};

pub(super) const SLOTS: usize = 8;
/// Large enough to hide a wake-up, small enough that all slots stay in a core's cache.
pub(super) const SLOT_BYTES: usize = 64 << 10;

/// The low bits of a label name the addressee; the rest count the sender's slots.
const ADDRESSEE_BITS: u32 = 24;

#[repr(C)]
pub(super) struct Front {
    /// The service thread sleeps here.
    pub bell: CachePadded<Doorbell>,
    /// Bit `p % 64` is set when process `p` has addressed a slot to this one.
    pub senders: CachePadded<AtomicU64>,
    /// Threads of the owner that serve the mailbox while they wait for something else.
    pub helpers: CachePadded<AtomicU64>,
    /// Zero unless the slot is waiting to be served.
    labels: CachePadded<[AtomicU64; SLOTS]>,
}

// SAFETY: atomics and padding.
unsafe impl Shareable for Front {}

pub(super) struct Mailbox {
    pub owner: Process,
    memory: SharedMemory,
}

impl Mailbox {
    pub fn create() -> Result<Self> {
        let memory = host().allocate(size_of::<Front>() + SLOTS * SLOT_BYTES)?;
        Ok(Mailbox { owner: host().me(), memory })
    }

    pub fn map(owner: Process, id: SharedId) -> Result<Self> {
        Ok(Mailbox { owner, memory: host().map(id)? })
    }

    pub fn id(&self) -> SharedId {
        self.memory.id()
    }

    pub fn front(&self) -> &Front {
        &self.memory.atomics(0, 1)[0]
    }

    /// The bytes of a slot.
    ///
    /// # Safety
    /// They belong to the addressee while the slot is labelled, and otherwise to the owner.
    /// Only one thread of that process uses them, and not beyond the hand-over.
    #[expect(clippy::mut_from_ref, reason = "the label decides who has the slot")]
    pub unsafe fn slot(&self, index: usize) -> &mut [u8] {
        assert!(index < SLOTS);
        // SAFETY: `create` left room for every slot; the caller has this one to itself.
        unsafe {
            std::slice::from_raw_parts_mut(
                self.memory.as_ptr().add(size_of::<Front>() + index * SLOT_BYTES),
                SLOT_BYTES,
            )
        }
    }

    /// Hands one of the owner's slots to `target`, which serves them in the order of `serial`.
    pub fn send(&self, index: usize, serial: u64, target: &Mailbox) {
        // Pairs with the Acquire load in `labels_for`.
        self.front().labels[index]
            .store(serial << ADDRESSEE_BITS | addressee(target.owner), Release);
        target.front().senders.fetch_or(1 << (self.owner.index() % 64), SeqCst);
        // A helper that leaves after this load looks at `senders` once more.
        if target.front().helpers.load(SeqCst) > 0 {
            host().wake(target.owner);
        } else {
            target.front().bell.ring();
        }
    }

    /// The slot that `target` must serve next.
    pub fn next_for(&self, target: Process) -> Option<usize> {
        // One pass could miss a slot that is sent behind its back and yet see a later one.
        // But whatever was sent before a slot that has been seen shows in the next pass.
        let (_, seen) = self.labels_for(target).next()?;
        let oldest =
            self.labels_for(target).max_by_key(|&(_, label)| seen.wrapping_sub(label) as i64);
        oldest.map(|(index, _)| index)
    }

    /// Gives a served slot back to its owner.
    pub fn give_back(&self, index: usize) {
        // Pairs with the Acquire load in `is_back`.
        self.front().labels[index].store(0, Release);
        host().wake(self.owner);
    }

    pub fn is_back(&self, index: usize) -> bool {
        self.front().labels[index].load(Acquire) == 0
    }

    fn labels_for(&self, target: Process) -> impl Iterator<Item = (usize, u64)> {
        let labels = self.front().labels.iter().map(|label| label.load(Acquire)).enumerate();
        labels.filter(move |(_, label)| label % (1 << ADDRESSEE_BITS) == addressee(target))
    }
}

fn addressee(process: Process) -> u64 {
    process.index() as u64 + 1
}
