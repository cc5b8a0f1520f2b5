/* Preloaded, it makes the folder $MODEL_FOLDER act like the file system $MODEL, at the system calls.
 *
 * lustre  8 targets, layouts by ioctl and attribute, and no flock.
 * gpfs    Blocks of 256 KiB.
 * nfs     A cache for each $MODEL_HOST, of the size too, that writes back whole pages.
 * beegfs  Chunks of 128 KiB, and a cache for each host that ignores O_DIRECT and that a close empties.
 *
 * The real file is the servers' copy. Each write to it adds "host offset length" to $MODEL_STATE/requests. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { PAGE = 4096, PAGES = 4096, TARGETS = 8, DESCRIPTORS = 1024 };
enum { ABSENT, CLEAN, DIRTY };

struct __attribute__((packed)) layout {
    uint32_t magic, pattern;
    uint64_t object[2];
    uint32_t unit;
    uint16_t count, first_or_generation;
    struct __attribute__((packed)) { uint64_t object[2]; uint32_t generation, index; } targets[TARGETS];
};

/* A host caches one file at a time. */
static struct {
    atomic_flag is_busy;
    long inode, size;
    char state[PAGES], bytes[PAGES * PAGE], is_written[PAGES * PAGE];
} *cache;

static char is_modelled[DESCRIPTORS], is_direct[DESCRIPTORS];

static int is(const char *model) { return !strcmp(getenv("MODEL"), model); }
static int has(int fd) { return fd >= 0 && fd < DESCRIPTORS && is_modelled[fd]; }
static int is_cached(int fd) { return has(fd) && (is("nfs") || is("beegfs")); }
static int is_inside(const char *path) { return !strncmp(path, getenv("MODEL_FOLDER"), strlen(getenv("MODEL_FOLDER"))); }
static long fail(int cause) { return errno = cause, -1; }
static long least(long a, long b) { return a < b ? a : b; }

static struct stat on_server(int fd) {
    struct stat found;
    if (syscall(SYS_fstat, fd, &found)) abort();
    return found;
}

static int open_state(const char *name, long number, int flags) {
    char path[4096];
    snprintf(path, sizeof path, number < 0 ? "%s/%s" : "%s/%s%ld", getenv("MODEL_STATE"), name, number);
    return syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600);
}

static long get_layout(int fd, struct layout *layout) {
    int state = open_state("layout", on_server(fd).st_ino, O_RDONLY);
    long len = state < 0 ? 0 : read(state, layout, sizeof *layout);
    syscall(SYS_close, state);
    return len;
}

static void put_layout(int fd, struct layout layout) {
    int count = layout.count == 0 ? 1 : least(layout.count, TARGETS);
    int first = layout.first_or_generation == 0xffff ? 5 : layout.first_or_generation;
    layout = (struct layout){0x0bd10bd0, 1, {0}, layout.unit ? layout.unit : 1 << 20, count, 41};
    for (int index = 0; index < count; index++) layout.targets[index].index = (first + index) % TARGETS;
    int state = open_state("layout", on_server(fd).st_ino, O_WRONLY | O_CREAT);
    if (write(state, &layout, 32 + 24 * count) < 0) abort();
    syscall(SYS_close, state);
}

static long request(int fd, const void *bytes, long len, long offset) {
    if (is("lustre") && !get_layout(fd, &(struct layout){0})) return fail(EIO);
    int log = open_state("requests", -1, O_WRONLY | O_CREAT | O_APPEND);
    dprintf(log, "%s %ld %ld\n", getenv("MODEL_HOST"), offset, len);
    syscall(SYS_close, log);
    return syscall(SYS_pwrite64, fd, bytes, len, offset);
}

static void enter(int fd) {
    if (!cache) {
        int state = open_state("cache", atoi(getenv("MODEL_HOST")), O_RDWR | O_CREAT);
        if (syscall(SYS_ftruncate, state, sizeof *cache)) abort();
        cache = mmap(NULL, sizeof *cache, PROT_READ | PROT_WRITE, MAP_SHARED, state, 0);
        syscall(SYS_close, state);
    }
    while (atomic_flag_test_and_set(&cache->is_busy)) sched_yield();
    struct stat found = on_server(fd);
    if (cache->inode != found.st_ino) {
        cache->inode = found.st_ino, cache->size = found.st_size;
        memset(cache->state, ABSENT, PAGES);
    }
}

static long leave(long result) { return atomic_flag_clear(&cache->is_busy), result; }

