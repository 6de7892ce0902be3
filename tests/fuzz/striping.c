/* The layout of a file on Lustre, as a list of 32-bit numbers. */
#include "io/striping.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = input_as_text(data, size);
    uint32_t *words = must_allocate(size, sizeof *words);
    size_t count = 0;
    for (char *next = text, *before = NULL; count < size && next != before; count++) {
        before = next;
        words[count] = (uint32_t)next_number(&next);
    }
    void *layout = memcpy(must_allocate(count, sizeof *words), words, count * sizeof *words);
    struct striping found = striping_parse(layout, count * sizeof *words);
    EXPECT(found.unit >= 0 && found.factor >= 0);
    free(layout);
    free(words);
    free(text);
    return 0;
}
