#include "mpirun/placement/hosts.h"

#include "base/error.h"
#include "base/map.h"
#include "mpirun/schedulers/allocation.h"
#include "mpirun/wire/tree.h"
#include "os/address.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

struct host *hosts;
int host_count, own_host;

/* The other hosts' numbers, by the hash of the name in lower case, or the next free key. */
static struct map numbers;

static int host_add(const char *name, enum host_state state) {
    hosts = grow(hosts, host_count, sizeof *hosts);
    hosts[host_count] = (struct host){.name = text_copy(name), .state = state};
    return host_count++;
}

void hosts_init(void) {
    map_clear(&numbers);
    own_host = 0;
    host_add(this_host_name, HOST_IS_READY);
}

/* Reading the topology takes time, so the head reads its own only if the mapping asks. */
const struct shape *host_shape(int host) {
    if (host == own_host && hosts[host].shape.count[LEVEL_CORE] == 0)
        hosts[host].shape = topology_shape();
    return &hosts[host].shape;
}

static bool is_own_address(const struct address *address) {
    struct address_list own;
    if (address_is_loopback(address)) return true;
    return address_list_own("", "", &own) == MPI_SUCCESS && address_list_has(&own, address);
}

static bool is_short_for(const char *name, const char *full) {
    size_t length = strlen(name);
    return strncasecmp(name, full, length) == 0 && (!full[length] || full[length] == '.');
}

/* No name is resolved, so a slow name server costs nothing. Any other alias goes through ssh. */
static bool is_this_host(const char *name) {
    struct address address;
    if (address_parse(name, &address)) return is_own_address(&address);
    const char *slurm_name = getenv("SLURMD_NODENAME");
    return is_short_for("localhost", name) || is_short_for(name, this_host_name) ||
           is_short_for(this_host_name, name) || (slurm_name && strcmp(name, slurm_name) == 0);
}

void hosts_share_launcher(const char *name) {
    static bool is_decided;
    if (is_decided || !is_this_host(name)) return;
    is_decided = true;
    own_host = host_add(name, HOST_IS_IDLE);
}

/* The key that has the name, or else the free one that it would get. */
static uint64_t key_of(const char *name) {
    uint64_t key = 0;
    for (const char *c = name; *c; c++) key = hash_mix(key + tolower((unsigned char)*c));
    for (intptr_t known; (known = (intptr_t)map_get(&numbers, key)); key++)
        if (strcasecmp(hosts[known].name, name) == 0) break;
    return key;
}

int host_find(const char *name) {
    intptr_t known = (intptr_t)map_get(&numbers, key_of(name));
    return known ? (int)known : is_this_host(name) ? own_host : -1;
}

static int host_find_or_add(const char *name) {
    int known = host_find(name);
    if (known >= 0) return known;
    uint64_t key = key_of(name);
    intptr_t host = host_add(name, HOST_IS_IDLE);
    if (!map_put(&numbers, key, (void *)host)) die("out of memory; give the job more");
    return (int)host;
}

/* The name goes on ssh's command line, where it must not read as an option. */
static bool is_host_name(const char *name) {
    for (const char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("._-@:%", *c)) return false;
    return *name && *name != '-' && strlen(name) <= HOST_NAME_LIMIT;
}

struct offer *pool_find(const struct host_pool *pool, int host) {
    int hint = hosts[host].offer;
    if (hint < pool->count && pool->offers[hint].host == host) return &pool->offers[hint];
    for (int i = pool->count - 1; i >= 0; i--)
        if (pool->offers[i].host == host) return &pool->offers[i];
    return NULL;
}

char *pool_add(struct host_pool *pool, const char *name, int slots, int max_slots) {
    if (!is_host_name(name)) return text_format("\"%.80s\" is not a host name", name);
    if (host_count == HOST_LIMIT) return text_format("the limit is %d hosts", HOST_LIMIT - 1);
    int host = host_find_or_add(name), index = hosts[host].offer;
    pool->sequence = grow(pool->sequence, pool->sequence_length, sizeof *pool->sequence);
    pool->sequence_slots =
        grow(pool->sequence_slots, pool->sequence_length, sizeof *pool->sequence_slots);
    pool->sequence_slots[pool->sequence_length] = (int)max64(slots, 1);
    pool->sequence[pool->sequence_length++] = host;
    if (index < pool->count && pool->offers[index].host == host) {
        struct offer *offer = &pool->offers[index];
        offer->is_excluded |= slots == NO_SLOTS;
        offer->slots = (int)min64(max64(offer->slots, 1) + max64(slots, 1), RANK_LIMIT);
        offer->max_slots = offer->max_slots && max_slots
                               ? (int)min64(offer->max_slots + max_slots, RANK_LIMIT)
                               : 0;
        return NULL;
    }
    hosts[host].offer = pool->count;
    pool->offers = grow(pool->offers, pool->count, sizeof *pool->offers);
    pool->offers[pool->count++] = (struct offer){host, slots, max_slots, slots == NO_SLOTS};
    return NULL;
}

/* Hosts that have no ranks, and that nothing has named yet. A count of 0 takes them all. */
static char *add_empty_hosts(struct host_pool *pool, int count, int slots, int max_slots) {
    int found = 0;
    for (int i = 0; i < pool->wider->count && (!count || found < count); i++) {
        const struct offer *offer = &pool->wider->offers[i];
        const struct host *host = &hosts[offer->host];
        if (offer->is_excluded || host->ranks || host->is_named || pool_find(pool, offer->host))
            continue;
        char *error = pool_add(pool, host->name, slots, max_slots);
        if (error) return error;
        found++;
    }
    if (found >= max64(count, 1)) return NULL;
    return text_format("+e asks for %d unused host%s, but there are %d", (int)max64(count, 1),
                       plural((int)max64(count, 1)), found);
}

