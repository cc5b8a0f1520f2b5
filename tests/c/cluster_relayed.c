/* Two ranks whose connection goes through the relay at the port that the argument names. */

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

static int relay_port;

/* Takes the place of the C library's. The relay first reads where the call was meant to go. */
int connect(int socket, __CONST_SOCKADDR_ARG address, socklen_t length) {
    const struct sockaddr_in *wanted = address.__sockaddr_in__;
    if (wanted->sin_family != AF_INET) return syscall(SYS_connect, socket, wanted, length);
    struct sockaddr_in relay = {AF_INET, htons(relay_port), {htonl(INADDR_LOOPBACK)}};
    int flags = fcntl(socket, F_GETFL);
    fcntl(socket, F_SETFL, 0);
    CHECK_EQUAL(syscall(SYS_connect, socket, &relay, sizeof relay), 0);
    CHECK_EQUAL(write(socket, &wanted->sin_addr, 4) + write(socket, &wanted->sin_port, 2), 6);
    return fcntl(socket, F_SETFL, flags);
}

/* It follows the job's number in the job's memory. */
static void print_secret(void) {
    unsigned char secret[16];
    CHECK_EQUAL(pread(atoi(strchr(getenv("TRANSOM_JOB"), ':') + 1), secret, sizeof secret, 32), 16);
    for (int i = 0; i < LENGTH(secret); i++) printf("%d%c", secret[i], i < 15 ? ',' : '\n');
}

int main(int argc, char **argv) {
    static char text[300000], echo[sizeof text];
    relay_port = atoi(argv[1]);
    MPI_Init(&argc, &argv);
    int rank = rank_in(MPI_COMM_WORLD);
    print_secret();
    for (int i = 0; i < LENGTH(text); i++) text[i] = "the payroll "[i % 12];
    for (int length = 30; length <= LENGTH(text); length *= 100) {
        if (rank == 0) MPI_Send(text, length, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(echo, length, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(memcmp(echo, text, length), 0);
        if (rank == 1) MPI_Send(text, length, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
