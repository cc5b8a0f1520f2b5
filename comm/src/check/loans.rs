//! The buffers that unfinished operations have on loan, and what else touches them meanwhile.

use std::ops::Range;
use std::sync::Mutex;

use transom_datatype::{Buffer, Footprint, FootprintKey, Footprints};
use transom_transport::locked;

use super::{Site, Watched, error};

/// What an operation does with its buffer.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    /// It is a send's.
    Send,
    /// It is a receive's.
    Receive,
    /// A one-sided operation reads it.
    Origin,
    /// One writes it.
    Result,
}

const USES: [Use; 4] = [Use::Send, Use::Receive, Use::Origin, Use::Result];

impl Use {
    fn writes(self) -> bool {
        matches!(self, Use::Receive | Use::Result)
    }

    /// What to say if the two share memory. Much code sends from where it has posted a receive that
    /// cannot match until then, so that passes.
    fn clash(self, other: Use) -> Option<&'static str> {
        match (self, other) {
            (Use::Receive, Use::Receive) => Some("two pending receives write to the same memory"),
            (Use::Send, Use::Receive) | (Use::Receive, Use::Send) => None,
            _ if self.writes() && other.writes() => {
                Some("two unfinished operations write to the same memory")
            }
            _ => (self.writes() || other.writes())
                .then_some("one unfinished operation writes what another reads"),
        }
    }
}

static LENT: Mutex<[Footprints<Site>; USES.len()]> =
    Mutex::new([const { Footprints::new() }; USES.len()]);

/// It lasts until it is dropped.
pub struct Loan {
    usage: Use,
    key: FootprintKey,
    _watched: Watched,
}

impl Loan {
    /// Checks and notes that the call at `site` has the first `bytes` of `buffer`.
    pub fn new(buffer: &Buffer, bytes: usize, usage: Use, site: Site) -> Loan {
        let footprint =
            Footprint::new(buffer.origin() as isize, buffer.datatype().layout(), 0..bytes);
        if usage.writes() {
            check_distinct(&footprint, site);
        }
        let (_watched, mut lent) = (Watched::new(footprint.span()), locked(&LENT));
        let rival = USES.into_iter().find_map(|other| {
            let headline = usage.clash(other)?;
            lent[other as usize].find(&footprint).map(|(&other, bytes)| (headline, other, bytes))
        });
        let key = lent[usage as usize].insert(footprint, site);
        drop(lent);
        if let Some((headline, other, bytes)) = rival {
            error(headline, site, || belongs_to(bytes, "also ", other));
        }
        Loan { usage, key, _watched }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        locked(&LENT)[self.usage as usize].remove(self.key);
    }
}

fn belongs_to(bytes: Range<isize>, also: &str, other: Site) -> String {
    format!(
        "the {} bytes at {:#x} {also}belong to the unfinished {other}",
        bytes.len(),
        bytes.start
    )
}

/// Checks that the call at `site` writes no byte twice (section 5.1).
pub fn check_distinct(written: &Footprint, site: Site) {
    if let Some(bytes) = written.repeated() {
        error("data is stored with a datatype whose entries overlap", site, || {
            format!(
                "two of them cover the same {} bytes; check its strides and their units",
                bytes.len()
            )
        });
    }
}

/// Checks a load or a store of the program's own.
pub(super) fn check_access(bytes: &Footprint, writes: bool, site: impl FnOnce() -> Site) {
    let lent = locked(&LENT);
    let mut rivals = USES.into_iter().filter(|it| writes || it.writes());
    let rival =
        rivals.find_map(|it| lent[it as usize].find(bytes).map(|(&other, bytes)| (other, bytes)));
    drop(lent);
    if let Some((other, bytes)) = rival {
        error("the program touches the buffer of an unfinished operation", site(), || {
            belongs_to(bytes, "", other)
        });
    }
}
