#include "os/cipher.h"

#include <endian.h>
#include <sodium.h>
#include <string.h>

/* With records of up to 64 KiB, a key then covers 64 GiB, a sixth of what TLS allows AES-GCM. */
enum { RECORDS_PER_KEY = 1 << 20 };

/* The slowest first. The place of each is its bit on the wire. */
static const struct aead {
    __typeof__(crypto_aead_aes256gcm_encrypt) *encrypt;
    __typeof__(crypto_aead_aes256gcm_decrypt) *decrypt;
    size_t tag_size;
} AEADS[] = {
    {crypto_aead_chacha20poly1305_ietf_encrypt, crypto_aead_chacha20poly1305_ietf_decrypt,
     crypto_aead_chacha20poly1305_ietf_ABYTES},
    {crypto_aead_aes256gcm_encrypt, crypto_aead_aes256gcm_decrypt, crypto_aead_aes256gcm_ABYTES},
#ifdef crypto_aead_aegis256_ABYTES /* from libsodium 1.0.19 */
    {crypto_aead_aegis256_encrypt, crypto_aead_aegis256_decrypt, crypto_aead_aegis256_ABYTES},
#endif
};

/* As long as the longest. Each construction reads as much of it as it needs. */
struct nonce {
    uint64_t words[4];
};

/* sodium_init() chooses the vector code. All but the first construction need AES instructions. */
uint8_t ciphers_available(void) {
    bool has_aes = sodium_init() >= 0 && crypto_aead_aes256gcm_is_available();
    return has_aes ? (1 << LENGTH_OF(AEADS)) - 1 : 1;
}

void cipher_start(struct cipher *cipher, uint8_t set, const uint8_t key[AUTH_KEY_SIZE]) {
    size_t best = LENGTH_OF(AEADS) - 1;
    while (best && !(set >> best & 1)) best--;
    *cipher = (struct cipher){.aead = &AEADS[best], .tag_size = AEADS[best].tag_size};
    memcpy(cipher->key, key, AUTH_KEY_SIZE);
}

static struct nonce next_record(struct cipher *cipher) {
    if (++cipher->count % RECORDS_PER_KEY == 0)
        auth_derive(cipher->key, cipher->key, "next key", NULL, 0);
    return (struct nonce){{htole64(cipher->count)}};
}

void cipher_seal(struct cipher *cipher, void *sealed, const void *plain, size_t size) {
    struct nonce nonce = next_record(cipher);
    cipher->aead->encrypt(sealed, NULL, plain, size, NULL, 0, NULL, (uint8_t *)&nonce, cipher->key);
}

bool cipher_open(struct cipher *cipher, void *plain, const void *sealed, size_t size) {
    struct nonce nonce = next_record(cipher);
    return cipher->aead->decrypt(plain, NULL, NULL, sealed, size + cipher->tag_size, NULL, 0,
                                 (uint8_t *)&nonce, cipher->key) == 0;
}
