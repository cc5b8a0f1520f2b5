//! Random nested views, buffers, hints and kinds of call, against an array of bytes.
//!
//! What a byte is set to depends only on its offset and the round, so ranks may overlap.

use std::path::Path;

use fastrand::Rng;
use transom_comm::{Communicator, Info};
use transom_datatype::{Buffer, Datatype, Order, Primitive};
use transom_io::{Access, Direction, File, Position, Whence};

use crate::support::*;

/// A datatype with the place of each of its units, and its extent, both in units.
#[derive(Clone)]
struct Shape {
    datatype: Datatype,
    places: Vec<usize>,
    extent: usize,
}

impl Shape {
    fn unit(unit: Primitive) -> Shape {
        Shape { datatype: Datatype::of(unit), places: vec![0], extent: 1 }
    }

    /// `datatype` has copies of `self` at `indices`, and is to span `len` of them.
    fn nest(&self, datatype: Datatype, indices: Vec<usize>, len: usize) -> Shape {
        let inner = |index: usize| self.places.iter().map(move |at| index * self.extent + at);
        Shape {
            datatype: datatype.resized(0, len as isize * self.datatype.extent()).unwrap(),
            places: indices.into_iter().flat_map(inner).collect(),
            extent: len * self.extent,
        }
    }

    fn random(random: &mut Rng, unit: Primitive, may_descend: bool) -> Shape {
        let mut shape = Shape::unit(unit);
        for _ in 0..random.usize(0..4) {
            let most = [3, 9, 60, 700][random.usize(..4)].min(2 + 4000 / shape.extent);
            shape = match random.usize(..3) {
                0 => shape.vector(random, most),
                1 => shape.indexed(random, most, may_descend),
                _ => shape.subarray(random, most.isqrt() + 1),
            };
        }
        shape
    }

    fn vector(&self, random: &mut Rng, most: usize) -> Shape {
        let len = random.usize(1..=most);
        let (stride, count) = (len + random.usize(..=len), random.usize(1..=most / len + 1));
        let indices = (0..count).flat_map(|block| block * stride..block * stride + len).collect();
        self.nest(
            self.datatype.vector(count, len, stride as isize).unwrap(),
            indices,
            count * stride,
        )
    }

    fn indexed(&self, random: &mut Rng, most: usize, may_descend: bool) -> Shape {
        let (mut blocks, mut end) = (vec![(0, 1)], 1);
        for _ in 0..random.usize(..6) {
            let (start, len) = (end + random.usize(..=most / 4), random.usize(..=most / 3 + 1));
            blocks.push((start, len));
            end = start + len;
        }
        if may_descend {
            random.shuffle(&mut blocks);
        }
        let (starts, lens): (Vec<_>, Vec<_>) =
            blocks.iter().map(|&(at, len)| (at as isize, len)).unzip();
        let indices = blocks.iter().flat_map(|&(start, len)| start..start + len).collect();
        self.nest(self.datatype.indexed(&lens, &starts).unwrap(), indices, end + random.usize(..2))
    }

    fn subarray(&self, random: &mut Rng, most: usize) -> Shape {
        let sizes = [random.usize(1..=most), random.usize(1..=most)];
        let starts = sizes.map(|size| random.usize(..size));
        let lens = [0, 1].map(|axis| random.usize(1..=sizes[axis] - starts[axis]));
        let row = |row: usize| (0..lens[1]).map(move |at| row * sizes[1] + starts[1] + at);
        let indices = (starts[0]..starts[0] + lens[0]).flat_map(row).collect();
        let datatype = self.datatype.subarray(&sizes, &lens, &starts, Order::C).unwrap();
        self.nest(datatype, indices, sizes[0] * sizes[1])
    }

    fn place_of(&self, index: usize) -> usize {
        index / self.places.len() * self.extent + self.places[index % self.places.len()]
    }
}

/// What one rank does in a round. Every rank knows them all.
struct Part {
    displacement: usize,
    view: Shape,
    first: usize,
    memory: Shape,
    count: usize,
}

struct Round {
    unit: Primitive,
    representation: &'static str,
    hints: Info,
    parts: Vec<Part>,
}

