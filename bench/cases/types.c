/* Common derived datatypes: sent around a ring, packed, and made and freed. Each selects 8-byte
 * words from an array twice as long, and the size is that of the selected words. */
#include "cases.h"

#include <stdint.h>
#include <stdlib.h>

enum layout { COLUMN, SUBARRAY, INDEXED, STRUCT };
enum { WORD = sizeof(uint64_t), ROW = 16, MEMBERS = 4, CYCLE_WORDS = 64 };

struct typed {
    MPI_Datatype type;
    int words;
    int *places; /* of the selected words */
    uint64_t *out, *in;
};

/* A subarray takes the first half of each row. */
static int row_length(int words) {
    return words % ROW ? 1 : ROW;
}

/* An array of structures has 4 members and as much padding, or 1 where the words do not divide. */
static int member_count(int words) {
    return words % MEMBERS ? 1 : MEMBERS;
}

static int place_of(enum layout layout, int words, int word) {
    if (layout == INDEXED) return 2 * word + (int)((unsigned)word * 2654435761U >> 31);
    int run = layout == SUBARRAY ? row_length(words) : layout == STRUCT ? member_count(words) : 1;
    return word / run * 2 * run + word % run;
}

static MPI_Datatype make_structures(int words) {
    MPI_Datatype members, padded, array;
    int count = member_count(words);
    MPI_Type_create_struct(2, (int[]){1, count - 1}, (MPI_Aint[]){0, WORD},
                           (MPI_Datatype[]){MPI_INT64_T, MPI_DOUBLE}, &members);
    MPI_Type_create_resized(members, 0, 2 * count * WORD, &padded);
    MPI_Type_contiguous(words / count, padded, &array);
    MPI_Type_free(&members);
    MPI_Type_free(&padded);
    return array;
}

static MPI_Datatype make_type(enum layout layout, int words, const int *places) {
    MPI_Datatype type;
    int row = row_length(words);
    if (layout == COLUMN)
        MPI_Type_vector(words, 1, 2, MPI_DOUBLE, &type);
    else if (layout == SUBARRAY)
        MPI_Type_create_subarray(2, (int[]){words / row, 2 * row}, (int[]){words / row, row},
                                 (int[]){0, 0}, MPI_ORDER_C, MPI_DOUBLE, &type);
    else if (layout == INDEXED)
        MPI_Type_create_indexed_block(words, 1, places, MPI_DOUBLE, &type);
    else
        type = make_structures(words);
    MPI_Type_commit(&type);
    return type;
}

static void open_typed(struct trial *t) {
    struct typed *s = t->state = trial_allocate(t, sizeof *s);
    s->words = t->bytes ? t->bytes / WORD : CYCLE_WORDS;
    s->places = trial_allocate(t, s->words * sizeof(int));
    s->out = trial_allocate(t, (size_t)s->words * 2 * WORD);
    s->in = trial_allocate(t, (size_t)s->words * 2 * WORD);
    for (int i = 0; i < s->words; i++) s->places[i] = place_of(t->bench->variant, s->words, i);
    s->type = make_type(t->bench->variant, s->words, s->places);
}

static void close_typed(struct trial *t) {
    struct typed *s = t->state;
    MPI_Type_free(&s->type);
    free(s->places);
    free(s->out);
    free(s->in);
}

/* The multiplier makes every byte of a word change from round to round. */
static uint64_t first_word(const struct trial *t, int rank) {
    return ((uint64_t)t->round * t->ranks + rank) * 0x9e3779b97f4a7c15;
}

static void write_words(const struct trial *t, const struct typed *s) {
    uint64_t first = first_word(t, t->rank);
    int words = t->touches_data ? s->words : 0;
    for (int i = 0; i < words; i++) s->out[s->places[i]] = first + i;
}

static void check_words(const struct trial *t, const struct typed *s, int from) {
    uint64_t first = first_word(t, from), difference = 0;
    int words = t->touches_data ? s->words : 0;
    for (int i = 0; i < words; i++) difference |= s->in[s->places[i]] ^ (first + i);
    trial_require(t, difference == 0);
}

static int shift(struct trial *t) {
    const struct typed *s = t->state;
    write_words(t, s);
    MPI_Sendrecv(s->out, 1, s->type, t->right, 0, s->in, 1, s->type, t->left, 0, t->comm,
                 MPI_STATUS_IGNORE);
    check_words(t, s, t->left);
    return 1;
}

static int pack(struct trial *t) {
    const struct typed *s = t->state;
    write_words(t, s);
    MPI_Pack(s->out, 1, s->type, t->out, t->bytes, &(int){0}, t->comm);
    MPI_Unpack(t->out, t->bytes, &(int){0}, s->in, 1, s->type, t->comm);
    check_words(t, s, t->rank);
    return 1;
}

static int cycle(struct trial *t) {
    const struct typed *s = t->state;
    int size;
    MPI_Datatype type = make_type(t->bench->variant, s->words, s->places);
    MPI_Type_size(type, &size);
    trial_require(t, size == s->words * WORD);
    MPI_Type_free(&type);
    return 1;
}

#define TYPED(layout) .variant = (layout), .open = open_typed, .close = close_typed
#define USES(name, layout)                                                                         \
    {name, .run = shift, .smallest = WORD, TYPED(layout)},                                         \
        {name "_pack", .run = pack, .smallest = WORD, TYPED(layout)}, {                            \
        name "_commit", .run = cycle, .smallest = NO_SIZE, TYPED(layout)                           \
    }

static const struct bench_case cases[] = {
    USES("vector", COLUMN),
    USES("subarray", SUBARRAY),
    USES("indexed", INDEXED),
    USES("struct", STRUCT),
    {0},
};

const struct family type_family = {"types", "derived datatypes", .cases = cases};
