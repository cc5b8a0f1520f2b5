//! Info objects (chapter 10): hints as text.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

/// Keys with values, in the order in which they were first set. The last key takes the place of
/// one that is removed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Info(IndexMap<String, String, FxBuildHasher>);

impl Info {
    /// An info object with no keys.
    pub const fn new() -> Self {
        Self(IndexMap::with_hasher(FxBuildHasher))
    }

    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// Adds `key`, or replaces its value.
    pub fn set(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.0.insert(key.into(), value.into());
    }

    /// Removes `key` and returns its value.
    pub fn remove(&mut self, key: &str) -> Option<String> {
        self.0.swap_remove(key)
    }

    /// The key at `index` in that order.
    pub fn key(&self, index: usize) -> Option<&str> {
        self.0.get_index(index).map(|(key, _)| key.as_str())
    }

    /// The keys with their values.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<K: Into<String>, V: Into<String>> Extend<(K, V)> for Info {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        entries.into_iter().for_each(|(key, value)| self.set(key, value));
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Info {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut info = Self::new();
        info.extend(entries);
        info
    }
}
