/* Writing frames into the inboxes of neighbours. */
#pragma once

#include "transport/sm/inbox.h"

extern HIDDEN const struct sluice_transport sm_transport;

/* The short-message path, which the core calls directly, for a payload that fits a slot. The claim
 * gives up at the least obstacle, where sm_send() may still succeed. */
bool sm_claim_slot(struct neighbour *to, position *end);
void sm_fill_slot(struct neighbour *to, position end, struct sluice_frame frame,
                  const void *payload);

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
