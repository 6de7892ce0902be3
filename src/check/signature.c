/* A type signature is the sequence of scalars in a buffer. It is compared by a polynomial hash, in
 * which a repetition costs the logarithm of its count. Scalars count as equal if they are stored
 * alike, as MPI_LONG and MPI_INT64_T are. */
#include "check/checker.h"
#include "datatype/elements.h"

#include <inttypes.h>
#include <stdio.h>

/* The hash of a sequence, and the base to the power of its length. */
struct polynomial {
    uint64_t hash, power;
};

static const struct polynomial NOTHING = {0, 1};
static const uint64_t BASE = 0x9e3779b97f4a7c15;

static struct polynomial joined(struct polynomial first, struct polynomial second) {
    return (struct polynomial){first.hash * second.power + second.hash, first.power * second.power};
}

static struct polynomial repeated(struct polynomial part, int64_t count) {
    struct polynomial whole = NOTHING;
    for (; count; count /= 2, part = joined(part, part))
        if (count % 2) whole = joined(whole, part);
    return whole;
}

struct signature_walk {
    struct signature *signature;
    struct polynomial sum;
    int64_t bytes_left;
};

static bool add_scalars(void *context, struct datatype *scalar, int64_t count) {
    struct signature_walk *walk = context;
    uint64_t code = hash_mix((uint64_t)scalar->size << 16 | scalar->family << 8 | scalar->format);
    int64_t taken = min64(count, walk->bytes_left / scalar->size);
    walk->signature->has_packed |= scalar == datatype_named(HANDLE_PACKED);
    walk->signature->has_bytes |= scalar == datatype_byte;
    walk->sum = joined(walk->sum, repeated((struct polynomial){code | 1, BASE}, taken));
    walk->bytes_left -= taken * scalar->size;
    return taken == count && walk->bytes_left > 0;
}

/* Of the first `bytes` of one item. */
static struct polynomial hash_item(struct signature *signature, struct datatype *type,
                                   int64_t bytes) {
    struct signature_walk walk = {signature, NOTHING, bytes};
    if (bytes) datatype_visit(type, 1, add_scalars, &walk);
    walk.sum.hash += (uint64_t)walk.bytes_left; /* they end inside a scalar */
    return walk.sum;
}

struct signature signature_of_prefix(const struct buffer *buffer, int64_t bytes) {
    struct datatype *type = buffer->type;
    struct signature signature = {.bytes = bytes, .count = buffer->count};
    /* "6 of MPI_INT" says more than "2 of a derived datatype". */
    bool by_elements = !type->name && type->element && type->element->size;
    if (by_elements) signature.count = buffer_size(buffer) / type->element->size;
    snprintf(signature.type, sizeof signature.type, "%s",
             datatype_describe(by_elements ? type->element : type));
    if (!bytes) return signature;
    int64_t items = bytes / type->size;
    struct polynomial whole = repeated(hash_item(&signature, type, items ? type->size : 0), items);
    signature.hash = joined(whole, hash_item(&signature, type, bytes % type->size)).hash;
    return signature;
}

struct signature signature_of(const struct buffer *buffer) {
    return signature_of_prefix(buffer, buffer_size(buffer));
}

static struct finding_side describe(const struct call_site *caller, const struct signature *data,
                                    const char *label) {
    return side_of(caller, "%" PRId64 " of %s, on %s", data->count, data->type, label);
}

void signatures_compare(enum mistake kind, const char *problem,
                        const struct call_site *first_caller, const struct signature *first,
                        const struct call_site *second_caller, const struct signature *second,
                        const char *label) {
    const char *remedy = "Give both sides the same sequence of basic datatypes.";
    if (first->bytes != second->bytes) {
        remedy = "Give both sides the same amount of data.";
    } else if (first->hash == second->hash || first->has_packed || second->has_packed) {
        return;
    } else if (first->has_bytes != second->has_bytes) {
        kind = MISTAKE_BYTES;
        problem = "typed data is matched with MPI_BYTE";
        remedy =
            "The standard lets MPI_BYTE match only itself. Use it on both sides or on neither.";
    }
    finding_report(kind, problem, describe(first_caller, first, label),
                   describe(second_caller, second, label), remedy);
}
