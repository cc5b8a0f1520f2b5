use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;
use transom_tests::{Finished, installed};

pub type Shape = [usize; 3];

/// An empty folder to run in.
pub struct Bench(TempDir);

impl Bench {
    pub fn new() -> Bench {
        Bench(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, program: &str, words: &str) -> Command {
        let mut command = installed(program);
        command.current_dir(&self.0).args(words.split_whitespace());
        command
    }

    pub fn heat(&self, words: &str) -> Finished {
        Finished::of(&mut self.command("transom", &format!("heat {words}")))
    }

    /// The file that a successful run writes.
    #[track_caller]
    pub fn result(&self, words: &str) -> Vec<u8> {
        self.heat(&format!("{words} --output out.npy")).expect_success();
        fs::read(self.path("out.npy")).unwrap()
    }

    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

/// A `.npy` file as NumPy lays it out.
pub fn npy(version: u8, descr: &str, is_fortran: bool, shape: &[usize], data: &[u8]) -> Vec<u8> {
    let tuple = shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
    let order = if is_fortran { "True" } else { "False" };
    let text = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({tuple}), }}");
    let width = if version == 1 { 2 } else { 4 };
    let len = 128 - 8 - width;
    let header = format!("{text:<0$}\n", len - 1);
    [b"\x93NUMPY", &[version, 0][..], &len.to_le_bytes()[..width], header.as_bytes(), data].concat()
}

pub fn npy_of(shape: Shape, cells: &[f64]) -> Vec<u8> {
    npy(1, "<f8", false, &shape, &Vec::from_iter(cells.iter().flat_map(|cell| cell.to_le_bytes())))
}

pub fn cells_in(file: &[u8]) -> Vec<f64> {
    file[128..].as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect()
}

/// Whole numbers that every element type can hold.
pub fn noise(shape: Shape) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(2);
    (0..shape.iter().product()).map(|_: usize| random.u8(..128).into()).collect()
}
