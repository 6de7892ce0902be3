/* The kernels of driver.h in PTX, the assembly language that NVIDIA's driver compiles for whatever
 * GPU it has. */
#pragma once

#include "memory/gpu/driver.h"

#define PTX_ENTRY "sluice"
enum { PTX_BLOCK = 256 }; /* threads */

/* The text of a module, for the caller to free. Its one function takes the number of items, and
 * then the kernel's arguments. */
char *ptx_write(struct gpu_kernel kernel);
