//! `transom bench halo`: the halo exchange of distributed arrays, beside the messages that it replaces.
//!
//! Two ranks have a cube of doubles each, in a ring along one axis, so each passes two faces to the other.

use transom::Order;
use transom_array::{
    Array, Axis, Block, Decomposition, Kind, Piece, Scalar, Share, Surroundings, Synchronization,
    Transfer,
};
use transom_comm::{Communicator, Pattern, SendMode};
use transom_datatype::{Buffer, Datatype, Primitive};

use crate::Result;
use crate::export::Export;
use crate::measure::{Case, ROUNDS, Row, heading, nanoseconds};

const DOUBLE: Scalar = Scalar { kind: Kind::Float, bytes: 8 };
/// Each timing moves about this many bytes.
const BYTES_TIMED: usize = 16 << 20;

#[derive(Clone, Copy)]
struct Cube {
    side: usize,
    depth: usize,
    /// The axis that is cut.
    axis: usize,
}

impl Cube {
    fn padded(self) -> [usize; 3] {
        [self.side + 2 * self.depth; 3]
    }

    fn bytes(self) -> usize {
        2 * self.side.pow(2) * self.depth * DOUBLE.bytes
    }

    fn along<T: Copy>(self, cut: T, others: T) -> Vec<T> {
        (0..3).map(|axis| if axis == self.axis { cut } else { others }).collect()
    }

    fn created(self, world: &Communicator) -> Result<Array> {
        let axis = |ranks: usize| Axis {
            len: ranks * self.side,
            ranks,
            cycle: None,
            halo: self.depth,
            periodic: ranks > 1,
        };
        let split =
            Decomposition { axes: self.along(axis(2), axis(1)), order: Order::C, corners: false };
        Ok(Array::new(world, DOUBLE, split, Synchronization::default())?.0)
    }

    /// # Safety
    /// The padded block must stay at `address`.
    unsafe fn wrapped(self, world: &Communicator, address: usize) -> Result<Array> {
        let (starts, strides) =
            (self.along(world.rank() * self.side, 0), Block::strides(&self.padded(), 8, Order::C)?);
        let block =
            Block::new(address, &starts, &[self.side; 3], strides)?.within(&[self.depth; 3]);
        let around = Surroundings {
            halos: vec![[self.depth; 2]; 3],
            periodic: self.along(true, false),
            corners: false,
        };
        // SAFETY: the caller's promise.
        unsafe {
            let piece = Piece::new(
                DOUBLE.into(),
                self.along(2 * self.side, self.side),
                Order::C,
                Share::Boxes,
                block,
            )?;
            Ok(Array::wrap(world, Ok((piece, around)))?)
        }
    }

    /// Each face, and the halo that it fills.
    ///
    /// # Safety
    /// As for [`wrapped`](Self::wrapped).
    unsafe fn faces(self, address: usize) -> Result<Vec<[Buffer; 2]>> {
        let Cube { side, depth, .. } = self;
        let slab = |start| {
            let (lens, starts) = (self.along(depth, side), self.along(start, depth));
            let datatype = Datatype::of(Primitive::Double).subarray(
                &self.padded(),
                &lens,
                &starts,
                Order::C,
            )?;
            // SAFETY: it lies in the block.
            Result::Ok(unsafe { Buffer::new(address, 1, datatype) })
        };
        Ok(vec![[slab(depth)?, slab(depth + side)?], [slab(side)?, slab(0)?]])
    }

    fn row(
        self,
        case: Case,
        world: &Communicator,
        array: &Array,
        messages: &[[Buffer; 2]],
        most: usize,
    ) -> Result<Row> {
        let (calls, other) = ((BYTES_TIMED / self.bytes()).clamp(10, most), 1 - world.rank());
        let mut requests = Vec::new();
        let mut by_messages = || {
            for (tag, [_, halo]) in (0..).zip(messages) {
                requests.push(
                    world.start_receive(halo, Pattern { source: Some(other), tag: Some(tag) })?,
                );
            }
            for (tag, [face, _]) in (0..).zip(messages) {
                requests.push(world.start_send(face, other, tag, SendMode::Standard)?);
            }
            requests.drain(..).try_for_each(|request| request.wait().map(drop))
        };
        // SAFETY: nothing else uses the cells meanwhile.
        let exchange = || unsafe { Transfer::Halos(&[array]).run() };
        case.compare(
            ROUNDS,
            || Ok(nanoseconds(calls, &mut by_messages)?),
            || Ok(nanoseconds(calls, exchange)?),
        )
    }

    fn words(self) -> String {
        format!(
            "{}³, {} deep, {} faces",
            self.side,
            self.depth,
            if self.axis == 0 { "flat" } else { "strided" }
        )
    }
}

pub fn rows() -> Result<Vec<Row>> {
    heading("Halo exchange of an array, 2 ranks");
    let (world, mut rows) = (transom_comm::world(), Vec::new());
    for (side, depth) in [(8, 1), (32, 1), (32, 4), (64, 1), (64, 4), (128, 1), (128, 4)] {
        for cube in [0, 2].map(|axis| Cube { side, depth, axis }) {
            let mut block = vec![1.0_f64; cube.padded().iter().product()];
            let address = block.as_mut_ptr().expose_provenance();
            // SAFETY: the block outlives both.
            let (faces, wrapped) =
                unsafe { (cube.faces(address)?, cube.wrapped(&world, address)?) };
            for (memory, array) in [("own memory", wrapped), ("created", cube.created(&world)?)] {
                let case =
                    Case::time(format!("{}, {memory}", cube.words()), "Isend and Irecv", Some(1.0));
                rows.push(cube.row(case, &world, &array, &faces, 2000)?);
            }
        }
    }
    Ok(rows)
}

/// Measures between the two ranks of this job.
pub fn between_hosts(export: &Export) -> Result<()> {
    export.check()?;
    let session = transom::init()?;
    let world = transom_comm::world();
    if world.size() != 2 || world.hosts().is_none() {
        session.finalize()?;
        return Err(
            "under mpiexec it needs one rank on each of two hosts, as in `mpiexec -hosts a,b`"
                .into(),
        );
    }
    heading("Halo exchange of an array, 2 hosts");
    let row = |(side, depth)| {
        let cube = Cube { side, depth, axis: 0 };
        let mut rooms = [vec![1_u8; cube.bytes()], vec![1; cube.bytes()]];
        // SAFETY: the vectors outlive the buffers.
        let message = rooms
            .each_mut()
            .map(|it| unsafe { Buffer::of_bytes(it.as_mut_ptr().expose_provenance(), it.len()) });
        cube.row(
            Case::time(cube.words(), "Sendrecv, contiguous", Some(1.1)),
            &world,
            &cube.created(&world)?,
            &[message],
            300,
        )
    };
    let rows = [(4, 1), (16, 1), (32, 1), (64, 1), (128, 1), (128, 4)]
        .into_iter()
        .map(row)
        .collect::<Result<Vec<_>>>()?;
    session.finalize()?;
    if world.rank() == 0 { export.save(&rows) } else { Ok(()) }
}
