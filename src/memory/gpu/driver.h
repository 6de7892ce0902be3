/* What Sluice needs of a GPU vendor's driver. A vendor is one table of these functions, and nothing
 * else in the library names the vendor's calls. Contexts, streams and the like are its own handles.
 *
 * A function that returns nothing ends the job with the driver's error, since after such an error
 * the context can do no more work. The others may fail in ways that have a slower remedy. */
#pragma once

#include "base/compiler.h"
#include "sluice/transport.h"

/* What the driver knows of an address. */
struct gpu_allocation {
    enum { GPU_UNKNOWN, GPU_PINNED, GPU_DEVICE } place;
    void *context; /* NULL for memory from a pool or a virtual-memory mapping */
    int device;
    uint64_t id; /* no other allocation of the process ever has it */
    char *base;
    size_t size;
    bool is_shareable;    /* with other processes, by export_memory() */
    bool is_registrable;  /* with a network card */
    bool has_sync_copies; /* the program's own copies to it have ended when they return */
};

struct gpu_ipc_handle {
    uint64_t word[8];
};

enum gpu_operation {
    GPU_SUM,
    GPU_PROD,
    GPU_MIN,
    GPU_MAX,
    GPU_BAND,
    GPU_BOR,
    GPU_BXOR,
    GPU_LAND,
    GPU_LOR,
    GPU_LXOR,
    GPU_MINLOC,
    GPU_MAXLOC,
    GPU_COMPLEX_PROD,
    GPU_PACK,
    GPU_UNPACK,
};

struct gpu_number {
    char kind; /* 's'igned, 'u'nsigned or 'f'loating */
    uint8_t size;
};

/* A kernel has a thread for each item, and these arguments:
 *
 *   a reduction     left, right, out
 *   pack, unpack    packed, address, offset, layout; an item is a word of `value.size` bytes */
struct gpu_kernel {
    uint8_t operation;
    struct gpu_number value, index; /* the second is for MINLOC and MAXLOC */
};

enum { GPU_KERNEL_ARGUMENTS = 4 };

/* A datatype's layout as the kernels read it: lists of loops, of which the first is the root. A
 * list is its length, as one word, and then its entries. */
struct gpu_loop {
    int64_t start; /* in the list's packed form */
    int64_t displacement, stride, size;
    int64_t body; /* the distance of an item's list from the root; 0 if the item is a run */
};

struct gpu_driver {
    const char *library; /* the start of its file's name */
    enum sluice_memory_kind kind;
    /* Finds its functions in the library, which the program has loaded. */
    bool (*bind)(void *library);

    /* These need no current context. */
    void (*inspect)(const void *address, struct gpu_allocation *allocation);
    /* A context of the program's in which to use memory that belongs to none. */
    void *(*context_for)(int device);
    /* Makes a context the thread's current one, until `leave` gets the result. */
    int (*enter)(void *context);
    void (*leave)(int entered);

    /* Waits for copies that the program may believe to be over, and keeps that from recurring. */
    void (*settle)(const void *address);

    void *(*stream_create)(void);
    void (*stream_destroy)(void *stream);
    void (*stream_wait)(void *stream);
    /* A mark is passed once all earlier work of its stream has ended. Waiting frees it. */
    void *(*mark)(void *stream);
    bool (*mark_is_passed)(void *mark);
    void (*mark_wait)(void *mark);

    /* Kernels and all contexts can use pinned memory. NULL if there is no room. */
    void *(*allocate)(size_t size, bool pinned);
    void (*free)(void *address, bool pinned);
    void (*copy)(void *stream, void *to, const void *from, size_t size);

    void *(*compile)(struct gpu_kernel kernel);
    void (*unload)(void *compiled, bool context_lives);
    void (*launch)(void *stream, void *compiled, uint64_t items,
                   const uint64_t arguments[GPU_KERNEL_ARGUMENTS]);

    bool (*export_memory)(void *base, struct gpu_ipc_handle *handle);
    /* NULL if it is refused. The last try says why. */
    void *(*import_memory)(const struct gpu_ipc_handle *handle, bool is_last_try);
    void (*close_import)(void *base);
    int (*export_dma_buf)(void *pages, size_t size); /* a descriptor, or -1 */
};

extern HIDDEN const struct gpu_driver cuda_driver;
/* The driver that the process has loaded. It is set once, before any buffer is of its kind. */
extern HIDDEN const struct gpu_driver *gpu_driver;
