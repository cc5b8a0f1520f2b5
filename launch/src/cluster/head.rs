//! `mpiexec`'s own loop in a job with agents: it introduces the hosts to each other, passes on
//! signals and input, and ends all hosts' ranks when one fails or falls silent.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io::{self, Read};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};
use std::{env, thread};

use nix::sys::signal::{Signal, raise};
use transom_diagnose::Watch;
use transom_diagnose::desk::Desk;
use transom_transport::net::{KeyPair, SILENCE};
use transom_transport::{Helper, Identity, locked};
use zerocopy::IntoBytes;

use super::agent::BEAT;
use super::login::Login;
use super::watching::Reports;
use super::wire::{Attendance, Down, Listening, Orders, Up};
use super::{Cluster, RemoteShell};
use crate::outcome::AT_SIGTERM;
use crate::recording::Recording;
use crate::signals::{Demand, Signals};
use crate::{Cause, Error, Failure, Input, PARENT_VARIABLE, Plan};

const TICK: Duration = Duration::from_millis(20);
/// Logging in may take longer than a beat may be late.
const LOGIN_TIME: Duration = Duration::from_secs(60);
/// How long an agent may take to end its ranks and say so.
const ENDING_TIME: Duration = Duration::from_secs(2);

/// The least time between two looks for a deadlock, and how many times as long as a look it is.
const PAUSE: Duration = Duration::from_millis(150);
const REST: u32 = 5;

pub(super) struct Host {
    login: Login,
    /// How much longer it may be silent before it counts as lost.
    time_left: Duration,
    listening: Option<Listening>,
    has_spoken: bool,
    pub is_done: bool,
}

pub(super) struct Head<'a> {
    plan: &'a Plan,
    /// The ranks that the job has outlived.
    dead: HashSet<usize>,
    pub cluster: &'a Cluster,
    pub hosts: Vec<Host>,
    pub reports: Reports,
    recording: Recording<'a>,
    signals: Signals,
    inbox: Receiver<(usize, Option<Up>)>,
    started: Instant,
    beaten: Instant,
    judged: Instant,
    /// Lets the next piece of input be read.
    input_taken: Sender<()>,
    /// Of all hosts together.
    attendance: Attendance,
    failure: Option<Failure>,
    pub is_ending: bool,
}

pub(crate) fn run(plan: &Plan, cluster: &Cluster) -> Result<Option<Failure>, Error> {
    let recording = Recording::begin(plan)?;
    let (signals, (news, inbox), (input_taken, taken)) = (Signals::watch()?, channel(), channel());
    let (portable, started) = (portable(plan, cluster)?, Instant::now());
    let mut hosts = Vec::new();
    for host in 0..cluster.hosts.len() {
        let login = match Login::start(cluster, host, news.clone()) {
            Ok(login) => login,
            Err(cause) => return Ok(Some(lost(cluster, host, cause.to_string()))),
        };
        let orders = Orders { plan: portable.clone(), host };
        login.tell(Down::Orders(Box::new(orders)));
        hosts.push(Host {
            login,
            time_left: LOGIN_TIME,
            listening: None,
            has_spoken: false,
            is_done: false,
        });
    }
    if plan.input == Input::FirstRank {
        let outbox = hosts[cluster.layout.host_of(0)].login.outbox.clone();
        Helper::Login.spawn(move || read_input(&outbox, &taken))?;
    }
    let mut head = Head {
        plan,
        dead: HashSet::new(),
        cluster,
        hosts,
        reports: Reports::default(),
        recording,
        signals,
        inbox,
        started,
        beaten: started,
        judged: started,
        input_taken,
        attendance: Attendance::default(),
        failure: None,
        is_ending: false,
    };
    // Without the desk, `transom status` says that it cannot see the job.
    let (desk, mut watch, mut next_look) = (Desk::open().ok(), Watch::default(), started);
    while head.hosts.iter().any(|host| !host.is_done) {
        head.take_turn();
        desk.iter().for_each(|desk| desk.serve(|question| head.survey(question)));
        let now = Instant::now();
        if now >= next_look
            && !head.is_ending
            && head.hosts.iter().all(|host| host.listening.is_some())
        {
            match watch.look(&mut |question| head.survey(question)) {
                Some(deadlock) if deadlock.is_fatal => {
                    head.end(Failure::Deadlocked(deadlock.report))
                }
                Some(deadlock) => eprintln!("{}", deadlock.report),
                None => {}
            }
            next_look = Instant::now() + PAUSE.max(BEAT.min(REST * now.elapsed()));
        }
    }
    head.recording.finish(&mut head.failure).inspect(|text| eprintln!("{text}"));
    Ok(head.failure)
}

