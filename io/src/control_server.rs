//! The shared file pointer and the locks of atomic mode, for ranks on several hosts.
//!
//! Rank 0 keeps them, and answers the others' messages even while its program computes. Locks
//! are granted in the order of asking, among those that conflict.

use std::ops::Range;
use std::sync::Mutex;

use transom_comm::{
    Communicator, Courier, Inquiries, Rank, Result, Service, Tag, bail, wait_until,
};
use transom_datatype::Buffer;
use transom_transport::locked;
use zerocopy::{FromBytes, IntoBytes};

use crate::tags;

/// A kind, and three numbers whose meaning depends on it.
type Question = [u64; 4];

const ADD: u64 = 0;
const SET: u64 = 1;
const LOCK: u64 = 2;
const UNLOCK: u64 = 3;

pub(crate) struct Client {
    courier: Courier,
    /// Answers do not say which thread asked, so threads take turns.
    asking: Mutex<()>,
    /// On rank 0.
    service: Option<Service>,
}

impl Client {
    pub fn start(communicator: &Communicator, pointer: u64) -> Client {
        let courier = Courier(communicator.clone());
        let service = (communicator.rank() == 0).then(|| {
            let server =
                Server { courier: courier.clone(), pointers: [pointer, 0], claims: Vec::new() };
            Service::start(&courier, (tags::QUESTION, size_of::<Question>()), |it| server.serve(it))
        });
        Client { courier, asking: Mutex::new(()), service }
    }

    /// Ends the server, once no rank has a question for it.
    pub fn stop(&self) {
        self.service.iter().for_each(Service::stop);
    }

    pub fn add_to_pointer(&self, which: u64, amount: u64) -> u64 {
        let _turn = locked(&self.asking);
        self.ask([ADD, which, amount, 0], tags::POINTER)
    }

    pub fn set_pointer(&self, which: u64, value: u64) {
        let _turn = locked(&self.asking);
        self.ask([SET, which, value, 0], tags::POINTER);
    }

    /// A rank has one lock at a time.
    pub fn lock(&self, bytes: Range<u64>, is_write: bool) {
        self.ask([LOCK, bytes.start, bytes.end, is_write.into()], tags::LOCK);
    }

    pub fn unlock(&self) {
        self.ask([UNLOCK, 0, 0, 0], tags::LOCK);
    }

    fn ask(&self, question: Question, answer_tag: Tag) -> u64 {
        let mut answer = 0_u64;
        // SAFETY: the receive has finished before the local is read.
        let room = unsafe { Buffer::of_bytes((&raw mut answer).expose_provenance(), 8) };
        self.courier.send_copy(question.as_bytes(), 0, tags::QUESTION);
        let answered = self.courier.receive(&room, 0, answer_tag);
        wait_until(|| answered.is_complete());
        answer
    }
}

struct Claim {
    rank: Rank,
    bytes: Range<u64>,
    is_write: bool,
    is_granted: bool,
}

struct Server {
    courier: Courier,
    pointers: [u64; 2],
    /// In the order of asking.
    claims: Vec<Claim>,
}

impl Server {
    async fn serve(mut self, mut questions: Inquiries) -> Result<()> {
        while let Some((rank, bytes)) = questions.next().await? {
            match Question::read_from_bytes(bytes) {
                Ok(question) => self.answer(rank, question),
                Err(_) => {
                    bail!(Intern, "rank {rank} sent {} bytes, which are no question", bytes.len())
                }
            }
        }
        Ok(())
    }

    fn answer(&mut self, rank: Rank, [kind, first, second, third]: Question) {
        match kind {
            LOCK => {
                let (bytes, is_write) = (first..second, third != 0);
                self.claims.push(Claim { rank, bytes, is_write, is_granted: false });
            }
            UNLOCK => {
                self.claims.retain(|claim| claim.rank != rank);
                self.courier.send_copy(&[], rank, tags::LOCK);
            }
            _ => {
                let pointer = &mut self.pointers[first as usize];
                let new = if kind == ADD { pointer.wrapping_add(second) } else { second };
                let old = std::mem::replace(pointer, new);
                return self.courier.send_copy(old.as_bytes(), rank, tags::POINTER);
            }
        }
        for index in 0..self.claims.len() {
            let (earlier, [claim, ..]) = self.claims.split_at_mut(index) else { break };
            let conflicts = |other: &Claim| {
                (other.is_write || claim.is_write)
                    && other.bytes.start < claim.bytes.end
                    && claim.bytes.start < other.bytes.end
            };
            if !claim.is_granted && !earlier.iter().any(conflicts) {
                claim.is_granted = true;
                self.courier.send_copy(&[], claim.rank, tags::LOCK);
            }
        }
    }
}
