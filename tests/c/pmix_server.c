/* Runs tasks under the real PMIx server library, as `srun --mpi=pmix` does.
 * usage: program TASKS MAPPING PROGRAM [ARGUMENT]...      An empty MAPPING is left out. */

#include <pmix_server.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

extern char **environ;
static pid_t tasks[16];
static int size;
static atomic_int finalized;

static pmix_status_t on_finalize(const pmix_proc_t *task, void *object, pmix_op_cbfunc_t done, void *data) {
    finalized++;
    return PMIX_OPERATION_SUCCEEDED;
}

static pmix_status_t on_abort(const pmix_proc_t *task, void *object, int status, const char message[],
                              pmix_proc_t victims[], size_t count, pmix_op_cbfunc_t done, void *data) {
    fprintf(stderr, "aborted with %d\n", status);
    for (int rank = 0; rank < size; rank++) kill(tasks[rank], SIGKILL);
    return PMIX_OPERATION_SUCCEEDED;
}

static pmix_status_t on_fence(const pmix_proc_t members[], size_t count, const pmix_info_t directives[], size_t length,
                              char *bytes, size_t byte_count, pmix_modex_cbfunc_t done, void *data) {
    for (size_t i = 0; i < length; i++) CHECK(strcmp(directives[i].key, PMIX_COLLECT_DATA));
    done(PMIX_SUCCESS, NULL, 0, data, NULL, NULL);
    return PMIX_SUCCESS;
}

static int is_done(pmix_status_t status) { return status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED; }

int main(int argc, char **argv) {
    pmix_server_module_t module = {.client_finalized = on_finalize, .abort = on_abort, .fence_nb = on_fence};
    pmix_info_t facts[5] = {0}, folder = {0};
    pmix_proc_t task = {"step"};
    char name[256], ranks[64] = "0", *hosts, *places;
    uint32_t count = size = atoi(argv[1]);
    alarm(100);
    PMIx_Info_load(&folder, PMIX_SERVER_TMPDIR, getcwd(name, sizeof name), PMIX_STRING);
    CHECK_EQUAL(PMIx_server_init(&module, &folder, 1), PMIX_SUCCESS);
    gethostname(name, sizeof name);
    for (int rank = 1; rank < size; rank++) sprintf(strchr(ranks, 0), ",%d", rank);
    CHECK(!PMIx_generate_regex(name, &hosts) && !PMIx_generate_ppn(ranks, &places));
    PMIx_Info_load(&facts[0], PMIX_JOB_SIZE, &count, PMIX_UINT32);
    PMIx_Info_load(&facts[1], PMIX_UNIV_SIZE, &(uint32_t){99}, PMIX_UINT32);
    PMIx_Info_load(&facts[2], PMIX_NODE_MAP, hosts, PMIX_REGEX);
    PMIx_Info_load(&facts[3], PMIX_PROC_MAP, places, PMIX_REGEX);
    PMIx_Info_load(&facts[4], PMIX_ANL_MAP, argv[2], PMIX_STRING);
    CHECK(is_done(PMIx_server_register_nspace(task.nspace, size, facts, *argv[2] ? 5 : 4, NULL, NULL)));
    for (task.rank = 0; task.rank < count; task.rank++) {
        char **variables = NULL;
        CHECK(is_done(PMIx_server_register_client(&task, getuid(), getgid(), NULL, NULL, NULL)));
        CHECK_EQUAL(PMIx_server_setup_fork(&task, &variables), PMIX_SUCCESS);
        while (*variables) putenv(*variables++);
        if (!(tasks[task.rank] = fork())) alarm(100), execve(argv[3], argv + 3, environ), _exit(127);
    }
    int failures = 0;
    for (int status; wait(&status) > 0;) failures += status != 0;
    printf("%d finalized\n", finalized);
    fflush(stdout);
    _exit(failures);
}
