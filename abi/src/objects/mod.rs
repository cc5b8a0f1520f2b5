//! The objects behind handles: those of the inner crates, with what only C programs attach to them.

mod attributes;
mod comm;
mod datatype;
mod file;
mod generalized;
mod group;
mod info;
mod operation;
mod persistent;
mod request;
mod scalar;
mod send_buffer;
mod session;
mod window;

pub use attributes::{Attributes, HasAttributes, HasName, Keyval, Language, Value};
pub use comm::{Comm, Message};
pub use datatype::Type;
pub use file::File;
pub use generalized::Generalized;
pub use group::Group;
pub use info::InfoObject;
pub use operation::Operation;
pub use persistent::Partitioned;
pub use request::{Request, Stage};
pub use scalar::Scalar;
pub use send_buffer::{HasSendBuffer, Route, SendBuffer};
pub use session::Session;
pub use window::Win;
