/* futex(2) between the threads of a process, which the C library does not wrap. */
#pragma once

#include <linux/futex.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { FUTEX_FOR_EVER = -1 };

/* Sleeps while `*word` is `value`, but may return sooner. The limit is under a second. */
static inline void futex_wait(_Atomic uint32_t *word, uint32_t value, long limit_ns) {
    struct timespec limit = {0, limit_ns};
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, limit_ns == FUTEX_FOR_EVER ? NULL : &limit);
}

static inline void futex_wake(_Atomic uint32_t *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}
