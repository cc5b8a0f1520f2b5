//! Shared file systems, as `tests/c/io_file_systems.c` models them.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use transom_array::checkpoint::Checkpoints;
use transom_comm::{Communicator, ErrorClass, solo};
use transom_datatype::Order;
use transom_io::Direction::{Read, Write};
use transom_io::Position::At;
use transom_io::{File, Mode};
use transom_tests::{Abi, CProgram, across_hosts, across_hosts_with};

use crate::support::*;

/// Runs the calling test on three hosts that have `model` as their file system.
fn on(model: &str, body: impl FnOnce(&Communicator, &Path)) {
    let mut library = None;
    let variables = |folder: &Path| {
        let [files, state] = ["files", "state"].map(|name| folder.join(name));
        [&files, &state].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        let flags = ["-shared", "-fPIC", "-U_FORTIFY_SOURCE"];
        let library = library.insert(CProgram::build_with("io_file_systems", Abi::Standard, flags));
        let paths =
            [("LD_PRELOAD", library.path()), ("MODEL_FOLDER", files), ("MODEL_STATE", state)];
        // The model cannot see a ring.
        let words = [("MODEL", model), ("TRANSOM_IO", "sync")];
        let paths = paths.iter().map(|(name, path)| format!("{name}={}", path.display()));
        paths.chain(words.iter().map(|(name, word)| format!("{name}={word}"))).collect()
    };
    across_hosts_with(6, variables, |world, folder| {
        let host = world.hosts().unwrap().of_rank(world.rank());
        // SAFETY: no other thread uses the environment now.
        unsafe { env::set_var("MODEL_HOST", host.to_string()) };
        body(world, &folder.join("files"));
    });
}

fn state() -> PathBuf {
    env::var_os("MODEL_STATE").unwrap().into()
}

/// What the writes since the last look have cost the servers.
#[derive(Debug)]
struct Traffic {
    requests: usize,
    lock_transfers: usize,
    hosts: usize,
}

/// Collective. A request needs the lock of each stripe that it touches. With `targets`, as on
/// Lustre, the server widens that to all that the file has on the stripe's target.
fn traffic(world: &Communicator, unit: usize, targets: Option<usize>) -> Traffic {
    world.synchronize().unwrap();
    let log = fs::read_to_string(state().join("requests")).unwrap();
    let (mut requests, mut lock_transfers) = (0, 0);
    let (mut holders, mut hosts) = (HashMap::new(), BTreeSet::new());
    for line in log.lines() {
        let numbers = Vec::from_iter(line.split(' ').map(|it| it.parse::<usize>().unwrap()));
        let [host, offset, len] = numbers[..] else { panic!("{line}") };
        for stripe in offset / unit..(offset + len).div_ceil(unit) {
            let last = holders.insert(targets.map_or(stripe, |count| stripe % count), host);
            lock_transfers += usize::from(last.is_some_and(|last| last != host));
            requests += 1;
        }
        hosts.insert(host);
    }
    world.synchronize().unwrap();
    if world.rank() == 0 {
        fs::remove_file(state().join("requests")).unwrap();
    }
    world.synchronize().unwrap();
    Traffic { requests, lock_transfers, hosts: hosts.len() }
}

const SHAPE: [usize; 3] = [90, 120, 1200];
const HEADER: usize = 128;
const BYTES: usize = HEADER + SHAPE[0] * SHAPE[1] * SHAPE[2];

/// Writes an array collectively, cut on this grid, and checks the servers' copy.
fn write_blocks(world: &Communicator, file: &File, grid: [usize; 3]) {
    let rank = world.rank();
    let place = [rank / grid[2] / grid[1], rank / grid[2] % grid[1], rank % grid[2]];
    let lens = [0, 1, 2].map(|axis| SHAPE[axis] / grid[axis]);
    let corner = [0, 1, 2].map(|axis| place[axis] * lens[axis]);
    set_view(file, HEADER, BYTE.subarray(&SHAPE, &lens, &corner, Order::C).unwrap());
    let along = |axis: usize| corner[axis]..corner[axis] + lens[axis];
    let rows = along(0).flat_map(|x| along(1).map(move |y| HEADER + (x * SHAPE[1] + y) * SHAPE[2]));
    let mut data = Vec::from_iter(rows.flat_map(|row| along(2).map(move |z| pattern(row + z, 0))));
    transfer(file, together(Write, At(0)), &mut data).unwrap();
    if rank == 0 {
        let expected = Vec::from_iter((HEADER..BYTES).map(|offset| pattern(offset, 0)));
        assert_same_bytes(&fs::read(file.name()).unwrap()[HEADER..], &expected, "file");
    }
}

