//! The temperatures that a simulation starts from.

use std::path::Path;

use transom::array::ndarray::Ix3;
use transom::array::{Array, npy};
use transom::op::Sum;
use transom::{Communicator, Error, ErrorClass, Result};

pub type Field = Array<f64, Ix3>;

/// The shape of the array in a file. Collective.
pub fn shape_in(world: &Communicator, path: &Path) -> Result<[usize; 3]> {
    let shape = npy::shape(world, path)?;
    let fault = match <[usize; 3]>::try_from(&shape[..]) {
        Ok(shape) if !shape.contains(&0) => return Ok(shape),
        Ok(_) => "an empty array".into(),
        Err(_) => format!("a {}-D array", shape.len()),
    };
    let message =
        format!("{} holds {fault} of shape {shape:?}; it must be 3-D, with cells", path.display());
    Err(Error::new(ErrorClass::Dims, message))
}

/// A hot ball in a warm chequerboard. It takes no rounding, so it is the same on any machine.
pub fn fill_with_pattern(field: &mut Field) {
    let shape = field.shape().to_vec();
    // From 0 in the middle to 1000 at either end.
    let distance = |axis: usize, at: usize| (2 * at + 1).abs_diff(shape[axis]) * 1000 / shape[axis];
    let squares =
        [0, 1, 2].map(|axis| Vec::from_iter((0..shape[axis]).map(|at| distance(axis, at).pow(2))));
    field.fill_with(|(x, y, z)| {
        let in_ball = squares[0][x] + squares[1][y] + squares[2][z] < 500 * 500;
        if in_ball { 100.0 } else { ((x / 16 + y / 16 + z / 16) % 2 * 40) as f64 }
    });
}

/// A digest of all cells that does not depend on how they are split. Collective.
///
/// Checkpoints keep it, so it cannot come from a hasher that a later release may change.
pub fn fingerprint(world: &Communicator, field: &Field) -> Result<u64> {
    let mix =
        |state: u64, word: u64| (state ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    let [xs, ys, zs] = [0, 1, 2].map(|axis| field.indices(axis).collect::<Vec<_>>());
    let digest = |((x, y, z), value): ((usize, usize, usize), &f64)| {
        [xs[x] as u64, ys[y] as u64, zs[z] as u64, value.to_bits(), 0].into_iter().fold(1, mix)
    };
    world.all_reduce_value(field.local().indexed_iter().map(digest).fold(0, u64::wrapping_add), Sum)
}
