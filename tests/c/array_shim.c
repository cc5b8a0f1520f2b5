/* A preloaded library that logs each call that changes a file under SHIM_ROOT to SHIM_LOG, and
 * fails the one numbered SHIM_FAIL with SHIM_ERRNO. A lock makes the log's order the real one. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { RECORD = 1024, IGNORED = -1, REFUSED = -2 };

static int begin(const char *call, const char *path, const char *other) {
    const char *root = getenv("SHIM_ROOT"), *fail = getenv("SHIM_FAIL");
    if (!root || strncmp(path, root, strlen(root))) return IGNORED;
    int log = syscall(SYS_openat, AT_FDCWD, getenv("SHIM_LOG"), O_WRONLY | O_APPEND | O_CREAT, 0600);
    flock(log, LOCK_EX);
    long number = lseek(log, 0, SEEK_END) / RECORD;
    char record[RECORD];
    int length = snprintf(record, RECORD, "%s\t%s\t%s\t", call, path, other);
    memset(record + length, ' ', RECORD - length);
    record[RECORD - 1] = '\n';
    syscall(SYS_write, log, record, RECORD);
    if (!fail || atol(fail) != number) return log;
    close(log);
    errno = atoi(getenv("SHIM_ERRNO"));
    return REFUSED;
}

static int begin_on(const char *call, int descriptor) {
    char link[64], path[RECORD / 2] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) < 0 ? IGNORED : begin(call, path, "");
}

#define CALL(name, started, arguments)                              \
    int log = started;                                              \
    if (log == REFUSED) return -1;                                  \
    long result = ((typeof(&name))dlsym(RTLD_NEXT, #name))arguments; \
    int error = errno;                                              \
    if (log != IGNORED) close(log);                                 \
    errno = error;                                                  \
    return result;

#define OPEN(name)                                                                  \
    int name(const char *path, int flags, ...) {                                    \
        va_list rest;                                                               \
        va_start(rest, flags);                                                      \
        int mode = va_arg(rest, int);                                               \
        va_end(rest);                                                               \
        CALL(name, flags & O_CREAT ? begin("create", path, "") : IGNORED, (path, flags, mode)) \
    }
OPEN(open)
OPEN(open64)

int mkdir(const char *path, mode_t mode) { CALL(mkdir, begin("mkdir", path, ""), (path, mode)) }
int rename(const char *from, const char *to) { CALL(rename, begin("rename", from, to), (from, to)) }
int unlink(const char *path) { CALL(unlink, begin("remove", path, ""), (path)) }
int rmdir(const char *path) { CALL(rmdir, begin("remove", path, ""), (path)) }
int fsync(int file) { CALL(fsync, begin_on("sync", file), (file)) }
int fdatasync(int file) { CALL(fdatasync, begin_on("sync", file), (file)) }

ssize_t write(int file, const void *bytes, size_t length) { CALL(write, begin_on("write", file), (file, bytes, length)) }
ssize_t pwrite(int file, const void *bytes, size_t length, off_t at) {
    CALL(pwrite, begin_on("write", file), (file, bytes, length, at))
}
ssize_t pwritev(int file, const struct iovec *pieces, int count, off_t at) {
    CALL(pwritev, begin_on("write", file), (file, pieces, count, at))
}
