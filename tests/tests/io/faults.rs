//! Failures of the system: each is retried, or reaches every rank with its class and the path.

use std::collections::HashSet;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use transom_comm::{Communicator, ErrorClass, Info, Result};
use transom_datatype::{Datatype, Primitive};
use transom_io::Direction::{Read, Write};
use transom_io::faults::{self, Fault, SystemCall};
use transom_io::{File, Mode, Position};
use transom_launch::once;
use transom_tests::across_hosts;

use crate::support::*;

/// Piece length, gap, pieces and hints: staged, bypassed, with holes, and direct.
type Case = (usize, usize, usize, &'static [(&'static str, &'static str)]);
const CASES: [Case; 4] = [
    (100, 0, 100, &[("cb_buffer_size", "16384"), ("cb_nodes", "2")]),
    (3000, 0, 2, &[("collective_buffering", "false"), ("ind_rd_buffer_size", "4000")]),
    (4, 4, 70, &[("cb_nodes", "1")]),
    (1000, 0, 7, &[("direct_write", "true"), ("direct_read", "true"), ("cb_buffer_size", "32K")]),
];

/// The whole life of a file. Checks the data wherever success is reported.
fn life(world: &Communicator, path: &Path, (len, gap, pieces, hints): Case) -> Result<()> {
    let mode = CREATE | Mode::DELETE_ON_CLOSE;
    let file = File::open(world, path, mode, &hints.iter().copied().collect())?;
    let mut data = interleaved(world, len, gap, pieces);
    let mut steps = || {
        file.set_size(0)?;
        file.preallocate(100)?;
        interleave(&file, world, len, gap);
        assert_eq!(transfer(&file, together(Write, Position::At(0)), &mut data)?, data.len());
        let (period, found) = (world.size() * len + gap, std::fs::read(path).unwrap());
        let byte = |offset| if offset % period < period - gap { pattern(offset, 0) } else { 0 };
        assert_same_bytes(&found, &Vec::from_iter((0..pieces * period - gap).map(byte)), "file");
        file.sync()?;
        let mut back = vec![0; data.len()];
        assert_eq!(transfer(&file, together(Read, Position::At(0)), &mut back)?, data.len());
        assert_same_bytes(&back, &data, "read");
        Ok(())
    };
    steps().and(file.close())
}

/// Runs `life` with `fault` at call number `index` of one kind, and returns the call that was hit.
/// Kinds are counted apart, since timing decides how they interleave.
fn strike(
    (kind, index): (SystemCall, usize),
    fault: Option<Fault>,
    life: impl FnOnce() -> Result<()>,
) -> (Option<SystemCall>, Result<()>) {
    let hit = Arc::new(Mutex::new(None));
    let (seen, mut calls) = (hit.clone(), 0..);
    faults::inject(move |call| {
        let fault = fault.filter(|_| call == kind && calls.next() == Some(index));
        fault.inspect(|_| *seen.lock().unwrap() = Some(call))
    });
    let outcome = life();
    faults::clear();
    (*hit.lock().unwrap(), outcome)
}

#[test]
fn a_failure_at_any_system_call_is_retried_or_reaches_every_rank() {
    on_every_back_end(2, fail_each_call);
}

#[test]
fn a_failure_at_any_system_call_across_hosts() {
    across_hosts(3, |world, folder| fail_each_call(world, &folder.join("file")));
}

/// On the first rank and on the last.
fn fail_each_call(world: &Communicator, path: &Path) {
    const FAULTS: [(Fault, Option<ErrorClass>); 5] = [
        (Fault::Fail(libc::EIO), Some(ErrorClass::Io)),
        (Fault::Fail(libc::ENOSPC), Some(ErrorClass::NoSpace)),
        (Fault::Fail(libc::EDQUOT), Some(ErrorClass::Quota)),
        (Fault::Fail(libc::EINTR), None),
        (Fault::Short(3), None),
    ];
    let last = world.size() - 1;
    let mut struck = HashSet::new();
    use SystemCall::*;
    let kinds = [
        Open, Stat, Read, Write, Map, Store, Truncate, Allocate, Reserve, Sync, Close, Unlink,
        RingSetup, RingEnter,
    ];
    let jobs = CASES.into_iter().flat_map(|case| [(case, 0), (case, last)]);
    for (number, ((case, victim), kind)) in
        jobs.flat_map(|job| kinds.map(|kind| (job, kind))).enumerate()
    {
        for index in 0.. {
            // Each call gets one lasting and one passing fault.
            let mut was_reached = false;
            for (fault, class) in [FAULTS[(number + index) % 3], FAULTS[3 + (number + index) % 2]] {
                let mine = Some(fault).filter(|_| world.rank() == victim);
                let (hit, outcome) = strike((kind, index), mine, || life(world, path, case));
                let found = outcome.as_ref().err().map(|error| error.class());
                let classes = world.all_gather_value(found.map_or(0, |it| it as u32)).unwrap();
                assert!(
                    classes.iter().all(|&it| it == classes[0]),
                    "{hit:?} with {fault:?}: {outcome:?}"
                );
                if world.rank() == victim {
                    check_verdict(hit, class, &outcome, path);
                }
                struck.extend(hit);
                was_reached |= world.broadcast_value(u8::from(hit.is_some()), victim).unwrap() != 0;
            }
            if !was_reached {
                break;
            }
        }
    }
    let mut expected = vec![Open, Stat, Read, Write, Sync, Close];
    if world.rank() == 0 {
        expected.extend([Truncate, Allocate, Unlink]);
        expected.extend(match std::env::var("TRANSOM_IO").as_deref().unwrap_or("auto") {
            "uring" => Some(RingEnter),
            "auto" => Some(Store),
            _ => None,
        });
    }
    expected.retain(|call| !struck.contains(call) && [0, last].contains(&world.rank()));
    assert_eq!(expected, [], "never struck");
}

fn check_verdict(
    hit: Option<SystemCall>,
    class: Option<ErrorClass>,
    outcome: &Result<()>,
    path: &Path,
) {
    use SystemCall::*;
    let is_fatal = matches!(hit, Some(Read | Write | Truncate | Allocate | Sync | Close | Unlink));
    match outcome {
        Ok(()) => assert!(!is_fatal || class.is_none(), "the failure of {hit:?} was swallowed"),
        // Only a ring that was asked for by name is missed.
        Err(error) if hit == Some(RingSetup) => assert!(error.to_string().contains("TRANSOM_IO")),
        Err(error) => {
            assert!(is_fatal || matches!(hit, Some(Open | Stat)), "{hit:?}: {error}");
            assert_eq!(Some(error.class()), class, "{hit:?}: {error}");
            assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
        }
    }
}

#[test]
fn transfers_that_are_always_short_or_interrupted_complete() {
    on_every_back_end(3, shorten_and_interrupt);
}

#[test]
fn short_and_interrupted_transfers_across_hosts() {
    across_hosts(5, |world, folder| shorten_and_interrupt(world, &folder.join("file")));
}

fn shorten_and_interrupt(world: &Communicator, path: &Path) {
    let mut random = fastrand::Rng::with_seed(world.rank() as u64);
    faults::inject(move |call| match random.usize(..4) {
        0 => Some(Fault::Fail(libc::EINTR)),
        1 if matches!(call, SystemCall::Read | SystemCall::Write) => {
            Some(Fault::Fail(libc::EAGAIN))
        }
        _ => Some(Fault::Short(random.usize(1..700))),
    });
    CASES.into_iter().for_each(|case| life(world, path, case).unwrap());
}

#[test]
fn real_signals_do_not_disturb_a_transfer() {
    extern "C" fn ignore(_: i32) {}
    on_every_back_end(2, |world, path| {
        // SAFETY: the handler does nothing. Without `SA_RESTART`, calls fail with `EINTR`.
        let thread = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = ignore as *const () as usize;
            libc::sigaction(libc::SIGUSR1, &action, std::ptr::null_mut());
            libc::pthread_self()
        };
        let (stop, stopped) = std::sync::mpsc::channel::<()>();
        let pest = std::thread::spawn(move || {
            let pause = std::time::Duration::from_micros(100);
            while stopped.recv_timeout(pause).is_err() {
                // SAFETY: the thread joins this one before it ends.
                unsafe { libc::pthread_kill(thread, libc::SIGUSR1) };
            }
        });
        life(world, path, (1000, 0, 3000, &[])).unwrap();
        life(world, path, (1000, 0, 3000, CASES[3].3)).unwrap();
        stop.send(()).unwrap();
        pest.join().unwrap();
    });
}

