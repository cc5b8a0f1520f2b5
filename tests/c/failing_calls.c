/* A small job in which one call to the system fails. usage: program FUNCTION NUMBER ERRNO
 * The functions here take the place of the C library's. A rank without arguments has no failure. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "check.h"

static const char *victim = "";
static atomic_long calls_left;
static int cause;

static int fails(const char *function) {
    if (strcmp(function, victim) || calls_left-- != 0) return 0;
    if (write(1, "injected\n", 9) != 9) abort();
    errno = cause;
    return 1;
}

#define REAL(name) ((typeof(&name))dlsym(RTLD_NEXT, #name))
#define WRAP(type, name, failure, parameters, arguments) \
    type name parameters { return fails(#name) ? failure : REAL(name) arguments; }

WRAP(int, socket, -1, (int a, int b, int c), (a, b, c))
WRAP(int, bind, -1, (int a, __CONST_SOCKADDR_ARG b, socklen_t c), (a, b, c))
WRAP(int, listen, -1, (int a, int b), (a, b))
WRAP(int, connect, -1, (int a, __CONST_SOCKADDR_ARG b, socklen_t c), (a, b, c))
WRAP(int, accept4, -1, (int a, __SOCKADDR_ARG b, socklen_t *c, int d), (a, b, c, d))
WRAP(int, getsockname, -1, (int a, __SOCKADDR_ARG b, socklen_t *c), (a, b, c))
WRAP(int, setsockopt, -1, (int a, int b, int c, const void *d, socklen_t e), (a, b, c, d, e))
WRAP(ssize_t, send, -1, (int a, const void *b, size_t c, int d), (a, b, c, d))
WRAP(ssize_t, sendmsg, -1, (int a, const struct msghdr *b, int c), (a, b, c))
WRAP(int, poll, -1, (struct pollfd *a, nfds_t b, int c), (a, b, c))
WRAP(int, epoll_create1, -1, (int a), (a))
WRAP(int, epoll_ctl, -1, (int a, int b, int c, struct epoll_event *d), (a, b, c, d))
WRAP(int, epoll_wait, -1, (int a, struct epoll_event *b, int c, int d), (a, b, c, d))
WRAP(void *, mmap, MAP_FAILED, (void *a, size_t b, int c, int d, int e, off_t f), (a, b, c, d, e, f))
WRAP(int, pthread_create, cause, (pthread_t *a, const pthread_attr_t *b, void *(*c)(void *), void *d), (a, b, c, d))

void *mmap64(void *a, size_t b, int c, int d, int e, off64_t f) { return mmap(a, b, c, d, e, f); }

/* The reads that find nothing are countless. */
ssize_t recv(int socket, void *bytes, size_t length, int flags) {
    char first;
    int has_data = !strcmp(victim, "recv") && recvfrom(socket, &first, 1, MSG_PEEK | MSG_DONTWAIT, NULL, NULL) > 0;
    return has_data && fails("recv") ? -1 : recvfrom(socket, bytes, length, flags, NULL, NULL);
}

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);
void *malloc(size_t bytes) { return fails(bytes < 4096 ? "malloc" : "large") ? NULL : __libc_malloc(bytes); }
void *calloc(size_t count, size_t size) { return fails(count * size < 4096 ? "malloc" : "large") ? NULL : __libc_calloc(count, size); }

enum { LONG = 100000 };
static int out[LONG], in[LONG], exposed[LONG + 1];

static void exchange(int rank) {
    for (int count = 1; count <= LONG; count *= 10) {
        MPI_Sendrecv(out, count, MPI_INT, !rank, 0, in, count, MPI_INT, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++) CHECK_EQUAL(in[i], 2 * i + !rank), in[i] = -1;
    }
    MPI_Request request;
    MPI_Iallreduce(out, in, 9, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(in[8], 33);
}

static void use_window(MPI_Win window, int *base, int rank) {
    int one = 1, before;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    base[LONG] = 0;
    MPI_Win_unlock(rank, window);
    MPI_Win_fence(0, window);
    MPI_Put(out, LONG, MPI_INT, !rank, 0, LONG, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    for (int i = 0; i < LONG; i++) CHECK_EQUAL(base[i], 2 * i + !rank);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Fetch_and_op(&one, &before, MPI_INT, 0, LONG, MPI_SUM, window);
    MPI_Win_unlock(0, window);
    MPI_Allreduce(MPI_IN_PLACE, &before, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(before, 1);
    MPI_Win_free(&window);
}

static void use_file(int rank) {
    MPI_File file;
    MPI_Request request;
    MPI_Datatype spaced;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_Type_create_resized(MPI_INT, 0, 8, &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, 4 * rank, MPI_INT, spaced, "native", MPI_INFO_NULL);
    MPI_File_iwrite_all(file, out, LONG / 2, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_read_ordered(file, in, LONG / 2, MPI_INT, MPI_STATUS_IGNORE);
    for (int i = 0; i < LONG / 2; i++) CHECK_EQUAL(in[i], rank * LONG / 2 + i);
    MPI_File_close(&file);
    MPI_Type_free(&spaced);
}

int main(int argc, char **argv) {
    if (argc == 4) {
        calls_left = atol(argv[2]);
        cause = atoi(argv[3]);
        victim = argv[1];
    }
    MPI_Init(&argc, &argv);
    int rank = rank_in(MPI_COMM_WORLD), *base;
    MPI_Win window;
    for (int i = 0; i < LONG; i++) out[i] = 2 * i + rank;
    exchange(rank);
    MPI_Win_create(exposed, sizeof exposed, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    use_window(window, exposed, rank);
    MPI_Win_allocate(sizeof exposed, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    use_window(window, base, rank);
    use_file(rank);
    MPI_Finalize();
    victim = "";
    return 0;
}
