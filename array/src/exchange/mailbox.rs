//! Letters between hosts as notified puts, which need no offer however long they are.
//!
//! Each sender has two places in its receiver's window and uses them in turn. It hears from that
//! rank in every round, so it is never two rounds ahead.

use transom_comm::{Communicator, Info, Rank, Request, Result};
use transom_datatype::{Buffer, Datatype, Primitive};
use transom_rma::{Target, Window};
use zerocopy::{FromBytes, IntoBytes};

use super::letters::Post;

pub(super) struct Mailbox {
    window: Window,
    /// For each post to another host.
    slots: Vec<Option<Slot>>,
    byte: Datatype,
    rounds: u64,
}

/// The offsets of the two ranks' first places, and the counter that this one raises.
struct Slot {
    here: usize,
    there: usize,
    counter: usize,
}

impl Mailbox {
    /// `None` on one host. Collective.
    pub fn new(communicator: &Communicator, posts: &[Post]) -> Result<Option<Mailbox>> {
        let Some(hosts) = communicator.hosts() else { return Ok(None) };
        let is_far = |rank: Rank| hosts.of_rank(rank) != hosts.of_rank(communicator.rank());
        let (mut places, mut len) = (vec![Vec::new(); communicator.size()], 0);
        for (counter, post) in posts.iter().enumerate().filter(|(_, post)| is_far(post.rank)) {
            places[post.rank] = [len, counter].as_bytes().into();
            len += 2 * post.incoming.len();
        }
        let theirs = communicator.all_to_all_bytes(&places)?;
        let read = |bytes: &[u8]| <[usize; 2]>::read_from_bytes(bytes).ok();
        let slot = |post: &Post| {
            let ([here, _], [there, counter]) =
                read(&places[post.rank]).zip(read(&theirs[post.rank]))?;
            Some(Slot { here, there, counter })
        };
        let mailbox = Mailbox {
            window: Window::allocate(communicator, len, 1, &Info::default())?,
            slots: posts.iter().map(slot).collect(),
            byte: Datatype::of(Primitive::Byte),
            rounds: 0,
        };
        mailbox.window.set_counters(posts.len())?;
        mailbox.window.lock_all(false).map(|()| Some(mailbox))
    }

    pub fn serves(&self, index: usize) -> bool {
        self.slots[index].is_some()
    }

    pub fn begin_round(&mut self) {
        self.rounds += 1;
    }

    /// The request, if any, finishes once the cells have been read.
    pub fn send(
        &self,
        index: usize,
        Post { rank, outgoing, .. }: &Post,
    ) -> Result<Option<Request>> {
        let Some(slot) = &self.slots[index] else { return Ok(None) };
        let displacement = (slot.there + self.rounds as usize % 2 * outgoing.len()) as isize;
        let target =
            Target { rank: *rank, displacement, count: outgoing.len(), datatype: &self.byte };
        self.window.notified(*rank, slot.counter, || self.window.start_put(outgoing, target))?;
        self.window.start_completing(*rank)
    }

    pub fn has_arrived(&self, index: usize) -> bool {
        self.window.has_counted(index, self.rounds)
    }

    pub fn open(&self, index: usize, Post { incoming, .. }: &Post) {
        let Some(slot) = &self.slots[index] else { return };
        self.window.note_signals();
        let address =
            self.window.local().address + slot.here + self.rounds as usize % 2 * incoming.len();
        // SAFETY: the place lies in the window, and its sender is done with it until this rank's next letter.
        incoming.copy_from(&unsafe { Buffer::of_bytes(address, incoming.len()) }, incoming.len());
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        // SAFETY: this rank's puts have left, and others reach it only through the service that this closes.
        unsafe { self.window.assume_freed() };
    }
}
