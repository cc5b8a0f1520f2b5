//! Pointers, atomic mode, odd views, representations, names and misuse.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use transom_comm::{ErrorClass, Info, Result};
use transom_datatype::{Buffer, Datatype, Primitive};
use transom_io::Direction::{Read, Write};
use transom_io::Position::{At, Individual, Shared};
use transom_io::{Converter, File, Mode, Representation, Whence};

use crate::support::*;

#[track_caller]
fn class_of<T>(outcome: Result<T>) -> ErrorClass {
    outcome.err().expect("an error").class()
}

#[test]
fn the_shared_pointer_gives_each_record_its_own_place() {
    on_every_back_end(4, |world, path| {
        let file = open(world, path, CREATE, &[]);
        let mut records = [[world.rank() as u8; 8]; 50];
        let start = |record: &mut [u8; 8]| file.start(alone(Write, Shared), buffer(record, BYTE));
        let requests: Vec<_> = records.iter_mut().map(start).collect();
        requests
            .into_iter()
            .for_each(|request| assert_eq!(request.unwrap().wait().unwrap().bytes, 8));
        let mut tail = vec![b'a' + world.rank() as u8; world.rank()];
        transfer(&file, together(Write, Shared), &mut tail).unwrap();
        assert_eq!(file.shared_position(), Ok(1606));

        let found = std::fs::read(path).unwrap();
        let mine = found[..1600].chunks(8).filter(|record| *record == records[0]);
        assert_eq!((mine.count(), &found[1600..]), (50, &b"bccddd"[..]));
        file.seek_shared(-5, Whence::End).unwrap();
        let mut back = [0; 2];
        let read = transfer(&file, together(Read, Shared), &mut back).unwrap();
        assert_eq!(&back[..read], [&b"cc"[..], b"dd", b"d", b""][world.rank()]);
        set_view(&file, 3, BYTE);
        assert_eq!(file.shared_position(), Ok(0));
        file.close().unwrap();
        let names = std::fs::read_dir(path.parent().unwrap()).unwrap();
        assert!(names.flatten().all(|it| BACK_ENDS.contains(&it.file_name().to_str().unwrap())));
    });
}

#[test]
fn atomic_accesses_never_mix() {
    on_every_back_end(4, |world, path| {
        let file = open(world, path, CREATE, &[("romio_ds_read", "disable")]);
        set_view(&file, 0, BYTE.contiguous(100).unwrap().resized(0, 1500).unwrap());
        file.set_atomic(true).unwrap();
        for round in 0..60 {
            let mut data = [round * 4 + world.rank() as u8; 3000];
            let access = if round % 4 == 0 { together(Write, At(0)) } else { alone(Write, At(0)) };
            transfer(&file, access, &mut data).unwrap();
            assert_eq!(transfer(&file, alone(Read, At(0)), &mut data).unwrap(), 3000);
            assert!(data.iter().all(|&byte| byte == data[0]), "round {round} read a mixture");
        }
        file.close().unwrap();
    });
}

