// ranks: 2
// Collective writes and reads of 512 MiB with no hints, beside plain pwrite and pread from two
// processes. The file goes in $BENCH_DIRECTORY, or else here. Any power of two of ranks will do.
#include "bench.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/resource.h>

enum { FILE_BYTES = 512 * MIB, CHUNK = 4 * MIB, ROUNDS = 5, PLANES = 256, SIDE = 512 };

static char path[4096], *plain;
static uint64_t *values;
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

static double rate_since(double start) { return FILE_BYTES / (begin() - start) / 1e6; }

static void remove_file(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) unlink(path);
    MPI_Barrier(MPI_COMM_WORLD);
}

static double plain_access(int flags, int durable) {
    int workers = ranks < 2 ? ranks : 2, fd = open(path, flags, 0600);
    require(fd >= 0, path);
    if (rank == 0 && flags & O_CREAT) require(fallocate(fd, 0, 0, FILE_BYTES) == 0, path);
    double start = begin();
    for (long at = (long)rank * CHUNK; rank < workers && at < FILE_BYTES; at += (long)workers * CHUNK) {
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

static double best_synced(void) {
    double cached = (remove_file(), plain_access(O_CREAT | O_WRONLY, 1));
    double direct = (remove_file(), plain_access(O_CREAT | O_WRONLY | O_DIRECT, 1));
    return cached > direct ? cached : direct;
}

/* Each word of the file holds its own index. */
static uint64_t index_of(long word) {
    if (piece) return (word / piece * ranks + rank) * piece + word % piece;
    long row = word / block[2], plane = row / block[1];
    return ((corner[0] + plane) * SIDE + corner[1] + row % block[1]) * SIDE + corner[2] + word % block[2];
}

static double collective_access(int mode, int durable) {
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, path, mode, MPI_INFO_NULL, &file);
    double start = begin();
    MPI_File_set_view(file, rank * piece * 8, MPI_UINT64_T, filetype, "native", MPI_INFO_NULL);
    if (mode == MPI_MODE_RDONLY) MPI_File_read_all(file, values, words, MPI_UINT64_T, MPI_STATUS_IGNORE);
    else MPI_File_write_all(file, values, words, MPI_UINT64_T, MPI_STATUS_IGNORE);
    if (durable) MPI_File_sync(file);
    double rate = rate_since(start);
    MPI_File_close(&file);
    return rate;
}

static double write_all(void) { return remove_file(), collective_access(MPI_MODE_CREATE | MPI_MODE_WRONLY, 0); }

static double write_all_and_sync(void) { return remove_file(), collective_access(MPI_MODE_CREATE | MPI_MODE_WRONLY, 1); }

static double read_all(void) { return collective_access(MPI_MODE_RDONLY, 0); }

static void describe_share(void) {
    if (piece) {
        MPI_Datatype run;
        MPI_Type_contiguous(piece, MPI_UINT64_T, &run);
        MPI_Type_create_resized(run, 0, ranks * piece * 8, &filetype);
        MPI_Type_free(&run);
    } else {
        /* The axis that varies fastest gets the most cuts, which makes the shortest pieces. */
        int sizes[3] = {PLANES, SIDE, SIDE}, cuts[3] = {0}, rest = rank;
        MPI_Dims_create(ranks, 3, cuts);
        for (int axis = 2; axis >= 0; rest /= cuts[2 - axis], axis--) {
            block[axis] = sizes[axis] / cuts[2 - axis];
            corner[axis] = rest % cuts[2 - axis] * block[axis];
        }
        MPI_Type_create_subarray(3, sizes, block, corner, MPI_ORDER_C, MPI_UINT64_T, &filetype);
    }
    MPI_Type_commit(&filetype);
}

static void measure(const char *direction, const char *pattern, double (*work)(void), const char *floor_name,
                    double (*floor)(void), double goal) {
    char name[100], target[20] = "";
    snprintf(name, sizeof name, "collective %s, %s", direction, pattern);
    if (goal > 0) snprintf(target, sizeof target, ">= %.2f", ranks > 2 ? goal / 1.5 : goal);
    compare_rounds(ROUNDS, name, "MB/s", work, floor_name, floor, target);
}

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* Arguments choose patterns by their names. */
int main(int argc, char **argv) {
    static const struct { const char *name; long piece; double write, read; int durable; } PATTERNS[] = {
        {"4 MiB pieces", CHUNK / 8, 0.85, 0.85, 0}, {"64 KiB pieces", 8192, 0.85, 0, 0},
        {"1 KiB pieces", 128, 0.85, 0.5, 0},        {"8-byte pieces", 1, 0.5, 0.3, 0},
        {"3-D blocks", 0, 0.85, 0, 1}};
    bench_begin(&argc, &argv);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    int job = getpid();
    MPI_Bcast(&job, 1, MPI_INT, 0, MPI_COMM_WORLD);
    const char *directory = getenv("BENCH_DIRECTORY");
    snprintf(path, sizeof path, "%s/bench-io.%d.tmp", directory ? directory : ".", job);
    words = FILE_BYTES / 8 / ranks;
    values = filled(words * 8);
    if (rank < 2) {
        char *memory = filled(FILE_BYTES / (ranks < 2 ? 1 : 2) + 4096);
        plain = memory + (-(size_t)memory & 4095);
    }
    long before = peak_kib(), growth;

    for (size_t i = 0; i < sizeof PATTERNS / sizeof *PATTERNS; i++) {
        int is_chosen = argc < 2;
        for (int word = 1; word < argc; word++) is_chosen |= strstr(PATTERNS[i].name, argv[word]) != NULL;
        if (!is_chosen) continue;
        piece = PATTERNS[i].piece;
        describe_share();
        for (long word = 0; word < words; word++) values[word] = index_of(word);
        if (PATTERNS[i].durable) measure("write, synced", PATTERNS[i].name, write_all_and_sync, "best_synced", best_synced, 0);
        measure("write", PATTERNS[i].name, write_all, "write_cached", write_cached, PATTERNS[i].write);
        memset(values, 0, words * 8);
        measure("read", PATTERNS[i].name, read_all, "read_cached", read_cached, PATTERNS[i].read);
        for (long word = 0; word < words; word++) require(values[word] == index_of(word), "wrong data");
        MPI_Type_free(&filetype);
    }
    remove_file();
    before = peak_kib() - before;
    MPI_Reduce(&before, &growth, 1, MPI_LONG, MPI_MAX, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("%-46s %9.1f MiB   <= 64 %s\n", "most memory that a rank took for it", growth / 1024.0,
                          growth <= 64 * 1024 ? "met" : "missed");
    return bench_end();
}
