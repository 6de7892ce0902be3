/* Operations as objects, and the way from an operation and a datatype to a kernel. */
#include "op/op.h"

#include "base/tolerate.h"
#include "op/op_device.h"

#include <stdlib.h>

enum {
    ORDERED = 1 << FAMILY_INTEGER | 1 << FAMILY_REAL,
    NUMBERS = ORDERED | 1 << FAMILY_COMPLEX,
    BITS = 1 << FAMILY_INTEGER | 1 << FAMILY_BYTE,
    TRUTHS = 1 << FAMILY_INTEGER | 1 << FAMILY_LOGICAL,
    PAIRS = 1 << FAMILY_PAIR,
};

static const struct {
    char name[12];
    uint8_t index, families;
} PREDEFINED[] = {
#define OP(name, families) [OP_##name] = {"MPI_" #name, HANDLE_##name, families}
    OP(SUM, NUMBERS),  OP(PROD, NUMBERS), OP(MIN, ORDERED), OP(MAX, ORDERED), OP(BAND, BITS),
    OP(BOR, BITS),     OP(BXOR, BITS),    OP(LAND, TRUTHS), OP(LOR, TRUTHS),  OP(LXOR, TRUTHS),
    OP(MINLOC, PAIRS), OP(MAXLOC, PAIRS), OP(REPLACE, 0),   OP(NO_OP, 0),
#undef OP
};

/* Operands that the CPU cannot use as plain arrays are copied through buffers of this size. */
enum { STAGE_BYTES = 4096 };

/* Written only under the whole process. A reduction reads `predefined` and `vector_width`, which do
 * not change after ops_init(), with no lock. */
static struct {
    struct op predefined[LENGTH_OF(PREDEFINED)];
    enum vector_width vector_width;
    struct list user_defined;
} ops;

int ops_init(void) {
    for (size_t code = 0; code < LENGTH_OF(PREDEFINED); code++) {
        ops.predefined[code] = (struct op){.commutative = code < OP_REPLACE, .code = code};
        object_init_predefined(&ops.predefined[code].object, OBJECT_OP, PREDEFINED[code].index);
        if (code >= LENGTH_OF(scalar_kernels)) continue;
        ops.predefined[code].kernels = scalar_kernels[code];
        ops.predefined[code].plain_families = code == OP_PROD ? ORDERED : PREDEFINED[code].families;
    }
    ops.vector_width = vector_width_available();
    list_init(&ops.user_defined);
    return MPI_SUCCESS;
}

void ops_finalize(void) {
    list_for_each (node, &ops.user_defined)
        object_destroy(&container_of(node, struct op, node)->object);
}

static void destroy(struct object *object) {
    struct op *op = container_of(object, struct op, object);
    list_remove(&op->node);
    free(op);
}

int op_create(struct callback function, bool commutative, struct op **result) {
    if (!function.function) return error_raise(MPI_ERR_ARG, "the operation's function is NULL");
    struct op *op = object_allocate(sizeof *op, OBJECT_OP, destroy, "an operation");
    if (!op) return MPI_ERR_NO_MEM;
    op->commutative = commutative;
    op->user = function;
    list_append(&ops.user_defined, &op->node);
    *result = op;
    return MPI_SUCCESS;
}

int op_free(struct op **handle) {
    struct op *op = *handle;
    if (!op->user.function)
        return error_raise(MPI_ERR_OP, "%s is predefined, and cannot be freed",
                           PREDEFINED[op->code].name);
    if (op->freed)
        return error_raise(MPI_ERR_OP, "the operation was freed already, through another handle");
    op->freed = true;
    object_release(&op->object);
    *handle = NULL;
    return MPI_SUCCESS;
}

const char *op_describe(const struct op *op) {
    return op->user.function ? "a user's operation" : PREDEFINED[op->code].name;
}

static COLD int refuse(const struct op *op, const struct datatype *type) {
    const char *name = PREDEFINED[op->code].name;
    if (op->code >= OP_REPLACE)
        return error_raise(MPI_ERR_OP, "%s is only for one-sided accumulates", name);
    if (!type->element)
        return error_raise(MPI_ERR_OP,
                           "%s needs a datatype made of one predefined type, which %s is not; "
                           "define an operation with MPI_Op_create",
                           name, datatype_describe(type));
    return error_raise(MPI_ERR_OP, "%s is not defined on %s; choose another operation or datatype",
                       name, datatype_describe(type->element));
}

