/* usage: world | session | full
 * Finalizes while a save is under way in the background. With `full`, that save fails. */
#include <sys/resource.h>
#include <transom.h>

#include "check.h"

int main(int argc, char **argv) {
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Session session = MPI_SESSION_NULL;
    transom_checkpoints saved;
    if (strcmp(argv[1], "session") == 0) {
        MPI_Group group;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    } else {
        MPI_Init(&argc, &argv);
    }
    int64_t own = 1 << 21, all = own * size_of(comm), start = own * rank_in(comm);
    transom_checkpoints_open(comm, argv[1], 2, &saved);
    transom_checkpoints_add(saved, "zeros", calloc(own, 8), MPI_DOUBLE, 1, &all, &own, &start, NULL, MPI_ORDER_C);
    if (strcmp(argv[1], "full") == 0) setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20});
    transom_checkpoints_save_in_background(saved, 7);
    return session == MPI_SESSION_NULL ? MPI_Finalize() : MPI_Session_finalize(&session);
}
