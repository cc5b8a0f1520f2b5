/* Groups, constructors and topologies, on 4 ranks. */
#include "check.h"

static const MPI_Comm world = MPI_COMM_WORLD;
static MPI_Group everybody;
static int rank;

static int is_on_two_hosts;

/* The world ranks of the members, each plus one, as the digits of a number. Frees the group. */
static int digits_of(MPI_Group *group) {
    int size, number = 0, ranks[] = {0, 1, 2, 3}, translated[4];
    MPI_Group_size(*group, &size);
    MPI_Group_translate_ranks(*group, size, ranks, everybody, translated);
    for (int i = 0; i < size; i++) number = 10 * number + translated[i] + 1;
    MPI_Group_free(group);
    CHECK(*group == MPI_GROUP_NULL);
    return number;
}

/* The same for a communicator, which it frees. */
static int members_of(MPI_Comm *comm) {
    MPI_Group group;
    if (*comm == MPI_COMM_NULL) return 0;
    CHECK_EQUAL(MPI_Barrier(*comm), MPI_SUCCESS);
    MPI_Comm_group(*comm, &group);
    MPI_Comm_free(comm);
    return digits_of(&group);
}

static void groups(void) {
    MPI_Group odd, low, made;
    int result, ranks[3];
    MPI_Group_range_incl(everybody, 1, (int[][3]){{3, 0, -2}}, &odd);
    MPI_Group_excl(everybody, 2, (int[]){2, 3}, &low);
    MPI_Group_union(odd, low, &made);
    CHECK_EQUAL(digits_of(&made), 421);
    MPI_Group_intersection(odd, low, &made);
    CHECK_EQUAL(digits_of(&made), 2);
    MPI_Group_difference(low, everybody, &made);
    CHECK(made == MPI_GROUP_EMPTY);
    CHECK_EQUAL(digits_of(&made), 0);
    MPI_Group_range_excl(everybody, 1, (int[][3]){{0, 2, 2}}, &made);
    MPI_Group_compare(made, odd, &result);
    CHECK_EQUAL(result, MPI_SIMILAR);
    MPI_Group_translate_ranks(everybody, 3, (int[]){MPI_PROC_NULL, 0, 1}, odd, ranks);
    CHECK(ranks[0] == MPI_PROC_NULL && ranks[1] == MPI_UNDEFINED && ranks[2] == 1);
    CHECK_CLASS(MPI_Group_incl(everybody, 2, (int[]){1, 1}, &made), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Group_range_incl(everybody, 1, (int[][3]){{0, 1, 0}}, &made), MPI_ERR_ARG);
}

