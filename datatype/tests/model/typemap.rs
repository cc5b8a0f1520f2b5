//! The standard's definitions taken literally: a datatype is a list of scalars and markers.

use fastrand::Rng;
use transom_datatype::{Datatype, Distributed, Distribution, Order, Primitive, Unit};

#[derive(Clone)]
pub struct Typemap(pub Vec<(Primitive, isize)>);

impl Typemap {
    fn of(primitive: Primitive) -> Typemap {
        Typemap(match primitive.unit() {
            Unit::Scalar(scalar) => vec![(scalar, 0)],
            Unit::Pair { value, index } => vec![(value, 0), (index, value.size().max(4) as isize)],
        })
    }

    pub fn scalars(&self) -> impl Iterator<Item = (Primitive, isize)> + Clone + '_ {
        self.0.iter().copied().filter(|(scalar, _)| scalar.size() > 0)
    }

    fn markers(&self, marker: Primitive) -> impl Iterator<Item = isize> + '_ {
        self.0.iter().filter(move |entry| entry.0 == marker).map(|entry| entry.1)
    }

    pub fn true_bounds(&self) -> Option<(isize, isize)> {
        let ends = self.scalars().map(|(scalar, at)| at + scalar.size() as isize);
        self.scalars().map(|(_, at)| at).min().zip(ends.max())
    }

    /// The lower bound and the extent.
    pub fn bounds(&self) -> (isize, isize) {
        let (lower, upper) = (self.markers(Primitive::Lb).min(), self.markers(Primitive::Ub).max());
        let marker = lower.or(upper).unwrap_or(0);
        let (start, end) = self.true_bounds().unwrap_or((marker, marker));
        let alignment = self.scalars().map(|(scalar, _)| scalar.alignment()).max().unwrap_or(1);
        let lower = lower.unwrap_or(start);
        let padded = || (end..).find(|end| (end - lower) % alignment as isize == 0).unwrap();
        (lower, upper.unwrap_or_else(padded) - lower)
    }

    /// The offset of every byte of `count` items, in order.
    pub fn bytes(&self, count: usize) -> Vec<isize> {
        let items = self.block(0, count);
        items.scalars().flat_map(|(scalar, at)| at..at + scalar.size() as isize).collect()
    }

    fn at(&self, offsets: impl IntoIterator<Item = isize>) -> Typemap {
        let shifted = |by| self.0.iter().map(move |&(scalar, at)| (scalar, at + by));
        Typemap(offsets.into_iter().flat_map(shifted).collect())
    }

    fn block(&self, offset: isize, len: usize) -> Typemap {
        let extent = self.bounds().1;
        self.at((0..len as isize).map(|item| offset + item * extent))
    }

    fn blocks(&self, lens: &[usize], offsets: &[isize], unit: isize) -> Typemap {
        let blocks = lens.iter().zip(offsets);
        Typemap(blocks.flat_map(|(&len, offset)| self.block(offset * unit, len).0).collect())
    }

    fn resized(&self, lower: isize, extent: isize) -> Typemap {
        let markers = [(Primitive::Lb, lower), (Primitive::Ub, lower + extent)];
        Typemap(self.scalars().chain(markers).collect())
    }

    /// The elements of an array whose every index passes `keep(axis, index)`.
    fn select(
        &self,
        sizes: &[usize],
        order: Order,
        keep: impl Fn(usize, usize) -> bool,
    ) -> Typemap {
        let mut axes: Vec<usize> = (0..sizes.len()).collect();
        if order == Order::C {
            axes.reverse();
        }
        let is_kept = |&(mut flat): &usize| {
            axes.iter().all(|&axis| {
                let index = flat % sizes[axis];
                flat /= sizes[axis];
                keep(axis, index)
            })
        };
        let (total, extent) = (sizes.iter().product::<usize>(), self.bounds().1);
        let kept = (0..total).filter(is_kept).map(|flat| flat as isize * extent);
        self.at(kept).resized(0, total as isize * extent)
    }
}

pub type Pair = (Datatype, Typemap);

/// A random datatype over `primitives`, of a size that is quick to check.
pub fn random(rng: &mut Rng, primitives: &[Primitive]) -> Pair {
    let depth = rng.usize(..5);
    nested(rng, primitives, depth)
}

fn nested(rng: &mut Rng, primitives: &[Primitive], depth: usize) -> Pair {
    if depth == 0 {
        let primitive = *rng.choice(primitives).unwrap();
        return (primitive.into(), Typemap::of(primitive));
    }
    let old = nested(rng, primitives, depth - 1);
    if old.1.0.len() > 100 || old.0.true_extent().max(old.0.extent().abs()) > 2000 {
        return old;
    }
    match rng.usize(..8) {
        0 => structure(rng, primitives, depth),
        1 => array(rng, &old),
        2 => {
            let (lower, extent) = (rng.isize(-8..8), old.0.extent() + rng.isize(-12..24));
            (old.0.resized(lower, extent).unwrap(), old.1.resized(lower, extent))
        }
        _ => repeated(rng, &old),
    }
}

