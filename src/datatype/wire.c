/* The wire form is a list of 64-bit words:
 *
 *     lb, extent, element, sequence count, each sequence (the innermost first), the outer loop
 *     sequence = length, then (displacement, size) for each run; or -length, then each loop
 *     loop     = displacement, count, stride, size, number of its body (0 for none)
 *
 * A shared sequence travels once. The reader passes every number through the checks of layout.c,
 * as if a user had given it to a constructor. */
#include "datatype/wire.h"

#include "datatype/recipe.h"

#include <stdlib.h>
#include <string.h>

enum { HEADER_WORDS = 4, RUN_WORDS = 2, LOOP_WORDS = 5 };

/* Numbers the sequences, the innermost first, and returns the words that they take. */
static int64_t number_sequences(struct sequence *body, int64_t *count) {
    if (!body || body->wire_number) return 0;
    int64_t words = 1 + body->length * (body->loops ? LOOP_WORDS : RUN_WORDS);
    for (int64_t i = 0; body->loops && i < body->length; i++)
        words += number_sequences(body->loops[i].body, count);
    body->wire_number = ++*count;
    return words;
}

static void forget_numbers(struct sequence *body) {
    if (!body || !body->wire_number) return;
    body->wire_number = 0;
    for (int64_t i = 0; body->loops && i < body->length; i++) forget_numbers(body->loops[i].body);
}

static int64_t *write_loop(int64_t *out, const struct loop *loop) {
    *out++ = loop->displacement;
    *out++ = loop->count;
    *out++ = loop->stride;
    *out++ = loop->size;
    *out++ = loop->body ? loop->body->wire_number : 0;
    return out;
}

static int64_t *write_sequences(int64_t *out, const struct sequence *body, int64_t *written) {
    if (!body || body->wire_number <= *written) return out;
    for (int64_t i = 0; body->loops && i < body->length; i++)
        out = write_sequences(out, body->loops[i].body, written);
    *out++ = body->loops ? -body->length : body->length;
    for (int64_t i = 0; i < body->length; i++) {
        if (body->loops) {
            out = write_loop(out, &body->loops[i]);
        } else {
            *out++ = body->displacements[i];
            *out++ = sequence_entry_size(body, i);
        }
    }
    ++*written;
    return out;
}

int datatype_serialize(const struct datatype *type, void **wire, int64_t *size) {
    int64_t count = 0, written = 0;
    *size = (HEADER_WORDS + number_sequences(type->layout.body, &count) + LOOP_WORDS) * 8;
    int64_t *out = *wire = *size <= WIRE_SIZE_LIMIT ? malloc(*size) : NULL;
    if (out) {
        *out++ = type->lb;
        *out++ = type->extent;
        *out++ = type->element ? type->element->object.index : 0;
        *out++ = count;
        write_loop(write_sequences(out, type->layout.body, &written), &type->layout);
    }
    forget_numbers(type->layout.body);
    if (*size > WIRE_SIZE_LIMIT)
        return error_raise(MPI_ERR_TYPE,
                           "the datatype has too many irregular blocks to describe to another "
                           "process in %d bytes; split the operation",
                           WIRE_SIZE_LIMIT);
    return *wire ? MPI_SUCCESS : error_no_memory("the description of a datatype");
}

struct wire_reader {
    const char *next;
    int64_t words_left;
    struct loop *sequences; /* each as a loop of its own */
    int64_t sequence_count;
};

static int malformed(void) {
    return error_raise(MPI_ERR_TYPE, "the description of a datatype from another process is "
                                     "damaged; check that all ranks run the same library");
}

static int read_words(struct wire_reader *reader, int64_t *words, int count) {
    if (reader->words_left < count) return malformed();
    memcpy(words, reader->next, count * sizeof *words);
    reader->next += count * sizeof *words;
    reader->words_left -= count;
    return MPI_SUCCESS;
}

static int read_loop(struct wire_reader *reader, bool is_run, struct loop *loop) {
    int64_t words[LOOP_WORDS] = {0};
    TRY(read_words(reader, words, is_run ? RUN_WORDS : LOOP_WORDS));
    int64_t count = is_run ? 1 : words[1], size = words[is_run ? 1 : 3], body = words[4];
    if (count < 1 || size < 0 || body < 0 || body > reader->sequence_count) return malformed();
    *loop = body ? loop_share(&reader->sequences[body - 1]) : loop_of_run(0, size);
    return loop_repeat(loop, words[0], count, words[2]);
}

static int read_sequence(struct wire_reader *reader, struct loop *joined) {
    int64_t length = 0;
    TRY(read_words(reader, &length, 1));
    if (length < -reader->words_left) return malformed();
    struct loop_list list = {0};
    int error = MPI_SUCCESS;
    for (int64_t i = 0; i < llabs(length) && !error; i++) {
        struct loop loop;
        error = read_loop(reader, length > 0, &loop);
        if (!error) error = loop_list_add(&list, loop);
    }
    return loop_list_finish(&list, error, joined);
}

static int read_layout(struct wire_reader *reader, int64_t sequence_count, struct loop *layout) {
    if (sequence_count < 0 || sequence_count > reader->words_left / (1 + RUN_WORDS))
        return malformed();
    reader->sequences = calloc(sequence_count + 1, sizeof *reader->sequences);
    if (!reader->sequences) return error_no_memory("a datatype");
    int error = MPI_SUCCESS;
    while (!error && reader->sequence_count < sequence_count) {
        error = read_sequence(reader, &reader->sequences[reader->sequence_count]);
        reader->sequence_count += !error;
    }
    if (!error) error = read_loop(reader, false, layout);
    for (int64_t i = 0; i < reader->sequence_count; i++) loop_release(&reader->sequences[i]);
    free(reader->sequences);
    return error;
}

static int find_element(uint64_t index, struct datatype **element) {
    *element = index < HANDLE_FIRST_USER ? object_find(index, OBJECT_DATATYPE) : NULL;
    return index == 0 || (*element && (*element)->size > 0) ? MPI_SUCCESS : malformed();
}

int datatype_rebuild(const void *wire, int64_t size, struct datatype **result) {
    if (size < 0 || size > WIRE_SIZE_LIMIT || size % 8) return malformed();
    struct wire_reader reader = {.next = wire, .words_left = size / 8};
    int64_t header[HEADER_WORDS];
    struct datatype *element, *type;
    TRY(read_words(&reader, header, HEADER_WORDS));
    TRY(find_element(header[2], &element));
    TRY(datatype_allocate(&type));
    type->lb = header[0];
    type->extent = header[1];
    type->element = element;
    type->committed = true;
    int error = read_layout(&reader, header[3], &type->layout);
    datatype_measure(type);
    if (!error && (reader.words_left > 0 || (element && type->size % element->size)))
        error = malformed();
    if (error)
        object_release(&type->object);
    else
        *result = type;
    return error;
}