#[test]
fn nonblocking_collectives_finish_while_nobody_calls_in() {
    on_every_back_end(3, |world, path| {
        let file = open(world, path, CREATE, &[("cb_buffer_size", "64K")]);
        interleave(&file, world, 10, 0);
        let mut data = interleaved(world, 10, 0, 30_000);
        let start = |part| file.start(together(Write, Individual), buffer(part, BYTE)).unwrap();
        let requests: Vec<_> = data.chunks_mut(100_000).map(start).collect();
        while !requests.iter().all(|request| request.is_complete()) {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        let expected: Vec<u8> = (0..900_000).map(|offset| pattern(offset, 0)).collect();
        assert_same_bytes(&std::fs::read(path).unwrap(), &expected, "file");
        file.close().unwrap();
    });
}

#[test]
fn an_independent_call_overtakes_a_collective_that_waits() {
    on_every_back_end(2, |world, path| {
        let file = open(world, path, CREATE, &[]);
        let (mut first, mut second) = ([1u8], [2u8]);
        if world.rank() == 1 {
            world.synchronize().unwrap();
        }
        let collective = file.start(together(Write, At(0)), buffer(&mut first, BYTE)).unwrap();
        if world.rank() == 0 {
            file.start(alone(Write, At(1)), buffer(&mut second, BYTE)).unwrap().wait().unwrap();
            world.synchronize().unwrap();
        }
        collective.wait().unwrap();
        assert_eq!(std::fs::read(path).unwrap(), [1, 2]);
        file.close().unwrap();
    });
}

#[test]
fn a_view_costs_its_description_and_reaches_past_4_gib() {
    on_every_back_end(2, |world, path| {
        let file = open(world, path, CREATE | Mode::DELETE_ON_CLOSE, &[]);
        // A million million pieces, of which the access takes a few from each end of a vast hole.
        let cluster = BYTE.vector(1 << 20, 1, 2).unwrap();
        set_view(&file, world.rank(), cluster.hvector(1 << 20, 1, 1 << 36).unwrap());
        let first = (1 << 20) - 500;
        assert_eq!(file.byte_offset(first + 501).unwrap(), (1 << 36) + 2 + world.rank() as u64);
        let mut data: Vec<u8> = (0..1000).map(|at| pattern(at, world.rank())).collect();
        transfer(&file, together(Write, At(first)), &mut data).unwrap();
        assert_eq!(file.size().unwrap(), (1 << 36) + 1000);
        for access in [together(Read, At(first)), alone(Read, At(first))] {
            let mut back = vec![0; 1100];
            assert_eq!(transfer(&file, access, &mut back).unwrap(), 1000);
            assert_same_bytes(&back[..1000], &data, "read");
        }
        file.seek(0, Whence::End).unwrap();
        assert_eq!(file.position().unwrap(), first + 1000);
        file.close().unwrap();
    });
}

#[test]
fn views_whose_pieces_overlap_or_whose_tiles_interlock() {
    on_every_back_end(2, |world, path| {
        let file = open(world, path, CREATE, &[]);
        set_view(&file, world.rank(), BYTE.vector(3, 1, 2).unwrap().resized(0, 1).unwrap());
        transfer(&file, together(Write, At(0)), &mut [*b"ace", *b"bdf"][world.rank()]).unwrap();
        let mut back = [0; 6];
        assert_eq!(transfer(&file, together(Read, At(0)), &mut back).unwrap(), 6 - world.rank());
        assert_eq!(&back, [b"acebdf", b"bdfce\0"][world.rank()]);
        set_view(&file, 0, BYTE.indexed(&[3, 3], &[0, 1]).unwrap());
        transfer(&file, together(Read, At(0)), &mut back).unwrap();
        assert_eq!(&back, b"abcbcd");
        // The view shows abc bcd ef, and then what lies past the end.
        file.seek(0, Whence::End).unwrap();
        assert_eq!(file.position().unwrap(), 8);
        set_view(&file, 0, BYTE.indexed(&[1, 1, 1], &[0, 0, 1]).unwrap());
        file.seek(0, Whence::End).unwrap();
        assert_eq!(file.position().unwrap(), 9);
        set_view(&file, 0, BYTE.resized(0, 0).unwrap());
        assert_eq!(class_of(file.seek(0, Whence::End)), ErrorClass::Type);
        file.close().unwrap();
    });
}

/// Stores each 32-bit integer as ten decimal digits.
struct Decimal;

impl Converter for Decimal {
    fn size_of(&self, _: Primitive) -> Result<usize> {
        Ok(10)
    }

    fn encode(&self, buffer: &Buffer, scalars: Range<usize>, stored: &mut [u8]) -> Result<()> {
        for (index, digits) in scalars.zip(stored.chunks_mut(10)) {
            let mut value = [0; 4];
            buffer.pack(4 * index, &mut value);
            digits.copy_from_slice(format!("{:010}", u32::from_ne_bytes(value)).as_bytes());
        }
        Ok(())
    }

    fn decode(&self, buffer: &Buffer, scalars: Range<usize>, stored: &mut [u8]) -> Result<()> {
        for (index, digits) in scalars.zip(stored.chunks(10)) {
            let value: u32 = std::str::from_utf8(digits).unwrap().parse().unwrap();
            buffer.unpack(4 * index, &value.to_ne_bytes());
        }
        Ok(())
    }
}

#[test]
fn a_registered_representation_converts_in_chunks() {
    on_every_back_end(2, |world, path| {
        Representation::register("decimal", Arc::new(Decimal)).unwrap();
        assert_eq!(
            class_of(Representation::register("decimal", Arc::new(Decimal))),
            ErrorClass::DupDatarep
        );
        let hints = [
            ("ind_wr_buffer_size", "7"),
            ("ind_rd_buffer_size", "45"),
            ("cb_block_size", "64"),
            ("striping_unit", "64"),
        ];
        let (file, int) = (open(world, path, CREATE, &hints), Datatype::of(Primitive::Uint32));
        let (etype, filetype) = (int.clone(), int.vector(101, 1, 2).unwrap());
        file.set_view(Some(10 * world.rank() as u64), etype, filetype, "decimal", &Info::new())
            .unwrap();
        let mut values: Vec<u32> = (0..100).map(|index| 2 * index + world.rank() as u32).collect();
        assert_eq!(
            file.transfer(together(Write, Individual), buffer(&mut values, int.clone())).unwrap(),
            400
        );
        assert_eq!(file.position().unwrap(), 100);
        let expected: String = (0..200).map(|value| format!("{value:010}")).collect();
        assert_eq!(std::fs::read_to_string(path).unwrap(), expected);
        let mut back = [0u32; 101];
        assert_eq!(file.transfer(together(Read, At(0)), buffer(&mut back, int)).unwrap(), 400);
        assert_eq!(back[..100], values);
        file.close().unwrap();
    });
}

#[test]
fn a_value_that_external32_cannot_hold_fails_on_every_rank() {
    on_every_back_end(2, |world, path| {
        let (file, long) = (open(world, path, CREATE, &[]), Datatype::of(Primitive::Long));
        let (etype, filetype) = (long.clone(), long.vector(3, 1, 2).unwrap());
        file.set_view(Some(4 * world.rank() as u64), etype, filetype, "external32", &Info::new())
            .unwrap();
        let mut values = [1, (world.rank() as i64) << 40, 3];
        let outcome = file.transfer(together(Write, At(0)), buffer(&mut values, long.clone()));
        assert_eq!(class_of(outcome), ErrorClass::Conversion);
        values[1] = -2;
        assert_eq!(file.transfer(together(Write, At(0)), buffer(&mut values, long)).unwrap(), 24);
        assert_eq!(std::fs::read(path).unwrap()[4..12], [0, 0, 0, 1, 255, 255, 255, 254]);
        file.close().unwrap();
    });
}

#[test]
fn any_name_works_and_known_prefixes_are_dropped() {
    on_every_back_end(1, |world, path| {
        std::fs::create_dir_all(path.join("nfs:real")).unwrap();
        std::env::set_current_dir(path).unwrap();
        for (name, real) in [
            (&b"12:30 a.dat"[..], &b"12:30 a.dat"[..]),
            (b"c:\xff\n", b"c:\xff\n"),
            (b"ufs:plain", b"plain"),
            (b"LUSTRE:x:y", b"x:y"),
            (b"nfs:real/inside", b"nfs:real/inside"),
        ] {
            let [name, real] = [name, real].map(|it| Path::new(std::ffi::OsStr::from_bytes(it)));
            open(world, name, CREATE, &[]).close().unwrap();
            assert!(real.exists(), "{real:?}");
            File::delete(name).unwrap();
            assert!(!real.exists(), "{real:?}");
        }
        std::fs::create_dir("gone").unwrap();
        for (folder, name) in [("", "doomed"), ("gone", "../doomed")] {
            std::env::set_current_dir(path.join(folder)).unwrap();
            let file = open(world, Path::new(name), CREATE | Mode::DELETE_ON_CLOSE, &[]);
            std::env::set_current_dir("/").unwrap();
            if !folder.is_empty() {
                std::fs::remove_dir(path.join(folder)).unwrap();
            }
            file.close().unwrap();
            assert!(!path.join("doomed").exists());
        }

        nix::unistd::mkfifo(&path.join("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        for bad in [path.into(), path.join("pipe"), path.join("n".repeat(300)), "".into()] {
            let outcome = File::open(world, &bad, Mode::READ_ONLY, &Info::new());
            assert_eq!(class_of(outcome), ErrorClass::BadFile, "{bad:?}");
        }
    });
}

#[test]
fn one_rank_s_mistake_is_an_error_on_all() {
    on_every_back_end(2, |world, path| {
        let (rank, none) = (world.rank(), Info::new());
        let mode = [CREATE, Mode::READ_WRITE][rank];
        assert_eq!(class_of(File::open(world, path, mode, &none)), ErrorClass::NotSame);
        let other = [path, Path::new("/dev/null")][rank];
        assert_eq!(class_of(File::open(world, other, CREATE, &none)), ErrorClass::NotSame);

        let file = open(world, path, CREATE, &[]);
        let error = file.set_size(rank as u64).unwrap_err();
        assert_eq!(error.class(), ErrorClass::NotSame);
        assert_eq!(error.to_string(), "the size is 0 on rank 0 but 1 on rank 1");
        let offset = [0, i64::MAX as u64][rank];
        assert_eq!(
            class_of(transfer(&file, together(Write, At(offset)), &mut [0; 9])),
            ErrorClass::Arg
        );
        let name = ["native", "ebcdic"][rank];
        assert_eq!(
            class_of(file.set_view(Some(0), BYTE, BYTE, name, &none)),
            ErrorClass::UnsupportedDatarep
        );
        assert_eq!(class_of(file.seek(-1, Whence::Current)), ErrorClass::Arg);
        assert_eq!(class_of(file.end(together(Read, Individual))), ErrorClass::Io);
        let outcome = if rank == 0 { file.sync() } else { file.set_atomic(true) };
        assert_eq!(
            outcome.unwrap_err().to_string(),
            "rank 0 is in MPI_File_sync, but rank 1 is in MPI_File_set_atomicity"
        );
        file.close().unwrap();

        let file = open(world, path, Mode::WRITE_ONLY | Mode::SEQUENTIAL, &[]);
        assert_eq!(class_of(transfer(&file, alone(Read, Shared), &mut [0])), ErrorClass::Access);
        assert_eq!(
            class_of(transfer(&file, alone(Write, At(0)), &mut [0])),
            ErrorClass::UnsupportedOperation
        );
        transfer(&file, together(Write, Shared), &mut [0; 3]).unwrap();
        file.set_view(None, BYTE, BYTE, "native", &none).unwrap();
        assert_eq!(file.view().displacement(), 6);
        file.close().unwrap();
    });
}

/// Large buffers and some places in a page take routes of their own.
#[test]
fn data_is_the_same_wherever_its_buffer_lies() {
    const BYTES: usize = 17 << 20;
    on_every_back_end(3, |world, path| {
        let file = open(world, path, CREATE, &[]);
        let mut memory = vec![0; BYTES + (2 << 20)];
        let page = memory.as_ptr().align_offset(4096) + 4096;
        for (len, shift) in [(1 << 20, 16), (1 << 20, -16), (1000, 16), (24, 1)] {
            file.set_size(0).unwrap();
            interleave(&file, world, len, 0);
            let expected = interleaved(world, len, 0, BYTES / len);
            let start = page.strict_add_signed(shift);
            let place = start..start + expected.len();
            memory[place.clone()].copy_from_slice(&expected);
            transfer(&file, together(Write, At(0)), &mut memory[place.clone()]).unwrap();
            for access in [together(Read, At(0)), alone(Read, At(0))] {
                memory.fill(0);
                let read = transfer(&file, access, &mut memory[start..place.end + 5000]).unwrap();
                assert_same_bytes(
                    &memory[start..start + read],
                    &expected,
                    &format!("pieces of {len}"),
                );
                assert!(memory[..start].iter().chain(&memory[place.end..]).all(|&byte| byte == 0));
            }
        }
        file.close().unwrap();
    });
}
