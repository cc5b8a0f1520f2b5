//! `agree` and `shrink`, which work on a communicator whatever has happened to it.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use transom_datatype::Buffer;
use transom_transport::locked;
use zerocopy::IntoBytes;

use super::agreement::{Ballot, Decision, Voters, Word, agree};
use super::{failure_of, wait_for_news};
use crate::{
    Communicator, Context, Error, Group, Process, Rank, Request, Result, Tag, block_on, host,
};

/// What the members of a communicator have agreed on.
#[derive(Debug)]
pub struct Agreement {
    /// The bitwise and of the flags of the peers that took part.
    pub flag: u32,
    /// That of a member whose failure not all had acknowledged.
    pub error: Option<Error>,
}

/// A flag for each of the two groups, the failed members, and those acknowledged by all.
#[derive(Clone)]
struct Vote {
    flags: u64,
    failed: Vec<u64>,
    acknowledged: Vec<u64>,
}

fn has(set: &[u64], rank: Rank) -> bool {
    set[rank / 64] >> (rank % 64) & 1 == 1
}

fn insert(set: &mut [u64], rank: Rank) {
    set[rank / 64] |= 1 << (rank % 64);
}

impl Ballot for Vote {
    fn add(&mut self, rank: Rank, vote: Option<&Vote>) {
        let Some(vote) = vote else { return insert(&mut self.failed, rank) };
        self.flags &= vote.flags;
        self.failed.iter_mut().zip(&vote.failed).for_each(|(own, other)| *own |= other);
        self.acknowledged.iter_mut().zip(&vote.acknowledged).for_each(|(own, other)| *own &= other);
    }
}

/// The members of both groups, in the same order for all, in one agreement.
struct Assembly {
    all: Communicator,
    number: u32,
    /// A rank owes nothing only once these have left.
    releases: Mutex<Vec<Request>>,
}

impl Voters<Vote> for Assembly {
    fn send(&self, to: Rank, word: &Word<Vote>) {
        let (kind, author, vote) = match word {
            Word::Vote(vote) => (0, 0, Some(vote)),
            Word::Proposal(decision) => (1, decision.author, Some(&decision.value)),
            Word::Final(decision) => (2, decision.author, Some(&decision.value)),
            Word::Acceptance => (3, 0, None),
            Word::Release => {
                let release = self.all.exchange(self.tag()).send(&Buffer::empty(), to, 4);
                return locked(&self.releases).push(release);
            }
        };
        let words =
            vote.map(|it| [&[author as u64, it.flags], &*it.failed, &it.acknowledged].concat());
        self.all.exchange(self.tag()).send_copy(words.unwrap_or_default().as_bytes(), to, kind);
    }

    async fn receive(&self, from: Rank) -> Option<Word<Vote>> {
        let len = self.all.size().div_ceil(64);
        let mut words = vec![0_u64; 2 + 2 * len];
        // SAFETY: the vector outlives the receive, since an agreement is never dropped halfway.
        let room =
            unsafe { Buffer::of_bytes(words.as_mut_ptr().expose_provenance(), 8 * words.len()) };
        let status = self.all.exchange(self.tag()).receive(&room, from).await.ok()?;
        let (failed, acknowledged) = (words[2..][..len].into(), words[2 + len..].into());
        let value = Vote { flags: words[1], failed, acknowledged };
        let author = words[0] as Rank;
        Some(match status.note {
            0 => Word::Vote(value),
            1 => Word::Proposal(Decision { author, value }),
            2 => Word::Final(Decision { author, value }),
            3 => Word::Acceptance,
            _ => Word::Release,
        })
    }
}

impl Assembly {
    fn tag(&self) -> Tag {
        self.number as Tag & Tag::MAX
    }

    fn members_in(&self, set: &[u64]) -> impl Iterator<Item = Process> {
        let ranks = (0..self.all.size()).filter(|&rank| has(set, rank));
        ranks.map(|rank| self.all.group().process(rank))
    }
}

impl Communicator {
    /// Takes its place among the agreements at once. They have an order of their own, since a
    /// failure leaves the ranks at different collectives.
    fn vote(&self, flag: u32) -> impl Future<Output = Result<(Assembly, Vote)>> + Send + use<> {
        let (own, peers) = (self.group(), self.peers());
        let name = |group: &Group| group.processes().first().map(|&it| host().name_of(it));
        let is_second = name(peers) < name(own);
        let all = match is_second {
            _ if !self.is_inter() => own.clone(),
            true => peers.union(own),
            false => own.union(peers),
        };
        let [mut failed, mut acknowledged] = [(); 2].map(|()| vec![0; all.size().div_ceil(64)]);
        let (known, count) = (self.failed(), self.acknowledge_failed(0));
        for (index, rank) in known.processes().iter().filter_map(|&it| all.rank_of(it)).enumerate()
        {
            insert(&mut failed, rank);
            if index < count {
                insert(&mut acknowledged, rank);
            }
        }
        // Each group votes in one half, and reads the half of its peers.
        let turn = |is_high: bool| 32 * u32::from(is_high);
        let flags = (!0 << 32 | u64::from(flag)).rotate_left(turn(is_second));
        let shift = turn(self.is_inter() && !is_second);
        let all = Communicator::new(all, None, Context::named((self.context(), "agreement")), None);
        let number = self.health().agreements.fetch_add(1, Relaxed);
        let assembly = Assembly { all, number, releases: Mutex::default() };
        async move {
            let (me, size) = (assembly.all.rank(), assembly.all.size());
            let mut sum = agree(&assembly, me, size, Vote { flags, failed, acknowledged }).await;
            sum.flags >>= shift;
            let releases = std::mem::take(&mut *locked(&assembly.releases));
            for release in releases {
                // It fails only for a rank that has died.
                let _ = release.await;
            }
            // Afterwards the program can ask who has failed.
            let failed: Vec<Process> = assembly.members_in(&sum.failed).collect();
            wait_for_news(|| failed.iter().all(|&it| failure_of(it).is_some())).await?;
            Ok((assembly, sum))
        }
    }

    /// Gives all living members the same outcome, also on a revoked communicator. Collective over them.
    pub fn agree_on_flag(
        &self,
        flag: u32,
    ) -> impl Future<Output = Result<Agreement>> + Send + use<> {
        let vote = self.vote(flag);
        async move {
            let (assembly, Vote { flags, failed, acknowledged }) = vote.await?;
            let new: Vec<u64> =
                failed.iter().zip(acknowledged).map(|(all, old)| all & !old).collect();
            let error = assembly.members_in(&new).find_map(failure_of);
            Ok(Agreement { flag: flags as u32, error })
        }
    }

    /// A communicator of the living members, in their old order. Collective over them.
    pub fn shrink(&self) -> impl Future<Output = Result<Communicator>> + Send + use<> {
        let (vote, old) = (self.vote(0), self.clone());
        async move {
            let (assembly, sum) = vote.await?;
            let failed = Group::from_processes(assembly.members_in(&sum.failed));
            let context = Context::named((assembly.all.context(), assembly.number));
            let remote = old.remote_group().map(|remote| remote.difference(&failed));
            Ok(Communicator::new(old.group().difference(&failed), remote, context, None))
        }
    }

    /// Returns once every member has come here or died.
    pub(crate) fn meet_survivors(&self) -> Result<()> {
        block_on(self.vote(0)).map(drop)
    }
}
