//! Checks the real ring and wake-up code under loom, which tries every interleaving and
//! every reordering that the memory model allows, and fails if all threads end up asleep.

#![allow(dead_code, reason = "the models include whole source files")]

#[path = "../src/doorbell.rs"]
mod doorbell;
#[path = "../src/ring.rs"]
mod ring;

mod sync {
    pub use loom::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};
    use loom::sync::{Condvar, Mutex};

    type Queue = (Mutex<()>, Condvar);

    loom::lazy_static! {
        static ref QUEUES: std::sync::Mutex<Vec<(usize, std::sync::Arc<Queue>)>> = Default::default();
    }

    /// The kernel's wait queue for `word`.
    pub fn queue<T>(word: &T) -> std::sync::Arc<Queue> {
        let (mut queues, address) = (QUEUES.lock().unwrap(), std::ptr::from_ref(word).addr());
        if !queues.iter().any(|queue| queue.0 == address) {
            queues.push((address, Default::default()));
        }
        queues.iter().find(|queue| queue.0 == address).unwrap().1.clone()
    }

    pub fn futex_wait(word: &AtomicU32, expected: u32, _: Option<std::time::Duration>) {
        let queue = queue(word);
        let guard = queue.0.lock().unwrap();
        if word.load(Ordering::Relaxed) == expected {
            drop(queue.1.wait(guard));
        }
    }

    pub fn futex_wake(word: &AtomicU32) {
        let queue = queue(word);
        let _guard = queue.0.lock().unwrap();
        queue.1.notify_all();
    }
}

use std::sync::Arc;

use doorbell::{Doorbell, Watch};
use loom::thread::spawn;
use ring::{Control, Line, Reader, Ring, Writer};
use sync::Ordering::Relaxed;
use sync::{AtomicU32, AtomicU64};

#[derive(Default)]
struct Pair {
    control: Control,
    lines: [Line; 4],
    watched: AtomicU64,
    reader_bell: Doorbell,
    writer_bell: Doorbell,
}

impl Pair {
    fn ring(&self) -> Ring<'_> {
        Ring { control: &self.control, lines: &self.lines }
    }

    fn watch(&self) -> Watch<'_> {
        Watch { word: &self.watched, bit: 1 }
    }
}

fn check(preemptions: usize, model: impl Fn() + Sync + Send + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(model);
}

fn wait_for<T>(bell: &Doorbell, mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        let ticket = bell.arm();
        match attempt() {
            Some(found) => return found,
            None => bell.sleep(ticket),
        }
    }
}

/// Sends records of these many lines through a ring of four, with both ends sleeping whenever they can.
fn carry(lengths: &'static [usize], preemptions: usize, reader_forgets: bool) {
    // Payload that would pass for the stamp of a one-line record in the second lap.
    const DECOY: u32 = 0xbad << 10 | 1 << 2 | 2;
    check(preemptions, move || {
        let pair = Arc::new(Pair::default());
        sync::queue(&pair.reader_bell);
        sync::queue(&pair.writer_bell);
        let theirs = pair.clone();
        let sender = spawn(move || {
            let mut writer = Writer::new(theirs.ring());
            for (number, &count) in (1..).zip(lengths) {
                let lines = writer.reserve(count).unwrap_or_else(|| {
                    wait_for(&theirs.writer_bell, || {
                        writer.ask_for_room();
                        writer.reserve(count)
                    })
                });
                lines[count - 1].0[1].store(number, Relaxed);
                lines[1..].iter().for_each(|line| line.0[0].store(DECOY, Relaxed));
                writer.publish(count, number);
                theirs.watch().announce(&theirs.reader_bell);
            }
        });
        let mut reader = Reader::new(pair.ring());
        for (number, &count) in (1..).zip(lengths) {
            let (label, lines) = wait_for(&pair.reader_bell, || {
                (Watch::watched(&pair.watched) != 0).then(|| reader.peek())?
            });
            assert_eq!(
                (label, lines.len(), lines[count - 1].0[1].load(Relaxed)),
                (number, count, number)
            );
            if reader.consume(count, false) {
                pair.writer_bell.ring();
            }
            if reader_forgets {
                pair.watch().forget(|| reader.peek().is_some());
            }
        }
        sender.join().unwrap();
    });
}

#[test]
fn old_payload_is_never_taken_for_a_stamp() {
    carry(&[2, 2, 1, 1], 2, false);
}

#[test]
fn records_are_padded_past_the_end_of_the_ring() {
    carry(&[2, 1, 2, 1], 2, false);
}

#[test]
fn a_forgotten_sender_is_heard_again() {
    carry(&[1, 1], 3, true);
}

#[test]
fn one_ring_wakes_every_sleeper() {
    check(2, || {
        let shared = Arc::new((Doorbell::default(), AtomicU32::new(0)));
        sync::queue(&shared.0);
        let sleepers = [shared.clone(), shared.clone()].map(|shared| {
            spawn(move || {
                wait_for(&shared.0, || Some(shared.1.load(Relaxed)).filter(|&value| value != 0))
            })
        });
        shared.1.store(7, Relaxed);
        shared.0.ring();
        assert_eq!(sleepers.map(|sleeper| sleeper.join().unwrap()), [7, 7]);
    });
}
