/* The ranks do among themselves what mpirun would have done. None of them works for more than its
 * own host and a few other ranks:
 *
 *   every rank puts a note about itself, and rank 0 the launcher's map       fence
 *   each seals a key for its children in a tree of ranks, and each host's
 *     first rank checks the launcher's map against the notes of its host     fence
 *   the verdicts go up a tree of hosts, with one fence for each level
 *   each rank unseals the keys on its way to the root, whose key is the job's secret
 *   each host's first rank sends the others a memfd, through Unix sockets
 *
 * Launchers carry values in the clear, so a rank's key comes from a Diffie-Hellman exchange with
 * its parent. A rank publishes its own key sealed with each child's. So the secret reaches the
 * leaves of a tree of any depth after one fence.
 *
 * Only if the launcher gives no map, or one that joins ranks which cannot share memory, does rank 0
 * read all the notes and make the map itself. */
#include "boot/exchange.h"

#include "base/error.h"
#include "base/map.h"
#include "base/report.h"
#include "boot/launcher.h"
#include "boot/protocol.h"
#include "os/address.h"
#include "os/auth.h"
#include "os/resources.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define TAKEN_VARIABLE "SLUICE_LAUNCH_TAKEN"

enum {
    KEY_RADIX = 8,   /* a child costs its parent a key exchange, and a level costs one question */
    HOST_RADIX = 64, /* a host costs one question, and a level costs a fence */
    SEALED_SIZE = AUTH_KEY_SIZE + AUTH_SEAL_OVERHEAD,
    KEY_NAME_SIZE = 32,
};

struct note {
    char version[16];
    uint8_t offer[AUTH_KEY_SIZE];
    /* Ranks can share memory if both are equal: an abstract socket needs one network namespace. */
    uint64_t node, network;
    uint64_t parent;  /* equal for the children of one process */
    uint64_t mailbox; /* names the socket at which it takes the memfd */
    cpu_set_t cpus;
};

/* What comes with the memfd. Any process can send to a mailbox, so it proves the job's secret. */
struct segment_letter {
    int32_t host_cpus, has_one_parent;
    uint8_t proof[AUTH_PROOF_SIZE];
};

/* One rank's state while the job forms. */
struct formation {
    struct note note;
    uint8_t private_key[AUTH_KEY_SIZE];
    uint8_t key[AUTH_KEY_SIZE]; /* shared with its parent; random at rank 0 */
    int mailbox;
};

static const struct exchange *store;

static int mismatch(int rank) {
    return error_raise(MPI_ERR_OTHER, "rank %d does not run Sluice %s; use the same on every host",
                       rank, SLUICE_VERSION);
}

static int get_exactly(int rank, const char *key, void *data, size_t size) {
    size_t found = size;
    TRY(store->get(rank, key, data, &found));
    return found == size ? MPI_SUCCESS : mismatch(rank);
}

static const char *numbered(const char *stem, int64_t number, char name[KEY_NAME_SIZE]) {
    snprintf(name, KEY_NAME_SIZE, "%s%lld", stem, (long long)number);
    return name;
}

static socklen_t mailbox_address(const struct note *note, struct sockaddr_un *address) {
    char name[AGENT_NAME_SIZE];
    snprintf(name, sizeof name, "sluice-mailbox/%llx", (unsigned long long)note->mailbox);
    return abstract_address(name, address);
}

/* The name is taken before anybody can learn it, so what is sent there reaches this rank. */
static int open_mailbox(struct formation *own) {
    struct sockaddr_un address;
    TRY(auth_random(&own->note.mailbox, sizeof own->note.mailbox));
    socklen_t size = mailbox_address(&own->note, &address);
    own->mailbox = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (own->mailbox >= 0 && bind(own->mailbox, (struct sockaddr *)&address, size) == 0)
        return MPI_SUCCESS;
    return error_raise_errno(MPI_ERR_OTHER, "cannot make a socket for the host's shared memory");
}

