//! Agreement among ranks of which any may die at any moment.
//!
//! It relies on the launcher, which reports every death and never a false one. Messages between
//! the living arrive in order; of those from a rank that dies, any last few may be lost.
//!
//! The lowest living rank leads. It collects the votes, proposes their sum, waits until all have
//! accepted that, and releases them. A rank that holds a proposal when its leader dies passes it
//! to all others and returns. The next leader proposes the latest of those in place of a sum, as
//! in Paxos. So a rank that has returned owes nobody anything, and may even end.
//!
//! Cost: four messages for each rank. Only the death of a leader makes every rank send to every other.

use crate::Rank;

/// What ranks vote with and decide on.
pub(super) trait Ballot: Clone {
    /// Adds the vote of `rank`, or the fact that it has died without one.
    fn add(&mut self, rank: Rank, vote: Option<&Self>);
}

/// A sum of votes, and the leader that has proposed it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Decision<B> {
    pub author: Rank,
    pub value: B,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Word<B> {
    Vote(B),
    Proposal(Decision<B>),
    Acceptance,
    Release,
    /// The sender has returned with this.
    Final(Decision<B>),
}

pub(super) trait Voters<B> {
    fn send(&self, to: Rank, word: &Word<B>);

    /// The next word of `from`, or `None` once that has died.
    async fn receive(&self, from: Rank) -> Option<Word<B>>;
}

/// Gives all that survive it the same value, to which each of them has contributed.
pub(super) async fn agree<B: Ballot>(voters: &impl Voters<B>, me: Rank, size: usize, own: B) -> B {
    let mut earlier = Vec::new();
    for leader in 0..me {
        voters.send(leader, &Word::Vote(own.clone()));
        match voters.receive(leader).await {
            Some(Word::Proposal(decision)) => {
                voters.send(leader, &Word::Acceptance);
                if voters.receive(leader).await.is_none() {
                    let word = Word::Final(decision.clone());
                    let others = (leader + 1..size).filter(|&rank| rank != me);
                    others.for_each(|rank| voters.send(rank, &word));
                }
                return decision.value;
            }
            Some(Word::Final(decision)) => earlier.push(decision),
            _ => {}
        }
    }

    let (mut sum, mut waiting) = (own, Vec::new());
    (0..me).for_each(|rank| sum.add(rank, None));
    for rank in me + 1..size {
        match voters.receive(rank).await {
            Some(Word::Vote(vote)) => {
                sum.add(rank, Some(&vote));
                waiting.push(rank);
            }
            Some(Word::Final(decision)) => earlier.push(decision),
            _ => sum.add(rank, None),
        }
    }
    // An older one may come from a rank that has died since, unheard by a later leader.
    let value = earlier.into_iter().max_by_key(|it| it.author).map_or(sum, |it| it.value);
    let proposal = Word::Proposal(Decision { author: me, value: value.clone() });
    waiting.iter().for_each(|&rank| voters.send(rank, &proposal));
    for &rank in &waiting {
        voters.receive(rank).await;
    }
    waiting.iter().for_each(|&rank| voters.send(rank, &Word::Release));
    value
}

/// Explores every order of events, with every choice of deaths and of what they lose.
#[cfg(test)]
mod model {
    use std::cell::RefCell;
    use std::pin::pin;
    use std::task::{Context, Poll, Waker};

    use rustc_hash::FxHashSet;

    use super::*;

    /// Who has voted, and who is said to be dead, a bit each.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    struct Tally(u8, u8);

    impl Ballot for Tally {
        fn add(&mut self, rank: Rank, vote: Option<&Tally>) {
            match vote {
                Some(vote) => self.0 |= vote.0,
                None => self.1 |= 1 << rank,
            }
        }
    }

    /// All that a rank has received, which decides all that it does.
    type History = Vec<(Rank, Option<Word<Tally>>)>;

    #[derive(Default)]
    struct Replay {
        history: History,
        sent: Vec<(Rank, Word<Tally>)>,
        awaited: Option<Rank>,
    }

    impl Voters<Tally> for RefCell<Replay> {
        fn send(&self, to: Rank, word: &Word<Tally>) {
            self.borrow_mut().sent.push((to, word.clone()));
        }

        async fn receive(&self, from: Rank) -> Option<Word<Tally>> {
            if self.borrow().history.is_empty() {
                self.borrow_mut().awaited = Some(from);
                return std::future::pending().await;
            }
            self.borrow_mut().history.remove(0).1
        }
    }

    fn replay(me: Rank, size: usize, history: &History) -> (Replay, Poll<Tally>) {
        let replay = RefCell::new(Replay { history: history.clone(), ..Replay::default() });
        let context = &mut Context::from_waker(Waker::noop());
        let outcome = pin!(agree(&replay, me, size, Tally(1 << me, 0))).poll(context);
        (replay.into_inner(), outcome)
    }

    /// A rank's sends between two receives are one step, since a death may lose any of them.
    fn explore(size: usize) -> usize {
        let start = (vec![History::new(); size], 0_u8);
        let (mut seen, mut open) = (FxHashSet::from_iter([start.clone()]), vec![start]);
        while let Some((histories, dead)) = open.pop() {
            let ranks: Vec<_> = (0..size).map(|me| replay(me, size, &histories[me])).collect();
            let living = || (0..size).filter(|rank| dead >> rank & 1 == 0);
            let mut next = Vec::new();
            for (me, from) in living().filter_map(|me| Some((me, ranks[me].0.awaited?))) {
                let taken = histories[me].iter().filter(|(other, _)| *other == from).count();
                let word = ranks[from].0.sent.iter().filter(|(to, _)| *to == me).nth(taken);
                let silence = (dead >> from & 1 == 1).then_some(None);
                for word in word.map(|(_, word)| Some(word.clone())).into_iter().chain(silence) {
                    next.push((histories.clone(), dead));
                    next.last_mut().unwrap().0[me].push((from, word));
                }
            }
            let outcomes: Vec<_> = living().map(|me| ranks[me].1).collect();
            assert!(!next.is_empty() || outcomes.iter().all(Poll::is_ready), "{histories:?}");
            let mut decided = outcomes.iter().filter(|outcome| outcome.is_ready());
            if let Some(first @ &Poll::Ready(Tally(voted, lost))) = decided.next() {
                assert!(decided.all(|other| other == first), "{histories:?}");
                assert!(lost & !dead == 0 && voted == !lost & ((1 << size) - 1), "{histories:?}");
            }
            next.extend(living().map(|rank| (histories.clone(), dead | 1 << rank)));
            open.extend(next.into_iter().filter(|state| seen.insert(state.clone())));
        }
        seen.len()
    }

    /// It takes five ranks for the decisions of two dead leaders to cross.
    #[test]
    fn survivors_decide_alike_whoever_dies() {
        for size in 1..=5 {
            assert!(explore(size) >= 1 << size);
        }
    }
}
