//! Start-up and windows in a job of 100,000 ranks, of whose hosts two exist.
//!
//! The stand-in for a scheduler plays the others. The steps in which all ranks would take part run
//! among those that exist; `comm/src/collective/simulation.rs` runs such steps at full size.

use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::{env, fs, thread};

use transom_comm::{Communicator, Context, Info};
use transom_datatype::{Buffer, Datatype, Primitive};
use transom_rma::{Flavor, LockMode, Segment, Target, Window};

use crate::scheduler::part_of_step;

/// The ranks on each host that exists. `make scale-test` makes them as many as on the others.
const EACH: &str = "TRANSOM_TEST_RANKS_PER_HOST";

/// The bytes of this process's heap, of its host's shared memory, and of its mappings of that.
fn memory() -> [i64; 3] {
    // SAFETY: it takes nothing.
    let heap = unsafe { libc::mallinfo2() };
    let files = fs::read_dir("/proc/self/fd").unwrap().flatten().map(|entry| entry.path());
    let is_memory = |path: &str| path.contains("/memfd:transom");
    let mut shared =
        files.filter(|it| fs::read_link(it).is_ok_and(|to| is_memory(&to.to_string_lossy())));
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let mapped = maps.lines().filter(|line| is_memory(line)).map(|line| {
        let mut ends = line.split(['-', ' ']).map(|end| i64::from_str_radix(end, 16).unwrap());
        -ends.next().unwrap() + ends.next().unwrap()
    });
    let blocks = fs::metadata(shared.next().unwrap()).unwrap().blocks();
    [(heap.uordblks + heap.hblkhd) as i64, 512 * blocks as i64, mapped.sum()]
}

/// Makes a window of the whole job, and puts to one rank of the other host.
fn use_window(present: &Communicator, number: u64) -> Window {
    let (rank, half) = (present.rank(), present.size() / 2);
    let group = transom_comm::world().group().clone();
    let whole = Communicator::new(group, None, Context::named(("scale", number)), None);
    // The parts differ, so each origin has to ask for its target's.
    let part = Segment { address: 0, len: 8 * (rank + 1), unit: 8 };
    // SAFETY: the window allocates its memory.
    let window =
        unsafe { Window::build_on(whole, present, Flavor::Allocate, part, &Info::default()) };
    let (window, other) = (window.unwrap(), (rank + half) % present.size());
    let datatype = &Datatype::of(Primitive::Uint64);
    // SAFETY: `rank` outlives the put.
    let source = unsafe { Buffer::new((&raw const rank).expose_provenance(), 1, datatype.clone()) };
    window.lock(other, LockMode::Exclusive, true).unwrap();
    window
        .put(&source, Target { rank: other, displacement: other as isize, count: 1, datatype })
        .unwrap();
    window.unlock(other).unwrap();
    present.synchronize().unwrap();
    // SAFETY: that is the last word of this rank's part, and its origin has unlocked.
    assert_eq!(unsafe { *((window.local().address + 8 * rank) as *const usize) }, other);
    window
}

fn be_a_rank(each: usize) {
    transom_comm::init().unwrap();
    let started = memory()[0];
    let group = transom_comm::world().group().include(&Vec::from_iter(0..2 * each)).unwrap();
    let present = Communicator::from_group(&group, "present").unwrap().unwrap();
    // The first windows bring the connections, threads and boards that all later ones share.
    let mut windows = Vec::from_iter((0..8).map(|number| use_window(&present, number)));
    let before = memory();
    present.synchronize().unwrap();
    windows.extend((8..16).map(|number| use_window(&present, number)));
    let after = memory();
    present.synchronize().unwrap();
    let [heap, shared, mapped] = [0, 1, 2].map(|at| (after[at] - before[at]) / 8);
    println!("\nfigures {started} {heap} {} {mapped}", shared / each as i64);
    // SAFETY: all ranks have unlocked.
    windows.iter().for_each(|window| unsafe { window.assume_freed() });
    transom_comm::release();
}

#[test]
fn start_up_and_windows_cost_what_the_peers_in_use_cost() {
    let each = env::var(EACH).map_or(3, |text| text.parse().unwrap());
    if env::var_os("PMI_RANK").is_some() {
        return be_a_rank(each);
    }
    let [small, large] = [10, 1000].map(|hosts| {
        let size = 2 * each + (hosts - 2) * 100;
        let mapping = format!("(vector,(0,2,{each}),(2,{},100))", hosts - 2);
        let (ranks, _, mut requests) = part_of_step([2 * each, size], &mapping, |_| {
            let mut rank = Command::new(env::current_exe().unwrap());
            rank.args(thread::current().name()).args(["--exact", "--nocapture"]);
            rank
        });
        let mut most = [0; 4];
        for output in ranks.into_iter().map(|rank| rank.expect_success()) {
            let figures = output.lines().find_map(|line| line.strip_prefix("figures ")).unwrap();
            let figures = figures.split(' ').map(|figure| figure.parse::<i64>().unwrap());
            most.iter_mut().zip(figures).for_each(|(most, figure)| *most = figure.max(*most));
        }
        let (first, others) = (requests.remove(0), requests.into_iter().max().unwrap());
        let [started, heap, shared, mapped] = most;
        println!(
            "{size} ranks: {first} requests of rank 0 and at most {others} of another; {started} bytes \
             of heap after start-up; for a window {heap} of heap, {shared} of shared memory and \
             {mapped} of address space"
        );
        assert!(first <= 2 * hosts + 30 && others <= 30);
        most
    });
    let added_ranks = 99_000;
    // The world's group takes four bytes for each rank, and nothing else grows.
    assert!(large[0] - small[0] <= 5 * added_ranks);
    assert!(large[1] <= small[1] + 4096 && large[2] <= small[2] + 16384);
    assert!(large[3] - small[3] <= 2 * added_ranks * each as i64);
}
