//! Letters and receipts as messages, which go straight from cells to cells.

use transom_comm::{Communicator, Rank, Request, Result, Tag};
use transom_datatype::Buffer;

const LETTER: Tag = 0;
const RECEIPT: Tag = 1;

/// What is sent to one rank in each round, and where its own letter goes.
pub(super) struct Post {
    pub rank: Rank,
    pub outgoing: Buffer,
    pub incoming: Buffer,
}

#[derive(Default)]
struct Round {
    incoming: Option<Request>,
    /// The letter, and the receipt for it.
    outgoing: [Option<Request>; 2],
}

pub(super) struct Letters {
    communicator: Communicator,
    posts: Vec<(Post, Round)>,
}

fn finish(request: &mut Option<Request>) -> Result<()> {
    request.take().map_or(Ok(()), |request| request.wait().map(drop))
}

impl Letters {
    pub fn new(communicator: Communicator, posts: Vec<Post>) -> Letters {
        let posts = posts.into_iter().map(|post| (post, Round::default())).collect();
        Letters { communicator, posts }
    }

    /// Begins a round, given which letters get a receipt.
    pub fn send(&mut self, receipts: impl Iterator<Item = bool>) -> Result<()> {
        let [letters, notes] = [LETTER, RECEIPT].map(|tag| self.communicator.exchange(tag));
        for (post, round) in &mut self.posts {
            round.incoming = Some(letters.receive(&post.incoming, post.rank));
        }
        for ((post, round), has_receipt) in self.posts.iter_mut().zip(receipts) {
            let letter = letters.send(&post.outgoing, post.rank, 0);
            round.outgoing =
                [Some(letter), has_receipt.then(|| notes.receive(&Buffer::empty(), post.rank))];
        }
        Ok(())
    }

    pub fn has_arrived(&self, index: usize) -> bool {
        self.posts[index].1.incoming.iter().all(Request::is_complete)
    }

    /// Has the cells of a letter that has arrived in their places.
    pub fn open(&mut self, index: usize) -> Result<()> {
        finish(&mut self.posts[index].1.incoming)
    }

    pub fn send_receipt(&self, index: usize) -> Result<()> {
        self.communicator.exchange(RECEIPT).send_copy(&[], self.posts[index].0.rank, 0);
        Ok(())
    }

    /// Whether that rank needs this one's cells no more.
    pub fn is_delivered(&self, index: usize) -> bool {
        self.posts[index].1.outgoing.iter().flatten().all(Request::is_complete)
    }

    /// Ends the round with that rank.
    pub fn close(&mut self, index: usize) -> Result<()> {
        self.posts[index].1.outgoing.iter_mut().try_for_each(finish)
    }

    pub fn settle(&mut self) {
        for (_, Round { incoming, outgoing }) in &mut self.posts {
            for request in outgoing.iter_mut().chain([incoming]).filter_map(Option::take) {
                request.cancel();
                // One that has failed touches nothing more either.
                let _ = request.wait();
            }
        }
    }
}
