/* Counts what each rank asks of a PMI or PMIx launcher while the job forms. Each rank is a process
 * that runs the library's exchange over a store in shared memory. As with a real launcher, a value
 * can be read only after a fence, and a key is written once. */
#include "boot/exchange.h"
#include "expect.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KEY_LIMIT = 10, VALUE_LIMIT = 1024 };

static struct job_record {
    pthread_barrier_t barrier;
    struct rank_record {
        struct entry {
            char key[16], value[VALUE_LIMIT];
            size_t size;
            int fences;
        } entries[KEY_LIMIT];
        int puts, gets, fences;
        struct boot outcome;
        ino_t segment;
    } ranks[];
} * job;

static int put(const char *key, const void *data, size_t size) {
    struct rank_record *own = &job->ranks[boot.rank];
    EXPECT(own->puts < KEY_LIMIT && size <= VALUE_LIMIT);
    for (int i = 0; i < own->puts; i++) EXPECT(strcmp(own->entries[i].key, key) != 0);
    struct entry *entry = &own->entries[own->puts++];
    snprintf(entry->key, sizeof entry->key, "%s", key);
    memcpy(entry->value, data, entry->size = size);
    entry->fences = own->fences;
    return 0;
}

static int fence(void) {
    pthread_barrier_wait(&job->barrier);
    job->ranks[boot.rank].fences++;
    return 0;
}

static int get(int rank, const char *key, void *data, size_t *size) {
    const struct entry *entry = job->ranks[rank].entries, *end = entry + KEY_LIMIT;
    while (entry < end && strcmp(entry->key, key) != 0) entry++;
    EXPECT(entry < end && entry->fences < job->ranks[boot.rank].fences && entry->size <= *size);
    memcpy(data, entry->value, *size = entry->size);
    job->ranks[boot.rank].gets++;
    return 0;
}

static _Noreturn void be_rank(int rank, const struct rank_map *truth, const char *claim) {
    static const struct exchange exchange = {put, fence, get};
    char node[32];
    snprintf(node, sizeof node, "n%d", rank_map_host(truth, rank));
    setenv("SLURMD_NODENAME", node, 1);
    boot.rank = rank;
    boot.size = truth->size;
    if (rank == 0) rank_map_parse(&boot.map, boot.size, claim);
    EXPECT_EQUAL(exchange_form_job(&exchange), 0);
    for (int other = 0; other < boot.size; other++)
        EXPECT_EQUAL(rank_map_host(&boot.map, other), rank_map_host(truth, other));
    struct stat segment = {0};
    if (boot.segment_fd >= 0) fstat(boot.segment_fd, &segment);
    job->ranks[rank].segment = segment.st_ino;
    job->ranks[rank].outcome = boot;
    _exit(0);
}

static void run_ranks(const struct rank_map *truth, const char *claim) {
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&job->barrier, &shared, (unsigned)truth->size);
    pid_t *pids = must_allocate((size_t)truth->size, sizeof *pids);
    for (int rank = 0; rank < truth->size; rank++) {
        EXPECT((pids[rank] = fork()) >= 0);
        if (pids[rank] == 0) be_rank(rank, truth, claim);
    }
    int status = 0;
    while (status == 0 && wait(&status) > 0) continue;
    /* The others would wait in a fence for a rank that has failed. */
    for (int rank = 0; status && rank < truth->size; rank++)
        if (waitpid(pids[rank], NULL, WNOHANG) == 0) kill(pids[rank], SIGKILL);
    EXPECT_EQUAL(status, 0);
    free(pids);
}

/* The launcher says `claim` of a job that is as `layout` says. Returns the busiest rank's calls. */
static int form_job(int size, const char *layout, const char *claim, int fences) {
    struct rank_map truth = {0};
    EXPECT(rank_map_parse(&truth, size, layout));
    size_t bytes = sizeof *job + (size_t)size * sizeof *job->ranks;
    job = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(job != MAP_FAILED);
    run_ranks(&truth, claim);
    int most = 0;
    const struct boot *root = &job->ranks[0].outcome;
    for (int rank = 0; rank < size; rank++) {
        const struct rank_record *own = &job->ranks[rank];
        int host = rank_map_host(&truth, rank), first = rank_map_next(&truth, host, 0);
        EXPECT(own->outcome.job == root->job && root->job != 0);
        EXPECT(memcmp(own->outcome.secret, root->secret, sizeof root->secret) == 0);
        EXPECT(own->segment == job->ranks[first].segment);
        EXPECT_EQUAL(own->segment != 0, rank_map_next(&truth, host, first + 1) < size);
        EXPECT(host == 0 || own->segment != job->ranks[0].segment);
        EXPECT(!memmem(own->entries, sizeof own->entries, root->secret, sizeof root->secret));
        EXPECT_EQUAL(own->fences, fences);
        most = (int)max64(most, own->puts + own->gets);
    }
    printf("%d ranks as %s, said to be \"%s\": at most %d calls\n", size, layout, claim, most);
    fflush(stdout);
    munmap(job, bytes);
    rank_map_free(&truth);
    return most;
}

int main(void) {
    form_job(1, "(vector,(0,1,1))", "(vector,(0,1,1))", 2);
    form_job(4, "(vector,(0,1,4))", "(vector,(0,1,4))", 2);
    /* Three questions for each rank of its host, 8 for its children, and 63 for each level. */
    EXPECT(form_job(520, "(vector,(0,130,4))", "(vector,(0,130,4))", 4) <= 3 * 4 + 8 + 63 + 2 + 10);
    EXPECT(form_job(96, "(vector,(0,8,1))", "(vector,(0,8,1))", 3) <= 3 * 12 + 8 + 7 + 10);
    /* Only the last of 66 hosts is wrong, so its verdict must climb two levels. */
    form_job(133, "(vector,(0,65,2),(65,2,1),(0,1,1))", "(vector,(0,66,2))", 5);
    form_job(9, "(vector,(0,2,3),(0,3,1))", "", 2);
    form_job(4, "(vector,(0,2,2))", "(vector,(1,1,2),(0,1,2))", 2);
    return 0;
}
