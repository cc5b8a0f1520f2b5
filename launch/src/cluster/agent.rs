//! The launcher of one host's ranks, as it hears from and reports to `mpiexec`.
//!
//! If `mpiexec` falls silent or goes away, the agent exits, and its ranks' lifelines end them.

use std::collections::HashSet;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::process::{self, ExitCode};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{LazyLock, Mutex};
use std::thread;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use transom_diagnose::{Alignment, Findings, Moment, Question, Standing, collect_trace};
use transom_transport::net::{self, KeyPair, SILENCE};
use transom_transport::{Helper, Job, Layout, Process, RankState, WrappedIdentity, locked};
use zerocopy::{FromBytes, IntoBytes};

use super::wire::{self, Attendance, Down, Listening, Orders, Up};
use crate::output::Output;
use crate::restart::Record;
use crate::{Error, Failure, supervisor};

pub(super) const BEAT: Duration = Duration::from_secs(1);
const PAUSED: u64 = u64::MAX;

/// The beats that `mpiexec` has missed.
static MISSED: AtomicU64 = AtomicU64::new(0);
static CLOCK: LazyLock<Mutex<Alignment>> = LazyLock::new(Mutex::default);

fn send(kind: u8, bytes: &[u8]) {
    if wire::write_frame(&mut io::stdout().lock(), kind, bytes).is_err() {
        process::exit(1);
    }
}

fn tell(message: &Up) {
    send(wire::MESSAGE, &serde_json::to_vec(message).expect("messages are plain data"));
}

/// Runs the ranks that `mpiexec` asks for on the standard input.
pub fn serve_as_agent() -> ExitCode {
    let _ = SigSet::empty().thread_set_mask();
    print!("{}", wire::GREETING);
    let first = wire::read_frame(&mut io::stdin()).and_then(|(_, bytes)| wire::parse(&bytes));
    let Ok(Down::Orders(orders)) = first else {
        eprintln!("the agent got no orders: only mpiexec starts it, and of the same version");
        return ExitCode::FAILURE;
    };
    // A host that is lost before its first word counts as one that could not be logged in to.
    tell(&Up::Beat);
    let mut output =
        Output::relayed([|bytes| send(wire::OUTPUT, bytes), |bytes| send(wire::ERRORS, bytes)]);
    let failure = Uplink::start(&orders)
        .and_then(|mut uplink| supervisor::run_part(&orders.plan, &mut output, Some(&mut uplink)))
        .unwrap_or_else(|error| {
            let host = orders.plan.cluster.iter().map(|it| &*it.hosts[orders.host]).collect();
            Some(Failure::Host { host, status: error.status(), reason: error.to_string() })
        });
    let lost = output.finish().err();
    tell(&Up::Done(failure.or(lost)));
    ExitCode::SUCCESS
}

/// What the supervisor must do for `mpiexec`.
pub(crate) enum Command {
    Signal(Signal),
    Mourn(Vec<usize>),
    Survey(u64, Question),
    Farewell,
    End,
}

pub(crate) struct Uplink {
    /// The number of this host.
    pub host: usize,
    /// Its ranks.
    pub ranks: Vec<usize>,
    /// What rank 0 reads.
    pub input: Option<PipeReader>,
    /// For a job with other hosts: the arguments of [`Job::spread`], until the ranks listen.
    spread: Option<(usize, std::net::IpAddr)>,
    layout: Layout,
    keys: KeyPair,
    /// The hosts whose addresses it has asked for.
    asked: HashSet<usize>,
    /// As `mpiexec` last heard it.
    attendance: Attendance,
    messages: Receiver<Down>,
    /// Holds a byte for each message.
    bell: PipeReader,
}

impl Uplink {
    fn start(Orders { plan, host }: &Orders) -> Result<Uplink, Error> {
        let ((sender, messages), (bell, ringer)) = (channel(), io::pipe()?);
        let ((pieces, typed), (input, keyboard)) = (channel(), io::pipe()?);
        Helper::Login.spawn(move || listen(&sender, ringer, &pieces))?;
        Helper::Login.spawn(move || pass_on_input(&typed, keyboard))?;
        // Two threads, since telling blocks when the link is cut.
        if plan.trace.is_some() {
            ask_for_time();
            Helper::Login.spawn(|| every_beat(ask_for_time))?;
        } else {
            Helper::Login.spawn(|| every_beat(|| tell(&Up::Beat)))?;
        }
        Helper::Login.spawn(|| every_beat(count_missed_beat))?;

        let cluster = plan.cluster.clone().unwrap_or_default();
        let (size, all_are_here) = (plan.size(), cluster.is_local());
        let refuse = |reason: String| Error::Job { size, reason };
        let spread = (cluster.hosts.len() > 1).then(|| {
            let interface = match &cluster.interface {
                Some(name) => net::interface_named(name),
                None => net::interface_for(&cluster.hosts[*host], all_are_here),
            };
            interface.map(|interface| (*host, interface)).map_err(|it| refuse(it.to_string()))
        });
        Ok(Uplink {
            host: *host,
            ranks: cluster.layout.ranks_on(*host).collect(),
            layout: cluster.layout,
            keys: KeyPair::new()?,
            asked: HashSet::new(),
            input: Some(input),
            spread: spread.transpose()?,
            attendance: Attendance::default(),
            messages,
            bell,
        })
    }

    /// Call it before any rank starts.
    pub fn prepare(&self, job: &Job) {
        if let Some((host, interface)) = self.spread {
            job.spread(host, interface);
            Findings::of(job.observer()).appoint_referee();
        }
    }

