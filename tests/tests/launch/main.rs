//! The launcher, the compiler wrappers and the installed tree.

mod building;
mod ending;
mod options;
mod output;
mod ranks;
mod signals;
mod support;
mod terminal;
