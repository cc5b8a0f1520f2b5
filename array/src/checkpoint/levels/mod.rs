//! Checkpoints in levels, after SCR (Moody et al., 2010): the host, a partner host, the shared folder.
//!
//! A save pauses the program for one copy into its host's [`local`] folder. A thread then sums that
//! and sends it to the next host. Once all ranks have, it replaces the local checkpoint before it,
//! and goes to the [`drain`]. The next job's [`survey`] finds it there.
//!
//! Invariant: the hosts keep a whole checkpoint until they have a newer one, or until the shared
//! folder has it and the program is done with them.
//!
//! Cost: a host holds its ranks' arrays twice, or three times while the drain lags, and its
//! partner's twice. One that has not changed is held once, besides the room for the next copy.

mod drain;
mod local;
mod survey;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use drain::{Drain, Snapshot};
use local::{Index, Local, Part, Slot};
use survey::Found;
use transom_comm::{Communicator, Error, ErrorClass, Rank, Request, Result, host};
use transom_datatype::{Buffer, Order};
use transom_transport::locked;
use zerocopy::{FromBytes, IntoBytes};

use super::restore::{Refusal, restore_from};
use super::{Folder, Manifest, Pieces, Restored, Targets, store};
use crate::Piece;
use crate::collective::on_first_rank;

static OPEN: Mutex<Vec<Weak<Levels>>> = Mutex::new(Vec::new());

pub(super) struct Levels {
    /// Used by the program's thread only while none of the library's does.
    communicator: Communicator,
    local: Arc<Local>,
    origin: u64,
    run: u64,
    drain: Drain,
    state: Mutex<State>,
    /// Something may not have reached the shared folder.
    has_failed: AtomicBool,
}

#[derive(Default)]
struct State {
    /// That of the latest save, or any that was there before.
    number: u64,
    /// What an earlier run has left, until the first save.
    found: Option<Found>,
    /// This rank's part of the latest whole checkpoint, then those of the ranks whose partner it is.
    stored: Vec<Stored>,
}

/// An index, and the files that it names.
struct Stored {
    index: Index,
    slots: Vec<Arc<Slot>>,
}

impl Stored {
    fn part(&self, name: &str) -> Option<(&Part, &Arc<Slot>)> {
        let array = self.index.manifest.arrays.iter().position(|entry| entry.name == name)?;
        Some((&self.index.parts[array], &self.slots[array]))
    }
}

fn ranks_by_host(communicator: &Communicator) -> Vec<Vec<Rank>> {
    let mut ranks = BTreeMap::<_, Vec<Rank>>::new();
    for rank in 0..communicator.size() {
        ranks.entry(communicator.hosts().map(|it| it.of_rank(rank))).or_default().push(rank);
    }
    ranks.into_values().collect()
}

/// Returns once no request uses its buffer any longer.
fn finish_all(communicator: &Communicator, requests: &[Request]) -> Result<()> {
    let finish = |request: &Request| {
        communicator
            .try_wait_until(|| request.is_complete())
            .and_then(|()| request.wait().map(drop))
    };
    requests.iter().try_for_each(finish).inspect_err(|_| {
        requests.iter().for_each(Request::cancel);
        requests.iter().for_each(|request| _ = request.wait());
    })
}

/// Removes the local copies of all folders that are still open, once nothing is being saved.
pub(super) fn tidy_all() {
    // Another session may go on saving.
    if !transom_comm::is_last_user() {
        return;
    }
    let open: Vec<_> = locked(&OPEN).iter().filter_map(Weak::upgrade).collect();
    open.iter().for_each(|levels| levels.tidy(levels.drain.wait().is_ok()));
}

impl Levels {
    /// Looks for what an earlier run has left, and starts to drain that. Collective.
    pub fn open(communicator: &Communicator, folder: &Arc<Folder>) -> Result<Arc<Levels>> {
        let facts = on_first_rank(communicator, || {
            let newest = store::checkpoints_in(&folder.root)?.pop().unwrap_or(0);
            let run = u64::from_ne_bytes(transom_transport::net::random()?);
            Ok([folder.store().identity()?, run, newest].as_bytes().into())
        })?;
        let [origin, run, newest] = <[u64; 3]>::read_from_bytes(&facts).unwrap_or_default();
        let local =
            Arc::new(communicator.agree(Local::open(&folder.root, run, communicator.rank()))?);
        let communicator = communicator.duplicate()?;
        let (found, highest) = survey::survey(&communicator, (folder, &local), [origin, newest])?;
        let ahead = found.as_ref().filter(|found| found.number() > newest);
        let ahead = communicator.agree(ahead.map(Found::snapshot).transpose())?;
        let state = Mutex::new(State { number: newest.max(highest), found, stored: Vec::new() });
        let (drain, has_failed) = Default::default();
        let levels =
            Arc::new(Levels { communicator, local, origin, run, drain, state, has_failed });
        ahead.into_iter().for_each(|snapshot| levels.drain.add(folder, snapshot));
        let mut open = locked(&OPEN);
        open.retain(|levels| levels.strong_count() > 0);
        open.push(Arc::downgrade(&levels));
        Ok(levels)
    }