#[test]
fn a_failed_sync_is_never_followed_by_success() {
    on_every_back_end(2, |world, path| {
        let file = open(world, path, CREATE, &[]);
        transfer(&file, together(Write, Position::Shared), &mut [7; 10]).unwrap();
        let fault = Some(Fault::Fail(libc::EIO)).filter(|_| world.rank() == 1);
        let (_, first) = strike((SystemCall::Sync, 0), fault, || file.sync());
        for outcome in [first, file.sync(), file.close()] {
            assert_eq!(outcome.unwrap_err().class(), ErrorClass::Io);
        }
    });
}

#[test]
fn closing_syncs_what_was_written_and_is_kept() {
    on_every_back_end(2, |world, path| {
        let failure = |mode, hints: &[_], len: usize| {
            let file = open(world, path, mode, hints);
            if world.rank() == 1 && len > 0 {
                transfer(&file, alone(Write, Position::At(0)), &mut vec![7; len]).unwrap();
            }
            let fault = Some(Fault::Fail(libc::ENOSPC));
            strike((SystemCall::Sync, 0), fault, || file.close()).1.err().map(|it| it.class())
        };
        assert_eq!(failure(CREATE, &[], 0), None);
        assert_eq!(failure(CREATE, &[], 10), Some(ErrorClass::NoSpace));
        assert_eq!(failure(CREATE, &[], 9 << 20), Some(ErrorClass::NoSpace));
        assert_eq!(failure(CREATE, &[("sync_on_close", "false")], 10), None);
        assert_eq!(failure(CREATE | Mode::DELETE_ON_CLOSE, &[], 10), None);
    });
}

