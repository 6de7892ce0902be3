/* The file of --check-suppress. */
#include "check/suppressions.h"
#include "base/error.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *path = input_as_file(data, size);
    int error = suppressions_load(path);
    EXPECT(!error || strstr(error_sentence(error), path));
    for (int kind = 0; kind < MISTAKE_COUNT; kind++)
        EXPECT(!suppressions_cover(kind, "halo.c:12", "a.so") || suppressions_mention(kind));
    suppressions_free();
    return 0;
}
