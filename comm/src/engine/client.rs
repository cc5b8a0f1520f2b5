//! The origin's half of the [service](crate::Service): queries out, answers in.
//!
//! It is the origin that sees to it that the target serves: each time that records have moved, it
//! rings the target's service bell, unless the target is polling and for as long as it is.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use slab::Slab;
use transom_datatype::Buffer;
use transom_transport::Host;

use crate::completion::Completion;
use crate::{Error, Process, Status};

/// Some of a buffer's data, by packed offsets.
pub type Stretch = (Buffer, Range<usize>);

/// What an origin sends a handler. The buffers are in use until it has been answered.
#[derive(Default)]
pub struct Query {
    /// The first bytes.
    pub head: Vec<u8>,
    /// The rest, which are read when they leave.
    pub body: Option<Stretch>,
    /// What the answer's bytes fill, in order.
    pub results: VecDeque<Stretch>,
}

struct Unanswered {
    to: Process,
    results: VecDeque<Stretch>,
    completion: Arc<Completion>,
}

/// A target whose bell this process can ring.
#[derive(Default)]
struct Target {
    unanswered: usize,
    is_alerted: bool,
}

pub struct Client {
    host: &'static Host,
    open: Slab<Unanswered>,
    targets: FxHashMap<Process, Target>,
}

impl Client {
    pub fn new(host: &'static Host) -> Self {
        Client { host, open: Slab::new(), targets: FxHashMap::default() }
    }

    #[inline]
    pub fn has_targets(&self) -> bool {
        !self.targets.is_empty()
    }

    /// Gives the number by which the answer will come.
    pub fn begin(
        &mut self,
        to: Process,
        results: VecDeque<Stretch>,
        completion: Arc<Completion>,
    ) -> u32 {
        // This process serves itself whenever it looks for the answer.
        if to != self.host.me() && self.host.capabilities(to).shares_memory {
            self.targets.entry(to).or_default().unanswered += 1;
        }
        self.open.insert(Unanswered { to, results, completion }) as u32
    }

    pub fn note_traffic(&mut self, with: Process) {
        if let Some(target) = self.targets.get_mut(&with) {
            target.is_alerted = false;
        }
    }

    /// Rings for the targets that may not know of their work; with `even_if_polling`, for all of them.
    pub fn alert(&mut self, even_if_polling: bool) {
        for (&process, target) in self.targets.iter_mut().filter(|(_, it)| !it.is_alerted) {
            if even_if_polling || !self.host.is_polling(process) {
                self.host.service_bell(process).ring();
                target.is_alerted = true;
            }
        }
    }

    /// Stores the next bytes of an answer, unless nobody has asked for them.
    pub fn on_piece(&mut self, from: Process, number: u32, mut bytes: &[u8]) -> Option<()> {
        self.note_traffic(from);
        let results = &mut self.open.get_mut(number as usize).filter(|it| it.to == from)?.results;
        while !bytes.is_empty() {
            let (buffer, left) = results.front_mut()?;
            let part = bytes.split_off(..bytes.len().min(left.len()))?;
            buffer.unpack(left.start, part);
            left.start += part.len();
            results.pop_front_if(|(_, left)| left.start == left.end);
        }
        Some(())
    }

    /// Ends a query that has its whole answer, or an `error`.
    pub fn finish(&mut self, from: Process, number: u32, error: Option<Error>) -> Option<()> {
        let is_whole =
            |it: &&Unanswered| it.to == from && (error.is_some() || it.results.is_empty());
        self.open.get(number as usize).filter(is_whole)?;
        let result = error.map_or(Ok(Status::default()), Err);
        self.open.remove(number as usize).completion.finish(result.into());
        if let Some(target) = self.targets.get_mut(&from) {
            *target = Target { unanswered: target.unanswered - 1, is_alerted: false };
            if target.unanswered == 0 {
                self.targets.remove(&from);
            }
        }
        Some(())
    }

    pub fn abandon(&mut self, peer: Process, error: &Error) {
        self.targets.remove(&peer);
        self.open.retain(|_, query| {
            if query.to == peer {
                query.completion.fail(error);
            }
            query.to != peer
        });
    }
}
