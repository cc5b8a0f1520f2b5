//! The checkpoints of `transom.h`, which remember where the program keeps what they save.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use transom_array::checkpoint::{
    Checkpoints, Contents, Manifest, Pieces, Restored, Room, Target, add_block,
};
use transom_array::{Array, Piece, Share};
use transom_comm::{Communicator, Error};
use transom_transport::locked;

use super::ARRAYS;
use super::descriptions::View;
use super::numbered::Numbered;
use crate::prelude::*;

pub(super) struct State {
    pub checkpoints: Checkpoints,
    pub contents: Contents,
    /// The memory of those pieces that are not in the program's.
    pub held: BTreeMap<String, Held>,
    /// What the latest listing found.
    listed: Vec<Manifest>,
}

pub(super) enum Held {
    Array(#[expect(dead_code, reason = "it keeps the block")] Arc<Array>),
    Rows(Rows),
}

/// Restored rows of a list, until the program has room for them.
#[derive(Default)]
pub(super) struct Rows {
    pub count: usize,
    pub bytes: Vec<u8>,
}

// SAFETY: the vector has those bytes, and is not touched during the restore.
unsafe impl Room for Rows {
    fn resize(&mut self, rows: usize, bytes: usize) -> transom_comm::Result<usize> {
        *self = Rows { count: rows, bytes: Vec::new() };
        self.bytes
            .try_reserve_exact(bytes)
            .map_err(|cause| Error::new(ErrorClass::NoMem, cause))?;
        self.bytes.resize(bytes, 0);
        Ok(self.bytes.as_mut_ptr().expose_provenance())
    }
}

pub(super) static OPEN: Numbered<Mutex<State>> = Numbered::new("an open directory of checkpoints");

pub fn blame(handle: i32) -> Blame {
    OPEN.blame(handle)
}

pub(super) fn with_state<T>(handle: i32, work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
    work(&mut locked(&*OPEN.get(handle)?))
}

impl State {
    pub fn open(
        communicator: &Communicator,
        directory: &Path,
        keep: usize,
    ) -> Result<Mutex<State>> {
        let mut checkpoints = Checkpoints::open(communicator, directory)?;
        let kept = checkpoints.set_keep(keep);
        checkpoints.agree(kept)?;
        Ok(Mutex::new(State {
            checkpoints,
            contents: Contents::default(),
            held: BTreeMap::new(),
            listed: Vec::new(),
        }))
    }

    fn piece(&self, name: &str) -> Option<&Piece> {
        self.contents.arrays.iter().find(|(other, _)| other == name).map(|found| &found.1)
    }

    /// An entry keeps its place, so that ranks may renew theirs at different times.
    fn replace(&mut self, name: String, piece: Piece, held: Option<Held>) {
        match held {
            Some(held) => self.held.insert(name.clone(), held),
            None => self.held.remove(&name),
        };
        match self.contents.arrays.iter_mut().find(|(other, _)| *other == name) {
            Some(entry) => entry.1 = piece,
            None => self.contents.arrays.push((name, piece)),
        }
    }

    fn list_named(&self, name: &str) -> Result<&Piece> {
        match self.piece(name).filter(|piece| piece.share() == Share::List) {
            Some(piece) => Ok(piece),
            None => bail!(Arg, "no records have been added as {name:?}"),
        }
    }

