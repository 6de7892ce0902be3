/* HMAC-SHA-256 and the secret box, from libsodium. They need no sodium_init(), which would only
 * pick vector code and seed a generator that is not used here, and would cost start-up time. */
#include "os/auth.h"

#include "base/error.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>
#include <sys/random.h>

enum { NONCE_SIZE = crypto_secretbox_NONCEBYTES };
_Static_assert(AUTH_SEAL_OVERHEAD == NONCE_SIZE + crypto_secretbox_MACBYTES, "a nonce and a tag");

enum use { USE_PROOF, USE_KEY };

int auth_random(void *bytes, size_t size) {
    while (getrandom(bytes, size, 0) < 0)
        if (errno != EINTR) return error_raise_errno(MPI_ERR_OTHER, "cannot get random bytes");
    return MPI_SUCCESS;
}

static void digest(uint8_t result[crypto_auth_hmacsha256_BYTES], const uint8_t key[AUTH_KEY_SIZE],
                   uint8_t use, const char *label, const void *data, size_t size) {
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, key, AUTH_KEY_SIZE);
    crypto_auth_hmacsha256_update(&state, &use, sizeof use);
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)label, strlen(label) + 1);
    crypto_auth_hmacsha256_update(&state, data, size);
    crypto_auth_hmacsha256_final(&state, result);
}

void auth_prove(uint8_t proof[AUTH_PROOF_SIZE], const uint8_t key[AUTH_KEY_SIZE], const char *role,
                const void *transcript, size_t size) {
    digest(proof, key, USE_PROOF, role, transcript, size);
}

bool auth_check(const uint8_t proof[AUTH_PROOF_SIZE], const uint8_t key[AUTH_KEY_SIZE],
                const char *role, const void *transcript, size_t size) {
    uint8_t expected[AUTH_PROOF_SIZE];
    auth_prove(expected, key, role, transcript, size);
    return crypto_verify_32(proof, expected) == 0;
}

void auth_derive(uint8_t derived[AUTH_KEY_SIZE], const uint8_t key[AUTH_KEY_SIZE],
                 const char *purpose, const void *context, size_t size) {
    digest(derived, key, USE_KEY, purpose, context, size);
}

int auth_seal(void *sealed, const uint8_t key[AUTH_KEY_SIZE], const void *message, size_t size) {
    uint8_t *nonce = sealed, box_key[AUTH_KEY_SIZE];
    TRY(auth_random(nonce, NONCE_SIZE));
    auth_derive(box_key, key, "seal", NULL, 0);
    crypto_secretbox_easy(nonce + NONCE_SIZE, message, size, nonce, box_key);
    return MPI_SUCCESS;
}

bool auth_unseal(void *message, const uint8_t key[AUTH_KEY_SIZE], const void *sealed,
                 size_t sealed_size) {
    if (sealed_size < AUTH_SEAL_OVERHEAD) return false;
    const uint8_t *nonce = sealed;
    uint8_t box_key[AUTH_KEY_SIZE];
    auth_derive(box_key, key, "seal", NULL, 0);
    return crypto_secretbox_open_easy(message, nonce + NONCE_SIZE, sealed_size - NONCE_SIZE, nonce,
                                      box_key) == 0;
}

int auth_exchange_begin(uint8_t secret[AUTH_KEY_SIZE], uint8_t offer[AUTH_KEY_SIZE]) {
    TRY(auth_random(secret, AUTH_KEY_SIZE));
    crypto_scalarmult_base(offer, secret);
    return MPI_SUCCESS;
}

bool auth_exchange_end(uint8_t key[AUTH_KEY_SIZE], const uint8_t secret[AUTH_KEY_SIZE],
                       const uint8_t other[AUTH_KEY_SIZE]) {
    uint8_t point[crypto_scalarmult_BYTES];
    if (crypto_scalarmult(point, secret, other) != 0) return false;
    auth_derive(key, point, "exchange", NULL, 0);
    return true;
}