static int put_note(struct formation *own) {
    struct note *note = &own->note;
    const char *node = getenv("SLURMD_NODENAME");
    if (!node) node = report_host_name();
    note->node = hash_bytes(0, node, strlen(node));
    note->network = address_loopback_id();
    if (!note->network) TRY(auth_random(&note->network, sizeof note->network));
    struct stat pids = {0};
    stat("/proc/self/ns/pid", &pids);
    note->parent = hash_mix(pids.st_ino) + (uint64_t)getppid();
    TRY(open_mailbox(own));
    TRY(auth_exchange_begin(own->private_key, note->offer));
    /* Only the number of a host's CPUs is wanted, so a wider mask is folded into the note's. */
    cpu_set_t mask[CPU_SETS_IN_WIDEST_MASK];
    if (sched_getaffinity(0, sizeof mask, mask) < 0) memset(mask, 0xff, sizeof mask);
    for (size_t i = 0; i < LENGTH_OF(mask); i++) CPU_OR(&note->cpus, &note->cpus, &mask[i]);
    return store->put("note", note, sizeof *note);
}

static int get_note(const struct formation *own, int rank, struct note *note) {
    *note = own->note;
    if (rank == boot.rank) return MPI_SUCCESS;
    TRY(get_exactly(rank, "note", note, sizeof *note));
    return strncmp(note->version, SLUICE_VERSION, sizeof note->version) ? mismatch(rank)
                                                                        : MPI_SUCCESS;
}

static int key_shared_with(const struct formation *own, int rank, uint8_t key[AUTH_KEY_SIZE]) {
    struct note note;
    TRY(get_note(own, rank, &note));
    return auth_exchange_end(key, own->private_key, note.offer) ? MPI_SUCCESS : mismatch(rank);
}

static int seal_key_for_children(struct formation *own) {
    TRY(boot.rank == 0 ? auth_random(own->key, sizeof own->key)
                       : key_shared_with(own, (boot.rank - 1) / KEY_RADIX, own->key));
    int64_t first = (int64_t)boot.rank * KEY_RADIX + 1;
    int count = (int)min64(boot.size - first, KEY_RADIX);
    uint8_t sealed[KEY_RADIX][SEALED_SIZE] = {0}, key[AUTH_KEY_SIZE];
    for (int i = 0; i < count; i++) {
        TRY(key_shared_with(own, (int)first + i, key));
        TRY(auth_seal(sealed[i], key, own->key, sizeof own->key));
    }
    return count > 0 ? store->put("keys", sealed, (size_t)count * SEALED_SIZE) : MPI_SUCCESS;
}

static int unseal_secret(struct formation *own) {
    for (int rank = boot.rank; rank > 0; rank = (rank - 1) / KEY_RADIX) {
        uint8_t sealed[KEY_RADIX][SEALED_SIZE] = {0}, key[AUTH_KEY_SIZE];
        int parent = (rank - 1) / KEY_RADIX;
        TRY(store->get(parent, "keys", sealed, &(size_t){sizeof sealed}));
        if (!auth_unseal(key, own->key, sealed[(rank - 1) % KEY_RADIX], SEALED_SIZE))
            return mismatch(parent);
        memcpy(own->key, key, sizeof key);
    }
    uint8_t id[AUTH_KEY_SIZE];
    auth_derive(boot.secret, own->key, "job secret", "", 0);
    auth_derive(id, own->key, "job id", "", 0);
    memcpy(&boot.job, id, sizeof boot.job);
    return MPI_SUCCESS;
}

/* Rank 0 puts its map, which may be empty, and the others take it for theirs. */
static int put_map(const char *name) {
    char count_name[KEY_NAME_SIZE];
    TRY(store->put(numbered(name, 0, count_name), &boot.map.count, sizeof boot.map.count));
    return boot.map.count ? store->put(name, boot.map.blocks, rank_map_bytes(&boot.map))
                          : MPI_SUCCESS;
}

