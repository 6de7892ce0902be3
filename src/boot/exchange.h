/* Starting under another launcher, which offers only a store of keys and values. */
#pragma once

#include "boot/boot.h"

struct exchange {
    int (*put)(const char *key, const void *data, size_t size);
    /* Waits for all ranks, and shows each what the others have put. */
    int (*fence)(void);
    /* `*size` is the room on entry, and the value's size on return. */
    int (*get)(int rank, const char *key, void *data, size_t *size);
};

/* Given `boot.rank` and `boot.size`, agrees on the job's id, secret, hosts and shared memory.
 * `boot.map` is empty, but at rank 0 it may have what the launcher says of the hosts. */
int exchange_form_job(const struct exchange *exchange);

int exchange_publish_contact(const struct contact *contact);
int exchange_ask_contact(int rank);

/* Whether a process above this one has already joined the launch that `name` stands for, or with
 * NULL any launch. */
bool exchange_is_taken(const char *name);
/* Notes in the environment that this one has, so that its children run alone. */
void exchange_take(const char *name);
