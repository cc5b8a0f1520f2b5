//! `MPI_Op`.

use std::sync::Arc;

use transom_datatype::{Builtin, Op, UserOp};

use crate::handle::kind;
use crate::prelude::*;

#[derive(Clone, Copy)]
pub enum Operation {
    Builtin(Builtin),
    User { function: Callback, is_commutative: bool },
}

impl Kind for Operation {
    kind!(Operation, "operation", OP_NULL, Op);

    fn predefine(_: Handle<Operation>) -> Result<()> {
        for builtin in Builtin::ALL {
            let name = builtin.to_string();
            for &constant in mpi::OPERATIONS.iter().filter(|constant| constant.name == name) {
                Handle::of(constant).predefine(Operation::Builtin(builtin));
            }
        }
        Ok(())
    }
}

impl Operation {
    /// The operation for data of the type `datatype`, which is the handle that a user function is told.
    #[inline]
    pub fn on(&self, datatype: Handle<Type>) -> Op {
        match *self {
            Operation::Builtin(builtin) => Op::Builtin(builtin),
            Operation::User { function, is_commutative } => {
                Op::User(Arc::new(UserFunction { function, is_commutative, datatype }))
            }
        }
    }
}

struct UserFunction {
    function: Callback,
    is_commutative: bool,
    datatype: Handle<Type>,
}

impl UserOp for UserFunction {
    fn apply(&self, input: &Buffer, inout: &Buffer) {
        // The count is little-endian, so a function that takes an `int` reads its low half.
        type Function = unsafe extern "C" fn(usize, usize, *mut usize, *mut usize);
        let most = if self.function.is_large { usize::MAX } else { i32::MAX as usize };
        let call = |datatype: Handle<Type>| {
            for start in (0..inout.count()).step_by(most) {
                let (mut count, mut datatype) =
                    (most.min(inout.count() - start), self.function.handle(datatype.word()));
                let [input, inout] =
                    [input, inout].map(|buffer| buffer.elements(start..start + count).address());
                // SAFETY: this is the type of a user function, and both buffers have `count` such items.
                unsafe {
                    if let Some(function) = self.function.function::<Function>() {
                        function(input, inout, &mut count, &mut datatype);
                    }
                }
            }
        };
        if Type::lend(inout.datatype(), self.datatype, call).is_err() {
            // No handle was to be had, so the one that the program passed must do.
            call(self.datatype);
        }
    }

    fn is_commutative(&self) -> bool {
        self.is_commutative
    }
}
