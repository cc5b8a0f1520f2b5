/* Long messages, puts and gets between two hosts, while the other end makes no MPI call. */

#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

#define MOST (5 << 20)
static const int lengths[] = {1, 8, 200, 32768, 32769, 65535, 65536, 300001, MOST};
static int rank;

static unsigned char pattern(long at, int round) { return at * 7 + (at >> 9) + round; }
static void fill(unsigned char *data, int len, int round) { for (int at = 0; at < len; at++) data[at] = pattern(at, round); }
static void check(unsigned char *data, int len, int step, int round) { for (long at = 0; at < len; at++) CHECK_EQUAL(data[at * step], pattern(at, round)); }
static unsigned char *map(void) { return mmap(NULL, 2 * MOST, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
static void signal_other(const char *name) { fclose(fopen(name, "w")); }
static void await_other(const char *name) { while (unlink(name)) usleep(200); }

/* Each buffer has new pages, mostly at the address of the last. */
static void messages(void) {
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &spaced);
    MPI_Type_commit(&spaced);
    for (int round = 0; round < 3 * LENGTH(lengths); round++) {
        int len = lengths[round / 3], step = round % 3 == 2 ? 2 : 1;
        unsigned char *data = map();
        if (rank == 0) fill(data, len, round), MPI_Send(data, len, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        if (rank == 1) MPI_Recv(data, len, step == 2 ? spaced : MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE), check(data, len, step, round);
        munmap(data, 2 * MOST);
    }
    MPI_Type_free(&spaced);
}

static void a_long_message_needs_no_sender(void) {
    unsigned char *data = map();
    MPI_Request request;
    if (rank == 0) {
        fill(data, MOST, 1);
        MPI_Isend(data, MOST, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
        await_other("received");
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(data, MOST, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        check(data, MOST, 1, 1), signal_other("received");
    }
}

static void a_flood_keeps_its_order(void) {
    static int values[2000];
    if (rank == 1) usleep(100000);
    for (int round = 0; round < 1500; round++) {
        int count = 1 + round * 37 % LENGTH(values);
        values[count - 1] = rank == 0 ? round : -1;
        if (rank == 0) MPI_Send(values, count, MPI_INT, 1, 0, MPI_COMM_WORLD);
        else MPI_Recv(values, count, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(values[count - 1], round);
    }
}

/* The target sees a put as soon as the origin's flush has returned. */
static void window(int allocates) {
    unsigned char *memory = map(), *own = map();
    MPI_Win window;
    if (allocates) MPI_Win_allocate(MOST + 3, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    else MPI_Win_create(memory, MOST + 3, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock_all(0, window);
    for (int round = 0; round < LENGTH(lengths); round++) {
        int len = lengths[round];
        if (rank == 0) {
            fill(own, len, round);
            MPI_Put(own, len, MPI_BYTE, 1, 3, len, MPI_BYTE, window);
            MPI_Win_flush(1, window);
            signal_other("put"), await_other("changed");
            MPI_Get(own, len, MPI_BYTE, 1, 2, len, MPI_BYTE, window);
            MPI_Win_flush(1, window);
            check(own, len, 1, -round);
        } else {
            await_other("put");
            check(memory + 3, len, 1, round), fill(memory + 2, len, -round);
            signal_other("changed");
        }
    }
    MPI_Win_unlock_all(window);
    /* The end of an epoch does not overtake its put. */
    MPI_Group world, other;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_excl(world, 1, &rank, &other);
    fill(own, MOST, 9);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) MPI_Win_start(other, 0, window), MPI_Put(own, MOST, MPI_BYTE, 1, 0, MOST, MPI_BYTE, window), MPI_Win_complete(window);
    if (rank == 1) MPI_Win_post(other, 0, window), MPI_Win_wait(window), CHECK_EQUAL(memory[MOST - 1], pattern(MOST - 1, 9));
    MPI_Win_free(&window);
    if (!allocates) munmap(memory, 2 * MOST);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD);
    messages(), a_flood_keeps_its_order();
    if (!strcmp(argv[1], "registers")) a_long_message_needs_no_sender();
    window(0), window(1);
    return MPI_Finalize();
}
