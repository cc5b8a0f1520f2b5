//! The cells that carry payloads too long for a ring.
//!
//! Cells belong to the sender. One is free again once the reader of the ring has
//! passed the record that points to it, so there is no return queue.

use crate::Process;

/// The bytes in a cell.
pub(crate) const CELL_BYTES: usize = 32 << 10;
/// The cells of each rank.
pub(crate) const CELLS: usize = u32::BITS as usize;
/// A peer that is busy elsewhere must leave cells for the others.
const CELLS_PER_PEER: u32 = 16;

/// Which of this rank's cells are on loan, to whom, and until which ring position.
pub(crate) struct Pool {
    lent: u32,
    loans: [(Process, u64); CELLS],
}

impl Pool {
    pub fn new() -> Self {
        Self { lent: 0, loans: [(Process(0), 0); CELLS] }
    }

    /// How many cells `peer` holds.
    pub fn held_by(&self, peer: Process) -> u32 {
        self.cells_on_loan().filter(|&cell| self.loans[cell].0 == peer).count() as u32
    }

    /// A cell for `peer`, after taking back those whose records `is_read`, if that is needed.
    pub fn find(
        &mut self,
        peer: Process,
        mut is_read: impl FnMut(Process, u64) -> bool,
    ) -> Option<usize> {
        if self.lent.count_ones() >= CELLS_PER_PEER {
            for cell in self.cells_on_loan() {
                let (holder, position) = self.loans[cell];
                if is_read(holder, position) {
                    self.lent &= !(1 << cell);
                }
            }
            if self.lent == u32::MAX || self.held_by(peer) >= CELLS_PER_PEER {
                return None;
            }
        }
        Some(self.lent.trailing_ones() as usize)
    }

    /// Notes that `peer` holds `cell` until it has read up to `position`.
    pub fn lend(&mut self, cell: usize, peer: Process, position: u64) {
        self.lent |= 1 << cell;
        self.loans[cell] = (peer, position);
    }

    /// Takes back the cells of a `peer` that has died.
    pub fn reclaim(&mut self, peer: Process) {
        for cell in self.cells_on_loan().filter(|&cell| self.loans[cell].0 == peer) {
            self.lent &= !(1 << cell);
        }
    }

    fn cells_on_loan(&self) -> impl Iterator<Item = usize> + use<> {
        let lent = self.lent;
        (0..CELLS).filter(move |cell| lent & (1 << cell) != 0)
    }
}
