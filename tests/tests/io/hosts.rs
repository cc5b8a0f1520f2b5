//! Two-phase access where ranks are on several hosts.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use transom_io::Direction::{Read, Write};
use transom_io::Position::At;
use transom_io::faults::{self, SystemCall};
use transom_tests::across_hosts;

use crate::support::*;

#[test]
fn hints_choose_the_ranks_that_write() {
    across_hosts(5, |world, folder| {
        for (hint, writers) in [
            (("cb_nodes", "1"), [1, 0, 0, 0, 0]),
            (("cb_nodes", "4"), [1, 1, 1, 0, 1]),
            (("cb_config_list", "*:1"), [1, 0, 1, 0, 1]),
            (("cb_config_list", "*:*"), [1, 1, 1, 1, 1]),
        ] {
            let hints = [hint, ("cb_block_size", "64K"), ("direct_write", "true")];
            let file = open(world, &folder.join("file"), CREATE, &hints);
            let count = writers.iter().sum::<u8>().to_string();
            let found = ["cb_nodes", "romio_visibility_immediate"]
                .map(|key| file.info().get(key).map(String::from));
            assert_eq!(found, [Some(count), Some("false".into())]);

            interleave(&file, world, 20, 0);
            let has_written = Arc::new(AtomicBool::new(false));
            let seen = has_written.clone();
            faults::inject(move |call| {
                seen.fetch_or(call == SystemCall::Write, Relaxed);
                None
            });
            file.set_size(0).unwrap();
            transfer(&file, together(Write, At(0)), &mut interleaved(world, 20, 0, 9000)).unwrap();
            assert_eq!(
                world.all_gather_value(u8::from(has_written.load(Relaxed))).unwrap(),
                writers
            );
            let expected = Vec::from_iter((0..900_000).map(|offset| pattern(offset, 0)));
            assert_same_bytes(&std::fs::read(file.name()).unwrap(), &expected, "file");
            file.close().unwrap();
        }
    });
}

/// A host then has more than a block's worth of each block, and so have the hosts together.
#[test]
fn ranks_may_all_access_the_same_bytes() {
    across_hosts(6, |world, folder| {
        let hints = [("romio_no_indep_rw", "true"), ("cb_block_size", "8K"), ("cb_nodes", "3")];
        let file = open(world, &folder.join("file"), CREATE, &hints);
        set_view(&file, 0, BYTE.contiguous(9).unwrap().resized(0, 10).unwrap());
        let mut data = Vec::from_iter((0..90_000).map(|at| pattern(at + at / 9, 0)));
        transfer(&file, together(Write, At(0)), &mut data).unwrap();
        let byte = |offset| if offset % 10 < 9 { pattern(offset, 0) } else { 0 };
        let expected = Vec::from_iter((0..99_999).map(byte));
        assert_same_bytes(&std::fs::read(file.name()).unwrap(), &expected, "file");
        let mut back = vec![0; 120_000];
        assert_eq!(transfer(&file, together(Read, At(0)), &mut back).unwrap(), data.len());
        data.resize(back.len(), 0);
        assert_same_bytes(&back, &data, "read");
        file.close().unwrap();
    });
}
