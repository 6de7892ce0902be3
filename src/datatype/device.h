/* Packing and unpacking buffers that lie on a GPU. */
#pragma once

#include "datatype/datatype.h"
#include "memory/gpu/context.h"

enum direction { PACKING, UNPACKING };

/* Starts to move `size` bytes between the buffer's packed form, from `offset` on, and `packed`. The
 * caller has entered the buffer's context, whose kernels must be able to reach `packed`. */
void device_start_move(struct gpu_context *context, enum direction direction,
                       const struct buffer *buffer, int64_t offset, void *packed, int64_t size);

/* The parts of buffer_pack(), buffer_unpack() and buffer_copy(). */
void device_move(enum direction direction, const struct buffer *buffer, int64_t offset,
                 void *packed, int64_t size);
void device_copy(const struct buffer *to, const struct buffer *from, int64_t size);

/* Gives the address of the items if they are an array of `element`, aligned, in `memory`. */
bool device_array_address(const struct buffer *buffer, const struct datatype *element,
                          struct sluice_memory memory, uint64_t *address);
