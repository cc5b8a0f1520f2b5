//! Halo exchanges and redistributions. The first one of some arrays makes a plan, and checks that
//! all ranks name the same arrays; later ones only look it up.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use transom_comm::{Result, Similarity, bail};
use transom_transport::locked;
use zerocopy::IntoBytes;

use crate::collective::check_same;
use crate::exchange::{Epochs, Exchange, Flow, Neighbours};
use crate::{Array, Synchronization, product_text};

/// A movement of cells that all ranks make together.
#[derive(Clone, Copy)]
pub enum Transfer<'a> {
    /// Fills the halos of these arrays, in one synchronisation.
    Halos(&'a [&'a Array]),
    /// Copies the first array to the second, which has the same shape and type.
    Redistribution(&'a [&'a Array; 2]),
}

/// The kind of transfer, then a number for each array that is the same on all ranks.
type Key = SmallVec<[u64; 8]>;

pub(crate) type SharedPlan = Arc<Mutex<Plan>>;

pub(crate) struct Plan {
    exchange: Exchange,
    is_begun: bool,
}

impl Plan {
    /// Its arrays stay busy, so it never runs again.
    pub(crate) fn abandon(&mut self) {
        self.is_begun = false;
        self.exchange.settle();
    }
}

/// Each plan with what tells whether its arrays still exist.
#[derive(Default)]
pub(crate) struct Plans(FxHashMap<Key, (SharedPlan, Vec<Alive>)>);

type Alive = Weak<Mutex<Option<SharedPlan>>>;

impl Transfer<'_> {
    fn arrays(&self) -> &[&Array] {
        match *self {
            Transfer::Halos(arrays) => arrays,
            Transfer::Redistribution(arrays) => arrays,
        }
    }

    fn key(&self) -> Key {
        let numbers = self.arrays().iter().map(|array| array.communicator.context().0);
        [matches!(self, Transfer::Halos(_)).into()].into_iter().chain(numbers).collect()
    }

    fn find(&self) -> Option<SharedPlan> {
        locked(&self.arrays().first()?.plans).0.get(&self.key()).map(|found| found.0.clone())
    }

    /// Whether it has its plan, without which beginning waits for all ranks.
    pub fn is_planned(&self) -> bool {
        self.find().is_some()
    }

    /// Starts to move the cells. Collective.
    ///
    /// # Safety
    /// Until it has ended, or its arrays are settled, nothing may write the cells that it reads,
    /// and no reference may exist to those that it writes.
    pub unsafe fn begin(&self) -> Result<()> {
        let arrays = self.arrays();
        if arrays.is_empty() {
            return Ok(());
        }
        if arrays.iter().any(|array| array.is_busy.load(Relaxed)) {
            bail!(RmaSync, "the array's last exchange was begun but never ended");
        }
        let shared = self.find().map_or_else(|| self.plan(), Ok)?;
        for array in arrays {
            array.is_busy.store(true, Relaxed);
            *locked(&array.latest) = Some(shared.clone());
        }
        let mut plan = locked(&shared);
        plan.is_begun = true;
        plan.exchange.begin().inspect_err(|_| plan.abandon())
    }

    /// Says whether all cells have arrived, and the other ranks have what they need. If it has
    /// given up at the `deadline`, it is to be called again. Collective.
    pub fn end(&self, deadline: Option<Instant>) -> Result<bool> {
        if self.arrays().is_empty() {
            return Ok(true);
        }
        let shared = self.find();
        let Some(mut plan) = shared.as_deref().map(locked).filter(|plan| plan.is_begun) else {
            bail!(RmaSync, "no exchange of just these arrays, in this order, has been begun");
        };
        let has_ended = plan.exchange.end(deadline).inspect_err(|_| plan.abandon())?;
        if has_ended {
            plan.is_begun = false;
            self.arrays().iter().for_each(|array| array.is_busy.store(false, Relaxed));
        }
        Ok(has_ended)
    }

    /// Both in one. Collective.
    ///
    /// # Safety
    /// As for [`begin`](Self::begin).
    pub unsafe fn run(&self) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.begin() }.and_then(|()| self.end(None)).map(drop)
    }

    #[cold]
    fn plan(&self) -> Result<SharedPlan> {
        let (arrays, key) = (self.arrays(), self.key());
        let (first, communicator) = (arrays[0], arrays[0].communicator.duplicate()?);
        communicator.agree(self.check())?;
        check_same(&communicator, key.as_bytes(), "list of arrays to exchange or redistribute")?;
        let flows: Vec<Flow> = match *self {
            Transfer::Halos(_) => arrays.iter().map(|array| flow(array, array)).collect(),
            Transfer::Redistribution([from, to]) => vec![Flow { halos: None, ..flow(from, to) }],
        };
        // SAFETY: a plan runs only when all its arrays are named, and `begin` asks for the rest.
        // A block moves only if its array stays busy.
        let exchange = unsafe {
            match first.window.clone() {
                Some(window)
                    if arrays.len() == 1 && first.synchronization != Synchronization::Notify =>
                {
                    Exchange::Epochs(Epochs::new(
                        communicator,
                        window,
                        &flows[0],
                        first.synchronization,
                    )?)
                }
                _ => Exchange::Neighbours(Neighbours::new(communicator, &flows)?),
            }
        };
        let plan = Arc::new(Mutex::new(Plan { exchange, is_begun: false }));
        let alive = arrays.iter().map(|array| Arc::downgrade(&array.latest)).collect();
        let plans = &mut locked(&first.plans).0;
        plans.retain(|_, (_, arrays)| arrays.iter().all(|array| array.strong_count() > 0));
        plans.insert(key, (plan.clone(), alive));
        Ok(plan)
    }

    fn check(&self) -> Result<()> {
        let arrays = self.arrays();
        for (index, array) in arrays.iter().enumerate() {
            if array.communicator.group().compare(arrays[0].communicator.group())
                != Similarity::Identical
            {
                bail!(Comm, "the arrays must be spread over the same ranks, in the same order");
            }
            if arrays[..index].iter().any(|earlier| std::ptr::eq(*earlier, *array)) {
                bail!(Arg, "an array is named twice");
            }
        }
        let Transfer::Redistribution([from, to]) = self else { return Ok(()) };
        if from.shape() != to.shape() {
            let (from, to) = (product_text(from.shape()), product_text(to.shape()));
            bail!(Dims, "an array of {from} cannot be redistributed to one of {to}");
        }
        if from.scalar != to.scalar {
            bail!(
                Type,
                "an array of {} cannot be redistributed to one of {}",
                from.scalar,
                to.scalar
            );
        }
        Ok(())
    }
}

fn flow<'a>(from: &'a Array, to: &'a Array) -> Flow<'a> {
    Flow {
        scalar: to.scalar,
        order: to.order(),
        from: from.blocks(),
        to: to.blocks(),
        halos: Some(&to.topology),
    }
}
