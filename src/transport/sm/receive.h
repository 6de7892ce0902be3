/* Reading frames from this rank's rings. */
#pragma once

#include "transport/sm/sm.h"
#include "transport/sm/state.h"

bool sm_poll(struct sluice_endpoint *endpoint);

/* Delivers a bounded number of the ring's frames; false if the core asks the poll to stop. */
bool receive_some(struct sm_endpoint *sm, struct ring_reader *reader);
/* Delivers all the frames of a private ring. */
void receive_to_end(struct sm_endpoint *sm, struct ring_reader *reader);
/* Gives back the ring's next slot unread, whether or not it has been filled. */
void receive_skip(struct sm_endpoint *sm, struct ring_reader *reader);
/* Whether every frame that the peer has begun to send has been delivered. */
bool receive_has_all(const struct sm_peer *from);
