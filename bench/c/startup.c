/* Starting and ending a job. The program is its own empty program and its own empty job. */
// ranks: 0
#include "bench.h"

#include <spawn.h>
#include <sys/wait.h>

static char *self;

/* Paths reach the script as arguments, so the shell never reads them as code. */
static double microseconds_of(char *script) {
    char *words[] = {"sh", "-c", script, self, NULL};
    double nanoseconds;
    TIME(nanoseconds, 10, {
        pid_t child;
        int status;
        if (posix_spawnp(&child, "sh", NULL, NULL, words, environ) || waitpid(child, &status, 0) < 0 || status) exit(1);
    });
    return nanoseconds / 1e3;
}

static double four_empty_programs(void) { return microseconds_of("for i in 1 2 3 4; do /bin/true & done; wait"); }

static double job(void) { return microseconds_of("exec ${MPIEXEC:-mpiexec} -n 4 \"$0\" empty"); }

int main(int argc, char **argv) {
    self = argv[0];
    MPI_Init(&argc, &argv);
    if (argc == 1) COMPARE("mpiexec -n 4 of init and finalize", "us", job, four_empty_programs, "<= 2.5");
    return MPI_Finalize();
}
