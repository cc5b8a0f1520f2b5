//! A Python that has NumPy, mpi4py and the installed package.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::{Finished, installed, prefix};

/// `mpiexec -n RANKS python`, or with no ranks that Python alone.
pub fn python(ranks: Option<usize>) -> Command {
    static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = prefix().with_file_name("python-tests");
        // Test programs may run side by side.
        let lock = File::create(folder.with_extension("lock")).expect("a file");
        lock.lock().expect("a lock");
        let script = r#"[ -e "$0/ready" ] || { python3 -m venv "$0" &&
            "$0/bin/pip" install --quiet --only-binary=:all: numpy mpi4py && touch "$0/ready"; }"#;
        Finished::of(Command::new("sh").args(["-c", script]).arg(&folder)).expect_success();
        folder.join("bin/python")
    });
    let mut command = ranks.map_or_else(|| Command::new(&*PYTHON), |_| installed("mpiexec"));
    if let Some(ranks) = ranks {
        command.args(["-n", &ranks.to_string()]).arg(&*PYTHON);
    }
    command.env("PYTHONPATH", prefix().join("lib/python")).env("PYTHONDONTWRITEBYTECODE", "1");
    // NumPy would start a thread for each core in each rank.
    command.env("OPENBLAS_NUM_THREADS", "1").env_remove("LD_LIBRARY_PATH");
    command
}
