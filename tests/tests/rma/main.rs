//! One-sided communication between real processes, with and without single copy.

mod c;
mod fixture;
mod locks;
mod memory;
mod model;
mod passive;
mod served;

use transom_comm::Communicator;
use transom_launch::Ranks;

const SINGLE_COPY: [&str; 2] = ["1", "0"];

fn run(ranks: Ranks, body: impl FnOnce(&Communicator)) {
    ranks.run(|| {
        transom_comm::init().unwrap();
        body(&transom_comm::world());
        transom_comm::finalize().unwrap();
    });
}

fn on_both_routes(count: usize, body: impl Fn(&Communicator)) {
    for single_copy in SINGLE_COPY {
        run(Ranks::new(count).env("TRANSOM_SINGLE_COPY", single_copy), &body);
    }
}
