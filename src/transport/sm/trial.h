/* Which way of moving a large message is faster depends on the CPU, the kernel and the size, so
 * the receiver times both on real messages and keeps the winner. */
#pragma once

#include "base/compiler.h"

enum method { METHOD_PIPELINED, METHOD_DIRECT, METHOD_COUNT };

struct trial {
    enum method method;
    int64_t began_ns; /* 0 if this message is not being timed */
};

struct trial trial_begin(uint64_t size);
void trial_end(struct trial trial, uint64_t size);
