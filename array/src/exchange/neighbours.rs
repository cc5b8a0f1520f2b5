//! An exchange with no epoch, in which a rank deals only with those that it shares cells with.
//!
//! Each round, it sends each of them one letter, however many faces and arrays there are. Large
//! faces of long runs in shared memory stay out of the letter, which then says that they may be read in place.
//! That saves a copy, and costs a receipt.

use std::time::{Duration, Instant};

use transom_comm::{Communicator, Rank, Result, progress, wait_at_most, wait_unless};
use transom_datatype::{Buffer, Datatype};

use super::Flow;
use super::letters::{Letters, Post};
use crate::layout::End;

/// Below this many bytes from one rank, the receipt costs more than the copy. See `transom bench halo`.
const READ_IN_PLACE: usize = 8 << 10;
/// Shorter runs fill too little of the cache lines that would pass between the cores.
const SHORTEST_RUN: usize = 128;
/// How long a wait with a deadline polls before it sleeps, as other waits do.
const POLLING: Duration = Duration::from_micros(100);

/// Cells that are copied from where they lie.
struct Move {
    to: Buffer,
    from: Buffer,
}

fn copy(moves: &[Move]) {
    moves.iter().for_each(|Move { to, from }| to.copy_from(from, from.len()));
}

/// What passes between this rank and another.
struct Link {
    reads: Vec<Move>,
    /// Whether the other reads some of this rank's cells in place.
    is_read: bool,
}

pub(crate) struct Neighbours {
    own: Vec<Move>,
    links: Vec<Link>,
    letters: Letters,
    /// How many letters, and after those how many receipts, this round has dealt with.
    done: usize,
}

/// The cells of this rank that another has faces for, and those faces where they can be read in place.
type Wanted = Vec<(Buffer, Option<Buffer>)>;

impl Neighbours {
    /// The communicator must be the plan's own. Collective.
    ///
    /// # Safety
    /// The blocks of `flows` must stay where they are while the plan is used. From the beginning
    /// of a round until it has ended or is settled, the cells must be readable at one end, and
    /// writable and free of references at the other.
    pub unsafe fn new(communicator: Communicator, flows: &[Flow]) -> Result<Neighbours> {
        let (me, ranks) = (communicator.rank(), communicator.size());
        // SAFETY: the caller's promise.
        let faces = (0..ranks)
            .map(|rank| unsafe { Ok((wanted(flows, rank, me)?, offered(flows, me, rank)?)) });
        let mut faces: Vec<(Wanted, Vec<Buffer>)> = communicator.agree(faces.collect())?;
        let choices =
            |(wanted, _): &(Wanted, _)| wanted.iter().map(|it| it.1.is_some().into()).collect();
        let in_place =
            communicator.all_to_all_bytes(&faces.iter().map(choices).collect::<Vec<_>>())?;

        let (to, from) = std::mem::take(&mut faces[me]);
        let own = to.into_iter().zip(from).map(|((to, _), from)| Move { to, from }).collect();
        let (mut links, mut posts) = (Vec::new(), Vec::new());
        // Each starts with another rank, so that they do not all read the same one at once.
        for rank in (me + 1..ranks).chain(0..me) {
            let (wanted, offered) = std::mem::take(&mut faces[rank]);
            if wanted.is_empty() && offered.is_empty() {
                continue;
            }
            let (mut reads, mut incoming) = (Vec::new(), Vec::new());
            for (to, from) in wanted {
                match from {
                    Some(from) => reads.push(Move { to, from }),
                    None => incoming.push(to),
                }
            }
            let sent = offered.into_iter().zip(&in_place[rank]).filter(|(_, choice)| **choice == 0);
            let outgoing = joined(sent.map(|(cells, _)| cells).collect());
            posts.push(
                outgoing
                    .and_then(|outgoing| Ok(Post { rank, outgoing, incoming: joined(incoming)? })),
            );
            links.push(Link { reads, is_read: in_place[rank].contains(&1) });
        }
        let posts = communicator.agree(posts.into_iter().collect())?;
        let letters = Letters::new(communicator, posts, flows.iter().all(|it| it.halos.is_some()))?;
        Ok(Neighbours { own, links, letters, done: 0 })
    }

