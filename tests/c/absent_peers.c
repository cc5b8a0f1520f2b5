/* Two ranks, of which one is stopped, has left or cannot be reached. The argument chooses the part. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

static int rank;
static volatile int sends, sends_fail, calls_to_time_out;

ssize_t send(int socket, const void *bytes, size_t length, int flags) {
    sends++;
    return sends_fail ? (errno = EIO, -1) : sendto(socket, bytes, length, flags, NULL, 0);
}

int connect(int socket, __CONST_SOCKADDR_ARG address, socklen_t length) {
    return calls_to_time_out-- > 0 ? (errno = ETIMEDOUT, -1) : syscall(SYS_connect, socket, address, length);
}

static void announce(const char *file) { CHECK(!close(creat(file, 0600))); }

static void await(const char *file) {
    while (access(file, F_OK)) usleep(1000);
}

/* A field of the status of the thread with this name, or with none of the first thread. */
static const char *status_of(int pid, const char *thread, const char *field) {
    static char text[8192];
    char path[300];
    sprintf(path, "/proc/%d/task", pid);
    DIR *tasks = opendir(path);
    const char *found = NULL;
    for (struct dirent *task; !found && (task = readdir(tasks));) {
        sprintf(path, "/proc/%d/task/%s/status", pid, task->d_name);
        int file = open(path, O_RDONLY), length = read(file, text, sizeof text - 1);
        close(file);
        text[length < 0 ? 0 : length] = 0;
        if (length > 0 && (!thread || strstr(text, thread))) found = strstr(text, field) + strlen(field) + 1;
    }
    closedir(tasks);
    /* A new thread has yet to name itself. */
    return found ? found : (usleep(1000), status_of(pid, thread, field));
}

/* Stops rank 1 with no message, and returns its process id on rank 0. */
static int stop_the_other(void) {
    char pid[32] = {0};
    if (rank == 1) {
        sprintf(pid, "%d", getpid());
        CHECK(!symlink(pid, "pid"));
        return raise(SIGSTOP);
    }
    while (readlink("pid", pid, sizeof pid - 1) < 0) usleep(1000);
    while (*status_of(atoi(pid), NULL, "State:") != 'T') usleep(1000);
    return atoi(pid);
}

static void first_send_does_not_wait(void) {
    int pid = stop_the_other();
    for (int value = 0, found; value < 100; value++) {
        if (rank == 0) MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        else MPI_Recv(&found, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE), CHECK_EQUAL(found, value);
    }
    /* They must then leave with no further call of this rank's. */
    if (rank == 0) kill(pid, SIGCONT), await("received");
    else announce("received");
}

