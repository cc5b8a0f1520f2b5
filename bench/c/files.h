/* Collective writes and reads with no hints, beside plain pwrite and pread from two processes.
 * The file has $BENCH_MIB MiB, and goes in $BENCH_DIRECTORY or else here. Up to 8 ranks, a power of two. */
#ifndef FILES_H
#define FILES_H

#include "bench.h"

#include <fcntl.h>
#include <stdint.h>

enum { WORD = sizeof(uint32_t), CHUNK = 4 * MIB, ROUNDS = 5, SIDE = 512, ROW = 4096 / WORD };

static char path[4096], *plain;
static uint32_t *values;
static long file_bytes;
static long words, piece;     /* per rank; `piece` is in words, and 0 for 3-D blocks */
static int block[3], corner[3];
static MPI_Datatype filetype;

static void require(int ok, const char *what) {
    if (!ok) perror(what), MPI_Abort(MPI_COMM_WORLD, 1);
}

static double begin(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Wtime();
}

static double rate_since(double start) { return file_bytes / (begin() - start) / 1e6; }

static void remove_file(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) unlink(path);
    MPI_Barrier(MPI_COMM_WORLD);
}

static double plain_access(int flags, int durable) {
    int workers = ranks < 2 ? ranks : 2, fd = open(path, flags, 0600);
    require(fd >= 0, path);
    if (rank == 0 && flags & O_CREAT) require(fallocate(fd, 0, 0, file_bytes) == 0, path);
    double start = begin();
    for (long at = (long)rank * CHUNK; rank < workers && at < file_bytes; at += (long)workers * CHUNK) {
        char *memory = plain + at / CHUNK / workers * CHUNK;
        require((flags & O_CREAT ? pwrite(fd, memory, CHUNK, at) : pread(fd, memory, CHUNK, at)) == CHUNK, path);
    }
    if (durable && rank < workers) require(fdatasync(fd) == 0, path);
    double rate = rate_since(start);
    close(fd);
    return rate;
}

static double write_cached(void) { return remove_file(), plain_access(O_CREAT | O_WRONLY, 0); }

static double read_cached(void) { return plain_access(O_RDONLY, 0); }

static inline double best_synced(void) {
    double cached = (remove_file(), plain_access(O_CREAT | O_WRONLY, 1));
    double direct = (remove_file(), plain_access(O_CREAT | O_WRONLY | O_DIRECT, 1));
    return cached > direct ? cached : direct;
}

/* Each word of the file holds its own index. */
static uint32_t index_of(long word) {
    if (piece) return (word / piece * ranks + rank) * piece + word % piece;
    long row = word / block[2], plane = row / block[1];
    return ((corner[0] + plane) * SIDE + corner[1] + row % block[1]) * ROW + corner[2] + word % block[2];
}

static double collective_access(int mode, int durable) {
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, path, mode, MPI_INFO_NULL, &file);
    double start = begin();
    MPI_File_set_view(file, rank * piece * WORD, MPI_UINT32_T, filetype, "native", MPI_INFO_NULL);
    if (mode == MPI_MODE_RDONLY) MPI_File_read_all(file, values, words, MPI_UINT32_T, MPI_STATUS_IGNORE);
    else MPI_File_write_all(file, values, words, MPI_UINT32_T, MPI_STATUS_IGNORE);
    if (durable) MPI_File_sync(file);
    double rate = rate_since(start);
    MPI_File_close(&file);
    return rate;
}

static double write_all(void) { return remove_file(), collective_access(MPI_MODE_CREATE | MPI_MODE_WRONLY, 0); }

static inline double write_all_and_sync(void) { return remove_file(), collective_access(MPI_MODE_CREATE | MPI_MODE_WRONLY, 1); }

static double read_all(void) { return collective_access(MPI_MODE_RDONLY, 0); }

static void describe_share(void) {
    if (piece) {
        MPI_Datatype run;
        MPI_Type_contiguous(piece, MPI_UINT32_T, &run);
        MPI_Type_create_resized(run, 0, ranks * piece * WORD, &filetype);
        MPI_Type_free(&run);
    } else {
        /* The axis that varies fastest gets the most cuts, which makes the shortest pieces. */
        int sizes[3] = {file_bytes / WORD / SIDE / ROW, SIDE, ROW}, cuts[3] = {0}, rest = rank;
        MPI_Dims_create(ranks, 3, cuts);
        for (int axis = 2; axis >= 0; rest /= cuts[2 - axis], axis--) {
            block[axis] = sizes[axis] / cuts[2 - axis];
            corner[axis] = rest % cuts[2 - axis] * block[axis];
        }
        MPI_Type_create_subarray(3, sizes, block, corner, MPI_ORDER_C, MPI_UINT32_T, &filetype);
    }
    MPI_Type_commit(&filetype);
}

/* `goal` is for two ranks, or 0. */
static void measure(const char *name, double (*work)(void), const char *floor_name, double (*floor)(void), double goal) {
    char target[20] = "";
    if (goal > 0) snprintf(target, sizeof target, ">= %.2f", ranks > 2 ? goal / 1.5 : goal);
    compare_rounds(ROUNDS, name, "MB/s", work, floor_name, floor, target);
}

/* Writes the file in the present pattern, reads it back and checks it. */
static void write_and_read(const char *write_name, double write_goal, const char *read_name, double read_goal) {
    for (long word = 0; word < words; word++) values[word] = index_of(word);
    measure(write_name, write_all, "write_cached", write_cached, write_goal);
    memset(values, 0, words * WORD);
    measure(read_name, read_all, "read_cached", read_cached, read_goal);
    for (long word = 0; word < words; word++) require(values[word] == index_of(word), "wrong data");
}

static void files_begin(long default_mib) {
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    int job = getpid();
    MPI_Bcast(&job, 1, MPI_INT, 0, MPI_COMM_WORLD);
    const char *directory = getenv("BENCH_DIRECTORY"), *mib = getenv("BENCH_MIB");
    snprintf(path, sizeof path, "%s/bench-io.%d.tmp", directory ? directory : ".", job);
    file_bytes = (mib ? atol(mib) : default_mib) * MIB;
    if (file_bytes <= 0 || file_bytes % (32 * MIB) || file_bytes / WORD / ranks > INT32_MAX) {
        fputs("BENCH_MIB must be a multiple of 32, and below 8192 for each rank\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    words = file_bytes / WORD / ranks;
    values = filled(words * WORD);
    if (rank < 2) {
        char *memory = filled(file_bytes / (ranks < 2 ? 1 : 2) + 4096);
        plain = memory + (-(size_t)memory & 4095);
    }
}

#endif