    pub fn begin(&mut self) -> Result<()> {
        self.done = 0;
        self.letters.send(self.links.iter().map(|link| link.is_read))?;
        copy(&self.own);
        Ok(())
    }

    pub fn end(&mut self, deadline: Option<Instant>) -> Result<bool> {
        while let Some(link) = self.links.get(self.done) {
            if !wait(self.letters.communicator(), deadline, || self.letters.has_arrived(self.done))?
            {
                return Ok(false);
            }
            self.letters.open(self.done)?;
            if !link.reads.is_empty() {
                copy(&link.reads);
                self.letters.send_receipt(self.done)?;
            }
            self.done += 1;
        }
        while self.done < 2 * self.links.len() {
            let index = self.done - self.links.len();
            if !wait(self.letters.communicator(), deadline, || self.letters.is_delivered(index))? {
                return Ok(false);
            }
            self.letters.close(index)?;
            self.done += 1;
        }
        Ok(true)
    }

    pub fn settle(&mut self) {
        self.letters.settle();
    }
}

/// # Safety
/// As for [`Neighbours::new`].
unsafe fn wanted(flows: &[Flow], from: Rank, me: Rank) -> Result<Wanted> {
    let mut wanted = Wanted::new();
    for flow in flows {
        for face in flow.faces(from, me) {
            // SAFETY: the caller's promise. A window stays mapped for as long as its array exists.
            wanted.push(unsafe {
                let source =
                    flow.from.mapped(from).map(|at| flow.cells_at(&face, End::From, from, at));
                let source = source.transpose()?.filter(|it| it.average_run() >= SHORTEST_RUN);
                (flow.cells(&face, End::To, me)?, source)
            });
        }
    }
    if wanted.iter().flat_map(|it| &it.1).map(Buffer::len).sum::<usize>() < READ_IN_PLACE {
        wanted.iter_mut().for_each(|it| it.1 = None);
    }
    Ok(wanted)
}

/// # Safety
/// As for [`Neighbours::new`].
unsafe fn offered(flows: &[Flow], me: Rank, to: Rank) -> Result<Vec<Buffer>> {
    let faces =
        flows.iter().flat_map(|flow| flow.faces(me, to).into_iter().map(move |face| (flow, face)));
    // SAFETY: the caller's promise.
    faces.map(|(flow, face)| unsafe { flow.cells(&face, End::From, me) }).collect()
}

/// One buffer with the data of all, in turn.
fn joined(mut parts: Vec<Buffer>) -> Result<Buffer> {
    if parts.len() < 2 {
        return Ok(parts.pop().unwrap_or(Buffer::empty()));
    }
    let (addresses, types): (Vec<_>, Vec<_>) =
        parts.iter().map(|part| (part.origin() as isize, part.datatype().clone())).unzip();
    let counts: Vec<usize> = parts.iter().map(Buffer::count).collect();
    // SAFETY: it describes the same memory as the parts.
    Ok(unsafe { Buffer::new(0, 1, Datatype::structure(&counts, &addresses, &types)?) }.located()?)
}

/// Says whether `ready` has held before the `deadline`.
fn wait(
    communicator: &Communicator,
    deadline: Option<Instant>,
    mut ready: impl FnMut() -> bool,
) -> Result<bool> {
    // After a death, a neighbour that lives may never begin this round.
    let Some(deadline) = deadline.filter(|_| communicator.damage().is_none()) else {
        return wait_unless(ready, || communicator.damage()).map(|()| true);
    };
    let mut since = None;
    while !ready() {
        if since.get_or_insert_with(Instant::now).elapsed() > POLLING {
            return Ok(wait_at_most(deadline.saturating_duration_since(Instant::now()), ready));
        }
        progress();
    }
    Ok(true)
}
