//! `mpiexec`'s end of `--trace` and `--profile`: the file, and the summary of all hosts.

use std::fs::File;
use std::io::BufWriter;

use transom_diagnose::{Summary, Timeline, Wanted};

use crate::{Error, Failure, Plan};

impl Plan {
    pub(crate) fn wanted(&self) -> Wanted {
        Wanted { timeline: self.trace.is_some(), profile: self.profile }
    }
}

pub(crate) struct Recording<'a> {
    plan: &'a Plan,
    timeline: Option<Timeline<BufWriter<File>>>,
    pub summary: Summary,
}

fn unwritable(plan: &Plan, source: std::io::Error) -> Error {
    Error::Trace { path: plan.trace.clone().unwrap_or_default(), source }
}

impl<'a> Recording<'a> {
    pub fn begin(plan: &'a Plan) -> Result<Self, Error> {
        let file =
            plan.trace.as_ref().map(File::create).transpose().map_err(|it| unwritable(plan, it))?;
        Ok(Recording {
            plan,
            timeline: file.map(BufWriter::new).map(Timeline::new),
            summary: Summary::default(),
        })
    }

    pub fn add_events(&mut self, events: &str) {
        self.timeline.iter_mut().for_each(|timeline| timeline.add(events));
    }

    /// Gives what to print. A file that cannot be written fails a job that has not failed yet.
    pub fn finish(self, failure: &mut Option<Failure>) -> Option<String> {
        let wanted = Some(self.plan.wanted()).filter(|it| it.is_any())?;
        match self
            .timeline
            .map_or(Ok(()), Timeline::finish)
            .map_err(|it| unwritable(self.plan, it).to_string())
        {
            Ok(()) => return Some(self.summary.text(wanted)),
            Err(reason) if failure.is_some() => return Some(reason),
            Err(reason) => *failure = Some(Failure::OutputLost(reason)),
        }
        None
    }
}
