/* A set of cases, each a mistake and its correct twin. usage: PROGRAM CASE right|wrong
 * A comment such as "at: name" lets a test find the number of its line. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define CASE(name) {#name, name}

static int rank, size, wrong;

struct test_case {
    const char *name;
    void (*run)(void);
};

static inline MPI_Win window_of(int ints, const char *name) {
    int *base;
    MPI_Win win;
    MPI_Win_allocate(ints * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &base, &win); /* at: window */
    MPI_Win_set_name(win, name);
    return win;
}

/* The ranks from `first` to `last`. */
static inline MPI_Group group_of(int first, int last) {
    MPI_Group all, some;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_range_incl(all, 1, (int[][3]){{first, last, 1}}, &some);
    MPI_Group_free(&all);
    return some;
}

static inline MPI_File scratch_file(void) {
    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(WORLD, "out.dat", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file); /* at: file */
    return file;
}

/* Cases whose names begin with "threads" get MPI_THREAD_MULTIPLE. */
static int run_case(int argc, char **argv, const struct test_case *cases) {
    if (argc != 3) return 2;
    int level = strncmp(argv[1], "threads", 7) ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE;
    MPI_Init_thread(&argc, &argv, level, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    wrong = !strcmp(argv[2], "wrong");
    while (cases->name && strcmp(cases->name, argv[1])) cases++;
    if (!cases->name) return 2;
    cases->run();
    MPI_Finalize(); /* at: finalize */
    return 0;
}