int op_check(const struct op *op, const struct datatype *type) {
    if (op->user.function) return MPI_SUCCESS;
    const struct datatype *element = type->element;
    /* Not every compiler has 16-bit reals. */
    if (likely(element && PREDEFINED[op->code].families >> element->family & 1 &&
               scalar_kernels[OP_SUM][element->format]))
        return MPI_SUCCESS;
    if (!element || element->family != FAMILY_BYTE ||
        !(PREDEFINED[op->code].families >> FAMILY_INTEGER & 1))
        return refuse(op, type);
    tolerate("only the bitwise operations are defined on MPI_BYTE; use MPI_UNSIGNED_CHAR");
    return MPI_SUCCESS;
}

int op_check_one_sided(const struct op *op, const struct datatype *type) {
    if (op->user.function)
        return error_raise(MPI_ERR_OP, "an accumulate takes only predefined operations");
    return op->code >= OP_REPLACE ? MPI_SUCCESS : op_check(op, type);
}

static NOINLINE void apply_to_long_array(enum op_code code, enum number_format format,
                                         const char *left, const char *right, char *out,
                                         int64_t size) {
    kernel *vector = vector_kernel(ops.vector_width, code, format);
    int64_t done = vector ? size - size % VECTOR_STEP : 0;
    if (vector) vector(left, right, out, done);
    scalar_kernels[code][format](left + done, right + done, out + done, size - done);
}

/* `size` is the bytes of data, which leaves out a pair's padding. */
static ALWAYS_INLINE void apply_to_array(enum op_code code, const struct datatype *element,
                                         const char *left, const char *right, char *out,
                                         int64_t size) {
    if (unlikely(element->family == FAMILY_PAIR))
        kernel_locate(code == OP_MAXLOC, left, right, out, size / element->size, element);
    else if (unlikely(element->family == FAMILY_COMPLEX && code == OP_PROD))
        complex_product_kernels[element->format](left, right, out, size);
    else if (size < VECTOR_STEP)
        scalar_kernels[code][element->format](left, right, out, size);
    else
        apply_to_long_array(code, element->format, left, right, out, size);
}

/* A pair such as MPI_DOUBLE_INT has padding, so an array of them is not its own packed form. */
static bool is_padded(const struct datatype *element) {
    return element->size != element->extent;
}

/* Copies part of a buffer into an array of its element. */
static void stage(const struct buffer *array, const struct buffer *from, int64_t offset,
                  int64_t size) {
    char packed[STAGE_BYTES], *bytes;
    bool is_direct = buffer_cpu_address(array, 0, &bytes);
    buffer_pack(from, offset, is_direct ? bytes : packed, size);
    if (!is_direct) buffer_unpack(array, 0, packed, size);
}

/* Works on any buffers, a part at a time. It starts at byte `offset` of `left` and `out`, and at
 * the first byte of `right`. */
static NOINLINE void apply_staged(enum op_code code, const struct buffer *left,
                                  const struct buffer *right, const struct buffer *out,
                                  int64_t offset, int64_t size) {
    struct datatype *element = out->type->element;
    _Alignas(VECTOR_STEP) char first[STAGE_BYTES], second[STAGE_BYTES];
    struct buffer a = buffer_of(first, STAGE_BYTES / element->extent, element);
    struct buffer b = buffer_of(second, a.count, element);
    for (int64_t done = 0, part; done < size; done += part) {
        part = min64(buffer_size(&a), size - done);
        stage(&a, left, offset + done, part);
        stage(&b, right, done, part);
        apply_to_array(code, element, first, second, first, part);
        if (is_padded(element)) buffer_pack(&a, 0, second, part);
        buffer_unpack(out, offset + done, is_padded(element) ? second : first, part);
    }
}

