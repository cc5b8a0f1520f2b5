//! User-defined operations (section 6.9.5).

use crate::prelude::*;

pub fn mpi_op_create(function: Callback, is_commutative: bool, op: Out<Operation>) -> Result<()> {
    op.create(Operation::User { function: function.required("user_fn")?, is_commutative })
}

pub fn mpi_op_free(op: Out<Operation>) -> Result<()> {
    op.free().map(drop)
}

pub fn mpi_op_commutative(op: Ref<Operation>, is_commutative: OutInt) -> Result<()> {
    is_commutative.set(op.on(Handle::null()).is_commutative())
}
