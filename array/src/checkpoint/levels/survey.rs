//! Finding the newest checkpoint that is whole in the hosts' folders, and restoring from it.
//!
//! Each part gets a holder: a rank of a host that has a sound copy. Ranks of that host read the
//! file themselves, and the holder sends others what they want of it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use memmap2::Mmap;
use transom_comm::{Communicator, Error, ErrorClass, Rank, Request, Result};
use transom_datatype::Buffer;

use super::super::restore::{Restoring, Source};
use super::super::{Entry, Folder, Manifest};
use super::drain::Snapshot;
use super::local::{Index, Local};
use super::{finish_all, ranks_by_host};
use crate::layout::{End, Extent, Face};
use crate::{Block, Piece, Share, Span};

/// A checkpoint whose every part has been checked.
pub(super) struct Found {
    communicator: Communicator,
    local: Arc<Local>,
    /// For each rank that saved it.
    parts: Vec<Held>,
}

struct Held {
    index: Index,
    holder: Rank,
    /// At the holder.
    files: Arc<[Mmap]>,
}

/// The copies of each rank's part, with the rank that would hold each.
type Copies = BTreeMap<Rank, Vec<(Index, Rank)>>;

fn all_gather<T: serde::Serialize + serde::de::DeserializeOwned>(
    communicator: &Communicator,
    own: &T,
) -> Result<Vec<T>> {
    let garbled = |cause| Error::new(ErrorClass::Intern, cause);
    let all = communicator.all_gather_bytes(&serde_json::to_vec(own).map_err(garbled)?)?;
    all.iter().map(|bytes| serde_json::from_slice(bytes).map_err(garbled)).collect()
}

/// The newest sound one from number `oldest` on, and the highest number of any. Collective.
pub(super) fn survey(
    communicator: &Communicator,
    (folder, local): (&Folder, &Arc<Local>),
    [origin, oldest]: [u64; 2],
) -> Result<(Option<Found>, u64)> {
    let hosts = ranks_by_host(communicator);
    let leads = hosts.iter().any(|ranks| ranks[0] == communicator.rank());
    let own = communicator.agree(if leads { local.indices() } else { Ok(Vec::new()) })?;
    let (mut all, mut checkpoints) =
        (all_gather(communicator, &own)?, BTreeMap::<_, Copies>::new());
    for ranks in &hosts {
        for index in std::mem::take(&mut all[ranks[0]]) {
            match index {
                Ok(index) if index.origin == origin && index.number >= oldest => {
                    let copies = checkpoints.entry(Reverse((index.number, index.run))).or_default();
                    let holder = ranks[index.rank % ranks.len()];
                    copies.entry(index.rank).or_default().push((index, holder));
                }
                Ok(_) => {}
                Err(why) => folder.warn(format_args!("skipping a damaged local copy: {why}")),
            }
        }
    }
    let highest = checkpoints.keys().next().map_or(0, |Reverse((number, _))| *number);
    for copies in checkpoints.into_values() {
        if let Some(parts) = check(communicator, (folder, local), copies)? {
            let (communicator, local) = (communicator.clone(), local.clone());
            return Ok((Some(Found { communicator, local, parts }), highest));
        }
    }
    Ok((None, highest))
}

