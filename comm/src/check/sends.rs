//! Sends whose buffers change in flight, that work only thanks to buffering, or that nobody receives.
//!
//! Every send is made synchronous, as the standard allows. A short one sends a copy, so it can be
//! let go at any time, as if it had been buffered. That happens, with a warning, when the launcher
//! has proven that no rank can go on. A job whose ranks poll yields no proof, so it also happens,
//! in silence, after some time.

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use transom_datatype::{Buffer, Footprint};
use transom_diagnose::NUDGE_PERIOD;
use transom_transport::locked;

use super::{Loan, Signature, Site, Use, error, findings, warning};
use crate::completion::Outcome;
use crate::engine::{Outgoing, eager_limit};
use crate::point_to_point::start_copy;
use crate::request::Hook;
use crate::state::{engine, logbook};
use crate::{Request, Result, SendMode, Status, blocked, host};

const LONGEST_HOLD: Duration = Duration::from_secs(2);
/// After this many holds that came to nothing, the sends of a site are held no more.
const MOST_FRUITLESS_HOLDS: u32 = 2;

static FRUITLESS_HOLDS: Mutex<BTreeMap<Site, u32>> = Mutex::new(BTreeMap::new());
/// The sends that were not known to be received when last looked at.
static UNRECEIVED: Mutex<Vec<(Request, Sent)>> = Mutex::new(Vec::new());

#[derive(Clone, Copy)]
struct Sent {
    site: Site,
    outgoing: Outgoing,
    bytes: usize,
}

struct Send {
    operation: Request,
    seen: OnceLock<Outcome>,
    sent: Sent,
    /// The program's buffer, and its checksum at the start.
    contents: Option<(Buffer, u32)>,
    hold: Mutex<Hold>,
    /// Until the program has seen it complete.
    loan: Mutex<Option<Loan>>,
}

enum Hold {
    /// It ends only when it has been received.
    Firm,
    Unheeded,
    /// The program has been waiting for it without a break.
    Awaited {
        since: Instant,
        latest: Instant,
    },
}

/// Starts a send. A blocking one cannot have its buffer changed.
#[cold]
pub(crate) fn send(
    outgoing: Outgoing,
    buffer: &Buffer,
    mode: SendMode,
    blocks: bool,
) -> Result<Request> {
    let outgoing = Outgoing { note: Signature::of(buffer).0, synchronous: true, ..outgoing };
    let sent = Sent { site: Site::here(), outgoing, bytes: buffer.len() };
    super::clock::send_ahead(outgoing.to, outgoing.envelope);
    let would_be_buffered =
        mode != SendMode::Synchronous && buffer.len() <= eager_limit(host(), outgoing);
    let operation = match would_be_buffered || mode == SendMode::Buffered {
        true => start_copy(outgoing, buffer)?,
        false => engine().start_send(outgoing, buffer, Vec::new()).into(),
    };
    let mut unreceived = locked(&UNRECEIVED);
    if unreceived.len() == unreceived.capacity() {
        unreceived.retain(|(operation, _)| !operation.is_complete());
        let len = unreceived.len();
        unreceived.reserve(len);
    }
    unreceived.push((operation.clone(), sent));
    drop(unreceived);
    if mode == SendMode::Buffered {
        return Ok(if would_be_buffered {
            Request::done(Ok(Status::default()))
        } else {
            operation
        });
    }
    let contents = (!blocks).then(|| (buffer.clone(), checksum(buffer)));
    let hold = Mutex::new(if would_be_buffered { Hold::Unheeded } else { Hold::Firm });
    let loan = Mutex::new((!blocks).then(|| Loan::new(buffer, buffer.len(), Use::Send, sent.site)));
    Ok(Request::hooked(Send { operation, seen: OnceLock::new(), sent, contents, hold, loan }))
}

/// Tells whether two buffers hold the same data.
pub fn checksum(buffer: &Buffer) -> u32 {
    checksum_of_start(buffer, buffer.len())
}

