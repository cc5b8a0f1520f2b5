//! Virtual topologies (section 8.5). `reorder` is a permission that is never used.

use transom_comm::topology::{Edge, Graph, Neighbor};
use transom_comm::{Cartesian, Rank, Topology, balance_dims};

use crate::prelude::*;

pub fn mpi_topo_test(comm: Ref<Comm>, kind: OutInt) -> Result<()> {
    kind.set(match comm.topology() {
        None => mpi::UNDEFINED,
        Some(Topology::Cartesian(_)) => mpi::CART,
        Some(Topology::Graph(_)) => mpi::GRAPH,
        Some(Topology::Distributed(_)) => mpi::DIST_GRAPH,
    })
}

fn axes(ndims: i32) -> Result<usize> {
    usize::try_from(ndims).or_else(|_| bail!(Dims, "`ndims` is {ndims}, and must not be negative"))
}

fn flags(flags: Integers, count: usize) -> Result<Vec<bool>> {
    Ok(flags.places(count)?.map(|flag| flag.get() != 0).collect())
}

fn rank_of(rank: i32) -> Result<Rank> {
    Rank::try_from(rank).or_else(|_| bail!(Rank, "rank {rank} is not in the topology"))
}

fn grid(ndims: i32, dims: Integers, periods: Integers) -> Result<Cartesian> {
    let axes = axes(ndims)?;
    Ok(Cartesian::new(&dims.read_unsigned(axes, ErrorClass::Dims)?, &flags(periods, axes)?)?)
}

pub fn mpi_dims_create(nodes: usize, ndims: i32, dims: Integers) -> Result<()> {
    let mut sides = dims.read_unsigned(axes(ndims)?, ErrorClass::Dims)?;
    balance_dims(nodes, &mut sides)?;
    dims.write(sides.len(), sides)
}

pub fn mpi_cart_create(
    comm: Ref<Comm>,
    ndims: i32,
    dims: Integers,
    periods: Integers,
    _reorder: bool,
    made: Out<Comm>,
) -> Result<()> {
    made.set_null();
    let grid = grid(ndims, dims, periods)?;
    made.set_child(comm, comm.cartesian(grid.dims(), grid.periods())?)
}

pub fn mpi_cart_map(
    comm: Ref<Comm>,
    ndims: i32,
    dims: Integers,
    periods: Integers,
    rank: OutInt,
) -> Result<()> {
    rank.set_or_undefined(comm.place_among(grid(ndims, dims, periods)?.size())?)
}

pub fn mpi_cartdim_get(comm: Ref<Comm>, ndims: OutInt) -> Result<()> {
    ndims.set(comm.as_cartesian()?.dims().len())
}

pub fn mpi_cart_get(
    comm: Ref<Comm>,
    room: usize,
    dims: Integers,
    periods: Integers,
    coordinates: Integers,
) -> Result<()> {
    let grid = comm.as_cartesian()?;
    dims.write(room, grid.dims().iter().copied())?;
    periods.write(room, grid.periods().iter().copied())?;
    coordinates.write(room, grid.coordinates(comm.rank())?)
}

pub fn mpi_cart_coords(
    comm: Ref<Comm>,
    rank: i32,
    room: usize,
    coordinates: Integers,
) -> Result<()> {
    coordinates.write(room, comm.as_cartesian()?.coordinates(rank_of(rank)?)?)
}

pub fn mpi_cart_rank(comm: Ref<Comm>, coordinates: Integers, rank: OutInt) -> Result<()> {
    let grid = comm.as_cartesian()?;
    let coordinates: Vec<_> =
        coordinates.places(grid.dims().len())?.map(|place| place.get() as isize).collect();
    match grid.rank_at(&coordinates)? {
        Some(found) => rank.set(found),
        None => bail!(
            Arg,
            "{coordinates:?} lies outside the grid of {:?}, on an axis that is not periodic",
            grid.dims()
        ),
    }
}

pub fn mpi_cart_shift(
    comm: Ref<Comm>,
    axis: usize,
    step: isize,
    source: OutInt,
    destination: OutInt,
) -> Result<()> {
    let (from, to) = comm.as_cartesian()?.shift(comm.rank(), axis, step)?;
    let or_null = |rank: Option<Rank>| rank.map_or(mpi::PROC_NULL.wide(), |rank| rank as i64);
    source.set(or_null(from))?;
    destination.set(or_null(to))
}

pub fn mpi_cart_sub(comm: Ref<Comm>, keep: Integers, made: Out<Comm>) -> Result<()> {
    let keep = flags(keep, comm.as_cartesian()?.dims().len())?;
    made.set_child(comm, Some(comm.subgrid(&keep)?))
}

/// Each node's neighbours, given where its list ends in `edges`.
fn adjacency(comm: &Comm, nodes: usize, ends: Integers, edges: Integers) -> Result<Vec<Vec<Rank>>> {
    comm.place_among(nodes)?;
    let ends = ends.read_unsigned(nodes, ErrorClass::Arg)?;
    if let Some(node) = ends.windows(2).position(|pair| pair[0] > pair[1]) {
        bail!(Arg, "`index` falls from {} to {} after node {node}", ends[node], ends[node + 1]);
    }
    let edges = edges.read_unsigned(ends.last().copied().unwrap_or(0), ErrorClass::Topology)?;
    let starts = [0].into_iter().chain(ends.iter().copied());
    Ok(starts.zip(&ends).map(|(start, &end)| edges[start..end].to_vec()).collect())
}

pub fn mpi_graph_create(
    comm: Ref<Comm>,
    nodes: usize,
    ends: Integers,
    edges: Integers,
    _reorder: bool,
    made: Out<Comm>,
) -> Result<()> {
    made.set_null();
    made.set_child(comm, comm.graph(adjacency(&comm, nodes, ends, edges)?)?)
}

