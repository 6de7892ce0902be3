/* usage: mishaps [FILE] SCENE. FILE is made after MPI_Init. Rank 1 crashes in some way, or the
 * ranks stay at known places. The test finds the lines by the words in their comments. */
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static volatile int *volatile nowhere = (int *)0x18;
static void (*volatile no_function)(void);
static volatile sig_atomic_t may_go_on;
static int rank;

static inline __attribute__((always_inline)) void store(void) {
    *nowhere = 1; /* store */
}

static APART void *fault(void *unused) {
    store(); /* inlined */
    return unused;
}

static APART int recurse(int depth) {
    volatile char room[256] = {0};
    if (!may_go_on) room[1] = (char)recurse(depth + 1); /* recursion */
    return room[0];
}

/* As when an array on the stack is overrun. */
static APART void smash(void) {
    *(void *volatile *)((char *)__builtin_frame_address(0) + sizeof(void *)) = (void *)0x1234;
    fault(NULL); /* smashed */
    may_go_on = 1;
}

static void on_fault(int number) {
    _exit(number + 30);
}

static void on_permission(int number) {
    may_go_on = number;
}

static void crash(const char *scene) {
    pthread_t thread;
    if (strcmp(scene, "abort") == 0) abort(); /* abort */
    if (strcmp(scene, "raise") == 0) raise(SIGBUS);
    if (strcmp(scene, "jump") == 0) no_function(); /* jump */
    if (strcmp(scene, "smash") == 0) smash();
    if (strcmp(scene, "overflow") == 0) {
        setrlimit(RLIMIT_STACK, &(struct rlimit){1 << 20, 1 << 20});
        recurse(0);
    }
    if (strcmp(scene, "thread") == 0 && pthread_create(&thread, NULL, fault, NULL) == 0)
        pthread_join(thread, NULL);
    if (strcmp(scene, "raise") != 0) fault(NULL); /* fault */
}

static APART void compute(void) {
    if (write(STDOUT_FILENO, "ready\n", 6) < 0) abort();
    while (!may_go_on) continue;
}

/* Rank 0 computes until it gets SIGUSR1, and the others wait for it. */
static APART void linger(void) {
    if (rank == 0) compute();    /* compute */
    MPI_Barrier(MPI_COMM_WORLD); /* barrier */
    may_go_on = 1;
}

int main(int argc, char **argv) {
    const char *scene = argv[argc - 1];
    if (strcmp(scene, "handled") == 0) signal(SIGSEGV, on_fault);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_permission, .sa_flags = SA_RESTART},
              NULL);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc > 2) close(creat(argv[1], 0600));
    if (strcmp(scene, "linger") == 0)
        linger(); /* linger */
    else if (strcmp(scene, "greet") == 0)
        printf("rank %d is process %d\n", rank, getpid());
    else if (rank == 1)
        crash(scene); /* crash */
    return MPI_Finalize();
}