/// That of the first `bytes`.
pub fn checksum_of_start(buffer: &Buffer, bytes: usize) -> u32 {
    sum(bytes, |from, chunk| buffer.pack(from, chunk))
}

/// That of the data in `footprint`, whose offsets count from `base`.
///
/// # Safety
/// Those bytes are readable.
pub unsafe fn checksum_at(base: usize, footprint: &Footprint) -> u32 {
    // SAFETY: the caller's promise.
    sum(footprint.bytes(), |from, chunk| unsafe { footprint.pack(base, from, chunk) })
}

fn sum(bytes: usize, pack: impl Fn(usize, &mut [u8])) -> u32 {
    const CHUNK: usize = 32 << 10;
    let (mut hasher, mut chunk) = (crc32fast::Hasher::new(), vec![0; bytes.min(CHUNK)]);
    for from in (0..bytes).step_by(CHUNK) {
        let chunk = &mut chunk[..CHUNK.min(bytes - from)];
        pack(from, chunk);
        hasher.update(chunk);
    }
    hasher.finalize()
}

impl Sent {
    fn in_words(&self) -> String {
        let message = blocked::message(self.outgoing.envelope);
        format!("{message} ({} bytes) to {}", self.bytes, host().in_words(self.outgoing.to))
    }
}

impl Hook for Send {
    fn outcome(&self) -> Option<&Outcome> {
        self.seen.get().or_else(|| {
            let outcome = self
                .operation
                .outcome()
                .cloned()
                .or_else(|| self.lets_go().then(Outcome::default))?;
            Some(self.seen.get_or_init(|| {
                locked(&self.loan).take();
                self.check_contents();
                outcome
            }))
        })
    }

    fn cancel(&self) {
        if self.seen.get().is_none() {
            *locked(&self.hold) = Hold::Firm;
            self.operation.cancel();
        }
    }
}

impl Send {
    /// Whether the program may go on although the operation has not finished.
    fn lets_go(&self) -> bool {
        let (site, now, mut hold) = (self.sent.site, Instant::now(), locked(&self.hold));
        let since = match *hold {
            Hold::Firm => return false,
            Hold::Awaited { since, latest } if now - latest < NUDGE_PERIOD * 2 => since,
            Hold::Awaited { .. } | Hold::Unheeded => now,
        };
        *hold = Hold::Awaited { since, latest: now };
        logbook().note_hold();
        let mut holds = locked(&FRUITLESS_HOLDS);
        let fruitless = holds.entry(site).or_default();
        let is_stuck = blocked::is_releasing();
        if is_stuck {
            findings().count_release();
        }
        if *fruitless >= MOST_FRUITLESS_HOLDS {
            return true;
        }
        if !is_stuck {
            let is_overdue = now - since >= LONGEST_HOLD;
            *fruitless += u32::from(is_overdue);
            return is_overdue;
        }
        *fruitless = MOST_FRUITLESS_HOLDS;
        drop((holds, hold));
        warning("a send returns only because its message is buffered", site, || {
            let sent = self.sent.in_words();
            format!(
                "it sends {sent}, and no rank could go on until it had returned\na longer message, or another MPI library, may deadlock here"
            )
        });
        true
    }

    fn check_contents(&self) {
        if self.contents.as_ref().is_some_and(|(buffer, before)| checksum(buffer) != *before) {
            error("a send buffer was changed while the send was pending", self.sent.site, || {
                let sent = self.sent.in_words();
                format!(
                    "it sends {sent}; leave the buffer alone until a wait or test has ended the send"
                )
            });
        }
    }
}

/// Called once every rank has finished its receives and their answers have arrived.
pub(crate) fn report_unreceived() {
    let unreceived = std::mem::take(&mut *locked(&UNRECEIVED));
    for (_, sent) in unreceived.into_iter().filter(|(operation, _)| !operation.is_complete()) {
        warning("a message was never received", sent.site, || {
            format!("it sends {}", sent.in_words())
        });
    }
}
