/* The last rank can map no more memory, and so start no thread. No collective call may hang. */
#include <sys/resource.h>

#include "check.h"

enum { COUNT = 1 << 18 };

static int values[COUNT], back[COUNT];

static void limit_memory(int is_limited) {
    struct rlimit limit;
    if (rank_in(MPI_COMM_WORLD) < size_of(MPI_COMM_WORLD) - 1) return;
    getrlimit(RLIMIT_AS, &limit);
    limit.rlim_cur = is_limited ? 1 << 20 : limit.rlim_max;
    CHECK_EQUAL(setrlimit(RLIMIT_AS, &limit), 0);
}

static int write_short_of_memory(MPI_File file, int is_nonblocking) {
    MPI_Request request;
    limit_memory(1);
    int code = is_nonblocking ? MPI_File_iwrite_at_all(file, 0, values, COUNT, MPI_INT, &request)
                              : MPI_File_write_at_all(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE);
    if (is_nonblocking && code == MPI_SUCCESS) code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    limit_memory(0);
    return class_of(code);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    MPI_Datatype spaced;
    MPI_Info info;
    MPI_File file;
    MPI_Type_create_resized(MPI_INT, 0, 4 * size, &spaced);
    MPI_Type_commit(&spaced);
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_nodes", "1");
    MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, info, &file);
    MPI_File_set_view(file, 4 * rank, MPI_INT, spaced, "external32", MPI_INFO_NULL);
    /* Small allocations are served from this gap in the heap. */
    void *volatile gap = malloc(100 << 10), *volatile end = malloc(100 << 10);
    free(gap);

    /* First the staging memory is refused, and once that exists the buffer for conversions. */
    CHECK_EQUAL(write_short_of_memory(file, 0), MPI_ERR_NO_MEM);
    CHECK_CLASS(MPI_File_write_at_all(file, 0, values, 16, MPI_INT, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_EQUAL(write_short_of_memory(file, 0), MPI_ERR_NO_MEM);

    /* Native data needs no buffer, and a call that gets no thread runs without one. */
    MPI_File_set_view(file, 4 * rank, MPI_INT, spaced, "native", MPI_INFO_NULL);
    for (int index = 0; index < COUNT; index++) values[index] = index * size + rank;
    CHECK_EQUAL(write_short_of_memory(file, 1), MPI_SUCCESS);
    CHECK_CLASS(MPI_File_read_at_all(file, 0, back, COUNT, MPI_INT, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK(memcmp(values, back, sizeof back) == 0);

    free(end);
    MPI_File_close(&file);
    MPI_Info_free(&info);
    MPI_Type_free(&spaced);
    return MPI_Finalize();
}
