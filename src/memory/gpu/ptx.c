/* A reduction here gives the bits that op/op_scalar.c gives. So every product and sum is rounded by
 * itself, a minimum is a comparison and a choice, and a NaN is made as the CPU makes it, where the
 * GPU would give one fixed pattern. */
#include "memory/gpu/ptx.h"

#include "base/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* The width of the register that holds a number. Narrow integers are extended as they load. */
static int bits_of(struct gpu_number number) {
    return number.size == 8 ? 64 : 32;
}

static void write_start(FILE *out, struct gpu_kernel kernel) {
    fprintf(out,
            ".version 6.0\n"
            ".target sm_50\n"
            ".address_size 64\n"
            ".visible .entry " PTX_ENTRY "(.param .u64 items, .param .u64 first,\n"
            "    .param .u64 second, .param .u64 third, .param .u64 fourth) {\n"
            ".reg .pred %%p, %%q;\n"
            ".reg .b32 %%block, %%thread;\n"
            ".reg .b64 %%item, %%items, %%first, %%second, %%third, %%fourth;\n"
            ".reg .b%d %%a, %%b, %%c, %%d, %%x, %%y, %%z;\n"
            ".reg .b%d %%i, %%j;\n"
            "mov.u32 %%block, %%ctaid.x;\n"
            "mov.u32 %%thread, %%tid.x;\n"
            "cvt.u64.u32 %%item, %%thread;\n"
            "mad.wide.u32 %%item, %%block, %d, %%item;\n"
            "ld.param.u64 %%items, [items];\n"
            "setp.ge.u64 %%p, %%item, %%items;\n"
            "@%%p ret;\n"
            "ld.param.u64 %%first, [first];\n"
            "ld.param.u64 %%second, [second];\n"
            "ld.param.u64 %%third, [third];\n"
            "ld.param.u64 %%fourth, [fourth];\n",
            bits_of(kernel.value), bits_of(kernel.index), PTX_BLOCK);
}

/* Moves a pointer on to this thread's item. */
static void write_step(FILE *out, const char *pointer, int extent) {
    fprintf(out, "mad.lo.u64 %%%s, %%item, %d, %%%s;\n", pointer, extent, pointer);
}

static void write_load(FILE *out, struct gpu_number number, char to, const char *from, int offset) {
    fprintf(out, "ld.%c%d %%%c, [%%%s+%d];\n", number.kind, 8 * number.size, to, from, offset);
}

static void write_store(FILE *out, struct gpu_number number, const char *to, int offset,
                        char from) {
    fprintf(out, "st.%c%d [%%%s+%d], %%%c;\n", number.kind, 8 * number.size, to, offset, from);
}

static void write_test(FILE *out, struct gpu_number number, const char *test, char result,
                       char left, char right) {
    fprintf(out, "setp.%s.%c%d %%%c, %%%c, %%%c;\n", test, number.kind, bits_of(number), result,
            left, right);
}

/* What this CPU gives for an invalid operation: its sign differs between x86 and Arm. */
static uint64_t default_nan(int bits) {
    volatile double infinity = INFINITY;
    double nan = infinity - infinity; // NOLINT(misc-redundant-expression)
    return bits == 64 ? (uint64_t)(signbit(nan) ? 0xfff8 : 0x7ff8) << 48
                      : (uint64_t)(signbit(nan) ? 0xffc0 : 0x7fc0) << 16;
}

/* result = left `name` right, where `result` is neither of the two. */
static void write_arithmetic(FILE *out, struct gpu_number real, const char *name, char result,
                             char left, char right) {
    int bits = bits_of(real);
    fprintf(out, "%s.rn.f%d %%%c, %%%c, %%%c;\n", name, bits, result, left, right);
    write_test(out, real, "nan", 'p', result, result);
    fprintf(out, "@%%p mov.b%d %%%c, %#" PRIx64 ";\n", bits, result, default_nan(bits));
    for (const char *operand = (const char[]){right, left, 0}; *operand; operand++) {
        write_test(out, real, "nan", 'p', *operand, *operand);
        fprintf(out, "@%%p or.b%d %%%c, %%%c, %#" PRIx64 ";\n", bits, result, *operand,
                (uint64_t)1 << (bits == 64 ? 51 : 22));
    }
}

/* z = a op b */
static void write_operation(FILE *out, enum gpu_operation operation, struct gpu_number number) {
    static const char *const NAMES[] = {
        [GPU_SUM] = "add",  [GPU_PROD] = "mul", [GPU_MIN] = "lt",   [GPU_MAX] = "gt",
        [GPU_BAND] = "and", [GPU_BOR] = "or",   [GPU_BXOR] = "xor", [GPU_LAND] = "and",
        [GPU_LOR] = "or",   [GPU_LXOR] = "xor"};
    const char *name = NAMES[operation];
    int bits = bits_of(number);
    if (operation >= GPU_LAND) {
        fprintf(out,
                "setp.ne.b%1$d %%p, %%a, 0;\n"
                "setp.ne.b%1$d %%q, %%b, 0;\n"
                "%2$s.pred %%p, %%p, %%q;\n"
                "selp.b%1$d %%z, 1, 0, %%p;\n",
                bits, name);
    } else if (operation >= GPU_BAND) {
        fprintf(out, "%s.b%d %%z, %%a, %%b;\n", name, bits);
    } else if (operation >= GPU_MIN) {
        write_test(out, number, name, 'p', 'b', 'a');
        fprintf(out, "selp.b%d %%z, %%b, %%a, %%p;\n", bits);
    } else if (number.kind == 'f') {
        write_arithmetic(out, number, name, 'z', 'a', 'b');
    } else {
        fprintf(out, "%s%s.u%d %%z, %%a, %%b;\n", name, operation == GPU_PROD ? ".lo" : "", bits);
    }
}

