//! The launcher's loop: start the ranks, serve their descriptors, judge their ends.
//!
//! Whatever wakes the loop, it looks at every rank's state in [`Supervisor::judge`],
//! and it wakes at least once a [`TICK`].

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, AsRawFd};
use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, raise};
use transom_diagnose::{
    Alignment, Findings, QueryKind, Question, Standing, Watch, collect_trace, places, survey,
};
use transom_transport::{Job, RankState, locked};

use crate::cluster::{Command, Uplink, own_name};
use crate::outcome::AT_SIGTERM;
use crate::output::{Channel, Output, Writer};
use crate::recording::Recording;
use crate::restart::Record;
use crate::signals::{Demand, Signals};
use crate::spawn::{self, Exit, RankProcess, Setup};
use crate::terminal::Relay;
use crate::toll::Toll;
use crate::{Cause, Error, Failure, Input, Plan, binding};

/// The longest time between two looks at the job.
const TICK: Duration = Duration::from_millis(50);
/// After a failure the other ranks get this long to end by themselves, since one of them
/// is often about to print the reason. Then they get SIGTERM.
const TERMINATE_AFTER: Duration = Duration::from_millis(150);
/// After a failure, or the last rank's exit, whatever still runs is killed this much later.
const KILL_AFTER: Duration = Duration::from_millis(500);

/// Runs a job until no process of it is left. Some of its output may remain to be written.
pub(crate) fn run(plan: &Plan, output: &mut Output) -> Result<Option<Failure>, Error> {
    run_part(plan, output, None)
}

/// The same for an agent, which runs only the ranks that its `uplink` names.
pub(crate) fn run_part(
    plan: &Plan,
    output: &mut Output,
    uplink: Option<&mut Uplink>,
) -> Result<Option<Failure>, Error> {
    let size = uplink.as_ref().map_or(plan.size(), |uplink| uplink.ranks.len());
    if size == 0 || plan.programs.iter().any(|program| program.ranks == 0) {
        return Err(Error::NoRanks);
    }
    let job = Job::create(size).map_err(|error| Error::Job { size, reason: error.to_string() })?;
    let (recording, clock) =
        (uplink.is_none().then(|| Recording::begin(plan)).transpose()?, Alignment::from_now());
    plan.wanted().request(job.observer());
    uplink.iter().for_each(|uplink| uplink.prepare(&job));
    if plan.survives {
        job.tolerate_failures();
    }
    let mut supervisor = Supervisor {
        plan,
        toll: Toll::default(),
        numbers: uplink.as_ref().map_or_else(|| (0..size).collect(), |uplink| uplink.ranks.clone()),
        job_size: plan.size(),
        uplink,
        ranks: Vec::new(),
        job,
        signals: Signals::watch()?,
        output,
        relay: None,
        started: Instant::now(),
        timeout: plan.timeout,
        failure: None,
        phase: Phase::Running,
        watch: Watch::default(),
        has_bid_farewell: false,
    };
    supervisor.start(plan)?;
    while !supervisor.is_over() {
        supervisor.wait()?;
        supervisor.advance(Instant::now());
    }
    let job = supervisor.job.observer();
    if let Some(mut recording) = recording.filter(|_| plan.wanted().is_any()) {
        recording.summary =
            collect_trace(job, &supervisor.numbers, &clock, |it| recording.add_events(it))?;
        recording.finish(&mut supervisor.failure).inspect(|text| supervisor.output.warn(text));
    } else if let Some(uplink) = supervisor.uplink.as_ref().filter(|_| plan.wanted().is_any()) {
        uplink.report_trace(&supervisor.job)?;
    }
    if let errors @ 1.. = Findings::of(job).errors() {
        supervisor.failure.get_or_insert(Failure::Checked(errors));
    }
    if supervisor.failure.is_some() {
        supervisor.output.end_last_error_line();
    }
    Ok(supervisor.failure.take())
}

#[derive(Clone, Copy)]
enum Phase {
    Running,
    /// The job has been ending since then.
    Ending(Instant),
    /// The same, and the ranks have had their SIGTERM, or need none.
    Terminated(Instant),
}

#[derive(Clone, Copy)]
enum Event {
    Signal,
    Exit(usize),
    Typed,
    Orders,
    Output(Channel),
}

