/* Encrypting and authenticating a series of records, which must arrive whole and in order. Each
 * record's number is its nonce, so one that is altered, repeated or out of turn does not open. */
#pragma once

#include "os/auth.h"

/* One direction of a connection. Its key must serve no other. */
struct cipher {
    const struct aead *aead;
    uint8_t key[AUTH_KEY_SIZE];
    uint64_t count; /* of records so far */
    size_t tag_size;
};

/* The constructions that run fast on this CPU, a bit for each; never none. The first call must not
 * run beside any other use of libsodium. */
uint8_t ciphers_available(void);

/* Takes the fastest construction of the set, which both ends must have. */
void cipher_start(struct cipher *cipher, uint8_t set, const uint8_t key[AUTH_KEY_SIZE]);
/* `sealed` gets `size` bytes and a tag. In both functions, the two buffers may be the same. */
void cipher_seal(struct cipher *cipher, void *sealed, const void *plain, size_t size);
/* `size` does not count the tag. After false, `plain` holds nothing of use. */
bool cipher_open(struct cipher *cipher, void *plain, const void *sealed, size_t size);
