//! Reductions and scans (sections 6.9 to 6.11).

use transom_comm::Root;
use transom_datatype::{Kernel, Reduction};

use super::{check_distinct, root_of, unless_in_place};
use crate::prelude::*;

/// The operand, unless it is in place, and the result, which have the same count and datatype.
#[inline]
fn operands(send: Address, receive: Data) -> Result<(Option<Buffer>, Buffer)> {
    let result = receive.buffer()?;
    if send.is_in_place() {
        return Ok((None, result));
    }
    let operand = send.buffer(result.count(), result.datatype().clone())?;
    check_distinct(&operand, &result)?;
    Ok((Some(operand), result))
}

pub fn mpi_reduce(
    send: Address,
    receive: Data,
    op: Ref<Operation>,
    root: i32,
    comm: Ref<Comm>,
    form: Form,
) -> Result<()> {
    let (root, op) = (root_of(&comm, root)?, op.on(receive.datatype));
    let (send, receive) = match root {
        Root::Elsewhere => (None, Buffer::empty()),
        Root::Here => (None, receive.buffer()?),
        _ if root.is_caller(&comm) => operands(send, receive)?,
        _ => (unless_in_place(receive.at(send))?, Buffer::empty()),
    };
    form.perform(comm.reduce(send, receive, &op, root)?, comm)
}

#[inline(always)]
pub fn mpi_allreduce(
    send: Address,
    receive: Data,
    op: Ref<Operation>,
    comm: Ref<Comm>,
    form: Form,
) -> Result<()> {
    let result = receive.address.get();
    let input = if send.is_in_place() { result } else { send.get() };
    if let Operation::Builtin(op) = *op
        && let Some((scalar, count)) = receive.scalars()
        && (send.is_in_place() || (send.is_ordinary() && input != result))
        && let Ok(kernel) = Kernel::new(op, scalar.primitive().unit())
    {
        let len = count * scalar.size();
        // SAFETY: each `Address` holds the items that the call describes, until it has completed.
        unsafe {
            if let Form::Blocking = form
                && let Some(outcome) = comm.try_all_reduce_run(input, result, len, &kernel)
            {
                return Ok(outcome?);
            }
            if let Form::Immediate(request) = form
                && let Some(started) = comm.try_start_all_reduce_run(input, result, len, &kernel)
            {
                return request.set_started(started, comm);
            }
        }
    }
    all_reduce(send, receive, op, comm, form)
}

#[inline(never)]
fn all_reduce(
    send: Address,
    receive: Data,
    op: Ref<Operation>,
    comm: Ref<Comm>,
    form: Form,
) -> Result<()> {
    let op = op.on(receive.datatype);
    let (send, receive) = operands(send, receive)?;
    form.perform(comm.all_reduce(send, receive, &op)?, comm)
}

pub fn mpi_scan(
    send: Address,
    receive: Data,
    op: Ref<Operation>,
    comm: Ref<Comm>,
    form: Form,
) -> Result<()> {
    let op = op.on(receive.datatype);
    let (send, receive) = operands(send, receive)?;
    form.perform(comm.scan(send, receive, &op)?, comm)
}

pub fn mpi_exscan(
    send: Address,
    receive: Data,
    op: Ref<Operation>,
    comm: Ref<Comm>,
    form: Form,
) -> Result<()> {
    let op = op.on(receive.datatype);
    // Rank 0 gets no result, and may pass a null pointer for it.
    let (send, receive) = if comm.rank() == 0 && receive.address.get() == 0 && !send.is_in_place() {
        (Some(receive.at(send).buffer()?), Buffer::empty())
    } else {
        operands(send, receive)?
    };
    form.perform(comm.exclusive_scan(send, receive, &op)?, comm)
}

/// The operand of `total` elements, unless it is in place, and the buffer for the caller's `share`.
fn scattered_operands(
    send: Address,
    receive: Address,
    (total, share): (usize, usize),
    datatype: Datatype,
) -> Result<(Option<Buffer>, Buffer)> {
    if send.is_in_place() {
        return Ok((None, receive.buffer(total, datatype)?));
    }
    let (operand, result) =
        (send.buffer(total, datatype.clone())?, receive.buffer(share, datatype)?);
    check_distinct(&operand, &result)?;
    Ok((Some(operand), result))
}

pub fn mpi_reduce_scatter(
    send: Address,
    receive: Address,
    counts: Integers,
    datatype: Handle<Type>,
    op: Ref<Operation>,
    comm: Ref<Comm>,
    form: Form,
) -> Result<()> {
    let counts = counts.read_unsigned(comm.size(), ErrorClass::Count)?;
    let sizes = (counts.iter().copied().fold(0, usize::saturating_add), counts[comm.rank()]);
    let (send, receive) = scattered_operands(send, receive, sizes, datatype.get()?.committed()?)?;
    form.perform(comm.reduce_scatter(send, receive, &counts, &op.on(datatype))?, comm)
}

pub fn mpi_reduce_scatter_block(
    send: Address,
    Data { address, count, datatype }: Data,
    op: Ref<Operation>,
    comm: Ref<Comm>,
    form: Form,
) -> Result<()> {
    let share = count.get("recvcount")?;
    let sizes = (share.saturating_mul(comm.size()), share);
    let (send, receive) = scattered_operands(send, address, sizes, datatype.get()?.committed()?)?;
    form.perform(comm.reduce_scatter_block(send, receive, &op.on(datatype))?, comm)
}

pub fn mpi_reduce_local(input: Address, inout: Data, op: Ref<Operation>) -> Result<()> {
    let op = op.on(inout.datatype);
    let (input, inout) = (inout.at(input).buffer()?, inout.buffer()?);
    if check_distinct(&input, &inout).is_err() {
        bail!(Buffer, "`inbuf` and `inoutbuf` name the same memory");
    }
    Reduction::new(&op, inout.datatype())?.apply(&input, &inout);
    Ok(())
}
