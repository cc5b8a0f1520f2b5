//! `mpiexec`'s end of reports in a job with agents: it surveys all hosts, and has each thing said once.

use std::collections::{BTreeMap, HashSet};

use transom_diagnose::{Question, Standing, Who, places};

use super::head::Head;
use super::wire::Down;

#[derive(Default)]
pub(super) struct Reports {
    /// The number of the latest survey, and the hosts' answers to it.
    round: u64,
    answers: BTreeMap<usize, Vec<Standing>>,
    /// Why the hosts have been asked where their ranks were, and what they have said.
    occasion: Option<&'static str>,
    last_places: BTreeMap<usize, Vec<Standing>>,
    has_told_places: bool,
    /// The findings that some host has printed.
    pub told: HashSet<u64>,
}

impl Reports {
    pub fn hear_survey(&mut self, host: usize, round: u64, standings: Vec<Standing>) {
        if round == self.round {
            self.answers.insert(host, standings);
        }
    }

    pub fn hear_last_places(&mut self, host: usize, standings: Vec<Standing>) {
        self.last_places.insert(host, standings);
    }
}

impl Head<'_> {
    fn awaits_any(&self, answers: &BTreeMap<usize, Vec<Standing>>) -> bool {
        (0..self.hosts.len()).any(|host| !self.hosts[host].is_done && !answers.contains_key(&host))
    }

    /// The job goes on meanwhile.
    pub(super) fn survey(&mut self, question: Question) -> Vec<Standing> {
        let round = self.reports.round + 1;
        self.reports.round = round;
        self.tell_all(|| Down::Survey(round, question));
        while self.awaits_any(&self.reports.answers) && !self.is_ending {
            self.take_turn();
        }
        let answers = std::mem::take(&mut self.reports.answers);
        if self.is_ending { Vec::new() } else { self.with_ended_hosts(answers) }
    }

    fn with_ended_hosts(&self, answers: BTreeMap<usize, Vec<Standing>>) -> Vec<Standing> {
        let layout = &self.cluster.layout;
        let ended = (0..self.hosts.len()).filter(|host| !answers.contains_key(host));
        let ended = Vec::from_iter(ended.flat_map(|host| layout.ranks_on(host)));
        let mut survey = Vec::from_iter(answers.into_values().flatten());
        if let Some(job) = survey.first().map(|it| it.who.job) {
            survey.extend(
                ended
                    .into_iter()
                    .map(|it| Standing::exited(Who { job, rank: it as u32 }, layout.size() as u32)),
            );
        }
        survey
    }

    /// Asks where the ranks are, before they are ended from outside.
    pub(super) fn bid_farewell(&mut self, occasion: &'static str) {
        if self.reports.occasion.is_none() {
            self.reports.occasion = Some(occasion);
            self.tell_all(|| Down::Farewell);
        }
    }

    /// Prints that, once all hosts have answered.
    pub(super) fn tell_places(&mut self) {
        if let Some(occasion) = self.reports.occasion
            && !self.awaits_any(&self.reports.last_places)
            && !std::mem::replace(&mut self.reports.has_told_places, true)
        {
            let answers = std::mem::take(&mut self.reports.last_places);
            places(&self.with_ended_hosts(answers), occasion).inspect(|text| eprintln!("{text}"));
        }
    }
}
