//! A job of its own for a group of rows.

use std::os::fd::AsRawFd;

use transom::{Communicator, Launch};

use crate::Result;
use crate::measure::Row;

/// Names the launcher's file without a name, to which rank 0 writes its rows.
const ROWS_FILE: &str = "TRANSOM_BENCH_ROWS";

/// Runs `measure`, which prints its rows as they come, on `ranks` ranks with this `environment`.
/// It must fail on all ranks or none.
pub fn run(
    ranks: usize,
    environment: &[(&str, &str)],
    measure: impl FnOnce(&Communicator) -> Result<Vec<Row>>,
) -> Result<Vec<Row>> {
    let file = tempfile::tempfile()?;
    let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
    let launch = Launch::new(ranks).env(ROWS_FILE, &path);
    environment.iter().fold(launch, |launch, (name, value)| launch.env(name, value)).run(
        |world| {
            let rows = measure(world).map_err(|error| error.to_string());
            if world.rank() == 0 {
                let json = serde_json::to_vec(&rows).map_err(std::io::Error::from)?;
                std::fs::write(std::env::var_os(ROWS_FILE).unwrap_or_default(), json)?;
            }
            Ok(())
        },
    )?;
    let json = std::fs::read(path)?;
    // A rank of a later job passes through here, with no need for the rows.
    if json.is_empty() {
        return Ok(Vec::new());
    }
    Ok(serde_json::from_slice::<std::result::Result<_, String>>(&json)??)
}