/// No lock moves, and each stripe is one request. Without aggregators, the model finds neither.
fn check_owners(world: &Communicator, file: &File, unit: usize, targets: Option<usize>) {
    for grid in [[1, 2, 3], [3, 2, 1], [6, 1, 1]] {
        write_blocks(world, file, grid);
        let found = traffic(world, unit, targets);
        let hosts = targets.map_or(3, |count| count.min(3));
        let expected = (0, BYTES.div_ceil(unit), hosts);
        assert_eq!((found.lock_transfers, found.requests, found.hosts), expected, "{grid:?}");
    }
    file.set_info(&[("romio_cb_write", "disable")].into_iter().collect()).unwrap();
    write_blocks(world, file, [1, 6, 1]);
    let found = traffic(world, unit, targets);
    assert!(found.lock_transfers > 0 && found.requests > 2 * BYTES / unit, "{found:?}");
    file.close().unwrap();
}

fn reported<const N: usize>(file: &File, keys: [&str; N]) -> [String; N] {
    keys.map(|key| file.info().get(key).unwrap_or_default().to_owned())
}

#[test]
fn on_lustre_each_target_hears_from_one_host() {
    on("lustre", |world, folder| {
        for (count, unit) in [(1, 1 << 20), (4, 1 << 20), (7, 192 << 10)] {
            let hints =
                [("striping_factor", &*count.to_string()), ("striping_unit", &*unit.to_string())];
            let file = open(world, &folder.join(count.to_string()), CREATE, &hints);
            check_owners(world, &file, unit, Some(count));
        }
        let askers = fs::read_dir(state()).unwrap().flatten();
        let askers = askers.filter(|it| it.file_name().to_string_lossy().starts_with("asked"));
        assert_eq!(askers.count(), 1);
    });
}

#[test]
fn on_gpfs_each_block_has_one_owner() {
    on("gpfs", |world, folder| {
        check_owners(world, &open(world, &folder.join("file"), CREATE, &[]), 256 << 10, None);
    });
}

#[test]
fn on_beegfs_each_chunk_has_one_owner() {
    on("beegfs", |world, folder| {
        let file = open(world, &folder.join("file"), CREATE, &[]);
        assert_eq!(reported(&file, ["file_system", "striping_unit"]), ["beegfs", "131072"]);
        check_owners(world, &file, 128 << 10, None);
    });
}

#[test]
fn hints_lay_out_a_new_lustre_file_and_an_old_one_reports_its_own() {
    on("lustre", |world, folder| {
        let layout = |name: &str, hints: &[(&str, &str)]| {
            let file = open(world, &folder.join(name), CREATE, hints);
            transfer(&file, together(Write, At(world.rank() as u64)), &mut [1]).unwrap();
            file.close().unwrap();
            reported(&file, ["striping_factor", "striping_unit", "start_iodevice", "cb_nodes"])
        };
        let hints =
            [("striping_factor", "3"), ("striping_unit", "100000"), ("start_iodevice", "0")];
        assert_eq!(layout("new", &hints), ["3", "131072", "0", "3"]);
        let older = [("romio_lustre_start_iodevice", "7"), ("romio_lustre_striping_factor", "2")];
        assert_eq!(layout("older", &older), ["2", "1048576", "7", "2"]);
        assert_eq!(layout("new", &older), ["3", "131072", "0", "3"]);
        assert_eq!(layout("all", &[("striping_factor", "-1")])[..3], ["8", "1048576", "5"]);
        assert_eq!(layout("default", &[]), ["1", "1048576", "5", "1"]);
        assert_eq!(layout("refused", &[("start_iodevice", "99")]), ["1", "1048576", "5", "1"]);
    });
}

#[test]
fn checkpoints_need_no_flock() {
    on("lustre", |world, folder| {
        let first = Checkpoints::open(world, folder).unwrap();
        let second = Checkpoints::open(world, folder);
        assert_eq!(second.err().map(|error| error.class()), Some(ErrorClass::FileInUse));
        drop(first);
        Checkpoints::open(world, folder).unwrap();
    });
}

/// Every rank has read the file, and then writes its own bytes of the same pages and past the end.
fn write_beside_each_other(world: &Communicator, folder: &Path) {
    let (rank, path) = (world.rank(), folder.join("file"));
    let watcher = || open(&solo(), &path, Mode::READ_ONLY, &[]);
    for name in 0..10 {
        // The hosts race to create it.
        world.synchronize().unwrap();
        open(&solo(), &folder.join(name.to_string()), CREATE, &[]).close().unwrap();
    }
    let mut len = 0;
    for (users, is_collective) in [(world.clone(), false), (world.clone(), true), (solo(), false)] {
        let (file, watcher) = (open(&users, &path, CREATE, &[]), watcher());
        for round in 0..3 {
            let mut back = vec![0; 1 << 16];
            for file in [&file, &watcher] {
                set_view(file, 0, BYTE);
                transfer(file, alone(Read, At(0)), &mut back).unwrap();
            }
            world.synchronize().unwrap();
            len += 6 * 700;
            let offset = |at: usize| at / 100 * 600 + rank * 100 + at % 100;
            let mut data = Vec::from_iter((0..len / 6).map(|at| pattern(offset(at), len + round)));
            interleave(&file, world, 100, 0);
            let access = if is_collective { together } else { alone };
            transfer(&file, access(Write, At(0)), &mut data).unwrap();
            // A rank needs no sync to see its own data, whoever has written it.
            assert_eq!(transfer(&file, alone(Read, At(0)), &mut back[..len / 6]), Ok(len / 6));
            assert_same_bytes(&back[..len / 6], &data, "own");
            file.sync().unwrap();
            world.synchronize().unwrap();
            let expected = Vec::from_iter((0..len).map(|offset| pattern(offset, len + round)));
            for file in [&file, &watcher] {
                file.sync().unwrap();
                set_view(file, 0, BYTE);
                let read = transfer(file, alone(Read, At(0)), &mut back).unwrap();
                assert_same_bytes(&back[..read], &expected, "all");
                assert_eq!(file.size(), Ok(len as u64));
            }
        }
        [file, watcher].iter().for_each(|file| file.close().unwrap());
    }
}

