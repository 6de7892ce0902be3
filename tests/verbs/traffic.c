/* `traffic CASE` moves data between ranks r and r + size / 2 and checks it. Rank 0 then prints its
 * counters, which show how the data went. */
#include "check.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORDS = 1 << 14, BYTES = WORDS * sizeof(long), MANY_CHUNKS = 45 * WORDS + 3 };
enum { ROUNDS = 12, THREADS = 3, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };

static int peer;
static const char *program;
static bool is_reporter;

static long *map(void *at, size_t size, int flags) {
    long *memory = mmap(at, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    EXPECT(memory != MAP_FAILED);
    return memory;
}

static void fill(long *words, int count, long stamp) {
    for (int i = 0; i < count; i++) words[i] = stamp * world_size + world_rank + i;
}

static void expect_filled_by(int rank, const long *words, int count, long stamp) {
    for (int i = 0; i < count; i++) EXPECT_EQUAL(words[i], stamp * world_size + rank + i);
}

static void swap(const long *out, long *in, int count, long stamp, int tag) {
    MPI_Sendrecv(out, count, MPI_LONG, peer, tag, in, count, MPI_LONG, peer, tag, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    expect_filled_by(peer, in, count, stamp);
}

static void swap_twice(long *both, long stamp, int tag) {
    for (long turn = 2 * stamp; turn < 2 * stamp + 2; turn++) {
        fill(both, WORDS, turn);
        swap(both, both + WORDS, WORDS, turn, tag);
    }
}

/* A stale registration delivers an earlier round's data. */
static void *reuse(void *tag) {
    long *both = map(NULL, 2 * BYTES, PRIVATE);
    for (int round = 0; round < ROUNDS; round++) {
        swap_twice(both, round, (int)(intptr_t)tag);
        if (round % 3 == 0) {
            EXPECT(syscall(SYS_madvise, both, 2 * BYTES, MADV_DONTNEED) == 0);
        } else if (round % 3 == 1) {
            map(both, 2 * BYTES, PRIVATE | MAP_FIXED);
        } else {
            munmap(both, 2 * BYTES);
            both = map(NULL, 2 * BYTES, PRIVATE);
        }
    }
    munmap(both, 2 * BYTES);
    return NULL;
}

static void reuse_alone(void) {
    reuse(NULL);
}

static void reuse_in_threads(void) {
    pthread_t threads[THREADS];
    for (intptr_t t = 0; t < THREADS; t++) pthread_create(&threads[t], NULL, reuse, (void *)t);
    for (int t = 0; t < THREADS; t++) pthread_join(threads[t], NULL);
}

static void allocated(void) {
    long *both;
    MPI_Alloc_mem(2 * BYTES, MPI_INFO_NULL, &both);
    swap_twice(both, 0, 0);
    MPI_Free_mem(both);
}

static void sizes(void) {
    long *out = must_allocate(MANY_CHUNKS, sizeof *out),
         *in = must_allocate(MANY_CHUNKS, sizeof *in);
    for (int count = MANY_CHUNKS; count; count /= 7) {
        fill(out, count, count);
        swap(out, in, count, count, 0);
    }
    free(out);
    free(in);
}

/* Only the end is read-only, so the longer message fails to register when it is half across. */
static void read_only(void) {
    size_t size = 20 * BYTES;
    long *out = map(NULL, size, PRIVATE), *in = map(NULL, size, PRIVATE);
    fill(out, 20 * WORDS, 0);
    EXPECT(mprotect(out + 19 * WORDS, BYTES, PROT_READ) == 0);
    swap(out, in, 20 * WORDS, 0, 0);

    out = map(NULL, BYTES, PRIVATE);
    fill(out, WORDS, 1);
    EXPECT(mprotect(out, BYTES, PROT_READ) == 0);
    swap(out, in, WORDS, 1, 0);
}

/* The second put, which is the first by RDMA, is from memory that cannot be registered. */
static void window(void) {
    /* Several chunks, but small enough to be registered under the usual limit of 8 MiB. */
    struct rlimit locked;
    EXPECT(getrlimit(RLIMIT_MEMLOCK, &locked) == 0);
    int blocks = locked.rlim_cur >= 4 << 20 && locked.rlim_cur < 32 << 20 ? 6 : 20;
    long *memory, *out = map(NULL, blocks * BYTES, PRIVATE),
                  *in = map(NULL, blocks * BYTES, PRIVATE);
    MPI_Win win;
    MPI_Win_allocate((blocks + 1) * BYTES, sizeof *out, MPI_INFO_NULL, MPI_COMM_WORLD, &memory,
                     &win);
    for (int count = blocks * WORDS, turn = 0; count; count /= 9, turn++) {
        EXPECT(mprotect(out, blocks * BYTES, PROT_READ | PROT_WRITE) == 0);
        fill(out, count, turn);
        if (turn == 1) EXPECT(mprotect(out, blocks * BYTES, PROT_READ) == 0);
        MPI_Win_fence(0, win);
        MPI_Put(out, count, MPI_LONG, peer, turn, count, MPI_LONG, win);
        MPI_Win_fence(0, win);
        expect_filled_by(peer, memory + turn, count, turn);
        MPI_Get(in, count, MPI_LONG, peer, turn, count, MPI_LONG, win);
        MPI_Win_fence(0, win);
        expect_filled_by(world_rank, in, count, turn);
    }
    MPI_Win_free(&win);
}

static void sparse_window(void) {
    MPI_Aint size = sysconf(_SC_PHYS_PAGES) / 4 * getpagesize();
    char *memory;
    MPI_Win win;
    MPI_Win_allocate(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
    MPI_Win_fence(0, win);
    MPI_Put("x", 1, MPI_CHAR, peer, size - 1, 1, MPI_CHAR, win);
    MPI_Win_fence(0, win);
    EXPECT_EQUAL(memory[size - 1], 'x');
    MPI_Win_free(&win);
}

/* The target is stopped, progress thread and all, so only its card can serve the origin. */
static void stopped_target(void) {
    long *memory, out = 42, in = 0, target;
    MPI_Win win;
    MPI_Win_allocate(sizeof out, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
    MPI_Sendrecv(&(long){getpid()}, 1, MPI_LONG, peer, 0, &target, 1, MPI_LONG, peer, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (world_rank == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, peer, 0, win);
        EXPECT(kill((pid_t)target, SIGSTOP) == 0);
        MPI_Put(&out, 1, MPI_LONG, peer, 0, 1, MPI_LONG, win);
        MPI_Win_flush(peer, win);
        MPI_Get(&in, 1, MPI_LONG, peer, 0, 1, MPI_LONG, win);
        MPI_Win_flush(peer, win);
        EXPECT(kill((pid_t)target, SIGCONT) == 0);
        MPI_Win_unlock(peer, win);
        EXPECT_EQUAL(in, out);
    }
    MPI_Win_free(&win);
}

/* The kernel destroys a process's queues once it has neither the device open nor its pages. */
static void drop_device(void) {
    void *library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD);
    void (*unplug)(void) = library ? (void (*)(void))dlsym(library, "stand_in_unplug") : NULL;
    if (unplug) return unplug();
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "re");
    while (fgets(line, sizeof line, maps)) {
        char *dash;
        uintptr_t from = strtoul(line, &dash, 16), to = strtoul(dash + 1, NULL, 16);
        if (strstr(line, "/dev/infiniband/")) munmap((void *)from, to - from);
    }
    (void)fclose(maps);
    for (int fd = 0; fd < 256; fd++) {
        char path[32], file[64] = "";
        (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        if (readlink(path, file, sizeof file - 1) > 0 && strstr(file, "infiniband")) close(fd);
    }
}

/* Rank 1 drops off the network but lives on, so mpirun sees nothing wrong. */
static void lost_peer(void) {
    int arrived;
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 1) drop_device();
    while (world_rank == 1) pause();
    for (MPI_Request request;; usleep(10000)) {
        MPI_Isend(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
        MPI_Iprobe(1, 0, MPI_COMM_WORLD, &arrived, MPI_STATUS_IGNORE);
    }
}

/* More connections come and go than a rank has receive buffers, if it is given the fewest. */
static void partings(void) {
    enum { PARTINGS = 10 };
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm parent, other;
    MPI_Comm_get_parent(&parent);
    bool is_child = parent != MPI_COMM_NULL;
    if (!is_child) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Comm_spawn(program, (char *[]){"partings", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF,
                       &parent, MPI_ERRCODES_IGNORE);
    }
    MPI_Bcast(port, sizeof port, MPI_CHAR, is_child ? 0 : MPI_ROOT, parent);
    MPI_Comm_disconnect(&parent);
    for (int round = 0, heard; round < PARTINGS; round++) {
        (is_child ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, MPI_COMM_SELF,
                                                        &other);
        MPI_Sendrecv(&round, 1, MPI_INT, 0, 0, &heard, 1, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
        EXPECT_EQUAL(heard, round);
        MPI_Comm_disconnect(&other);
    }
    is_reporter = !is_child;
    if (!is_child) MPI_Close_port(port);
}

static void exchange_with_all(int count, long stamp) {
    long *out = must_allocate(count + world_size, sizeof *out);
    long *in = must_allocate((size_t)world_size * count, sizeof *in);
    MPI_Request *requests = must_allocate(2 * world_size, sizeof *requests);
    fill(out, count + world_size, stamp);
    for (int rank = 0; rank < world_size; rank++) {
        MPI_Irecv(in + (size_t)rank * count, count, MPI_LONG, rank, 0, MPI_COMM_WORLD,
                  &requests[rank]);
        MPI_Isend(out + rank, count, MPI_LONG, rank, 0, MPI_COMM_WORLD,
                  &requests[world_size + rank]);
    }
    MPI_Waitall(2 * world_size, requests, MPI_STATUSES_IGNORE);
    for (int rank = 0; rank < world_size; rank++)
        expect_filled_by(rank + world_rank, in + (size_t)rank * count, count, stamp);
    free(out);
    free(in);
    free(requests);
}

/* Every rank then has a link to every other to close. */
static void all_to_all(void) {
    exchange_with_all(1, 1);
}

static void large_all_to_all(void) {
    exchange_with_all(WORDS / 4, 1);
}

/* Blocks of several chunks, so that connections close in the middle of striped messages. */
static void huge_all_to_all(void) {
    for (int round = 0; round < 2; round++) exchange_with_all(MANY_CHUNKS / 2, round);
}

static void stream(void) {
    long *out = must_allocate(MANY_CHUNKS, sizeof *out),
         *in = must_allocate(MANY_CHUNKS, sizeof *in);
    for (int round = 0; round < 6; round++) {
        fill(out, MANY_CHUNKS, round);
        swap(out, in, MANY_CHUNKS, round, 0);
    }
    free(out);
    free(in);
}

static void repeat(void) {
    long *both = map(NULL, 2 * BYTES, PRIVATE);
    for (int round = 0; round < 40; round++) swap_twice(both, round, 0);
}

/* Each worker leaves MPI once it has its task, and stays away until all have theirs. */
static void workers(void) {
    long *pids = must_allocate(world_size, sizeof *pids);
    sigset_t wake;
    sigemptyset(&wake);
    sigaddset(&wake, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &wake, NULL);
    for (int rank = 1; rank < world_size && world_rank == 0; rank++)
        MPI_Sendrecv(NULL, 0, MPI_LONG, rank, 0, &pids[rank], 1, MPI_LONG, rank, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    for (int rank = 1; rank < world_size && world_rank == 0; rank++)
        EXPECT(kill((pid_t)pids[rank], SIGUSR1) == 0);
    if (world_rank > 0) {
        MPI_Recv(NULL, 0, MPI_LONG, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(&(long){getpid()}, 1, MPI_LONG, 0, 0, MPI_COMM_WORLD);
        EXPECT(sigwait(&wake, &(int){0}) == 0);
    }
    free(pids);
}

/* Ranks that must stay out of MPI count their steps by the length of a file. */
static void steps_add_and_await(int added, int awaited) {
    const char *path = getenv("TEST_STEPS_FILE");
    int fd = path ? open(path, O_WRONLY | O_CREAT | O_APPEND, 0600) : -1;
    EXPECT(fd >= 0 && write(fd, "x", added) == added);
    while (lseek(fd, 0, SEEK_END) < awaited) usleep(1000);
    close(fd);
}

static void poll_briefly(void) {
    for (int poll = 0; poll < 100; poll++) {
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
        usleep(1000);
    }
}

/* Rank 0 calls the workers before it holds any queue pair. Each answers once, and then stays away
 * until rank 0 has reached the last rank too. */
static void hasty_workers(void) {
    int last = world_size - 1;
    MPI_Request *requests = must_allocate(world_size, sizeof *requests);
    if (world_rank == 0) {
        for (int rank = 1; rank < last; rank++)
            MPI_Isend(NULL, 0, MPI_LONG, rank, 0, MPI_COMM_WORLD, &requests[rank]);
        poll_briefly();
        steps_add_and_await(1, last);
        MPI_Ssend(NULL, 0, MPI_LONG, last, 0, MPI_COMM_WORLD);
        steps_add_and_await(1, 0);
        MPI_Waitall(last - 1, requests + 1, MPI_STATUSES_IGNORE);
    } else if (world_rank < last) {
        steps_add_and_await(0, 1);
        poll_briefly();
        steps_add_and_await(1, last + 1);
    }
    if (world_rank > 0) MPI_Recv(NULL, 0, MPI_LONG, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    free(requests);
}

/* The program writes to a window in its own pages while a child shares them. */
static void forked_window(void) {
    long *memory = map(NULL, BYTES, PRIVATE), *out = map(NULL, BYTES, PRIVATE);
    MPI_Win win;
    MPI_Win_create(memory, BYTES, sizeof *memory, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    for (int round = 0; round < 3; round++) {
        pid_t child = fork();
        EXPECT(child >= 0);
        if (child == 0)
            for (;;) pause();
        memset(memory, 0, BYTES);
        EXPECT(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
        fill(out, WORDS, round);
        MPI_Win_fence(0, win);
        MPI_Put(out, WORDS, MPI_LONG, peer, 0, WORDS, MPI_LONG, win);
        MPI_Win_fence(0, win);
        expect_filled_by(peer, memory, WORDS, round);
    }
    MPI_Win_free(&win);
}

struct lane {
    pthread_t thread;
    MPI_Comm comm;
    long stamp;
};

/* Messages of every size and a put, from pages that change between the rounds. */
static void *use_lane(void *argument) {
    const struct lane *lane = argument;
    long *memory;
    MPI_Win win;
    MPI_Win_allocate(BYTES, sizeof *memory, MPI_INFO_NULL, lane->comm, &memory, &win);
    for (long stamp = lane->stamp; stamp < lane->stamp + ROUNDS; stamp++) {
        long *both = map(NULL, 2 * BYTES, PRIVATE);
        fill(both, WORDS, stamp);
        for (int count = WORDS; count; count /= 2) {
            memset(both + WORDS, 0, count * sizeof *both);
            MPI_Sendrecv(both, count, MPI_LONG, peer, 0, both + WORDS, count, MPI_LONG, peer, 0,
                         lane->comm, MPI_STATUS_IGNORE);
            expect_filled_by(peer, both + WORDS, count, stamp);
        }
        MPI_Win_fence(0, win);
        MPI_Put(both, WORDS, MPI_LONG, peer, 0, WORDS, MPI_LONG, win);
        MPI_Win_fence(0, win);
        expect_filled_by(peer, memory, WORDS, stamp);
        munmap(both, 2 * BYTES);
    }
    MPI_Win_free(&win);
    return NULL;
}

/* Each thread has a communicator of its own, and so a channel. */
static void channels(void) {
    struct lane lanes[THREADS];
    for (int t = 0; t < THREADS; t++) {
        lanes[t].stamp = 1000L * t;
        MPI_Comm_dup(MPI_COMM_WORLD, &lanes[t].comm);
        pthread_create(&lanes[t].thread, NULL, use_lane, &lanes[t]);
    }
    for (int t = 0; t < THREADS; t++) {
        pthread_join(lanes[t].thread, NULL);
        MPI_Comm_free(&lanes[t].comm);
    }
}

static void print_level(MPI_T_pvar_session session, const char *name) {
    int index, count;
    MPI_T_pvar_handle handle;
    unsigned long long value;
    EXPECT(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_LEVEL, &index) == MPI_SUCCESS);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    EXPECT(MPI_T_pvar_read(session, handle, &value) == MPI_SUCCESS);
    printf("%s %llu\n", name, value);
}

static void run_and_count(void (*run)(void)) {
    static const char *const names[] = {"registration_hits",          "registration_evictions",
                                        "registration_invalidations", "verbs_rdma_transfers",
                                        "verbs_copied_transfers",     "verbs_window_accesses",
                                        "verbs_connections",          "verbs_idle_closes"};
    enum { COUNTERS = sizeof names / sizeof *names };
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handles[COUNTERS];
    MPI_T_pvar_session_create(&session);
    for (int n = 0, index, count; n < COUNTERS; n++) {
        EXPECT(MPI_T_pvar_get_index(names[n], MPI_T_PVAR_CLASS_COUNTER, &index) == MPI_SUCCESS);
        MPI_T_pvar_handle_alloc(session, index, NULL, &handles[n], &count);
        MPI_T_pvar_start(session, handles[n]);
    }
    run();
    for (int n = 0; n < COUNTERS && is_reporter; n++) {
        unsigned long long value;
        EXPECT(MPI_T_pvar_read(session, handles[n], &value) == MPI_SUCCESS);
        printf("%s %llu\n", names[n], value);
    }
    if (is_reporter) print_level(session, "ofi_buffers");
    if (is_reporter) print_level(session, "verbs_buffers");
    MPI_T_pvar_session_free(&session);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"reuse", reuse_alone},
                 {"reuse-threads", reuse_in_threads},
                 {"allocated", allocated},
                 {"sizes", sizes},
                 {"read-only", read_only},
                 {"window", window},
                 {"sparse-window", sparse_window},
                 {"stopped-target", stopped_target},
                 {"lost-peer", lost_peer},
                 {"partings", partings},
                 {"all-to-all", all_to_all},
                 {"channels", channels},
                 {"large-all-to-all", large_all_to_all},
                 {"huge-all-to-all", huge_all_to_all},
                 {"stream", stream},
                 {"repeat", repeat},
                 {"workers", workers},
                 {"hasty-workers", hasty_workers},
                 {"forked-window", forked_window}};
    size_t c = 0;
    EXPECT(argc == 2);
    while (strcmp(argv[1], cases[c].name) != 0) EXPECT(++c < sizeof cases / sizeof *cases);

    int provided;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    bool has_threads = cases[c].run == reuse_in_threads || cases[c].run == channels;
    test_begin_threads(has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    peer = (world_rank + world_size / 2) % world_size;
    program = argv[0];
    is_reporter = world_rank == 0;
    run_and_count(cases[c].run);
    MPI_T_finalize();
    return test_end();
}
