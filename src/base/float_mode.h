/* A thread's rounding mode and its kin. fegetmode() would make every job load libm. */
#pragma once

#include <fpu_control.h>

struct float_mode {
    fpu_control_t control;
    unsigned vector_control; /* on x86-64, where `control` is only for long double */
};

static inline struct float_mode float_mode_get(void) {
    struct float_mode mode = {0};
    _FPU_GETCW(mode.control);
#if defined(__x86_64__)
    mode.vector_control = __builtin_ia32_stmxcsr();
#endif
    return mode;
}

static inline void float_mode_set(struct float_mode mode) {
    _FPU_SETCW(mode.control);
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(mode.vector_control);
#endif
}
