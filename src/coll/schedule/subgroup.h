/* A subgroup is the set of ranks that an algorithm runs among: a whole team, its members on one
 * host, or a *lane*, which has one leader from each host. Its members are numbered from 0. Its
 * messages are the team's own, with the team's context and channel, so it costs nothing to make. */
#pragma once

#include "coll/host_map.h"
#include "coll/schedule/blocks.h"

enum { NO_MEMBER = -1 };

struct subgroup {
    struct schedule *schedule;
    struct team *team;
    int tag;
    int rank, size;
    const int *ranks;           /* each member's rank in the team, for the members on a host */
    const struct host_map *map; /* set if the subgroup is known to span hosts */
    int lane, lanes;            /* which of how many lanes it is; both 0 if it is no lane */
};

/* A member's rank in the team. */
static inline int subgroup_team_rank(const struct subgroup *subgroup, int member) {
    if (!subgroup->lanes) return subgroup->ranks ? subgroup->ranks[member] : member;
    int index = lane_leader(host_map_size(subgroup->map, member), subgroup->lane, subgroup->lanes);
    return host_map_rank(subgroup->map, member, index);
}

static inline struct step subgroup_step(const struct subgroup *subgroup, enum step_kind kind,
                                        int member, struct buffer data) {
    int rank = subgroup_team_rank(subgroup, member);
    return (struct step){kind, data, .transfer = {subgroup->team, rank, .tag = subgroup->tag}};
}

/* Adds a send or a receive, even an empty one, as steps that only synchronise need. */
static inline void subgroup_transfer(const struct subgroup *subgroup, enum step_kind kind,
                                     int member, struct buffer data) {
    struct step step = subgroup_step(subgroup, kind, member, data);
    schedule_add(subgroup->schedule, &step);
}

/* The same for data that is passed on whole from a root. In a broadcast a member may have room for
 * more than the root gives, and then passes on only what it has received. */
static inline void subgroup_relay(const struct subgroup *subgroup, enum step_kind kind, int member,
                                  struct buffer data) {
    struct step step = subgroup_step(subgroup, kind, member, data);
    step.transfer.is_relay = true;
    schedule_add(subgroup->schedule, &step);
}

/* These two leave out an empty message. */
static inline void subgroup_send(const struct subgroup *subgroup, int to, struct buffer data) {
    if (buffer_size(&data)) subgroup_transfer(subgroup, STEP_SEND, to, data);
}

static inline void subgroup_receive(const struct subgroup *subgroup, int from, struct buffer data) {
    if (buffer_size(&data)) subgroup_transfer(subgroup, STEP_RECEIVE, from, data);
}

/* The member `distance` places on, or back if that is negative. */
static inline int subgroup_shift(const struct subgroup *subgroup, int distance) {
    int member = subgroup->rank + distance;
    if (member < 0) return member + subgroup->size;
    return member < subgroup->size ? member : member - subgroup->size;
}

/* A rank that exchanges messages with every other has this many under way at a time. */
enum { PEERS_AT_ONCE = 32 };

static inline void subgroup_throttle(const struct subgroup *subgroup, int turn) {
    if (turn % PEERS_AT_ONCE == PEERS_AT_ONCE - 1) schedule_wait(subgroup->schedule);
}