static void operations_outlive_their_calls(void) {
    enum { LONG = 4 << 20 };
    static int exposed[2 * LONG + 1], source[LONG], result[LONG + 1];
    for (int i = 0; i <= LONG; i++) exposed[LONG + i] = i, source[i % LONG] = -(i % LONG);
    MPI_Win window;
    MPI_Request requests[3];
    MPI_Win_create(exposed, sizeof exposed, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock_all(0, window);
    MPI_Barrier(MPI_COMM_WORLD);
    int pid = stop_the_other(), is_done;
    if (rank == 0) {
        /* Requests that nobody has looked at collect in one batch. */
        int before = sends;
        MPI_Rget(result + LONG, 1, MPI_INT, 1, 2 * LONG, 1, MPI_INT, window, &requests[0]);
        CHECK_EQUAL(sends, before);
        MPI_Rget(result, LONG, MPI_INT, 1, LONG, LONG, MPI_INT, window, &requests[1]);
        MPI_Rput(source, LONG, MPI_INT, 1, 0, LONG, MPI_INT, window, &requests[2]);
        for (int i = 0; i < 3; i++) MPI_Test(&requests[i], &is_done, MPI_STATUS_IGNORE), CHECK(!is_done);
        kill(pid, SIGCONT);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        memset(source, 1, sizeof source);
        for (int i = 0; i <= LONG; i++) CHECK_EQUAL(result[i], i);
    }
    MPI_Win_unlock_all(window);
    if (rank == 0) announce("unlocked");
    await("unlocked");
    MPI_Win_free(&window);
    for (int i = 0; i < LONG && rank == 1; i++) CHECK_EQUAL(exposed[i], -i);
}

static void messages_leave_the_service_asleep(void) {
    int token = 0;
    MPI_Win window;
    MPI_Win_create(&token, sizeof token, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    while (*status_of(getpid(), "transom-service", "State:") != 'S') usleep(1000);
    long before = atol(status_of(getpid(), "transom-service", "\nvoluntary_ctxt_switches:"));
    for (int i = 0; i < 300; i++) {
        if (i % 2 == rank) usleep(200), MPI_Send(&i, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD);
        else MPI_Recv(&token, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    /* It may have been on its way to its first sleep. */
    CHECK(atol(status_of(getpid(), "transom-service", "\nvoluntary_ctxt_switches:")) <= before + 3);
    MPI_Win_free(&window);
}

static void no_descriptor_is_free(void) {
    int token = 0;
    if (rank == 0) {
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64});
        while (dup(0) >= 0) {}
        MPI_Send(&token, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    }
    MPI_Recv(&token, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void waits_fail(void) {
    int token = 0;
    MPI_Win window;
    MPI_Request request;
    MPI_Win_create(&token, sizeof token, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (rank == 1) pause();
    MPI_Irecv(&token, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
    usleep(100000);
    sends_fail = 1;
    CHECK_CLASS(MPI_Send(&token, 1, MPI_INT, 1, 0, MPI_COMM_WORLD), MPI_ERR_PROC_ABORTED);
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_PROC_ABORTED);
    CHECK_CLASS(MPI_Probe(1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE), MPI_ERR_PROC_ABORTED);
    CHECK_CLASS(MPI_Barrier(MPI_COMM_WORLD), MPI_ERR_PROC_ABORTED);
    CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window), MPI_ERR_PROC_ABORTED);
    puts("every wait has failed");
    fflush(stdout);
}

/* Rank 1 has ended its session. It then exits, or lingers and begins another. */
static int cancel(int lingers) {
    for (int round = 0; round <= lingers; round++) {
        MPI_Session session;
        MPI_Group group;
        MPI_Comm comm;
        MPI_Request request;
        MPI_Status status;
        int is_cancelled, token = 0;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, "cancel", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        MPI_Group_free(&group);
        rank = rank_in(comm);
        if (rank == 0) {
            MPI_Ssend(&token, 1, MPI_INT, 1, 0, comm);
            await(round ? "left again" : "left");
            MPI_Issend(&token, 1, MPI_INT, 1, 0, comm, &request);
            MPI_Cancel(&request);
            MPI_Wait(&request, &status);
            MPI_Test_cancelled(&status, &is_cancelled);
            CHECK(is_cancelled);
            announce(round ? "cancelled again" : "cancelled");
        } else MPI_Recv(&token, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
        MPI_Comm_free(&comm);
        MPI_Session_finalize(&session);
        if (rank == 1) announce(round ? "left again" : "left");
        if (lingers) await(round ? "cancelled again" : "cancelled");
    }
    return 0;
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "cancel")) return cancel(atoi(argv[2]));
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD);
    if (!strcmp(argv[1], "first") && argc > 2) calls_to_time_out = atoi(argv[2]);
    if (!strcmp(argv[1], "first")) first_send_does_not_wait();
    if (!strcmp(argv[1], "outlive")) operations_outlive_their_calls();
    if (!strcmp(argv[1], "asleep")) messages_leave_the_service_asleep();
    if (!strcmp(argv[1], "descriptors")) no_descriptor_is_free();
    if (!strcmp(argv[1], "waits")) waits_fail();
    return MPI_Finalize();
}