    /// Copies the arrays, and gives the rest of the save, which is collective. Local.
    pub fn copy(
        self: &Arc<Self>,
        folder: &Arc<Folder>,
        (manifest, keep): (Manifest, usize),
        arrays: &Pieces,
    ) -> Result<impl FnOnce() -> Result<()> + Send + use<>> {
        self.noting(self.drain.check())?;
        let copy = |(_, piece): &(String, Piece)| {
            let mut slot = self.local.slot(piece.packed_len())?;
            // SAFETY: only the places of the copy's blocks are used.
            let piece = unsafe { piece.copied_to(slot.bytes_mut()) }?;
            Ok((piece, slot))
        };
        let copies = arrays.iter().map(copy).collect::<Result<Vec<_>>>()?;
        let (levels, folder) = (self.clone(), folder.clone());
        Ok(move || levels.noting(levels.secure(&folder, (manifest, keep), copies)))
    }

    fn noting(&self, outcome: Result<()>) -> Result<()> {
        outcome.inspect_err(|_| self.has_failed.store(true, Relaxed))
    }

    /// Makes the copies the hosts' checkpoint. Collective.
    fn secure(
        &self,
        folder: &Arc<Folder>,
        (manifest, keep): (Manifest, usize),
        copies: Vec<(Piece, Slot)>,
    ) -> Result<()> {
        let state = &mut *locked(&self.state);
        (state.number, state.found) = (state.number + 1, None);
        let own = self.describe(state, &manifest, &copies);
        let (mut arrays, mut slots) = (Pieces::new(), Vec::new());
        for (((piece, slot), part), entry) in
            copies.into_iter().zip(&own.parts).zip(&manifest.arrays)
        {
            let old = state.stored.first().and_then(|it| it.part(&entry.name));
            let slot = old
                .filter(|_| part.since < own.number)
                .map_or_else(|| Arc::new(slot), |it| it.1.clone());
            let blocks = part.blocks_at(slot.bytes().as_ptr().expose_provenance(), entry)?;
            arrays.push((entry.name.clone(), Piece { blocks, ..piece }));
            slots.push(slot);
        }
        let mut stored = vec![Stored { index: own, slots: slots.clone() }];
        let partners = self.trade(&stored[0], state.stored.get(1..).unwrap_or_default())?;
        stored.extend(partners);

        let written =
            self.communicator.agree(stored.iter().try_for_each(|it| self.local.write(&it.index)));
        // After a fault, other ranks may already count on this one.
        let retired = match &written {
            Ok(()) => std::mem::replace(&mut state.stored, stored),
            Err(error) if error.is_fault() => return written,
            Err(_) => stored,
        };
        retired.iter().for_each(|it| self.local.remove(&it.index.file_name()));
        written?;
        host().note_checkpoint();
        let lens = Vec::from_iter(slots.iter().map(|slot| slot.bytes().len()));
        let (number, keep, _memory) = (state.number, Some(keep), Box::new(slots));
        self.drain.add(folder, Snapshot { number, manifest, arrays, keep, _memory });
        if retired.is_empty() {
            self.local.remove_other_runs();
        }
        drop(retired);
        // So the next pause finds its pages ready. If there is no room, that save will say so.
        drop(Vec::from_iter(lens.into_iter().map(|len| self.local.slot(len))));
        Ok(())
    }

    /// The index of the copies, which names the old file of each that has not changed.
    fn describe(&self, state: &State, manifest: &Manifest, copies: &[(Piece, Slot)]) -> Index {
        let part = |((piece, slot), entry): (&(Piece, Slot), &super::Entry)| {
            let blocks: Vec<_> = piece.blocks.iter().map(|block| block.spans.clone()).collect();
            let (is_fortran, bytes) = (piece.order == Order::Fortran, slot.bytes());
            let old = state.stored.first().and_then(|it| it.part(&entry.name));
            match old.filter(|(old, slot)| {
                old.blocks == blocks && old.is_fortran == is_fortran && slot.bytes() == bytes
            }) {
                Some((old, _)) => old.clone(),
                None => {
                    let (file, since, crc32) =
                        (slot.file.clone(), state.number, crc32fast::hash(bytes));
                    Part { file, since, len: bytes.len(), crc32, is_fortran, blocks }
                }
            }
        };
        let (rank, mut shared) = (self.communicator.rank(), manifest.clone());
        shared.metadata.retain(|_, _| rank == 0);
        Index {
            origin: self.origin,
            run: self.run,
            number: state.number,
            rank,
            ranks: self.communicator.size(),
            is_partners: false,
            manifest: shared,
            parts: copies.iter().zip(&manifest.arrays).map(part).collect(),
        }
    }

