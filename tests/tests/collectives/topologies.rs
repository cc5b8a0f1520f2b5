//! Grids and graphs, and the collectives among neighbours.

use fastrand::Rng;
use transom_comm::topology::{Edge, Neighbor};
use transom_comm::{Blocks, Cartesian, Communicator, ErrorClass};

use crate::on_ranks;
use crate::trial::{UNTOUCHED, Words};

/// Sends `100 * rank + block` from each block, and returns what arrives.
fn exchange(comm: &Communicator) -> Vec<u64> {
    let around = comm.neighborhood().unwrap();
    let label = |block| (100 * comm.rank() + block) as u64;
    let sent = Words::new(&Vec::from_iter((0..around.destinations.len()).map(label)), 2);
    let [received, gathered] = [1, 2].map(|stride| Words::blank(around.sources.len(), stride));
    let blocks = |words: &Words| Blocks::Even(words.buffer());
    comm.neighbor_all_to_all(blocks(&sent), blocks(&received)).unwrap().run().unwrap();

    let own = Words::new(&[comm.rank() as u64], 1);
    comm.neighbor_all_gather(own.buffer(), blocks(&gathered)).unwrap().start().wait().unwrap();
    let sources = around.sources.iter().map(|source| source.map_or(UNTOUCHED, |rank| rank as u64));
    assert_eq!(gathered.values(), Vec::from_iter(sources));
    received.values()
}

#[test]
fn coordinates_are_row_major_and_wrap_where_periodic() {
    let grid = Cartesian::new(&[2, 3, 4], &[false, true, false]).unwrap();
    assert_eq!(grid.coordinates(17).unwrap(), [1, 1, 1]);
    assert_eq!(grid.rank_at(&[1, -5, 1]).unwrap(), Some(17));
    assert_eq!(grid.rank_at(&[1, 1, 4]).unwrap(), None);
    assert_eq!(grid.shift(17, 1, 2).unwrap(), (Some(21), Some(13)));
    assert_eq!(grid.shift(17, 2, -2).unwrap(), (Some(19), None));
    assert_eq!(grid.shift(17, 0, isize::MIN).unwrap(), (None, None));
    assert_eq!(grid.shift(17, 3, 1).unwrap_err().class(), ErrorClass::Dims);
    assert_eq!(grid.coordinates(24).unwrap_err().class(), ErrorClass::Rank);
}

#[test]
fn a_block_sent_down_an_axis_arrives_from_above() {
    on_ranks(&[7], |world| {
        for (dims, periodic) in [([3, 2, 1], true), ([1, 2, 2], true), ([2, 1, 3], false)] {
            let made = world.cartesian(&dims, &[periodic; 3]).unwrap();
            assert_eq!(made.is_some(), world.rank() < dims.iter().product());
            let Some(comm) = made else { continue };
            let sources = comm.neighborhood().unwrap().sources.into_iter().enumerate();
            let expected = sources.map(|(block, source)| {
                source.map_or(UNTOUCHED, |rank| (100 * rank + (block ^ 1)) as u64)
            });
            assert_eq!(exchange(&comm.duplicate().unwrap()), Vec::from_iter(expected));
        }
    });
}

#[test]
fn subgrids_keep_the_chosen_axes() {
    on_ranks(&[6], |world| {
        let grid = world.cartesian(&[2, 3], &[false, true]).unwrap().unwrap();
        let (me, first) = (world.rank(), world.rank() / 3 * 3);
        let members = |keep: &[bool]| grid.subgrid(keep).unwrap().all_gather_value(me).unwrap();
        assert_eq!(members(&[false, true]), [first, first + 1, first + 2]);
        assert_eq!(members(&[true, false]), [me % 3, me % 3 + 3]);
        assert_eq!(members(&[false, false]), [me]);
        let row = grid.subgrid(&[false, true]).unwrap();
        assert_eq!(row.as_cartesian().unwrap(), &Cartesian::new(&[3], &[true]).unwrap());

        let dims = if me == 4 { [7] } else { [6] };
        assert_eq!(world.cartesian(&dims, &[true]).unwrap_err().class(), ErrorClass::Arg);
    });
}

#[test]
fn a_graph_exchanges_along_its_edges() {
    on_ranks(&[5], |world| {
        let made = world.graph(vec![vec![1, 3], vec![0], vec![3], vec![0, 2]]).unwrap();
        let expected: [&[u64]; 4] = [&[100, 300], &[0], &[301], &[1, 200]];
        assert_eq!(made.as_ref().map(exchange).as_deref(), expected.get(world.rank()).copied());
        assert_eq!(world.graph(vec![vec![1]]).unwrap_err().class(), ErrorClass::Topology);
    });
}

#[test]
fn edges_given_anywhere_reach_both_their_ends() {
    on_ranks(&[5], |world| {
        let me = world.rank();
        for seed in 0..30 {
            let mut rng = Rng::with_seed(seed);
            let count = rng.u32(..5);
            let mut edge =
                |weight| Edge { source: rng.usize(..5), destination: rng.usize(..5), weight };
            let edges = Vec::from_iter((0..5 * count).map(&mut edge));
            let given = &edges[me * count as usize..][..count as usize];
            let comm = world.distributed_graph(given, true).unwrap();

            let incoming = || edges.iter().filter(|edge| edge.destination == me);
            let outgoing = |rank| edges.iter().filter(move |edge| edge.source == rank);
            let sources = Vec::from_iter(
                incoming().map(|edge| Neighbor { rank: edge.source, weight: edge.weight }),
            );
            let destinations =
                outgoing(me).map(|edge| Neighbor { rank: edge.destination, weight: edge.weight });
            let adjacent = world.adjacent_graph(sources, destinations.collect(), true).unwrap();
            assert_eq!(comm.topology(), adjacent.topology());

            let block =
                |edge: &Edge| outgoing(edge.source).position(|other| other == edge).unwrap();
            assert_eq!(
                exchange(&comm),
                Vec::from_iter(incoming().map(|edge| (100 * edge.source + block(edge)) as u64))
            );
        }
        let stray = [Edge { source: 0, destination: me + 1, weight: 0 }];
        assert_eq!(world.distributed_graph(&stray, false).unwrap_err().class(), ErrorClass::Rank);
    });
}
