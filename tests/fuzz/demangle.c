/* Symbols, as a program's file may have them. The name always fits its room. */
#include "os/demangle.h"

#include "fuzz.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *symbol = must_allocate(size + 1, 1), name[24];
    memcpy(symbol, data, size);
    symbol[size] = '\0';
    demangle(symbol, size % 2, name, sizeof name);
    EXPECT(memchr(name, '\0', sizeof name));
    free(symbol);
    return 0;
}
