/* What the suite's configure script would find on 64-bit Linux with Transom. */
#pragma once

#define HAVE_GETRUSAGE 1
#define HAVE_H_ADDR_LIST 1
#define HAVE_MEMORY_H 1
#define HAVE_PTHREAD_H 1
#define HAVE_PTHREAD_BARRIER_INIT 1
#define HAVE_STDARG_H 1
#define HAVE_STDINT_H 1
#define HAVE_STDLIB_H 1
#define HAVE_STRING_H 1
#define HAVE_STRINGS_H 1
#define HAVE_SYS_RESOURCE_H 1
#define HAVE_SYS_TIME_H 1
#define HAVE_UNISTD_H 1
#define THREAD_PACKAGE_NAME THREAD_PACKAGE_POSIX

#define HAVE__BOOL 1
#define HAVE_FLOAT__COMPLEX 1
#define HAVE_DOUBLE__COMPLEX 1
#define HAVE_LONG_DOUBLE 1
#define HAVE_LONG_DOUBLE__COMPLEX 1
#define HAVE_LONG_LONG 1
#define USE_LONG_DOUBLE_COMPLEX 1
#define HAVE_MPI_INTEGER16 1
#define POINTERINT_t long
#define SIZEOF_MPI_OFFSET 8

#define HAVE_MPI_IO 1
#define HAVE_MPI_SPAWN 1
#define HAVE_MPI_WIN_CREATE 1
#define MPIO_USES_MPI_REQUEST

/* Without these, some tests check nothing unless the library is MPICH. */
#define TEST_HINDEXED_BLOCK 1
#define TEST_NEIGHB_COLL 1
