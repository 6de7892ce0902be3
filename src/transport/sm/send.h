/* Writing frames into the inboxes of neighbours. */
#pragma once

#include "transport/sm/sm.h"

bool sm_send(struct sluice_link *link, const struct sluice_frame *frame, const void *payload);
void *sm_reserve(struct sluice_link *link, const struct sluice_frame *frame);
void sm_commit(struct sluice_link *link);

/* For each poll that finds nothing. */
void sm_warm_next_send(void);
/* For each poll that finds something. */
void sm_restart_warming(void);
/* For when a neighbour goes away. */
void sm_stop_warming(void);

/* Before a sleep: asks the neighbours whose inboxes were full to ring once they have room. */
void sm_await_room(struct neighbour *const *neighbours);
