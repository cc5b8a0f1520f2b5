//! Operations that are set up once and run many times.

use std::fmt;

use transom_comm::{self as raw, bail};

use crate::form::{Lent, Restart};
use crate::{Buffers, Result, Status};

/// An operation that keeps its buffers `B`, and can be run again and again.
///
/// ```no_run
/// # fn f(world: &transom::Communicator) -> transom::Result<()> {
/// use transom::{InPlace, op::Sum};
///
/// let mut total = world.persistent().all_reduce(InPlace, vec![0.0; 3], Sum)?;
/// for step in 0..100 {
///     total.buffers().1.fill(f64::from(step));
///     total.start()?;
///     total.wait()?;
/// }
/// # Ok(()) }
/// ```
pub struct Persistent<B: Send> {
    restart: Restart,
    /// `None` only while it is taken apart.
    buffers: Option<Lent<B>>,
    has_source: bool,
    active: Option<raw::Request>,
}

impl<B: Send> Persistent<B> {
    pub(crate) fn new(restart: Restart, buffers: Lent<B>, has_source: bool) -> Self {
        Persistent { restart, buffers: Some(buffers), has_source, active: None }
    }

    /// Starts the operation and returns at once.
    ///
    /// It must own its buffers, since a borrow would end if it were forgotten.
    pub fn start(&mut self) -> Result<()>
    where
        B: 'static,
    {
        let _call = raw::Call::enter("Persistent::start");
        self.activate()
    }

    /// Starts the operation and waits for it.
    pub fn run(&mut self) -> Result<Status> {
        let _call = raw::Call::enter("Persistent::run");
        self.activate()?;
        self.wait()
    }

    fn activate(&mut self) -> Result<()> {
        if self.active.is_some() {
            bail!(
                Request,
                "the persistent operation is under way; wait for it before starting it again"
            );
        }
        self.active = Some((self.restart)()?);
        Ok(())
    }

    /// Blocks until the operation is done. If it is not under way, the status is empty.
    pub fn wait(&mut self) -> Result<Status> {
        let _call = raw::Call::enter("Persistent::wait");
        let Some(request) = self.active.take() else { return Ok(Status::default()) };
        Ok(Status::from_raw(request.wait()?, self.has_source))
    }

    /// Makes progress, and says whether waiting would return at once.
    pub fn test(&self) -> bool {
        let _call = raw::Call::enter("Persistent::test");
        self.active.as_ref().is_none_or(|request| request.test().is_some())
    }

    /// Withdraws a send or receive that is not yet matched. Its status tells whether that worked.
    pub fn cancel(&self) {
        self.active.iter().for_each(raw::Request::cancel);
    }

    /// The elements of its buffers. If the operation is under way, this blocks until it is done;
    /// [`wait`](Self::wait) still gives the result.
    pub fn buffers(&mut self) -> B::Slices<'_>
    where
        B: Buffers,
    {
        if let Some(request) = &self.active {
            raw::wait_until(|| request.is_complete());
        }
        self.buffers.as_mut().expect("it is whole").get().slices()
    }

    /// Waits if the operation is under way, and gives the buffers back.
    pub fn into_buffers(mut self) -> Result<B> {
        self.wait()?;
        Ok(self.buffers.take().expect("it is whole").into_inner())
    }
}

impl<B: Send> Drop for Persistent<B> {
    fn drop(&mut self) {
        if let Some(request) = &self.active
            && let Some(buffers) = self.buffers.take()
        {
            buffers.release_after(request);
        }
    }
}

impl<B: Send> fmt::Debug for Persistent<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Persistent")
            .field("is_active", &self.active.is_some())
            .finish_non_exhaustive()
    }
}
