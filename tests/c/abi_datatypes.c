/* Datatype constructors, their contents in both widths, and packing. */

#include "check.h"

static void contents_come_back_as_given(void) {
    int lengths[] = {2, 1}, integers[3], counts[3], combiner;
    MPI_Aint places[] = {24, -8}, addresses[2], bound, extent;
    MPI_Datatype inner, outer, parts[2];
    MPI_Type_vector(3, 1, 2, MPI_INT, &inner);
    MPI_Type_create_struct(2, lengths, places, (MPI_Datatype[]){inner, MPI_DOUBLE}, &outer);
    MPI_Type_free(&inner);
    CHECK(inner == MPI_DATATYPE_NULL);
    MPI_Type_get_true_extent(outer, &bound, &extent);
    CHECK(bound == -8 && extent == 72);
    MPI_Type_get_envelope(outer, &counts[0], &counts[1], &counts[2], &combiner);
    CHECK(combiner == MPI_COMBINER_STRUCT && counts[0] == 3 && counts[1] == 2 && counts[2] == 2);
    CHECK_CLASS(MPI_Type_get_contents(outer, 3, 2, 1, integers, addresses, parts), MPI_ERR_ARG);
    MPI_Type_get_contents(outer, 3, 2, 2, integers, addresses, parts);
    CHECK(integers[0] == 2 && integers[1] == 2 && integers[2] == 1);
    CHECK(addresses[0] == 24 && addresses[1] == -8 && parts[1] == MPI_DOUBLE);
    inner = parts[0];
    MPI_Type_get_contents(inner, 3, 0, 1, integers, NULL, parts);
    CHECK(integers[0] == 3 && integers[1] == 1 && integers[2] == 2 && parts[0] == MPI_INT);
    MPI_Type_free(&inner);
    MPI_Type_free(&outer);
}

static void large_counts_have_their_own_array(void) {
    MPI_Count sizes[] = {1LL << 33}, subsizes[] = {1LL << 32}, starts[] = {5}, large[3], size;
    int integers[2], small;
    MPI_Datatype type, old;
    MPI_Type_create_subarray_c(1, sizes, subsizes, starts, MPI_ORDER_C, MPI_BYTE, &type);
    MPI_Type_size(type, &small);
    MPI_Type_size_c(type, &size);
    CHECK(small == MPI_UNDEFINED && size == subsizes[0]);
    CHECK_CLASS(MPI_Type_get_envelope(type, &small, &small, &small, &small), MPI_ERR_TYPE);
    MPI_Type_get_contents_c(type, 2, 0, 3, 1, integers, NULL, large, &old);
    CHECK(integers[0] == 1 && integers[1] == MPI_ORDER_C && old == MPI_BYTE);
    CHECK(large[0] == sizes[0] && large[1] == subsizes[0] && large[2] == 5);
    MPI_Type_free(&type);
}

static void unnamed_predefined_types_have_one_handle(void) {
    MPI_Datatype one, other;
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &one);
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &other);
    CHECK(one == other);
    CHECK_CLASS(MPI_Type_free(&one), MPI_ERR_TYPE);
    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &one);
    MPI_Type_get_value_index(MPI_INT, MPI_DOUBLE, &other);
    CHECK(one == MPI_DOUBLE_INT && other == MPI_DATATYPE_NULL);
}

static void habits_from_mpich_work(void) {
    MPI_Request request;
    MPI_Status status;
    MPI_Win window;
    double truths[] = {0.5, 0}, others[] = {-2, 3};
    int is_cancelled;
    char *base;
    CHECK_EQUAL(MPI_Send(NULL, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, MPI_COMM_WORLD), MPI_SUCCESS);
    MPI_Reduce_local(truths, others, 2, MPI_DOUBLE, MPI_LXOR);
    CHECK(others[0] == 0 && others[1] == 1);
    MPI_Win_allocate(1, 1, MPI_INFO_NULL, MPI_COMM_SELF, &base, &window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(base, 0, MPI_BYTE, 0, 0, 0, MPI_BYTE, MPI_SUM, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    MPI_Issend(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF, &request);
    MPI_Cancel(&request);
    MPI_Request_get_status(request, &is_cancelled, &status);
    CHECK(is_cancelled && !MPI_Test_cancelled(&status, &is_cancelled) && is_cancelled);
    MPI_Request_free(&request);
#ifdef MPIX_C_FLOAT16
    unsigned short halves[] = {0x3c00, 0x4000};
    MPI_Reduce_local(&halves[0], &halves[1], 1, MPIX_C_FLOAT16, MPI_SUM);
    CHECK_EQUAL(halves[1], 0x4200);
#endif
}

static void packing_keeps_to_its_buffer(void) {
    int values[] = {1, -1, 0x01020304}, back[3] = {0}, position = 4;
    unsigned char packed[12];
    MPI_Aint at = 0;
    MPI_Datatype ends;
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    CHECK_CLASS(MPI_Pack(values, 1, ends, packed, 12, &position, MPI_COMM_WORLD), MPI_ERR_TYPE);
    MPI_Type_commit(&ends);
    CHECK_CLASS(MPI_Pack(values, 1, ends, packed, 11, &position, MPI_COMM_WORLD), MPI_ERR_TRUNCATE);
    MPI_Pack(values, 1, ends, packed, 12, &position, MPI_COMM_WORLD);
    CHECK_EQUAL(position, 12);
    position = 4;
    MPI_Unpack(packed, 12, &position, back, 2, MPI_INT, MPI_COMM_WORLD);
    CHECK(back[0] == 1 && back[1] == values[2] && back[2] == 0);
    MPI_Pack_external("external32", values, 1, ends, packed, 8, &at);
    CHECK(at == 8 && !memcmp(packed, "\0\0\0\1\1\2\3\4", 8));
    MPI_Type_free(&ends);
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    contents_come_back_as_given();
    large_counts_have_their_own_array();
    unnamed_predefined_types_have_one_handle();
    habits_from_mpich_work();
    packing_keeps_to_its_buffer();
    return MPI_Finalize();
}
