//! Going on after ranks have died (ULFM).

use transom_comm::{Call, block_on};

use crate::{Communicator, Error, ErrorClass, Group, Result};

/// What the living ranks have agreed on. It is the same on all of them.
#[derive(Debug)]
#[non_exhaustive]
pub struct Agreement {
    /// The bitwise and of the flags of those that took part.
    pub flag: u32,
    /// The death of a rank that not all had acknowledged.
    pub failure: Option<Error>,
}

/// # Failures
///
/// In a job that [survives](crate::Launch::survive) its ranks, a call that needs a dead one gives an
/// error for which [`Error::is_fault`] holds, though perhaps on some ranks only.
impl Communicator {
    /// Runs `work` until it has succeeded on every living rank, after each fault on those that are
    /// left. Gives its value and the communicator that it last ran on. Collective.
    ///
    /// Any other error, on any rank, ends it on all.
    ///
    /// ```
    /// use transom::op::Sum;
    ///
    /// transom::Launch::new(3).survive().run(|world| {
    ///     if world.rank() == 1 {
    ///         std::process::abort();
    ///     }
    ///     let (count, _) = world.survive(|ranks| ranks.all_reduce_value(1, Sum))?;
    ///     assert_eq!(count, 2);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), transom::Error>(())
    /// ```
    pub fn survive<T>(
        &self,
        mut work: impl FnMut(&Communicator) -> Result<T>,
    ) -> Result<(T, Communicator)> {
        const SUCCEEDED: u32 = 1;
        const MAY_RETRY: u32 = 2;
        let mut ranks = self.shrink()?;
        loop {
            let outcome = work(&ranks).inspect_err(|_| ranks.revoke());
            let flag = match &outcome {
                Ok(_) => SUCCEEDED | MAY_RETRY,
                Err(error) if error.is_fault() => MAY_RETRY,
                Err(_) => 0,
            };
            let Agreement { flag, failure } = ranks.agree_on_flag(flag)?;
            match outcome {
                Ok(value) if flag & SUCCEEDED != 0 && failure.is_none() => {
                    return Ok((value, ranks));
                }
                outcome if flag & MAY_RETRY == 0 => {
                    let own = outcome.err().filter(|error| !error.is_fault());
                    ranks = ranks.shrink()?;
                    match ranks.agree(own.map_or(Ok(()), Err)) {
                        Err(error) if !error.is_fault() => return Err(error),
                        // The rank that had it, or another, has died meanwhile.
                        _ => {
                            return Err(Error::new(
                                ErrorClass::Other,
                                "a rank has failed with an error",
                            ));
                        }
                    }
                }
                _ => ranks = ranks.shrink()?,
            }
        }
    }

    /// Makes every call on it fail, on every rank, so that all stop waiting. That includes the
    /// arrays and checkpoints that were made on it, but not the methods here. Local.
    pub fn revoke(&self) {
        self.raw().revoke();
    }

    /// Whether this rank has heard of that.
    pub fn is_revoked(&self) -> bool {
        self.raw().is_revoked()
    }

    /// A communicator of the living ranks, in their old order. Collective over them.
    pub fn shrink(&self) -> Result<Communicator> {
        Call::run("Communicator::shrink", || block_on(self.raw().shrink())).map(Self::from_raw)
    }

    /// Combines a flag of each living rank, and tells all alike whether one has died. Collective over them.
    pub fn agree_on_flag(&self, flag: u32) -> Result<Agreement> {
        let agreed =
            Call::run("Communicator::agree_on_flag", || block_on(self.raw().agree_on_flag(flag)))?;
        Ok(Agreement { flag: agreed.flag, failure: agreed.error })
    }

    /// The ranks that are known to have died, in the order in which that was learnt. Local.
    pub fn failed(&self) -> Group {
        Group(self.raw().failed())
    }

    /// Acknowledges the first `count` of those, and gives how many have been so far. Receives from
    /// any source, and agreements, no longer fail for them. Local.
    pub fn acknowledge_failed(&self, count: usize) -> usize {
        self.raw().acknowledge_failed(count)
    }

    /// Whether the job goes on when a rank dies.
    pub fn tolerates_failures(&self) -> bool {
        transom_comm::host().tolerates_failures()
    }
}
