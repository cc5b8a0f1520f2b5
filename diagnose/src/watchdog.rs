//! The thread that watches where `mpiexec` cannot: under a scheduler, alone, and between connected jobs.
//!
//! One acts on each host. While the ranks of its host move, it reads their logbooks and no more.
//! Once one is still, it surveys the other hosts and jobs, through connections of its own.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use transom_transport::net::Channel;
use transom_transport::{Helper, Host, Process, RankState};

use crate::desk::Desk;
use crate::{Findings, Logbook, QueryKind, Question, Standing, Watch, places, survey};

const TICK: Duration = Duration::from_millis(100);
/// Each host waits this much longer than the one before, so that as a rule only one asks.
const STAGGER: Duration = Duration::from_secs(1);
/// It rests this many times as long as a look at other hosts has taken.
const REST: u32 = 20;
const LONGEST_REST: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
struct Inquiry {
    question: Question,
    is_for_whole_job: bool,
}

/// Has this process answer the watchdogs of other hosts and jobs.
pub fn answer_inquiries(host: &'static Host) {
    host.answer_inquiries(|host, channel| {
        let (mut network, mut channel) = (Network::new(host), channel);
        let mut answer = || -> io::Result<()> {
            let (mut sending, mut receiving) = channel.split()?;
            let Inquiry { question, is_for_whole_job } =
                serde_json::from_slice(&receiving.receive()?)?;
            let survey = if is_for_whole_job {
                network.survey_job(question)
            } else {
                survey_host(host, question)
            };
            sending.send(&serde_json::to_vec(&survey)?)?;
            if question == Question::Ask(QueryKind::Farewell) {
                Findings::of(host.observer()).note_ending();
            }
            Ok(())
        };
        while answer().is_ok() {}
    });
}

/// Starts this process's watchdog, unless it has one. Without a thread there is no report, and
/// nothing else is lost.
pub fn start(host: &'static Host, end_job: fn(i32) -> !) {
    let logbook = host.observer().logbook::<Logbook>(host.me());
    if !logbook.set_watchdog(true) && Helper::Watchdog.spawn(move || watch(host, end_job)).is_err()
    {
        logbook.set_watchdog(false);
    }
}

fn has_exited(host: &Host, rank: Process) -> bool {
    let job = host.observer();
    job.state(rank) == RankState::Finalized
        && !Path::new(&format!("/proc/{}", job.pid(rank))).exists()
}

fn survey_host(host: &Host, question: Question) -> Vec<Standing> {
    survey(host.observer(), host.size(), |rank| has_exited(host, rank), question)
}

/// The connections to those who have been asked.
struct Network {
    host: &'static Host,
    channels: HashMap<Process, Channel>,
}

impl Network {
    fn new(host: &'static Host) -> Network {
        Network { host, channels: HashMap::new() }
    }

    /// Asks `peers` while this thread does its `own` part. Whoever does not answer is left out.
    fn ask(
        &mut self,
        peers: &[Process],
        inquiry: Inquiry,
        own: impl FnOnce(&mut Network) -> Vec<Standing>,
    ) -> Vec<Standing> {
        let (inquiry, mut asked) = (serde_json::to_vec(&inquiry).unwrap_or_default(), Vec::new());
        for &peer in peers {
            let channel = self.channels.remove(&peer).or_else(|| self.host.inquire(peer).ok());
            let send = |mut channel: Channel| {
                channel
                    .split()
                    .and_then(|mut it| it.0.send(&inquiry))
                    .ok()
                    .map(|()| (peer, channel))
            };
            asked.extend(channel.and_then(send));
        }
        let mut survey = own(self);
        for (peer, mut channel) in asked {
            let answer = channel
                .split()
                .and_then(|mut it| Ok(serde_json::from_slice::<Vec<_>>(&it.1.receive()?)?));
            if let Ok(answer) = answer {
                survey.extend(answer);
                self.channels.insert(peer, channel);
            }
        }
        survey
    }

    fn survey_job(&mut self, question: Question) -> Vec<Standing> {
        let inquiry = Inquiry { question, is_for_whole_job: false };
        self.ask(&self.host.other_leaders(), inquiry, |it| survey_host(it.host, question))
    }

    fn survey_all(&mut self, question: Question) -> Vec<Standing> {
        let inquiry = Inquiry { question, is_for_whole_job: true };
        self.ask(&self.host.connected_jobs(), inquiry, |it| it.survey_job(question))
    }
}

fn say(text: &str) {
    let _ = io::stderr().write_all(format!("transom: {text}\n").as_bytes());
}

fn watch(host: &'static Host, end_job: fn(i32) -> !) {
    let (job, is_launched) = (host.observer(), host.life_cycle().appnum().is_some());
    let logbooks = || (0..job.size()).map(Process::new).map(|it| (it, job.logbook::<Logbook>(it)));
    let desk = (!is_launched && host.size() > job.size()).then(Desk::open).and_then(Result::ok);
    let (mut own, mut all, mut network) = (Watch::default(), Watch::default(), Network::new(host));
    let (mut resumes, turn) = (Instant::now(), STAGGER * host.host_number() as u32);
    loop {
        sleep(TICK);
        if !is_launched && logbooks().any(|(_, it)| it.last_place().is_some()) {
            return bid_farewell(&mut network, turn.min(STAGGER));
        }
        let mut earlier = logbooks().take(host.me().index());
        if earlier.any(|(rank, it)| it.has_watchdog() && job.state(rank) == RankState::Running)
            || !host.life_cycle().is_running()
        {
            continue;
        }
        desk.iter().for_each(|desk| desk.serve(|question| network.survey_job(question)));
        let others = host.connected_jobs();
        let is_junior = others.iter().any(|&it| host.name_of(it).job < job.token());
        let delay = TICK + turn + STAGGER * (u32::from(is_launched) + 2 * u32::from(is_junior));
        if (is_launched && others.is_empty())
            || own.stillness(&survey_host(host, Question::Glance)) < delay
        {
            network.channels.clear();
        } else if Instant::now() >= resumes {
            let start = Instant::now();
            if let Some(deadlock) = all.look(&mut |question| network.survey_all(question)) {
                say(&deadlock.report);
                if deadlock.is_fatal {
                    Findings::of(job).note_ending();
                    end_job(1);
                }
            }
            resumes = Instant::now()
                + LONGEST_REST.min(REST * start.elapsed())
                    * u32::from(!network.channels.is_empty());
        }
    }
}

/// Ranks that have been told to terminate wait a little for this.
fn bid_farewell(network: &mut Network, delay: Duration) {
    let (findings, question) =
        (Findings::of(network.host.observer()), Question::Ask(QueryKind::Farewell));
    sleep(delay);
    if !findings.is_ending() {
        let survey = if delay.is_zero() {
            network.survey_job(question)
        } else {
            survey_host(network.host, question)
        };
        places(&survey, "at SIGTERM").inspect(|text| say(text));
        findings.note_ending();
    }
}