static void constructors(void) {
    MPI_Group near, far;
    MPI_Comm made, inter;
    MPI_Request request;
    int result, mine = rank % 2 ? 42 : 31;
    MPI_Group_incl(everybody, 2, (int[]){2 + rank % 2, rank % 2}, &near);
    MPI_Group_difference(everybody, near, &far);

    MPI_Comm_idup(world, &made, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_compare(world, made, &result);
    CHECK_EQUAL(result, MPI_CONGRUENT);
    CHECK_CLASS(MPI_Comm_split(made, -5, 0, &inter), MPI_ERR_ARG);
    CHECK_EQUAL(members_of(&made), 1234);
    MPI_Comm_split_type(world, rank ? MPI_COMM_TYPE_SHARED : MPI_UNDEFINED, -rank, MPI_INFO_NULL, &made);
    CHECK_EQUAL(members_of(&made), rank == 0 ? 0 : !is_on_two_hosts ? 432 : rank == 1 ? 2 : 43);
    MPI_Comm_create(world, near, &made);
    CHECK_EQUAL(members_of(&made), mine);
    MPI_Comm_create_group(world, near, 9, &made);
    CHECK_EQUAL(members_of(&made), mine);
    MPI_Comm_create_from_group(near, "halves", MPI_INFO_NULL, MPI_ERRORS_RETURN, &made);
    CHECK_EQUAL(members_of(&made), mine);

    MPI_Intercomm_create_from_groups(near, 1, rank < 2 ? far : MPI_GROUP_NULL, 0, "both", MPI_INFO_NULL,
                                     MPI_ERRORS_RETURN, &inter);
    CHECK_CLASS(MPI_Cart_create(inter, 0, NULL, NULL, 0, &made), MPI_ERR_COMM);
    MPI_Intercomm_merge(inter, rank % 2 == 0, &made);
    CHECK_EQUAL(members_of(&made), 4231);
}

static void grids(void) {
    MPI_Comm grid, row;
    int dims[2] = {0, 0}, periods[2] = {0, 1}, place[2], from, to;
    MPI_Dims_create(4, 2, dims);
    MPI_Cart_create(world, 2, dims, periods, 1, &grid);
    MPI_Cart_get(grid, 2, dims, periods, place);
    CHECK(dims[0] == 2 && !periods[0] && periods[1] && place[0] == rank / 2 && place[1] == rank % 2);
    MPI_Cart_shift(grid, 0, 1, &from, &to);
    CHECK(rank < 2 ? from == MPI_PROC_NULL && to == rank + 2 : from == rank - 2 && to == MPI_PROC_NULL);
    MPI_Cart_rank(grid, (int[]){1, -1}, &to);
    CHECK_EQUAL(to, 3);
    CHECK_CLASS(MPI_Cart_rank(grid, (int[]){2, 0}, &to), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Cart_coords(grid, 0, 1, place), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Cart_coords(world, 0, 2, place), MPI_ERR_TOPOLOGY);
    CHECK_CLASS(MPI_Dims_create(4, 2, (int[]){3, 0}), MPI_ERR_DIMS);
    MPI_Cart_sub(grid, (int[]){0, 1}, &row);
    CHECK_EQUAL(members_of(&row), rank < 2 ? 12 : 34);
}

static void graphs(void) {
    MPI_Comm graph;
    int ends[3], edges[4], kind, in, out, weighted, weights[2], next = (rank + 1) % 4;
    MPI_Graph_create(world, 3, (int[]){2, 3, 4}, (int[]){1, 2, 0, 0}, 0, &graph);
    if (rank < 3) {
        MPI_Graph_get(graph, 3, 4, ends, edges);
        CHECK(ends[1] == 3 && edges[1] == 2);
    }
    CHECK_EQUAL(members_of(&graph), rank < 3 ? 123 : 0);
    CHECK_CLASS(MPI_Graph_create(world, 2, (int[]){2, 1}, (int[]){1, 0}, 0, &graph), MPI_ERR_ARG);

    MPI_Dist_graph_create(world, 1, &rank, (int[]){1}, &next, (int[]){10 + rank}, MPI_INFO_NULL, 0, &graph);
    MPI_Topo_test(graph, &kind);
    MPI_Dist_graph_neighbors_count(graph, &in, &out, &weighted);
    CHECK(kind == MPI_DIST_GRAPH && in == 1 && out == 1 && weighted);
    MPI_Dist_graph_neighbors(graph, 1, &in, &weights[0], 1, &out, &weights[1]);
    CHECK(in == (rank + 3) % 4 && weights[0] == 10 + in && out == next && weights[1] == 10 + rank);

    MPI_Dist_graph_create_adjacent(world, 1, &in, MPI_UNWEIGHTED, 1, &out, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
    MPI_Neighbor_alltoall(&rank, 1, MPI_INT, &out, 1, MPI_INT, graph);
    CHECK_EQUAL(out, in);
    MPI_Dist_graph_neighbors_count(graph, &in, &out, &weighted);
    CHECK(!weighted);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    rank = rank_in(world);
    is_on_two_hosts = argc > 1;
    MPI_Comm_group(world, &everybody);
    groups();
    constructors();
    grids();
    graphs();
    return MPI_Finalize();
}
