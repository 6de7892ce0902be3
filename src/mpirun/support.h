/* Memory, text and byte queues. mpirun cannot go on without memory, so nothing here fails. */
#pragma once

#include "base/compiler.h"

/* Prints "mpirun: " and one line. */
PRINTF_LIKE(1) void note(const char *format, ...);
/* The same, then exits with status 1. The kernel ends the ranks; see process.h. */
PRINTF_LIKE(1) _Noreturn void die(const char *format, ...);

__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size); /* zeroed */
__attribute__((returns_nonnull)) void *resize(void *array, size_t count, size_t size);
/* Room for one more item and an end mark, in an array that only this function has made. */
__attribute__((returns_nonnull)) void *grow(void *array, size_t count, size_t size);
__attribute__((returns_nonnull)) char *text_copy(const char *text);
__attribute__((returns_nonnull)) PRINTF_LIKE(1) char *text_format(const char *format, ...);

#define BLANKS " \t\r\n\v\f"

bool text_starts_with(const char *text, const char *prefix);
/* False unless all of `text` is a decimal number from `minimum` to `maximum`. */
bool text_to_number(const char *text, int minimum, int maximum, int *number);
/* `path` if it is absolute, or else under `directory`. */
__attribute__((returns_nonnull)) char *path_from(const char *directory, const char *path);
/* "s" unless `count` is 1. */
const char *plural(int count);

/* A list of copies, ended by NULL once it has an item. Starts zeroed. */
struct strings {
    char **items;
    int count;
};

void strings_add(struct strings *strings, const char *text);
void strings_add_all(struct strings *strings, const struct strings *more);
void strings_add_words(struct strings *strings, const char *text, const char *separators);
bool strings_have(const struct strings *strings, const char *text);
void strings_free(struct strings *strings);

/* A queue of bytes. Starts zeroed. */
struct buffer {
    char *data; /* the oldest byte */
    size_t size;
    char *storage;
    size_t capacity;
};

/* Room for `size` more bytes; the caller adds to `buffer->size` what it used. */
char *buffer_room(struct buffer *buffer, size_t size);
void buffer_add(struct buffer *buffer, const void *data, size_t size);
/* Adds no final zero to `size`, but leaves one behind the data. */
PRINTF_LIKE(2) void buffer_print(struct buffer *buffer, const char *format, ...);
void buffer_drop(struct buffer *buffer, size_t size);
void buffer_free(struct buffer *buffer);

/* A payload is a series of texts, each with its final zero. Numbers are texts too. */
void put_text(struct buffer *payload, const char *text);
void put_number(struct buffer *payload, int number);
void put_strings(struct buffer *payload, const struct strings *strings);

/* What is left of a payload. Taking what is not there ends the process. */
struct reader {
    const char *data;
    size_t size;
};

const void *take_bytes(struct reader *reader, size_t size);
const char *take_text(struct reader *reader);
int take_number(struct reader *reader, int minimum, int maximum);
void take_strings(struct reader *reader, struct strings *strings);
_Noreturn void die_garbled(void);
