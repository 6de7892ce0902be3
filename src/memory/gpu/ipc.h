/* Reaching the device memory of another rank on this host.
 *
 * Opening a handle takes far longer than most messages do, so mappings are cached. An entry is
 * found by the id of the exporter's allocation, which no later allocation shares, even at the same
 * address. So it is never stale, and nothing has to be hooked. A mapping does keep memory alive
 * that its owner has freed, and therefore the idle ones are closed after a short while. */
#pragma once

#include "memory/gpu/context.h"

/* What one rank tells another of a place in its device memory. */
struct gpu_export {
    uint64_t id, base, size; /* of the allocation */
    uint64_t offset;
    struct gpu_ipc_handle handle;
};

/* False if this memory cannot be shared. Outside an entry, as are all these functions. */
bool gpu_export(struct sluice_memory memory, const void *address, struct gpu_export *export);

struct gpu_import;

/* Maps the place into the context of `memory`. NULL if the driver refuses, as it does between
 * devices that have no path to each other. */
struct gpu_import *gpu_import_open(struct sluice_memory memory, struct sluice_peer owner,
                                   const struct gpu_export *export, char **address);
/* No work may still be using it. */
void gpu_import_release(struct gpu_import *import);
/* Closes the mappings that have been idle for so long. True if any mapping remains. */
bool gpu_imports_close_idle(int64_t idle_ns);
