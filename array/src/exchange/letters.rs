//! Letters and receipts as messages, which go straight from cells to cells, or through a [`Mailbox`].

use transom_comm::{Communicator, Rank, Request, Result, Tag};
use transom_datatype::Buffer;

use super::mailbox::Mailbox;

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
    mailbox: Option<Box<Mailbox>>,
}

fn finish(request: &mut Option<Request>) -> Result<()> {
    request.take().map_or(Ok(()), |request| request.wait().map(drop))
}

impl Letters {
    /// A mailbox holds each letter twice, which only those of halos are small enough for. Collective.
    pub fn new(communicator: Communicator, posts: Vec<Post>, are_halos: bool) -> Result<Letters> {
        let mailbox =
            if are_halos { Mailbox::new(&communicator, &posts)?.map(Box::new) } else { None };
        let posts = posts.into_iter().map(|post| (post, Round::default())).collect();
        Ok(Letters { communicator, posts, mailbox })
    }

    pub fn communicator(&self) -> &Communicator {
        &self.communicator
    }

    /// Begins a round, given which letters get a receipt.
    pub fn send(&mut self, receipts: impl Iterator<Item = bool>) -> Result<()> {
        let [letters, notes] = [LETTER, RECEIPT].map(|tag| self.communicator.exchange(tag));
        self.mailbox.iter_mut().for_each(|mailbox| mailbox.begin_round());
        let mailbox_of = |index| self.mailbox.as_ref().filter(|mailbox| mailbox.serves(index));
        for (index, (post, round)) in self.posts.iter_mut().enumerate() {
            if mailbox_of(index).is_none() {
                round.incoming = Some(letters.receive(&post.incoming, post.rank));
            }
        }
        for ((index, (post, round)), has_receipt) in self.posts.iter_mut().enumerate().zip(receipts)
        {
            let letter = match mailbox_of(index) {
                Some(mailbox) => mailbox.send(index, post)?,
                None => Some(letters.send(&post.outgoing, post.rank, 0)),
            };
            round.outgoing =
                [letter, has_receipt.then(|| notes.receive(&Buffer::empty(), post.rank))];
        }
        Ok(())
    }

    pub fn has_arrived(&self, index: usize) -> bool {
        match &self.posts[index].1.incoming {
            Some(letter) => letter.is_complete(),
            None => self.mailbox.iter().all(|mailbox| mailbox.has_arrived(index)),
        }
    }

    /// Has the cells of a letter that has arrived in their places.
    pub fn open(&mut self, index: usize) -> Result<()> {
        let (post, round) = &mut self.posts[index];
        self.mailbox.iter().for_each(|mailbox| mailbox.open(index, post));
        finish(&mut round.incoming)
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
