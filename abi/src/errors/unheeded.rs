//! Under `--check`: data that did not reach its file, in a job that then ends as if all were well.
//!
//! Errors on files are returned by default, and most programs never look.

use std::sync::Mutex;

use transom_comm::check::{self, Site};
use transom_comm::{Error, ErrorClass};
use transom_transport::locked;

/// The first such error since the program last asked what an error code means.
static FIRST: Mutex<Option<(Site, Error)>> = Mutex::new(None);

pub(super) fn note(call: &str, error: &Error) {
    use ErrorClass::{Access, Io, NoSpace, Quota, ReadOnly};
    let loses_data = ["write", "sync", "close"].iter().any(|it| call.contains(it))
        && matches!(error.class(), Io | NoSpace | Quota | ReadOnly | Access);
    if check::is_on() && loses_data {
        locked(&FIRST).get_or_insert_with(|| (Site::here(), error.clone()));
    }
}

/// The program has looked into an error.
pub fn forget() {
    locked(&FIRST).take();
}

/// The program is ending in good order.
pub fn report() {
    if let Some((site, error)) = locked(&FIRST).take() {
        check::error(
            "a file error was returned, and the job ends as if all were well",
            site,
            || {
                format!(
                    "{error}\nlook at the error code, or give the file the handler MPI_ERRORS_ARE_FATAL"
                )
            },
        );
    }
}
