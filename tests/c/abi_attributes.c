/* Attributes and their callbacks, names, and info objects. */

#include "check.h"

static char deleted[16];
static int refusal = MPI_SUCCESS;

static int next_letter(MPI_Comm comm, int key, void *state, void *value, void *copy, int *flag) {
    CHECK(comm == MPI_COMM_WORLD && state == deleted);
    *(char **)copy = (char *)value + 1;
    *flag = 1;
    return refusal;
}

static int note(MPI_Comm comm, int key, void *value, void *state) {
    CHECK(size_of(comm) > 0);
    if (refusal == MPI_SUCCESS) strncat(deleted, value, 1);
    return refusal;
}

static void caching(void) {
    static char letters[] = "abcde";
    int keys[3], flag, type_key;
    char *value;
    MPI_Comm duplicate;
    MPI_Comm_create_keyval(next_letter, note, &keys[0], deleted);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note, &keys[1], NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keys[2], NULL);
    for (int i = 0; i < 3; i++) MPI_Comm_set_attr(MPI_COMM_WORLD, keys[i], &letters[2 * i]);
    MPI_Comm_dup(MPI_COMM_WORLD, &duplicate);
    MPI_Comm_get_attr(duplicate, keys[0], &value, &flag);
    CHECK(flag && *value == 'b');
    MPI_Comm_get_attr(duplicate, keys[2], &value, &flag);
    CHECK(!flag);

    refusal = MPI_ERR_OTHER;
    CHECK_CLASS(MPI_Comm_free(&duplicate), MPI_ERR_OTHER);
    refusal = MPI_SUCCESS;
    MPI_Comm_free_keyval(&keys[1]);
    CHECK_EQUAL(keys[1], MPI_KEYVAL_INVALID);
    MPI_Comm_free(&duplicate);
    MPI_Comm_set_attr(MPI_COMM_WORLD, keys[0], "x");
    CHECK(strcmp(deleted, "cba") == 0);

    refusal = MPI_ERR_ARG;
    CHECK_CLASS(MPI_Comm_dup(MPI_COMM_WORLD, &duplicate), MPI_ERR_ARG);
    CHECK(duplicate == MPI_COMM_NULL);
    refusal = MPI_SUCCESS;

    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, &type_key, NULL);
    MPI_Type_set_attr(MPI_INT, type_key, letters);
    MPI_Type_get_attr(MPI_INT, type_key, &value, &flag);
    CHECK(flag && value == letters);
    CHECK_CLASS(MPI_Comm_set_attr(MPI_COMM_WORLD, type_key, NULL), MPI_ERR_KEYVAL);
    CHECK_CLASS(MPI_Comm_set_attr(MPI_COMM_WORLD, MPI_TAG_UB, NULL), MPI_ERR_KEYVAL);

    /* MPI_Finalize deletes these first, the newest first, although the key is gone. */
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note, &keys[1], NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, keys[0], "2");
    MPI_Comm_set_attr(MPI_COMM_SELF, keys[1], "1");
    MPI_Comm_free_keyval(&keys[1]);
    deleted[0] = 0;
}

static void predefined_and_names(void) {
    char name[MPI_MAX_OBJECT_NAME], long_name[300] = "";
    int *value, flag, length;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &value, &flag);
    CHECK(flag && *value == 2147483647);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_IO, &value, &flag);
    CHECK(flag && *value == MPI_ANY_SOURCE);
    MPI_Type_get_name(MPI_DOUBLE_INT, name, &length);
    CHECK(strcmp(name, "MPI_DOUBLE_INT") == 0 && length == 14);
    MPI_Comm_get_name(MPI_COMM_NULL, name, &length);
    CHECK(strcmp(name, "MPI_COMM_NULL") == 0);
    MPI_Comm_set_name(MPI_COMM_SELF, memset(long_name, 'n', sizeof long_name - 1));
    MPI_Comm_get_name(MPI_COMM_SELF, name, &length);
    CHECK(length == MPI_MAX_OBJECT_NAME - 1 && name[length] == 0);
}

static void info_before_init(void) {
    MPI_Info info, copy;
    char text[MPI_MAX_INFO_KEY + 1];
    int length = 3, flag, count;
    MPI_Info_create(&info);
    MPI_Info_set(info, "first", "old");
    MPI_Info_set(info, "second", "2");
    MPI_Info_set(info, "first", "value");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(info, "first");
    MPI_Info_get_string(copy, "first", &length, text, &flag);
    CHECK(flag && length == 6 && strcmp(text, "va") == 0);
    MPI_Info_get(copy, "first", 3, text, &flag);
    CHECK(strcmp(text, "val") == 0);
    MPI_Info_get_nthkey(copy, 1, text);
    MPI_Info_get_nkeys(info, &count);
    CHECK(strcmp(text, "second") == 0 && count == 1);
    MPI_Info_free(&copy);
    MPI_Info_free(&info);
    MPI_Info_create_env(3, (char *[]){"program", "a", "b"}, &info);
    MPI_Info_get(info, "argv", 10, text, &flag);
    CHECK(flag && strcmp(text, "a b") == 0);
    MPI_Info_free(&info);
}

int main(void) {
    info_before_init();
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    predefined_and_names();
    caching();
    MPI_Finalize();
    CHECK(strcmp(deleted, "12xc") == 0);
    return 0;
}
