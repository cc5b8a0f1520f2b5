//! `transom status`: what each rank of a running job is doing.

use std::time::Duration;

use transom_transport::{Observer, Process, RankState};

use crate::query::query_ranks;
use crate::report::alike;
use crate::{Logbook, QueryKind, threads};

/// Sleeping ranks answer at once, unless they are stopped or the machine is overloaded.
const ANSWER_TIME: Duration = Duration::from_millis(500);

/// A few lines for each rank. No rank gets a signal, and a computing one does not notice.
pub fn status(job: Observer<'_>) -> String {
    let logbook = |rank| job.logbook::<Logbook>(Process::new(rank));
    (0..job.size()).for_each(|rank| logbook(rank).ask_for_sample());
    let (answers, _) = query_ranks(job, QueryKind::Status, ANSWER_TIME);
    let mut lines = Vec::new();
    for (rank, threads) in answers.iter().enumerate() {
        let (pid, state) = (job.pid(Process::new(rank)), job.state(Process::new(rank)));
        let number = job.rank(Process::new(rank));
        let name =
            if pid == 0 { format!("rank {number}") } else { format!("rank {number} (pid {pid})") };
        if threads.is_empty() {
            lines.push(format!("{name}: {}", outside_a_wait(state, pid, logbook(rank))));
        }
        for group in alike(std::slice::from_ref(threads)) {
            lines.push(format!(
                "{name}: {} for {}",
                group.place(),
                seconds(group.0[0].1.since.elapsed())
            ));
            lines.extend(group.needs().map(|need| format!("    {need}")));
        }
    }
    lines.join("\n")
}

fn outside_a_wait(state: RankState, pid: i32, logbook: &Logbook) -> String {
    let doing = match (state, threads::state_of(pid)) {
        (RankState::NotStarted, _) => return "has not called MPI_Init".into(),
        (_, None) => return "has exited".into(),
        (RankState::Finalized, _) => return "has called MPI_Finalize".into(),
        (RankState::Aborted(_), _) => return "is aborting".into(),
        (_, Some('T' | 't')) => "stopped",
        (_, Some('R')) => "running",
        (_, Some('D')) => "waiting for a device",
        (_, Some(_)) => "sleeping in a system call",
    };
    match logbook.last_sample() {
        Some((call, at)) => format!("{doing}; last seen in {call}, {} ago", seconds(at.elapsed())),
        None => doing.into(),
    }
}

fn seconds(time: Duration) -> String {
    format!("{:.1} s", time.as_secs_f64())
}
