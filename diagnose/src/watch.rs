//! Looks at a job again and again, and gathers what the [proof](crate::proof) needs.
//!
//! Ranks that have been still for a while are asked what they wait for, watched in their sleep, and
//! asked again. If nothing has changed, then between the two answers they all slept at once.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::proof::{Members, closed, is_everybody};
use crate::survey::Posture;
use crate::{Poll, QueryKind, Question, Reaction, Standing, WaitReport, Who, report};

/// The proof needs no delay. These keep a job that waits for its disk, or for one slow rank, from
/// being examined all the time.
const QUIET_TIME: Duration = Duration::from_millis(250);
const QUIET_TIME_OF_SOME: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// A rank that has answered is asleep again after this, unless the machine is overloaded.
const SETTLING_TIME: Duration = Duration::from_millis(20);
const MOST_SETTLINGS: usize = 25;

/// Ranks that cannot go on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deadlock {
    /// Who waits for what, over several lines.
    pub report: String,
    /// Whether the job should end.
    pub is_fatal: bool,
}

type Postures = BTreeMap<Who, Posture>;
/// Surveys all hosts. Any that does not answer is left out.
type Surveyor<'a> = &'a mut dyn FnMut(Question) -> Vec<Standing>;

/// What is remembered from one look to the next.
#[derive(Default)]
pub struct Watch {
    /// Each rank's posture, and since when it has had that.
    seen: BTreeMap<Who, (Posture, Instant)>,
    /// Those that were still when their threads were last looked at, and when to do that again.
    suspects: Postures,
    pause: Duration,
    resumes: Option<Instant>,
    /// Those that have been found to be in no deadlock.
    cleared: Postures,
}

impl Watch {
    /// For how long some rank has been still, by this and earlier glances.
    pub fn stillness(&mut self, glance: &[Standing]) -> Duration {
        let now = Instant::now();
        let mut longest = Duration::ZERO;
        for Standing { who, posture, .. } in glance {
            let seen = self.seen.entry(*who).or_insert((*posture, now));
            if seen.0 != *posture {
                *seen = (*posture, now);
            }
            longest = longest.max(match posture {
                Posture::Asleep(_) => now - seen.1,
                Posture::Polling(_) => now - seen.1 + QUIET_TIME_OF_SOME,
                Posture::Busy | Posture::Exited => Duration::ZERO,
            });
        }
        longest
    }

    /// Takes a look, which is cheap unless some rank has been still for a while. Call it several times a second.
    pub fn look(&mut self, survey: Surveyor) -> Option<Deadlock> {
        let glance = survey(Question::Glance);
        if self.stillness(&glance) < QUIET_TIME {
            return None;
        }
        let still_for = |time| {
            let is_still = |it: &&Standing| match it.posture {
                Posture::Asleep(_) => self.seen[&it.who].1.elapsed() >= time,
                posture => posture != Posture::Busy,
            };
            postures(glance.iter().filter(is_still))
        };
        let all = Some(still_for(QUIET_TIME)).filter(|it| it.len() == glance.len());
        let suspects = all.unwrap_or_else(|| still_for(QUIET_TIME_OF_SOME));
        let is_new = suspects.iter().any(|(who, it)| self.suspects.get(who) != Some(it));
        let is_wanted =
            glance.iter().all(|it| it.reaction != Reaction::Off) || glance[0].is_checking;
        if !is_wanted
            || suspects.values().all(|&it| it == Posture::Exited)
            || (!is_new && self.resumes.is_some_and(|at| Instant::now() < at))
        {
            return None;
        }
        self.pause = if is_new { QUIET_TIME } else { LONGEST_PAUSE.min(2 * self.pause) };
        (self.resumes, self.suspects) = (Some(Instant::now() + self.pause), suspects);
        let is_idle = |it: &&Standing| {
            self.suspects.get(&it.who) == Some(&it.posture)
                && (it.activity.is_some() || it.posture == Posture::Exited)
        };
        let idle = postures(survey(Question::Threads).iter().filter(is_idle));
        if idle.iter().all(|(who, it)| self.cleared.get(who) == Some(it)) {
            return None;
        }
        let living = idle.iter().filter(|(_, it)| **it != Posture::Exited).map(|(who, _)| *who);
        let deadlock = examine(survey, living.collect()).ok()?;
        // Being asked has woken them.
        std::thread::sleep(SETTLING_TIME);
        self.cleared =
            postures(survey(Question::Glance).iter().filter(|it| idle.contains_key(&it.who)));
        deadlock
    }
}

