//! Collectives, communicator constructors and topologies between real processes.

mod c_programs;
mod constructors;
mod mismatches;
mod movement;
mod reductions;
mod scale;
mod topologies;
mod trial;

use transom_comm::Communicator;
use transom_launch::Ranks;

fn run(ranks: Ranks, body: impl FnOnce(&Communicator)) {
    ranks.run(|| {
        transom_comm::init().unwrap();
        body(&transom_comm::world());
        transom_comm::finalize().unwrap();
    });
}

fn on_ranks(counts: &[usize], body: impl Fn(&Communicator)) {
    for &count in counts {
        run(Ranks::new(count), &body);
    }
}

/// A duplicate whose blocking collectives meet in shared memory.
fn busy(comm: &Communicator) -> Communicator {
    let busy = comm.duplicate().unwrap();
    for _ in 0..20 {
        busy.synchronize().unwrap();
    }
    busy
}

/// An intercommunicator between the ranks below `cut` and the rest.
fn bisect(world: &Communicator, cut: usize) -> Communicator {
    let is_low = world.rank() < cut;
    let side = world.split(Some(is_low.into()), 0).unwrap().unwrap();
    let remote_leader = if is_low { cut } else { 0 };
    side.connect(0, || Ok(transom_comm::Bridge { comm: world.clone(), remote_leader, tag: 7 }))
        .unwrap()
}
