//! A window of `u32` cells on each kind of memory.

use std::ops::Deref;

use transom_comm::{Communicator, Info, Rank};
use transom_datatype::{Buffer, Datatype, Primitive};
use transom_rma::{LockMode, Segment, Target, Window, allocate_memory, free_memory};

pub static CELL: Datatype = Datatype::of(Primitive::Unsigned);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Allocated,
    Shared,
    Private,
    AllocMem,
    /// Odd ranks bring private memory, even ranks shared.
    Mixed,
    Dynamic,
    /// Attached as several regions that touch.
    Fragments,
}

pub const KINDS: [Kind; 7] = [
    Kind::Allocated,
    Kind::Shared,
    Kind::Private,
    Kind::AllocMem,
    Kind::Mixed,
    Kind::Dynamic,
    Kind::Fragments,
];

pub struct Cells {
    window: Window,
    address: usize,
    len: usize,
    /// Each rank's displacement of cell 0, and of one cell from the next.
    origins: Vec<[usize; 2]>,
    private: Option<Vec<u32>>,
    allocated: Option<usize>,
}

impl Cells {
    /// `len` zeroes on this rank.
    pub fn new(world: &Communicator, kind: Kind, len: usize) -> Cells {
        let (info, bytes, odd) = (Info::default(), 4 * len, world.rank() % 2 == 1);
        let mut unit = [4, 1, 2][world.rank() % 3];
        let is_private = kind == Kind::Private
            || odd && matches!(kind, Kind::Mixed | Kind::Dynamic | Kind::Fragments);
        let mut private = is_private.then(|| vec![0; len]);
        let allocated = (!is_private && !matches!(kind, Kind::Allocated | Kind::Shared))
            .then(|| allocate_memory(bytes, &info).unwrap());
        let brought =
            private.as_mut().map(|cells| cells.as_mut_ptr().expose_provenance()).or(allocated);
        let mut first = 0;
        // SAFETY: the memory is this value's until it is freed.
        let window = unsafe {
            allocated.inspect(|&address| (address as *mut u8).write_bytes(0, bytes));
            match kind {
                Kind::Allocated => Window::allocate(world, bytes, unit, &info),
                Kind::Shared => Window::allocate_shared(world, bytes, unit, &info),
                Kind::Dynamic | Kind::Fragments => {
                    Window::dynamic(world, &info).inspect(|window| {
                        (first, unit) = (brought.unwrap(), 1);
                        let step = if kind == Kind::Dynamic { bytes + 1 } else { bytes / 5 + 1 };
                        for start in (0..bytes).step_by(step).rev() {
                            window.attach(first + start, step.min(bytes - start)).unwrap();
                        }
                    })
                }
                _ => Window::create(
                    world,
                    Segment { address: brought.unwrap(), len: bytes, unit },
                    &info,
                ),
            }
        }
        .unwrap();
        let origins = world.all_gather_value([first, 4 / unit]).unwrap();
        Cells {
            address: brought.unwrap_or(window.local().address),
            window,
            len,
            origins,
            private,
            allocated,
        }
    }

    pub fn target<'a>(
        &self,
        rank: Rank,
        cell: usize,
        count: usize,
        datatype: &'a Datatype,
    ) -> Target<'a> {
        let [first, step] = self.origins[rank];
        Target { rank, displacement: (first + cell * step) as isize, count, datatype }
    }

    pub fn cell(&self, rank: Rank, cell: usize) -> Target<'static> {
        self.target(rank, cell, 1, &CELL)
    }

    /// Loads one of this rank's cells with no MPI call.
    pub fn peek(&self, cell: usize) -> u32 {
        assert!(cell < self.len);
        // SAFETY: it lies in this rank's memory.
        unsafe { (self.address as *const u32).add(cell).read_volatile() }
    }

    pub fn snapshot(&self) -> Vec<u32> {
        self.lock(self.rank(), LockMode::Shared, true).unwrap();
        let cells = (0..self.len).map(|cell| self.peek(cell)).collect();
        self.unlock(self.rank()).unwrap();
        cells
    }

    pub fn free(self) {
        self.window.free().unwrap();
        drop((self.window, self.private));
        self.allocated.into_iter().for_each(|address| free_memory(address).unwrap());
    }
}

impl Deref for Cells {
    type Target = Window;

    fn deref(&self) -> &Window {
        &self.window
    }
}

pub fn buffer(cells: &mut [u32]) -> Buffer {
    let count = cells.len();
    typed(cells, 0, count, &CELL)
}

pub fn typed(cells: &mut [u32], first: usize, count: usize, datatype: &Datatype) -> Buffer {
    // SAFETY: every test completes its operations before it drops or reads their cells.
    unsafe {
        Buffer::new(cells.as_mut_ptr().expose_provenance() + 4 * first, count, datatype.clone())
    }
}
