/* usage: DIRECTORY KEEP [restore | save STEP | background STEP]...
 * Rank 0 prints each restored step. A rank that gets an error prints it and stops. */
#include <transom.h>

#include "check.h"

enum { ROWS = 50, COLUMNS = 30, HALO = 2, COUNTS = 7 };

static double field[ROWS + 2 * HALO][COLUMNS];
static short counts[COUNTS];
static int64_t first_row, rows, own_counts;

static void visit(int64_t step, int fill) {
    for (int row = 0; row < rows; row++)
        for (int column = 0; column < COLUMNS; column++) {
            double value = step * 10000 + (first_row + row) * COLUMNS + column;
            if (fill) field[HALO + row][column] = value;
            CHECK_EQUAL(field[HALO + row][column], value);
        }
    CHECK(field[HALO - 1][0] == 0 && field[HALO + rows][0] == 0);
    for (int index = 0; index < own_counts; index++) {
        if (fill) counts[index] = step + index;
        CHECK_EQUAL(counts[index], step + index);
    }
}

#define TRY(call) for (int code = (call); code != MPI_SUCCESS;) return code

static int run(char **words, transom_checkpoints *saved) {
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    first_row = ROWS * rank / size;
    rows = ROWS * (rank + 1) / size - first_row;
    own_counts = rank == size - 1 ? COUNTS : 0;
    int64_t sizes[] = {ROWS, COLUMNS}, subsizes[] = {rows, COLUMNS}, starts[] = {first_row, 0}, halos[] = {HALO, 0};
    int64_t all_counts = COUNTS, zero = 0, step;

    TRY(transom_checkpoints_open(MPI_COMM_WORLD, words[0], atoi(words[1]), saved));
    TRY(transom_checkpoints_add(*saved, "field", field, MPI_DOUBLE, 2, sizes, subsizes, starts, halos, MPI_ORDER_C));
    TRY(transom_checkpoints_add(*saved, "counts", own_counts ? counts : NULL, MPI_SHORT, 1, &all_counts, &own_counts,
                                &zero, NULL, MPI_ORDER_FORTRAN));
    for (words += 2; *words; words++) {
        if (!strcmp(*words, "restore")) {
            char note[32] = "";
            int length = sizeof note, found;
            TRY(transom_checkpoints_restore(*saved, &step));
            TRY(transom_checkpoints_get_metadata(*saved, "note", &length, note, &found));
            CHECK_EQUAL(found ? atoi(note) : -1, step);
            if (step >= 0) visit(step, 0);
            if (rank == 0) printf("restored %lld\n", (long long)step);
            continue;
        }
        int in_background = !strcmp(*words++, "background");
        visit(step = atoi(*words), 1);
        TRY(transom_checkpoints_set_metadata(*saved, "note", *words));
        TRY((in_background ? transom_checkpoints_save_in_background : transom_checkpoints_save)(*saved, step));
        visit(0, 1);
    }
    return transom_checkpoints_close(saved);
}

int main(int argc, char **argv) {
    char text[MPI_MAX_ERROR_STRING];
    transom_checkpoints saved = 0;
    int length;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int code = run(argv + 1, &saved);
    if (code != MPI_SUCCESS) {
        MPI_Error_string(code, text, &length);
        for (char *newline; (newline = strchr(text, '\n'));) *newline = ' ';
        printf("error: %s\n", text);
    }
    if (saved) transom_checkpoints_close(&saved);
    return MPI_Finalize();
}
