//! What nearly every body needs.

pub(crate) use transom_comm::{ErrorClass, Info, Status};
pub(crate) use transom_datatype::{Buffer, Datatype};
pub(crate) use transom_transport::Lock;

pub(crate) use crate::arguments::*;
pub(crate) use crate::constants as mpi;
pub(crate) use crate::errors::{Blame, Errhandler, Failure, Result, bail};
pub(crate) use crate::face::{Constant, Face};
pub(crate) use crate::handle::{Handle, Handles, Kind, Out, Ref};
pub(crate) use crate::objects::*;