/// The plan with this process's directory and variables, which a login would not have.
fn portable(plan: &Plan, cluster: &Cluster) -> io::Result<Plan> {
    // Slurm sets these for each host.
    let of_step: &[&str] = match cluster.remote_shell {
        RemoteShell::Srun => &["SLURM", "CUDA_VISIBLE_", "ROCR_VISIBLE_", "SLINGSHOT_"],
        _ => &["SLURMD_NODENAME"],
    };
    let is_of_host = |name: &OsString| {
        let name = name.to_string_lossy();
        ["HOSTNAME", "DISPLAY", "PWD", PARENT_VARIABLE].contains(&&*name)
            || ["SSH_", "PMI_", "PMIX_", "TRANSOM_JOB"]
                .iter()
                .chain(of_step)
                .any(|start| name.starts_with(start))
    };
    let mut plan = Plan { timeout: None, ..plan.clone() };
    for program in &mut plan.programs {
        let own =
            env::vars_os().filter(|(name, _)| !program.clear_environment && !is_of_host(name));
        program.environment = own.chain(program.environment.iter().cloned()).collect();
        let directory =
            program.directory.as_ref().map_or_else(env::current_dir, std::path::absolute)?;
        program.path = crate::spawn::anchor(&program.path, &directory)?;
        program.directory = Some(directory);
    }
    Ok(plan)
}

fn lost(cluster: &Cluster, host: usize, reason: String) -> Failure {
    Failure::Host { host: cluster.hosts[host].clone(), status: 1, reason }
}

fn read_input(outbox: &Sender<Down>, taken: &Receiver<()>) {
    let mut piece = vec![0; 16 << 10];
    loop {
        let len = match io::stdin().read(&mut piece) {
            // The job is in the background of its terminal.
            Err(error) if error.raw_os_error() == Some(libc::EIO) => {
                thread::sleep(BEAT);
                continue;
            }
            read => read.unwrap_or(0),
        };
        if outbox.send(Down::Input(piece[..len].into())).is_err()
            || len == 0
            || taken.recv().is_err()
        {
            return;
        }
    }
}