fn small(rng: &mut Rng) -> usize {
    rng.choice([0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5, 9, 20]).unwrap()
}

/// Blocks that often touch or are evenly spaced, since those are what normalising rewrites.
fn places(rng: &mut Rng, lens: &[usize], unit: isize) -> Vec<isize> {
    let (style, gap) = (rng.usize(..4), rng.isize(0..3));
    let mut end = rng.isize(-2..6);
    let place = |&len: &usize| {
        let start = match style {
            0 => rng.isize(-20..40),
            1 => end + gap,
            _ => end + rng.isize(0..3),
        };
        end = start + len as isize * unit;
        start
    };
    lens.iter().map(place).collect()
}

fn repeated(rng: &mut Rng, (old, map): &Pair) -> Pair {
    let (count, len, extent) = (small(rng), small(rng), old.extent());
    let lens: Vec<usize> = (0..count).map(|_| small(rng)).collect();
    let same = vec![len; count];
    let steps: Vec<isize> = (0..count as isize).collect();
    let (datatype, map) = match rng.usize(..8) {
        0 => (old.duplicate(), map.clone()),
        1 => (old.contiguous(count), map.block(0, count)),
        2 => {
            let stride = len as isize + rng.isize(-3..4);
            (old.vector(count, len, stride), map.blocks(&same, &steps, stride * extent))
        }
        3 => {
            let stride = len as isize * extent + rng.isize(-4..12);
            (old.hvector(count, len, stride), map.blocks(&same, &steps, stride))
        }
        4 => {
            let at = places(rng, &lens, 1);
            (old.indexed(&lens, &at), map.blocks(&lens, &at, extent))
        }
        5 => {
            let at = places(rng, &lens, extent);
            (old.hindexed(&lens, &at), map.blocks(&lens, &at, 1))
        }
        6 => {
            let at = places(rng, &same, 1);
            (old.indexed_block(len, &at), map.blocks(&same, &at, extent))
        }
        _ => {
            let at = places(rng, &same, extent);
            (old.hindexed_block(len, &at), map.blocks(&same, &at, 1))
        }
    };
    (datatype.unwrap(), map)
}

fn structure(rng: &mut Rng, primitives: &[Primitive], depth: usize) -> Pair {
    let (mut lens, mut offsets, mut types, mut map) = (vec![], vec![], vec![], vec![]);
    let mut end = 0;
    for _ in 0..rng.usize(..6) {
        let (depth, len) = (rng.usize(..depth), small(rng).min(3));
        let (member, member_map) = match rng.usize(..20) {
            0 => nested(rng, &[Primitive::Lb, Primitive::Ub], 0),
            _ => nested(rng, primitives, depth),
        };
        let offset = end + rng.choice([0, 0, 0, 3, 8, -30]).unwrap();
        end = offset + len as isize * member.extent();
        map.extend(member_map.block(offset, len).0);
        lens.push(len);
        offsets.push(offset);
        types.push(member);
    }
    (Datatype::structure(&lens, &offsets, &types).unwrap(), Typemap(map))
}

fn array(rng: &mut Rng, (old, map): &Pair) -> Pair {
    let sizes: Vec<usize> = (0..rng.usize(1..4)).map(|_| rng.usize(1..8)).collect();
    let order = rng.choice([Order::C, Order::Fortran]).unwrap();
    if rng.bool() {
        let starts: Vec<usize> = sizes.iter().map(|&size| rng.usize(..size)).collect();
        let lens: Vec<usize> =
            sizes.iter().zip(&starts).map(|(size, start)| rng.usize(1..=size - start)).collect();
        let keep = |axis: usize, index| (starts[axis]..starts[axis] + lens[axis]).contains(&index);
        return (
            old.subarray(&sizes, &lens, &starts, order).unwrap(),
            map.select(&sizes, order, keep),
        );
    }
    let (mut axes, mut owners, mut grid, mut rank) = (vec![], vec![], 1, 0);
    for &size in &sizes {
        let (processes, extra) = (rng.usize(1..4), rng.usize(..3));
        let (distribution, processes, block) = match rng.usize(..3) {
            0 => (Distribution::Block, processes, size.div_ceil(processes) + extra),
            1 => (Distribution::Cyclic, processes, 1 + extra),
            _ => (Distribution::None, 1, size),
        };
        let coordinate = rng.usize(..processes);
        (grid, rank) = (grid * processes, rank * processes + coordinate);
        axes.push(Distributed {
            size,
            distribution,
            block: (extra > 0).then_some(block),
            processes,
        });
        owners.push(move |index: usize| index / block % processes == coordinate);
    }
    let selected = map.select(&sizes, order, |axis, index| owners[axis](index));
    (old.darray(grid, rank, &axes, order).unwrap(), selected)
}
