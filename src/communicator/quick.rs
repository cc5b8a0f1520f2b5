//! The collectives whose blocking form is quicker without a plan.

use transom_comm as raw;
use transom_datatype::{Buffer, Op};

use crate::Result;
use crate::form::{Restart, Work};

pub(super) struct Barrier<'c>(pub &'c raw::Communicator);

impl Work for Barrier<'_> {
    type Outcome = ();

    #[inline]
    fn run(self) -> Result<()> {
        self.0.synchronize()
    }

    fn start(self) -> Result<raw::Request> {
        Work::start(self.0.barrier())
    }

    fn keep(self) -> Result<Restart> {
        self.0.barrier().keep()
    }
}

pub(super) struct AllReduce<'c> {
    pub comm: &'c raw::Communicator,
    pub send: Option<Buffer>,
    pub receive: Buffer,
    pub op: Op,
}

impl Work for AllReduce<'_> {
    type Outcome = ();

    #[inline]
    fn run(self) -> Result<()> {
        self.comm.run_all_reduce(self.send, self.receive, &self.op)
    }

    fn start(self) -> Result<raw::Request> {
        Work::start(self.comm.all_reduce(self.send, self.receive, &self.op)?)
    }

    fn keep(self) -> Result<Restart> {
        self.comm.all_reduce(self.send, self.receive, &self.op)?.keep()
    }
}