/// `make shared-fs-test` runs this on real mounts.
#[test]
fn neighbours_in_a_page() {
    across_hosts(6, write_beside_each_other);
}

#[test]
fn neighbours_in_a_page_on_beegfs() {
    on("beegfs", write_beside_each_other);
}

#[test]
fn neighbours_in_a_page_on_nfs_where_plain_writes_are_lost() {
    on("nfs", |world, folder| {
        write_beside_each_other(world, folder);
        world.synchronize().unwrap();
        let file = fs::File::options().write(true).open(folder.join("file")).unwrap();
        // The standard library calls `pwrite64`, which the model leaves alone.
        file.write_all_at(&[1; 6], 0).unwrap();
        let file = nix::fcntl::open(
            &folder.join("file"),
            nix::fcntl::OFlag::O_RDWR,
            nix::sys::stat::Mode::empty(),
        )
        .unwrap();
        world.synchronize().unwrap();
        nix::sys::uio::pwrite(&file, &[0], world.rank() as i64).unwrap();
        world.synchronize().unwrap();
        nix::unistd::fdatasync(&file).unwrap();
        world.synchronize().unwrap();
        assert_ne!(fs::read(folder.join("file")).unwrap()[..6], [0; 6]);
    });
}

/// The reads that this thread has asked of the kernel.
fn kernel_reads() -> usize {
    let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
    counts.lines().find_map(|line| line.strip_prefix("syscr: ")).unwrap().parse().unwrap()
}

/// Short reads, each of which must see whatever a barrier or its own rank has put before it.
fn read_in_series(world: &Communicator, folder: &Path) {
    const PIECES: usize = 6000;
    let file = open(world, &folder.join("file"), CREATE, &[]);
    let piece = |index: usize| {
        let mut bytes = [0; 20];
        let len = transfer(&file, alone(Read, At(20 * index as u64)), &mut bytes).unwrap();
        bytes[..len].to_vec()
    };
    let fill =
        |mark: u8| transfer(&file, alone(Write, At(0)), &mut vec![mark; 20 * PIECES]).unwrap();
    for writer in 0..world.size() {
        // The others read meanwhile, and so hold what is being replaced.
        (0..3).for_each(|index| drop(piece(index)));
        if world.rank() == writer {
            fill(writer as u8);
            assert_eq!(piece(3), [writer as u8; 20]);
        }
        world.synchronize().unwrap();
        let before = kernel_reads();
        let in_three_series = (0..PIECES).map(|turn| turn % 3 * PIECES / 3 + turn / 3);
        in_three_series.for_each(|index| assert_eq!(piece(index), [writer as u8; 20]));
        assert!(piece(PIECES).is_empty());
        let is_weak = reported(&file, ["file_system"]) != ["local"];
        assert!(!is_weak || kernel_reads() - before < PIECES / 4);
        world.synchronize().unwrap();
    }
    // Nothing but the file tells of this one.
    match world.rank() {
        0 => drop(fill(9)),
        _ => while piece(0) != [9; 20] {},
    }
    file.set_size(30).unwrap();
    assert_eq!([0, 1, 2].map(|index| piece(index).len()), [20, 10, 0]);
    file.close().unwrap();
}

/// `make shared-fs-test` runs this on real mounts.
#[test]
fn short_reads_are_fresh() {
    across_hosts(6, read_in_series);
}

#[test]
fn short_reads_are_fresh_and_share_trips_on_nfs() {
    on("nfs", read_in_series);
}

#[test]
fn random_views_on_nfs() {
    on("nfs", |world, folder| crate::model::play(world, &folder.join("file"), 15));
}

#[test]
fn random_views_on_lustre() {
    on("lustre", |world, folder| {
        let hints = [("striping_factor", "7"), ("striping_unit", "64K")];
        open(world, &folder.join("file"), CREATE, &hints).close().unwrap();
        crate::model::play(world, &folder.join("file"), 15);
    });
}
