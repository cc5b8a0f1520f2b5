//! The rank's side.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use transom_transport::{Host, SharedMemory};

use super::*;
use crate::Moment;

/// One rank's buffer.
pub struct Recorder {
    buffer: SharedMemory,
    /// How many events it keeps.
    room: usize,
    /// The address of each name's text. One name may have several.
    names: [AtomicUsize; MOST_NAMES],
}

/// A call that has begun.
#[derive(Clone, Copy)]
pub struct Begun {
    event: usize,
    name: usize,
    start: Moment,
}

fn thread() -> u64 {
    thread_local!(static THREAD: u64 = (nix::unistd::gettid().as_raw() as u64) << 32);
    THREAD.with(|thread| *thread)
}

fn store_text(words: &[AtomicU64], text: &[u8]) {
    for (word, letters) in words.iter().zip(text.chunks(8)) {
        word.store(letters.iter().rfold(0, |word, &it| word << 8 | u64::from(it)), Relaxed);
    }
}

impl Recorder {
    /// Makes this rank's buffer. It must never be dropped, since the launcher reads it after the rank's end.
    pub fn new(
        host: &'static Host,
        logbook: &Logbook,
        start: Moment,
    ) -> transom_transport::Result<Self> {
        let room = if logbook.wanted().timeline { MOST_EVENTS } else { 0 };
        let buffer = host.allocate((EVENTS + room * EVENT_WORDS) * size_of::<u64>())?;
        logbook.set_trace_buffer(buffer.id());
        let recorder = Self { buffer, room, names: [const { AtomicUsize::new(0) }; MOST_NAMES] };
        recorder.words()[FIRST_START].store(start.0, Relaxed);
        Ok(recorder)
    }

    fn words(&self) -> &[AtomicU64] {
        self.buffer.atomics(0, EVENTS + self.room * EVENT_WORDS)
    }

    fn number_of(&self, name: &'static str) -> usize {
        // The linker lets one name be the start of another.
        let key = name.as_ptr().addr() ^ name.len() << 56;
        let mut numbers = (0..MOST_NAMES).map(|step| (key % 1021 + step) % MOST_NAMES);
        let takes = |&number: &usize| match self.names[number].load(Relaxed) {
            0 => {
                let taken = self.names[number].compare_exchange(0, key, Relaxed, Relaxed);
                let text = &self.words()[NAMES + number * NAME_WORDS..][2..NAME_WORDS];
                taken.map(|_| store_text(text, name.as_bytes())).is_ok() || taken == Err(key)
            }
            known => known == key,
        };
        numbers.find(takes).unwrap_or(0)
    }

    fn event(&self, number: usize) -> Option<&[AtomicU64]> {
        (number < self.room).then(|| &self.words()[EVENTS + number * EVENT_WORDS..][..EVENT_WORDS])
    }

    fn add_event(&self, words: [u64; EVENT_WORDS]) -> usize {
        let number =
            if self.room == 0 { 0 } else { self.words()[BEGUN].fetch_add(1, Relaxed) as usize };
        let places = self.event(number).unwrap_or_default();
        places.iter().zip(words).rev().for_each(|(place, word)| place.store(word, Relaxed));
        number
    }

    /// Notes that this thread entered the call `name` at `start`.
    pub fn begin(&self, name: &'static str, start: Moment) -> Begun {
        let name = self.number_of(name);
        Begun { event: self.add_event([start.0, 0, thread() | name as u64]), name, start }
    }

    /// Notes that the call has returned, and gives its nanoseconds. One from within another's
    /// callback adds nothing to the totals.
    pub fn end(&self, Begun { event, name, start }: Begun, is_outermost: bool) -> u64 {
        let (words, end) = (self.words(), Moment::now().0);
        self.event(event).inspect(|event| event[1].store(end, Relaxed));
        words[LAST_END].store(end, Relaxed);
        if !is_outermost {
            return 0;
        }
        words[NAMES + name * NAME_WORDS].fetch_add(1, Relaxed);
        words[NAMES + name * NAME_WORDS + 1].fetch_add(end - start.0, Relaxed);
        end - start.0
    }

    /// Whether it keeps events.
    pub fn has_timeline(&self) -> bool {
        self.room > 0
    }

    /// Notes a send. Messages that must not overtake each other have the same `digest`.
    pub fn send(&self, digest: u64) {
        self.add_event([Moment::now().0, digest, thread() | u64::from(SEND)]);
    }

    /// Keeps a place for a receive, since receives match in the order in which they are posted.
    pub fn post(&self) -> usize {
        self.add_event([0; EVENT_WORDS])
    }

    /// Notes that the program has seen that receive complete.
    pub fn receive(&self, place: usize, digest: u64) {
        let words = [Moment::now().0, digest, thread() | u64::from(RECEIVE)];
        let places = self.event(place).unwrap_or_default();
        places.iter().zip(words).rev().for_each(|(place, word)| place.store(word, Relaxed));
    }

    /// Leaves the rank's profile for the launcher.
    pub fn leave(&self, profile: &Profile) {
        let (text, room) =
            (serde_json::to_vec(profile).unwrap_or_default(), &self.words()[PROFILE..EVENTS]);
        store_text(room, &text);
        self.words()[PROFILE_LEN].store(text.len().min(size_of_val(room)) as u64, Relaxed);
    }
}
