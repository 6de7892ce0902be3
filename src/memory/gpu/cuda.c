/* NVIDIA's driver, behind the interface of driver.h. */
#include "base/error.h"
#include "base/report.h"
#include "memory/gpu/cuda_api.h"
#include "memory/gpu/ptx.h"

#include <dlfcn.h>
#include <stdlib.h>

/* Written once, before the driver is published. */
static struct {
#define DECLARE(name, suffix, parameters) int(*name) parameters; // NOLINT(*-macro-parentheses)
    CUDA_FUNCTIONS(DECLARE)
    CUDA_OPTIONAL_FUNCTIONS(DECLARE)
#undef DECLARE
} cuda;

struct compiled_kernel {
    void *module, *function;
};

static bool bind(void *library) {
    const char *missing = NULL;
#define FIND(name, suffix, parameters) cuda.name = dlsym(library, #name #suffix);
#define REQUIRE(name, suffix, parameters) missing = cuda.name ? missing : #name;
    CUDA_FUNCTIONS(FIND)
    CUDA_OPTIONAL_FUNCTIONS(FIND)
    CUDA_FUNCTIONS(REQUIRE)
    if (missing)
        report_warning("cuda-driver",
                       "the CUDA driver lacks %s, so no call can take a buffer on a GPU; install a "
                       "driver for CUDA 11.1 or later",
                       missing);
    return !missing;
}

static COLD _Noreturn void fail(const char *function, int result) {
    const char *name = "an unknown error", *words = "";
    cuda.cuGetErrorName(result, &name);
    cuda.cuGetErrorString(result, &words);
    report_fatal(MPI_ERR_OTHER,
                 "the CUDA driver's %s failed with %s (%s). An earlier kernel of the program's "
                 "may be the cause, or a count that reaches past its buffer; run it under "
                 "compute-sanitizer",
                 function, name ? name : "an unknown error", words ? words : "");
}

static void check(const char *function, int result) {
    if (unlikely(result != CU_SUCCESS)) fail(function, result);
}

#define MUST(function, ...) check(#function, cuda.function(__VA_ARGS__))

/* The call fails before cuInit and after the driver has shut down, when nothing is on a device. */
static void inspect(const void *address, struct gpu_allocation *allocation) {
    *allocation = (struct gpu_allocation){.place = GPU_UNKNOWN};
    unsigned type = 0, is_managed = 0, has_sync_copies = 0;
    int names[] = {CU_POINTER_MEMORY_TYPE, CU_POINTER_IS_MANAGED,      CU_POINTER_SYNC_MEMOPS,
                   CU_POINTER_CONTEXT,     CU_POINTER_DEVICE_ORDINAL,  CU_POINTER_BUFFER_ID,
                   CU_POINTER_RANGE_SIZE,  CU_POINTER_RANGE_START_ADDR};
    void *values[] = {&type,
                      &is_managed,
                      &has_sync_copies,
                      &allocation->context,
                      &allocation->device,
                      &allocation->id,
                      &allocation->size,
                      &allocation->base};
    if (cuda.cuPointerGetAttributes(LENGTH_OF(names), names, values, address) != CU_SUCCESS) return;
    if (type == CU_TYPE_HOST) allocation->place = GPU_PINNED;
    if (type == CU_TYPE_DEVICE || is_managed) allocation->place = GPU_DEVICE;
    allocation->has_sync_copies = has_sync_copies;
    /* Memory with no context may be mapped anew at the same address, and has no handle for IPC. */
    allocation->is_shareable = type == CU_TYPE_DEVICE && !is_managed && allocation->context;
    allocation->is_registrable = allocation->is_shareable && cuda.cuMemGetHandleForAddressRange;
}

/* The thread's own if that is on the device, and otherwise the device's primary context. Sluice
 * keeps a reference to that only if the program has none, in which case it must start it. */
static void *context_for(int ordinal) {
    void *context = NULL;
    int device, current = -1, is_active;
    unsigned flags;
    MUST(cuDeviceGet, &device, ordinal);
    MUST(cuCtxGetCurrent, &context);
    if (context && cuda.cuCtxGetDevice(&current) == CU_SUCCESS && current == device) return context;
    MUST(cuDevicePrimaryCtxGetState, device, &flags, &is_active);
    MUST(cuDevicePrimaryCtxRetain, &context, device);
    if (is_active) MUST(cuDevicePrimaryCtxRelease, device);
    return context;
}

/* While any thread captures a graph, the driver refuses to allocate or wait unless it is told that
 * this has nothing to do with the capture. */
static int enter(void *context) {
    int capture_mode = CU_CAPTURE_RELAXED;
    MUST(cuCtxPushCurrent, context);
    MUST(cuThreadExchangeStreamCaptureMode, &capture_mode);
    return capture_mode;
}

static void leave(int capture_mode) {
    void *context;
    MUST(cuThreadExchangeStreamCaptureMode, &capture_mode);
    MUST(cuCtxPopCurrent, &context);
}

static void stream_wait(void *stream) {
    MUST(cuStreamSynchronize, stream);
}

/* cudaMemcpy and cudaMemset may return while the default stream is still writing, and programs call
 * MPI right after them. The attribute makes them wait, and setting it waits for those under way.
 * Memory that cannot have it comes here for every call, and needs the same of its whole context.
 * Waiting for the stream is the last resort, since that waits for the program's kernels too. */