char *pool_add_relative(struct host_pool *pool, const char *name, int slots, int max_slots) {
    if (*name != '+') return pool_add(pool, name, slots, max_slots);
    const struct host_pool *wider = pool->wider;
    if (!wider || wider->count == 0)
        return text_format("%.40s needs an allocation or a host file to choose from", name);
    int number = 0, kind = tolower((unsigned char)name[1]);
    if (kind == 'e' &&
        (!name[2] || text_to_number(name + 2 + (name[2] == ':'), 1, HOST_LIMIT, &number)))
        return add_empty_hosts(pool, number, slots, max_slots);
    if (kind != 'n' || !text_to_number(name + 2, 0, INT32_MAX, &number))
        return text_format("%.40s is not a relative host such as +n0, +e or +e:2", name);
    if (number >= wider->count)
        return text_format("%.40s is past the last host, +n%d; give more with -H or --hostfile",
                           name, wider->count - 1);
    return pool_add(pool, hosts[wider->offers[number].host].name, slots, max_slots);
}

static void drop_excluded(struct host_pool *pool) {
    bool *is_excluded = allocate(host_count, sizeof *is_excluded);
    int count = 0, length = 0;
    for (int i = 0; i < pool->count; i++) {
        is_excluded[pool->offers[i].host] = pool->offers[i].is_excluded;
        if (!pool->offers[i].is_excluded) pool->offers[count++] = pool->offers[i];
    }
    for (int i = 0; i < pool->sequence_length; i++) {
        if (is_excluded[pool->sequence[i]]) continue;
        pool->sequence_slots[length] = pool->sequence_slots[i];
        pool->sequence[length++] = pool->sequence[i];
    }
    pool->count = count;
    pool->sequence_length = length;
    free(is_excluded);
}

void pool_drop_own_host(struct host_pool *pool) {
    struct offer *own = pool_find(pool, own_host);
    if (own) own->is_excluded = true;
    drop_excluded(pool);
}

void pool_drop_lost_hosts(struct host_pool *pool) {
    int lost = 0;
    for (int i = 0; i < pool->count; i++) lost += hosts[pool->offers[i].host].state == HOST_IS_LOST;
    if (lost == 0 || lost == pool->count) return;
    for (int i = 0; i < pool->count; i++)
        pool->offers[i].is_excluded |= hosts[pool->offers[i].host].state == HOST_IS_LOST;
    drop_excluded(pool);
}

void pool_free(struct host_pool *pool) {
    free(pool->offers);
    free(pool->sequence);
    free(pool->sequence_slots);
    *pool = (struct host_pool){0};
}

/* After !^ the whole list is of hosts to avoid. */
static char *list_read(struct host_pool *pool, const char *list) {
    struct strings entries = {0};
    list += strspn(list, ",");
    bool excludes = text_starts_with(list, "!^");
    strings_add_words(&entries, excludes ? list + 2 : list, ", \t\r\n");
    char *cause = entries.count ? NULL : text_copy("it names no host"), *error = NULL;
    for (int i = 0; i < entries.count && !cause; i++)
        cause = host_entry_read(pool, entries.items[i]);
    for (int i = 0; i < pool->count; i++) pool->offers[i].is_excluded |= excludes;
    if (cause) error = text_format("bad list of hosts: %s; write it as a,b:4", cause);
    free(cause);
    strings_free(&entries);
    return error;
}

/* What `read` finds replaces `pool`, and a bare name in it keeps the slots that it had there. If it
 * finds only hosts to avoid, the rest of `pool` stays. */
static char *pool_narrow(struct host_pool *pool, char *(*read)(struct host_pool *, const char *),
                         const char *text, int bare_slots) {
    struct host_pool wider = *pool;
    *pool = (struct host_pool){.wider = &wider};
    char *error = read(pool, text);
    pool->wider = NULL;
    bool only_excludes = true;
    for (int i = 0; i < wider.count; i++) hosts[wider.offers[i].host].offer = i;
    for (int i = 0; i < pool->count; i++) {
        struct offer *offer = &pool->offers[i];
        struct offer *known = pool_find(&wider, offer->host);
        if (!offer->slots) offer->slots = known && !known->is_excluded ? known->slots : bare_slots;
        if (!offer->max_slots && known) offer->max_slots = known->max_slots;
        if (known) known->is_excluded |= offer->is_excluded;
        offer->slots = (int)max64(offer->slots, 0);
        only_excludes &= offer->is_excluded;
    }
    struct host_pool dropped = wider;
    if (only_excludes && wider.count) {
        dropped = *pool;
        *pool = wider;
    }
    pool_free(&dropped);
    return error;
}

char *pool_read(struct host_pool *pool, const char *list, const char *file) {
    char *error = allocation_read(pool);
    if (!error && file) error = pool_narrow(pool, host_file_read, file, 0);
    if (!error && list) error = pool_narrow(pool, list_read, list, 1);
    if (error) return error;
    if (pool->count == 0) return pool_add(pool, "localhost", 0, 0);
    drop_excluded(pool);
    for (int i = 0; i < pool->count && list; i++) hosts[pool->offers[i].host].is_named = true;
    return pool->count
               ? NULL
               : text_copy("every host is excluded or has slots=0; name one that has slots");
}
