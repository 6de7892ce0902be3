/* Strings, and lists of them such as a command line or an environment. */
#pragma once

#include "base/compiler.h"
#include "base/text.h"
#include "mpirun/support/memory.h"

__attribute__((returns_nonnull)) char *text_copy(const char *text);
__attribute__((returns_nonnull)) PRINTF_LIKE(1) char *text_format(const char *format, ...);

/* In a function that takes arguments as printf() does: what text_format() would make of them. */
#define text_of_arguments(format)                                                                  \
    __extension__({                                                                                \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        char *formatted;                                                                           \
        if (vasprintf(&formatted, format, arguments) < 0) formatted = NULL;                        \
        va_end(arguments);                                                                         \
        (char *)allocated(formatted);                                                              \
    })

#define BLANKS " \t\r\n\v\f"

/* False unless all of `text` is a decimal number from `minimum` to `maximum`. */
bool text_to_number(const char *text, int minimum, int maximum, int *number);
/* The same for a user's setting. Returns NULL, or a malloc'ed refusal. `text` may be NULL. */
char *number_read(const char *what, const char *text, int minimum, int maximum, int *number);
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
/* Takes a malloc'ed text, and returns it. */
char *strings_adopt(struct strings *strings, char *text);
PRINTF_LIKE(2) void strings_print(struct strings *strings, const char *format, ...);
/* The same for several words, which blanks divide. */
PRINTF_LIKE(2) void strings_print_words(struct strings *strings, const char *format, ...);
void strings_add_all(struct strings *strings, const struct strings *more);
void strings_add_words(struct strings *strings, const char *text, const char *separators);
bool strings_have(const struct strings *strings, const char *text);
void strings_free(struct strings *strings);
