//! The variables that users set: which route the data takes, the report, and the hints file.

use transom_comm::Info;
use transom_io::faults::{self, Fault, SystemCall};
use transom_io::{Direction, File, Position};
use transom_launch::{Binding, Ranks, once};

use crate::support::*;

/// The report of a collective write of 64 KiB from each of two ranks, in pieces of `len` bytes.
fn report(back_end: &str, len: usize, gap: usize, hints: &[(&str, &str)]) -> String {
    let folder = Folder::new();
    let job = Ranks::new(2).env("TRANSOM_IO", back_end).env("TRANSOM_IO_REPORT", "1");
    let captured = job.capture(|| {
        in_job(|world| {
            let file = open(world, &folder.path.join("reported"), CREATE, hints);
            interleave(&file, world, len, gap);
            transfer(&file, together(Direction::Write, Position::At(0)), &mut [1; 65536]).unwrap();
            file.close().unwrap();
        })
    });
    assert!(captured.success(), "{}", captured.stderr);
    captured.stderr
}

#[track_caller]
fn assert_says(text: &str, wanted: &[&str]) {
    assert!(wanted.iter().all(|wanted| text.contains(wanted)), "{wanted:?} not all in:\n{text}");
}

#[test]
fn the_report_tells_the_strategy_and_the_route() {
    let staged = report("sync", 8, 0, &[]);
    assert_says(
        &staged,
        &["reported\", summed over 2", "128.00 KiB in 2 call(s): collective, two-phase"],
    );
    assert_says(&staged, &["16,384 < 64 B", "kernel  1 system call(s)\n", "copying"]);
    assert_eq!(staged.matches("transom: ").count(), 1);
    assert_says(&report("sync", 65536, 0, &[]), &["bypass", "2 < 256 KiB", "2 system call(s)"]);
    assert_says(
        &report("sync", 8, 0, &[("romio_cb_write", "disable")]),
        &["16,384 system call(s)"],
    );
    assert_says(&report("auto", 8, 8, &[]), &["two-phase", "mapped"]);
    if back_ends().any(|back_end| back_end == "uring") {
        assert_says(&report("uring", 65536, 0, &[]), &["kernel  2 on io_uring\n"]);
    }
}

#[test]
fn a_refused_ring_is_an_error_only_if_it_was_asked_for() {
    let folder = Folder::new();
    for back_end in ["auto", "uring"] {
        Ranks::new(2).env("TRANSOM_IO", back_end).run(|| {
            in_job(|world| {
                faults::inject(|call| {
                    (call == SystemCall::RingSetup).then_some(Fault::Fail(libc::EPERM))
                });
                let opened = File::open(world, &folder.path.join("file"), CREATE, &Info::new());
                if back_end == "uring" {
                    return assert_says(
                        &opened.err().unwrap().to_string(),
                        &["TRANSOM_IO", "not permitted"],
                    );
                }
                let (file, mut data) = (opened.unwrap(), interleaved(world, 8, 0, 200_000));
                interleave(&file, world, 8, 0);
                transfer(&file, together(Direction::Write, Position::At(0)), &mut data).unwrap();
                let expected: Vec<u8> = (0..3_200_000).map(|offset| pattern(offset, 0)).collect();
                assert_same_bytes(&std::fs::read(file.name()).unwrap(), &expected, "file");
            })
        });
    }
}

#[test]
fn the_hints_file_gives_defaults_that_the_program_overrides() {
    let folder = Folder::new();
    let hints = folder.path.join("hints");
    once(|| {
        let text = "\u{feff}CB_BUFFER_SIZE = 8M\r\ncb_nodes 1\r\nstriping_unit big\r\n";
        std::fs::write(&hints, text).map(|()| String::new()).unwrap()
    });
    let captured = Ranks::new(2).env("TRANSOM_IO_HINTS", &hints).capture(|| {
        in_job(|world| {
            let mine = [("cb_nodes", ["2", "1"][world.rank()]), ("nobody_knows", "this")];
            let info = open(world, &folder.path.join("file"), CREATE, &mine).info();
            let found = ["cb_buffer_size", "cb_nodes", "nobody_knows"].map(|key| info.get(key));
            assert_eq!(found, [Some("8388608"), Some("2"), None]);
        })
    });
    assert!(captured.success(), "{}", captured.stderr);
    assert_eq!(captured.stderr.matches("line 3 is ignored: striping_unit takes a size").count(), 1);
}

#[test]
fn binding_leaves_the_number_of_aggregators_alone() {
    let folder = Folder::new();
    let reported = [Binding::None, Binding::Core].map(|binding| {
        let captured = Ranks::new(2).bind(binding).capture(|| {
            in_job(|world| {
                let info = open(world, &folder.path.join("file"), CREATE, &[]).info();
                assert_eq!(info.get("romio_visibility_immediate"), Some("true"));
                eprintln!("{:?}", info.get("cb_nodes"));
            })
        });
        assert!(captured.success(), "{}", captured.stderr);
        captured.stderr
    });
    assert_eq!(reported[0], reported[1]);
}
