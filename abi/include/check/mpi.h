/* What `mpicc --check` puts before mpi.h: the commonest calls tell the library what the compiler
 * knows of their buffers. Define TRANSOM_PLAIN_CALLS where a source file declares or defines these
 * functions itself, or passes them a compound literal with commas. */
#pragma GCC system_header
#include_next <mpi.h>

#if !defined TRANSOM_CHECK_H && !defined TRANSOM_PLAIN_CALLS && !defined __cplusplus && !defined __GFORTRAN__
#define TRANSOM_CHECK_H

#include <stddef.h>
#include <stdint.h>

void transom_check_buffer(const char *call, uintptr_t address, size_t room, size_t format, size_t element, int64_t count, uintptr_t datatype);

/* One of 1 for integers, 2 for real and 3 for complex numbers, and the size. Characters may be anything. */
#define TRANSOM_AS_(type, format) type *: format << 8 | sizeof(type), const type *: format << 8 | sizeof(type),
#define TRANSOM_INTEGER_(type) TRANSOM_AS_(type, 1) TRANSOM_AS_(unsigned type, 1)
#define TRANSOM_ELEMENT_(buffer)                                                                                     \
    _Generic((buffer), TRANSOM_INTEGER_(short) TRANSOM_INTEGER_(int) TRANSOM_INTEGER_(long) TRANSOM_INTEGER_(long long) \
             TRANSOM_AS_(float, 2) TRANSOM_AS_(double, 2) TRANSOM_AS_(long double, 2) TRANSOM_AS_(float _Complex, 3)  \
             TRANSOM_AS_(double _Complex, 3) default: 0)

/* Each argument is evaluated once. */
#define TRANSOM_BUFFER_(call, buffer, count, datatype)                                                         \
    __extension__({                                                                                            \
        uintptr_t transom_at_ = (uintptr_t)(buffer);                                                           \
        transom_check_buffer(#call, transom_at_, __builtin_dynamic_object_size((const void *)(buffer), 0),     \
                             TRANSOM_ELEMENT_(buffer) >> 8, TRANSOM_ELEMENT_(buffer) & 255, count, (uintptr_t)datatype); \
        (void *)transom_at_;                                                                                   \
    })
#define TRANSOM_ONE_(call, buffer, count, datatype, ...)                                                       \
    __extension__({                                                                                            \
        int transom_count_ = (count);                                                                          \
        MPI_Datatype transom_type_ = (datatype);                                                               \
        call(TRANSOM_BUFFER_(call, buffer, transom_count_, transom_type_), transom_count_, transom_type_, __VA_ARGS__); \
    })
#define TRANSOM_TWO_(call, from, into, count, datatype, ...)                                                   \
    __extension__({                                                                                            \
        int transom_count_ = (count);                                                                          \
        MPI_Datatype transom_type_ = (datatype);                                                               \
        call(TRANSOM_BUFFER_(call, from, transom_count_, transom_type_),                                       \
             TRANSOM_BUFFER_(call, into, transom_count_, transom_type_), transom_count_, transom_type_, __VA_ARGS__); \
    })

#define MPI_Send(...) TRANSOM_ONE_(MPI_Send, __VA_ARGS__)
#define MPI_Bsend(...) TRANSOM_ONE_(MPI_Bsend, __VA_ARGS__)
#define MPI_Rsend(...) TRANSOM_ONE_(MPI_Rsend, __VA_ARGS__)
#define MPI_Ssend(...) TRANSOM_ONE_(MPI_Ssend, __VA_ARGS__)
#define MPI_Isend(...) TRANSOM_ONE_(MPI_Isend, __VA_ARGS__)
#define MPI_Ibsend(...) TRANSOM_ONE_(MPI_Ibsend, __VA_ARGS__)
#define MPI_Irsend(...) TRANSOM_ONE_(MPI_Irsend, __VA_ARGS__)
#define MPI_Issend(...) TRANSOM_ONE_(MPI_Issend, __VA_ARGS__)
#define MPI_Send_init(...) TRANSOM_ONE_(MPI_Send_init, __VA_ARGS__)
#define MPI_Recv(...) TRANSOM_ONE_(MPI_Recv, __VA_ARGS__)
#define MPI_Irecv(...) TRANSOM_ONE_(MPI_Irecv, __VA_ARGS__)
#define MPI_Recv_init(...) TRANSOM_ONE_(MPI_Recv_init, __VA_ARGS__)
#define MPI_Mrecv(...) TRANSOM_ONE_(MPI_Mrecv, __VA_ARGS__)
#define MPI_Sendrecv(...) TRANSOM_ONE_(MPI_Sendrecv, __VA_ARGS__)
#define MPI_Sendrecv_replace(...) TRANSOM_ONE_(MPI_Sendrecv_replace, __VA_ARGS__)
#define MPI_Bcast(...) TRANSOM_ONE_(MPI_Bcast, __VA_ARGS__)
#define MPI_Ibcast(...) TRANSOM_ONE_(MPI_Ibcast, __VA_ARGS__)
#define MPI_Put(...) TRANSOM_ONE_(MPI_Put, __VA_ARGS__)
#define MPI_Get(...) TRANSOM_ONE_(MPI_Get, __VA_ARGS__)
#define MPI_Accumulate(...) TRANSOM_ONE_(MPI_Accumulate, __VA_ARGS__)
#define MPI_Rput(...) TRANSOM_ONE_(MPI_Rput, __VA_ARGS__)
#define MPI_Rget(...) TRANSOM_ONE_(MPI_Rget, __VA_ARGS__)
#define MPI_Allreduce(...) TRANSOM_TWO_(MPI_Allreduce, __VA_ARGS__)
#define MPI_Iallreduce(...) TRANSOM_TWO_(MPI_Iallreduce, __VA_ARGS__)
#define MPI_Scan(...) TRANSOM_TWO_(MPI_Scan, __VA_ARGS__)

#endif
