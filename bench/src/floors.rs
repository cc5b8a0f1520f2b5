//! What the machine does with no MPI in the way. Each call is collective, and rank 0's figure counts.

use std::convert::Infallible;
use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};

use transom_comm::{host, world};

use crate::Result;
use crate::measure::{megabytes_per_second, nanoseconds};

/// Far enough apart that no prefetcher couples the two flags.
const FLAG_STRIDE: usize = 128;

/// The nanoseconds that a store on one core takes to be seen on another. Needs two ranks.
pub fn cache_line_hop() -> Result<f64> {
    let (world, rank) = (world(), world().rank());
    let own = host().allocate(2 * FLAG_STRIDE)?;
    let memory = host().map(world.broadcast_value(own.id(), 0)?)?;
    world.synchronize()?;
    let flag = |rank: usize| &memory.atomics::<AtomicU64>(rank % 2 * FLAG_STRIDE, 1)[0];
    let (mine, theirs, mut trip) = (flag(rank), flag(rank + 1), 0);
    // On a single core a spinning rank would hold up the other for a whole time slice.
    let shares_core = transom_transport::usable_cores() < 2 && host().is_oversubscribed();
    let round_trip = || {
        trip += 1;
        if rank == 0 {
            theirs.store(trip, Release);
        }
        while mine.load(Acquire) != trip {
            if shares_core {
                std::thread::yield_now();
            }
        }
        if rank == 1 {
            theirs.store(trip, Release);
        }
    };
    Ok(time_on(2, 20_000, round_trip)? / 2.0)
}

/// The nanoseconds of an atomic addition that nobody contends.
pub fn atomic_add() -> Result<f64> {
    let word = AtomicU64::new(0);
    let word = black_box(&word);
    time_on(1, 1_000_000, || _ = word.fetch_add(1, SeqCst))
}

/// The megabytes per second of a copy of 4 MiB.
pub fn memcpy_4mib() -> Result<f64> {
    const BYTES: usize = 4 << 20;
    let (source, mut destination) = (vec![1u8; BYTES], vec![2u8; BYTES]);
    Ok(megabytes_per_second(
        BYTES,
        time_on(1, 40, || black_box(&mut destination).copy_from_slice(&source))?,
    ))
}

/// Times `work` on the first `ranks` ranks while the others wait.
fn time_on(ranks: usize, calls: usize, mut work: impl FnMut()) -> Result<f64> {
    let work = || {
        work();
        Ok::<(), Infallible>(())
    };
    let time = if world().rank() < ranks { nanoseconds(calls, work)? } else { 1.0 };
    world().synchronize()?;
    Ok(time)
}
