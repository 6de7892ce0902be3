/* Values of any bytes and any size, in a PMI store that takes only short texts. */
#pragma once

#include "base/compiler.h"

/* These are `put` and `get` of boot/exchange.h, by way of a function that moves one text. Keys and
 * texts have no blank, semicolon or equals sign. */
int text_values_put(int (*put)(const char *key, const char *text), const char *key,
                    const void *data, size_t size);
int text_values_get(int (*get)(const char *key, const char **text), int rank, const char *key,
                    void *data, size_t *size);
