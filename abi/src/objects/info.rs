//! `MPI_Info`.

use crate::handle::kind;
use crate::prelude::*;

pub struct InfoObject(pub Lock<Info>);

impl Kind for InfoObject {
    kind!(InfoObject, "info object", INFO_NULL, Info);

    fn predefine(missing: Handle<InfoObject>) -> Result<()> {
        if missing == Handle::of(mpi::INFO_ENV) {
            missing.predefine(crate::process::environment(None).into());
        }
        Ok(())
    }
}

impl From<Info> for InfoObject {
    fn from(info: Info) -> InfoObject {
        InfoObject(Lock::new(info))
    }
}

impl FromC<Handle<InfoObject>> for Info {
    fn from_c(handle: Handle<InfoObject>, _: &'static str) -> Result<Info> {
        Ok(if handle.is_null() { Info::default() } else { handle.get()?.0.lock().clone() })
    }
}
