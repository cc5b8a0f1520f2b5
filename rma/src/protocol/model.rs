//! The protocols under loom, which fails a model on a data race or when all ranks sleep.

use std::cell::Cell;
use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicU64, Ordering::SeqCst, fence};
use loom::sync::{Condvar, Mutex};

use super::LockMode::{Exclusive, Shared};
use super::gate::CLAIM_AGE;
use super::{Exposures, Locks, Scheduler, Scope, Time, Word};

/// Loom weakens sequentially consistent accesses to acquire and release, but honours fences.
struct Fenced(AtomicU64);

impl Fenced {
    fn with<R>(&self, access: impl FnOnce(&AtomicU64) -> R) -> R {
        fence(SeqCst);
        let result = access(&self.0);
        fence(SeqCst);
        result
    }
}

impl Word for Fenced {
    fn get(&self) -> u64 {
        self.with(|word| word.load(SeqCst))
    }

    fn exchange(&self, value: u64) -> u64 {
        self.with(|word| word.swap(value, SeqCst))
    }

    fn add(&self, amount: u64) -> u64 {
        self.with(|word| word.fetch_add(amount, SeqCst))
    }

    fn subtract(&self, amount: u64) -> u64 {
        self.with(|word| word.fetch_sub(amount, SeqCst))
    }

    fn set_bits(&self, bits: u64) -> u64 {
        self.with(|word| word.fetch_or(bits, SeqCst))
    }

    fn clear_bits(&self, bits: u64) -> u64 {
        self.with(|word| word.fetch_and(!bits, SeqCst))
    }

    fn change(&self, change: impl FnMut(u64) -> Option<u64>) -> bool {
        self.with(|word| word.fetch_update(SeqCst, SeqCst, change).is_ok())
    }
}

/// How time passes for the ranks.
#[derive(Clone, Copy, PartialEq)]
enum Clock {
    /// No claim grows old.
    Still,
    /// Lower ranks' claims hold higher ranks back, and only a wake ends that.
    InSpell,
    /// The same, but a sleeper's alarm goes off.
    Alarms,
}

struct World {
    words: Vec<Fenced>,
    bells: Vec<(Mutex<bool>, Condvar)>,
    /// One value of window memory per rank.
    memory: Vec<UnsafeCell<u64>>,
    signal: Fenced,
}

// SAFETY: loom runs one thread at a time, and reports accesses to `memory` that are unordered.
unsafe impl Sync for World {}

struct Rank {
    world: Arc<World>,
    rank: usize,
    clock: Clock,
    now: Cell<Time>,
}

impl Scheduler for Rank {
    fn rank(&self) -> usize {
        self.rank
    }

    fn now(&self) -> Time {
        self.now.get()
    }

    fn wake(&self, rank: usize) {
        let (rung, bell) = &self.world.bells[rank];
        *rung.lock().unwrap() = true;
        bell.notify_one();
    }
}

impl Rank {
    fn wait(&self, mut alarm: Option<Time>, mut ready: impl FnMut() -> bool) {
        while !ready() {
            if let Some(time) = alarm.take().filter(|_| self.clock == Clock::Alarms) {
                self.now.set(time);
                continue;
            }
            let (rung, bell) = &self.world.bells[self.rank];
            let mut rung = rung.lock().unwrap();
            while !std::mem::take(&mut *rung) {
                rung = bell.wait(rung).unwrap();
            }
        }
    }

    fn locked(&self, scope: Scope, body: impl FnOnce()) {
        let locks = Locks::new(&self.world.words, self.world.bells.len());
        let wait = |alarm, ready: &mut dyn FnMut() -> bool| {
            self.wait(alarm, ready);
            Ok::<_, ()>(())
        };
        locks.acquire(scope, self, wait).unwrap();
        body();
        locks.release(scope, self);
    }