    /// Sends what has changed to a rank of the next host, and takes that of some ranks of the one
    /// before, of which it has the `old` parts. Collective.
    fn trade(&self, own: &Stored, old: &[Stored]) -> Result<Vec<Stored>> {
        let (communicator, hosts) = (&self.communicator, ranks_by_host(&self.communicator));
        let (me, exchange) = (communicator.rank(), communicator.exchange(0));
        let pairs = hosts.iter().zip(hosts.iter().cycle().skip(1)).filter(|_| hosts.len() > 1);
        let pairs: Vec<_> =
            pairs.flat_map(|(ranks, next)| ranks.iter().zip(next.iter().cycle())).collect();
        let Some(&(_, &partner)) = pairs.iter().find(|pair| *pair.0 == me) else {
            return Ok(Vec::new());
        };
        let garbled = |cause| Error::new(ErrorClass::Intern, cause);
        exchange.send_copy(&serde_json::to_vec(&own.index).map_err(garbled)?, partner, 0);

        let (mut stored, mut rooms) = (Vec::new(), Vec::new());
        let sources = pairs
            .iter()
            .filter(|pair| *pair.1 == me)
            .map(|pair| communicator.receive_bytes(*pair.0, 0));
        let make_room = |(number, bytes): (usize, Vec<u8>)| {
            let mut index =
                Index { is_partners: true, ..serde_json::from_slice(&bytes).map_err(garbled)? };
            let mut slots = Vec::new();
            for (part, entry) in index.parts.iter_mut().zip(&index.manifest.arrays) {
                let kept = old.get(number).and_then(|it| it.part(&entry.name));
                slots.push(match kept.filter(|_| part.since < index.number) {
                    Some((_, slot)) => slot.clone(),
                    None => {
                        let mut slot = self.local.slot(part.len)?;
                        let address = slot.bytes_mut().as_mut_ptr().expose_provenance();
                        // SAFETY: nothing reads the slot, or drops it, before `finish_all` has returned.
                        rooms.push((unsafe { Buffer::of_bytes(address, part.len) }, index.rank));
                        Arc::new(slot)
                    }
                });
                part.file.clone_from(&slots[slots.len() - 1].file);
            }
            stored.push(Stored { index, slots });
            Result::Ok(())
        };
        let indices = sources.collect::<Result<Vec<_>>>()?;
        communicator.agree(indices.into_iter().enumerate().try_for_each(make_room))?;

        let mut requests: Vec<Request> =
            rooms.iter().map(|(room, from)| exchange.receive(room, *from)).collect();
        for (part, slot) in
            own.index.parts.iter().zip(&own.slots).filter(|it| it.0.since == own.index.number)
        {
            // SAFETY: the slot outlives `finish_all`.
            let bytes =
                unsafe { Buffer::of_bytes(slot.bytes().as_ptr().expose_provenance(), part.len) };
            requests.push(exchange.send(&bytes, partner, 0));
        }
        finish_all(communicator, &requests).map(|()| stored)
    }

    /// Fills `targets` from the hosts' checkpoint, if they have one, and of `step` if that is given.
    /// No save may be under way but for the drain. Collective.
    pub fn restore(
        &self,
        folder: &Folder,
        step: Option<u64>,
        targets: &mut Targets,
    ) -> Result<Option<Restored>> {
        let state = locked(&self.state);
        let latest = state.stored.first().map(|it| {
            survey::survey(
                &self.communicator,
                (folder, &self.local),
                [self.origin, it.index.number],
            )
        });
        let latest = latest.transpose()?.and_then(|it| it.0);
        let found = latest.as_ref().or(state.found.as_ref());
        let Some(found) = found.filter(|it| step.is_none_or(|step| step == it.manifest().step))
        else {
            return Ok(None);
        };
        let (folder, manifest) = (self.local.folder.clone(), found.manifest().clone());
        restore_from(found, &folder, &manifest, targets)
            .map_err(|(Refusal::Damaged(it) | Refusal::Other(it))| it)?;
        Ok(Some(Restored { folder, manifest, skipped: Vec::new() }))
    }

    /// Returns once the shared folder has the latest save, which must be past [`copy`](Self::copy)'s rest.
    pub fn wait(&self) -> Result<()> {
        self.noting(self.drain.wait())
    }

    /// Removes the local copies if all `is_well`. After a fault they are what the survivors go on from.
    pub fn tidy(&self, is_well: bool) {
        if is_well && !self.has_failed.load(Relaxed) && self.communicator.damage().is_none() {
            self.local.remove_all();
        }
    }
}
