/* How the members of a collective call on a file come to the same outcome. */
#pragma once

#include "io/file.h"

/* A ranked error is an error class and the rank that met it, as one number, so that MPI_MAX picks
 * the same one at every member. 0 is success. */
static inline int64_t ranked_error_of(int error, int rank) {
    return error ? (int64_t)error << 32 | (INT32_MAX - rank) : 0;
}

static inline int ranked_error_class(int64_t ranked_error) {
    return (int)(ranked_error >> 32);
}

static inline int ranked_error_rank(int64_t ranked_error) {
    return INT32_MAX - (int)(ranked_error & INT32_MAX);
}

/* An error's sentence, kept for another thread or another rank. */
struct saved_sentence {
    char text[MPI_MAX_ERROR_STRING];
};

void sentence_save(struct saved_sentence *sentence, int error);
/* Raises the error in the words of the rank that met it. */
int ranked_error_raise(int64_t ranked_error, int own_rank, const struct saved_sentence *sentence);

/* A barrier that fails on every member if `error` is set on one. */
int file_agree(struct file *file, int error);
/* Also fails, with MPI_ERR_NOT_SAME, unless all give the same value for the argument `what`. */
int file_agree_on(struct file *file, int error, const char *what, int64_t value);

/* Waits for the nonblocking accesses. Any other collective step must follow this or an agreement,
 * since the messages of the collective ones share its context. */
MUST_USE int file_drain(struct file *file);
