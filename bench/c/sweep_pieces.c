/* Collective access to interleaved pieces of 4 bytes to 16 MiB. */
// ranks: 2
#include "files.h"

int main(int argc, char **argv) {
    bench_begin(&argc, &argv);
    files_begin(256);
    for (piece = 1; piece * WORD <= 16 * MIB; piece *= 2) {
        char write[64], read[64];
        snprintf(write, sizeof write, "collective write by piece size @ %ld", piece * WORD);
        snprintf(read, sizeof read, "collective read by piece size @ %ld", piece * WORD);
        describe_share();
        write_and_read(write, 0, read, 0);
        MPI_Type_free(&filetype);
    }
    remove_file();
    return bench_end();
}
