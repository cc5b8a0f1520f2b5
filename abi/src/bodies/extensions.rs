//! The extensions of MPICH that programs built against it import.

use crate::prelude::*;

/// `MPIX_GPU_SUPPORT_*` numbers CUDA, Level Zero and HIP in this order.
pub fn mpi_gpu_query_support(gpu: i32, is_supported: OutInt) -> Result<()> {
    match gpu {
        0..3 => is_supported.set(gpu == 0 && transom_comm::takes_gpu_memory()),
        _ => bail!(Arg, "{gpu} is not a kind of GPU, such as MPIX_GPU_SUPPORT_CUDA"),
    }
}

pub fn mpi_query_cuda_support() -> i32 {
    transom_comm::takes_gpu_memory().into()
}

pub fn mpi_query_ze_support() -> i32 {
    0
}

pub fn mpi_query_hip_support() -> i32 {
    0
}

/// The wait callback is only a quicker way to poll until the end, and is never called.
pub fn mpi_polled_grequest_start(
    query: Callback,
    free: Callback,
    cancel: Callback,
    poll: Callback,
    _wait: Callback,
    state: usize,
    request: Out<Request>,
) -> Result<()> {
    let poll = poll.required("poll_fn")?;
    request.set_generalized([query, free, cancel], Some(poll), state)
}

/// The callbacks of each class of requests, in the order of `MPIX_Grequest_start`. None is ever freed.
static CLASSES: Lock<Vec<[Callback; 5]>> = Lock::new(Vec::new());

pub fn mpi_grequest_class_create(
    query: Callback,
    free: Callback,
    cancel: Callback,
    poll: Callback,
    wait: Callback,
    class: OutInt,
) -> Result<()> {
    let (poll, mut classes) = (poll.required("poll_fn")?, CLASSES.lock());
    classes.push([query, free, cancel, poll, wait]);
    class.set(classes.len())
}

pub fn mpi_grequest_class_allocate(
    class: usize,
    state: usize,
    request: Out<Request>,
) -> Result<()> {
    let Some([query, free, cancel, poll, wait]) =
        CLASSES.lock().get(class.wrapping_sub(1)).copied()
    else {
        bail!(Arg, "{class} is no class that MPIX_Grequest_class_create has made");
    };
    mpi_polled_grequest_start(query, free, cancel, poll, wait, state, request)
}
