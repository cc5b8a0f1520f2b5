//! `mpiexec --check`: the checks that cost time. While they are off, each hook costs one load.
//!
//! No check changes what a correct program computes. A finding is printed once for each place in the
//! program, by whichever rank gets there first; an error also makes the launcher fail at the end.

mod accesses;
pub(crate) mod clock;
mod leaks;
mod loans;
mod receives;
mod sends;
mod signature;
mod site;
pub(crate) mod threads;

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub use accesses::{Access, Watched, Witness, instrument, set_witness};
pub use clock::{Clock, Stamp};
pub(crate) use leaks::report_leaks;
pub use leaks::{freed, made};
pub use loans::{Loan, Use, check_distinct};
pub(crate) use receives::receive;
pub use sends::{checksum, checksum_at, checksum_of_start};
pub(crate) use sends::{report_unreceived, send};
pub use signature::Signature;
pub use site::Site;
pub use threads::Callers;
use transom_diagnose::{Findings, Logbook};
use transom_transport::digest::digest;
use transom_transport::locked;

use crate::{Result, bail, host};

static IS_ON: AtomicBool = AtomicBool::new(false);

/// Whether the checks are on. All ranks of a job give the same answer.
#[inline(always)]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

pub(crate) fn begin(logbook: &Logbook) -> Result<()> {
    let is_on = crate::settings::CHECK.is_on()? || accesses::is_instrumented();
    if !findings().agree_to_check(is_on) {
        bail!(NotSame, "TRANSOM_CHECK is set for some ranks only; use `mpiexec --check`");
    }
    if is_on {
        logbook.note_every_call();
        IS_ON.store(true, Relaxed);
        crate::fault::be_wary();
    }
    Ok(())
}

/// Has errors fail a job whose launcher knows nothing of them. All ranks have come to its end.
pub(crate) fn fail_unless_launched() {
    if is_on() && findings().errors() > 0 && host().life_cycle().appnum().is_none() {
        crate::abort(1);
    }
}

fn findings() -> &'static Findings {
    Findings::of(host().observer())
}

/// Reports that the call at `site` breaks the standard.
pub fn error(headline: &'static str, site: Site, details: impl FnOnce() -> String) {
    report(true, headline, (site, ""), details);
}

/// The same for a conflict with the call that reads `other`. It is one finding, whichever comes second.
pub fn conflict(headline: &'static str, site: Site, other: &str, details: impl FnOnce() -> String) {
    report(true, headline, (site, other), details);
}

/// Reports something that did no harm in this run.
fn warning(headline: &'static str, site: Site, details: impl FnOnce() -> String) {
    report(false, headline, (site, ""), details);
}

#[cold]
fn report(
    is_error: bool,
    headline: &'static str,
    (site, other): (Site, &str),
    details: impl FnOnce() -> String,
) {
    static SEEN: Mutex<BTreeSet<(&str, Site)>> = Mutex::new(BTreeSet::new());
    if !locked(&SEEN).insert((headline, site)) {
        return;
    }
    let turn = findings()
        .add(digest((headline, (site.text().min(other), site.text().max(other)))), is_error);
    let Some(_turn) = turn.filter(|it| it.is_first_in_job()) else { return };
    let (rank, size) = (host().rank(), host().size());
    let severity = if is_error { "error" } else { "warning" };
    let mut text = format!("rank {rank} of {size}: {severity}: {headline}\n  in {site}\n");
    text.extend(details().lines().map(|line| format!("  {line}\n")));
    // One write, so that the reports of several ranks do not mix.
    let _ = std::io::stderr().write_all(text.as_bytes());
}
