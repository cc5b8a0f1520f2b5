//! The message engine between real processes, on both routes for long messages.

mod absences;
mod protocols;
mod scale;
mod shared_memory;
mod traffic;

use transom_comm::{Communicator, Pattern, Rank, Tag};
use transom_datatype::Buffer;
use transom_launch::Ranks;

fn run(ranks: Ranks, body: impl FnOnce(&Communicator)) {
    ranks.run(|| {
        transom_comm::init().unwrap();
        body(&transom_comm::world());
        transom_comm::finalize().unwrap();
    });
}

fn on_both_routes(count: usize, body: impl Fn(&Communicator)) {
    for single_copy in ["1", "0"] {
        run(Ranks::new(count).env("TRANSOM_SINGLE_COPY", single_copy), &body);
    }
}

/// Runs `body` on two ranks that share no memory.
fn between_hosts(body: impl Fn(&Communicator)) {
    transom_tests::across_hosts(3, |world, _| {
        let color = (world.rank() > 0).then_some(0);
        world.split(color, 0).unwrap().iter().for_each(body);
    });
}

fn buffer(bytes: &mut [u8]) -> Buffer {
    // SAFETY: every test finishes its operations before it drops or reads their bytes.
    unsafe { Buffer::of_bytes(bytes.as_mut_ptr().expose_provenance(), bytes.len()) }
}

fn from(source: Rank, tag: Tag) -> Pattern {
    Pattern { source: Some(source), tag: Some(tag) }
}

fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
