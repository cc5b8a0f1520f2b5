//! Where every rank keeps its part of an array, and which cells two ranks have in common.
//!
//! Halos, redistribution, gather and scatter are all one question: which indices of my block, or
//! of the halo around it, does that rank own? It is answered along each axis by itself.

use transom_comm::{Communicator, Rank, Result};
use transom_datatype::{Datatype, Order};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::decomposition::slowest_first;
use crate::{Block, Span};

/// One rank's block along one axis.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Extent {
    pub span: Span,
    /// The ghost cells before and after it.
    pub halo: [usize; 2],
    /// In bytes.
    pub stride: isize,
}

impl Extent {
    pub fn all_of(block: &Block, halos: &[[usize; 2]]) -> Vec<Extent> {
        let axes = block.spans.iter().zip(&block.strides).zip(halos);
        axes.map(|((&span, &stride), &halo)| Extent { span, halo, stride }).collect()
    }
}

/// The extents of all ranks' blocks.
pub(crate) struct Layout {
    extents: Vec<Extent>,
    axes: usize,
}

impl Layout {
    /// All ranks have the same number of axes. Collective.
    pub fn gather(communicator: &Communicator, own: &[Extent]) -> Result<Layout> {
        let bytes = communicator.all_gather_bytes(own.as_bytes())?.concat();
        let extents = bytes.chunks(size_of::<Extent>()).flat_map(Extent::read_from_bytes).collect();
        Ok(Layout { extents, axes: own.len() })
    }

    pub fn of(&self, rank: Rank) -> &[Extent] {
        &self.extents[rank * self.axes..][..self.axes]
    }
}

/// How halos reach around an array.
pub(crate) struct Topology {
    /// The length of each axis whose ends are joined.
    pub periods: Vec<Option<usize>>,
    pub corners: bool,
}

/// The two ends of a transfer.
#[derive(Clone, Copy)]
pub(crate) enum End {
    From,
    To,
}

/// Indices that follow each other at both ends. They count from a block's first own cell.
#[derive(Clone, Copy)]
struct Run {
    starts: [isize; 2],
    len: usize,
}

/// Cells that one rank has for another: the product of some runs along each axis.
#[derive(Clone, Default)]
pub(crate) struct Face(Vec<Vec<Run>>);

impl Face {
    /// What the block `from` has of the block `to` or, given a topology, of its halos.
    pub fn all(from: &[Extent], to: &[Extent], halos: Option<&Topology>) -> Vec<Face> {
        // Each face so far, and the number of axes along which it lies outside the block.
        let mut faces = vec![(Face::default(), 0)];
        for (axis, (from, to)) in from.iter().zip(to).enumerate() {
            let mut choices = vec![(common(from.span, to.span), 0)];
            if let Some(topology) = halos.filter(|_| to.span.len > 0) {
                let runs = in_halo(from.span, to, topology.periods[axis]);
                choices.extend(runs.map(|run| (vec![run], 1)));
            }
            choices.retain(|(runs, _)| !runs.is_empty());
            let extend = |(face, outside): &(Face, usize), (runs, step): &(Vec<Run>, usize)| {
                (Face([&face.0[..], std::slice::from_ref(runs)].concat()), outside + step)
            };
            faces =
                faces.iter().flat_map(|face| choices.iter().map(|it| extend(face, it))).collect();
            faces.retain(|&(_, outside)| outside < 2 || halos.is_some_and(|it| it.corners));
            if faces.is_empty() {
                break;
            }
        }
        faces.retain(|&(_, outside)| outside > 0 || halos.is_none());
        faces.into_iter().map(|(face, _)| face).collect()
    }

    /// Its cells at one end, walked in `order`: their offset from the first own cell, and their type.
    pub fn cells(
        &self,
        end: End,
        block: &[Extent],
        element: Datatype,
        order: Order,
    ) -> Result<(isize, Datatype)> {
        let (mut offset, mut datatype) = (0_isize, element);
        for axis in slowest_first(block.len(), order).rev() {
            let stride = block[axis].stride;
            let start = |run: &Run| run.starts[end as usize].wrapping_mul(stride);
            datatype = match &self.0[axis][..] {
                [only] => {
                    offset = offset.wrapping_add(start(only));
                    datatype.hvector(only.len, 1, stride)?
                }
                runs => {
                    let (lens, starts): (Vec<_>, Vec<_>) =
                        runs.iter().map(|run| (run.len, start(run))).unzip();
                    datatype.resized(0, stride)?.hindexed(&lens, &starts)?
                }
            };
        }
        Ok((offset, datatype))
    }
}

/// The indices that both spans have.
fn common(from: Span, to: Span) -> Vec<Run> {
    let left_in_block =
        |span: Span, local: usize| (span.block - local % span.block).min(span.len - local);
    let (mut runs, mut here, mut there) = (Vec::<Run>::new(), 0, 0);
    while here < from.len && there < to.len {
        let (have, want) = (from.global(here), to.global(there));
        let (had, wanted) = (left_in_block(from, here), left_in_block(to, there));
        if have < want {
            here += had.min(want - have);
        } else if want < have {
            there += wanted.min(have - want);
        } else {
            let (starts, len) = ([here as isize, there as isize], had.min(wanted));
            match runs.last_mut() {
                Some(last) if last.starts.map(|start| start + last.len as isize) == starts => {
                    last.len += len
                }
                _ => runs.push(Run { starts, len }),
            }
            (here, there) = (here + len, there + len);
        }
    }
    runs
}

/// What `from`, and its images along a periodic axis, have of the two halos of `to`.
fn in_halo(from: Span, to: &Extent, period: Option<usize>) -> impl Iterator<Item = Run> {
    let (first, end) = (to.span.start as isize, (to.span.start + to.span.len) as isize);
    let halos = [first - to.halo[0] as isize..first, end..end + to.halo[1] as isize];
    halos.into_iter().filter(move |halo| !halo.is_empty() && from.len > 0).flat_map(move |halo| {
        let period = period.unwrap_or(0) as isize;
        let turn = |index: isize| index.checked_div_euclid(period).unwrap_or(0);
        (turn(halo.start)..=turn(halo.end - 1)).filter_map(move |turn| {
            let image = from.start as isize + turn * period;
            let (start, end) = (halo.start.max(image), halo.end.min(image + from.len as isize));
            (start < end).then(|| Run {
                starts: [start - image, start - first],
                len: (end - start) as usize,
            })
        })
    })
}