static int get_map(const char *name) {
    char count_name[KEY_NAME_SIZE];
    int count;
    if (boot.rank == 0) return MPI_SUCCESS;
    TRY(get_exactly(0, numbered(name, 0, count_name), &count, sizeof count));
    if (count < 1 || count > boot.size) return count ? mismatch(0) : MPI_SUCCESS;
    size_t bytes = (size_t)count * sizeof(struct rank_block);
    void *blocks = malloc(bytes);
    int error = blocks ? get_exactly(0, name, blocks, bytes) : error_no_memory("the list of ranks");
    if (!error && !rank_map_load(&boot.map, boot.size, blocks, bytes)) error = mismatch(0);
    free(blocks);
    return error;
}

static int first_rank_of(int64_t host) {
    return rank_map_next(&boot.map, (int)host, 0);
}

/* Tells every rank whether the ranks of each host in the map can share memory. At each level, the
 * first rank of a run of `span` hosts puts the verdict for them all. It fences at least once. */
static int check_map(const struct formation *own, uint8_t *holds) {
    int host = rank_map_host(&boot.map, boot.rank), hosts = rank_map_host_limit(&boot.map);
    bool is_first = first_rank_of(host) == boot.rank;
    char name[KEY_NAME_SIZE];
    *holds = true;
    for (int rank = boot.rank; is_first && rank < boot.size;
         rank = rank_map_next(&boot.map, host, rank + 1)) {
        struct note note;
        TRY(get_note(own, rank, &note));
        *holds &= note.node == own->note.node && note.network == own->note.network;
    }
    for (int64_t span = 1;; span *= HOST_RADIX) {
        numbered("holds", span, name);
        if (is_first && host % span == 0) TRY(store->put(name, holds, sizeof *holds));
        TRY(store->fence());
        if (span >= hosts) return get_exactly(0, name, holds, sizeof *holds);
        if (!is_first || host % (span * HOST_RADIX)) continue;
        for (int64_t other = host + span; other < min64(host + span * HOST_RADIX, hosts) && *holds;
             other += span)
            TRY(get_exactly(first_rank_of(other), name, holds, sizeof *holds));
    }
}

/* `hosts` and `firsts` lead to one more than a host's number, and than a node's first rank. */
static int group_ranks(const struct formation *own, struct map *hosts, struct map *firsts) {
    bool has_warned = false;
    for (int rank = 0; rank < boot.size; rank++) {
        struct note note;
        TRY(get_note(own, rank, &note));
        uint64_t place = hash_mix(note.node) + note.network;
        intptr_t host = (intptr_t)map_get(hosts, place);
        intptr_t first = (intptr_t)map_get(firsts, note.node);
        if (!host && first && !has_warned) {
            has_warned = true;
            report_warning("separate networks",
                           "ranks %d and %d are on one host, but in separate network namespaces, "
                           "so they share no memory and their messages are slower; start the "
                           "containers on the host's network, or use Sluice's mpirun",
                           (int)first - 1, rank);
        }
        if (!host) host = (intptr_t)hosts->count + 1;
        if (!first) first = rank + 1;
        if (!map_put(hosts, place, (void *)host) || !map_put(firsts, note.node, (void *)first) ||
            !rank_map_add(&boot.map, (int)host - 1, 1))
            return error_no_memory("the list of ranks");
    }
    return put_map("map");
}

/* It fences at least once. */
static int agree_on_map(const struct formation *own) {
    uint8_t holds = false;
    TRY(get_map("claim"));
    if (boot.map.size) TRY(check_map(own, &holds));
    if (holds) return MPI_SUCCESS;
    rank_map_free(&boot.map);
    struct map hosts = {0}, firsts = {0};
    int error = boot.rank == 0 ? group_ranks(own, &hosts, &firsts) : MPI_SUCCESS;
    map_clear(&hosts);
    map_clear(&firsts);
    TRY(error);
    TRY(store->fence());
    TRY(get_map("map"));
    return boot.map.size ? MPI_SUCCESS : mismatch(0);
}

