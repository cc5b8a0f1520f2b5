//! `mpiexec --check`: the checks that cost time. While they are off, each hook costs one load.
//!
//! A finding never changes what the program computes. It is printed once for each place in the
//! program, by whichever rank gets there first; an error also makes the launcher fail at the end.

mod leaks;
mod receives;
mod sends;
mod signature;
mod site;

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use leaks::report_leaks;
pub use leaks::{freed, made};
pub(crate) use receives::receive;
pub use sends::checksum;
pub(crate) use sends::{report_unreceived, send};
pub use signature::Signature;
pub use site::Site;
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
    let is_on = crate::settings::CHECK.is_on()?;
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

fn findings() -> &'static Findings {
    Findings::of(host().observer())
}

/// Reports that the call at `site` breaks the standard.
pub fn error(headline: &'static str, site: Site, details: impl FnOnce() -> String) {
    report(true, headline, site, details);
}

/// Reports something that did no harm in this run.
fn warning(headline: &'static str, site: Site, details: impl FnOnce() -> String) {
    report(false, headline, site, details);
}

#[cold]
fn report(is_error: bool, headline: &'static str, site: Site, details: impl FnOnce() -> String) {
    static SEEN: Mutex<BTreeSet<(&str, Site)>> = Mutex::new(BTreeSet::new());
    if !locked(&SEEN).insert((headline, site))
        || !findings().add(digest((headline, site.text())), is_error)
    {
        return;
    }
    let (rank, size) = (host().rank(), host().size());
    let severity = if is_error { "error" } else { "warning" };
    let mut text = format!("rank {rank} of {size}: {severity}: {headline}\n  in {site}\n");
    text.extend(details().lines().map(|line| format!("  {line}\n")));
    // One write, so that the reports of several ranks do not mix.
    let _ = std::io::stderr().write_all(text.as_bytes());
}
