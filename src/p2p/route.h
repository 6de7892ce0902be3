/* A route is on trial until the peer has answered on it. If it fails the trial, the link goes on
 * over the next transport. */
#pragma once

#include "boot/boot.h"
#include "p2p/link.h"

/* For a link whose endpoint has `proves_routes`, just before it connects. */
void route_trial_begin(struct link *link);
/* Does nothing if the link is not on trial. */
void route_trial_end(struct link *link);

/* Wireup has found the contact that a trial asked for. */
void route_on_contact(struct link *link, const struct contact *contact);
/* The transport reports the end of a link that is on trial. True if the trial deals with that. */
bool route_on_failure(struct link *link, const char *cause);
bool route_on_close(struct link *link);
/* The peer calls at this endpoint. If that shows that it has left the link's route, so does this
 * end. */
void route_on_call(struct link *link, const struct sluice_endpoint *endpoint);

/* The transports' upcall, and the answer to a peer's question. */
void link_proved(struct sluice_link *shared);
bool route_answer(int channel, struct sluice_peer asker, uint32_t subject);