fn postures<'a>(standings: impl Iterator<Item = &'a Standing>) -> Postures {
    standings.map(|it| (it.who, it.posture)).collect()
}

/// Something has moved meanwhile, or has not answered.
struct Unclear;

fn among<'a>(
    survey: &'a [Standing],
    members: &'a Members,
) -> impl Iterator<Item = &'a Standing> + Clone {
    survey.iter().filter(|it| members.contains(&it.who))
}

fn examine(survey: Surveyor, mut candidates: Members) -> Result<Option<Deadlock>, Unclear> {
    let first = survey(Question::Ask(QueryKind::Proof));
    let is_silent = |it: &Standing| !it.has_answered || it.threads.is_empty();
    let were_all_heard = !among(&first, &candidates).any(is_silent);
    let having = |is_so: fn(Option<Poll>) -> bool| -> Members {
        first
            .iter()
            .filter(|it| it.threads.iter().any(|it| is_so(it.poll)))
            .map(|it| it.who)
            .collect()
    };
    candidates = &candidates - &having(|poll| poll == Some(Poll::Working));
    let pollers = having(|poll| poll.is_some());
    let mut members = closed(&first, &candidates - &pollers);
    let polls = members.is_empty();
    if polls {
        members = closed(&first, candidates);
    }
    let (is_whole, standings) = (is_everybody(&first, &members), among(&first, &members));
    let holds = standings.clone().any(|it| it.holds_send);
    if members.is_empty() || (polls && holds) {
        return if were_all_heard && !holds { Ok(None) } else { Err(Unclear) };
    }
    let releases = is_whole && !polls && first[0].is_checking;
    let is_wanted = first.iter().all(|it| it.reaction != Reaction::Off)
        && !standings.flat_map(|it| &it.threads).all(|it| it.was_reported);
    let is_final = polls && can_never_complete(&first, &members);
    if !is_wanted && !releases && !is_final {
        return Ok(None);
    }
    watch_sleep(survey, &members)?;
    let second =
        survey(Question::Ask(if releases { QueryKind::Release } else { QueryKind::Proof }));
    let is_same = |(before, after): (&Standing, &Standing)| {
        let is_same = |(before, after): (&WaitReport, &WaitReport)| {
            // With a rank still running, a second nap could hide some progress.
            let has_slept_through =
                is_whole || before.poll.is_some() || after.naps == before.naps + 1;
            let wait = |it: &WaitReport| (it.thread, it.since, it.poll);
            has_slept_through && wait(before) == wait(after) && before.ties == after.ties
        };
        (before.who, before.releases, before.threads.len())
            == (after.who, after.releases, after.threads.len())
            && after.has_answered
            && before.threads.iter().zip(&after.threads).all(is_same)
    };
    let pairs = among(&first, &members).zip(among(&second, &members));
    if pairs.filter(|&pair| is_same(pair)).count() < members.len() {
        return Err(Unclear);
    }
    let reaction = first.iter().map(|it| it.reaction).max().unwrap_or_default();
    let is_fatal = reaction == Reaction::Abort && (!polls || is_final);
    if reaction == Reaction::Off || !(is_wanted || is_fatal) {
        return Ok(None);
    }
    let last = survey(Question::Ask(QueryKind::Deadlock));
    let verdict = report::Verdict { is_whole, polls, is_fatal };
    Ok(Some(Deadlock { report: report::deadlock(&last, &members, verdict), is_fatal }))
}

/// Returns once two looks in a row have found that no thread of the `members` has run.
fn watch_sleep(survey: Surveyor, members: &Members) -> Result<(), Unclear> {
    let mut look = || {
        let survey = survey(Question::Threads);
        let idle = among(&survey, members).filter_map(|it| Some((it.posture, it.activity?)));
        Some(Vec::from_iter(idle)).filter(|it| it.len() == members.len())
    };
    for _ in 0..MOST_SETTLINGS {
        std::thread::sleep(SETTLING_TIME);
        if look().is_some_and(|first| look() == Some(first)) {
            return Ok(());
        }
    }
    Err(Unclear)
}

/// Whether some rank tests nothing but requests that only ranks which have finished could complete.
fn can_never_complete(survey: &[Standing], members: &Members) -> bool {
    let finished = survey.iter().filter(|it| it.is_finalizing || it.posture == Posture::Exited);
    let finished: Members = finished.map(|it| it.who).collect();
    among(survey, members).flat_map(|it| &it.threads).any(|WaitReport { poll, ties, .. }| {
        *poll == Some(Poll::Testing)
            && !ties.are_open
            && ties.partners.iter().all(|it| finished.contains(it))
    })
}
