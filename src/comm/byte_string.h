/* A string of bytes that grows, for what processes send each other to make a communicator. */
#pragma once

#include "object/team.h"

/* Starts zeroed. Its holder frees `bytes`, also after a failure. */
struct byte_string {
    uint8_t *bytes;
    size_t size;
};

/* Replaces the contents with room for `size` bytes. That size may come from another process, so it
 * is checked. */
int byte_string_allocate(struct byte_string *string, uint64_t size);
int byte_string_append(struct byte_string *string, const void *bytes, size_t size);

/* The series may be unfinished, and its lack of memory is then an error here. */
int byte_string_put_series(struct byte_string *string, const struct series *series);

/* Both read at `*offset`, and move that on. The caller frees the series, also after a failure. */
int byte_string_take(const struct byte_string *string, size_t *offset, void *bytes, size_t size);
int byte_string_take_series(const struct byte_string *string, size_t *offset,
                            struct series *series);

/* Sends `out` to one rank, and replaces `in` with what another sends. Either rank may be
 * MPI_PROC_NULL, and its string NULL. */
int byte_string_exchange(struct team *team, const struct byte_string *out, int to,
                         struct byte_string *in, int from);
/* Collective. Gives every member the root's string. */
int byte_string_share(struct team *team, int root, struct byte_string *string);

/* Encrypt and authenticate, or check and decrypt, with a key of os/auth.h. */
int byte_string_seal(struct byte_string *sealed, const uint8_t *key, const void *bytes,
                     size_t size);
int byte_string_unseal(struct byte_string *plain, const uint8_t *key,
                       const struct byte_string *sealed);

/* The error for bytes from the other group that make no sense. */
int error_malformed(void);
