/* Preloaded, it makes one call fail in a whole job: the one that counts the number in the file
 * FAULT_COUNTER down to zero. With FAULT_INTERRUPT it counts only calls that a signal can end. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static int *counter, interrupts;

__attribute__((constructor(101))) static void begin(void) {
    int file = open(getenv("FAULT_COUNTER"), O_RDWR);
    counter = (int *)syscall(SYS_mmap, NULL, sizeof *counter, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    interrupts = getenv("FAULT_INTERRUPT") != NULL;
}

static int fails(int can_block) {
    if (!counter || (interrupts && !can_block) || __atomic_sub_fetch(counter, 1, __ATOMIC_SEQ_CST)) return 0;
    errno = interrupts ? EINTR : ENOMEM;
    return 1;
}

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define FAULTY(type, name, can_block, parameters, ...) \
    type name parameters { return fails(can_block) ? -1 : NEXT(name)(__VA_ARGS__); }

FAULTY(int, memfd_create, 0, (const char *a, unsigned b), a, b)
FAULTY(int, ftruncate64, 1, (int a, off64_t b), a, b)
FAULTY(int, pipe2, 0, (int a[2], int b), a, b)
FAULTY(int, socket, 0, (int a, int b, int c), a, b, c)
FAULTY(int, socketpair, 0, (int a, int b, int c, int d[2]), a, b, c, d)
FAULTY(int, bind, 0, (int a, __CONST_SOCKADDR_ARG b, socklen_t c), a, b, c)
FAULTY(int, listen, 0, (int a, int b), a, b)
FAULTY(int, connect, 1, (int a, __CONST_SOCKADDR_ARG b, socklen_t c), a, b, c)
FAULTY(int, accept4, 1, (int a, __SOCKADDR_ARG b, socklen_t *c, int d), a, b, c, d)
FAULTY(ssize_t, sendmsg, 1, (int a, const struct msghdr *b, int c), a, b, c)
FAULTY(ssize_t, recvmsg, 1, (int a, struct msghdr *b, int c), a, b, c)

void *mmap64(void *a, size_t b, int c, int flags, int e, off64_t f) {
    return flags & MAP_SHARED && fails(0) ? MAP_FAILED : NEXT(mmap64)(a, b, c, flags, e, f);
}

int pthread_create(pthread_t *a, const pthread_attr_t *b, void *(*c)(void *), void *d) {
    return fails(0) ? ENOMEM : NEXT(pthread_create)(a, b, c, d);
}
