//! The numbers that come out.

use std::fs;

use transom_tests::{Finished, HOSTS, prefix};

use crate::support::{Bench, Shape, cells_in, noise, npy_of};

/// One step by the definition, with zeros outside the array.
fn serial_step(cells: &[f64], shape: Shape) -> Vec<f64> {
    const WEIGHTS: [f64; 5] = [-205.0 / 72.0, 8.0 / 5.0, -1.0 / 5.0, 8.0 / 315.0, -1.0 / 560.0];
    let strides = [shape[1] * shape[2], shape[2], 1];
    let next = |at: usize| {
        let mut laplacian = 0.0;
        for (stride, len) in strides.into_iter().zip(shape) {
            let own = at / stride % len;
            for other in own.saturating_sub(4)..len.min(own + 5) {
                laplacian +=
                    WEIGHTS[own.abs_diff(other)] * cells[at - own * stride + other * stride];
            }
        }
        cells[at] + 0.05 * laplacian
    };
    (0..cells.len()).map(next).collect()
}

#[test]
fn every_split_and_mode_gives_the_serial_answer_in_the_same_bytes() {
    for (shape, rank_counts) in
        [([17, 21, 13], &[2, 3, 4, 6, 8][..]), ([9, 8, 10], &[8]), ([1, 2, 13], &[3])]
    {
        let (bench, start) = (Bench::new(), noise(shape));
        fs::write(bench.path("in.npy"), npy_of(shape, &start)).unwrap();
        let alone = bench.result("--input in.npy --steps 5");
        let expected = (0..5).fold(start, |cells, _| serial_step(&cells, shape));
        assert_eq!(alone[..128], npy_of(shape, &[]));
        assert_eq!(cells_in(&alone).len(), expected.len());
        assert!(
            cells_in(&alone)
                .iter()
                .zip(expected)
                .all(|(found, expected)| (found - expected).abs() < 1e-11)
        );
        for ranks in rank_counts {
            for mode in ["notify", "fence", "pscw", "lock"] {
                let result =
                    bench.result(&format!("-n {ranks} --sync {mode} --input in.npy --steps 5"));
                assert!(result == alone, "{shape:?} on {ranks} ranks by {mode}");
            }
        }
    }
}

#[test]
fn a_run_can_go_on_from_its_own_output() {
    let bench = Bench::new();
    let whole = bench.result("-n 2 --size 20,17,33 --steps 8");
    assert!(bench.result("-n 4 --size 20,17,33 --steps 4") != whole);
    assert!(bench.result("-n 3 --input out.npy --steps 4") == whole);
}

#[test]
fn it_joins_the_job_of_mpiexec() {
    let bench = Bench::new();
    let alone = bench.result("--size 12,9,9 --steps 2");
    let under_mpiexec = |words: &str| {
        let mut mpiexec = bench.command("mpiexec", "-n 3");
        Finished::of(mpiexec.arg(prefix().join("bin/transom")).args(words.split(' ')))
    };
    let report = under_mpiexec("heat --size 12,9,9 --steps 2 --output joined.npy").expect_success();
    let starts: Vec<_> = report.lines().map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(starts, ["12×9×9", "compute", "halo", "write", "wrote"]);
    assert!(report.contains("3×1×1 ranks") && fs::read(bench.path("joined.npy")).unwrap() == alone);
    let refused = under_mpiexec("heat -n 2");
    assert_eq!((refused.status, refused.stderr.matches("mpiexec has started 3").count()), (1, 1));
}

#[test]
fn it_gives_the_same_bytes_across_hosts_and_passes_the_checks() {
    let bench = Bench::new();
    let alone = bench.result("--size 20,21,9 --steps 6");
    for (steps, options, mode) in [
        (2, "--check", "fence"),
        (4, &*format!("-hosts {HOSTS}"), "lock"),
        (6, &*format!("--check -hosts {HOSTS}"), "pscw"),
    ] {
        let mut mpiexec = bench.command("mpiexec", &format!("{options} -n 5"));
        let words = format!(
            "heat --size 20,21,9 --steps {steps} --sync {mode} --checkpoint saved --every 1 --output far.npy"
        );
        let run = Finished::of(mpiexec.arg(prefix().join("bin/transom")).args(words.split(' ')));
        assert_eq!((run.status, &*run.stderr), (0, ""), "{options}");
    }
    assert!(fs::read(bench.path("far.npy")).unwrap() == alone);
}

#[test]
fn the_picture_shows_the_middle_slice() {
    let (bench, shape) = (Bench::new(), [8, 16, 9]);
    let mut cells = vec![0.0; 8 * 16 * 9];
    (cells[(6 * 16 + 13) * 9 + 4], cells[3]) = (1.0, 5.0);
    fs::write(bench.path("in.npy"), npy_of(shape, &cells)).unwrap();
    bench.result("-n 8 --input in.npy --steps 0 --picture slice.png");
    let file = std::io::Cursor::new(fs::read(bench.path("slice.png")).unwrap());
    let mut reader = png::Decoder::new(file).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let frame = reader.next_frame(&mut pixels).unwrap();
    assert_eq!((frame.width, frame.height), (512, 256));
    for (at, pixel) in pixels.chunks(3).enumerate() {
        assert_eq!(
            pixel,
            if (at / 512 / 32, at % 512 / 32) == (6, 13) { [255; 3] } else { [0; 3] }
        );
    }
}
