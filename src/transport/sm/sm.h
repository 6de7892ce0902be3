/* The shared-memory transport, and those of its functions that transport/direct.h calls by name. */
#pragma once

#include "base/compiler.h"
#include "sluice/transport.h"

extern HIDDEN const struct sluice_transport sm_transport;

bool sm_send(struct sluice_link *link, const struct sluice_frame *frame, const void *payload);
bool sm_peek(struct sluice_link *link, const struct sluice_frame **frame, const void **payload);
void sm_consume(struct sluice_link *link);

/* See mend.c. The links to the dead have been disconnected. */
void sm_mend(struct sluice_endpoint *endpoint);
