/* A queue of receives or of messages in which the first match is found in constant time.
 *
 * Programs mostly match the oldest entry, so that is tried first and costs no hashing. A search
 * that has to look deep builds a hash index for its kind of key, which is then kept up until the
 * queue empties or is resized. Entries live in one array and link to each other by 32-bit number,
 * so that an entry with its share of all three indexes stays under 64 bytes. */
#pragma once

#include "base/compiler.h"

enum queue_list { BY_AGE, BY_SOURCE_AND_TAG, BY_TAG, BY_SOURCE, QUEUE_LISTS };

/* A receive that waits for its message. Its source and tag may be wildcards. */
struct posting {
    struct transfer *transfer;
    uint64_t turn;
};

enum arrival_state {
    ARRIVAL_KEPT,    /* the data is here, or on its way here */
    ARRIVAL_EXPOSED, /* the sender awaits an answer, and its ticket or data is here */
    ARRIVAL_HELD,    /* nothing is here but this */
};

/* A message that waits for its receive. */
struct arrival {
    uint64_t size : 55, state : 2, flags : 7; /* enum rts_flag */
    union {
        struct unexpected *kept;
        struct {
            uint32_t token;
            int32_t peer;
        } held;
    };
};

struct entry {
    int32_t source, tag;
    union {
        struct posting posting;
        struct arrival arrival;
    };
    struct {
        uint32_t next, previous;
    } in[QUEUE_LISTS];
};

/* A zeroed queue is empty. Adding or removing an entry may move the others. */
struct queue {
    struct entry *entries; /* number 0 heads the list by age */
    uint32_t count, capacity;
    uint32_t never_used, first_free;
    uint32_t *buckets[QUEUE_LISTS]; /* the oldest entry of each; NULL while there is no index */
    bool is_indexed;
    uint32_t bookmark; /* for a scan that resumes; falls back to an older entry, or 0 */
};

bool queue_grow(struct queue *queue);
void queue_index(struct queue *queue, uint32_t number);
void queue_unindex(struct queue *queue, uint32_t number);
void queue_shrink(struct queue *queue);
void queue_free(struct queue *queue);

/* The oldest entry whose key for `list` equals the given one, or NULL. */
struct entry *queue_find(struct queue *queue, enum queue_list list, int source, int tag);

/* The entry after `entry`, where NULL stands before the oldest and after the newest. */
static inline struct entry *queue_next(const struct queue *queue, const struct entry *entry) {
    if (!queue->count) return NULL;
    uint32_t next = (entry ? entry : queue->entries)->in[BY_AGE].next;
    return next ? &queue->entries[next] : NULL;
}

/* The queue must not be empty. */
static inline struct entry *queue_newest(const struct queue *queue) {
    return &queue->entries[queue->entries->in[BY_AGE].previous];
}

/* There must be one. */
static inline struct entry *queue_after_bookmark(const struct queue *queue) {
    return &queue->entries[queue->entries[queue->bookmark].in[BY_AGE].next];
}

/* NULL if memory ran out. */
static ALWAYS_INLINE struct entry *queue_append(struct queue *queue, int source, int tag) {
    if (unlikely(queue->count + 1 >= queue->capacity) && !queue_grow(queue)) return NULL;
    struct entry *entries = queue->entries;
    uint32_t number = queue->first_free, newest = entries[0].in[BY_AGE].previous;
    if (number)
        queue->first_free = entries[number].in[BY_AGE].next;
    else
        number = queue->never_used++;

    struct entry *entry = &entries[number];
    entry->source = source;
    entry->tag = tag;
    entry->in[BY_AGE].next = 0;
    entry->in[BY_AGE].previous = newest;
    entries[newest].in[BY_AGE].next = entries[0].in[BY_AGE].previous = number;
    queue->count++;
    if (unlikely(queue->is_indexed)) queue_index(queue, number);
    return entry;
}

enum { QUEUE_KEPT_CAPACITY = 1024 };

static ALWAYS_INLINE void queue_remove(struct queue *queue, struct entry *entry) {
    struct entry *entries = queue->entries;
    uint32_t next = entry->in[BY_AGE].next, previous = entry->in[BY_AGE].previous;
    uint32_t number = entries[previous].in[BY_AGE].next;
    entries[previous].in[BY_AGE].next = next;
    entries[next].in[BY_AGE].previous = previous;
    entry->in[BY_AGE].next = queue->first_free;
    queue->first_free = number;
    queue->count--;
    if (queue->bookmark == number) queue->bookmark = previous;
    if (unlikely(queue->is_indexed)) queue_unindex(queue, number);
    if (unlikely(queue->capacity > QUEUE_KEPT_CAPACITY) && queue->count < queue->capacity / 16)
        queue_shrink(queue);
}