/* (a + ci)(b + di) */
static void write_complex_product(FILE *out, struct gpu_number half) {
    write_load(out, half, 'c', "first", half.size);
    write_load(out, half, 'd', "second", half.size);
    write_arithmetic(out, half, "mul", 'x', 'a', 'd');
    write_arithmetic(out, half, "mul", 'y', 'c', 'b');
    write_arithmetic(out, half, "add", 'z', 'x', 'y');
    write_store(out, half, "third", half.size, 'z');
    write_arithmetic(out, half, "mul", 'x', 'a', 'b');
    write_arithmetic(out, half, "mul", 'y', 'c', 'd');
    write_arithmetic(out, half, "sub", 'z', 'x', 'y');
}

/* The right operand wins if its value is better, or if that is no worse and its index is lower. */
static void write_location(FILE *out, struct gpu_kernel kernel, int index_at) {
    const char *better = kernel.operation == GPU_MAXLOC ? "gt" : "lt";
    write_load(out, kernel.index, 'i', "first", index_at);
    write_load(out, kernel.index, 'j', "second", index_at);
    write_test(out, kernel.index, "lt", 'p', 'j', 'i');
    write_test(out, kernel.value, better, 'q', 'a', 'b');
    fputs("not.pred %q, %q;\nand.pred %p, %p, %q;\n", out);
    write_test(out, kernel.value, better, 'q', 'b', 'a');
    fprintf(out,
            "or.pred %%p, %%p, %%q;\n"
            "selp.b%d %%z, %%b, %%a, %%p;\n"
            "selp.b%d %%i, %%j, %%i, %%p;\n",
            bits_of(kernel.value), bits_of(kernel.index));
    write_store(out, kernel.index, "third", index_at, 'i');
}

static void write_reduction(FILE *out, struct gpu_kernel kernel) {
    int half = (int)max64(kernel.value.size, kernel.index.size); /* of a pair or a complex number */
    int extent = kernel.operation >= GPU_MINLOC ? 2 * half : half;
    write_step(out, "first", extent);
    write_step(out, "second", extent);
    write_step(out, "third", extent);
    write_load(out, kernel.value, 'a', "first", 0);
    write_load(out, kernel.value, 'b', "second", 0);
    if (kernel.operation == GPU_COMPLEX_PROD)
        write_complex_product(out, kernel.value);
    else if (kernel.operation >= GPU_MINLOC)
        write_location(out, kernel, half);
    else
        write_operation(out, kernel.operation, kernel.value);
    write_store(out, kernel.value, "third", 0, 'z');
}

/* Descends the layout, from the offset in `third`, until `second` is the address of that byte. */
static void write_descent(FILE *out) {
    _Static_assert(sizeof(struct gpu_loop) == 40, "the text has the offsets of its fields");
    fputs(".reg .b64 %loop, %length, %half, %middle, %word, %size;\n"
          "mov.u64 %word, 0;\n"
          "DESCEND:\n"
          "add.u64 %loop, %fourth, %word;\n"
          "ld.u64 %length, [%loop+0];\n"
          "add.u64 %loop, %loop, 8;\n"
          "SEARCH:\n" /* for the last loop that starts at or before the offset */
          "shr.u64 %half, %length, 1;\n"
          "mad.lo.u64 %middle, %half, 40, %loop;\n"
          "ld.u64 %word, [%middle+0];\n"
          "setp.le.u64 %p, %word, %third;\n"
          "@%p mov.u64 %loop, %middle;\n"
          "sub.u64 %length, %length, %half;\n"
          "setp.gt.u64 %p, %length, 1;\n"
          "@%p bra SEARCH;\n"
          "ld.u64 %word, [%loop+0];\n"
          "sub.u64 %third, %third, %word;\n"
          "ld.u64 %word, [%loop+8];\n"
          "add.u64 %second, %second, %word;\n"
          "ld.u64 %size, [%loop+24];\n"
          "div.u64 %half, %third, %size;\n"
          "ld.u64 %word, [%loop+16];\n"
          "mad.lo.u64 %second, %half, %word, %second;\n"
          "mul.lo.u64 %half, %half, %size;\n"
          "sub.u64 %third, %third, %half;\n"
          "ld.u64 %word, [%loop+32];\n"
          "setp.ne.u64 %p, %word, 0;\n"
          "@%p bra DESCEND;\n"
          "add.u64 %second, %second, %third;\n",
          out);
}

static void write_move(FILE *out, struct gpu_kernel kernel) {
    bool packs = kernel.operation == GPU_PACK;
    write_step(out, "first", kernel.value.size);
    write_step(out, "third", kernel.value.size);
    write_descent(out);
    write_load(out, kernel.value, 'a', packs ? "second" : "first", 0);
    write_store(out, kernel.value, packs ? "first" : "second", 0, 'a');
}

char *ptx_write(struct gpu_kernel kernel) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out) report_no_memory("a GPU's kernel");
    write_start(out, kernel);
    if (kernel.operation >= GPU_PACK)
        write_move(out, kernel);
    else
        write_reduction(out, kernel);
    fputs("ret;\n}\n", out);
    if (fclose(out)) report_no_memory("a GPU's kernel");
    return text;
}
