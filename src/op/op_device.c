#include "op/op_device.h"

#include "datatype/device.h"
#include "datatype/recipe.h"
#include "memory/gpu/scratch.h"

_Static_assert((int)OP_SUM == GPU_SUM && (int)OP_MAXLOC == GPU_MAXLOC, "the lists agree");

static const struct gpu_number NUMBERS[FORMAT_COUNT] = {
    [FORMAT_I8] = {'s', 1},  [FORMAT_I16] = {'s', 2}, [FORMAT_I32] = {'s', 4},
    [FORMAT_I64] = {'s', 8}, [FORMAT_U8] = {'u', 1},  [FORMAT_U16] = {'u', 2},
    [FORMAT_U32] = {'u', 4}, [FORMAT_U64] = {'u', 8}, [FORMAT_F32] = {'f', 4},
    [FORMAT_F64] = {'f', 8}};

/* The value's size is 0 if there is none. */
static struct gpu_kernel kernel_for(enum op_code code, const struct datatype *element) {
    if (element->family == FAMILY_PAIR) {
        struct datatype *const *members = element->recipe->types;
        return (struct gpu_kernel){code, NUMBERS[members[0]->format], NUMBERS[members[1]->format]};
    }
    bool is_complex_product = element->family == FAMILY_COMPLEX && code == OP_PROD;
    return (struct gpu_kernel){is_complex_product ? GPU_COMPLEX_PROD : (enum gpu_operation)code,
                               .value = NUMBERS[element->format]};
}

bool op_reduce_on_device(enum op_code code, const struct buffer *left, const struct buffer *right,
                         const struct buffer *out) {
    enum { LEFT, RIGHT, OUT, OPERANDS };
    struct datatype *element = out->type->element;
    struct gpu_kernel chosen = kernel_for(code, element);
    int64_t size = buffer_size(out), count = size / element->size;
    bool is_all_on_device = buffer_is_on_device(left) && buffer_is_on_device(right);
    if (!chosen.value.size || (size <= GPU_SMALL_COPY && !is_all_on_device)) return false;

    /* An operand that the kernel cannot use where it lies is copied to an array on the device. */
    const struct buffer *operands[] = {left, right, out};
    struct gpu_block *copies[OPERANDS] = {NULL};
    struct buffer arrays[OPERANDS];
    uint64_t addresses[GPU_KERNEL_ARGUMENTS] = {0};
    bool has_room = true;
    struct gpu_context *context = gpu_enter(out->memory);
    for (int i = 0; i < OPERANDS && has_room; i++) {
        if (device_array_address(operands[i], element, out->memory, &addresses[i])) continue;
        if (!(has_room = (copies[i] = gpu_block_take(context, count * element->extent, false))))
            break;
        arrays[i] = buffer_in_memory(copies[i]->address, count, element, out->memory);
        addresses[i] = (uintptr_t)copies[i]->address;
    }
    gpu_leave(context);

    if (has_room) {
        for (int i = LEFT; i <= RIGHT; i++)
            if (copies[i]) buffer_copy(&arrays[i], operands[i], size);
        bool is_by_halves = element->family == FAMILY_COMPLEX && code == OP_SUM;
        gpu_enter(out->memory);
        gpu_launch(context, chosen, is_by_halves ? 2 * count : count, addresses);
        gpu_wait(context);
        gpu_leave(context);
        if (copies[OUT]) buffer_copy(out, &arrays[OUT], size);
    }
    for (int i = 0; i < OPERANDS; i++) gpu_block_give(copies[i]);
    return has_room;
}
