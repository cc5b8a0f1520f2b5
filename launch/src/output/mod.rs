//! Forwards what ranks write, in whole lines.
//!
//! Each rank has a [`Stream`] for its output and one for its errors; they drain
//! into [`Sink`]s. When the launcher's two descriptors are one file, so are the
//! sinks. Nothing here blocks while the job runs: a full sink holds back the
//! ranks that write to it, and the launcher goes on supervising.

mod files;
mod sink;
mod stream;

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::time::Instant;

use nix::poll::{PollFd, PollFlags};

use crate::{Failure, Plan};
pub(crate) use files::Writer;
pub use files::{OutputFiles, create_output_file};
use sink::{Sink, Target};
use stream::Stream;

/// The output of a job.
pub(crate) struct Output {
    /// The first takes standard output.
    sinks: Vec<Sink>,
    /// The one that takes standard error.
    errors: usize,
    /// Those after it.
    files: HashMap<PathBuf, usize>,
    streams: Vec<Stream>,
    /// A rank's standard output is dropped up to and including these bytes.
    start_mark: Option<&'static [u8]>,
}

/// A descriptor that the output waits for.
#[derive(Clone, Copy)]
pub(crate) enum Channel {
    Stream(usize),
    Sink,
}

impl Output {
    fn to(targets: impl IntoIterator<Item = Target>) -> Output {
        let sinks: Vec<_> = targets.into_iter().map(Sink::new).collect();
        let (errors, files) = (sinks.len() - 1, HashMap::new());
        Output { sinks, errors, files, streams: Vec::new(), start_mark: None }
    }

    /// Output that goes to the launcher's own descriptors.
    pub(crate) fn forwarded() -> Output {
        let [output, errors] = [io::stdout().as_fd(), io::stderr().as_fd()].map(Target::file);
        if output.is_same_file(&errors) {
            Output::to([output])
        } else {
            Output::to([output, errors])
        }
    }

    /// Output that goes through `print!`, which a test harness shows only for failed tests.
    pub(crate) fn printed() -> Output {
        Output::to([
            Target::Print(|text| print!("{text}")),
            Target::Print(|text| eprint!("{text}")),
        ])
    }

    /// Output and errors that these functions send on.
    pub(crate) fn relayed(senders: [fn(&[u8]); 2]) -> Output {
        Output::to(senders.map(Target::Relay))
    }

    /// Output that [`Self::finish`] returns.
    pub(crate) fn collected() -> Output {
        Output::to([Target::Memory, Target::Memory])
    }

    /// Drops each rank's standard output up to the end of `mark`.
    pub(crate) fn starting_after(self, mark: &'static [u8]) -> Output {
        Output { start_mark: Some(mark), ..self }
    }

    /// Makes the standard output and standard error of the next rank.
    pub(crate) fn connect(&mut self, writer: Writer<'_>, plan: &Plan) -> io::Result<[OwnedFd; 2]> {
        let (rank, errors, start_mark) = (writer.rank, self.errors, self.start_mark);
        let mut connect = |own: usize, files: &Option<OutputFiles>, start_mark| {
            let (sink, copy) = match files {
                None => (own, None),
                Some(files) if files.is_shown => {
                    (own, Some(self.file(files, writer, plan.is_restart)?))
                }
                Some(files) => (self.file(files, writer, plan.is_restart)?, None),
            };
            let (ours, theirs) = self.sinks[sink].open_channel()?;
            let label = if plan.label { format!("[{rank}] ") } else { String::new() };
            let place = stream::Place { id: self.streams.len(), rank, sink, copy };
            self.streams.push(Stream::new(ours, place, label, start_mark)?);
            io::Result::Ok(theirs)
        };
        Ok([connect(0, &plan.output[0], start_mark)?, connect(errors, &plan.output[1], None)?])
    }

    /// The sink of the file that `writer` has.
    fn file(
        &mut self,
        files: &OutputFiles,
        writer: Writer<'_>,
        appends: bool,
    ) -> io::Result<usize> {
        let path = files.path(writer).map_err(io::Error::other)?;
        if let Some(&sink) = self.files.get(&path) {
            return Ok(sink);
        }
        let old = appends.then(|| std::fs::File::options().append(true).open(&path).ok()).flatten();
        self.sinks
            .push(Sink::new(Target::File(old.map_or_else(|| create_output_file(&path), Ok)?)));
        self.files.insert(path, self.sinks.len() - 1);
        Ok(self.sinks.len() - 1)
    }

    /// The descriptors to wait for.
    pub(crate) fn interests(&self) -> impl Iterator<Item = (Channel, PollFd<'_>)> {
        let streams = self.streams.iter().enumerate().filter_map(|(index, stream)| {
            let source = stream.source().filter(|_| !self.sinks[stream.place.sink].is_full())?;
            Some((Channel::Stream(index), PollFd::new(source, PollFlags::POLLIN)))
        });
        let sinks = self.sinks.iter().filter_map(Sink::blocked_on);
        streams.chain(sinks.map(|file| (Channel::Sink, PollFd::new(file, PollFlags::POLLOUT))))
    }

    /// Takes in what a ready channel has.
    pub(crate) fn receive(&mut self, channel: Channel, now: Instant) {
        if let Channel::Stream(index) = channel {
            self.streams[index].read(now);
        }
    }

    /// Passes on whatever may go now.
    pub(crate) fn advance(&mut self, now: Instant) {
        for stream in &mut self.streams {
            stream.pass_on(&mut self.sinks, now);
        }
        self.sinks.iter_mut().for_each(Sink::write_what_fits);
    }

    /// Whether some process can still write.
    pub(crate) fn is_open(&self) -> bool {
        self.streams.iter().any(|stream| stream.source().is_some())
    }

    /// A rank that never wrote the start mark.
    pub(crate) fn rank_without_mark(&self) -> Option<usize> {
        self.streams.iter().find(|stream| stream.awaits_mark()).map(|stream| stream.place.rank)
    }

    /// Writes out all that is left, however long that takes, and returns what was collected.
    pub(crate) fn finish(&mut self) -> Result<Vec<String>, Failure> {
        // A line that is partly shown is completed before any other.
        let sinks = &mut self.sinks;
        self.streams.sort_by_key(|stream| !sinks[stream.place.sink].is_held_by(stream.place.id));
        for stream in &mut self.streams {
            stream.drain(sinks);
        }
        let finished: Vec<_> = sinks.iter_mut().map(Sink::finish).collect();
        (finished.into_iter().collect::<io::Result<_>>())
            .map_err(|error| Failure::OutputLost(error.to_string()))
    }

    /// Adds a report of the launcher's to the standard error of a job that goes on.
    pub(crate) fn warn(&mut self, report: &str) {
        let no_stream = self.streams.len();
        self.sinks[self.errors].push(no_stream, "", format!("{report}\n").as_bytes());
    }

    /// Makes sure that the launcher's own report, if it has one, starts a line.
    pub(crate) fn end_last_error_line(&mut self) {
        self.sinks[self.errors].end_with_newline = true;
    }
}
