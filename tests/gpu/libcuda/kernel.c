/* An interpreter for the plain integer and floating-point part of PTX, by the PTX ISA's manual. A
 * module has one function, whose parameters have 64 bits, and whose threads do not cooperate. */
#include "driver.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum opcode {
    MOV,
    CVT,
    LD,
    ST,
    ADD,
    SUB,
    MUL,
    MAD,
    DIV,
    SHR,
    AND,
    OR,
    XOR,
    NOT,
    SETP,
    SELP,
    BRA,
    RET
};
static const char *const OPCODES[] = {"mov",  "cvt",  "ld",  "st",  "add", "sub", "mul",
                                      "mad",  "div",  "shr", "and", "or",  "xor", "not",
                                      "setp", "selp", "bra", "ret", NULL};
enum test { LESS, LESS_EQUAL, GREATER, GREATER_EQUAL, UNEQUAL, UNORDERED };
static const char *const TESTS[] = {"lt", "le", "gt", "ge", "ne", "nan", NULL};

/* Registers, parameters, labels and constants all have a slot. The first ones are fixed. */
enum { ALWAYS, BLOCK, THREAD, FIRST_PARAMETER, SLOTS = 96, LENGTH_LIMIT = 256 };

struct instruction {
    enum opcode opcode;
    enum test test;
    char type; /* b, s, u, f or p */
    int bits;
    bool is_wide, is_parameter;
    int guard, operands[4];
    int64_t offset;
};

struct CUmod_st {
    struct CUfunc_st function;
    int slot_count;
    char names[SLOTS][32];
    uint64_t first_values[SLOTS];
    struct instruction code[LENGTH_LIMIT];
};

static int index_in(const char *const *words, const char *word) {
    for (int i = 0; words[i]; i++)
        if (strcmp(words[i], word) == 0) return i;
    return -1;
}

static int slot_of(CUmodule module, const char *name, bool may_be_new) {
    for (int i = 0; i < module->slot_count; i++)
        if (strcmp(module->names[i], name) == 0) return i;
    if (!may_be_new || module->slot_count == SLOTS) misuse("a kernel uses an undeclared register");
    snprintf(module->names[module->slot_count], sizeof *module->names, "%s", name);
    module->first_values[module->slot_count] =
        *name == '%' ? 0xdeadbeefdeadbeef : strtoull(name, NULL, 0);
    return module->slot_count++;
}

static bool parse_opcode(char *word, struct instruction *instruction) {
    int opcode = index_in(OPCODES, strsep(&word, ".")), test;
    instruction->opcode = opcode;
    for (char *part; (part = strsep(&word, "."));) {
        if ((test = index_in(TESTS, part)) >= 0) {
            instruction->test = test;
        } else if (strcmp(part, "wide") == 0) {
            instruction->is_wide = true;
        } else if (strcmp(part, "param") == 0) {
            instruction->is_parameter = true;
        } else if (strcmp(part, "lo") != 0 && strcmp(part, "rn") != 0) {
            instruction->type = *part; /* a conversion's last type is that of its source */
            instruction->bits = *part == 'p' ? 1 : (int)strtol(part + 1, NULL, 10);
            if (!strchr("bsufp", *part) || !instruction->bits) return false;
        }
    }
    return opcode >= 0;
}

static bool parse_statement(CUmodule module, char *text) {
    static const char SPACE[] = " \n,[]";
    char *rest, *word = strtok_r(text, SPACE, &rest);
    if (!word || strcmp(word, "}") == 0) return true;
    if (strcmp(word, ".reg") == 0) {
        strtok_r(NULL, SPACE, &rest);
        while ((word = strtok_r(NULL, SPACE, &rest))) slot_of(module, word, true);
        return true;
    }
    for (char *colon; (colon = strchr(word, ':')); word = strtok_r(NULL, SPACE, &rest)) {
        *colon = '\0';
        module->first_values[slot_of(module, word, true)] = module->function.length;
    }
    struct instruction *instruction = &module->code[module->function.length++];
    if (*word == '@') {
        instruction->guard = slot_of(module, word + 1, false);
        word = strtok_r(NULL, SPACE, &rest);
    }
    if (!parse_opcode(word, instruction)) return false;
    for (int i = 0; i < 4 && (word = strtok_r(NULL, SPACE, &rest)); i++) {
        char *name = strsep(&word, "+");
        if (word) instruction->offset = strtoll(word, NULL, 0);
        instruction->operands[i] = slot_of(module, name, *name != '%');
    }
    return module->function.length < LENGTH_LIMIT;
}

