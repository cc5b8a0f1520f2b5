//! What a rank keeps in shared memory about itself, and the queries that others leave there.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicU8, AtomicU32, AtomicU64};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use transom_transport::{Doorbell, Shareable, SharedId, Ticket};

use crate::findings::await_briefly;
use crate::{Findings, Moment, WaitReport, Wanted};

const CALL_NAME_BYTES: usize = 40;
const PLACE_BYTES: usize = 256;
/// A rank whose last sample is older than this has stopped polling.
const FRESH: Duration = Duration::from_secs(1);
const REPORT_BYTES: usize = 60 << 10;
/// Set in `attention` when the rank should note its next call.
const SAMPLE_WANTED: u32 = 1;
/// Set for good when it should record every call, or know the name of each.
const TRACE_WANTED: u32 = 2;
const PROFILE_WANTED: u32 = 4;
const NAMES_WANTED: u32 = 8;
/// Set while a thread that polls is answering a query.
const ANSWERING: u32 = 16;

/// What a deadlock leads to, the mildest last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reaction {
    /// A report, and the end of the job.
    #[default]
    Abort,
    /// A report.
    Warn,
    /// Nothing.
    Off,
}

/// What a query is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueryKind {
    /// Somebody wants to know, and the job must not be held up.
    Status,
    /// The same, but the answers must be whole.
    Proof,
    /// No rank can go on: sends that `--check` is holding back should be let go.
    Release,
    /// Ranks are stuck for good, so a slow and thorough answer harms nobody.
    Deadlock,
    /// The same, since the job is about to be ended.
    Farewell,
}

impl QueryKind {
    /// Sleeping ranks answer at once, unless they are stopped, overloaded, or look up source lines.
    pub(crate) fn answer_time(self) -> Duration {
        Duration::from_millis(match self {
            QueryKind::Status => 500,
            QueryKind::Proof | QueryKind::Release | QueryKind::Farewell => 1500,
            QueryKind::Deadlock => 5000,
        })
    }

    /// Whether answers have the program's line.
    pub fn is_thorough(self) -> bool {
        matches!(self, QueryKind::Deadlock | QueryKind::Farewell)
    }
}

/// A request for wait reports. It lapses by itself, in case whoever asked is killed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Query(u64);

impl Query {
    pub(crate) fn new(lapses: Moment, kind: QueryKind) -> Self {
        Self(lapses.0 & !7 | kind as u64)
    }

    /// Why it is asked.
    pub fn kind(self) -> QueryKind {
        use QueryKind::*;
        [Status, Proof, Release, Deadlock, Farewell][(self.0 & 7).min(4) as usize]
    }

    /// Whether nobody waits for the answer any longer.
    pub fn has_lapsed(self) -> bool {
        Moment::now() > Moment(self.0)
    }
}

/// One rank's logbook.
#[repr(C)]
pub struct Logbook {
    /// Read on every call, so it has a cache line to itself.
    attention: AtomicU32,
    _apart: [AtomicU32; 31],
    reaction: AtomicU32,
    has_one_caller: AtomicU32,
    /// Not zero if, since the last nudge, it has waited for a send that `--check` holds back.
    holds_send: AtomicU32,
    /// The ticket of the latest sleep in the high half; in the low, how many threads sleep on it.
    asleep: AtomicU64,
    query: AtomicU64,
    sampled_at: AtomicU64,
    sampled_in: [AtomicU8; CALL_NAME_BYTES],
    /// Since when its samples have been of a thread that polls in vain, or zero.
    polling_since: AtomicU64,
    poller: AtomicI32,
    is_finalizing: AtomicU8,
    has_watchdog: AtomicU8,
    /// One once it has been told to terminate, and two once it has said where it was.
    farewell: AtomicU8,
    last_place: [AtomicU8; PLACE_BYTES],
    trace_buffer: [AtomicU64; 2],
    pub(crate) findings: Findings,
    reports_len: AtomicU32,
    /// Lines of JSON.
    reports: [AtomicU8; REPORT_BYTES],
}

// SAFETY: it holds only atomic integers.
unsafe impl Shareable for Logbook {}

/// The rank's side.
impl Logbook {
    /// A word that is zero unless the rank must take note of its next call.
    pub fn attention(&self) -> &AtomicU32 {
        &self.attention
    }

    /// Keeps the [`attention`](Self::attention) up from now on.
    pub fn note_every_call(&self) {
        self.attention.fetch_or(NAMES_WANTED, Relaxed);
    }

    /// Keeps it up while a thread answers over several calls.
    pub fn set_answering(&self, is_answering: bool) {
        match is_answering {
            true => self.attention.fetch_or(ANSWERING, Relaxed),
            false => self.attention.fetch_and(!ANSWERING, Relaxed),
        };
    }

