#include "mpirun/support.h"

#include "base/words.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_line(const char *format, va_list arguments) {
    char line[4096];
    vsnprintf(line, sizeof line, format, arguments);
    fprintf(stderr, "mpirun: %s\n", line);
}

void note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
}

void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
    _Exit(1);
}

void die_garbled(void) {
    die("a message between the job's processes is garbled; install the same Sluice on every host");
}

static void *checked(void *memory) {
    if (!memory) die("out of memory; give the job more");
    return memory;
}

void *allocate(size_t count, size_t size) {
    return checked(calloc(count ? count : 1, size));
}

void *resize(void *array, size_t count, size_t size) {
    return checked(reallocarray(array, count ? count : 1, size));
}

/* It doubles at each power of two, since realloc() may copy every time. */
void *grow(void *array, size_t count, size_t size) {
    return count & (count - 1) ? array : resize(array, 2 * count + 2, size);
}

char *text_copy(const char *text) {
    return checked(strdup(text));
}

static char *format_list(const char *format, va_list arguments) {
    char *text;
    return checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *text_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

bool text_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_to_number(const char *text, int minimum, int maximum, int *number) {
    char *end;
    long long value = strtoll(text, &end, 10);
    if (end == text || *end || value < minimum || value > maximum) return false;
    *number = (int)value;
    return true;
}

char *path_from(const char *directory, const char *path) {
    if (*path == '/') return text_copy(path);
    return *path ? text_format("%s/%s", directory, path) : text_copy(directory);
}

const char *plural(int count) {
    return count == 1 ? "" : "s";
}

static void strings_adopt(struct strings *strings, char *text) {
    strings->items = grow(strings->items, strings->count, sizeof *strings->items);
    strings->items[strings->count++] = text;
    strings->items[strings->count] = NULL;
}

void strings_add(struct strings *strings, const char *text) {
    strings_adopt(strings, text_copy(text));
}

void strings_add_all(struct strings *strings, const struct strings *more) {
    for (int i = 0; i < more->count; i++) strings_add(strings, more->items[i]);
}

void strings_add_words(struct strings *strings, const char *text, const char *separators) {
    for (struct word word; word_next(&text, separators, &word);)
        strings_adopt(strings, checked(strndup(word.start, word.length)));
}

bool strings_have(const struct strings *strings, const char *text) {
    for (int i = 0; i < strings->count; i++)
        if (strcmp(strings->items[i], text) == 0) return true;
    return false;
}

void strings_free(struct strings *strings) {
    for (int i = 0; i < strings->count; i++) free(strings->items[i]);
    free(strings->items);
    *strings = (struct strings){0};
}

char *buffer_room(struct buffer *buffer, size_t size) {
    size_t needed = buffer->size + size;
    if (!buffer->storage || buffer->data - buffer->storage + needed > buffer->capacity) {
        /* Twice what is needed, so that each byte is moved a bounded number of times. */
        char *storage = resize(NULL, needed, 2);
        if (buffer->storage) memcpy(storage, buffer->data, buffer->size);
        free(buffer->storage);
        buffer->data = buffer->storage = storage;
        buffer->capacity = 2 * needed;
    }
    return buffer->data + buffer->size;
}

void buffer_add(struct buffer *buffer, const void *data, size_t size) {
    if (size == 0) return;
    memcpy(buffer_room(buffer, size), data, size);
    buffer->size += size;
}

void buffer_print(struct buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    put_text(buffer, text);
    buffer->size--;
    free(text);
}

void buffer_drop(struct buffer *buffer, size_t size) {
    buffer->size -= size;
    buffer->data = buffer->size ? buffer->data + size : buffer->storage;
}

void buffer_free(struct buffer *buffer) {
    free(buffer->storage);
    *buffer = (struct buffer){0};
}

void put_text(struct buffer *payload, const char *text) {
    buffer_add(payload, text, strlen(text) + 1);
}

void put_number(struct buffer *payload, int number) {
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    put_text(payload, text);
}

void put_strings(struct buffer *payload, const struct strings *strings) {
    put_number(payload, strings->count);
    for (int i = 0; i < strings->count; i++) put_text(payload, strings->items[i]);
}

const void *take_bytes(struct reader *reader, size_t size) {
    if (size > reader->size) die_garbled();
    reader->data += size;
    reader->size -= size;
    return reader->data - size;
}

const char *take_text(struct reader *reader) {
    return take_bytes(reader, strnlen(reader->data, reader->size) + 1);
}

int take_number(struct reader *reader, int minimum, int maximum) {
    int number;
    if (!text_to_number(take_text(reader), minimum, maximum, &number)) die_garbled();
    return number;
}

void take_strings(struct reader *reader, struct strings *strings) {
    for (int count = take_number(reader, 0, INT_MAX); count > 0; count--)
        strings_add(strings, take_text(reader));
}
