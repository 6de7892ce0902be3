/* A value goes in pieces, as hexadecimal text. A + at the end of one says that another follows. */
#include "boot/text_values.h"

#include "base/error.h"
#include "boot/boot.h"
#include "boot/exchange.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

/* Servers take lines of 1024 bytes, with the names of the store and the key in them. */
enum { PIECE_SIZE = 320, KEY_SIZE = 64 };

static struct text_store store;

static const char *piece_key(int rank, const char *key, size_t offset, char full[KEY_SIZE]) {
    snprintf(full, KEY_SIZE, "sluice-%d-%s-%zu", rank, key, offset);
    return full;
}

static int put(const char *key, const void *data, size_t size) {
    size_t done = 0;
    do {
        char text[2 * PIECE_SIZE + 2] = "", full[KEY_SIZE];
        size_t piece = min64(size - done, PIECE_SIZE);
        sodium_bin2hex(text, sizeof text, (const uint8_t *)data + done, piece);
        text[2 * piece] = done + piece < size ? '+' : '.';
        TRY(store.put(piece_key(boot.rank, key, done, full), text));
        done += piece;
    } while (done < size);
    return MPI_SUCCESS;
}

static int get(int rank, const char *key, void *data, size_t *size) {
    size_t done = 0;
    for (const char *text, *end = "+"; *end == '+';) {
        char full[KEY_SIZE];
        TRY(store.get(piece_key(rank, key, done, full), &text));
        size_t piece;
        if (sodium_hex2bin((uint8_t *)data + done, *size - done, text, strlen(text), NULL, &piece,
                           &end))
            return error_raise(MPI_ERR_OTHER, "rank %d runs another version of Sluice", rank);
        done += piece;
    }
    *size = done;
    return MPI_SUCCESS;
}

int text_values_form_job(struct text_store text_store) {
    static struct exchange exchange = {.put = put, .get = get};
    store = text_store;
    exchange.fence = store.fence;
    return exchange_form_job(&exchange);
}
