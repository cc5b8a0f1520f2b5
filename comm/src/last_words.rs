//! What a rank says as it ends: after a fatal error, a crash, or SIGTERM.
//!
//! A signal gets a handler only if it has none, and ends the process as it would have without.
//! Finding source lines is not safe in a handler, so a timer ends the process should that hang.

use std::io::Write;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigEvent, SigevNotify, Signal};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;
use transom_diagnose::{Findings, Location};
use transom_transport::digest::{Encode, digest};

use crate::Call;
use crate::state::{host, logbook, try_state};

const FAULTS: [(Signal, &str); 5] = [
    (Signal::SIGSEGV, "segmentation fault"),
    (Signal::SIGBUS, "bus error"),
    (Signal::SIGFPE, "arithmetic fault"),
    (Signal::SIGILL, "illegal instruction"),
    (Signal::SIGABRT, "abort"),
];
const PATIENCE: Duration = Duration::from_secs(4);
/// Without `mpiexec`, a terminated rank stays this long for the report, and a little beyond it.
const LINGERING: [Duration; 2] = [Duration::from_secs(3), Duration::from_millis(300)];
const MOST_FRAMES: usize = 12;
const STACK_BYTES: usize = 512 << 10;

/// The process that is the rank. A forked child has the handlers too.
static RANK: AtomicI32 = AtomicI32::new(0);

/// Prints `text`, unless another rank has had something to say with the same `key`.
pub fn say_once(key: impl Encode, text: impl FnOnce() -> String) {
    let findings = try_state().map(|state| Findings::of(state.host.observer()));
    let turn = findings.filter(|it| !it.is_full()).map(|it| it.add(digest(key), false));
    if !matches!(turn, Some(None)) {
        let text = text();
        if turn.iter().flatten().all(|turn| turn.is_first_in_job()) {
            // One write, so that the reports of several ranks do not mix.
            let _ = std::io::stderr().write_all(text.as_bytes());
        }
    }
}

/// The program's line, if it is in a call.
pub fn line_of_call() -> Option<String> {
    Location::here().describe()
}

pub(crate) fn install_handlers() {
    RANK.store(std::process::id() as i32, Relaxed);
    let signals = FAULTS.iter().map(|it| it.0).chain([Signal::SIGTERM]);
    // SAFETY: zeroes are valid for both structures. The stack is never unmapped, and the handler has
    // the type that `SA_SIGINFO` says.
    unsafe {
        let mut stack: libc::stack_t = std::mem::zeroed();
        if libc::sigaltstack(std::ptr::null(), &mut stack) == 0
            && stack.ss_flags & libc::SS_DISABLE != 0
        {
            static mut ROOM: [u8; STACK_BYTES] = [0; STACK_BYTES];
            let stack =
                libc::stack_t { ss_sp: (&raw mut ROOM).cast(), ss_flags: 0, ss_size: STACK_BYTES };
            libc::sigaltstack(&stack, std::ptr::null_mut());
        }
        for signal in signals {
            let mut action: libc::sigaction = std::mem::zeroed();
            if libc::sigaction(signal as i32, std::ptr::null(), &mut action) == 0
                && action.sa_sigaction == libc::SIG_DFL
            {
                action.sa_sigaction = handle as *const () as usize;
                // Only an overflow needs the other stack, which in Rust's threads is too small for this.
                let stack = if signal == Signal::SIGSEGV { libc::SA_ONSTACK } else { 0 };
                action.sa_flags = libc::SA_SIGINFO | libc::SA_RESETHAND | libc::SA_NODEFER | stack;
                libc::sigaction(signal as i32, &action, std::ptr::null_mut());
            }
        }
    }
}

extern "C" fn handle(number: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let Ok(signal) = Signal::try_from(number) else { return };
    // SAFETY: an action that a program has saved and chains to may be all that this is called with.
    let is_default = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(number, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_DFL
    };
    if !is_default {
        return;
    }
    let findings = Findings::of(host().observer());
    if std::process::id() as i32 == RANK.load(Relaxed) && !findings.is_ending() {
        let event = SigEvent::new(SigevNotify::SigevSignal { signal, si_value: 0 });
        let mut timer = Timer::new(ClockId::CLOCK_MONOTONIC, event);
        if timer.as_mut().is_ok_and(|it| {
            it.set(Expiration::OneShot(PATIENCE.into()), TimerSetTimeFlags::empty()).is_ok()
        }) {
            match FAULTS.iter().find(|it| it.0 == signal) {
                // SAFETY: the kernel has filled it in, with an address if it has sent the signal itself.
                Some((_, fault)) => report_crash(fault, unsafe {
                    ((*info).si_code > 0).then(|| (*info).si_addr().addr())
                }),
                None => bid_farewell(findings),
            }
        }
    }
    let _ = nix::sys::signal::raise(signal);
}

fn report_crash(fault: &str, address: Option<usize>) {
    let call = Call::current_if_any();
    say_once((fault, call.unwrap_or_default()), || {
        let call = call.map(|call| format!(" in {call}")).unwrap_or_default();
        let address = address.map(|it| format!(" at address {it:#x}")).unwrap_or_default();
        let mut text =
            format!("rank {} of {}: {fault}{call}{address}\n", host().rank(), host().size());
        for frame in Location::interrupted().iter().filter(|it| !it.is_of_system).take(MOST_FRAMES)
        {
            let function = frame.function.iter().map(|it| format!(" in {it}")).collect::<String>();
            text += &format!("  at {}{function}\n", frame.place);
        }
        text
    });
    Findings::of(host().observer()).await_turns();
}

fn bid_farewell(findings: &Findings) {
    logbook().leave_last_place(|| {
        let doing = Call::current_if_any().map_or("running".into(), |call| format!("in {call}"));
        let frame = Location::interrupted().into_iter().find(|it| !it.is_of_system);
        frame.map_or(doing.clone(), |frame| format!("{doing} at {}", frame.place))
    });
    let (start, host) = (Instant::now(), host());
    if host.life_cycle().appnum().is_none() && host.size() > 1 {
        while !findings.is_ending() && start.elapsed() < LINGERING[0] {
            std::thread::sleep(Duration::from_millis(10));
        }
        std::thread::sleep(LINGERING[1]);
    }
}
