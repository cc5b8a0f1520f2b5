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

impl InfoObject {
    /// Only MPICH's limit does not count the terminator.
    pub fn longest_key() -> usize {
        mpi::MAX_INFO_KEY.size() - Face::pick(1, 0, 1)
    }
}

impl From<Info> for InfoObject {
    /// Some of the standard's own keys do not fit the buffers of Open MPI's programs.
    fn from(mut info: Info) -> InfoObject {
        let keys =
            info.iter().map(|(key, _)| key).filter(|it| it.len() > InfoObject::longest_key());
        for key in keys.map(String::from).collect::<Vec<_>>() {
            info.remove(&key);
        }
        InfoObject(Lock::new(info))
    }
}

impl FromC<Handle<InfoObject>> for Info {
    fn from_c(handle: Handle<InfoObject>, _: &'static str) -> Result<Info> {
        Ok(if handle.is_null() { Info::default() } else { handle.get()?.0.lock().clone() })
    }
}
