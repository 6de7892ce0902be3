/* Small tools for strings. None of them allocates. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static inline bool text_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* In a function that takes arguments as printf() does: writes them to `text`, as snprintf(). */
#define format_arguments(text, size, format)                                                       \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        (void)vsnprintf(text, size, format, arguments);                                            \
        va_end(arguments);                                                                         \
    } while (0)
