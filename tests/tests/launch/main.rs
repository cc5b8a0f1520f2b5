//! The launcher, the compiler wrappers the other commands and the installed tree.

mod building;
mod commands;
mod ending;
mod files;
mod joining;
mod options;
mod output;
mod ranks;
mod signals;
mod spawning;
mod support;
mod terminal;
