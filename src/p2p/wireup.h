/* Finding out where a peer on the network is, without waiting for it. */
#pragma once

#include "p2p/link.h"

void wireup_init(void);
void wireup_finalize(void);

/* Starts the search for the contact of a link's peer. What is sent meanwhile waits in the link's
 * queues. */
void wireup_start(struct link *link);
/* Has a task of this channel's look again at all the links that are unwired. */
void wireup_reconsider(struct channel *channel);

/* Needs the whole process. False for a frame that makes no sense. */
bool wireup_on_frame(int peer, const struct sluice_frame *frame, const void *payload);
