//! One-sided halo exchange in the three modes of synchronisation, on a grid that wraps around.
//!
//! Each rank puts the edges of its block straight into its neighbours' ghost cells.
//! `transom::array` does all this for any number of axes; see `checkpoint.rs`.

use transom::window::Epoch;
use transom::{Communicator, Element, Result, Window};

/// Each rank has N x N cells and a ring of ghost cells, in rows of `WIDTH`.
const N: usize = 6;
const WIDTH: usize = N + 2;

fn put_edges<Mode>(grid: &Communicator, epoch: &Epoch<f64, Mode>) -> Result<()> {
    for (axis, along, across) in [(0, 1, WIDTH), (1, WIDTH, 1)] {
        let edge = f64::datatype().vector(N, 1, along as isize)?;
        let line = |index: usize| index * across + along;
        let (before, after) = grid.shift(axis, 1)?;
        epoch.put(edge.over(epoch.own(line(1)..)?)?, before, (line(N + 1), &edge))?;
        epoch.put(edge.over(epoch.own(line(N)..)?)?, after, (line(0), &edge))?;
    }
    Ok(())
}

fn exchange(grid: &Communicator, window: &mut Window<f64>, mode: &str) -> Result<()> {
    match mode {
        // All ranks meet, before and after.
        "fence" => window.fence(|epoch| put_edges(grid, epoch)),
        // Each rank meets only its neighbours.
        "post and start" => {
            let mut neighbors = Vec::new();
            for axis in 0..2 {
                let (before, after) = grid.shift(axis, 1)?;
                neighbors.extend(before.into_iter().chain(after));
            }
            neighbors.sort();
            neighbors.dedup();
            window.exchange(&neighbors, |epoch| put_edges(grid, epoch))
        }
        // Locks tell the targets nothing, so the ranks must meet by other means.
        _ => {
            grid.barrier()?;
            window.lock_all(|epoch| put_edges(grid, epoch))?;
            grid.barrier()
        }
    }
}

fn main() -> Result<()> {
    transom::launch(6, |world| {
        let grid = world.grid(&[true, true])?;
        let (place, dims) = (grid.coordinates()?, grid.as_cartesian()?.dims().to_vec());
        let global =
            |axis: usize, at: usize| ((place[axis] + dims[axis]) * N + at - 1) % (dims[axis] * N);
        let value = |at: usize| (1000 * global(0, at / WIDTH) + global(1, at % WIDTH)) as f64;
        let ghost_axes =
            |at: usize| [at / WIDTH, at % WIDTH].iter().filter(|at| !(1..=N).contains(*at)).count();

        let mut window = Window::allocate(&grid, WIDTH * WIDTH)?;
        for mode in ["fence", "post and start", "lock"] {
            window.local(|cells| {
                for (at, cell) in cells.iter_mut().enumerate() {
                    *cell = if ghost_axes(at) == 0 { value(at) } else { f64::NAN };
                }
            })?;
            exchange(&grid, &mut window, mode)?;
            let ghosts = (0..WIDTH * WIDTH).filter(|&at| ghost_axes(at) == 1);
            let wrong =
                window.local(|cells| ghosts.filter(|&at| cells[at] != value(at)).count())?;
            assert_eq!(wrong, 0);
            if grid.rank() == 0 {
                println!("{mode}: the ghost cells hold the neighbours' edges");
            }
        }
        window.free()
    })
}

#[test]
fn runs() {
    main().unwrap();
}
