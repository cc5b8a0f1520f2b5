/* The C side of the file calls: every form of access, callbacks, handles, counts and errors. */
#include "check.h"

static int rank, ranks;

static int count_of(const MPI_Status *status, MPI_Datatype type) {
    int count;
    MPI_Get_elements(status, type, &count);
    return count;
}

static MPI_File scratch_file(void) {
    MPI_File file;
    int mode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, found;
    CHECK(MPI_File_open(MPI_COMM_WORLD, "ufs:scratch", mode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_get_amode(file, &found);
    CHECK(found == mode);
    return file;
}

/* Form `form` moves one int: the view's first, or with the shared pointer one of the first `ranks`. */
#define ACCESS(form, verb)                                                                                  \
    switch (form) {                                                                                         \
    case 0: MPI_File_##verb(file, &value, 1, MPI_INT, &status); break;                                      \
    case 1: MPI_File_##verb##_all(file, &value, 1, MPI_INT, &status); break;                                \
    case 2: MPI_File_i##verb(file, &value, 1, MPI_INT, &request); break;                                    \
    case 3: MPI_File_i##verb##_all_c(file, &value, 1, MPI_INT, &request); break;                            \
    case 4: MPI_File_##verb##_all_begin(file, &value, 1, MPI_INT);                                          \
            MPI_File_##verb##_all_end(file, &value, &status); break;                                        \
    case 5: MPI_File_##verb##_at_c(file, 0, &value, 1, MPI_INT, &status); break;                            \
    case 6: MPI_File_##verb##_at_all(file, 0, &value, 1, MPI_INT, &status); break;                          \
    case 7: MPI_File_i##verb##_at(file, 0, &value, 1, MPI_INT, &request); break;                            \
    case 8: MPI_File_i##verb##_at_all(file, 0, &value, 1, MPI_INT, &request); break;                        \
    case 9: MPI_File_##verb##_at_all_begin(file, 0, &value, 1, MPI_INT);                                    \
            MPI_File_##verb##_at_all_end(file, &value, &status); break;                                     \
    case 10: MPI_File_##verb##_ordered(file, &value, 1, MPI_INT, &status); break;                           \
    case 11: MPI_File_##verb##_ordered_begin(file, &value, 1, MPI_INT);                                     \
             MPI_File_##verb##_ordered_end(file, &value, &status); break;                                   \
    case 12: MPI_File_##verb##_shared(file, &value, 1, MPI_INT, &status); break;                            \
    case 13: MPI_File_i##verb##_shared(file, &value, 1, MPI_INT, &request); break;                          \
    }

static void every_form(void) {
    MPI_File file = scratch_file();
    for (int form = 0; form < 14; form++)
        for (int is_read = 0; is_read < 2; is_read++) {
            int expected = 100 * form + rank, value = is_read ? -1 : expected, sum;
            MPI_Request request = MPI_REQUEST_NULL;
            MPI_Status status;
            MPI_Offset own, shared;
            MPI_File_set_view(file, form < 10 ? 4 * rank : 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
            if (is_read) { ACCESS(form, read) } else { ACCESS(form, write) }
            if (request != MPI_REQUEST_NULL) MPI_Wait(&request, &status);
            MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
            MPI_File_get_position(file, &own);
            MPI_File_get_position_shared(file, &shared);
            CHECK(count_of(&status, MPI_INT) == 1 && own == (form < 5) && shared == (form < 10 ? 0 : ranks));
            CHECK(sum == 100 * form * ranks + ranks * (ranks - 1) / 2 && (form >= 12 || value == expected));
        }
    MPI_File_close(&file);
    CHECK(file == MPI_FILE_NULL);
}

static void short_reads(void) {
    MPI_File file = scratch_file();
    MPI_File_write_at_all(file, 0, "abc", 3, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_Datatype bytes, letters;
    MPI_Type_vector(5, 1, 2, MPI_BYTE, &bytes);
    MPI_Type_vector(5, 1, 2, MPI_CHAR, &letters);
    MPI_Type_commit(&bytes);
    MPI_Type_commit(&letters);
    MPI_Status status;
    char scattered[] = ".........", plain[] = ".....", typed[] = ".........";
    MPI_File_read_at_all(file, 0, scattered, 1, bytes, &status);
    CHECK(count_of(&status, MPI_BYTE) == 3 && strcmp(scattered, "a.b.c....") == 0);
    MPI_File_read_at_all(file, 0, plain, 5, MPI_BYTE, &status);
    CHECK(count_of(&status, MPI_BYTE) == 3 && strcmp(plain, "abc..") == 0);
    MPI_File_read_at_all(file, 0, typed, 1, letters, &status);
    CHECK(count_of(&status, letters) == 3 && strcmp(typed, "a.b.c....") == 0);
    MPI_Type_free(&bytes);
    MPI_Type_free(&letters);
    MPI_File_close(&file);
}

static int one_byte(MPI_Datatype type, MPI_Aint *extent, void *state) {
    *extent = 1;
    return type == MPI_INT && state == &rank ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int narrow(void *memory, MPI_Datatype type, int count, void *stored, MPI_Offset position, void *state) {
    for (int i = 0; i < count; i++) {
        int value = ((int *)memory)[position + i];
        if (value > 127) return MPI_ERR_ARG;
        ((char *)stored)[i] = value;
    }
    return type == MPI_INT && state == &rank ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int widen(void *memory, MPI_Datatype type, int count, void *stored, MPI_Offset position, void *state) {
    for (int i = 0; i < count; i++) ((int *)memory)[position + i] = ((char *)stored)[i];
    return MPI_SUCCESS;
}

static void own_representation(void) {
    CHECK(MPI_Register_datarep("tiny", widen, narrow, one_byte, &rank) == MPI_SUCCESS);
    CHECK_CLASS(MPI_Register_datarep("tiny", widen, narrow, one_byte, NULL), MPI_ERR_DUP_DATAREP);
    MPI_File file = scratch_file();
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "ind_wr_buffer_size", "3");
    MPI_Datatype mine, etype, filetype;
    MPI_Type_vector(10, 1, ranks, MPI_INT, &mine);
    MPI_Type_commit(&mine);
    MPI_File_set_view(file, rank, MPI_INT, mine, "tiny", hints);
    MPI_Type_free(&mine);
    MPI_Info_free(&hints);

    char name[MPI_MAX_DATAREP_STRING];
    MPI_Offset displacement, size;
    MPI_Aint extent;
    MPI_File_get_view(file, &displacement, &etype, &filetype, name);
    MPI_File_get_type_extent(file, filetype, &extent);
    CHECK(displacement == rank && etype == MPI_INT && strcmp(name, "tiny") == 0 && extent == 9 * ranks + 1);
    MPI_Type_free(&filetype);

    int values[10], back[10];
    for (int i = 0; i < 10; i++) values[i] = i * ranks + rank;
    MPI_File_write_at_all(file, 0, values, 10, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 0, back, 10, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_get_size(file, &size);
    CHECK(size == 10 * ranks && memcmp(values, back, sizeof back) == 0);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    if (rank == ranks - 1) values[7] = 1000;
    CHECK_CLASS(MPI_File_write_all(file, values, 10, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_CONVERSION);
    MPI_File_close(&file);
}

static MPI_File blamed;
static int complaints;

static void complain(MPI_File *file, int *code, ...) {
    blamed = *file;
    complaints++;
}

/* The last rank alone is wrong each time. */
static void errors(void) {
    MPI_File file = scratch_file(), copy = file, other;
    MPI_Errhandler handler;
    MPI_File_create_errhandler(complain, &handler);
    MPI_File_set_errhandler(file, handler);
    MPI_Errhandler_free(&handler);
    int wrong = rank == ranks - 1 ? -1 : 0, length;
    CHECK_CLASS(MPI_File_write_all(file, &rank, wrong, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_File_write_ordered(file, &rank, wrong, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_File_read_at_all(file, wrong, NULL, 0, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_set_size(file, wrong), MPI_ERR_ARG);
    MPI_Datatype type = wrong ? MPI_DATATYPE_NULL : MPI_INT;
    CHECK_CLASS(MPI_File_set_view(file, 0, type, type, "native", MPI_INFO_NULL), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, rank ? "native" : NULL, MPI_INFO_NULL), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_open(MPI_COMM_WORLD, rank ? "scratch" : NULL, MPI_MODE_RDONLY, MPI_INFO_NULL, &other), MPI_ERR_ARG);
    int mode = MPI_MODE_RDONLY | (wrong & 1 << 20);
    CHECK_CLASS(MPI_File_open(MPI_COMM_WORLD, "scratch", mode, MPI_INFO_NULL, &other), MPI_ERR_AMODE);
    CHECK(other == MPI_FILE_NULL);

    if (rank == 0) MPI_File_delete("scratch", MPI_INFO_NULL);
    int code = MPI_File_close(&file);
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &length);
    CHECK(class_of(code) == MPI_ERR_NO_SUCH_FILE && strstr(text, "scratch") && file == MPI_FILE_NULL);
    CHECK(complaints == 7 && blamed == copy);
    CHECK_CLASS(MPI_File_sync(copy), MPI_ERR_FILE);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    every_form();
    short_reads();
    own_representation();
    errors();
    return MPI_Finalize();
}
