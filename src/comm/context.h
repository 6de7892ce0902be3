/* Context ids. They come in blocks of four:
 *
 *   id + 0   a communicator's point-to-point messages
 *   id + 1   its collectives
 *   id + 2   its own side, and the library's traffic outside any of the program's collectives
 *   id + 3   reserved, for processes that have no communicator yet
 *
 * One member mints a block, from the job's random id, its own rank and a counter, and tells the
 * others. No block is used twice, so there is nothing to search for, retry or give back.
 *
 * That member also chooses the communicator's channel: the one that its own communicators use
 * least. The choice travels in a field of the id, so every way of agreeing on a context agrees on
 * the channel too. A member opens that channel whatever its own thread level is. */
#pragma once

#include "object/group.h"

enum {
    CONTEXT_WORLD = 4 * CHANNEL_LIMIT,
    CONTEXT_SELF = 8 * CHANNEL_LIMIT,
    CONTEXT_CHECKER = 12 * CHANNEL_LIMIT
};

uint64_t context_mint(void);

static inline int context_channel(uint64_t context) {
    return (int)(context / 4 % CHANNEL_LIMIT);
}

/* The same block on channel 0. */
static inline uint64_t context_on_first_channel(uint64_t context) {
    return context - 4 * (uint64_t)context_channel(context);
}

/* A communicator has come to use the channel (+1), or is gone (-1). */
void context_count_user(int channel, int change);

/* A reserved context is a hash of whatever tells one creation from another that may run at the same
 * time. Each function mixes something into `context`, which may start as any number. */
uint64_t context_mix_number(uint64_t context, uint64_t number);
uint64_t context_mix_text(uint64_t context, const char *text);
uint64_t context_mix_peer(uint64_t context, int peer);

/* Collective on the group alone: a fresh context, the same for all. `key` is such a hash. No
 * member returns before all have entered. */
int context_agree_in_group(struct group *group, uint64_t key, struct object *parent,
                           uint64_t *context);
