/* Spawning, ports, published names and joining. The argument chooses the part. */

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "check.h"

/* Parents and children as one communicator, with a window and a file. */
static void work_together(MPI_Comm between, int is_child) {
    MPI_Comm all;
    MPI_Win window;
    MPI_File file;
    int *counter, one = 1, found[16];
    MPI_Intercomm_merge(between, is_child, &all);
    int rank = rank_in(all), size = size_of(all);
    MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, all, &counter, &window);
    MPI_Win_fence(0, window);
    for (int target = 0; target < size; target++) MPI_Accumulate(&one, 1, MPI_INT, target, 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    CHECK_EQUAL(*counter, size);
    MPI_Win_free(&window);
    MPI_File_open(all, "shared", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, 0, found, size, MPI_INT, MPI_STATUS_IGNORE);
    for (int i = 0; i < size; i++) CHECK_EQUAL(found[i], i);
    CHECK_EQUAL(MPI_File_close(&file), MPI_SUCCESS);
    MPI_Comm_free(&all);
}

static void spawn(char *program, char *part, char *hosts) {
    MPI_Comm children;
    int codes[3] = {1, 1, 1};
    MPI_Info hints;
    MPI_Info_create(&hints);
    if (hosts) MPI_Info_set(hints, "host", hosts);
    MPI_Comm_spawn(program, (char *[]){part, "two words", NULL}, 3, hints, 0, MPI_COMM_WORLD, &children, codes);
    MPI_Info_free(&hints);
    CHECK(!codes[0] && !codes[2]);
    work_together(children, 0);
    MPI_Comm_disconnect(&children);
}

static void failures_are_returned(void) {
    MPI_Comm other;
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    for (int i = 0; i < 2; i++) {
        char *program = i ? "./absent" : "true";
        CHECK_CLASS(MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE), MPI_ERR_SPAWN);
    }
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Info brief;
    MPI_Info_create(&brief);
    MPI_Info_set(brief, "timeout", "0.1");
    CHECK_CLASS(MPI_Comm_connect(port, brief, 0, MPI_COMM_WORLD, &other), MPI_ERR_PORT);
    MPI_Info_free(&brief);
    MPI_Close_port(port);
    CHECK_CLASS(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other), MPI_ERR_PORT);
    CHECK_CLASS(MPI_Comm_connect("nonsense", MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other), MPI_ERR_PORT);
    CHECK_CLASS(MPI_Lookup_name("absent", MPI_INFO_NULL, port), MPI_ERR_NAME);
}

static void serve_or_call(int is_server) {
    MPI_Comm other;
    char port[MPI_MAX_PORT_NAME] = "";
    int is_root = rank_in(MPI_COMM_WORLD) == 0;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (is_server && is_root) {
        MPI_Open_port(MPI_INFO_NULL, port);
        CHECK_EQUAL(MPI_Publish_name("a/service", MPI_INFO_NULL, port), MPI_SUCCESS);
        CHECK_CLASS(MPI_Publish_name("a/service", MPI_INFO_NULL, port), MPI_ERR_SERVICE);
    }
    while (!is_server && is_root && MPI_Lookup_name("a/service", MPI_INFO_NULL, port)) usleep(1000);
    (is_server ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    work_together(other, !is_server);
    MPI_Comm_disconnect(&other);
}

int main(int argc, char **argv) {
    MPI_Comm other;
    int sockets[2], is_fork = 0;
    if (!strcmp(argv[1], "join")) CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) && (is_fork = !fork()) >= 0);
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        CHECK(!strcmp(argv[2], "two words"));
        if (!strcmp(argv[1], "crash") && rank_in(MPI_COMM_WORLD) == 1) raise(SIGSEGV);
        work_together(other, 1);
        MPI_Comm_disconnect(&other);
        MPI_Comm_get_parent(&other);
        CHECK(other == MPI_COMM_NULL);
        usleep(100000);
        puts("a child is done");
    } else if (!strcmp(argv[1], "spawn") || !strcmp(argv[1], "crash")) {
        spawn(argv[0], argv[1], NULL);
        if (argv[2]) spawn(argv[0], argv[1], argv[2]);
    } else if (!strcmp(argv[1], "hang")) {
        spawn(argv[0], argv[1], NULL);
        MPI_Recv(NULL, 0, MPI_INT, 1 - rank_in(MPI_COMM_WORLD), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (!strcmp(argv[1], "failures")) {
        failures_are_returned();
    } else if (!strcmp(argv[1], "join")) {
        MPI_Comm_join(sockets[is_fork], &other);
        work_together(other, is_fork);
        MPI_Comm_disconnect(&other);
    } else {
        serve_or_call(!strcmp(argv[1], "serve"));
    }
    return MPI_Finalize();
}
