//! Values cached on a communicator, each under its type.

use std::any::{Any, TypeId};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Communicator;

/// A value that a library keeps on a communicator. It is dropped with the communicator.
pub trait Attribute: Send + Sync + Sized + 'static {
    /// The value for a duplicate of the communicator. By default it gets none.
    fn duplicate(self: Arc<Self>) -> Option<Arc<Self>> {
        None
    }
}

type Value = Arc<dyn Any + Send + Sync>;

#[derive(Clone)]
struct Entry {
    key: TypeId,
    value: Value,
    duplicate: fn(Value) -> Option<Value>,
}

/// The lock is never held while a user's code runs.
#[derive(Default)]
pub(super) struct Attributes(Mutex<Vec<Entry>>);

impl Attributes {
    fn lock(&self) -> MutexGuard<'_, Vec<Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn copy_to(&self, other: &Attributes) {
        let entries = self.lock().clone();
        let copy = |entry: Entry| Some(Entry { value: (entry.duplicate)(entry.value)?, ..entry });
        let copies = entries.into_iter().filter_map(copy).collect();
        *other.lock() = copies;
    }
}

impl<F> Communicator<F> {
    /// Stores this process's value of type `A`, and returns the one before.
    pub fn set_attribute<A: Attribute>(&self, value: A) -> Option<Arc<A>> {
        let duplicate = |value: Value| Some(A::duplicate(value.downcast().ok()?)? as Value);
        let entry = Entry { key: TypeId::of::<A>(), value: Arc::new(value), duplicate };
        let mut entries = self.shared.attributes.lock();
        let before = take(&mut entries);
        entries.push(entry);
        before
    }

    /// The value of type `A`.
    pub fn attribute<A: Attribute>(&self) -> Option<Arc<A>> {
        let entries = self.shared.attributes.lock();
        entries.iter().find(|entry| entry.key == TypeId::of::<A>())?.value.clone().downcast().ok()
    }

    /// Removes the value of type `A`.
    pub fn remove_attribute<A: Attribute>(&self) -> Option<Arc<A>> {
        take(&mut self.shared.attributes.lock())
    }
}

fn take<A: Attribute>(entries: &mut Vec<Entry>) -> Option<Arc<A>> {
    let index = entries.iter().position(|entry| entry.key == TypeId::of::<A>())?;
    entries.remove(index).value.downcast().ok()
}