/* A descriptor crosses user and process namespaces, which a path in /proc would not. */
static int send_segment(const struct formation *own, int host, struct segment_letter *letter) {
    struct note note;
    cpu_set_t cpus = own->note.cpus;
    letter->has_one_parent = true;
    rank_map_for_each (rank, &boot.map, host) {
        TRY(get_note(own, rank, &note));
        CPU_OR(&cpus, &cpus, &note.cpus);
        letter->has_one_parent &= note.parent == own->note.parent;
    }
    letter->host_cpus = CPU_COUNT(&cpus);
    rank_map_for_each (rank, &boot.map, host) {
        if (rank == boot.rank) continue;
        struct sockaddr_un address;
        TRY(get_note(own, rank, &note));
        socklen_t size = mailbox_address(&note, &address);
        auth_prove(letter->proof, boot.secret, "segment", &note.mailbox, sizeof note.mailbox);
        if (boot.segment_fd < 0) boot.segment_fd = memfd_create("sluice", MFD_CLOEXEC);
        if (boot.segment_fd < 0 || connect(own->mailbox, (struct sockaddr *)&address, size) < 0 ||
            !send_with_descriptor(own->mailbox, letter, sizeof *letter, boot.segment_fd))
            return error_raise_errno(MPI_ERR_OTHER, "cannot give rank %d the host's shared memory",
                                     rank);
    }
    return MPI_SUCCESS;
}

static int receive_segment(const struct formation *own, struct segment_letter *letter) {
    for (;;) {
        int fd;
        ssize_t size = receive_with_descriptor(own->mailbox, letter, sizeof *letter, &fd, NULL);
        if (size < 0)
            return error_raise_errno(MPI_ERR_OTHER, "cannot get the host's shared memory");
        if (size == sizeof *letter && auth_check(letter->proof, boot.secret, "segment",
                                                 &own->note.mailbox, sizeof own->note.mailbox)) {
            boot.segment_fd = fd;
            return MPI_SUCCESS;
        }
        if (fd >= 0) close(fd);
    }
}

static int form_job(struct formation *own) {
    TRY(put_note(own));
    if (!rank_map_is_ordered(&boot.map)) rank_map_free(&boot.map);
    if (boot.rank == 0) TRY(put_map("claim"));
    TRY(store->fence());
    TRY(seal_key_for_children(own));
    TRY(agree_on_map(own));
    TRY(unseal_secret(own));
    struct segment_letter letter = {0};
    int host = rank_map_host(&boot.map, boot.rank);
    TRY(first_rank_of(host) == boot.rank ? send_segment(own, host, &letter)
                                         : receive_segment(own, &letter));
    boot.host_cpus = (int)min64(letter.host_cpus, cpus_quota());
    boot.launcher_pid = letter.has_one_parent ? getppid() : 0;
    boot.universe_size = (int)max64(boot.universe_size, boot.size);
    return MPI_SUCCESS;
}

int exchange_form_job(const struct exchange *exchange) {
    struct formation own = {.note.version = SLUICE_VERSION, .mailbox = -1};
    store = exchange;
    int error = form_job(&own);
    if (own.mailbox >= 0) close(own.mailbox);
    return error;
}

int exchange_publish_contact(const struct contact *contact) {
    TRY(store->put("contact", contact->bytes, contact->size));
    return store->fence();
}

/* Every rank has published before the fence, so this waits for the launcher alone. */
int exchange_ask_contact(int rank) {
    struct contact contact = {.size = CONTACT_LIMIT};
    TRY(store->get(rank, "contact", contact.bytes, &contact.size));
    boot_take_contact(rank, contact.bytes, contact.size);
    return MPI_SUCCESS;
}

bool exchange_is_taken(const char *name) {
    const char *taken = getenv(TAKEN_VARIABLE);
    return taken && (!name || strcmp(taken, name) == 0);
}

void exchange_take(const char *name) {
    setenv(TAKEN_VARIABLE, name, 1);
}
