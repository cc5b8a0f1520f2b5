//! `transom bench messages`: sends and small collectives between two ranks.

use transom::Communicator;
use transom::op::Sum;

use crate::Result;
use crate::floors::{cache_line_hop, memcpy_4mib};
use crate::measure::{Case, ROUNDS, Row, heading, megabytes_per_second, nanoseconds, size_text};

/// The length for which bandwidth has a target.
pub const TARGET_BYTES: usize = 4 << 20;

pub fn main_rows(world: &Communicator) -> Result<Vec<Row>> {
    heading("Messages between 2 ranks");
    Ok(vec![latency(world)?, bandwidth(world, TARGET_BYTES)?])
}

pub fn all_rows(world: &Communicator) -> Result<Vec<Row>> {
    heading("Messages between 2 ranks");
    let mut rows = vec![
        latency(world)?,
        against_a_hop("barrier", 1.3, || world.barrier())?,
        against_a_hop("allreduce of one double", 1.5, || {
            world.all_reduce_value(1.0, Sum).map(drop)
        })?,
    ];
    for power in (10..=24).step_by(2) {
        rows.push(bandwidth(world, 1 << power)?);
    }
    Ok(rows)
}

fn against_a_hop(
    work: &str,
    at_most: f64,
    mut call: impl FnMut() -> transom::Result<()>,
) -> Result<Row> {
    let case = Case::time(work, "cache_line_hop", Some(at_most));
    case.compare(ROUNDS, cache_line_hop, || Ok(nanoseconds(20_000, &mut call)?))
}

fn latency(world: &Communicator) -> Result<Row> {
    let case = Case::time("8-byte send to receive, one way", "cache_line_hop", Some(1.2));
    case.compare(ROUNDS, cache_line_hop, || one_way(world, &[1; 8], &mut [0; 8]))
}

fn bandwidth(world: &Communicator, bytes: usize) -> Result<Row> {
    let (sent, mut received) = (vec![1; bytes], vec![2; bytes]);
    let work = format!("{} ping-pong", size_text(bytes));
    let case = Case::rate(work, "memcpy_4MiB", (bytes == TARGET_BYTES).then_some(0.7));
    case.compare(ROUNDS, memcpy_4mib, || {
        Ok(megabytes_per_second(bytes, one_way(world, &sent, &mut received)?))
    })
}

/// How many round trips of this length make one measurement.
pub fn trips(bytes: usize) -> usize {
    20 + 10_000 / (1 + bytes / 1024)
}

/// Half the nanoseconds of a message there and back.
pub fn one_way(world: &Communicator, sent: &[u8], received: &mut [u8]) -> Result<f64> {
    let rank = world.rank();
    let round_trip = || {
        if rank == 0 {
            world.send(sent, 1, 0)?;
        }
        world.receive(&mut *received, 1 - rank, 0)?;
        if rank == 1 { world.send(sent, 0, 0) } else { Ok(()) }
    };
    Ok(nanoseconds(trips(sent.len()), round_trip)? / 2.0)
}
