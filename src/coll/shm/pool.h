/* How the members of a track (object/team.h) come to share a group, with no message and no wait. */
#pragma once

#include "coll/shm/group.h"

/* The name of a track within its team. A persistent collective's is its tag. */
enum { TRACK_BLOCKING = FORM_BLOCKING, TRACK_NONBLOCKING = FORM_NONBLOCKING };

/* Counts a collective among `members`, who are all the team's on this host. Returns the group if
 * the collective may use it, or NULL. All members get the same answer for the same collective. */
struct shm_group *shm_track_enter(struct shm_track *track, int name, const struct subgroup *members,
                                  const struct collective *call);
void shm_track_close(struct shm_track *track);