    /// Fills the pieces, of which each list is then one that is held here.
    pub fn restore(&mut self, step: Option<u64>) -> Result<Option<Restored>> {
        let mut rooms: Vec<Rows> = self.contents.arrays.iter().map(|_| Rows::default()).collect();
        let targets = self.contents.arrays.iter().zip(&mut rooms).map(|((name, piece), room)| {
            let target = match piece.share() {
                Share::List => Target::List {
                    element: piece.element().clone(),
                    row: piece.shape()[1..].into(),
                    room,
                },
                _ => Target::Piece(piece.clone()),
            };
            (name.clone(), target)
        });
        let Some(restored) = self.checkpoints.restore(step, &mut targets.collect())? else {
            return Ok(None);
        };
        for ((name, list), rows) in self.contents.arrays.clone().into_iter().zip(rooms) {
            if list.share() == Share::List {
                let view = View::of_items(rows.bytes.as_ptr().expose_provenance(), rows.count);
                self.replace(
                    name,
                    view.rows(list.element().clone(), &list.shape()[1..])?,
                    Some(Held::Rows(rows)),
                );
            }
        }
        self.contents.metadata = restored.manifest.metadata.clone();
        Ok(Some(restored))
    }

    fn listed(&self, step: u64) -> Result<&Manifest> {
        match self.listed.iter().rfind(|manifest| manifest.step == step) {
            Some(manifest) => Ok(manifest),
            None => bail!(Arg, "the latest transom_checkpoints_list has found no step {step}"),
        }
    }
}

pub fn open(comm: Ref<Comm>, directory: &Path, keep: usize, handle: OutInt) -> Result<()> {
    handle.set(0)?;
    handle.set(OPEN.insert(State::open(&comm, directory, keep)?, comm.into()))
}

pub fn add(handle: i32, name: String, piece: Result<Piece>) -> Result<()> {
    with_state(handle, |state| {
        let piece = state.checkpoints.check_box(&name, piece.map_err(Into::into))?;
        state.replace(name, piece, None);
        Ok(())
    })
}

pub fn add_array(handle: i32, name: String, array: i32) -> Result<()> {
    let array = ARRAYS.get(array)?;
    // SAFETY: the array is held for as long as the piece.
    let piece = unsafe { array.piece() };
    add_own(handle, name, piece, Some(Held::Array(array)))
}

/// For replicated data and records.
pub fn add_whole(handle: i32, name: String, piece: Piece) -> Result<()> {
    add_own(handle, name, piece, None)
}

fn add_own(handle: i32, name: String, piece: Piece, held: Option<Held>) -> Result<()> {
    with_state(handle, |state| {
        state.replace(name, piece, held);
        Ok(())
    })
}

pub fn add_further_block(handle: i32, name: String, piece: Piece) -> Result<()> {
    with_state(handle, |state| {
        if state.piece(&name).is_some_and(|known| known.share() != Share::Boxes) {
            bail!(Arg, "{name:?} has been added, but not as blocks; remove it first");
        }
        Ok(add_block(&mut state.contents.arrays, &name, piece)?)
    })
}

pub fn remove(handle: i32, name: String) -> Result<()> {
    with_state(handle, |state| {
        if state.piece(&name).is_none() {
            bail!(Arg, "nothing has been added as {name:?}");
        }
        state.contents.arrays.retain(|(other, _)| *other != name);
        state.held.remove(&name);
        Ok(())
    })
}

pub fn count_records(handle: i32, name: String, count: OutInt) -> Result<()> {
    with_state(handle, |state| count.set(state.list_named(&name)?.shape()[0]))
}

pub fn take_records(handle: i32, name: String, room: View) -> Result<()> {
    with_state(handle, |state| {
        let list = state.list_named(&name)?;
        let room = room.rows(list.element().clone(), &list.shape()[1..])?;
        if state.held.contains_key(&name) {
            room.copy_from(list)?;
        }
        state.replace(name, room, None);
        Ok(())
    })
}

pub fn set_metadata(handle: i32, key: String, value: String) -> Result<()> {
    with_state(handle, |state| {
        state.contents.metadata.insert(key, value);
        Ok(())
    })
}

/// Gives a note of the listed checkpoint of `step`, or else one that was set or restored.
pub fn get_metadata(
    handle: i32,
    step: Option<u64>,
    key: String,
    length: OutInt,
    value: OutText,
    found: OutInt,
) -> Result<()> {
    with_state(handle, |state| {
        let notes = step.map_or(Ok(&state.contents.metadata), |step| {
            state.listed(step).map(|it| &it.metadata)
        })?;
        let note = notes.get(&key);
        found.set(note.is_some())?;
        note.map_or(Ok(()), |note| value.set_sized(note, length))
    })
}

/// Gives the latest steps that fit, in `count` of them.
pub fn list(handle: i32, count: OutInt, steps: Integers) -> Result<()> {
    with_state(handle, |state| {
        state.listed = state.checkpoints.list()?.into_iter().map(|found| found.1).collect();
        let (room, all): (usize, _) = (argument(count.get(), "count")?, state.listed.len());
        steps.write(
            room,
            state.listed[all.saturating_sub(room)..].iter().map(|manifest| manifest.step),
        )?;
        count.set(all)
    })
}

pub fn get_shape(
    handle: i32,
    step: u64,
    name: String,
    axes: OutInt,
    sizes: Integers,
) -> Result<()> {
    with_state(handle, |state| match state.listed(step)?.entry(&name) {
        Ok(entry) => {
            sizes.write(entry.shape.len(), entry.shape.clone()).and(axes.set(entry.shape.len()))
        }
        Err(_) => axes.set(-1),
    })
}

pub fn restore(handle: i32, step: OutInt) -> Result<()> {
    with_state(handle, |state| {
        state.restore(None)?.map_or_else(|| step.set(-1), |found| step.set(found.manifest.step))
    })
}

pub fn restore_step(handle: i32, step: Result<u64>) -> Result<()> {
    with_state(handle, |state| {
        state.restore(Some(state.checkpoints.agree(step.map_err(Into::into))?)).map(drop)
    })
}

pub fn read_part(handle: i32, step: Result<u64>, part: Result<(String, Piece)>) -> Result<()> {
    with_state(handle, |State { checkpoints, .. }| {
        let (step, (name, piece)) =
            checkpoints.agree(step.and_then(|step| Ok((step, part?))).map_err(Into::into))?;
        Ok(checkpoints.restore(Some(step), &mut vec![(name, Target::Piece(piece))]).map(drop)?)
    })
}

pub fn save(handle: i32, step: Result<u64>, in_background: bool) -> Result<()> {
    with_state(handle, |State { checkpoints, contents, .. }| {
        let step = checkpoints.agree(step.map_err(Into::into))?;
        write(checkpoints, step, contents.metadata.clone(), contents.arrays.clone(), in_background)
    })
}

pub(super) fn write(
    checkpoints: &mut Checkpoints,
    step: u64,
    metadata: BTreeMap<String, String>,
    arrays: Pieces,
    in_background: bool,
) -> Result<()> {
    let save = if in_background { Checkpoints::save_in_background } else { Checkpoints::save };
    Ok(save(checkpoints, Contents { step, metadata, arrays })?)
}

pub fn use_levels(handle: i32) -> Result<()> {
    with_state(handle, |state| Ok(state.checkpoints.use_levels()?))
}

pub fn is_due(handle: i32, seconds: f64) -> Result<bool> {
    let refusal = || {
        format!(
            "the mean time between failures must be a positive number of seconds, not {seconds}"
        )
    };
    let mean = std::time::Duration::try_from_secs_f64(seconds).ok().filter(|it| !it.is_zero());
    let mean = mean.ok_or_else(|| Error::new(ErrorClass::Arg, refusal()));
    with_state(
        handle,
        |State { checkpoints, .. }| Ok(checkpoints.is_due(checkpoints.agree(mean)?)?),
    )
}

pub fn wait(handle: i32) -> Result<()> {
    with_state(handle, |state| Ok(state.checkpoints.wait()?))
}

pub fn close(handle: OutInt) -> Result<()> {
    let number = handle.get() as i32;
    let saved = wait(number).map_err(|failure| failure.blame(blame(number)));
    drop(OPEN.remove(number));
    handle.set(0).and(saved)
}
