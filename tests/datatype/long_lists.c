/* Indexed types and structs of many plain blocks, which have a compiler and copy loops of their
 * own: even or not, in any order, and with few or many neighbours that adjoin. */
#include "datatype/constructors.h"
#include "expect.h"

#include <string.h>

enum { ROUNDS = 600, MOST_BLOCKS = 150, MOST_BYTES = 1 << 16 };

static uint64_t seed;
static int64_t lengths[MOST_BLOCKS], places[MOST_BLOCKS], count;
static struct datatype *types[MOST_BLOCKS];
static char memory[MOST_BYTES], restored[MOST_BYTES], expected[MOST_BYTES], packed[MOST_BYTES];

static int below(int bound) {
    return random_below(&seed, bound);
}

static void choose_blocks(bool is_mixed) {
    static const int NAMED[] = {HANDLE_CHAR, HANDLE_SHORT, HANDLE_INT, HANDLE_DOUBLE};
    int even_length = below(2) ? 1 + below(10) : 0, gap_rarity = 1 + below(below(2) ? 2 : 40);
    int even_gap = below(3) ? 0 : 1 + below(3);
    count = 2 + below(MOST_BLOCKS - 1);
    for (int64_t i = 0, at = below(9); i < count; i++) {
        types[i] = i == 0 || is_mixed ? datatype_named(NAMED[below(LENGTH_OF(NAMED))]) : types[0];
        lengths[i] = even_length ? even_length : below(12);
        places[i] = at;
        at += (lengths[i] + (even_gap            ? even_gap
                             : below(gap_rarity) ? 0
                                                 : 1 + below(4))) *
              types[i]->size;
    }
    for (int swaps = even_length && !is_mixed ? below(3) : 0; swaps > 0; swaps--) {
        int a = below((int)count), b = below((int)count);
        int64_t place = places[a];
        places[a] = places[b];
        places[b] = place;
    }
}

static void check(struct datatype *type) {
    int64_t size = 0, low = INT64_MAX, high = 0, scalars = 0;
    bool ascending = true;
    for (int64_t i = 0; i < count; i++) {
        int64_t bytes = lengths[i] * types[i]->size;
        if (bytes == 0) continue;
        memcpy(expected + size, memory + places[i], bytes);
        ascending &= places[i] >= high;
        size += bytes;
        scalars += lengths[i];
        low = min64(low, places[i]);
        high = max64(high, places[i] + bytes);
    }
    EXPECT(type->size == size && type->scalar_count == scalars);
    if (size == 0) return;
    EXPECT(type->true_lb == low && type->true_extent == high - low);
    EXPECT(loop_is_ascending(&type->layout) == ascending);
    EXPECT(loop_is_sorted(&type->layout) == ascending);
    EXPECT(loop_is_run(&type->layout) == (ascending && size == high - low));

    struct buffer from = buffer_of(memory, 1, type), to = buffer_of(restored, 1, type);
    memset(restored, 0, high + 64);
    for (int64_t offset = 0, part; offset < size; offset += part) {
        part = min64(1 + below(below(2) ? 40 : 2 * (int)size), size - offset);
        packed[part] = 0;
        buffer_pack(&from, offset, packed, part);
        EXPECT(memcmp(packed, expected + offset, part) == 0 && packed[part] == 0);
        buffer_unpack(&to, offset, packed, part);
    }
    for (int64_t i = 0; i < high + 64; i++) {
        EXPECT(restored[i] == 0 || restored[i] == memory[i]);
        size -= restored[i] != 0;
    }
    EXPECT_EQUAL(size, 0);
}

int main(void) {
    call_enter("the test", NULL, WHOLE_PROCESS);
    seed = test_seed();
    EXPECT(datatypes_init() == MPI_SUCCESS);
    for (int i = 0; i < MOST_BYTES; i++) memory[i] = (char)(1 + below(255));
    for (int round = 0; round < ROUNDS; round++) {
        struct datatype *type = NULL;
        bool is_struct = below(3) == 0;
        choose_blocks(is_struct && below(2));
        if (is_struct)
            datatype_struct(count, lengths, places, types, false, &type);
        else
            datatype_indexed(MPI_COMBINER_HINDEXED, count, lengths, places, types[0], false, &type);
        EXPECT(type);
        check(type);
        datatype_free(&type);
    }
    datatypes_finalize();
    objects_finalize();
    return 0;
}
