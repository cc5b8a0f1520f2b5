//! Pending sends and receives in words, and the messages that almost match them.

use transom_diagnose::Need;

use super::listening::{MOST_NEEDS, hear};
use crate::completion::Operation;
use crate::engine::Envelope;
use crate::state::{engine, state};
use crate::{Context, Process};

const MOST_HINTS: usize = 3;
const MOST_EXAMINED: usize = 10_000;

pub(crate) fn title(context: Context) -> String {
    let title = state().titles.lock().get(&context.for_messages()).cloned();
    title.unwrap_or_else(|| "an unnamed communicator".into())
}

/// A receive that no message has matched.
pub struct Wanted {
    from: Option<Process>,
    pattern: Envelope,
}

#[cold]
pub(crate) fn explain_operation(operation: Operation) {
    hear(|heard| match operation {
        Operation::Send(peer, envelope) | Operation::Receive(Some(peer), envelope)
            if envelope.context.is_collective() =>
        {
            heard.add(Need::of(
                [peer],
                format!("to take part in a collective call on {}", title(envelope.context)),
            ));
        }
        Operation::Send(to, envelope) => {
            heard.add(Need::of([to], format!("to receive {}", message(envelope))))
        }
        Operation::Receive(from, pattern) => {
            let who = if from.is_some() { "" } else { "any rank " };
            heard.add(Need::of(from, format!("{who}to send {}", message(pattern))));
            if heard.receives.len() < MOST_NEEDS {
                heard.receives.push(Wanted { from, pattern });
            }
        }
        Operation::Query(to, context) => {
            // Its answer may depend on anybody.
            heard.is_open = true;
            heard.add(Need::of([to], format!("to answer a request on {}", title(context))))
        }
        Operation::Task => heard.awaits_task = true,
        Operation::Manual => {
            heard.add(Need::thing("a request that this process must complete itself"))
        }
    });
}

pub(crate) fn message(envelope: Envelope) -> String {
    let tag = envelope.tag().map_or("any tag".into(), |tag| format!("tag {tag}"));
    format!("a message with {tag} on {}", title(envelope.context))
}

/// The unexpected messages that differ from one of these receives in just one respect.
pub fn near_misses(receives: &[Wanted]) -> Vec<String> {
    let hint = |(sender, envelope, bytes): (Process, Envelope, usize)| {
        let difference = receives.iter().find_map(|wanted| {
            let differences = [
                (wanted.from.is_some_and(|from| from != sender), "comes from another rank"),
                (
                    wanted.pattern.tag().is_some_and(|tag| Some(tag) != envelope.tag()),
                    "has another tag",
                ),
                (wanted.pattern.context != envelope.context, "is on another communicator"),
            ];
            let mut differences =
                differences.into_iter().filter_map(|(differs, how)| differs.then_some(how));
            differences.next().filter(|_| differences.next().is_none())
        })?;
        Some(format!(
            "rank {} has sent {} ({bytes} bytes), but it {difference}",
            sender.0,
            message(envelope)
        ))
    };
    let waiting: Vec<_> = engine().unexpected().take(MOST_EXAMINED).collect();
    waiting
        .into_iter()
        .filter(|(_, envelope, _)| !envelope.context.is_collective())
        .filter_map(hint)
        .take(MOST_HINTS)
        .collect()
}
