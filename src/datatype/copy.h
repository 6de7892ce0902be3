/* The innermost copy loops. */
#pragma once

#include "base/cpu.h"
#include "datatype/layout.h"

/* Copies `count` runs of `size` bytes. */
void copy_strided(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t size,
                  int64_t count);
/* Each copies runs `first` to `end - 1` of a sequence of runs that lies at `base`. */
void copy_gather(char *packed, uintptr_t base, const struct sequence *body, int64_t first,
                 int64_t end);
void copy_scatter(char *packed, uintptr_t base, const struct sequence *body, int64_t first,
                  int64_t end);
