/* Mistakes that are reported with no option given. */
#include "hangs.h"

#include <pthread.h>
#include <signal.h>

static int value, values[8];

static void receive(int from, int tag, MPI_Comm comm) {
    MPI_Recv(&value, 1, MPI_INT, from, tag, comm, MPI_STATUS_IGNORE); /* at: receive */
}

static void ring(void) {
    int sends_first = !wrong && rank == 0;
    MPI_Request request;
    if (sends_first) MPI_Isend(&rank, 1, MPI_INT, 1 % size, 7, WORLD, &request);
    receive((rank + size - 1) % size, 7, WORLD);
    if (!sends_first) MPI_Isend(&rank, 1, MPI_INT, (rank + 1) % size, 7, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void long_sends(void) {
    static char data[1 << 20];
    int sends_first = wrong || rank == 0;
    if (sends_first) MPI_Send(data, sizeof data, MPI_CHAR, 1 - rank, 3, WORLD); /* at: long_send */
    MPI_Recv(data, sizeof data, MPI_CHAR, 1 - rank, 3, WORLD, MPI_STATUS_IGNORE);
    if (!sends_first) MPI_Send(data, sizeof data, MPI_CHAR, 1 - rank, 3, WORLD);
}

static void other_tag(void) {
    printf("rank %d got here\n", rank);
    if (rank == 0) MPI_Send(&value, 1, MPI_INT, 1, 5, WORLD);
    else receive(0, wrong ? 6 : 5, WORLD);
}

static void other_communicator(void) {
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_set_name(copy, "copy");
    if (rank == 0) MPI_Ssend(&value, 1, MPI_INT, 1, 0, copy);
    else receive(0, 0, wrong ? WORLD : copy);
    MPI_Comm_free(&copy);
}

static void wait_for_all(void) {
    MPI_Request requests[3];
    if (rank == 0) {
        for (int i = 0; i < 3; i++) MPI_Irecv(&values[i], 1, MPI_INT, i + 1, 4, WORLD, &requests[i]);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE); /* at: waitall */
    } else if (!wrong || rank == 2) {
        MPI_Send(&value, 1, MPI_INT, 0, 4, WORLD);
    }
}

static void probe(void) {
    if (rank == 0) {
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
        receive(1, 0, WORLD);
    } else if (!wrong) {
        MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
    }
}

/* The earlier barriers move the communicator to its board in shared memory. */
static void late_for_barrier(void) {
    for (int i = 0; i < 20; i++) MPI_Barrier(WORLD);
    if (rank == 0 && !wrong) MPI_Send(&value, 1, MPI_INT, size - 1, 0, WORLD);
    if (rank == size - 1) receive(0, 0, WORLD);
    MPI_Barrier(WORLD); /* at: barrier */
}

static void nonblocking_collective(void) {
    MPI_Comm copy;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &copy);
    if (rank == 0 || !wrong) {
        MPI_Iallreduce(&rank, &value, 1, MPI_INT, MPI_SUM, copy, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&copy);
}

static void fence(void) {
    MPI_Win win = window_of(1, "halo");
    if (rank == 1 && wrong) MPI_Barrier(WORLD);
    MPI_Win_fence(0, win);
    if (rank == 0 || !wrong) MPI_Barrier(WORLD);
    MPI_Win_free(&win);
}

static void epoch(int posts, int starts) {
    MPI_Win win = window_of(1, "halo");
    MPI_Group target = group_of(0, 0), origins = group_of(1, 2);
    if (rank == 0 && posts) {
        MPI_Win_post(origins, 0, win);
        MPI_Win_wait(win);
    } else if (rank == 1 || (rank == 2 && starts)) {
        MPI_Win_start(target, 0, win);
        MPI_Win_complete(win);
    }
    MPI_Win_free(&win);
}

static void no_post(void) { epoch(!wrong, 1); }

static void no_complete(void) { epoch(1, !wrong); }

static void locks(void) {
    MPI_Win win = window_of(1, "accounts");
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    if (!wrong) MPI_Win_unlock(rank, win);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - rank, 0, win);
    MPI_Win_unlock(1 - rank, win);
    MPI_Win_free(&win);
}

