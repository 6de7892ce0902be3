/* Hints to the CPU, and a copy that is too short to be worth a call. */
#pragma once

#include "base/compiler.h"

#include <string.h>

/* Lets the core's other hardware thread run while this one spins. */
static inline void cpu_relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Starts taking a cache line from other cores, ahead of a store to it. */
static inline void cpu_prefetch_for_write(const void *address) {
#if defined(__x86_64__)
    __asm__("prefetchw %0" : : "m"(*(const char *)address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* A copy can be several times slower where its target lies just past its source within a page,
 * since loads are then mistaken for those of earlier stores. Large buffers of programs mostly start
 * near a page's start, so the library's own start here. */
enum { PAGE = 4096, MID_PAGE = PAGE / 2 };

enum { SHORT_COPY = 32 };

/* memcpy up to SHORT_COPY, in two overlapping moves. The pointers may be NULL if `size` is 0. */
static ALWAYS_INLINE void copy_short(void *destination, const void *source, size_t size) {
    char *to = destination;
    const char *from = source;
    if (likely(size - 8 <= 8)) {
        memcpy(to, from, 8);
        memcpy(to + size - 8, from + size - 8, 8);
    } else if (size > 16) {
        memcpy(to, from, 16);
        memcpy(to + size - 16, from + size - 16, 16);
    } else if (size >= 4) {
        memcpy(to, from, 4);
        memcpy(to + size - 4, from + size - 4, 4);
    } else if (size) {
        to[0] = from[0];
        to[size / 2] = from[size / 2];
        to[size - 1] = from[size - 1];
    }
}

static ALWAYS_INLINE void copy_bytes(void *destination, const void *source, size_t size) {
    if (size <= SHORT_COPY)
        copy_short(destination, source, size);
    else
        memcpy(destination, source, size);
}
