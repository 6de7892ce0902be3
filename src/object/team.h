/* All that messages need: who takes part, and a context that keeps their messages apart. So making
 * a communicator can use collectives before the communicator exists. */
#pragma once

#include "object/group.h"

/* Collectives that all members run in the same order, and their shared memory; see coll/shm/step.c.
 */
struct shm_track {
    int64_t collectives, delay; /* they decide when it takes the memory */
    struct shm_group *group;
};

struct team {
    struct group *group;  /* the side that this process is on */
    struct group *remote; /* whom ranks address: `group`, unless the team has two sides */
    int rank, size;       /* in `group` */
    uint64_t context;
    int channel;               /* the same at all members */
    uint8_t fault;             /* once set, the error class of all its operations; p2p/failure.h */
    bool serves_survivors;     /* its wildcard receives stay posted when a member is lost */
    uint32_t next_tag;         /* for the next blocking collective; members advance it alike */
    uint32_t next_request_tag; /* the same for the other forms */
    const char *name;          /* for messages to the user; outlives the team */
    struct object *owner;      /* the communicator or window, kept alive by requests; may be NULL */
    struct matcher *matcher;   /* p2p's, made on first use */
    struct shm_track tracks[2];      /* coll's: for the blocking and the nonblocking form */
    struct shm_group *shm;           /* coll's: the blocking form's, once all members share it */
    const struct host_map *host_map; /* coll's: its group's, if the members span hosts */
};

static inline struct engine *team_engine(const struct team *team) {
    return &engines[team->channel];
}

static inline bool team_is_inter(const struct team *team) {
    return team->remote != team->group;
}

static inline const char *team_label(const struct team *team) {
    return team->name && *team->name ? team->name : "an unnamed communicator";
}

/* A team on channel 0. The caller keeps the groups alive. */
static inline struct team team_of(struct group *group, struct group *remote, uint64_t context,
                                  const char *name, struct object *owner) {
    return (struct team){.group = group,
                         .remote = remote,
                         .rank = group->rank,
                         .size = group->size,
                         .context = context,
                         .name = name,
                         .owner = owner};
}
