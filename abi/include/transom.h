/* Distributed arrays and checkpoints for MPI programs. docs/arrays.md and docs/checkpoints.md
 * explain them.
 *
 * Every function returns an MPI error code, and first calls the error handler of the communicator
 * that the array or the checkpoints were made on. Functions are collective unless they say "Local".
 *
 * Boxes are given as in MPI_Type_create_subarray: the whole array has `sizes`, the box has
 * `subsizes` from the zero-based `starts`, and `order` is MPI_ORDER_C or MPI_ORDER_FORTRAN.
 * Where a function takes `strides`, they are the bytes from an element to the next along each
 * axis, and `block` is the box's first element. That describes padding, a plane of a larger array
 * or one member of an array of structs. With NULL for `strides` the block has no gaps, and begins
 * with its halos if it has any. */

#ifndef TRANSOM_H
#define TRANSOM_H

#include <mpi.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Arrays ---- */

/* A distributed array. Zero is never one. */
typedef int transom_array;

/* Makes an array of zeros, with one block on each rank and halos[i] ghost cells on both sides of
 * axis i. Where periods[i] is true, the two ends fill each other's halos. grid[i] fixes the number
 * of ranks along axis i, unless it is 0. Each of the three may be NULL for zeros. With `corners`,
 * exchanges also fill the edges and corners of the halo. */
int transom_array_create(MPI_Comm comm, MPI_Datatype datatype, int ndims, const int64_t *sizes, const int64_t *halos,
                         const int *periods, const int *grid, int corners, int order, transom_array *array);

/* Makes an array of memory that the program has, which must stay valid until the array is freed.
 * The ranks' boxes must cover the array without overlapping. There are halos[i] ghost cells before
 * the box along axis i, and upper_halos[i] after it, or as many if that is NULL. */
int transom_array_wrap(MPI_Comm comm, void *block, MPI_Datatype datatype, int ndims, const int64_t *sizes,
                       const int64_t *subsizes, const int64_t *starts, const int64_t *strides, const int64_t *halos,
                       const int64_t *upper_halos, const int *periods, int corners, int order, transom_array *array);

/* Gives this rank's box, and stores in the pointer at `block` where its halos begin. In a created
 * array the box and its halos have no gaps. Each result may be NULL. Local. */
int transom_array_get_block(transom_array array, void *block, int64_t *starts, int64_t *subsizes);

/* Fills the halos of all the arrays in one synchronisation. All ranks list them in the same order. */
int transom_array_exchange_halos(int count, const transom_array *arrays);

/* The same in two halves. In between, the program may read its own cells, but must not write them
 * or touch the halos. */
int transom_array_begin_exchange(int count, const transom_array *arrays);
int transom_array_end_exchange(int count, const transom_array *arrays);

/* Copies the elements to an array of the same shape, type and ranks, whatever the boxes and orders. */
int transom_array_redistribute(transom_array from, transom_array to);

/* Copy the array to or from `whole`, which has its order and counts only on the root. */
int transom_array_gather(transom_array array, int root, void *whole);
int transom_array_scatter(transom_array array, int root, const void *whole);

/* Sets the handle to zero. A created array's memory goes once no checkpoints have it. Local. */
int transom_array_free(transom_array *array);

/* ---- Checkpoints ---- */

/* An open directory of checkpoints. Zero is never one. */
typedef int transom_checkpoints;

/* Creates the directory if need be and locks it against other jobs.
 * The newest `keep` checkpoints remain after each save, and so does any of a later step than
 * this job has restored or saved. */
int transom_checkpoints_open(MPI_Comm comm, const char *directory, int keep, transom_checkpoints *checkpoints);

/* The functions that add say what is saved and restored from then on. All ranks add the same names
 * in the same order. The memory must stay valid until the name is added again or removed, or the
 * close. But for blocks, a name that is given again replaces the old entry. */

/* Adds a distributed array. Local. */
int transom_checkpoints_add_array(transom_checkpoints checkpoints, const char *name, transom_array array);

/* Adds this rank's box of an array, and checks that the ranks' boxes cover it without overlapping.
 * `block` has halos[i] ghost cells on both sides of axis i, or none if `halos` is NULL. */
int transom_checkpoints_add(transom_checkpoints checkpoints, const char *name, void *block, MPI_Datatype datatype,
                            int ndims, const int64_t *sizes, const int64_t *subsizes, const int64_t *starts,
                            const int64_t *halos, int order);

/* Adds one more of this rank's boxes of an array; a rank that has none adds an empty one.
 * The next save or restore checks that all boxes cover the array. Local. */