/* A user's function replaces its right operand with the result. */
static void reduce_by_user(const struct op *op, const struct buffer *left,
                           const struct buffer *right, const struct buffer *out) {
    buffer_copy(out, right, buffer_size(out));
    struct host_view in = host_view_open(left), inout = host_view_open(out);
    op->user.language->call_reduce(&op->user, in.items, inout.items, out->count, out->type);
    host_view_close(inout, out);
    host_view_close(in, NULL);
}

/* For an array of padded pairs, and for operands on a GPU that does not do the work itself. */
static void reduce_in_views(const struct op *op, const struct buffer *left,
                            const struct buffer *right, const struct buffer *out) {
    if (buffer_is_on_device(out) && op_reduce_on_device(op->code, left, right, out)) return;
    struct host_view a = host_view_open(left), b = host_view_open(right);
    struct host_view result = host_view_open(out);
    op_apply(op, a.items, b.items, result.items, out->count, out->type);
    host_view_close(result, out);
    host_view_close(b, NULL);
    host_view_close(a, NULL);
}

void op_reduce(const struct op *op, const struct buffer *left, const struct buffer *right,
               const struct buffer *out) {
    const struct datatype *element = out->type->element;
    int64_t size = buffer_size(out);
    char *a, *b, *result;
    if (out->count == 0) return;
    if (op->user.function)
        reduce_by_user(op, left, right, out);
    else if (op->code >= OP_REPLACE)
        buffer_copy(out, op->code == OP_REPLACE ? right : left, size);
    else if (!is_padded(element) && buffer_cpu_address(left, 0, &a) &&
             buffer_cpu_address(right, 0, &b) && buffer_cpu_address(out, 0, &result))
        apply_to_array(op->code, element, a, b, result, size);
    else if (element == out->type || buffer_is_on_device(left) || buffer_is_on_device(right) ||
             buffer_is_on_device(out))
        reduce_in_views(op, left, right, out);
    else
        apply_staged(op->code, left, right, out, 0, size);
}

static NOINLINE void apply_as_buffers(const struct op *op, const void *left, const void *right,
                                      void *out, int64_t count, struct datatype *type) {
    struct buffer a = buffer_of(left, count, type), b = buffer_of(right, count, type);
    struct buffer result = buffer_of(out, count, type);
    op_reduce(op, &a, &b, &result);
}

void op_apply(const struct op *op, const void *left, const void *right, void *out, int64_t count,
              struct datatype *type) {
    if (likely(!op->user.function && op->code < OP_REPLACE && type->element == type))
        apply_to_array(op->code, type, left, right, out, count * type->size);
    else
        apply_as_buffers(op, left, right, out, count, type);
}

void op_accumulate(const struct op *op, const struct buffer *target, int64_t offset,
                   const void *packed, int64_t size) {
    struct datatype *element = target->type->element;
    struct buffer bytes;
    char *at;
    if (op->code == OP_NO_OP || size == 0) return;
    if (op->code == OP_REPLACE) {
        buffer_unpack(target, offset, packed, size);
    } else if (!is_padded(element) && buffer_cpu_address(target, offset, &at)) {
        apply_to_array(op->code, element, at, packed, at, size);
    } else if (!is_padded(element) && buffer_as_bytes(target, &bytes)) { /* on a GPU */
        struct buffer operand = buffer_of(packed, size / element->size, element);
        struct buffer part =
            buffer_retyped(buffer_displaced(bytes, offset), operand.count, element);
        op_reduce(op, &part, &operand, &part);
    } else {
        struct buffer operand = buffer_of_bytes(packed, size);
        apply_staged(op->code, target, &operand, target, offset, size);
    }
}

int op_reduce_local(struct buffer in, struct buffer inout, const struct op *op) {
    TRY(op_check(op, in.type));
    if (buffers_share_address(&in, &inout) && buffer_size(&in) > 0) {
        /* A user's function may write to an item before it has read all of it. */
        if (op->user.function)
            return error_raise(MPI_ERR_BUFFER, "inbuf and inoutbuf are the same; give two buffers");
        tolerate("inbuf and inoutbuf are the same memory; give two buffers");
    }
    op_reduce(op, &in, &inout, &inout);
    return MPI_SUCCESS;
}
