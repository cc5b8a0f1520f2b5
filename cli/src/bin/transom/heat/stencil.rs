//! One step of diffusion by the 25-point stencil: eighth order in space, explicit in time.
//!
//! Every cell is worked out by the same operations in the same order, with no fused
//! multiply-add, so the result has the same bits for any split, processor or vector width.

use transom::array::ndarray::{ArrayView3, ArrayViewMut3};

/// How far the stencil reaches along each axis.
pub const REACH: usize = 4;

const RATE: f64 = 0.05;
/// The second derivative's weights, by distance from the centre.
const WEIGHTS: [f64; REACH + 1] = [-205.0 / 72.0, 8.0 / 5.0, -1.0 / 5.0, 8.0 / 315.0, -1.0 / 560.0];

/// Each plane is read nine times, so planes are swept in strips of this size, which stay in the
/// cache in between.
const STRIP_BYTES: usize = 96 << 10;

/// Sets the cells of `next` from those of `now`. Both include their halos and are in C order.
pub fn step(now: ArrayView3<f64>, mut next: ArrayViewMut3<f64>) {
    let (planes, rows, row_len) = now.dim();
    let (now, next) = now.as_slice().zip(next.as_slice_mut()).expect("blocks are contiguous");
    let strides = [rows * row_len, row_len, 1];
    let strip_rows = (STRIP_BYTES / size_of::<f64>() / row_len).max(2 * REACH);
    for first_row in (REACH..rows - REACH).step_by(strip_rows) {
        for plane in REACH..planes - REACH {
            for row in first_row..(first_row + strip_rows).min(rows - REACH) {
                let start = plane * strides[0] + row * strides[1] + REACH;
                update_row(now, start, strides, &mut next[start..][..row_len - 2 * REACH]);
            }
        }
    }
}

fn update_row(now: &[f64], start: usize, strides: [usize; 3], next: &mut [f64]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(now: &[f64], start: usize, strides: [usize; 3], next: &mut [f64]) {
            update_cells(now, start, strides, next);
        }
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(now, start, strides, next) };
    }
    update_cells(now, start, strides, next);
}

/// All lines have one length, so the compiler drops the bounds checks and vectorises the loop.
#[inline(always)]
fn update_cells(now: &[f64], start: usize, [x, y, z]: [usize; 3], next: &mut [f64]) {
    let len = next.len();
    let line = |start: usize| &now[start..][..len];
    let pair = |offset: usize| [line(start - offset), line(start + offset)];
    let centre = line(start);
    let mut shells = [[[centre; 2]; 3]; REACH];
    for (distance, shell) in (1..).zip(&mut shells) {
        *shell = [pair(distance * x), pair(distance * y), pair(distance * z)];
    }
    for cell in 0..len {
        let mut sum = (1.0 + RATE * 3.0 * WEIGHTS[0]) * centre[cell];
        for distance in 1..REACH + 1 {
            let [[a, b], [c, d], [e, f]] = shells[distance - 1];
            let around = (a[cell] + b[cell]) + (c[cell] + d[cell]) + (e[cell] + f[cell]);
            sum += RATE * WEIGHTS[distance] * around;
        }
        next[cell] = sum;
    }
}
