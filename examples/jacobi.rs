//! Laplace's equation on a grid of ranks, by Jacobi iteration with nonblocking halo exchange.
//!
//! Rows travel as slices and columns through a datatype. The boundary is x + 2y, so that is also
//! the exact solution.

use transom::op::Max;
use transom::{Communicator, Datatype, Element, Result};

/// Each rank has N x N cells and a ring of ghost cells, in rows of `WIDTH`.
const N: usize = 8;
const WIDTH: usize = N + 2;

/// Sends the outer cells of `edges` to the neighbours, and receives theirs into the ghosts of `cells`.
fn exchange(
    grid: &Communicator,
    cells: &mut [f64],
    edges: &[f64],
    column: &Datatype<f64>,
) -> Result<()> {
    let (above, below) = grid.shift(0, 1)?;
    let (left, right) = grid.shift(1, 1)?;
    let (top, rest) = cells.split_at_mut(WIDTH);
    let (middle, bottom) = rest.split_at_mut(N * WIDTH);
    transom::scope(|scope| {
        let background = grid.within(scope);
        background.receive(top, above, 0)?;
        background.receive(bottom, below, 0)?;
        background.send(&edges[WIDTH..][..WIDTH], above, 0)?;
        background.send(&edges[N * WIDTH..][..WIDTH], below, 0)?;
        for (to, from, inner, ghost) in [(left, right, 1, N + 1), (right, left, N, 0)] {
            let (edge, ghost) =
                (column.over(&edges[WIDTH + inner..])?, column.over(&mut middle[ghost..])?);
            grid.send_receive(edge, to, ghost, from, 1)?;
        }
        Ok(())
    })
}

fn main() -> Result<()> {
    transom::launch(4, |world| {
        let grid = world.grid(&[false, false])?;
        let place = grid.coordinates()?;
        let exact =
            |at: usize| (place[0] * N + at / WIDTH + 2 * (place[1] * N + at % WIDTH)) as f64;
        let inner = || (1..=N).flat_map(|row| row * WIDTH + 1..=row * WIDTH + N);
        let column = f64::datatype().vector(N, 1, WIDTH as isize)?;

        let mut cells: Vec<f64> = (0..WIDTH * WIDTH).map(exact).collect();
        inner().for_each(|at| cells[at] = 0.0);
        let mut next = cells.clone();
        let (mut steps, mut change) = (0, f64::INFINITY);
        while change > 1e-6 {
            exchange(&grid, &mut cells, &next, &column)?;
            change = 0.0;
            for at in inner() {
                next[at] =
                    (cells[at - 1] + cells[at + 1] + cells[at - WIDTH] + cells[at + WIDTH]) / 4.0;
                change = change.max((next[at] - cells[at]).abs());
            }
            cells.copy_from_slice(&next);
            change = grid.all_reduce_value(change, Max)?;
            steps += 1;
        }

        let error = inner().map(|at| (cells[at] - exact(at)).abs()).fold(0.0, f64::max);
        if let Some(error) = grid.reduce_value(error, Max, 0)? {
            println!("after {steps} steps, the largest error is {error:.1e}");
            assert!(error < 1e-2);
        }
        Ok(())
    })
}

#[test]
fn runs() {
    main().unwrap();
}
