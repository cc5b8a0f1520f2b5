//! What windows, attachments and `Alloc_mem` hold on to.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use fastrand::Rng;
use transom_comm::{ErrorClass, Info};
use transom_datatype::Builtin;
use transom_launch::Ranks;
use transom_rma::{Target, Window, allocate_memory, free_memory};

use crate::fixture::{CELL, Cells, KINDS, buffer};
use crate::run;

#[derive(Debug)]
struct Usage {
    descriptors: usize,
    threads: usize,
    mappings: usize,
    resident_pages: usize,
    /// Of the whole job.
    shared_bytes: u64,
}

fn usage() -> Usage {
    let descriptors: Vec<_> =
        fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path()).collect();
    let is_memfd = |path: &&std::path::PathBuf| {
        fs::read_link(path).is_ok_and(|to| to.to_string_lossy().contains("memfd:"))
    };
    let read = |name| fs::read_to_string(format!("/proc/self/{name}")).unwrap();
    Usage {
        descriptors: descriptors.len(),
        threads: fs::read_dir("/proc/self/task").unwrap().count(),
        mappings: read("maps").lines().count(),
        resident_pages: read("statm").split(' ').nth(1).unwrap().parse().unwrap(),
        shared_bytes: fs::metadata(descriptors.iter().find(is_memfd).unwrap()).unwrap().blocks()
            * 512,
    }
}

#[test]
fn thousands_of_windows_leave_nothing_behind() {
    run(Ranks::new(2).env("TRANSOM_SINGLE_COPY", "0"), |world| {
        let cycles = |count| {
            for kind in KINDS.into_iter().cycle().take(count) {
                let cells = Cells::new(world, kind, 2048);
                cells.fence(true).unwrap();
                cells
                    .accumulate(&buffer(&mut [1]), cells.cell(1 - world.rank(), 2047), Builtin::Sum)
                    .unwrap();
                cells.fence(false).unwrap();
                assert_eq!(cells.peek(2047), 1);
                cells.free();
            }
            world.synchronize().unwrap();
            let usage = usage();
            world.synchronize().unwrap();
            usage
        };
        let (before, after) = (cycles(140), cycles(2800));
        let report = format!("{before:?} became {after:?}");
        assert_eq!(before.descriptors, after.descriptors, "{report}");
        // The kernel lists a thread for a moment after it has been joined.
        assert!(
            after.threads <= before.threads + 1 && after.mappings <= before.mappings + 4,
            "{report}"
        );
        assert!(after.resident_pages < before.resident_pages + 256, "{report}");
        assert!(after.shared_bytes < before.shared_bytes + (1 << 20), "{report}");
    });
}

#[test]
fn allocated_blocks_are_aligned_disjoint_and_given_back() {
    run(Ranks::new(1), |_| {
        let (mut rng, mut live) = (Rng::with_seed(4), BTreeMap::new());
        let before = usage();
        for _ in 0..5000 {
            if rng.u8(..5) < 2 && !live.is_empty() {
                let address = *live.keys().nth(rng.usize(..live.len())).unwrap();
                live.remove(&address);
                free_memory(address).unwrap();
                assert_eq!(free_memory(address).unwrap_err().class(), ErrorClass::Base);
                continue;
            }
            let (bits, alignment) = (rng.u32(..20), 1usize << rng.u32(..18));
            let len = rng.usize(..1 << bits);
            let mut info = Info::default();
            info.set("mpi_minimum_memory_alignment", alignment.to_string());
            let address = allocate_memory(len, &info).unwrap();
            assert!(address.is_multiple_of(alignment.max(16)));
            assert!(
                live.range(..address + len.max(1))
                    .next_back()
                    .is_none_or(|(_, &end)| end <= address)
            );
            // SAFETY: the block has `len` bytes.
            unsafe { (address as *mut u8).write_bytes(1, len) };
            live.insert(address, address + len.max(1));
        }
        live.into_keys().for_each(|address| free_memory(address).unwrap());
        assert!(usage().shared_bytes < before.shared_bytes + (3 << 20));
        assert_eq!(
            allocate_memory(1 << 60, &Info::default()).unwrap_err().class(),
            ErrorClass::NoMem
        );
    });
}

#[test]
fn a_dynamic_window_tracks_a_hundred_thousand_regions() {
    const REGIONS: usize = 100_000;
    run(Ranks::new(2), |world| {
        let window = Window::dynamic(world, &Info::default()).unwrap();
        let mut memory = vec![0u32; 2 * REGIONS];
        let bases = world.all_gather_value(memory.as_mut_ptr().expose_provenance()).unwrap();
        let (mine, peer) = (bases[world.rank()], 1 - world.rank());
        let (mut rng, mut attached, mut added) =
            (Rng::with_seed(7), vec![true; REGIONS], vec![0; 2 * REGIONS]);
        // SAFETY: `memory` outlives the window.
        let attach = |region: usize| unsafe { window.attach(mine + 8 * region, 4) };
        (0..REGIONS / 2)
            .chain((REGIONS / 2..REGIONS).rev())
            .for_each(|region| attach(region).unwrap());
        window.lock_all(true).unwrap();
        for _ in 0..10 {
            let changed: Vec<usize> = (0..30).map(|_| rng.usize(..REGIONS)).collect();
            for &region in &changed {
                if attached[region] {
                    assert_eq!(attach(region).unwrap_err().class(), ErrorClass::RmaAttach);
                    window.detach(mine + 8 * region).unwrap();
                } else {
                    attach(region).unwrap();
                }
                attached[region] ^= true;
            }
            world.synchronize().unwrap();
            for cell in (0..200)
                .map(|_| rng.usize(..2 * REGIONS))
                .chain(changed.iter().map(|region| 2 * region))
            {
                let target = Target {
                    rank: peer,
                    displacement: (bases[peer] + 4 * cell) as isize,
                    count: 1,
                    datatype: &CELL,
                };
                let outcome = window
                    .accumulate(&buffer(&mut [1]), target, Builtin::Sum)
                    .map_err(|error| error.class());
                let allowed = cell % 2 == 0 && attached[cell / 2];
                assert_eq!(outcome, if allowed { Ok(()) } else { Err(ErrorClass::RmaRange) });
                added[cell] += u32::from(allowed);
            }
            window.flush(peer).unwrap();
            world.synchronize().unwrap();
        }
        window.unlock_all().and_then(|()| window.free()).unwrap();
        assert!(memory == added);
    });
}
