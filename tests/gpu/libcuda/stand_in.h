/* What the stand-in has beyond the real driver. */
#pragma once

#include "gpu/cuda.h"

/* After stand_in_mirror_host(), each address of the host plus STAND_IN_MIRROR is a device's
 * address for the same byte. No CPU has such addresses. */
#define STAND_IN_MIRROR (1ULL << 49)
#define STAND_IN_MIRROR_SIZE (1ULL << 48)

CUresult stand_in_mirror_host(void);

/* Where the bytes at a device's address are, for the stand-in of a network card. */
void *stand_in_bytes(CUdeviceptr address);

/* How often CU_STREAM_LEGACY has been waited for, and with it the program's kernels. */
extern int stand_in_legacy_waits;

/* The largest allocation that a device still has room for. */
extern size_t stand_in_room;