    /// Whether that is so.
    #[inline]
    pub fn is_answering(&self) -> bool {
        self.attention.load(Relaxed) & ANSWERING != 0
    }

    /// What the launcher wants recorded.
    pub fn wanted(&self) -> Wanted {
        let [timeline, profile] =
            [TRACE_WANTED, PROFILE_WANTED].map(|it| self.attention.load(Relaxed) & it != 0);
        Wanted { timeline, profile }
    }

    /// Notes which thread has been polling in vain and since when, or that none has.
    pub fn set_polling(&self, polling: Option<(i32, Moment)>) {
        let (thread, since) = polling.unwrap_or_default();
        self.poller.store(thread, Relaxed);
        self.polling_since.store(since.0, Relaxed);
    }

    /// Notes whether the rank waits for all others to call `MPI_Finalize`.
    pub fn set_finalizing(&self, is_finalizing: bool) {
        self.is_finalizing.store(is_finalizing.into(), SeqCst);
    }

    /// Notes whether a thread of this rank looks for deadlocks, and says whether one did.
    pub fn set_watchdog(&self, has_one: bool) -> bool {
        self.has_watchdog.swap(has_one.into(), Relaxed) != 0
    }

    /// Whether one does.
    pub fn has_watchdog(&self) -> bool {
        self.has_watchdog.load(Relaxed) != 0
    }

    /// Notes that the rank is being terminated, and what `place` says of where it is.
    pub fn leave_last_place(&self, place: impl FnOnce() -> String) {
        self.farewell.store(1, SeqCst);
        self.last_place
            .iter()
            .zip(place().bytes())
            .for_each(|(place, byte)| place.store(byte, Relaxed));
        self.farewell.store(2, SeqCst);
    }

    /// That, or nothing yet, if it is being terminated.
    pub fn last_place(&self) -> Option<String> {
        (self.farewell.load(SeqCst) != 0)
            .then(|| text_of(&self.last_place).trim_end_matches('\0').into())
    }

    pub(crate) fn set_trace_buffer(&self, trace_buffer: SharedId) {
        let words: [u64; 2] = zerocopy::transmute!(trace_buffer);
        // Pairs with the Acquire loads in `trace_buffer`.
        self.trace_buffer.iter().zip(words).for_each(|(place, word)| place.store(word, Release));
    }

    /// Whether the next MPI call should be noted with [`sample`](Self::sample).
    #[inline]
    pub fn wants_sample(&self) -> bool {
        self.attention.load(Relaxed) & SAMPLE_WANTED != 0
    }

    /// Notes that the rank is in this call now.
    #[cold]
    pub fn sample(&self, call: &str) {
        self.attention.fetch_and(!SAMPLE_WANTED, Relaxed);
        let padded = call.bytes().chain(std::iter::repeat(0));
        self.sampled_in.iter().zip(padded).for_each(|(place, byte)| place.store(byte, Relaxed));
        // Pairs with the Acquire load in `last_sample`.
        self.sampled_at.store(Moment::now().0, Release);
    }

    /// Chooses what a deadlock leads to.
    pub fn set_reaction(&self, reaction: Reaction) {
        self.reaction.store(reaction as u32, Relaxed);
    }

    /// Says whether the program has promised that no second thread calls MPI while one is in it.
    pub fn set_one_caller(&self, promised: bool) {
        self.has_one_caller.store(promised.into(), SeqCst);
    }

    /// Asks to be woken soon, since it waits for a send that `--check` holds back.
    pub fn note_hold(&self) {
        self.holds_send.store(1, SeqCst);
    }

    /// Sleeps on `bell` as a thread that can do nothing until another rank or thread rings it.
    pub fn sleep(&self, bell: &Doorbell, ticket: Ticket) {
        let is_mine = |asleep: u64| (asleep >> 32) as u32 == ticket.0;
        let enter = |asleep| {
            let others = if is_mine(asleep) { asleep } else { u64::from(ticket.0) << 32 };
            bell.is_silent_since(ticket).then_some(others + 1)
        };
        if self.asleep.fetch_update(SeqCst, SeqCst, enter).is_ok() {
            bell.sleep(ticket);
            // With another ticket in place, this thread's count has already gone.
            let _ = self
                .asleep
                .fetch_update(SeqCst, SeqCst, |asleep| is_mine(asleep).then(|| asleep - 1));
        }
    }

    /// The open query, unless it is the one that this thread has `answered`.
    #[inline]
    pub fn new_query(&self, answered: Query) -> Option<Query> {
        // Pairs with the Release store in `ask`.
        let query = Query(self.query.load(Acquire));
        (query != answered && query != Query::default() && !query.has_lapsed()).then_some(query)
    }

