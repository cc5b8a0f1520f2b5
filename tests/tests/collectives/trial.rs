//! Random calls, which all ranks draw alike from one seed.

use std::cell::Cell;

use fastrand::Rng;
use transom_comm::{Communicator, Plan, Process, Rank, Root};
use transom_datatype::{Buffer, Datatype, Primitive};

use crate::{bisect, busy};

pub const UNTOUCHED: u64 = 0xdead_beef;

/// Words, side by side or with a gap after each.
pub struct Words {
    cells: Vec<Cell<u64>>,
    stride: usize,
}

impl Words {
    pub fn new(values: &[u64], stride: usize) -> Words {
        let words = Words { cells: vec![Cell::new(UNTOUCHED); values.len() * stride], stride };
        words.set(values);
        words
    }

    pub fn blank(count: usize, stride: usize) -> Words {
        Words::new(&vec![UNTOUCHED; count], stride)
    }

    fn set(&self, values: &[u64]) {
        self.cells
            .iter()
            .step_by(self.stride)
            .zip(values)
            .for_each(|(cell, &value)| cell.set(value));
    }

    pub fn datatype(primitive: Primitive, stride: usize) -> Datatype {
        let word = Datatype::of(primitive);
        if stride == 1 { word } else { word.resized(0, 8 * stride as isize).unwrap() }
    }

    pub fn buffer(&self) -> Buffer {
        self.buffer_of(&Words::datatype(Primitive::Uint64, self.stride))
    }

    pub fn buffer_of(&self, datatype: &Datatype) -> Buffer {
        let (address, count) =
            (self.cells.as_ptr().expose_provenance(), self.cells.len() / self.stride);
        // SAFETY: every test finishes its operations before it drops or reads their words.
        unsafe { Buffer::new(address, count, datatype.clone()) }
    }

    pub fn values(&self) -> Vec<u64> {
        let mut gaps = self.cells.chunks(self.stride).flat_map(|item| &item[1..]);
        assert!(gaps.all(|gap| gap.get() == UNTOUCHED), "a gap was written");
        self.cells.iter().step_by(self.stride).map(Cell::get).collect()
    }
}

pub fn mix(left: u64, right: u64) -> u64 {
    (left.rotate_left(23) ^ right.wrapping_mul(0x9e37_79b9_7f4a_7c15)).wrapping_add(left)
}

pub struct Trial<'a> {
    pub comm: &'a Communicator,
    pub seed: u64,
    pub rng: Rng,
    /// The elements in a typical block.
    pub count: usize,
    pub in_place: bool,
}

impl Trial<'_> {
    /// Runs `body` for many seeds: on a new communicator, on a busy one, and between two groups.
    pub fn many(world: &Communicator, seeds: u64, body: impl Fn(&mut Trial)) {
        let busy = busy(world);
        let inter = (world.size() > 1).then(|| bisect(world, world.size().div_ceil(3)));
        for seed in 0..seeds {
            let mut rng = Rng::with_seed(seed * 100 + world.size() as u64);
            let comm = match (rng.u8(..5), &inter) {
                (0, Some(inter)) => inter.clone(),
                (1, _) => world.duplicate().unwrap(),
                _ => busy.clone(),
            };
            let scale = rng.choice([1, 3, 3, 40, 40, 700, 700, 5000, 30_000]).unwrap();
            let (count, in_place) = (rng.usize(..=scale), rng.bool() && !comm.is_inter());
            body(&mut Trial { comm: &comm, seed, rng, count, in_place });
        }
    }

    pub fn me(&self) -> Process {
        self.comm.group().process(self.comm.rank())
    }

    pub fn peers(&self) -> Vec<Process> {
        self.comm.peers().processes().to_vec()
    }

    /// A root anywhere in the job, and how this rank names it.
    pub fn root(&mut self) -> (Process, Root) {
        let process = Process::new(self.rng.usize(..transom_comm::world().size()));
        let elsewhere = if process == self.me() { Root::Here } else { Root::Elsewhere };
        (process, self.comm.peers().rank_of(process).map_or(elsewhere, Root::Rank))
    }

    /// A layout, which differs from rank to rank.
    pub fn stride(&mut self) -> usize {
        1 + (self.rng.u64(..) >> self.me().index() & 1) as usize
    }

    pub fn words(&self, from: Process, to: Rank, count: usize) -> Vec<u64> {
        let key = mix(mix(self.seed, from.index() as u64), to as u64);
        (0..count as u64).map(|index| mix(key, index)).collect()
    }

    /// Performs `plan` in one of its forms. A persistent one runs twice, with `outputs` put back between.
    pub fn perform<'w>(&mut self, plan: Plan, outputs: impl IntoIterator<Item = &'w Words>) {
        match self.rng.u8(..4) {
            0 => drop(plan.start().wait().unwrap()),
            1 => {
                let before: Vec<_> =
                    outputs.into_iter().map(|words| (words, words.values())).collect();
                let persistent = plan.persistent();
                persistent.start().wait().unwrap();
                before.iter().for_each(|(words, values)| words.set(values));
                persistent.start().wait().unwrap();
            }
            _ => plan.run().unwrap(),
        }
    }

    #[track_caller]
    pub fn expect(&self, actual: &[u64], expected: &[u64]) {
        let wrong = actual.iter().zip(expected).position(|(actual, expected)| actual != expected);
        assert_eq!(
            (actual.len(), wrong),
            (expected.len(), None),
            "seed {} on {:?}",
            self.seed,
            self.comm
        );
    }
}
