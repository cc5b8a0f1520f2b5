//! A job never hangs in silence: each kind of mistake draws its report, and its correct twin none.

mod checked;
mod everywhere;
mod races;
mod rust;
mod stuck;
mod support;
mod watching;