/// Finds a sound copy of each part, the rank's own first. Collective.
fn check(
    communicator: &Communicator,
    (folder, local): (&Folder, &Local),
    mut copies: Copies,
) -> Result<Option<Vec<Held>>> {
    let Some(any) = copies.values().flatten().next().map(|it| it.0.clone()) else {
        return Ok(None);
    };
    let name_of =
        |rank| local.folder.join(Index { rank, is_partners: false, ..any.clone() }.file_name());
    copies.values_mut().for_each(|copies| copies.sort_by_key(|it| !it.0.is_partners));
    let lacks_own =
        |rank: &Rank| copies.get(rank).is_some_and(|it| it.iter().all(|it| it.0.is_partners));
    let moved: Vec<Rank> = (0..any.ranks).filter(lacks_own).collect();
    let mut sound = BTreeMap::new();
    while sound.len() < any.ranks {
        let mut tried = Vec::new();
        for rank in (0..any.ranks).filter(|rank| !sound.contains_key(rank)) {
            let Some(copy) = copies.get_mut(&rank).and_then(Vec::pop) else {
                let (step, name) = (any.manifest.step, name_of(rank));
                folder.warn(format_args!(
                    "skipping the local checkpoint of step {step}: no host has a sound copy of {}",
                    name.display()
                ));
                return Ok(None);
            };
            tried.push(copy);
        }
        let open = |(index, holder): &(Index, Rank)| match *holder == communicator.rank() {
            true => open_checked(local, index),
            false => Ok(Vec::new()),
        };
        let opened: Vec<Result<Vec<Mmap>>> = tried.iter().map(open).collect();
        let failures = tried.iter().zip(&opened).filter_map(|((index, _), opened)| {
            Some((index.rank, opened.as_ref().err()?.to_string()))
        });
        let failures = all_gather(communicator, &Vec::from_iter(failures))?;
        let failures = BTreeMap::from_iter(failures.into_iter().flatten());
        for ((index, holder), files) in tried.into_iter().zip(opened) {
            match failures.get(&index.rank) {
                Some(why) => folder.warn(format_args!("skipping a damaged local copy: {why}")),
                None => _ = sound.insert(index.rank, Held { index, holder, files: files?.into() }),
            }
        }
    }
    if let Some(&first) = moved.first() {
        let (count, name) = (moved.len(), name_of(first));
        folder.warn(format_args!(
            "taking the parts of {count} of {} ranks from partner hosts: {} is missing",
            any.ranks,
            name.display()
        ));
    }
    Ok(Some(sound.into_values().collect()))
}

fn open_checked(local: &Local, index: &Index) -> Result<Vec<Mmap>> {
    let open = |(part, entry): (&super::local::Part, &Entry)| {
        let map = local.map(part)?;
        part.blocks_at(map.as_ptr().expose_provenance(), entry)?;
        let entry = Entry { crc32: part.crc32, ..entry.clone() };
        super::super::inspect::check_sum(
            &local.folder.join(&part.file),
            &entry,
            crc32fast::hash(&map),
        )?;
        Ok(map)
    };
    index.parts.iter().zip(&index.manifest.arrays).map(open).collect()
}

impl Found {
    pub fn number(&self) -> u64 {
        self.parts[0].index.number
    }

    pub fn manifest(&self) -> &Manifest {
        &self.parts[0].index.manifest
    }