    /// Adds one thread's answer, if there is room for it.
    pub fn add_report(&self, report: &WaitReport) {
        let line = serde_json::to_string(report).unwrap_or_default() + "\n";
        let grow = |len: u32| {
            Some(len as usize + line.len()).filter(|&end| end <= REPORT_BYTES).map(|end| end as u32)
        };
        if let Ok(start) = self.reports_len.fetch_update(Relaxed, Relaxed, grow) {
            self.reports[start as usize..]
                .iter()
                .zip(line.bytes())
                .for_each(|(place, byte)| place.store(byte, Relaxed));
        }
    }
}

/// The observer's side.
impl Logbook {
    pub(crate) fn ask_for_sample(&self) {
        if self.attention.load(Relaxed) & SAMPLE_WANTED == 0 {
            self.attention.fetch_or(SAMPLE_WANTED, Relaxed);
        }
    }

    pub(crate) fn ask_to_record(&self, Wanted { timeline, profile }: Wanted) {
        self.attention.fetch_or(
            u32::from(timeline) * TRACE_WANTED + u32::from(profile) * PROFILE_WANTED,
            Relaxed,
        );
    }

    pub(crate) fn await_last_place(&self) -> Option<String> {
        await_briefly(|| self.farewell.load(SeqCst) != 1);
        self.last_place().filter(|it| !it.is_empty())
    }

    pub(crate) fn is_finalizing(&self) -> bool {
        self.is_finalizing.load(SeqCst) != 0
    }

    pub(crate) fn polling(&self) -> Option<(i32, Moment)> {
        let since = self.polling_since.load(Relaxed);
        (since != 0 && Moment(self.sampled_at.load(Relaxed)).elapsed() < FRESH)
            .then(|| (self.poller.load(Relaxed), Moment(since)))
    }

    pub(crate) fn trace_buffer(&self) -> Option<SharedId> {
        let words = self.trace_buffer.each_ref().map(|word| word.load(Acquire));
        (!words.contains(&0)).then(|| zerocopy::transmute!(words))
    }

    pub(crate) fn last_sample(&self) -> Option<(String, Moment)> {
        let at = self.sampled_at.load(Acquire);
        (at != 0).then(|| (text_of(&self.sampled_in).trim_end_matches('\0').to_owned(), Moment(at)))
    }

    pub(crate) fn reaction(&self) -> Reaction {
        [Reaction::Abort, Reaction::Warn, Reaction::Off]
            [self.reaction.load(Relaxed).min(2) as usize]
    }

    pub(crate) fn holds_send(&self) -> bool {
        self.holds_send.load(SeqCst) != 0
    }

    /// The caller rings the rank's bell if it held one, and the rank then notes whether it still does.
    pub(crate) fn take_hold(&self) -> bool {
        self.holds_send.swap(0, SeqCst) != 0
    }

    pub(crate) fn has_one_caller(&self) -> bool {
        self.has_one_caller.load(SeqCst) != 0
    }

    /// The sleep that some threads are in, and their number, if nobody has rung since it began.
    pub(crate) fn sleepers(&self, bell: &Doorbell) -> Option<(Ticket, usize)> {
        let asleep = self.asleep.load(SeqCst);
        let (ticket, count) = (Ticket((asleep >> 32) as u32), asleep as u32 as usize);
        (count > 0 && bell.is_silent_since(ticket)).then_some((ticket, count))
    }

    pub(crate) fn is_being_asked(&self) -> bool {
        self.new_query(Query::default()).is_some()
    }

    pub(crate) fn ask(&self, query: Query) {
        self.written().iter().for_each(|place| place.store(0, Relaxed));
        self.reports_len.store(0, Relaxed);
        self.query.store(query.0, Release);
        self.attention.fetch_or(SAMPLE_WANTED, SeqCst);
    }

    pub(crate) fn close(&self, query: Query) {
        let _ = self.query.compare_exchange(query.0, 0, Relaxed, Relaxed);
    }

    /// The answers so far. One that is still being written holds zeroes, and so does not parse.
    pub(crate) fn reports(&self) -> Vec<WaitReport> {
        text_of(self.written()).lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    fn written(&self) -> &[AtomicU8] {
        &self.reports[..REPORT_BYTES.min(self.reports_len.load(Relaxed) as usize)]
    }
}

fn text_of(bytes: &[AtomicU8]) -> String {
    String::from_utf8_lossy(&bytes.iter().map(|byte| byte.load(Relaxed)).collect::<Vec<u8>>())
        .into_owned()
}