    pub fn report(&self, failure: &Failure) {
        tell(&Up::Failed(failure.clone()));
    }

    pub fn report_death(&self, death: Failure) {
        tell(&Up::Died(death));
    }

    pub fn report_survey(&self, round: u64, standings: Vec<Standing>) {
        tell(&Up::Survey(round, standings));
    }

    pub fn report_last_places(&self, standings: Vec<Standing>) {
        tell(&Up::LastPlaces(standings));
    }

    pub fn pass_on_findings(&self, job: &Job) {
        Findings::of(job.observer()).requests().for_each(|digest| tell(&Up::Finding(digest)));
    }

    /// Sends what the ranks, which have ended, have recorded.
    pub fn report_trace(&self, job: &Job) -> io::Result<()> {
        let (clock, take) =
            (locked(&CLOCK).clone(), |events: &str| tell(&Up::Events(events.into())));
        collect_trace(job.observer(), &self.ranks, &clock, take).map(|it| tell(&Up::Summary(it)))
    }

    pub fn report_record(&self, record: Record) {
        tell(&Up::Record(record));
    }

    /// Tells `mpiexec` what it has yet to learn about ranks of which none has failed.
    pub fn announce(&mut self, job: &Job, has_exited: impl Fn(Process) -> bool) {
        let slots = || (0..job.size()).map(Process::new);
        let is_absent =
            |&slot: &Process| has_exited(slot) && job.state(slot.index()) == RankState::NotStarted;
        let attendance = Attendance {
            needs_every_rank: job.needs_every_rank(),
            absent: slots().find(is_absent).map(|slot| self.ranks[slot.index()]),
        };
        if std::mem::replace(&mut self.attendance, attendance) != attendance {
            tell(&Up::Attendance(attendance));
        }
        if let Some(addresses) = self.spread.and_then(|_| job.contacts(&has_exited)) {
            self.spread = None;
            let machine = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
            let machine = machine.unwrap_or_else(|_| format!("{:?}", self.ranks));
            let (addresses, public_key) = (addresses.as_bytes().into(), self.keys.public);
            tell(&Up::Listening(Listening { addresses, machine, public_key }));
        }
        let wanted = job.wanted_hosts().filter(|&host| self.asked.insert(host));
        wanted.for_each(|host| tell(&Up::WantsAddresses(host)));
    }

    /// Deals with one message. Call it when the uplink is readable.
    pub fn serve(&mut self, job: &Job) -> Result<Option<Command>, Error> {
        self.bell.read_exact(&mut [0])?;
        match self.messages.recv().map_err(io::Error::other)? {
            Down::Signal(number) => return Ok(Some(Command::Signal(number.try_into()?))),
            Down::Died(ranks) => return Ok(Some(Command::Mourn(ranks))),
            Down::End => return Ok(Some(Command::End)),
            Down::Begin { identity, ranks_on_machine } => {
                let wrapped = WrappedIdentity::read_from_bytes(&identity);
                let wrapped = wrapped.map_err(|it| io::Error::other(it.to_string()))?;
                job.share_cores_among(ranks_on_machine);
                let published =
                    wrapped.open(&self.keys).and_then(|it| job.publish(it, &self.layout));
                published.map_err(io::Error::other)?;
            }
            Down::Addresses(host, addresses) => job.learn(&self.layout, host, &addresses)?,
            Down::Survey(round, question) => return Ok(Some(Command::Survey(round, question))),
            Down::Farewell => return Ok(Some(Command::Farewell)),
            Down::Verdict(digest, is_first) => {
                Findings::of(job.observer()).decide(digest, is_first)
            }
            Down::Clock(..) | Down::Orders(_) | Down::Beat | Down::Pause | Down::Input(_) => {}
        }
        Ok(None)
    }
}

impl AsFd for Uplink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}

fn listen(supervisor: &Sender<Down>, mut bell: PipeWriter, input: &Sender<Vec<u8>>) {
    while let Ok(message) = wire::read_frame(&mut io::stdin()).and_then(|it| wire::parse(&it.1)) {
        match message {
            Down::Beat => MISSED.store(0, Relaxed),
            Down::Pause => MISSED.store(PAUSED, Relaxed),
            Down::Input(bytes) => _ = input.send(bytes),
            Down::Clock(asked, age) => {
                if !locked(&CLOCK).add([asked, Moment::now()], age) {
                    ask_for_time();
                }
            }
            other => _ = supervisor.send(other).map(|()| bell.write_all(&[0])),
        }
    }
    process::exit(1);
}

/// `mpiexec` reads on only once a piece has been taken, so little waits here.
fn pass_on_input(typed: &Receiver<Vec<u8>>, mut rank: PipeWriter) {
    for bytes in typed.iter().take_while(|bytes| !bytes.is_empty()) {
        if rank.write_all(&bytes).is_err() {
            return;
        }
        tell(&Up::InputTaken);
    }
}

/// This counts as a beat too.
fn ask_for_time() {
    tell(&Up::Clock(Moment::now()));
}

fn every_beat(work: fn()) {
    loop {
        thread::sleep(BEAT);
        work();
    }
}

fn count_missed_beat() {
    let missed = MISSED.fetch_update(Relaxed, Relaxed, |missed| missed.checked_add(1));
    if missed.is_ok_and(|missed| missed >= SILENCE.as_secs() / BEAT.as_secs()) {
        // SAFETY: always sound. `exit` would wait to flush a stream that nobody reads.
        unsafe { libc::_exit(1) }
    }
}
