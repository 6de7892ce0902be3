/* The short-message path of shared memory, which the core calls directly, for a payload that fits
 * a slot. Each step gives up at the least obstacle, where the transport's interface succeeds. */
#pragma once

#include "transport/sm/inbox.h"

extern HIDDEN const struct sluice_transport sm_transport;

bool sm_claim_slot(struct neighbour *to, position *end);
void sm_fill_slot(struct neighbour *to, position end, struct sluice_frame frame,
                  const void *payload);

/* The next slot of this rank's inbox, if it is filled within a moment. It stays the next... */
const struct slot *sm_await_slot(void);
/* ...until this call, after which it is lost. */
void sm_pass_slot(void);
