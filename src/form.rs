//! The forms that each operation of a [`Communicator`](crate::Communicator) can take.
//!
//! An operation is one method. What it returns depends on the communicator that it is called on:
//!
//! | Called on | Buffers | Returns |
//! |---|---|---|
//! | `world` | any | its result, once it is done |
//! | `world.nonblocking()` | owned | a [`Request`] that gives them back |
//! | `world.within(scope)` | any that outlive the [`scope`](crate::scope) | a [`Request`] that gives them back |
//! | `world.persistent()` | any | a [`Persistent`](crate::Persistent) to run many times |

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use transom_comm as raw;

use crate::buffer::Lease;
use crate::scope::Pending;
use crate::unwind::Entrusted;
use crate::{Request, Result};

pub(crate) mod sealed {
    use super::{Result, raw};

    pub trait Sealed {}

    /// Starts a persistent operation once more.
    pub type Restart = Box<dyn Fn() -> Result<raw::Request> + Send + Sync>;

    /// An operation with all its arguments. Once it has failed or finished, it leaves its buffers alone.
    pub trait Work {
        /// What the blocking form returns.
        type Outcome;

        /// Whether its status has a source.
        fn has_source(&self) -> bool {
            false
        }

        fn run(self) -> Result<Self::Outcome>;

        fn start(self) -> Result<raw::Request>;

        fn keep(self) -> Result<Restart>;
    }
}

use sealed::Sealed;
pub(crate) use sealed::{Restart, Work};

/// A form that operations on the buffers `B` can take.
pub trait Form<B>: Sealed {
    /// What an operation returns whose blocking form returns `R`.
    type Output<R>;

    #[doc(hidden)]
    fn perform<W: Work>(
        &self,
        buffers: B,
        prepare: impl FnOnce(&mut B, Lease) -> Result<W>,
    ) -> Result<Self::Output<W::Outcome>>;
}

/// What an operation on the buffers `B` returns in the form `F`: `Result<R>` if it blocks.
pub type Outcome<F, B, R = ()> = Result<<F as Form<B>>::Output<R>>;

/// Operations return when they are done.
#[derive(Clone, Copy, Debug)]
pub struct Blocking;

/// Operations own their buffers and return at once.
///
/// They cannot borrow, since the borrow would end if the request were forgotten.
#[derive(Clone, Copy, Debug)]
pub struct Nonblocking;

/// Operations may borrow their buffers, return at once, and finish within a scope.
#[derive(Clone, Copy, Debug)]
pub struct Scoped<'scope> {
    pub(crate) pending: &'scope Pending,
    /// A shorter `'scope` would let buffers end before the scope does.
    pub(crate) invariant: PhantomData<&'scope mut &'scope ()>,
}

/// Operations are set up, to be started later and many times.
#[derive(Clone, Copy, Debug)]
pub struct Persistent;

impl Sealed for Blocking {}
impl Sealed for Nonblocking {}
impl Sealed for Scoped<'_> {}
impl Sealed for Persistent {}

impl<B> Form<B> for Blocking {
    type Output<R> = R;

    #[inline]
    fn perform<W: Work>(
        &self,
        mut buffers: B,
        prepare: impl FnOnce(&mut B, Lease) -> Result<W>,
    ) -> Result<W::Outcome> {
        // SAFETY: the work is over before `buffers` is dropped.
        prepare(&mut buffers, unsafe { Lease::new() })?.run()
    }
}

/// Lends the buffers to `prepare` and starts the work.
///
/// # Safety
/// What the buffers borrow must outlive the work, even if the request is forgotten.
#[inline]
unsafe fn start<'scope, B: Send, W: Work>(
    buffers: B,
    prepare: impl FnOnce(&mut B, Lease) -> Result<W>,
) -> Result<Request<'scope, B>> {
    let mut buffers = Lent::new(buffers);
    // SAFETY: the request keeps the buffers until the work is over, and the caller what they borrow.
    let work = prepare(buffers.get(), unsafe { Lease::new() })?;
    let has_source = work.has_source();
    Ok(Request::new(work.start()?, buffers, has_source))
}

impl<B: Send + 'static> Form<B> for Nonblocking {
    type Output<R> = Request<'static, B>;

    #[inline]
    fn perform<W: Work>(
        &self,
        buffers: B,
        prepare: impl FnOnce(&mut B, Lease) -> Result<W>,
    ) -> Result<Request<'static, B>> {
        // SAFETY: the buffers borrow nothing.
        unsafe { start(buffers, prepare) }
    }
}

impl<'scope, B: Send + 'scope> Form<B> for Scoped<'scope> {
    type Output<R> = Request<'scope, B>;

    #[inline]
    fn perform<W: Work>(
        &self,
        buffers: B,
        prepare: impl FnOnce(&mut B, Lease) -> Result<W>,
    ) -> Result<Request<'scope, B>> {
        // SAFETY: the scope waits for the work before `'scope` ends.
        Ok(unsafe { start(buffers, prepare) }?.watched_by(self.pending))
    }
}

impl<B: Send> Form<B> for Persistent {
    type Output<R> = crate::Persistent<B>;

    fn perform<W: Work>(
        &self,
        buffers: B,
        prepare: impl FnOnce(&mut B, Lease) -> Result<W>,
    ) -> Result<crate::Persistent<B>> {
        let mut buffers = Lent::new(buffers);
        // SAFETY: the result keeps the buffers, and leaves work running only if they borrow nothing.
        let work = prepare(buffers.get(), unsafe { Lease::new() })?;
        let has_source = work.has_source();
        Ok(crate::Persistent::new(work.keep()?, buffers, has_source))
    }
}

/// Buffers whose memory an operation may be using.
///
/// Moving a `Box` or a `&mut` asserts that nobody else points to its memory. Moving this does not.
pub(crate) struct Lent<B>(MaybeUninit<B>);

impl<B> Lent<B> {
    #[inline]
    pub fn new(buffers: B) -> Self {
        Lent(MaybeUninit::new(buffers))
    }

    /// Only while no operation is running.
    #[inline]
    pub fn get(&mut self) -> &mut B {
        // SAFETY: it is initialised until it is dropped.
        unsafe { self.0.assume_init_mut() }
    }

    /// Only while no operation is running.
    #[inline]
    pub fn into_inner(self) -> B {
        // SAFETY: it is initialised, and is not dropped again.
        unsafe { std::mem::ManuallyDrop::new(self).0.assume_init_read() }
    }
}

impl<B: Send> Lent<B> {
    /// Drops the buffers once `request` has finished, without waiting for that.
    pub fn release_after(self, request: &raw::Request) {
        if request.is_complete() || !std::mem::needs_drop::<B>() {
            return;
        }
        let owner: Box<dyn Send + '_> = Box::new(Entrusted::new(self));
        // SAFETY: the buffer traits are sealed, and dropping such a type never follows a borrow in it.
        let owner: Box<dyn Send> = unsafe { std::mem::transmute(owner) };
        let request = request.clone();
        raw::spawn(async move {
            let _owner = owner;
            request.await
        });
    }
}

impl<B> Drop for Lent<B> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it is initialised until now.
        unsafe { self.0.assume_init_drop() }
    }
}
