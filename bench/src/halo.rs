//! Halo exchange in each mode, beside the same with nonblocking messages.
//!
//! Each of two ranks has a block of 128³ doubles, and passes all six faces, 4 deep, to the other.

use transom::window::{Epoch, LockMode};
use transom::{Communicator, Datatype, Element, Order, Window};

use crate::Result;
use crate::measure::{Case, ROUNDS, Row, heading, megabytes_per_second, nanoseconds};

pub const SIDE: usize = 128;
pub const DEPTH: usize = 4;
pub const PADDED: usize = SIDE + 2 * DEPTH;

/// The cells that leave by one side, and the halo on the opposite side that they fill.
struct Face {
    cells: Datatype<f64>,
    halo: Datatype<f64>,
}

fn faces() -> Result<Vec<Face>> {
    let slab = |axis: usize, start| {
        let (mut lens, mut starts) = ([SIDE; 3], [DEPTH; 3]);
        (lens[axis], starts[axis]) = (DEPTH, start);
        f64::datatype().subarray(&[PADDED; 3], &lens, &starts, Order::C)
    };
    let sides = (0..3).flat_map(|axis| [(axis, DEPTH, DEPTH + SIDE), (axis, SIDE, 0)]);
    sides
        .map(|(axis, from, to)| Ok(Face { cells: slab(axis, from)?, halo: slab(axis, to)? }))
        .collect()
}

pub fn rows(world: &Communicator) -> Result<Vec<Row>> {
    heading("Halos of a 128³ block, 4 deep, 2 ranks");
    let (faces, other) = (faces()?, 1 - world.rank());
    let mut window = Window::allocate(world, PADDED.pow(3))?;
    window.local(|block| block.fill(1.0))?;
    // A window of one rank is a way to send from and receive into the same vector.
    let mut private = Window::from_vec(&world.split(world.rank())?, vec![1.0; PADDED.pow(3)])?;
    let mut by_messages = || private.lock_all(|epoch| send_faces(world, epoch, &faces));
    let mut rows = Vec::new();
    for mode in ["fence", "post and start", "lock"] {
        let mut one_sided = || match mode {
            "fence" => window.fence(|epoch| put_faces(epoch, &faces)),
            "lock" => {
                world.barrier()?;
                window.lock(other, LockMode::Shared, |epoch| put_faces(epoch, &faces))?;
                world.barrier()
            }
            _ => window.exchange(&[other], |epoch| put_faces(epoch, &faces)),
        };
        let case = Case::rate(format!("halo exchange, {mode}"), "Isend and Irecv", Some(2.0));
        rows.push(case.compare(ROUNDS, || rate(&mut by_messages), || rate(&mut one_sided))?);
    }
    [window, private].into_iter().try_for_each(Window::free)?;
    Ok(rows)
}

/// The rate at which one rank's halos are filled.
fn rate(exchange: impl FnMut() -> transom::Result<()>) -> Result<f64> {
    Ok(megabytes_per_second(6 * SIDE * SIDE * DEPTH * size_of::<f64>(), nanoseconds(20, exchange)?))
}

fn put_faces<Mode>(epoch: &Epoch<f64, Mode>, faces: &[Face]) -> transom::Result<()> {
    let (block, other) = (epoch.own(..)?, 1 - epoch.rank());
    faces.iter().try_for_each(|face| epoch.put(face.cells.over(block)?, other, (0, &face.halo)))
}

fn send_faces<Mode>(
    world: &Communicator,
    epoch: &Epoch<f64, Mode>,
    faces: &[Face],
) -> transom::Result<()> {
    let (block, other) = (epoch.own(..)?, 1 - world.rank());
    transom::scope(|scope| {
        let world = world.within(scope);
        for (tag, face) in (0..).zip(faces) {
            world.receive(face.halo.over(block)?, other, tag)?;
        }
        (0..)
            .zip(faces)
            .try_for_each(|(tag, face)| world.send(face.cells.over(block)?, other, tag).map(drop))
    })
}
