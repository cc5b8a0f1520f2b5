/* The patterns that have targets. Arguments choose some by their names. */
// ranks: 2
#include "files.h"

#include <sys/resource.h>

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

int main(int argc, char **argv) {
    static const struct { const char *name; long piece; double write, read; } PATTERNS[] = {
        {"4 MiB pieces", CHUNK, 0.95, 0.95}, {"64 KiB pieces", 65536, 0.95, 0}, {"1 KiB pieces", 1024, 0.95, 0.7},
        {"8-byte pieces", 8, 0.95, 0.6},      {"3-D blocks", 0, 0.95, 0}};
    bench_begin(&argc, &argv);
    files_begin(512);
    long before = peak_kib(), growth;

    for (size_t i = 0; i < sizeof PATTERNS / sizeof *PATTERNS; i++) {
        int is_chosen = argc < 2;
        for (int word = 1; word < argc; word++) is_chosen |= strstr(PATTERNS[i].name, argv[word]) != NULL;
        if (!is_chosen) continue;
        char write[64], read[64];
        snprintf(write, sizeof write, "collective write, %s", PATTERNS[i].name);
        snprintf(read, sizeof read, "collective read, %s", PATTERNS[i].name);
        piece = PATTERNS[i].piece / WORD;
        describe_share();
        write_and_read(write, PATTERNS[i].write, read, PATTERNS[i].read);
        if (!piece) measure("collective write and sync, 3-D blocks", write_all_and_sync, "best_synced", best_synced, 0.9);
        MPI_Type_free(&filetype);
    }
    remove_file();
    before = peak_kib() - before;
    MPI_Reduce(&before, &growth, 1, MPI_LONG, MPI_MAX, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("%-46s %9.1f MiB   <= 64 %s\n", "most memory that a rank took for it", growth / 1024.0,
                          growth <= 64 * 1024 ? "met" : "missed");
    return bench_end();
}
