/* Checkpoints for MPI programs: atomic, durable, and readable on any number of ranks.
 *
 * Every function returns an MPI error code, and first calls the error handler of the
 * communicator that the checkpoints were opened on. All but the metadata functions and
 * transom_checkpoints_wait are collective. */

#ifndef TRANSOM_H
#define TRANSOM_H

#include <mpi.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An open directory of checkpoints. Zero is never one. */
typedef int transom_checkpoints;

/* Creates the directory if need be and locks it against other jobs.
 * The newest `keep` checkpoints remain after each save, and so does any of a later step than
 * this job has restored or saved. */
int transom_checkpoints_open(MPI_Comm comm, const char *directory, int keep, transom_checkpoints *checkpoints);

/* Adds an array to what is saved and restored; a name that is given again replaces the old entry.
 * As in MPI_Type_create_subarray, the whole array has `sizes`, this rank owns `subsizes` from the
 * zero-based `starts`, and `order` is MPI_ORDER_C or MPI_ORDER_FORTRAN. The ranks' boxes must
 * cover the array without overlapping. `block` holds this rank's box with halos[i] ghost cells
 * on both sides of axis i, or with none if `halos` is NULL, and must stay valid until the close. */
int transom_checkpoints_add(transom_checkpoints checkpoints, const char *name, void *block, MPI_Datatype datatype,
                            int ndims, const int64_t *sizes, const int64_t *subsizes, const int64_t *starts,
                            const int64_t *halos, int order);

/* Sets a note for later saves. Rank 0's notes are saved. */
int transom_checkpoints_set_metadata(transom_checkpoints checkpoints, const char *key, const char *value);

/* Reads a note that was set or restored. The arguments are those of MPI_Info_get_string. */
int transom_checkpoints_get_metadata(transom_checkpoints checkpoints, const char *key, int *buflen, char *value,
                                     int *flag);

/* Fills the arrays and the notes from the newest sound checkpoint and gives its step.
 * If there are no checkpoints, it gives -1 and changes nothing else. */
int transom_checkpoints_restore(transom_checkpoints checkpoints, int64_t *step);

/* Returns once a new checkpoint is durable. */
int transom_checkpoints_save(transom_checkpoints checkpoints, int64_t step);

/* Returns once the arrays are copied in memory; a thread saves the copy. Its error is
 * reported by the next wait, save, restore or close, or else by MPI_Finalize or
 * MPI_Session_finalize, which wait for it. */
int transom_checkpoints_save_in_background(transom_checkpoints checkpoints, int64_t step);

/* Waits for the save in the background, if there is one. */
int transom_checkpoints_wait(transom_checkpoints checkpoints);

/* Waits likewise, unlocks the directory and sets the handle to zero. Call it before MPI_Finalize. */
int transom_checkpoints_close(transom_checkpoints *checkpoints);

#ifdef __cplusplus
}
#endif

#endif
