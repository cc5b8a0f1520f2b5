//! Rank 0 holds a volume and deals out slabs, each with its halo, to whichever worker is free.
//! The workers smooth them and send back the inner planes, which land in their final place.

use std::ops::Range;

use transom::{Any, Communicator, Datatype, Element, Order, Result};

const SHAPE: [usize; 3] = [6, 5, 42];
/// Slabs are cut along the last axis, so none is contiguous in the volume.
const DEPTH: usize = SHAPE[2];
const SLAB: usize = 4;
const HALO: usize = 1;

const WORK: i32 = 0;
const STOP: i32 = 1;

fn planes(range: Range<usize>) -> Result<Datatype<f32>> {
    f32::datatype().subarray(
        &SHAPE,
        &[SHAPE[0], SHAPE[1], range.len()],
        &[0, 0, range.start],
        Order::C,
    )
}

/// The mean of each cell and its halo along a line, for the cells that have one.
fn smooth(line: &[f32]) -> impl Iterator<Item = f32> {
    line.windows(2 * HALO + 1).map(|cells| cells.iter().sum::<f32>() / cells.len() as f32)
}

fn serve(world: &Communicator, volume: &[f32]) -> Result<Vec<f32>> {
    let mut result = volume.to_vec();
    let mut slabs = (HALO..DEPTH - HALO).step_by(SLAB);
    let mut busy = vec![None; world.size()];
    let mut free: Vec<usize> = (1..world.size()).collect();
    loop {
        for worker in free.drain(..) {
            busy[worker] = slabs.next();
            match busy[worker] {
                Some(start) => world.send(
                    planes(start - HALO..start + SLAB + HALO)?.over(volume)?,
                    worker,
                    WORK,
                )?,
                None => world.send(&volume[..0], worker, STOP)?,
            }
        }
        if busy.iter().all(Option::is_none) {
            return Ok(result);
        }
        let answer = world.claim(Any, WORK)?;
        if let Some(worker) = answer.status().source()
            && let Some(start) = busy[worker]
        {
            answer.receive(planes(start..start + SLAB)?.over(&mut result)?)?;
            free.push(worker);
        }
    }
}

fn work(world: &Communicator) -> Result<()> {
    loop {
        let (slab, status) = world.receive_vec::<f32>(0, Any)?;
        if status.tag() == STOP {
            return Ok(());
        }
        let smoothed: Vec<f32> = slab.chunks(SLAB + 2 * HALO).flat_map(smooth).collect();
        world.send(&smoothed, 0, WORK)?;
    }
}

fn main() -> Result<()> {
    transom::launch(4, |world| {
        assert!(world.size() > 1, "the server needs at least one worker");
        if world.rank() > 0 {
            return work(world);
        }
        let volume: Vec<f32> =
            (0..SHAPE.iter().product()).map(|at: usize| (at * at % 101) as f32).collect();
        let result = serve(world, &volume)?;
        for (line, smoothed) in volume.chunks(DEPTH).zip(result.chunks(DEPTH)) {
            assert!(smooth(line).eq(smoothed[HALO..DEPTH - HALO].iter().copied()));
        }
        println!("{} workers smoothed {} slabs", world.size() - 1, (DEPTH - 2 * HALO) / SLAB);
        Ok(())
    })
}

#[test]
fn runs() {
    main().unwrap();
}