static void settle(const void *address) {
    if (cuda.cuPointerSetAttribute(&(unsigned){1}, CU_POINTER_SYNC_MEMOPS, address) == CU_SUCCESS)
        return;
    unsigned flags;
    MUST(cuCtxGetFlags, &flags);
    if (flags & CU_CTX_SYNC_MEMOPS) return;
    /* The driver reports the mapping of host memory, which is always on and cannot be set. */
    if (cuda.cuCtxSetFlags) cuda.cuCtxSetFlags((flags & ~CU_CTX_MAP_HOST) | CU_CTX_SYNC_MEMOPS);
    stream_wait(CU_LEGACY_STREAM);
}

/* With the highest priority, a kernel of Sluice's does not wait for the whole of the program's. */
static void *stream_create(void) {
    void *stream;
    int least, greatest;
    MUST(cuCtxGetStreamPriorityRange, &least, &greatest);
    MUST(cuStreamCreateWithPriority, &stream, CU_NON_BLOCKING_STREAM, greatest);
    return stream;
}

static void stream_destroy(void *stream) {
    MUST(cuStreamDestroy, stream);
}

static void *mark(void *stream) {
    void *event;
    MUST(cuEventCreate, &event, CU_EVENT_UNTIMED);
    MUST(cuEventRecord, event, stream);
    return event;
}

static bool mark_is_passed(void *event) {
    int result = cuda.cuEventQuery(event);
    if (result != CU_NOT_READY) check("cuEventQuery", result);
    return result == CU_SUCCESS;
}

static void mark_wait(void *event) {
    MUST(cuEventSynchronize, event);
    MUST(cuEventDestroy, event);
}

static void *allocate(size_t size, bool pinned) {
    void *address;
    int result = pinned ? cuda.cuMemHostAlloc(&address, size, CU_HOST_PORTABLE | CU_HOST_DEVICE_MAP)
                        : cuda.cuMemAlloc(&address, size);
    if (result == CU_OUT_OF_MEMORY) return NULL;
    check(pinned ? "cuMemHostAlloc" : "cuMemAlloc", result);
    return address;
}

static void free_memory(void *address, bool pinned) {
    if (pinned)
        MUST(cuMemFreeHost, address);
    else
        MUST(cuMemFree, address);
}

static void copy(void *stream, void *to, const void *from, size_t size) {
    MUST(cuMemcpyAsync, to, from, size, stream);
}

static void *compile(struct gpu_kernel kernel) {
    struct compiled_kernel *compiled = allocate_or_abort(sizeof *compiled, "a GPU's kernel");
    char *text = ptx_write(kernel);
    MUST(cuModuleLoadData, &compiled->module, text);
    MUST(cuModuleGetFunction, &compiled->function, compiled->module, PTX_ENTRY);
    free(text);
    return compiled;
}

static void unload(void *compiled, bool context_lives) {
    if (context_lives) MUST(cuModuleUnload, ((struct compiled_kernel *)compiled)->module);
    free(compiled);
}

static void launch(void *stream, void *compiled, uint64_t items,
                   const uint64_t arguments[GPU_KERNEL_ARGUMENTS]) {
    void *parameters[1 + GPU_KERNEL_ARGUMENTS] = {&items};
    for (int i = 0; i < GPU_KERNEL_ARGUMENTS; i++) parameters[1 + i] = (void *)&arguments[i];
    MUST(cuLaunchKernel, ((struct compiled_kernel *)compiled)->function,
         (items + PTX_BLOCK - 1) / PTX_BLOCK, 1, 1, PTX_BLOCK, 1, 1, 0, stream, parameters, NULL);
}

static bool export_memory(void *base, struct gpu_ipc_handle *handle) {
    return cuda.cuIpcGetMemHandle(handle, base) == CU_SUCCESS;
}

static void *import_memory(const struct gpu_ipc_handle *handle, bool is_last_try) {
    void *base;
    int result = cuda.cuIpcOpenMemHandle(&base, *handle, CU_IPC_LAZY_PEER_ACCESS);
    if (result == CU_SUCCESS) return base;
    if (!is_last_try) return NULL;
    const char *name = NULL;
    cuda.cuGetErrorName(result, &name);
    report_warning("cuda-ipc",
                   "cannot map another rank's GPU memory (%s), so its messages go through the "
                   "host. `nvidia-smi topo -p2p r` shows which GPUs reach each other, and each "
                   "rank must be allowed to see the other's",
                   name ? name : "an unknown error");
    return NULL;
}

/* Its owner may have gone, and nothing is lost if this fails. */
static void close_import(void *base) {
    cuda.cuIpcCloseMemHandle(base);
}

static int export_dma_buf(void *pages, size_t size) {
    int fd;
    int result = cuda.cuMemGetHandleForAddressRange(&fd, pages, size, CU_RANGE_DMA_BUF_FD, 0);
    return result == CU_SUCCESS ? fd : -1;
}

const struct gpu_driver cuda_driver = {
    .library = "libcuda.so",
    .kind = SLUICE_MEMORY_CUDA,
    .bind = bind,
    .inspect = inspect,
    .context_for = context_for,
    .enter = enter,
    .leave = leave,
    .settle = settle,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_wait = stream_wait,
    .mark = mark,
    .mark_is_passed = mark_is_passed,
    .mark_wait = mark_wait,
    .allocate = allocate,
    .free = free_memory,
    .copy = copy,
    .compile = compile,
    .unload = unload,
    .launch = launch,
    .export_memory = export_memory,
    .import_memory = import_memory,
    .close_import = close_import,
    .export_dma_buf = export_dma_buf,
};
