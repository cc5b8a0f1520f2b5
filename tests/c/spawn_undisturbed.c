/* A spawned job leaves its parent's signals, children and limits alone. */

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static volatile sig_atomic_t ticks;

static void tick(int number) { ticks++; }

static void reap(int number) {
    int saved = errno;
    while (waitpid(-1, NULL, WNOHANG) > 0) {}
    errno = saved;
}

static void spawn_and_meanwhile(char *program, void (*work)(void)) {
    MPI_Comm children;
    MPI_Comm_spawn(program, MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
    work();
    MPI_Barrier(children);
    MPI_Comm_disconnect(&children);
}

static void find_no_child(void) { CHECK(wait(NULL) == -1 && errno == ECHILD); }

/* While this thread blocks the signal, any other that would take it does. */
static void take_every_signal(void) {
    sigset_t alarm;
    sigemptyset(&alarm), sigaddset(&alarm, SIGALRM);
    for (int sent = 1; sent <= 3; sent++) {
        pthread_sigmask(SIG_BLOCK, &alarm, NULL);
        kill(getpid(), SIGALRM);
        usleep(30000);
        pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
        CHECK_EQUAL(ticks, sent);
    }
}

int main(int argc, char **argv) {
    MPI_Comm parent;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        CHECK(!getenv("LD_PRELOAD"));
        MPI_Barrier(parent);
        MPI_Comm_disconnect(&parent);
        puts("a child is done");
        return MPI_Finalize();
    }
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = 100;
    setrlimit(RLIMIT_NOFILE, &files);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL);
    spawn_and_meanwhile(argv[0], take_every_signal);
    spawn_and_meanwhile(argv[0], find_no_child);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = reap}, NULL);
    spawn_and_meanwhile(argv[0], find_no_child);
    signal(SIGCHLD, SIG_IGN);
    spawn_and_meanwhile(argv[0], find_no_child);
    CHECK(signal(SIGCHLD, SIG_DFL) == SIG_IGN);
    getrlimit(RLIMIT_NOFILE, &files);
    CHECK_EQUAL(files.rlim_cur, 100);
    return MPI_Finalize();
}
