/* Floors, and the comparison of work with a floor, for benchmarks in plain MPI C. Rank 0's figures count. */
#ifndef BENCH_H
#define BENCH_H

#define _GNU_SOURCE
#include <linux/futex.h>
#include <mpi.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef THREAD_LEVEL
#define THREAD_LEVEL MPI_THREAD_SINGLE
#endif

enum { MIB = 1 << 20, MOST_ROUNDS = 15 };

static int rank, ranks;
static MPI_Win flag_window;
static struct flag { _Alignas(128) atomic_uint value; } *flags;

/* Sets `nanoseconds` to the time of one run of the statement, after a tenth as many runs to warm up. */
#define TIME(nanoseconds, runs, ...)                                 \
    do {                                                             \
        double start_ = 0;                                           \
        for (long run_ = -((runs) + 9L) / 10; run_ < (runs); run_++) { \
            if (run_ == 0) start_ = MPI_Wtime();                     \
            __VA_ARGS__;                                             \
            __asm__ volatile("" ::: "memory");                       \
        }                                                            \
        (nanoseconds) = (MPI_Wtime() - start_) * 1e9 / (runs);       \
    } while (0)

/* Defines a function that gives that time. */
#define TIMER(name, runs, ...)                \
    static inline double name(void) {         \
        double nanoseconds;                   \
        TIME(nanoseconds, runs, __VA_ARGS__); \
        return nanoseconds;                   \
    }

static inline void *filled(size_t bytes) {
    void *memory = malloc(bytes ? bytes : 1);
    if (!memory) MPI_Abort(MPI_COMM_WORLD, 1);
    return memset(memory, 1, bytes);
}

/* The text lasts until the next call. */
static inline const char *worded(const char *format, ...) {
    static char text[80];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    return text;
}

static inline void bench_begin(int *argc, char ***argv) {
    int provided;
    MPI_Init_thread(argc, argv, THREAD_LEVEL, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Aint bytes = 3 * sizeof *flags;
    MPI_Comm host;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    char *base;
    int unit;
    MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, host, &base, &flag_window);
    MPI_Comm_free(&host);
    MPI_Win_shared_query(flag_window, 0, &bytes, &unit, &base);
    flags = (struct flag *)(base + (-(size_t)base & (sizeof *flags - 1)));
}

static inline int bench_end(void) {
    MPI_Win_free(&flag_window);
    return MPI_Finalize();
}

/* Ranks 0 and 1 pass a number back and forth. With `sleeping`, they share one core and wait on a futex. */
static inline double hop(long trips, int sleeping) {
    double nanoseconds = 1;
    cpu_set_t allowed, first;
    if (rank < 2) flags[rank].value = 0;
    sched_getaffinity(0, sizeof allowed, &allowed);
    int core = sched_getcpu();
    MPI_Bcast(&core, 1, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank < 2) {
        CPU_ZERO(&first);
        CPU_SET(core, &first);
        if (sleeping) sched_setaffinity(0, sizeof first, &first);
        atomic_uint *mine = &flags[rank].value, *theirs = &flags[1 - rank].value;
        unsigned trip = 0;
        TIME(nanoseconds, trips, {
            trip++;
            for (int turn = 0; turn < 2; turn++)
                if (turn == rank) {
                    atomic_store_explicit(theirs, trip, memory_order_release);
                    if (sleeping) syscall(SYS_futex, theirs, FUTEX_WAKE, 1, NULL, NULL, 0);
                } else
                    while (atomic_load_explicit(mine, memory_order_acquire) != trip)
                        if (sleeping) syscall(SYS_futex, mine, FUTEX_WAIT, trip - 1, NULL, NULL, 0);
        });
        sched_setaffinity(0, sizeof allowed, &allowed);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return nanoseconds / 2;
}

static inline double cache_line_hop(void) { return hop(20000, 0); }

static inline double context_switch_hop(void) { return hop(2000, 1); }

static inline double atomic_add(void) {
    double nanoseconds = 1;
    if (rank == 0) TIME(nanoseconds, 1000000, atomic_fetch_add(&flags[0].value, 1));
    MPI_Barrier(MPI_COMM_WORLD);
    return nanoseconds;
}

static inline double memcpy_4MiB(void) {
    static char *data;
    double nanoseconds = 1;
    if (!data) data = filled(8 * MIB);
    if (rank == 0) TIME(nanoseconds, 40, memcpy(data + 4 * MIB, data, 4 * MIB));
    MPI_Barrier(MPI_COMM_WORLD);
    return 4e3 * MIB / nanoseconds;
}

struct round { double floor, work; };

static inline int by_ratio(const void *left, const void *right) {
    const struct round *a = left, *b = right;
    return (a->work / a->floor > b->work / b->floor) - (a->work / a->floor < b->work / b->floor);
}

/* Alternates floor and work, and prints the round with the median ratio. `target` reads like "<= 1.5", or is empty. */
static inline void compare_rounds(int count, const char *name, const char *unit, double (*work)(void),
                                  const char *floor_name, double (*floor)(void), const char *target) {
    struct round rounds[MOST_ROUNDS];
    if (count > MOST_ROUNDS) count = MOST_ROUNDS;
    for (int i = 0; i < count; i++) {
        rounds[i].floor = floor();
        rounds[i].work = work();
    }
    if (rank != 0) return;
    qsort(rounds, count, sizeof *rounds, by_ratio);
    struct round median = rounds[count / 2];
    double ratio = median.work / median.floor;
    const char *verdict = "";
    if (*target) verdict = (*target == '<' ? ratio <= atof(target + 2) : ratio >= atof(target + 2)) ? "met" : "missed";
    printf("%-46s %9.1f %-4s  %-20s %9.1f %-4s %7.2f  %s %s\n", name, median.work, unit, floor_name, median.floor,
           unit, ratio, target, verdict);
    fflush(stdout);
}

#define COMPARE(name, unit, work, floor, target) compare_rounds(MOST_ROUNDS, name, unit, work, #floor, floor, target)

#endif
