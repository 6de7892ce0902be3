/* What api/functions/extensions.api needs for the extensions of other MPI libraries that work. */
#pragma once

#include "object/comm.h"
#include "object/info.h"
#include "request/request.h"

enum { MPICH_STREAM_NULL = 0x3c000000, MPICH_GPU_CUDA = 0 };

/* Programs may ask before MPI_Init, and before they have loaded CUDA. */
bool extension_supports_cuda(void);

/* Stores `size` bytes as two hexadecimal digits each. */
int extension_set_hex(struct info *info, const char *key, const void *value, int size);

/* Makes no progress. `request` is NULL for the null handle. */
bool extension_is_complete(const struct request *request);