#[test]
fn a_large_write_starts_for_the_disk_if_the_close_will_wait_for_it() {
    on_every_back_end(1, |world, path| {
        for (mode, len, starts) in [
            (CREATE, 9 << 20, true),
            (CREATE, 1 << 20, false),
            (CREATE | Mode::DELETE_ON_CLOSE, 9 << 20, false),
        ] {
            let (hit, outcome) =
                strike((SystemCall::WriteBack, 0), Some(Fault::Fail(libc::EIO)), || {
                    let file = open(world, path, mode, &[]);
                    transfer(&file, together(Write, Position::At(0)), &mut vec![7; len])?;
                    file.close()
                });
            assert_eq!((hit.is_some(), outcome), (starts, Ok(())));
        }
    });
}

/// Each rank in turn has a value that cannot be converted, in the middle of many blocks.
fn fail_to_convert(world: &Communicator, path: &Path) {
    const COUNT: usize = 8000;
    let hints = [("cb_block_size", "8K"), ("ind_wr_buffer_size", "3000"), ("cb_nodes", "2")];
    let (file, long) = (open(world, path, CREATE, &hints), Datatype::of(Primitive::Long));
    let (start, spaced) = (4 * world.rank() as u64, long.vector(COUNT, 1, world.size() as isize));
    file.set_view(Some(start), long.clone(), spaced.unwrap(), "external32", &Info::new()).unwrap();
    let write = |values: &mut [i64]| {
        file.transfer(together(Write, Position::At(0)), buffer(values, long.clone()))
    };
    for victim in 0..world.size() {
        // Staging memory then holds neither the old value of any element nor the new one.
        let numbered = |round| Vec::from_iter((0..COUNT as i64).map(|at| at << 8 | round));
        write(&mut numbered(1)).unwrap();
        let mut values = numbered(2);
        values[COUNT / 2] |= i64::from(world.rank() == victim) << 40;
        assert_eq!(write(&mut values).unwrap_err().class(), ErrorClass::Conversion);
        for (index, bytes) in std::fs::read(path).unwrap().as_chunks().0.iter().enumerate() {
            let (found, at) = (u32::from_be_bytes(*bytes) as usize, index / world.size());
            assert!([at << 8 | 1, at << 8 | 2].contains(&found), "{found:x} at element {index}");
        }
    }
    file.close().unwrap();
}