/* A window on the program's own memory has a thread that serves it. */
static void lock_all(void) {
    MPI_Win win;
    MPI_Win_create(values, sizeof values, 1, MPI_INFO_NULL, WORLD, &win);
    if (rank == 0) MPI_Win_lock_all(0, win);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        if (!wrong) MPI_Win_unlock_all(win);
        receive(1, 0, WORLD);
    } else {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
        MPI_Win_unlock(1, win);
        MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
    }
    MPI_Win_free(&win);
}

static void write_all(int blocks) {
    MPI_File file = scratch_file();
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 1 && wrong) MPI_Barrier(WORLD);
    if (blocks) MPI_File_write_at_all(file, 4 * rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    else MPI_File_iwrite_at_all(file, 4 * rank, &rank, 1, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_File_close(&file);
}

static void collective_write(void) { write_all(1); }

static void nonblocking_write(void) { write_all(0); }

static void skipped_write(void) {
    MPI_File file = scratch_file();
    if (rank == 0 || !wrong) MPI_File_write_at_all(file, 4 * rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

static void other_collective(void) {
    if (rank == 0 && wrong) MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
    else MPI_Reduce(&rank, &value, 1, MPI_INT, MPI_SUM, 0, WORLD);
}

static void other_root(void) { MPI_Bcast(&value, 1, MPI_INT, wrong ? rank : 0, WORLD); }

static void other_operation(void) {
    MPI_Allreduce(&rank, &value, 1, MPI_INT, wrong && rank ? MPI_MAX : MPI_SUM, WORLD);
}

static void other_count(void) { MPI_Bcast(values, wrong && rank ? 3 : 2, MPI_INT, 0, WORLD); }

static void truncation(void) {
    if (rank == 1) MPI_Send(values, wrong ? 8 : 1, MPI_INT, 0, 2, WORLD);
    else receive(1, 2, WORLD);
}

static void no_finalize(void) {
    if (rank == 1 && wrong) exit(0);
}

static void *receive_in_thread(void *unused) {
    receive(1 - rank, 1, WORLD);
    return unused;
}

/* While the main thread sleeps it may still send. Once it joins, it cannot. */
static void threads(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, receive_in_thread, NULL);
    if (!wrong) {
        sleep(1);
        MPI_Send(&rank, 1, MPI_INT, 1 - rank, 1, WORLD);
    }
    pthread_join(thread, NULL);
}

static void slow_partner(void) {
    if (rank == 0) {
        for (double start = MPI_Wtime(); MPI_Wtime() < start + 0.7;) {}
        usleep(700000);
    }
    MPI_Barrier(WORLD);
}

/* Rank 0 goes on when the test says so. */
static void await_input(void) {
    MPI_Barrier(WORLD);
    printf("%d\n", (int)getpid());
    fflush(stdout);
    if (rank == 0) {
        getchar();
        MPI_Send(&value, 1, MPI_INT, 1, 9, WORLD);
    } else {
        receive(0, 9, WORLD);
    }
}

/* A deadlock in which rank 0 is stopped, as by a debugger, before rank 1 joins in. */
static void stopped(void) {
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 0, WORLD);
    if (rank == 1) {
        usleep(100000);
        kill(pid, SIGSTOP);
        printf("%d\n", pid);
        fflush(stdout);
    }
    receive(1 - rank, 0, WORLD);
}

/* Ranks 2 and 3 keep talking. If all is right, the others wait for them for longer than a look takes. */
static void some_ranks(void) {
    if (rank < 2) return receive(wrong ? 1 - rank : rank + 2, 0, WORLD);
    for (int step = 0; wrong || step < 200; step++) {
        MPI_Sendrecv_replace(&value, 1, MPI_INT, 5 - rank, 1, 5 - rank, 1, WORLD, MPI_STATUS_IGNORE);
        usleep(10000);
    }
    MPI_Send(&value, 1, MPI_INT, rank - 2, 0, WORLD);
}

static void polls_request(void) {
    MPI_Request request;
    if (rank == 1) return;
    MPI_Irecv(&value, 1, MPI_INT, 1, 0, WORLD, &request);
    double end = MPI_Wtime() + 4;
    for (int is_done = 0; wrong || MPI_Wtime() < end;) {
        MPI_Test(&request, &is_done, MPI_STATUS_IGNORE); /* at: test */
        for (volatile int work = 0; !wrong && work < 200000; work++) {}
    }
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static volatile sig_atomic_t gives_up;

static void give_up(int number) { gives_up = number; }

static void polls_probe(void) {
    signal(SIGUSR1, give_up);
    for (int found; rank == 0 && !gives_up; usleep(1000)) MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &found, MPI_STATUS_IGNORE);
}

static void polls_window(void) {
    MPI_Win win = window_of(1, "flag");
    signal(SIGUSR1, give_up);
    MPI_Win_lock_all(0, win);
    while (rank == 0 && !gives_up) MPI_Fetch_and_op(NULL, &value, MPI_INT, 1, 0, MPI_NO_OP, win), MPI_Win_flush(1, win);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static void spawned(void) {
    MPI_Comm other;
    char program[4096] = "", *words[] = {"spawned", wrong ? "wrong" : "right", NULL};
    MPI_Comm_get_parent(&other);
    int is_child = other != MPI_COMM_NULL;
    if (!is_child && readlink("/proc/self/exe", program, sizeof program - 1) > 0)
        MPI_Comm_spawn(program, words, 2, MPI_INFO_NULL, 0, WORLD, &other, MPI_ERRCODES_IGNORE);
    if (is_child && !wrong) usleep(1800000), MPI_Send(&value, 1, MPI_INT, rank, 0, other);
    else receive(is_child ? MPI_ANY_SOURCE : rank, 0, other);
    MPI_Comm_disconnect(&other);
}

static void dawdles(void) {
    MPI_Barrier(WORLD);
    printf("%d\n", (int)getpid());
    fflush(stdout);
    if (rank == 0) sleep(600);
    else receive(0, 0, WORLD);
}

static void bad_rank(void) {
    MPI_Barrier(WORLD);
    MPI_Send(&value, 1, MPI_INT, size + rank, 0, WORLD); /* at: bad_rank */
}

static void crash(void) {
    MPI_Barrier(WORLD);
    MPI_Send((void *)(1L << 20), 1, MPI_INT, rank, 0, WORLD);
}

static void extra_fence(void) {
    MPI_Win win = window_of(1, "halo");
    for (int fences = 0; fences < 12 + rank; fences++) MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}

/* Rank 1 is late for each message, and a file gets many short writes. */
static void profiled(void) {
    static char block[2000];
    MPI_File file = scratch_file();
    for (int step = 0; step < 200; step++) MPI_File_write_at(file, 8 * (step * size + rank), block, 8, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    for (int step = 0; step < 3; step++) {
        if (rank == 1) usleep(100000), MPI_Send(block, sizeof block, MPI_CHAR, 0, 0, WORLD);
        if (rank == 0) MPI_Recv(block, sizeof block, MPI_CHAR, 1, 0, WORLD, MPI_STATUS_IGNORE); /* at: late */
    }
}

int main(int argc, char **argv) {
    return run_case(argc, argv, (struct test_case[]){
        CASE(ring), CASE(long_sends), CASE(other_tag), CASE(other_communicator), CASE(wait_for_all),
        CASE(probe), CASE(late_for_barrier), CASE(nonblocking_collective), CASE(fence), CASE(no_post),
        CASE(no_complete), CASE(locks), CASE(lock_all), CASE(collective_write), CASE(nonblocking_write),
        CASE(skipped_write), CASE(other_collective), CASE(other_root), CASE(other_operation),
        CASE(other_count), CASE(truncation), CASE(no_finalize), CASE(threads), CASE(slow_partner),
        CASE(await_input), CASE(stopped), CASE(some_ranks), CASE(polls_request), CASE(polls_probe),
        CASE(polls_window), CASE(spawned), CASE(dawdles), CASE(bad_rank), CASE(crash), CASE(extra_fence),
        CASE(profiled), {0}});
}
