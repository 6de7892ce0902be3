/* The native packed form is the data's bytes with no header. In external32 each number is
 * big-endian and has a fixed size, which for long and wchar_t is less than in memory. */
#include "datatype/pack.h"

#include "datatype/device.h"
#include "datatype/elements.h"

#include <inttypes.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "external32 has the reverse of the native byte order");

struct conversion {
    const struct buffer *buffer;
    int64_t offset; /* in the buffer's packed form */
    char *external;
    int64_t external_left;
    bool packing;
};

static ALWAYS_INLINE void reverse(char *to, const char *from, int64_t size) {
    if (size == 4 || size == 8) {
        uint64_t word = 0;
        memcpy(&word, from, size);
        word = __builtin_bswap64(word) >> (64 - 8 * size);
        memcpy(to, &word, size);
    } else {
        for (int64_t i = 0; i < size; i++) to[i] = from[size - 1 - i];
    }
}

static ALWAYS_INLINE void reverse_each(char *to, const char *from, int64_t size, int64_t count) {
    for (; count > 0; count--, to += size, from += size) reverse(to, from, size);
}

/* An integer that is too wide keeps its low bytes, as the standard says. */
static void encode(char *external, int64_t external_size, const char *native, int format) {
    float128 quad;
    if (format == FORMAT_LONG_DOUBLE) {
        long double value;
        memcpy(&value, native, sizeof value);
        quad = value;
        native = (const char *)&quad;
    }
    reverse(external, native, external_size);
}

static void decode(char *native, int64_t size, const char *external, int64_t external_size,
                   int format) {
    memset(native, format == FORMAT_I64 && *external & 0x80 ? 0xff : 0, size);
    reverse(native, external, external_size);
    if (format == FORMAT_LONG_DOUBLE) {
        float128 quad;
        memcpy(&quad, native, sizeof quad);
        long double value = (long double)quad;
        memcpy(native, &value, sizeof value);
    }
}

static void convert(bool packing, const struct datatype *scalar, char *native, char *external,
                    int64_t count) {
    int halves = scalar->family == FAMILY_COMPLEX ? 2 : 1;
    int64_t size = scalar->size / halves, external_size = scalar->external_size / halves;
    count *= halves;
    if (size == external_size && scalar->format != FORMAT_LONG_DOUBLE) {
        char *to = packing ? external : native, *from = packing ? native : external;
        if (size == 8)
            reverse_each(to, from, 8, count);
        else if (size == 4)
            reverse_each(to, from, 4, count);
        else
            reverse_each(to, from, size, count);
        return;
    }
    for (; count > 0; count--, native += size, external += external_size) {
        if (packing)
            encode(external, external_size, native, scalar->format);
        else
            decode(native, size, external, external_size, scalar->format);
    }
}

static bool convert_scalars(void *context, struct datatype *scalar, int64_t count) {
    struct conversion *state = context;
    char native[4096];
    while (count > 0) {
        int64_t batch = min64(min64(count, (int64_t)sizeof native / scalar->size),
                              state->external_left / scalar->external_size);
        int64_t size = batch * scalar->size;
        if (batch == 0) return false;
        if (state->packing) buffer_pack(state->buffer, state->offset, native, size);
        convert(state->packing, scalar, native, state->external, batch);
        if (!state->packing) buffer_unpack(state->buffer, state->offset, native, size);
        state->offset += size;
        state->external += batch * scalar->external_size;
        state->external_left -= batch * scalar->external_size;
        count -= batch;
    }
    return true;
}

void buffer_pack_external(const struct buffer *from, void *external) {
    struct conversion state = {from, 0, external, INT64_MAX, .packing = true};
    datatype_visit(from->type, from->count, convert_scalars, &state);
}

int64_t buffer_unpack_external(const struct buffer *to, const void *external, int64_t size) {
    struct conversion state = {to, 0, (char *)external, size, .packing = false};
    datatype_visit(to->type, to->count, convert_scalars, &state);
    return state.offset;
}

SHORT_PATH int datatype_pack_size(const char *representation, int64_t count,
                                  const struct datatype *type, int64_t *size) {
    if (representation && strcmp(representation, "external32") != 0)
        return error_raise(MPI_ERR_UNSUPPORTED_DATAREP,
                           "cannot pack as \"%.64s\"; the only representation is \"external32\"",
                           representation);
    if (__builtin_mul_overflow(count, representation ? type->external_size : type->size, size))
        return error_raise(MPI_ERR_VALUE_TOO_LARGE,
                           "the size of %" PRId64 " items of %s does not fit 64 bits", count,
                           datatype_describe(type));
    return MPI_SUCCESS;
}

static ALWAYS_INLINE int check_room(const void *packed, int64_t capacity, int64_t position,
                                    int64_t size) {
    if (position < 0 || position > capacity)
        return error_raise(MPI_ERR_ARG,
                           "position %" PRId64 " is outside the packed buffer of %" PRId64 " bytes",
                           position, capacity);
    if (size > capacity - position)
        return error_raise(MPI_ERR_TRUNCATE,
                           "the data takes %" PRId64 " bytes, but the packed buffer has %" PRId64
                           " after the position; size it with MPI_Pack_size",
                           size, capacity - position);
    if (!packed && size > 0) return error_raise(MPI_ERR_ARG, "the packed buffer is NULL");
    return MPI_SUCCESS;
}

/* external32 is made and read by the CPU. */
static void convert_all(enum direction direction, const struct buffer *data,
                        const struct buffer *external) {
    struct host_view items = host_view_open(data), bytes = host_view_open(external);
    struct buffer on_host = buffer_of(items.items, data->count, data->type);
    if (direction == PACKING)
        buffer_pack_external(&on_host, bytes.items);
    else
        buffer_unpack_external(&on_host, bytes.items, external->count);
    host_view_close(bytes, direction == PACKING ? external : NULL);
    host_view_close(items, direction == PACKING ? NULL : data);
}

static NOINLINE void move_slowly(enum direction direction, bool is_external, struct buffer data,
                                 struct buffer bytes) {
    if (is_external)
        convert_all(direction, &data, &bytes);
    else if (direction == PACKING)
        buffer_copy(&bytes, &data, bytes.count);
    else
        buffer_copy(&data, &bytes, bytes.count);
}

static ALWAYS_INLINE int move(enum direction direction, const char *representation,
                              struct buffer data, const char *packed, int64_t capacity,
                              int64_t *position) {
    int64_t size = 0;
    TRY(datatype_pack_size(representation, data.count, data.type, &size));
    TRY(check_room(packed, capacity, *position, size));
    if (size == 0) return MPI_SUCCESS;
    struct buffer bytes = buffer_of_user(packed + *position, size, datatype_byte);
    if (buffer_is_unusable(&bytes)) return MPI_ERR_BUFFER;
    *position += size;
    if (representation || buffer_is_on_device(&bytes))
        move_slowly(direction, representation, data, bytes);
    else if (direction == PACKING)
        buffer_pack(&data, 0, bytes.raw_address, size);
    else
        buffer_unpack(&data, 0, bytes.raw_address, size);
    return MPI_SUCCESS;
}

SHORT_PATH int datatype_pack(const char *representation, struct buffer from, void *packed,
                             int64_t capacity, int64_t *position) {
    return move(PACKING, representation, from, packed, capacity, position);
}

SHORT_PATH int datatype_unpack(const char *representation, const void *packed, int64_t capacity,
                               int64_t *position, struct buffer to) {
    return move(UNPACKING, representation, to, packed, capacity, position);
}
