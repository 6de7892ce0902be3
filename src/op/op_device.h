/* Predefined operations on a GPU. */
#pragma once

#include "op/op_kernels.h"

/* As op_reduce(), where `out` is on a GPU. False if the host is the better place, or the only one:
 * a GPU has no arithmetic for long double, 128-bit numbers or the host's 16-bit reals. */
bool op_reduce_on_device(enum op_code code, const struct buffer *left, const struct buffer *right,
                         const struct buffer *out);
