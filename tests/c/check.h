/* Checks for the test programs. A failed one prints its line and ends the job. */

#ifndef CHECK_H
#define CHECK_H

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

static inline void check_equal(long long found, long long wanted, const char *text, const char *file, int line) {
    if (found != wanted) {
        fprintf(stderr, "%s:%d: %s is %lld, not %lld\n", file, line, text, found, wanted);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static inline int class_of(int code) {
    int class = -1;
    MPI_Error_class(code, &class);
    return class;
}

static inline int rank_in(MPI_Comm comm) {
    int rank = -1;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static inline int size_of(MPI_Comm comm) {
    int size = -1;
    MPI_Comm_size(comm, &size);
    return size;
}

#define CHECK_EQUAL(found, wanted) check_equal((long long)(found), (long long)(wanted), #found, __FILE__, __LINE__)
#define CHECK(condition) CHECK_EQUAL(!!(condition), 1)
/* The call, under MPI_ERRORS_RETURN, fails with this class. */
#define CHECK_CLASS(call, class) CHECK_EQUAL(class_of(call), class)

#endif