pub fn mpi_graph_map(
    comm: Ref<Comm>,
    nodes: usize,
    ends: Integers,
    edges: Integers,
    rank: OutInt,
) -> Result<()> {
    Graph::new(adjacency(&comm, nodes, ends, edges)?)?;
    rank.set_or_undefined(comm.place_among(nodes)?)
}

pub fn mpi_graphdims_get(comm: Ref<Comm>, nodes: OutInt, edges: OutInt) -> Result<()> {
    let lists = comm.as_graph()?.nodes();
    nodes.set(lists.len())?;
    edges.set(lists.iter().map(Vec::len).sum::<usize>())
}

pub fn mpi_graph_get(
    comm: Ref<Comm>,
    node_room: usize,
    edge_room: usize,
    ends: Integers,
    edges: Integers,
) -> Result<()> {
    let lists = comm.as_graph()?.nodes();
    let totals = lists.iter().scan(0, |total, list| {
        *total += list.len();
        Some(*total)
    });
    ends.write(node_room, totals.take(node_room))?;
    edges.write(edge_room, lists.iter().flatten().copied().take(edge_room))
}

pub fn mpi_graph_neighbors_count(comm: Ref<Comm>, rank: i32, count: OutInt) -> Result<()> {
    count.set(comm.as_graph()?.neighbors(rank_of(rank)?)?.len())
}

pub fn mpi_graph_neighbors(
    comm: Ref<Comm>,
    rank: i32,
    room: usize,
    neighbors: Integers,
) -> Result<()> {
    neighbors.write(room, comm.as_graph()?.neighbors(rank_of(rank)?)?.iter().copied().take(room))
}

fn is_weighted(weights: Integers) -> bool {
    weights.address() != mpi::UNWEIGHTED.size()
}

/// Refuses `MPI_WEIGHTS_EMPTY` where `count` weights are needed.
fn check_weights(weights: Integers, count: usize) -> Result<()> {
    if count > 0 && weights.address() == mpi::WEIGHTS_EMPTY.size() {
        bail!(Arg, "MPI_WEIGHTS_EMPTY stands for the weights of {count} edges");
    }
    Ok(())
}

fn read_neighbors(count: usize, ranks: Integers, weights: Integers) -> Result<Vec<Neighbor>> {
    check_weights(weights, count)?;
    let ranks = ranks.read_unsigned(count, ErrorClass::Rank)?;
    let weights = if is_weighted(weights) {
        weights.read_unsigned(count, ErrorClass::Arg)?
    } else {
        vec![1; count]
    };
    Ok(ranks
        .into_iter()
        .zip(weights)
        .map(|(rank, weight)| Neighbor { rank, weight: weight as u32 })
        .collect())
}

pub fn mpi_dist_graph_create_adjacent(
    comm: Ref<Comm>,
    in_degree: usize,
    sources: Integers,
    source_weights: Integers,
    out_degree: usize,
    destinations: Integers,
    destination_weights: Integers,
    _hints: Info,
    _reorder: bool,
    made: Out<Comm>,
) -> Result<()> {
    made.set_null();
    let sources = read_neighbors(in_degree, sources, source_weights)?;
    let destinations = read_neighbors(out_degree, destinations, destination_weights)?;
    let has_weights = is_weighted(source_weights) || is_weighted(destination_weights);
    made.set_child(comm, Some(comm.adjacent_graph(sources, destinations, has_weights)?))
}

pub fn mpi_dist_graph_create(
    comm: Ref<Comm>,
    count: usize,
    sources: Integers,
    degrees: Integers,
    destinations: Integers,
    weights: Integers,
    _hints: Info,
    _reorder: bool,
    made: Out<Comm>,
) -> Result<()> {
    made.set_null();
    let degrees = degrees.read_unsigned(count, ErrorClass::Arg)?;
    let destinations = read_neighbors(degrees.iter().sum(), destinations, weights)?;
    let sources = sources.read_unsigned(count, ErrorClass::Rank)?.into_iter().zip(degrees);
    let sources = sources.flat_map(|(source, degree)| std::iter::repeat_n(source, degree));
    let edge = |(source, Neighbor { rank, weight })| Edge { source, destination: rank, weight };
    let edges: Vec<Edge> = sources.zip(destinations).map(edge).collect();
    made.set_child(comm, Some(comm.distributed_graph(&edges, is_weighted(weights))?))
}

pub fn mpi_dist_graph_neighbors_count(
    comm: Ref<Comm>,
    in_degree: OutInt,
    out_degree: OutInt,
    weighted: OutInt,
) -> Result<()> {
    let graph = comm.as_distributed_graph()?;
    in_degree.set(graph.sources().len())?;
    out_degree.set(graph.destinations().len())?;
    weighted.set(graph.is_weighted())
}

pub fn mpi_dist_graph_neighbors(
    comm: Ref<Comm>,
    source_room: usize,
    sources: Integers,
    source_weights: Integers,
    destination_room: usize,
    destinations: Integers,
    destination_weights: Integers,
) -> Result<()> {
    let graph = comm.as_distributed_graph()?;
    let write = |neighbors: &[Neighbor], room: usize, ranks: Integers, weights: Integers| {
        let neighbors = &neighbors[..room.min(neighbors.len())];
        ranks.write(room, neighbors.iter().map(|neighbor| neighbor.rank))?;
        if graph.is_weighted() && is_weighted(weights) {
            check_weights(weights, neighbors.len())?;
            weights.write(room, neighbors.iter().map(|neighbor| neighbor.weight))?;
        }
        Ok::<(), Failure>(())
    };
    write(graph.sources(), source_room, sources, source_weights)?;
    write(graph.destinations(), destination_room, destinations, destination_weights)
}