impl Round {
    fn random(random: &mut Rng, ranks: usize) -> Round {
        let (unit, representation) = [
            (Primitive::Byte, "native"),
            (Primitive::Int32, "internal"),
            (Primitive::Double, "native"),
            (Primitive::Int32, "external32"),
        ][random.usize(..4)];
        let (is_tiled, piece) = (random.bool(), [1, 2, 5, 100, 3000][random.usize(..5)]);
        let (start, span) = (random.usize(..5000), [2000, 60_000][random.usize(..2)]);
        let part = |rank: usize| {
            let may_descend = random.usize(..12) == 0;
            let (displacement, view) = if is_tiled {
                let block = Datatype::of(unit).contiguous(piece).unwrap();
                let view = Shape::unit(unit).nest(block, (0..piece).collect(), piece * ranks);
                (start + rank * piece * unit.size(), view)
            } else {
                (start + random.usize(..300), Shape::random(random, unit, may_descend))
            };
            let memory =
                if random.bool() { Shape::unit(unit) } else { Shape::random(random, unit, true) };
            let units = span * view.places.len() / view.extent;
            let most = (units / memory.places.len()).min(200_000 / memory.extent);
            let count = [0, random.usize(..=most), most, most, most][random.usize(..5)];
            Part { displacement, view, first: random.usize(..40), memory, count }
        };
        let parts = (0..ranks).map(part).collect();
        let mut pick = |key, values: &[&'static str]| (key, values[random.usize(..values.len())]);
        let hints = Info::from_iter([
            pick("cb_buffer_size", &["2048", "16384", "100000", "2M"]),
            pick("striping_unit", &["500", "4096", "4096", "8192"]),
            pick("cb_nodes", &["1", "2", "3", "64"]),
            pick("romio_cb_write", &["automatic", "automatic", "enable", "disable"]),
            pick("romio_cb_read", &["automatic", "automatic", "enable", "disable"]),
            pick("romio_ds_read", &["automatic", "enable", "disable"]),
            pick("ind_rd_buffer_size", &["49", "5000", "512K"]),
            pick("ind_wr_buffer_size", &["49", "5000", "512K"]),
            pick("direct_write", &["false", "false", "false", "true"]),
            pick("direct_read", &["false", "false", "false", "true"]),
        ]);
        Round { unit, representation, hints, parts }
    }

    /// For each byte of a part, in order: its index in memory and its offset in the file.
    fn bytes<'a>(&self, part: &'a Part) -> impl Iterator<Item = (usize, usize)> + use<'a> {
        let (size, is_swapped) = (self.unit.size(), self.representation == "external32");
        (0..part.count * part.memory.places.len()).flat_map(move |index| {
            let offset = part.displacement + size * part.view.place_of(part.first + index);
            let address = size * part.memory.place_of(index);
            let in_memory = move |byte| address + if is_swapped { size - 1 - byte } else { byte };
            (0..size).map(move |byte| (in_memory(byte), offset + byte))
        })
    }
}

/// Makes the access in one of the standard's forms, the same on all ranks.
fn access(
    random: &mut Rng,
    file: &File,
    direction: Direction,
    part: &Part,
    memory: &mut [u8],
) -> usize {
    // SAFETY: `memory` holds `count` extents, and every form has ended on return.
    let buffer = unsafe {
        Buffer::new(memory.as_mut_ptr() as usize, part.count, part.memory.datatype.clone())
    };
    file.seek(part.first as i64, Whence::Start).unwrap();
    let position =
        if random.bool() { Position::At(part.first as u64) } else { Position::Individual };
    let access = Access { direction, position, is_collective: random.usize(..4) > 0 };
    match random.usize(..4) {
        0 => file.start(access, buffer).unwrap().wait().unwrap().bytes,
        1 if access.is_collective => {
            file.begin(access, buffer).and_then(|()| file.end(access)).unwrap()
        }
        _ => file.transfer(access, buffer).unwrap(),
    }
}

pub fn play(world: &Communicator, path: &Path, rounds: usize) {
    let file = open(world, path, CREATE, &[]);
    let mut model: Vec<u8> = Vec::new();
    for number in 0..rounds {
        let random = &mut Rng::with_seed((1000 * world.size() + number) as u64);
        let round = Round::random(random, world.size());
        let (mine, size) = (&round.parts[world.rank()], round.unit.size());
        let (etype, filetype) = (Datatype::of(round.unit), mine.view.datatype.clone());
        file.set_view(
            Some(mine.displacement as u64),
            etype,
            filetype,
            round.representation,
            &round.hints,
        )
        .unwrap();
        file.set_atomic(random.usize(..10) == 0).unwrap();
        let what = format!("round {number} on rank {} of {}", world.rank(), world.size());

        let mut memory = vec![0; mine.count * mine.memory.extent * size];
        round.bytes(mine).for_each(|(index, offset)| memory[index] = pattern(offset, number));
        let written = access(random, &file, Direction::Write, mine, &mut memory);
        assert_eq!(written, round.bytes(mine).count(), "{what}");
        for (_, offset) in round.parts.iter().flat_map(|part| round.bytes(part)) {
            model.resize(model.len().max(offset + 1), 0);
            model[offset] = pattern(offset, number);
        }
        world.synchronize().unwrap();
        assert_same_bytes(&std::fs::read(path).unwrap(), &model, &what);

        if random.bool() {
            model.truncate(random.usize(..=model.len()));
        }
        file.set_size(model.len() as u64).unwrap();
        memory.fill(0xee);
        let mut expected = memory.clone();
        let mut present = round.bytes(mine).take_while(|&(_, offset)| offset < model.len()).count();
        // A conversion takes only whole values.
        present -= if round.representation == "external32" { present % size } else { 0 };
        let mut bytes = round.bytes(mine);
        bytes.by_ref().take(present).for_each(|(index, offset)| expected[index] = model[offset]);
        assert_eq!(access(random, &file, Direction::Read, mine, &mut memory), present, "{what}");
        // A view that descends may find more of the file after its first missing byte.
        bytes
            .filter(|&(_, offset)| offset < model.len())
            .for_each(|(index, _)| memory[index] = 0xee);
        assert_same_bytes(&memory, &expected, &what);
    }
    file.close().unwrap();
}

#[test]
fn one_rank() {
    on_every_back_end(1, |world, path| play(world, path, 100));
}

#[test]
fn two_ranks() {
    on_every_back_end(2, |world, path| play(world, path, 100));
}

#[test]
fn three_ranks() {
    on_every_back_end(3, |world, path| play(world, path, 50));
}

#[test]
fn seven_ranks() {
    on_every_back_end(7, |world, path| play(world, path, 20));
}

#[test]
fn six_ranks_across_hosts() {
    transom_tests::across_hosts(6, |world, folder| play(world, &folder.join("file"), 40));
}
