/* A call of memcpy costs more than moving a short run does, and a mispredicted branch on a run's
 * size costs more still. So the loop for runs of one size is written once, and inlined with a
 * constant for each common size. Runs of uneven sizes move under a mask, where the CPU has one. */
#include "datatype/copy.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <sys/platform/x86.h>
#endif

/* Where the runs lie on one side of a copy: at listed displacements, or else at a stride. */
struct copy_side {
    uintptr_t base;
    int64_t stride;
    const int64_t *displacements;
    bool is_listed;
};

static ALWAYS_INLINE struct copy_side strided(const char *base, int64_t stride) {
    return (struct copy_side){(uintptr_t)base, .stride = stride};
}

static ALWAYS_INLINE char *run_at(struct copy_side side, int64_t i) {
    return (char *)(side.base + (side.is_listed ? side.displacements[i] : i * side.stride));
}

static ALWAYS_INLINE void copy_words(struct copy_side to, struct copy_side from, int64_t word,
                                     int64_t count) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) memcpy(run_at(to, i), run_at(from, i), word);
}

/* Copies the first and the last `word` bytes, which is all if `word` <= `size` <= 2 * `word`. */
static ALWAYS_INLINE void copy_ends(struct copy_side to, struct copy_side from, int64_t size,
                                    int64_t word, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        char *target = run_at(to, i), *source = run_at(from, i);
        memcpy(target, source, word);
        memcpy(target + size - word, source + size - word, word);
    }
}

static ALWAYS_INLINE void copy_even(struct copy_side to, struct copy_side from, int64_t size,
                                    int64_t count) {
    if (size == 8)
        copy_words(to, from, 8, count);
    else if (size == 4)
        copy_words(to, from, 4, count);
    else if (size == 16)
        copy_words(to, from, 16, count);
    else if (size == 1)
        copy_words(to, from, 1, count);
    else if (size < 4)
        copy_ends(to, from, size, 2, count);
    else if (size < 8)
        copy_ends(to, from, size, 4, count);
    else if (size < 16)
        copy_ends(to, from, size, 8, count);
    else if (size <= 32)
        copy_ends(to, from, size, 16, count);
    else if (size <= 64)
        copy_ends(to, from, size, 32, count);
    else if (size <= 128)
        copy_ends(to, from, size, 64, count);
    else
        for (int64_t i = 0; i < count; i++) memcpy(run_at(to, i), run_at(from, i), size);
}

/* Packing usually writes to lines that another core last read. Stores wait in a queue for
 * those lines, so with stores of twice the width, twice as many lines are being fetched at a time.
 */
static ALWAYS_INLINE void pack_eights(char *to, struct copy_side from, int64_t count) {
    typedef uint64_t two_words __attribute__((vector_size(16)));
#pragma GCC unroll 2
    for (int64_t i = 0; i < count - 1; i += 2) {
        uint64_t first, second;
        memcpy(&first, run_at(from, i), 8);
        memcpy(&second, run_at(from, i + 1), 8);
        memcpy(to + 8 * i, &(two_words){first, second}, 16);
    }
    if (count % 2) memcpy(to + 8 * (count - 1), run_at(from, count - 1), 8);
}

void copy_strided(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t size,
                  int64_t count) {
    if (size == 8 && to_stride == 8)
        pack_eights(to, strided(from, from_stride), count);
    else
        copy_even(strided(to, to_stride), strided(from, from_stride), size, count);
}

typedef void run_copier(void *to, const void *from, size_t size);

static ALWAYS_INLINE void copy_uneven(run_copier *copy, bool gather, char *packed,
                                      struct copy_side user, const int64_t *starts, int64_t count) {
    for (int64_t i = 0, start = starts[0]; i < count; i++) {
        int64_t size = starts[i + 1] - start;
        char *run = run_at(user, i);
        copy(gather ? packed : run, gather ? run : packed, size);
        packed += size;
        start += size;
    }
}

#ifdef __x86_64__
#define TARGET_MASKS __attribute__((target("avx512bw,bmi2")))

/* Bytes outside the mask are neither read nor written, and cannot fault. */
TARGET_MASKS static ALWAYS_INLINE void copy_masked(void *to, const void *from, size_t size) {
    if (size > sizeof(__m512i)) return (void)memcpy(to, from, size);
    __mmask64 mask = _bzhi_u64(UINT64_MAX, size);
    _mm512_mask_storeu_epi8(to, mask, _mm512_maskz_loadu_epi8(mask, from));
}

TARGET_MASKS static void copy_uneven_masked(bool gather, char *packed, uintptr_t base,
                                            const int64_t *displacements, const int64_t *starts,
                                            int64_t count) {
    struct copy_side user = {base, 0, displacements, true};
    if (gather)
        copy_uneven(copy_masked, true, packed, user, starts, count);
    else
        copy_uneven(copy_masked, false, packed, user, starts, count);
}
#endif

static ALWAYS_INLINE void copy_listed(bool gather, char *packed, uintptr_t base,
                                      const struct sequence *body, int64_t first, int64_t end) {
    int64_t size = body->run_size, count = end - first;
    struct copy_side user = {base, 0, body->displacements + first, true};
    struct copy_side dense = strided(packed, size);
    if (gather && size == 8) return pack_eights(packed, user, count);
    if (size) return copy_even(gather ? dense : user, gather ? user : dense, size, count);
#ifdef __x86_64__
    enum { PREDICTABLE_RUNS = 32 }; /* the CPU learns the branches of so short a list */
    if (count > PREDICTABLE_RUNS && CPU_FEATURE_ACTIVE(AVX512BW) && CPU_FEATURE_ACTIVE(BMI2))
        return copy_uneven_masked(gather, packed, base, user.displacements, body->starts + first,
                                  count);
#endif
    copy_uneven(copy_bytes, gather, packed, user, body->starts + first, count);
}

void copy_gather(char *packed, uintptr_t base, const struct sequence *body, int64_t first,
                 int64_t end) {
    copy_listed(true, packed, base, body, first, end);
}

void copy_scatter(char *packed, uintptr_t base, const struct sequence *body, int64_t first,
                  int64_t end) {
    copy_listed(false, packed, base, body, first, end);
}
