/* The ranks' network addresses. Each stays with its rank's agent until a rank asks for it. The
 * question then goes from neighbour to neighbour along the tree, and the answer comes back the same
 * way. Every agent on that path keeps a copy, so each link carries an address at most once, and the
 * head sees only those that are wanted in another of its branches.
 *
 * In the tree's messages, `rank` says whose address it is, and `value` of which generation. */
#include "mpirun/agent/agent.h"

#include <stdlib.h>

/* A rank of this host, or else a neighbour in the tree. */
struct requester {
    struct rank *rank;
    int host;
};

struct address_entry {
    bool is_known;
    struct bytes bytes;
    struct requester *requesters;
    int requester_count;
};

static struct address_entry *entry_of(struct share *share, const struct control_message *key) {
    if (key->rank < 0 || key->rank >= share->job->size) die_garbled();
    uint64_t name = (uint64_t)(uint32_t)key->value << 32 | (uint32_t)key->rank;
    struct address_entry *entry = map_get(&share->addresses, name);
    if (!entry && !map_put(&share->addresses, name, entry = allocate(1, sizeof *entry)))
        allocated(NULL);
    return entry;
}

static void answer(const struct address_entry *entry, struct control_message key,
                   struct requester requester) {
    key.type = requester.rank ? RANK_ADDRESS : TREE_ADDRESS;
    key.size = (uint32_t)entry->bytes.size;
    if (requester.rank)
        link_send(&requester.rank->link, &key, entry->bytes.data);
    else
        send_toward(requester.host, key, entry->bytes.data, entry->bytes.size);
}

static void learn(struct share *share, const struct control_message *key, struct reader bytes) {
    struct address_entry *entry = entry_of(share, key);
    if (entry->is_known) return;
    entry->is_known = true;
    buffer_add(&entry->bytes, bytes.data, bytes.size);
    for (int i = 0; i < entry->requester_count; i++) answer(entry, *key, entry->requesters[i]);
}

static void ask(struct share *share, struct control_message key, struct requester requester) {
    struct address_entry *entry = entry_of(share, &key);
    if (entry->is_known) {
        answer(entry, key, requester);
        return;
    }
    entry->requesters =
        resize(entry->requesters, entry->requester_count + 1, sizeof *entry->requesters);
    entry->requesters[entry->requester_count++] = requester;
    int owner = rank_map_host(&share->job->map, key.rank);
    if (entry->requester_count == 1 && owner != this_host) send_toward(owner, key, NULL, 0);
}

static struct control_message key_for(const struct rank *rank, int type, int whose) {
    return (struct control_message){
        .type = type, .job = rank->share->job->number, .rank = whose, .value = rank->generation};
}

void addresses_publish(struct rank *rank, struct reader bytes) {
    struct control_message key = key_for(rank, TREE_ADDRESS, rank->number);
    learn(rank->share, &key, bytes);
}

void addresses_lookup(struct rank *rank, int whose) {
    ask(rank->share, key_for(rank, TREE_LOOKUP_ADDRESS, whose), (struct requester){.rank = rank});
}

void addresses_receive(struct share *share, const struct control_message *message,
                       struct reader payload) {
    if (message->type == TREE_ADDRESS)
        learn(share, message, payload);
    else
        ask(share, *message, (struct requester){.host = message->host});
}

void addresses_free(struct share *share) {
    map_for_each (struct address_entry, entry, &share->addresses) {
        buffer_free(&entry->bytes);
        free(entry->requesters);
        free(entry);
    }
    map_clear(&share->addresses);
}