/* Any descriptor of a host flushes or fills its cache, whatever its own access mode. */
static int reopen(int fd) {
    char name[40];
    snprintf(name, sizeof name, "/proc/self/fd/%d", fd);
    return syscall(SYS_openat, AT_FDCWD, name, O_RDWR, 0);
}

static void flush(int fd) {
    if (!memchr(cache->state, DIRTY, PAGES)) return;
    int server = reopen(fd), is_whole = is("nfs");
    for (long at = 0, start = -1; at <= cache->size; at++) {
        int goes = at < cache->size && cache->state[at / PAGE] == DIRTY && (is_whole || cache->is_written[at]);
        if (goes && start < 0) start = at;
        if (!goes && start >= 0) request(server, cache->bytes + start, at - start, start), start = -1;
    }
    syscall(SYS_close, server);
    memset(cache->is_written, 0, cache->size);
    for (int page = 0; page < PAGES; page++) cache->state[page] = least(cache->state[page], CLEAN);
}

static void forget_pages(void) {
    for (int page = 0; page < PAGES; page++) cache->state[page] = cache->state[page] == DIRTY ? DIRTY : ABSENT;
}

static void load(int fd, long offset, long len) {
    if (offset + len > PAGES * PAGE) abort();
    for (long page = offset / PAGE; page * PAGE < offset + len; page++) {
        if (cache->state[page] != ABSENT) continue;
        int server = reopen(fd);
        syscall(SYS_pread64, server, memset(cache->bytes + page * PAGE, 0, PAGE), PAGE, page * PAGE);
        syscall(SYS_close, server);
        cache->state[page] = CLEAN;
    }
}

static void settle(int fd) {
    if (!is_cached(fd)) return;
    enter(fd), flush(fd);
    if (is("beegfs")) forget_pages(), cache->size = on_server(fd).st_size;
    leave(0);
}

ssize_t pwrite(int fd, const void *bytes, size_t len, off_t offset) {
    if (!has(fd)) return syscall(SYS_pwrite64, fd, bytes, len, offset);
    if (!is_cached(fd)) return request(fd, bytes, len, offset);
    enter(fd);
    if (cache->size < offset + len) cache->size = offset + len;
    if (is_direct[fd]) return flush(fd), forget_pages(), leave(request(fd, bytes, len, offset));
    load(fd, offset, len);
    memcpy(cache->bytes + offset, bytes, len), memset(cache->is_written + offset, 1, len);
    memset(cache->state + offset / PAGE, DIRTY, (offset + len - 1) / PAGE - offset / PAGE + 1);
    return leave(len);
}

ssize_t pread(int fd, void *bytes, size_t len, off_t offset) {
    if (!is_cached(fd) || is_direct[fd]) return settle(fd), syscall(SYS_pread64, fd, bytes, len, offset);
    enter(fd);
    len = offset < cache->size ? least(len, cache->size - offset) : 0;
    if (len) load(fd, offset, len), memcpy(bytes, cache->bytes + offset, len);
    return leave(len);
}

/* A short transfer is always allowed. */
ssize_t pwritev(int fd, const struct iovec *pieces, int count, off_t offset) {
    return pwrite(fd, pieces->iov_base, pieces->iov_len, offset);
}

ssize_t preadv(int fd, const struct iovec *pieces, int count, off_t offset) {
    return pread(fd, pieces->iov_base, pieces->iov_len, offset);
}

ssize_t preadv2(int fd, const struct iovec *pieces, int count, off_t offset, int flags) {
    return preadv(fd, pieces, count, offset);
}

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int permissions = va_arg(rest, int), is_new = access(path, F_OK) != 0, other = -1;
    va_end(rest);
    int is_ours = is_inside(path) || (sscanf(path, "/proc/self/fd/%d", &other) == 1 && has(other));
    int fd = syscall(SYS_openat, AT_FDCWD, path, is_ours ? flags & ~O_DIRECT : flags, permissions);
    if (fd < 0 || fd >= DESCRIPTORS) return fd;
    is_modelled[fd] = is_ours && S_ISREG(on_server(fd).st_mode), is_direct[fd] = !!(flags & O_DIRECT);
    if (has(fd) && is("lustre")) {
        if (is_new) syscall(SYS_close, open_state("layout", on_server(fd).st_ino, O_WRONLY | O_TRUNC));
        int is_delayed = (flags & (O_NOCTTY | O_ASYNC)) == (O_NOCTTY | O_ASYNC);
        struct layout layout = {.first_or_generation = 0xffff};
        if (!is_delayed && (flags & O_ACCMODE) != O_RDONLY && !get_layout(fd, &layout)) put_layout(fd, layout);
    }
    return fd;
}