struct Supervisor<'a> {
    plan: &'a Plan,
    toll: Toll,
    /// Those of this host, in the order of their slots.
    ranks: Vec<RankProcess>,
    /// The number of each in the whole job.
    numbers: Vec<usize>,
    job_size: usize,
    uplink: Option<&'a mut Uplink>,
    job: Job,
    signals: Signals,
    output: &'a mut Output,
    relay: Option<Relay>,
    started: Instant,
    timeout: Option<Duration>,
    /// The first thing that went wrong.
    failure: Option<Failure>,
    phase: Phase,
    watch: Watch,
    has_bid_farewell: bool,
}

impl Supervisor<'_> {
    fn start(&mut self, plan: &Plan) -> Result<(), Error> {
        let output_files = plan.output.iter().flatten().count();
        let file_limit = spawn::raise_file_limit(self.numbers.len(), output_files)?;
        let host_number = self.uplink.as_ref().map_or(0, |uplink| uplink.host);
        let host = &plan.cluster.as_ref().map_or_else(own_name, |it| it.hosts[host_number].clone());
        let cpus = plan.affinity.cpus(self.numbers.len())?;
        if plan.affinity.is_reported {
            self.output.warn(&binding::report(host, &self.numbers, cpus.as_ref())?);
        }
        let files: Vec<_> = plan.programs.iter().map(spawn::locate).collect::<Result<_, _>>()?;
        let mut end = 0;
        for (appnum, (program, file)) in plan.programs.iter().zip(files).enumerate() {
            end += program.ranks;
            while let Some(&rank) = self.numbers.get(self.ranks.len()).filter(|&&rank| rank < end) {
                let slot = self.ranks.len();
                let mut command = spawn::command(program, &file);
                command.envs([self.job.variable(slot, appnum)]);
                // Wrapper scripts and benchmarks look for these, as Hydra sets them.
                let numbers = [
                    ("PMI_RANK", rank),
                    ("PMI_SIZE", self.job_size),
                    ("MPI_LOCALRANKID", slot),
                    ("MPI_LOCALNRANKS", self.numbers.len()),
                    ("TRANSOM_RANK", rank),
                    ("TRANSOM_SIZE", self.job_size),
                ];
                command.envs(numbers.map(|(name, number)| (name, number.to_string())));
                command.env("GFORTRAN_UNBUFFERED_PRECONNECTED", "y");
                let writer = Writer { rank, size: self.job_size, host, host_number };
                let [output, errors] = self.output.connect(writer, plan).map_err(Error::Output)?;
                command.stdout(output).stderr(errors);
                command.stdin(self.input(rank == 0 && plan.input == Input::FirstRank)?);
                let setup = Setup {
                    inherited: [Some(self.job.descriptor().as_raw_fd()), plan.inherited],
                    signal_mask: self.signals.previous_mask,
                    file_limit,
                    processors: cpus.as_ref().map(|cpus| binding::mask(&cpus[slot])).transpose()?,
                };
                let program = program.path.clone().into();
                let process = RankProcess::start(command, setup);
                self.ranks.push(process.map_err(|source| Error::Start {
                    rank,
                    program,
                    source,
                })?);
            }
        }
        Ok(())
    }

    fn input(&mut self, is_reader: bool) -> io::Result<Stdio> {
        if !is_reader {
            return Ok(Stdio::null());
        }
        if let Some(input) = self.uplink.as_mut().and_then(|uplink| uplink.input.take()) {
            return Ok(input.into());
        }
        if !io::stdin().is_terminal() {
            return Ok(Stdio::inherit());
        }
        let (relay, end) = Relay::new()?;
        self.relay = Some(relay);
        Ok(end.into())
    }

    /// Sleeps until something happens or a tick passes, and takes in what happened.
    fn wait(&mut self) -> Result<(), Error> {
        let readable = |descriptor| PollFd::new(descriptor, PollFlags::POLLIN);
        let exits = (self.ranks.iter().enumerate())
            .filter_map(|(rank, process)| Some((Event::Exit(rank), readable(process.watch()?))));
        let (events, mut descriptors): (Vec<_>, Vec<_>) = exits
            .chain([(Event::Signal, readable(self.signals.as_fd()))])
            .chain(self.uplink.iter().map(|uplink| (Event::Orders, readable(uplink.as_fd()))))
            .chain(self.relay.iter().filter_map(|relay| Some((Event::Typed, relay.interest()?))))
            .chain(self.output.interests().map(|(channel, file)| (Event::Output(channel), file)))
            .unzip();
        match poll(&mut descriptors, PollTimeout::from(TICK.as_millis() as u16)) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        let ready: Vec<Event> = (events.into_iter().zip(&descriptors))
            .filter_map(|(event, descriptor)| descriptor.any().unwrap_or(true).then_some(event))
            .collect();
        let now = Instant::now();
        for event in ready {
            match event {
                Event::Exit(rank) => self.ranks[rank].check()?,
                Event::Output(channel) => self.output.receive(channel, now),
                Event::Typed => drop(self.relay.take_if(|relay| !relay.advance())),
                Event::Signal => self.forward_signals(now),
                Event::Orders => self.follow_orders(now)?,
            }
        }
        let mut unwatched = self.ranks.iter_mut().filter(|process| process.watch().is_none());
        Ok(unwatched.try_for_each(RankProcess::check)?)
    }

    fn follow_orders(&mut self, now: Instant) -> Result<(), Error> {
        let Some(uplink) = &mut self.uplink else { return Ok(()) };
        match uplink.serve(&self.job)? {
            Some(Command::Survey(round, question)) => {
                let standings = self.survey(question);
                self.uplink.iter().for_each(|it| it.report_survey(round, standings.clone()));
            }
            Some(Command::Farewell) => self.bid_farewell(AT_SIGTERM),
            Some(Command::Signal(signal)) => self.signal_all(signal),
            Some(Command::Mourn(ranks)) => _ = self.mourn(&ranks, now),
            Some(Command::End) if matches!(self.phase, Phase::Running) => {
                self.phase = Phase::Ending(Instant::now())
            }
            Some(Command::End) | None => {}
        }
        Ok(())
    }

    fn forward_signals(&mut self, now: Instant) {
        while let Some(demand) = self.signals.next_demand() {
            match demand {
                Demand::Forward(signal) => {
                    locked(&self.plan.record).note(signal);
                    if signal == Signal::SIGTERM {
                        self.bid_farewell(AT_SIGTERM);
                    }
                    self.signal_all(signal)
                }
                Demand::Suspend => {
                    self.signal_all(Signal::SIGTSTP);
                    let _ = raise(Signal::SIGSTOP);
                }
                Demand::End(signal) => self.end(Failure::Interrupted(signal as i32), now),
            }
        }
    }

    fn advance(&mut self, now: Instant) {
        self.output.advance(now);
        self.keep_record();
        self.uplink.iter().for_each(|uplink| uplink.pass_on_findings(&self.job));
        match self.phase {
            Phase::Running => self.judge(now),
            Phase::Ending(since) if now - since >= TERMINATE_AFTER => {
                Findings::of(self.job.observer()).note_ending();
                self.signal_all(Signal::SIGTERM);
                self.phase = Phase::Terminated(since);
            }
            Phase::Ending(_) | Phase::Terminated(_) => {}
        }
    }

    /// Decides whether the job must end.
    fn judge(&mut self, now: Instant) {
        let states: Vec<RankState> =
            (0..self.ranks.len()).map(|rank| self.job.state(rank)).collect();
        let needs_all = self.job.needs_every_rank();
        for (slot, state) in states.into_iter().enumerate() {
            let (rank, size) = (self.numbers[slot], self.job_size);
            let failure = |cause| Failure::Rank { rank, size, cause };
            let cause = match (state, self.ranks[slot].exit()) {
                (RankState::Aborted(code), _) => Cause::Aborted(code),
                (_, Some(Exit::Signal(signal))) => Cause::Killed(signal),
                (RankState::Running, Some(Exit::Status(status))) => Cause::Unfinalized(status),
                (RankState::NotStarted, Some(Exit::Status(0))) if needs_all => Cause::Uninitialized,
                (_, None | Some(Exit::Status(0))) => continue,
                (RankState::NotStarted, Some(Exit::Status(status))) => Cause::Exited(status),
                // Nobody waits for this rank, so the others may finish their work.
                (RankState::Finalized, Some(Exit::Status(status))) => {
                    self.failure.get_or_insert(failure(Cause::Exited(status)));
                    continue;
                }
            };
            let is_death = matches!(cause, Cause::Killed(_) | Cause::Unfinalized(_));
            if !(self.plan.survives && is_death && self.outlive(slot, failure(cause), now)) {
                return self.end(failure(cause), now);
            }
        }
        self.toll.settle(&self.job, now);
        if let Some(uplink) = &mut self.uplink {
            uplink.announce(&self.job, |rank| self.ranks[rank.index()].exit().is_some());
        }
        if self.have_all_exited() {
            self.phase = Phase::Terminated(now);
        } else if let Some(limit) = self.timeout.filter(|&limit| now - self.started >= limit) {
            self.end(Failure::TimedOut(limit), now);
        } else if let Some(deadlock) = self.look() {
            match deadlock.is_fatal {
                true => self.end(Failure::Deadlocked(deadlock.report), Instant::now()),
                false => self.output.warn(&deadlock.report),
            }
        }
    }

    /// With other hosts, `mpiexec` does the looking.
    fn look(&mut self) -> Option<transom_diagnose::Deadlock> {
        let mut watch = std::mem::take(&mut self.watch);
        let is_alone = self.plan.cluster.as_ref().is_none_or(|it| it.hosts.len() == 1);
        let deadlock = is_alone.then(|| watch.look(&mut |question| self.survey(question)));
        self.watch = watch;
        deadlock.flatten()
    }

    /// Nothing, while the ranks have yet to hear all about a death.
    fn survey(&mut self, question: Question) -> Vec<Standing> {
        if question == Question::Glance && !self.toll.settle(&self.job, Instant::now()) {
            return Vec::new();
        }
        let has_exited =
            |rank: transom_transport::Process| self.ranks[rank.index()].exit().is_some();
        let mut standings = survey(self.job.observer(), self.job_size, has_exited, question);
        standings.iter_mut().zip(&self.numbers).for_each(|(it, &rank)| it.who.rank = rank as u32);
        standings
    }

    /// Says where the ranks are, since they are about to be ended from outside.
    fn bid_farewell(&mut self, occasion: &str) {
        if !std::mem::replace(&mut self.has_bid_farewell, true) {
            let standings = self.survey(Question::Ask(QueryKind::Farewell));
            Findings::of(self.job.observer()).note_ending();
            match &self.uplink {
                Some(uplink) => uplink.report_last_places(standings),
                None => _ = places(&standings, occasion).inspect(|text| self.output.warn(text)),
            }
        }
    }

    /// Tells all ranks of the death in `slot`, unless they know. Says whether any go on.
    fn outlive(&mut self, slot: usize, death: Failure, now: Instant) -> bool {
        let rank = self.numbers[slot];
        if self.toll.has(rank) {
            return true;
        }
        if self.toll.count() + 1 == self.job_size {
            return false;
        }
        // Behind a wrapper script, the rank itself may still live.
        self.ranks[slot].signal(Signal::SIGKILL);
        self.job.clean_up_after(slot);
        match &self.uplink {
            Some(uplink) => uplink.report_death(death),
            None => self.output.warn(&death.as_survived()),
        }
        self.mourn(&[rank], now)
    }

    fn mourn(&mut self, ranks: &[usize], now: Instant) -> bool {
        let fit = self.toll.add(&self.job, ranks, now);
        if let (false, &[.., rank]) = (fit, ranks) {
            self.end(
                Failure::Rank { rank, size: self.job_size, cause: Cause::Killed(libc::SIGKILL) },
                now,
            );
        }
        fit
    }

    fn keep_record(&mut self) {
        let (news, mut record) = (Record::of(&self.job, &self.numbers), locked(&self.plan.record));
        if (news.has_checkpoint, &news.stranded) != (record.has_checkpoint, &record.stranded) {
            self.uplink.iter().for_each(|uplink| uplink.report_record(news.clone()));
            record.add(news);
        }
    }

    fn end(&mut self, failure: Failure, now: Instant) {
        let occasion = failure.occasion().inspect(|occasion| self.bid_farewell(occasion));
        let now = occasion.map_or(now, |_| Instant::now());
        let failure = self.failure.get_or_insert(failure);
        self.uplink.iter().for_each(|uplink| uplink.report(failure));
        if let Phase::Running = self.phase {
            self.phase = Phase::Ending(now);
        }
    }

    /// Open output means that a rank's helper, such as a `tee`, may still have work to do.
    fn is_over(&self) -> bool {
        let (Phase::Ending(since) | Phase::Terminated(since)) = self.phase else { return false };
        since.elapsed() >= KILL_AFTER || (self.have_all_exited() && !self.output.is_open())
    }

    fn have_all_exited(&self) -> bool {
        self.ranks.iter().all(|process| process.exit().is_some())
    }

    fn signal_all(&self, signal: Signal) {
        self.ranks.iter().for_each(|process| process.signal(signal));
    }
}

impl Drop for Supervisor<'_> {
    /// Ranks are reaped one by one as they drop; this lets them all die at once.
    fn drop(&mut self) {
        self.signal_all(Signal::SIGKILL);
    }
}
