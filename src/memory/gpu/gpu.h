/* Telling a GPU's memory from the host's.
 *
 *   gpu.c       noticing the driver, and asking it   context.c   a stream and kernels in a context
 *   cuda.c      NVIDIA's driver                      scratch.c   device and pinned work space
 *   ptx.c       its kernels                          ipc.c       memory of the host's other ranks
 *
 * Sluice never loads a driver. It uses the one that the program has loaded, at whatever time. */
#pragma once

#include "base/compiler.h"
#include "sluice/transport.h"

#define HOST_MEMORY ((struct sluice_memory){SLUICE_MEMORY_HOST, 0})
/* The kind of an address that neither the CPU nor a GPU can use. It never leaves a call's checks.
 */
#define MEMORY_UNUSABLE ((enum sluice_memory_kind)31)

/* Up to this size a copy costs only its start, so data may as well pass through the host. */
enum { GPU_SMALL_COPY = 8 << 10 };

/* Points to a word that is NULL for as long as the process cannot have loaded a driver. */
extern HIDDEN void *const volatile *_Atomic gpu_sentinel;

static ALWAYS_INLINE bool gpu_is_possible(void) {
    return __builtin_expect(*gpu_sentinel != NULL, 0);
}

bool gpu_driver_is_loaded(void);
/* False if every address is the host's, because the process has no GPU's driver of any vendor. */
COLD bool gpu_is_in_use(void);

struct sluice_memory gpu_locate_slowly(const void *address);

/* Where an address lies. Pinned memory is the host's, and managed memory a device's. The kind may
 * be MEMORY_UNUSABLE, and MPI_ERR_BUFFER has then been explained. */
static ALWAYS_INLINE struct sluice_memory gpu_locate(const void *address) {
    return gpu_is_possible() ? gpu_locate_slowly(address) : HOST_MEMORY;
}

/* For network cards. */

/* The id of the device's allocation that holds all of the range; 0 if a card cannot register it. */
uint64_t gpu_registrable_id(const void *address, size_t size);
/* A dma-buf descriptor for whole pages of such a range, or -1. */
int gpu_export_dma_buf(struct sluice_memory memory, void *pages, size_t size);
/* The vendor's number for the device. */
int gpu_device_number(struct sluice_memory memory);

int gpu_init(void);
/* Call once the library has loaded all that it needs itself. */
int gpu_note_own_libraries(void);
void gpu_finalize(void);
