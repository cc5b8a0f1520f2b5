//! What a rank records for `mpiexec --trace` and `--profile`.
//!
//! A walk of the stack costs too much for every call. So calls only add up their time, and the one
//! that completes a [`QUANTUM`] is charged with it, which over a run gives each site its share.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{LazyLock, Mutex, OnceLock};
use std::time::Duration;

use rustc_hash::FxHashMap;
use transom_diagnose::{Begun, Logbook, Moment, Profile, Recorder, Who};
use transom_transport::digest::digest;
use transom_transport::locked;

use crate::check::Site;
use crate::completion::Outcome;
use crate::engine::Outgoing;
use crate::request::Hook;
use crate::{Context, Process, Rank, Request, Result, Tag, host};

/// In nanoseconds.
const QUANTUM: u64 = 500_000;

static RECORDER: OnceLock<Recorder> = OnceLock::new();
static IS_ON: AtomicBool = AtomicBool::new(false);
static UNCHARGED: AtomicU64 = AtomicU64::new(0);
static PROFILE: LazyLock<Mutex<(Profile, FxHashMap<Site, u64>)>> = LazyLock::new(Mutex::default);

/// Begins to record, if that is wanted, at the end of an initialisation that began at `start`.
pub(crate) fn begin(logbook: &Logbook, start: Moment) -> Result<()> {
    if logbook.wanted().is_any() {
        let recorder = Recorder::new(host(), logbook, start)?;
        let recorder = RECORDER.get_or_init(|| recorder);
        recorder.end(recorder.begin("MPI_Init", start), true);
        IS_ON.store(logbook.wanted().profile, Relaxed);
        crate::fault::be_wary();
    }
    Ok(())
}

pub(crate) fn recorder() -> Option<&'static Recorder> {
    RECORDER.get()
}

/// Whether the job runs under `--profile`.
#[inline]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// Ends the call that this thread is still in.
pub(crate) fn end_call(begun: Begun, is_outermost: bool) {
    let time = recorder().map_or(0, |recorder| recorder.end(begun, is_outermost));
    if is_on() && UNCHARGED.fetch_add(time, Relaxed) + time >= QUANTUM {
        let site = Site::here();
        *locked(&PROFILE).1.entry(site).or_default() += UNCHARGED.swap(0, Relaxed);
    }
}

pub(crate) fn count_wait(partners: &[Who], time: Duration) {
    for partner in partners.iter().filter(|it| it.job == host().observer().token()) {
        *locked(&PROFILE).0.waits.entry(partner.rank).or_default() +=
            time.as_nanos() as u64 / partners.len() as u64;
    }
}

/// Adds a few lines on a file, in which the slowest rank has spent this `time`.
pub fn describe_file(time: Duration, text: String) {
    locked(&PROFILE).0.files.push((time.as_nanos() as u64, text));
}

/// Leaves the profile for the launcher.
pub(crate) fn hand_over() {
    let Some(recorder) = recorder().filter(|_| is_on()) else { return };
    let (profile, sites) = &mut *locked(&PROFILE);
    sites
        .drain()
        .for_each(|(site, time)| *profile.sites.entry(site.text().into()).or_default() += time);
    profile.trim();
    recorder.leave(profile);
}

fn digest_of(context: Context, source: Rank, tag: Tag, to: Process) -> u64 {
    digest(((context, source), (tag as u64, host().name_of(to))))
}

pub(crate) fn note_send(Outgoing { to, envelope, .. }: Outgoing, bytes: usize) {
    if is_on() {
        locked(&PROFILE).0.count_message(bytes);
    }
    if let Some(recorder) = recorder().filter(|it| it.has_timeline()) {
        recorder.send(digest_of(envelope.context, envelope.source as Rank, envelope.tag, to));
    }
}

struct Traced {
    operation: Request,
    context: Context,
    place: usize,
    seen: OnceLock<()>,
}

/// Has the timeline show when the program sees this receive complete.
pub(crate) fn note_receive(context: Context, operation: Request) -> Request {
    match recorder().filter(|it| it.has_timeline()) {
        Some(it) => {
            Request::hooked(Traced { operation, context, place: it.post(), seen: OnceLock::new() })
        }
        None => operation,
    }
}

impl Hook for Traced {
    fn outcome(&self) -> Option<&Outcome> {
        let outcome = self.operation.outcome()?;
        self.seen.get_or_init(|| {
            let digest =
                digest_of(self.context, outcome.status.source, outcome.status.tag, host().me());
            recorder()
                .filter(|_| !outcome.status.cancelled)
                .inspect(|it| it.receive(self.place, digest));
        });
        Some(outcome)
    }

    fn cancel(&self) {
        self.operation.cancel();
    }
}
