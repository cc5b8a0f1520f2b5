//! Many ranks, and many communicators.

use std::fs;
use std::os::unix::fs::MetadataExt;

use transom_comm::Blocks;

use crate::trial::Words;
use crate::{busy, on_ranks};

/// The memory that the job's one shared file holds.
fn shared_bytes() -> u64 {
    let is_job = |path: &_| {
        fs::read_link(path).is_ok_and(|target| target.to_string_lossy().contains("memfd:transom"))
    };
    let mut descriptors = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
    fs::metadata(descriptors.find(is_job).unwrap()).unwrap().blocks() * 512
}

fn private_bytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() << 10
}

fn mappings() -> usize {
    fs::read_to_string("/proc/self/maps").unwrap().lines().count()
}

#[test]
fn all_to_all_among_256_ranks_stays_within_two_mebibytes_each() {
    on_ranks(&[256], |world| {
        let me = world.rank();
        for count in [1, 1024] {
            let row = |label: &dyn Fn(usize) -> usize| {
                Vec::from_iter((0..256 * count).map(|index| label(index / count) as u64))
            };
            let words = Words::new(&row(&|to| 256 * me + to), 1);
            world.all_to_all(None, Blocks::Even(words.buffer())).unwrap().run().unwrap();
            assert!(words.values() == row(&|from| 256 * from + me));
        }
        assert_eq!(busy(world).all_gather_value(me).unwrap(), Vec::from_iter(0..256));
        assert!(shared_bytes() <= 256 * (2 << 20), "{} bytes", shared_bytes());
    });
}

#[test]
fn freed_communicators_leave_nothing_behind() {
    on_ranks(&[2], |world| {
        let churn = |count: usize| {
            for index in 0..count {
                let comm = if index % 100 == 0 {
                    busy(world)
                } else {
                    world.split(Some(0), 0).unwrap().unwrap()
                };
                comm.synchronize().unwrap();
            }
            world.synchronize().unwrap();
            (private_bytes(), shared_bytes(), mappings())
        };
        let (before, after) = (churn(1000), churn(100_000));
        assert!(
            after.0 < before.0 + 200_000 && after.1 < before.1 + 200_000,
            "{before:?} to {after:?}"
        );
        assert_eq!(after.2, before.2);
    });
}

#[test]
fn communicators_beyond_the_limit_on_boards_use_messages() {
    on_ranks(&[2], |world| {
        let before = mappings();
        let comms = Vec::from_iter((0..1500).map(|_| busy(world)));
        assert!(mappings() < before + 1100);
        assert!(comms.iter().all(|comm| comm.all_gather_value(world.rank()).unwrap() == [0, 1]));
    });
}

#[test]
fn a_pending_task_is_polled_only_when_its_messages_have_moved() {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    static POLLS: AtomicUsize = AtomicUsize::new(0);
    crate::on_ranks(&[2], |world| {
        let (channel, peer) = (world.exchange(0), 1 - world.rank());
        let mut receive = Box::pin(channel.receive(&transom_datatype::Buffer::empty(), peer));
        let task = transom_comm::spawn(std::future::poll_fn(move |context| {
            POLLS.fetch_add(1, Relaxed);
            receive.as_mut().poll(context)
        }));
        (0..1000).for_each(|_| transom_comm::progress());
        world.synchronize().unwrap();
        channel.send_copy(&[], peer, 0);
        task.wait().unwrap();
        assert!(POLLS.load(Relaxed) < 10);
    });
}