    fn exposures(&self) -> Exposures<'_, Fenced> {
        Exposures::new(&self.world.words, self.world.bells.len())
    }

    fn read(&self, target: usize) -> u64 {
        // SAFETY: loom fails the model if this races with a write.
        self.world.memory[target].with(|value| unsafe { *value })
    }

    fn increment(&self, target: usize) {
        // SAFETY: loom fails the model if this races with any access.
        self.world.memory[target].with_mut(|value| unsafe { *value += 1 });
    }

    /// Takes the lock, and does all that it allows.
    fn exercise(&self, scope: Scope) {
        self.locked(scope, || {
            let (targets, mode) = match scope {
                Scope::One(target, mode) => (target..target + 1, mode),
                Scope::All => (0..self.world.bells.len(), Shared),
            };
            for target in targets {
                let before = self.read(target);
                if mode == Exclusive {
                    self.increment(target);
                }
                // Another rank may run here, and would be seen if it got in.
                self.world.signal.add(0);
                assert_eq!(self.read(target), before + u64::from(mode == Exclusive));
            }
        });
    }
}

fn explore(
    ranks: usize,
    words: usize,
    clock: Clock,
    program: impl Fn(&Rank) + Copy + Send + Sync + 'static,
) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(if ranks == 2 { 4 } else { 2 });
    model.max_branches = 10_000;
    model.check(move || {
        let world = Arc::new(World {
            words: (0..words).map(|_| Fenced(AtomicU64::new(0))).collect(),
            bells: (0..ranks).map(|_| (Mutex::new(false), Condvar::new())).collect(),
            memory: (0..ranks).map(|_| UnsafeCell::new(0)).collect(),
            signal: Fenced(AtomicU64::new(0)),
        });
        let start = |rank: usize| {
            let now = if clock == Clock::Still { 1 } else { 1 + rank as Time * CLAIM_AGE };
            let rank = Rank { world: world.clone(), rank, clock, now: Cell::new(now) };
            loom::thread::spawn(move || program(&rank))
        };
        let threads: Vec<_> = (0..ranks).map(start).collect();
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

fn explore_locks(scopes: &'static [Scope]) {
    for clock in [Clock::Still, Clock::InSpell] {
        explore(scopes.len(), Locks::<Fenced>::words(scopes.len()), clock, |me| {
            me.exercise(scopes[me.rank])
        });
    }
}

#[test]
fn two_writers_take_turns() {
    explore_locks(&[Scope::One(0, Exclusive), Scope::One(0, Exclusive)]);
}

#[test]
fn a_writer_excludes_readers() {
    explore_locks(&[Scope::One(0, Exclusive), Scope::One(0, Shared), Scope::One(0, Shared)]);
}

#[test]
fn lock_all_excludes_writers_of_any_target() {
    explore_locks(&[Scope::All, Scope::One(0, Exclusive), Scope::One(1, Exclusive)]);
}

#[test]
fn a_writer_waits_at_both_gates() {
    explore_locks(&[Scope::One(0, Exclusive), Scope::All, Scope::One(0, Shared)]);
}

#[test]
fn a_waiting_writer_cannot_deadlock_readers_that_wait_for_each_other() {
    for second in [Scope::One(0, Shared), Scope::All] {
        explore(3, Locks::<Fenced>::words(3), Clock::Alarms, move |me| match me.rank {
            0 => me.exercise(Scope::One(0, Exclusive)),
            1 => me.locked(Scope::One(0, Shared), || me.wait(None, || me.world.signal.get() == 1)),
            _ => me.locked(second, || {
                me.world.signal.add(1);
                me.wake(1);
            }),
        });
    }
}

#[test]
fn neighbours_never_mix_up_epochs() {
    explore(2, Exposures::<Fenced>::words(2, 2), Clock::Still, |me| {
        let (exposures, peer) = (me.exposures(), 1 - me.rank);
        for epoch in 1..=2 {
            exposures.post(me.rank, peer, me);
            me.wait(None, || exposures.try_start(peer, me.rank));
            me.increment(peer);
            exposures.complete(&[peer], me);
            me.wait(None, || exposures.has_seen(me.rank, epoch));
            assert_eq!(me.read(me.rank), epoch);
        }
    });
}

#[test]
fn an_origin_waits_for_the_epoch_that_names_it() {
    explore(3, Exposures::<Fenced>::words(3, 3), Clock::Still, |me| {
        let exposures = me.exposures();
        if me.rank == 0 {
            for origin in 1..=2 {
                exposures.post(me.rank, origin, me);
                me.wait(None, || exposures.has_seen(0, origin as u64));
                assert_eq!(me.read(0), origin as u64);
            }
        } else {
            me.wait(None, || exposures.try_start(0, me.rank));
            assert_eq!(me.read(0), me.rank as u64 - 1);
            me.increment(0);
            exposures.complete(&[0], me);
        }
    });
}
