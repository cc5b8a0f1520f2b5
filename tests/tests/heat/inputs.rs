//! Files as NumPy saves them, and files and arguments that are wrong.

use std::fs;

use crate::support::{Bench, Shape, noise, npy, npy_of};

const SHAPE: Shape = [9, 5, 6];

/// A whole number below 128 in little-endian `kind`.
fn encode(kind: &str, value: f64) -> Vec<u8> {
    let single = (value as f32).to_bits();
    match kind {
        "f2" if value == 0.0 => vec![0; 2],
        "f2" => (((single >> 13) - ((127 - 15) << 10)) as u16).to_le_bytes().into(),
        "f4" => single.to_le_bytes().into(),
        "f8" => value.to_le_bytes().into(),
        _ => (value as i64).to_le_bytes()[..kind[1..].parse().unwrap()].into(),
    }
}

#[test]
fn every_version_order_and_type_is_read() {
    let bench = Bench::new();
    let kinds = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"];
    let variants = kinds.into_iter().flat_map(|kind| [(kind, '<'), (kind, '>')]);
    for (number, (kind, endian)) in variants.enumerate() {
        let (version, is_fortran) = (1 + number as u8 % 3, number / 2 % 2 == number % 2);
        let cells: Vec<f64> = noise(SHAPE)
            .iter()
            .map(|cell| if kind < "u" && kind > "i" { cell - 64.0 } else { *cell })
            .collect();
        let in_file = |at: usize| match is_fortran {
            true => cells[(at % 9 * 5 + at / 9 % 5) * 6 + at / 45],
            false => cells[at],
        };
        let bytes = |at| {
            let mut bytes = encode(kind, in_file(at));
            if endian == '>' {
                bytes.reverse();
            }
            bytes
        };
        let data: Vec<u8> = (0..cells.len()).flat_map(bytes).collect();
        fs::write(
            bench.path("in.npy"),
            npy(version, &format!("{endian}{kind}"), is_fortran, &SHAPE, &data),
        )
        .unwrap();
        assert!(
            bench.result("-n 2 --input in.npy --steps 0") == npy_of(SHAPE, &cells),
            "{endian}{kind}"
        );
    }
}

#[test]
fn a_failed_run_says_why_once_and_leaves_the_output_alone() {
    let bench = Bench::new();
    let sound = npy_of([12, 5, 6], &noise([12, 5, 6]));
    fs::write(bench.path("out.npy"), "precious").unwrap();
    let fails = |words: &str, reason: &str| {
        let run = bench.heat(words);
        assert_eq!((run.status, run.stderr.lines().count()), (1, 1), "{run:?}");
        assert!(run.stderr.starts_with("transom heat: ") && run.stderr.contains(reason), "{run:?}");
        assert_eq!(fs::read(bench.path("out.npy")).unwrap(), b"precious");
        assert_eq!(bench.names(), ["in.npy", "out.npy"]);
    };
    for (input, reason) in [
        (sound[..sound.len() - 1].to_vec(), "in.npy is truncated"),
        (sound[..40].to_vec(), "in.npy is truncated"),
        (b"1,2,3\n".to_vec(), "is not a .npy file"),
        (npy(1, "<f8", false, &[2, 2], &[0; 32]), "holds a 2-D array"),
        (npy(1, "<f8", false, &[12, 0, 2], &[]), "holds an empty array"),
        (npy(1, "<c8", false, &[12, 1, 1], &[0; 96]), "complex64"),
        (npy(1, "<U3", false, &[12, 1, 1], &[0; 144]), "only plain numbers"),
        (npy_of(SHAPE, &noise(SHAPE)), "cannot split an array of 9×5×6 over 3 ranks"),
    ] {
        fs::write(bench.path("in.npy"), input).unwrap();
        fails("-n 3 --input in.npy --steps 1 --output out.npy", reason);
    }
    fails("-n 3 --input missing.npy --steps 1 --output out.npy", "cannot read missing.npy");
    fails("-n 2 --size 99999,99999,99999 --steps 1 --output out.npy", "memory");
    fails(
        "-n 2 --size 9,9,9 --steps 1 --output out.npy --checkpoint in.npy",
        "cannot create in.npy",
    );
    // These must fail before the steps, which would never end.
    let endless = "-n 2 --size 9,9,9 --steps 99999999999";
    fails(&format!("{endless} --output nowhere/out.npy"), "cannot write nowhere/out.npy");
    fails(&format!("{endless} --output out.npy --picture ."), "not a regular file");
}

#[test]
fn wrong_arguments_are_refused() {
    let bench = Bench::new();
    for words in [
        "--size 4,4 --steps 1 --output o",
        "--size 4,0,4 --steps 1 --output o",
        "--size 4,4,4 --input i --steps 1 --output o",
        "--size 4,4,4 --steps 1",
        "--every 5",
        "--checkpoint c --every 0",
        "-n 0",
    ] {
        assert_eq!((bench.heat(words).status, bench.names().len()), (2, 0), "{words}");
    }
}
