/* usage: scenes SCENE [ARGUMENT]. Jobs whose profile has something to tell. */
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, size;
static char *program, *argument;
static char data[1 << 16];

/* Ranks 1 and 2 send to rank 0 before it receives: rank 1 the most, and rank 2 the last. */
static void flood(void) {
    enum { MANY = 2000, FEW = 300 };
    MPI_Comm named;
    MPI_Comm_dup(WORLD, &named);
    MPI_Comm_set_name(named, argument);
    MPI_Iprobe(MPI_ANY_SOURCE, 0, named, &(int){0}, IGNORE);
    for (int sender = 1; sender <= 2; sender++) {
        for (int i = 0; rank == sender && i < (sender == 1 ? MANY : FEW); i++)
            MPI_Send(data, 1024, MPI_BYTE, 0, i % 10 ? 77 : 5, named);
        if (rank == sender) MPI_Ssend(data, 0, MPI_BYTE, 0, 0, named);
        if (rank == 0) MPI_Recv(data, 0, MPI_BYTE, sender, 0, named, IGNORE);
        MPI_Barrier(WORLD);
    }
    for (int i = 0; rank == 0 && i < MANY + FEW; i++)
        MPI_Recv(data, 1024, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, named, IGNORE);
    MPI_Comm_free(&named);
}

/* The last rank enters each allreduce only once the others have said that they are about to. */
static void late(void) {
    for (int i = 0; i < 20; i++) {
        if (rank < size - 1) MPI_Send(data, 0, MPI_BYTE, size - 1, 0, WORLD);
        for (int from = 0; rank == size - 1 && from < rank; from++)
            MPI_Recv(data, 0, MPI_BYTE, from, 0, WORLD, IGNORE);
        if (rank == size - 1) usleep(30000);
        MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_BOR, WORLD); /* late */
    }
}

/* Rank 0 sends 3 messages, and waits for an answer that never comes. */
static void fail(void) {
    for (int i = 0; i < 3; i++) {
        if (rank == 0 && i < 2) MPI_Send(data, 100, MPI_BYTE, 1, 0, WORLD);
        if (rank == 0 && i == 2)
            MPI_Sendrecv(data, 100, MPI_BYTE, 1, 0, NULL, 0, MPI_BYTE, 1, 9, WORLD, IGNORE);
        if (rank == 1) MPI_Recv(data, 100, MPI_BYTE, 0, 0, WORLD, IGNORE);
    }
    if (strcmp(argument, "abort") == 0) MPI_Abort(WORLD, 7);
    if (strcmp(argument, "kill") == 0) raise(SIGKILL);
    puts("ready");
    fflush(stdout);
    pause();
}

enum { THREADS = 4, ROUNDS = 200 };

static void *exchange(void *number) {
    int tag = *(int *)number;
    for (int i = 0, value = 0; i < ROUNDS; i++)
        MPI_Sendrecv_replace(&value, 1, MPI_INT, 1 - rank, tag, 1 - rank, tag, WORLD, IGNORE);
    return NULL;
}

static void threads(void) {
    pthread_t ids[THREADS];
    int numbers[THREADS] = {0, 1, 2, 3};
    for (int i = 0; i < THREADS; i++) pthread_create(&ids[i], NULL, exchange, &numbers[i]);
    for (int i = 0; i < THREADS; i++) pthread_join(ids[i], NULL);
}

static int on_delete(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)value, (void)state;
    return MPI_Barrier(WORLD);
}

static void callback(void) {
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, NULL);
    MPI_Comm_set_attr(WORLD, key, NULL);
    MPI_Comm_delete_attr(WORLD, key);
    MPI_Comm_free_keyval(&key);
}

static void spawn(void) {
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL) {
        MPI_Comm_spawn(program, (char *[]){"spawn", NULL}, 2, MPI_INFO_NULL, 0, WORLD, &other,
                       MPI_ERRCODES_IGNORE);
        MPI_Send(data, 10, MPI_BYTE, 0, 0, other);
    } else if (rank == 0) {
        MPI_Recv(data, 10, MPI_BYTE, 0, 0, other, IGNORE);
        MPI_Send(data, 20, MPI_BYTE, 1, 0, WORLD);
    } else {
        MPI_Recv(data, 20, MPI_BYTE, 0, 0, WORLD, IGNORE);
    }
    MPI_Comm_disconnect(&other);
}

/* A token goes round, so each rank's send begins after the one before it. */
static void ring(void) {
    for (int i = 0; i < atoi(argument); i++) {
        if (rank > 0) MPI_Recv(data, 8, MPI_BYTE, rank - 1, i, WORLD, IGNORE);
        MPI_Send(data, 8, MPI_BYTE, (rank + 1) % size, i, WORLD); /* ring */
        if (rank == 0) MPI_Recv(data, 8, MPI_BYTE, size - 1, i, WORLD, IGNORE);
    }
}

/* As a wrong taskset in a job script would, this binds all ranks to the CPU of rank 0. */
static void huddle(void) {
    int cpu = sched_getcpu();
    MPI_Bcast(&cpu, 1, MPI_INT, 0, WORLD);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
}

static void *idle(void *unused) {
    pause();
    return unused;
}

static void cramp(void) {
    pthread_t thread;
    huddle();
    if (pthread_create(&thread, NULL, idle, NULL) == 0) pthread_detach(thread);
}

static void chatter(void) {
    for (int i = 0; i < 200000; i++) {
        if (rank == 0) MPI_Send(data, 8, MPI_BYTE, 1, 0, WORLD); /* chatter */
        if (rank == 1) MPI_Recv(data, 8, MPI_BYTE, 0, 0, WORLD, IGNORE);
    }
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"flood", flood},       {"late", late},      {"fail", fail}, {"threads", threads},
                  {"callback", callback}, {"spawn", spawn},    {"ring", ring}, {"huddle", huddle},
                  {"cramp", cramp},       {"chatter", chatter}};
    program = argv[0];
    argument = argv[argc - 1];
    int level = strcmp(argv[1], "threads") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    MPI_Init_thread(NULL, NULL, level, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
        if (strcmp(argv[1], scenes[i].name) == 0) scenes[i].play();
    return MPI_Finalize();
}
