/* Parcels: buffers for payloads that belong to whoever read them last.
 *
 * A rank writes its next payload into a parcel that it has received, whose lines are already in its
 * cache, so they cross between the cores once for each message. A ring's lines cross twice. Where
 * traffic flows one way the sender soon has no parcel, and uses the ring. */
#pragma once

#include "transport/sm/inbox.h"

/* Parcels are numbered through the host, in the order of the inboxes that they lie in. */
enum { NO_PARCEL = -1 };

char *parcel_bytes(int parcel);

bool parcel_is_at_hand(void);
/* The one that came last. There must be one at hand. */
int parcel_take(void);
/* For a parcel whose payload has been read. */
void parcel_keep(int parcel, uint32_t length);

void parcels_open(struct inbox *all_inboxes);
void parcels_close(void);