impl Head<'_> {
    /// Waits a moment for news, and does whatever is due.
    pub(super) fn take_turn(&mut self) {
        let mut news = self.inbox.recv_timeout(TICK).ok();
        while let Some((host, up)) = news {
            self.hear(host, up);
            news = self.inbox.try_recv().ok();
        }
        if self.beaten.elapsed() >= BEAT {
            self.beaten = Instant::now();
            self.tell_all(|| Down::Beat);
        }
        while let Some(demand) = self.signals.next_demand() {
            self.meet(demand);
        }
        if let Some(limit) = self.plan.timeout.filter(|&limit| self.started.elapsed() >= limit) {
            self.end(Failure::TimedOut(limit));
        }
        // A longer turn means that this process was stopped, not that the hosts were silent.
        self.judge(self.judged.elapsed().min(BEAT));
        self.judged = Instant::now();
        self.tell_places();
    }

    pub(super) fn tell_all(&self, message: impl Fn() -> Down) {
        self.hosts.iter().for_each(|host| host.login.tell(message()));
    }

    fn hear(&mut self, number: usize, news: Option<Up>) {
        let host = &mut self.hosts[number];
        let Some(message) = news else {
            if !std::mem::replace(&mut host.is_done, true) {
                let reason = match host.has_spoken {
                    true => "the connection to it has closed".into(),
                    false => format!(
                        "cannot log in and run {}, which must be of this version",
                        self.cluster.agent[0].display()
                    ),
                };
                self.lose(number, reason);
            }
            return;
        };
        if host.is_done {
            return;
        }
        host.time_left = if self.is_ending { ENDING_TIME } else { SILENCE };
        host.has_spoken = true;
        match message {
            Up::Beat => {}
            Up::InputTaken => _ = self.input_taken.send(()),
            Up::Listening(listening) => {
                host.listening = Some(listening);
                if let Err(cause) = self.introduce() {
                    self.end(lost(self.cluster, number, cause.to_string()));
                }
            }
            Up::WantsAddresses(other) => {
                let known = self.hosts.get(other).and_then(|it| it.listening.as_ref());
                let addresses = known.map(|it| it.addresses.clone()).unwrap_or_default();
                self.hosts[number].login.tell(Down::Addresses(other, addresses));
            }
            Up::Attendance(news) => {
                let all = &mut self.attendance;
                all.needs_every_rank |= news.needs_every_rank;
                all.absent = all.absent.or(news.absent);
                if let Attendance { needs_every_rank: true, absent: Some(rank) } = *all {
                    let size = self.cluster.layout.size();
                    self.end(Failure::Rank { rank, size, cause: Cause::Uninitialized });
                }
            }
            Up::Died(death @ Failure::Rank { rank, .. }) => self.outlive(vec![rank], death),
            Up::Record(record) => locked(&self.plan.record).add(record),
            Up::Failed(failure) | Up::Died(failure) => self.end(failure),
            Up::Done(failure) => {
                host.is_done = true;
                match failure {
                    Some(failure @ Failure::Host { .. }) => self.end(failure),
                    failure => self.failure = self.failure.take().or(failure),
                }
            }
            Up::Survey(round, standings) => self.reports.hear_survey(number, round, standings),
            Up::LastPlaces(standings) => self.reports.hear_last_places(number, standings),
            Up::Finding(digest) => {
                host.login.tell(Down::Verdict(digest, self.reports.told.insert(digest)))
            }
            Up::Clock(asked) => host.login.tell(Down::Clock(asked, self.started.elapsed())),
            Up::Events(events) => self.recording.add_events(&events),
            Up::Summary(summary) => self.recording.summary.add(summary),
        }
    }

    fn lose(&mut self, number: usize, reason: String) {
        let (host, failure) = (&mut self.hosts[number], lost(self.cluster, number, reason));
        locked(&self.plan.record).lost_hosts.insert(self.cluster.hosts[number].clone());
        if !(self.plan.survives && host.has_spoken) {
            return self.end(failure);
        }
        host.login.cut();
        let was_awaited = host.listening.is_none();
        host.listening.get_or_insert_default();
        self.outlive(self.cluster.layout.ranks_on(number).collect(), failure);
        if was_awaited && let Err(cause) = self.introduce() {
            self.end(lost(self.cluster, number, cause.to_string()));
        }
    }

    fn outlive(&mut self, ranks: Vec<usize>, death: Failure) {
        self.dead.extend(&ranks);
        if self.is_ending || self.dead.len() == self.cluster.layout.size() {
            return self.end(death);
        }
        self.tell_all(|| Down::Died(ranks.clone()));
        eprintln!("{}", death.as_survived());
    }

    /// Once all ranks listen, makes the hosts one job.
    fn introduce(&self) -> Result<(), Box<dyn std::error::Error>> {
        let all: Option<Vec<_>> = self.hosts.iter().map(|host| host.listening.as_ref()).collect();
        let Some(all) = all else { return Ok(()) };
        let (identity, keys, mut ranks) = (Identity::new()?, KeyPair::new()?, HashMap::new());
        for Listening { addresses, machine, .. } in &all {
            *ranks.entry(machine).or_default() +=
                addresses.len() / size_of::<transom_transport::Contact>();
        }
        for (host, Listening { machine, public_key, .. }) in
            self.hosts.iter().zip(&all).filter(|it| !it.0.is_done)
        {
            let identity = identity.wrap(&keys, *public_key)?.as_bytes().into();
            host.login.tell(Down::Begin { identity, ranks_on_machine: ranks[machine] });
        }
        Ok(())
    }

    fn meet(&mut self, demand: Demand) {
        match demand {
            Demand::Forward(signal) => {
                locked(&self.plan.record).note(signal);
                if signal == Signal::SIGTERM {
                    self.bid_farewell(AT_SIGTERM);
                }
                self.tell_all(|| Down::Signal(signal as i32))
            }
            Demand::Suspend => {
                self.tell_all(|| Down::Signal(Signal::SIGTSTP as i32));
                self.tell_all(|| Down::Pause);
                // The writing threads stop with this one.
                thread::sleep(5 * TICK);
                let _ = raise(Signal::SIGSTOP);
            }
            Demand::End(signal) => self.end(Failure::Interrupted(signal as i32)),
        }
    }

    fn judge(&mut self, elapsed: Duration) {
        for number in 0..self.hosts.len() {
            let host = &mut self.hosts[number];
            host.time_left = host.time_left.saturating_sub(elapsed);
            if !host.is_done && !host.login.is_writing() && host.time_left.is_zero() {
                host.is_done = true;
                let silence = if host.has_spoken { SILENCE } else { LOGIN_TIME }.as_secs();
                self.lose(number, format!("it has not answered for {silence} s"));
            }
        }
    }

    fn end(&mut self, failure: Failure) {
        let occasion = failure.occasion();
        self.failure.get_or_insert(failure);
        if !std::mem::replace(&mut self.is_ending, true) {
            occasion.into_iter().for_each(|occasion| self.bid_farewell(occasion));
            self.tell_all(|| Down::End);
            self.hosts.iter_mut().for_each(|host| host.time_left = ENDING_TIME);
        }
    }
}