    /// What this rank holds of it.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let me = self.communicator.rank();
        let held: Vec<&Held> = self.parts.iter().filter(|held| held.holder == me).collect();
        let piece = |(array, entry): (usize, &Entry)| {
            let mut blocks = Vec::new();
            for Held { index, files, .. } in &held {
                let address = files[array].as_ptr().expose_provenance();
                blocks.extend(index.parts[array].blocks_at(address, entry)?);
            }
            if blocks.len() > 1 {
                blocks = blocks.into_iter().flat_map(boxes_of).collect();
            }
            let (element, shape) = (entry.element.clone(), entry.shape.clone());
            let order = self.parts[0].index.parts[array].order();
            Ok((entry.name.clone(), Piece { element, shape, order, share: Share::Dealt, blocks }))
        };
        Ok(Snapshot {
            number: self.number(),
            manifest: self.manifest().clone(),
            arrays: self.manifest().arrays.iter().enumerate().map(piece).collect::<Result<_>>()?,
            keep: None,
            _memory: Box::new(Vec::from_iter(held.iter().map(|held| held.files.clone()))),
        })
    }

    /// Copies what lies on this host. Gives what must be sent, and what must be received.
    fn copy_near(
        &self,
        entry: &Entry,
        piece: &Piece,
        wanted: &[Vec<Vec<Span>>],
    ) -> Result<[Vec<(Buffer, Rank)>; 2]> {
        let (me, hosts) = (self.communicator.rank(), self.communicator.hosts());
        let is_near = |rank| hosts.is_none_or(|it| it.of_rank(rank) == it.of_rank(me));
        let array = self.manifest().arrays.iter().position(|it| it.name == entry.name).unwrap_or(0);
        let [mut sends, mut receives] = [Vec::new(), Vec::new()];
        for Held { index, holder, files } in &self.parts {
            let part = &index.parts[array];
            let cells = |face: &Face, end: End, block: &Block| {
                let element = [&entry.element, &piece.element][end as usize].datatype()?;
                let (offset, datatype) = face.cells(end, &extents(block), element, part.order())?;
                // SAFETY: a face lies within its block, which the piece's maker or a mapped file holds.
                Result::Ok(
                    unsafe { Buffer::new(block.address.wrapping_add_signed(offset), 1, datatype) }
                        .located()?,
                )
            };
            let is_wanted =
                |from: &Vec<Span>| wanted[me].iter().any(|to| face_of(from, to).is_some());
            let reads = *holder != me && is_near(*holder) && part.blocks.iter().any(is_wanted);
            let borrowed = reads.then(|| self.local.map(part)).transpose()?;
            let file = borrowed.as_ref().or(files.get(array));
            // Only the places of a far part's blocks matter.
            let address = file.map_or(1, |file| file.as_ptr().expose_provenance());
            for from in part.blocks_at(address, entry)? {
                for to in &piece.blocks {
                    let Some(face) = face_of(&from.spans, &to.spans) else { continue };
                    let to = cells(&face, End::To, to)?;
                    match file {
                        Some(_) => to.copy_from(&cells(&face, End::From, &from)?, to.len()),
                        None => receives.push((to, *holder)),
                    }
                }
                for rank in (0..wanted.len()).filter(|&rank| *holder == me && !is_near(rank)) {
                    for face in wanted[rank].iter().filter_map(|to| face_of(&from.spans, to)) {
                        sends.push((cells(&face, End::From, &from)?, rank));
                    }
                }
            }
        }
        Ok([sends, receives])
    }
}

impl Source for Found {
    fn communicator(&self) -> &Communicator {
        &self.communicator
    }

    fn check(&self, _: &Entry) -> Restoring<()> {
        Ok(())
    }

    fn read(&self, entry: &Entry, piece: &Piece) -> Restoring<()> {
        let communicator = &self.communicator;
        let own: Vec<&Vec<Span>> = piece.blocks.iter().map(|block| &block.spans).collect();
        let wanted = all_gather(communicator, &Vec::from_iter(own.into_iter().cloned()))?;
        let [sends, receives] = communicator.agree(self.copy_near(entry, piece, &wanted))?;
        let exchange = communicator.exchange(0);
        let receives = receives.iter().map(|(cells, from)| exchange.receive(cells, *from));
        let sends = sends.iter().map(|(cells, to)| exchange.send(cells, *to, 0));
        let requests: Vec<Request> = receives.chain(sends).collect();
        Ok(finish_all(communicator, &requests)?)
    }
}

fn extents(block: &Block) -> Vec<Extent> {
    Extent::all_of(block, &vec![[0; 2]; block.spans.len()])
}

fn face_of(from: &[Span], to: &[Span]) -> Option<Face> {
    let extents = |spans: &[Span]| {
        Vec::from_iter(spans.iter().map(|&span| Extent { span, halo: [0; 2], stride: 0 }))
    };
    Face::all(&extents(from), &extents(to), None).pop()
}

/// A block that was dealt out in turns, as plain boxes.
fn boxes_of(block: Block) -> Vec<Block> {
    let split = |boxes: Vec<Block>, axis: usize| {
        let (span, stride) = (block.spans[axis], block.strides[axis] as usize);
        let turns = (0..span.len).step_by(span.block);
        let one = |(local, mut it): (usize, Block)| {
            it.spans[axis] = Span::range(span.global(local), span.block.min(span.len - local));
            Block { address: it.address + local * stride, ..it }
        };
        turns.flat_map(|local| boxes.iter().map(move |it| (local, it.clone()))).map(one).collect()
    };
    (0..block.spans.len()).fold(vec![block.clone()], split)
}
