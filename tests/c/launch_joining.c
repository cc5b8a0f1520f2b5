/* Ways to be part of a job, or not. The argument chooses one. */

#include <unistd.h>

#include "check.h"

/* Ranks 0 and 1 work together, and the others never use MPI. With "stuck", rank 0 waits in vain. */
static int pair_of_sessions(int is_stuck) {
    int rank = atoi(getenv("PMI_RANK")), sum = 0, one = 1;
    if (rank > 1) return 0;
    MPI_Session session;
    MPI_Group world, pair;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    MPI_Group_incl(world, 2, (int[]){0, 1}, &pair);
    MPI_Comm_create_from_group(pair, "pair", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    /* Long enough for the launcher to see the others leave. */
    usleep(300000);
    if (is_stuck) MPI_Recv(&sum, 1, MPI_INT, 1 - rank, 0, comm, MPI_STATUS_IGNORE);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
    printf("%d together\n", sum);
    MPI_Comm_disconnect(&comm);
    return MPI_Session_finalize(&session);
}

static void print_hardware(void) {
    MPI_Info info;
    const char *keys[] = {"hwloc://Machine", "hwloc://PU"};
    MPI_Get_hw_resource_info(&info);
    for (int i = 0; i < LENGTH(keys); i++) {
        char value[8];
        int length = sizeof value, is_there;
        MPI_Info_get_string(info, keys[i], &length, value, &is_there);
        printf("%s\n", is_there ? value : "unknown");
    }
    MPI_Info_free(&info);
}

int main(int argc, char **argv) {
    const char *part = argc > 1 ? argv[1] : "";
    if (!strcmp(part, "sessions")) return pair_of_sessions(argc > 2);
    if (!strcmp(part, "absent") && !strcmp(getenv("PMI_RANK"), "2")) return 0;
    MPI_Init(&argc, &argv);
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    if (!strcmp(part, "child")) CHECK_EQUAL(system(argv[0]), 0);
    else if (!strcmp(part, "hardware")) print_hardware();
    else printf("rank %d of %d\n", rank, size);
    return MPI_Finalize();
}