int dup(int fd) {
    int copy = syscall(SYS_dup, fd);
    if (copy >= 0 && copy < DESCRIPTORS) is_modelled[copy] = has(fd);
    return copy;
}

int close(int fd) {
    if (has(fd)) settle(fd), is_modelled[fd] = 0;
    return syscall(SYS_close, fd);
}

int fdatasync(int fd) { return settle(fd), has(fd) ? 0 : syscall(SYS_fdatasync, fd); }

int fcntl(int fd, int command, ...) {
    va_list rest;
    va_start(rest, command);
    long argument = va_arg(rest, long);
    va_end(rest);
    if (!has(fd) || command != F_SETFL) return syscall(SYS_fcntl, fd, command, argument);
    is_direct[fd] = argument & O_DIRECT && !is("beegfs");
    return 0;
}

int posix_fadvise(int fd, off_t offset, off_t len, int advice) {
    if (is_cached(fd) && is("nfs") && advice == POSIX_FADV_DONTNEED) enter(fd), forget_pages(), leave(0);
    return 0;
}

int ftruncate(int fd, off_t size) {
    if (!is_cached(fd)) return syscall(SYS_ftruncate, fd, size);
    enter(fd), flush(fd), forget_pages(), cache->size = size;
    return leave(syscall(SYS_ftruncate, fd, size));
}

int fstat(int fd, struct stat *found) {
    if (syscall(SYS_fstat, fd, found)) return -1;
    if (has(fd)) found->st_dev = 42; /* No block device. */
    if (has(fd)) found->st_blksize = is("gpfs") ? 256 << 10 : is("lustre") ? 4 << 20 : 512 << 10;
    if (is_cached(fd)) enter(fd), found->st_size = cache->size, leave(0);
    return 0;
}

int statx(int fd, const char *path, int flags, unsigned mask, struct statx *found) {
    if (!is_cached(fd)) return syscall(SYS_statx, fd, path, flags, mask, found);
    enter(fd);
    if (flags & AT_STATX_FORCE_SYNC) flush(fd), cache->size = on_server(fd).st_size;
    int status = syscall(SYS_statx, fd, path, flags, mask, found);
    found->stx_size = cache->size;
    return leave(status);
}

static long magic(void) { return is("lustre") ? 0x0bd00bd0 : is("gpfs") ? 0x47504653 : is("nfs") ? 0x6969 : 0x19830326; }

int statfs64(const char *path, struct statfs64 *found) {
    if (syscall(SYS_statfs, path, found)) return -1;
    if (is_inside(path)) found->f_type = magic();
    return 0;
}

int fstatfs64(int fd, struct statfs64 *found) {
    if (syscall(SYS_fstatfs, fd, found)) return -1;
    if (has(fd)) found->f_type = magic(), syscall(SYS_close, open_state("asked", getpid(), O_WRONLY | O_CREAT));
    return 0;
}

int flock(int fd, int operation) { return is("lustre") ? fail(ENOSYS) : syscall(SYS_flock, fd, operation); }

ssize_t fgetxattr(int fd, const char *name, void *value, size_t room) {
    struct layout layout;
    long len = has(fd) && is("lustre") && !strcmp(name, "lustre.lov") ? get_layout(fd, &layout) : 0;
    if (len == 0 || room < len) return fail(len ? ERANGE : ENODATA);
    return memcpy(value, &layout, len), len;
}

int ioctl(int fd, unsigned long code, ...) {
    va_list rest;
    va_start(rest, code);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (has(fd) && is("beegfs") && code == 0x800c6619) return ((uint32_t *)argument)[1] = 128 << 10, 0;
    if (!has(fd) || !is("lustre") || code != 0x4008669a) return syscall(SYS_ioctl, fd, code, argument);
    struct layout *wanted = argument;
    if (get_layout(fd, &(struct layout){0})) return fail(EEXIST);
    int is_target = wanted->first_or_generation == 0xffff || wanted->first_or_generation < TARGETS;
    if (wanted->magic != 0x0bd10bd0 || wanted->unit % 65536 || !is_target) return fail(EINVAL);
    return put_layout(fd, *wanted), get_layout(fd, wanted), 0;
}
