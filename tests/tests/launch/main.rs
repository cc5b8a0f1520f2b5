//! The launcher, the compiler wrappers and the installed tree.

mod ranks;
