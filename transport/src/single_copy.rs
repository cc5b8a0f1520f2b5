//! Copies straight between the private memories of two ranks, with `process_vm_readv` and `process_vm_writev`.
//!
//! Seccomp, Yama and pid namespaces may each forbid it, so a trial copy decides, peer by peer.

use std::io;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::segment::Segment;
use crate::{Host, Process};

const UNTRIED: u8 = 0;
const ALLOWED: u8 = 1;
const REFUSED: u8 = 2;
const MAX_SPANS: usize = libc::UIO_MAXIOV as usize;

/// A run of bytes in some process, laid out as an `iovec`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Span {
    /// The first byte.
    pub address: usize,
    /// The number of bytes.
    pub len: usize,
}

type Call = unsafe extern "C" fn(
    libc::pid_t,
    *const libc::iovec,
    u64,
    *const libc::iovec,
    u64,
    u64,
) -> isize;

impl Host {
    /// Whether this rank may copy from and to `peer`, which must have joined the job.
    pub fn can_single_copy(&self, peer: Process) -> bool {
        let Some(verdict) = self.reachable.get(peer.index()) else { return false };
        // Pairs with the Release store below: the verdict stands for the peer's pid too.
        if verdict.load(Acquire) == UNTRIED {
            verdict.store(if self.try_copy(peer) { ALLOWED } else { REFUSED }, Release);
        }
        verdict.load(Acquire) == ALLOWED
    }

    /// Fills `local` from `remote` in `peer`. Both lists hold the same number of bytes.
    ///
    /// # Safety
    /// The caller may write to every byte of `local`.
    pub unsafe fn read_from(
        &self,
        peer: Process,
        local: &[Span],
        remote: &[Span],
    ) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy(libc::process_vm_readv, peer, local, remote) }
    }

    /// Fills `remote` in `peer` from `local`. Both lists hold the same number of bytes.
    ///
    /// # Safety
    /// `peer` has offered every byte of `remote` for writing.
    pub unsafe fn write_to(
        &self,
        peer: Process,
        local: &[Span],
        remote: &[Span],
    ) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy(libc::process_vm_writev, peer, local, remote) }
    }

    /// # Safety
    /// The spans that `call` writes to may be written.
    unsafe fn copy(
        &self,
        call: Call,
        peer: Process,
        local: &[Span],
        remote: &[Span],
    ) -> io::Result<()> {
        let pid = self.segment.slot(peer).pid.load(Relaxed);
        let (mut local, mut remote) = (Remaining::new(local), Remaining::new(remote));
        while !local.spans.is_empty() && !remote.spans.is_empty() {
            let (mut local_part, mut remote_part) = Default::default();
            let (here, there) =
                (local.next_call(&mut local_part), remote.next_call(&mut remote_part));
            // SAFETY: `Span` is laid out as `iovec`; the kernel checks addresses; the caller allows the writes.
            let moved = unsafe {
                call(
                    pid,
                    here.as_ptr().cast(),
                    here.len() as u64,
                    there.as_ptr().cast(),
                    there.len() as u64,
                    0,
                )
            };
            match moved {
                ..0 => return Err(io::Error::last_os_error()),
                0 => return Err(io::ErrorKind::WriteZero.into()),
                _ => [&mut local, &mut remote]
                    .into_iter()
                    .for_each(|side| side.advance(moved as usize)),
            }
        }
        Ok(())
    }

    #[cold]
    fn try_copy(&self, peer: Process) -> bool {
        // Pairs with the Release store in `admit_peers`.
        let address = self.segment.slot(peer).probe_address.load(Acquire) as usize;
        let mut found = 0u64;
        let local = Span { address: (&raw mut found).expose_provenance(), len: size_of::<u64>() };
        // SAFETY: `local` is `found`.
        let copied = address != 0
            && unsafe { self.read_from(peer, &[local], &[Span { address, ..local }]) }.is_ok();
        copied && found == Self::probe_value_of(&self.segment, peer)
    }

    /// Lets the launcher's descendants, and nobody else, past Yama.
    pub(crate) fn admit_peers(&'static self) {
        if self.segment.size > 1 {
            let launcher = self.segment.preamble().launcher.load(Relaxed);
            // SAFETY: this option takes a pid and touches no memory. Without Yama it fails, and is not needed.
            unsafe { libc::prctl(libc::PR_SET_PTRACER, launcher as libc::c_ulong) };
        }
        let address = (&raw const self.probe_value).expose_provenance();
        self.segment.slot(self.me()).probe_address.store(address as u64, Release);
    }

    pub(crate) fn probe_value_of(segment: &Segment, process: Process) -> u64 {
        segment.preamble().token.load(Relaxed).wrapping_add(process.0.into())
    }

    pub(crate) fn untried(peers: usize, enabled: bool) -> Box<[AtomicU8]> {
        (0..peers).map(|_| AtomicU8::new(if enabled { UNTRIED } else { REFUSED })).collect()
    }
}

/// What is left of a list of spans. The kernel may stop anywhere, also inside a span.
struct Remaining<'a> {
    spans: &'a [Span],
    done_in_first: usize,
}

impl<'a> Remaining<'a> {
    fn new(spans: &'a [Span]) -> Self {
        let mut remaining = Self { spans, done_in_first: 0 };
        remaining.advance(0);
        remaining
    }

    fn next_call<'b>(&'b self, part: &'b mut Span) -> &'b [Span] {
        if self.done_in_first == 0 {
            return &self.spans[..self.spans.len().min(MAX_SPANS)];
        }
        let first = self.spans[0];
        *part = Span {
            address: first.address + self.done_in_first,
            len: first.len - self.done_in_first,
        };
        std::slice::from_ref(part)
    }

    fn advance(&mut self, bytes: usize) {
        self.done_in_first += bytes;
        while let Some((first, rest)) =
            self.spans.split_first().filter(|(first, _)| first.len <= self.done_in_first)
        {
            self.done_in_first -= first.len;
            self.spans = rest;
        }
    }
}