static bool parse(CUmodule module, char *text) {
    slot_of(module, "1", true);
    slot_of(module, "%ctaid.x", true);
    slot_of(module, "%tid.x", true);
    char *head = strsep(&text, "{"), *entry = strstr(head, ".entry "), name[32];
    if (!text || !entry || sscanf(entry, ".entry %63[^(]", module->function.name) != 1)
        return false;
    for (; (entry = strstr(entry + 1, ".param .u64 ")); module->function.parameter_count++) {
        if (sscanf(entry, ".param .u64 %31[a-z]", name) != 1) return false;
        slot_of(module, name, true);
    }
    for (char *statement; (statement = strsep(&text, ";"));)
        if (!parse_statement(module, statement)) return false;
    return true;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    NEED_CONTEXT(context);
    static CUmodule all[1024]; /* for a leak checker, since a context's end leaves its modules */
    static unsigned count;
    *module = all[count++ % 1024] = calloc(1, sizeof **module);
    (*module)->function = (struct CUfunc_st){context, context->life, .code = (*module)->code};
    stand_in_objects++;
    char *text = strdup(image);
    bool is_valid = parse(*module, text);
    free(text);
    return is_valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    *function = &module->function;
    return strcmp(name, module->function.name) == 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleUnload(CUmodule module) {
    NEED_CONTEXT(context);
    require_alive(module->function.context, module->function.life);
    module->function.life = 0;
    stand_in_objects--;
    return CUDA_SUCCESS;
}

static uint64_t cut(uint64_t value, int bits) {
    return bits >= 64 ? value : value & ((1ULL << bits) - 1);
}

static int64_t extend(uint64_t value, int bits) {
    return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static double real_of(uint64_t value, int bits) {
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } number = {value};
    return bits == 32 ? number.narrow : number.wide;
}

/* A sum or product of two floats is the same if it is first rounded to a double. Any NaN comes out
 * as one pattern, which a program may not rely on. */
static uint64_t real_arithmetic(const struct instruction *instruction, uint64_t left,
                                uint64_t right) {
    double a = real_of(left, instruction->bits), b = real_of(right, instruction->bits);
    double wide = instruction->opcode == ADD ? a + b : instruction->opcode == SUB ? a - b : a * b;
    float narrow = (float)wide;
    uint64_t result = 0;
    memcpy(&result, instruction->bits == 32 ? (void *)&narrow : &wide, instruction->bits / 8);
    return isnan(wide) ? cut(UINT64_MAX, instruction->bits - 1) : result;
}

static bool passes(const struct instruction *instruction, uint64_t a, uint64_t b) {
    int bits = instruction->bits;
    bool less = cut(a, bits)<cut(b, bits), greater = cut(a, bits)> cut(b, bits);
    if (instruction->type == 's') {
        less = extend(a, bits) < extend(b, bits);
        greater = extend(a, bits) > extend(b, bits);
    } else if (instruction->type == 'f') {
        if (isunordered(real_of(a, bits), real_of(b, bits))) return instruction->test == UNORDERED;
        less = real_of(a, bits) < real_of(b, bits);
        greater = real_of(a, bits) > real_of(b, bits);
    }
    return (bool[]){less, !greater, greater, !less, less || greater, false}[instruction->test];
}

static uint64_t compute(const struct instruction *instruction, uint64_t a, uint64_t b, uint64_t c) {
    int bits = instruction->bits;
    if (instruction->opcode == SETP) return passes(instruction, a, b);
    if (instruction->type == 'f') return real_arithmetic(instruction, a, b);
    a = cut(a, bits), b = cut(b, bits);
    switch (instruction->opcode) {
    case ADD:
        return cut(a + b, bits);
    case SUB:
        return cut(a - b, bits);
    case MUL:
        return cut(a * b, bits);
    case MAD:
        return cut(a * b + c, instruction->is_wide ? 2 * bits : bits);
    case DIV:
        return a / b;
    case SHR:
        return a >> b;
    case AND:
        return a & b;
    case OR:
        return a | b;
    case XOR:
        return a ^ b;
    case NOT:
        return cut(~a, bits);
    case SELP:
        return c ? a : b;
    default:
        return a;
    }
}

/* What one run of a kernel remembers, to spare it a search or a system call for each access. */
struct reach {
    CUcontext context;
    struct allocation *by_instruction[LENGTH_LIMIT];
    CUdeviceptr page;
    char imported[4096];
};

static char *bytes_at(struct reach *reach, int instruction, CUdeviceptr address, int size) {
    struct allocation **known = &reach->by_instruction[instruction];
    if (!*known || address - (*known)->base >= (*known)->size) *known = allocation_at(address);
    const struct allocation *found = *known;
    if (!found || found->sort == RESERVED || address + size > found->base + found->size)
        return NULL;
    if (found->sort != PINNED && found->sort != MANAGED &&
        (found->context ? found->context != reach->context
                        : found->device != reach->context->device))
        return NULL;
    if (found->sort != IMPORTED) return (char *)(found->backing + (address - found->base));
    size_t into_page = address % sizeof reach->imported;
    if (reach->page != address - into_page)
        copy_now((uintptr_t)reach->imported, reach->page = address - into_page,
                 sizeof reach->imported);
    return reach->imported + into_page;
}

static CUresult run_thread(CUfunction function, uint64_t *slots, struct reach *reach) {
    for (int next = 0;;) {
        const struct instruction *instruction = &function->code[next++];
        const int *at = instruction->operands;
        enum opcode opcode = instruction->opcode;
        if (!slots[instruction->guard]) continue;
        if (opcode == RET) return CUDA_SUCCESS;
        if (opcode == BRA) {
            next = (int)slots[at[0]];
        } else if ((opcode != LD && opcode != ST) || instruction->is_parameter) {
            slots[at[0]] = compute(instruction, slots[at[1]], slots[at[2]], slots[at[3]]);
        } else {
            int size = instruction->bits / 8;
            CUdeviceptr address = slots[at[opcode == LD]] + instruction->offset;
            char *bytes = bytes_at(reach, next - 1, address, size);
            if (!bytes) return CUDA_ERROR_ILLEGAL_ADDRESS;
            if (address % size) return CUDA_ERROR_MISALIGNED_ADDRESS;
            uint64_t value = 0;
            if (opcode == ST) memcpy(bytes, &slots[at[1]], size);
            if (opcode == ST) continue;
            memcpy(&value, bytes, size);
            slots[at[0]] = instruction->type == 's' ? (uint64_t)extend(value, 8 * size) : value;
        }
    }
}

/* Blocks run last first, since a kernel may count on no order. */
CUresult kernel_run(CUfunction function, unsigned blocks, unsigned threads,
                    const uint64_t *parameters) {
    uint64_t slots[SLOTS];
    struct reach reach = {.context = function->context};
    memcpy(slots, ((CUmodule)function)->first_values, sizeof slots);
    memcpy(slots + FIRST_PARAMETER, parameters, function->parameter_count * sizeof *slots);
    for (slots[BLOCK] = blocks; slots[BLOCK]-- > 0;) {
        for (slots[THREAD] = 0; slots[THREAD] < threads; slots[THREAD]++) {
            CUresult result = run_thread(function, slots, &reach);
            if (result) return result;
        }
    }
    return CUDA_SUCCESS;
}