#[test]
fn a_failed_write_leaves_old_or_new_values() {
    on_every_back_end(3, fail_to_convert);
}

#[test]
fn a_failed_write_leaves_old_or_new_values_across_hosts() {
    across_hosts(5, |world, folder| fail_to_convert(world, &folder.join("file")));
}

/// Every kind of write of 4 MiB fails for lack of space, and leaves the file usable.
fn check_runs_out_of_space(world: &Communicator, path: &Path) {
    let check = |outcome: Result<usize>| {
        let error = outcome.unwrap_err();
        assert_eq!(error.class(), ErrorClass::NoSpace, "{error}");
        assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
    };
    let file = open(world, path, CREATE | Mode::DELETE_ON_CLOSE, &[]);
    for (len, gap) in [(1 << 20, 0), (512, 0), (128, 128)] {
        interleave(&file, world, len, gap);
        let mut data = vec![1; 2 << 20];
        let access = together(Write, Position::At(0));
        check(transfer(&file, access, &mut data));
        check(file.start(access, buffer(&mut data, BYTE)).unwrap().wait().map(|it| it.bytes));
        check(transfer(&file, alone(Write, Position::At(0)), &mut data));
        file.set_size(0).unwrap();
    }
    check(file.preallocate(4 << 20).map(|()| 0));
    file.set_size(0).unwrap();
    assert_eq!(transfer(&file, together(Write, Position::At(0)), &mut [1; 1000]).unwrap(), 1000);
    file.close().unwrap();
}

#[test]
fn a_size_limit_is_an_error_and_not_a_signal() {
    on_every_back_end(2, limit_size);
}

#[test]
fn a_size_limit_across_hosts() {
    across_hosts(3, |world, folder| limit_size(world, &folder.join("file")));
}

fn limit_size(world: &Communicator, path: &Path) {
    let (_, hard) = getrlimit(Resource::RLIMIT_FSIZE).unwrap();
    setrlimit(Resource::RLIMIT_FSIZE, 1 << 20, hard).unwrap();
    check_runs_out_of_space(world, path);
    let file = open(world, path, CREATE, &[]);
    assert_eq!(file.set_size(2 << 20).unwrap_err().class(), ErrorClass::NoSpace);
}

#[test]
fn a_device_that_is_always_full() {
    on_every_back_end(2, |world, _| {
        let file =
            File::open(world, Path::new("/dev/full"), Mode::WRITE_ONLY, &Info::new()).unwrap();
        interleave(&file, world, 8, 0);
        let error = transfer(&file, together(Write, Position::At(0)), &mut [1; 800]).unwrap_err();
        assert_eq!(error.class(), ErrorClass::NoSpace);
    });
}

#[test]
fn a_file_system_that_really_fills_up() {
    struct Mounted<'a>(&'a Path);
    impl Drop for Mounted<'_> {
        fn drop(&mut self) {
            let _ = Command::new("umount").arg(self.0).status();
        }
    }
    let folder = Folder::new();
    let mut mounted = None;
    let mount = || {
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", "size=1m", "tmpfs"]).arg(&folder.path);
        let is_mounted = mount.output().is_ok_and(|output| output.status.success());
        mounted = is_mounted.then(|| Mounted(&folder.path));
        is_mounted.to_string()
    };
    if once(mount) == "false" {
        return note_skip("only root can mount a small file system");
    }
    on_every_back_end(2, |world, _| check_runs_out_of_space(world, &folder.path.join("full")));
}