int transom_checkpoints_add_block(transom_checkpoints checkpoints, const char *name, void *block,
                                  MPI_Datatype datatype, int ndims, const int64_t *sizes, const int64_t *subsizes,
                                  const int64_t *starts, const int64_t *strides, int order);

/* Adds data that every rank holds, which is a scalar if `ndims` is 0. Rank 0's is saved.
 * `datatype` and `fields` are as for records, but the datatype is no array. Local. */
int transom_checkpoints_add_replicated(transom_checkpoints checkpoints, const char *name, void *data,
                                       MPI_Datatype datatype, const char *fields, int ndims, const int64_t *sizes,
                                       int order);

/* Adds this rank's part of a list, such as its particles. Call it again whenever they have moved or
 * changed in number. `datatype` is a struct of numbers, with the C struct's extent, and `fields` names
 * its members, as in "position,id". For a number or a contiguous run of them, `fields` is NULL. Local. */
int transom_checkpoints_add_records(transom_checkpoints checkpoints, const char *name, void *records, int64_t count,
                                    MPI_Datatype datatype, const char *fields);

/* A restore keeps the records until the program has made room. On as many ranks as saved them, each
 * has its own; otherwise an even share. The first function tells how many those are. The second
 * copies them out, if a restore has left any, and adds that memory in place of the old. Local. */
int transom_checkpoints_count_records(transom_checkpoints checkpoints, const char *name, int64_t *count);
int transom_checkpoints_take_records(transom_checkpoints checkpoints, const char *name, void *records, int64_t count);

/* Forgets what was added under the name, such as blocks that have moved. Local. */
int transom_checkpoints_remove(transom_checkpoints checkpoints, const char *name);

/* Sets a note for later saves. Rank 0's notes are saved. Local. */
int transom_checkpoints_set_metadata(transom_checkpoints checkpoints, const char *key, const char *value);

/* Reads a note that was set or restored. The arguments are those of MPI_Info_get_string. Local. */
int transom_checkpoints_get_metadata(transom_checkpoints checkpoints, const char *key, int *buflen, char *value,
                                     int *flag);

/* Looks for checkpoints. `count` brings the room in `steps`, and takes back how many there are.
 * The steps of as many of the newest as fit are stored, from the oldest. */
int transom_checkpoints_list(transom_checkpoints checkpoints, int *count, int64_t *steps);

/* Give the shape of an array, and a note, in a checkpoint that the latest listing has found.
 * `sizes` has room for 7. `ndims` is -1 if there is no such array. Local. */
int transom_checkpoints_get_listed_shape(transom_checkpoints checkpoints, int64_t step, const char *name, int *ndims,
                                         int64_t *sizes);
int transom_checkpoints_get_listed_metadata(transom_checkpoints checkpoints, int64_t step, const char *key,
                                            int *buflen, char *value, int *flag);

/* Fills the arrays and the notes from the newest sound checkpoint and gives its step.
 * If there are no checkpoints, it gives -1 and changes nothing else. */
int transom_checkpoints_restore(transom_checkpoints checkpoints, int64_t *step);

/* The same from the checkpoint of `step`. It fails if there is none, or if that is damaged. */
int transom_checkpoints_restore_step(transom_checkpoints checkpoints, int64_t step);

/* Reads any one box of an array on each rank, and changes nothing else. */
int transom_checkpoints_read_part(transom_checkpoints checkpoints, int64_t step, const char *name, void *block,
                                  MPI_Datatype datatype, int ndims, const int64_t *sizes, const int64_t *subsizes,
                                  const int64_t *starts, const int64_t *strides, int order);

/* Returns once a new checkpoint is durable. */
int transom_checkpoints_save(transom_checkpoints checkpoints, int64_t step);

/* Returns once the arrays are copied in memory; a thread saves the copy. Its error is
 * reported by the next wait, save, restore or close, or else by MPI_Finalize or
 * MPI_Session_finalize, which wait for it. */
int transom_checkpoints_save_in_background(transom_checkpoints checkpoints, int64_t step);

/* From now on a save goes to the host's memory and to a partner host first, and on to the directory
 * as often as that keeps up. A restore takes the newest checkpoint of any level. */
int transom_checkpoints_use_levels(transom_checkpoints checkpoints);

/* Whether it is time to save, by the pause of the last save and the job's mean time between failures. */
int transom_checkpoints_is_due(transom_checkpoints checkpoints, double mtbf_seconds, int *flag);

/* Waits until the save in the background, if there is one, is in the directory. Local. */
int transom_checkpoints_wait(transom_checkpoints checkpoints);

/* Waits likewise, unlocks the directory and sets the handle to zero. Call it before MPI_Finalize. */
int transom_checkpoints_close(transom_checkpoints *checkpoints);

#ifdef __cplusplus
}
#endif

#endif
