/* Small file calls, beside the system calls that they make. */
// ranks: 2
#include "calls.h"

#include <fcntl.h>

enum { MODE = MPI_MODE_CREATE | MPI_MODE_RDWR };
static const char PATH[] = "small.bench";

static MPI_File file;
static MPI_Request request;
static int descriptor;

#define PLACE (((run_ & 63) * 2 + rank) * bytes)
#define FILE_CALL(name, ...) TIMER(name, 2000, __VA_ARGS__)

FILE_CALL(plain_write, if (pwrite(descriptor, sent, bytes, PLACE) != bytes) MPI_Abort(WORLD, 1))
FILE_CALL(write_at, MPI_File_write_at(file, PLACE, sent, bytes, MPI_BYTE, MPI_STATUS_IGNORE))
FILE_CALL(write_at_all, MPI_File_write_at_all(file, PLACE, sent, bytes, MPI_BYTE, MPI_STATUS_IGNORE))
FILE_CALL(read_at, MPI_File_read_at(file, PLACE, received, bytes, MPI_BYTE, MPI_STATUS_IGNORE))
FILE_CALL(iwrite_at, MPI_File_iwrite_at(file, PLACE, sent, bytes, MPI_BYTE, &request); MPI_Wait(&request, MPI_STATUS_IGNORE))
FILE_CALL(iread_at, MPI_File_iread_at(file, PLACE, received, bytes, MPI_BYTE, &request); MPI_Wait(&request, MPI_STATUS_IGNORE))
TIMER(open_close, 200, MPI_File_open(WORLD, PATH, MODE, MPI_INFO_NULL, &file); MPI_File_close(&file))
TIMER(plain_open_close, 200, close(open(PATH, O_RDWR)); MPI_Barrier(WORLD))

int main(int argc, char **argv) {
    calls_begin(&argc, &argv);
    bytes = 64;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    open_close();
    COMPARE("File_open and File_close", "ns", open_close, plain_open_close, "<= 5");
    MPI_File_open(WORLD, PATH, MODE | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    descriptor = open(PATH, O_RDWR);
    COMPARE("write of 64 bytes", "ns", write_at, plain_write, "<= 1.15");
    COMPARE("collective write of 64 bytes", "ns", write_at_all, plain_write, "<= 1.5");
    COMPARE("nonblocking write of 64 bytes", "ns", iwrite_at, write_at, "<= 1.5");
    COMPARE("nonblocking read of 64 bytes", "ns", iread_at, read_at, "<= 1.5");
    close(descriptor);
    MPI_File_close(&file);
    return bench_end();
}
