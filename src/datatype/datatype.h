/* Datatypes, and the buffers that they describe.
 *
 * A buffer is MPI's three arguments, an address, a count and a datatype, together with the kind of
 * memory that it lies in. Its *packed form* is its data, in the datatype's order and with no gaps.
 * Offsets and sizes here count bytes of the packed form.
 *
 * The CPU cannot touch every kind of memory, and a datatype may scatter its bytes. So code outside
 * this folder never reads a buffer's address. It asks buffer_cpu_address(), and if that refuses it
 * copies with buffer_pack(), buffer_unpack() or buffer_copy(). .ci/check_layers.py enforces this.
 *
 * Making or destroying a type needs the whole process (progress/call.h). What describes its data
 * never changes after that, so any thread may pack with it or measure it, with no lock at all. A
 * layer that needs a type beyond the current call holds it with object_retain(). */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "datatype/layout.h"
#include "memory/gpu/gpu.h"
#include "object/attribute.h"

/* The standard's groups of predefined types, which decide the operations that apply. */
enum type_family {
    FAMILY_NONE,
    FAMILY_INTEGER,
    FAMILY_REAL,
    FAMILY_COMPLEX,
    FAMILY_LOGICAL,
    FAMILY_BYTE,
    FAMILY_PAIR,
};

/* How a number is stored; for a complex type, each of its halves. */
enum number_format {
    FORMAT_NONE,
    FORMAT_I8,
    FORMAT_I16,
    FORMAT_I32,
    FORMAT_I64,
    FORMAT_I128,
    FORMAT_U8,
    FORMAT_U16,
    FORMAT_U32,
    FORMAT_U64,
    FORMAT_F16,
    FORMAT_F32,
    FORMAT_F64,
    FORMAT_LONG_DOUBLE,
    FORMAT_F128,
    FORMAT_COUNT,
};

#if __LDBL_MANT_DIG__ == 113
typedef long double float128;
#else
typedef __float128 float128;
#endif

struct datatype {
    struct object object;
    int64_t size; /* bytes of data in one item */
    int64_t lb, extent, true_lb, true_extent;
    bool committed;
    bool resizes_committed;   /* it is a committed type with other bounds, and may be used as one */
    bool dense;               /* any number of items is one run of bytes, starting at true_lb */
    bool predefined;          /* named, or made by the library for a Fortran kind */
    uint8_t family, format;   /* of a type that is its own element */
    bool has_lb, has_ub;      /* a marker such as MPI_LB sets the bound, not the data */
    uint8_t alignment;        /* the strictest of its elements */
    struct datatype *element; /* the one predefined type that it is made of; NULL if mixed */

    struct loop layout;
    int64_t scalar_count;  /* what MPI_Get_elements counts in one item */
    int64_t external_size; /* of one item in external32 */
    struct recipe *recipe; /* how it was made; NULL for a named scalar and a rebuilt type */
    int depth;             /* of recipes */
    int user_references;   /* handles that the program has yet to free */
    char *name;            /* NULL until the program sets one */
    struct list node;      /* among the derived types, oldest first */
    struct attributes attributes;
    _Atomic uint64_t gpu_key; /* names its layout on a GPU; 0 until that is needed */
};

extern HIDDEN struct datatype *const datatype_byte;

/* For example datatype_named(HANDLE_INT64_T). */
static inline struct datatype *datatype_named(unsigned index) {
    return (struct datatype *)handle_first_page[index];
}

/* Returns `type` as one more handle of the program's, for it to free unless it is predefined. */
struct datatype *datatype_hand_out(struct datatype *type);

/* For messages: its name, or "a derived datatype". */
const char *datatype_describe(const struct datatype *type);

/* The data of `count` items lies in [*low, *high) from their address; both are 0 if there is none.
 * Returns false if that or the size does not fit 64 bits. */
bool datatype_span(const struct datatype *type, int64_t count, int64_t *low, int64_t *high);
/* The bytes to allocate for `count` items, with their padding. The allocation starts `*low` bytes
 * from the items' address, and that distance keeps malloc's alignment. */
int64_t datatype_footprint(const struct datatype *type, int64_t count, int64_t *low);

/* Makes the predefined types. */
int datatypes_init(void);
void datatypes_finalize(void);

struct buffer {
    void *raw_address; /* private to this folder */
    int64_t count;
    struct datatype *type;
    struct sluice_memory memory;
};

static inline struct buffer buffer_in_memory(const void *base, int64_t count, struct datatype *type,
                                             struct sluice_memory memory) {
    return (struct buffer){(void *)base, count, type, memory};
}

/* For memory that is known to be the host's. */
static inline struct buffer buffer_of(const void *base, int64_t count, struct datatype *type) {
    return buffer_in_memory(base, count, type, HOST_MEMORY);
}

struct sluice_memory buffer_locate_slowly(const void *base, int64_t count,
                                          const struct datatype *type);

/* For the program's memory, which may be on a GPU. Check the result with buffer_is_unusable(). */
static ALWAYS_INLINE struct buffer buffer_of_user(const void *base, int64_t count,
                                                  struct datatype *type) {
    return buffer_in_memory(base, count, type,
                            gpu_is_possible() ? buffer_locate_slowly(base, count, type)
                                              : HOST_MEMORY);
}

/* The same for a buffer that has been described already. */
static inline struct sluice_memory buffer_locate(const struct buffer *buffer) {
    return buffer_of_user(buffer->raw_address, buffer->count, buffer->type).memory;
}

/* If so, MPI_ERR_BUFFER has been explained. */
static inline bool buffer_is_unusable(const struct buffer *buffer) {
    return buffer->memory.kind == MEMORY_UNUSABLE;
}

static inline bool buffer_is_on_device(const struct buffer *buffer) {
    return unlikely(buffer->memory.kind != SLUICE_MEMORY_HOST);
}

static inline struct buffer buffer_of_bytes(const void *base, int64_t size) {
    return buffer_of(base, size, datatype_byte);
}

static inline int64_t buffer_size(const struct buffer *buffer) {
    return buffer->count * buffer->type->size;
}

/* Whether the data is one run of bytes. A single item may be, although its type is not dense. */
static inline bool buffer_is_contiguous(const struct buffer *buffer) {
    return buffer->type->dense || (buffer->count <= 1 && loop_is_run(&buffer->type->layout));
}

/* Private to this folder: where a contiguous buffer's data starts, and where one of its bytes is.
 * Addresses are added as integers in this file, because the base may be MPI_BOTTOM. */
static inline void *buffer_start(const struct buffer *buffer) {
    return (void *)((uintptr_t)buffer->raw_address + (uintptr_t)buffer->type->true_lb);
}

static inline char *buffer_byte(const struct buffer *contiguous, int64_t offset) {
    return (char *)((uintptr_t)buffer_start(contiguous) + (uintptr_t)offset);
}

/* Reaching the bytes. */

/* Gives the address of byte `offset`, from which the CPU may use all the rest of the data. If it
 * returns false, the caller must copy with the functions below. */
static ALWAYS_INLINE bool buffer_cpu_address(const struct buffer *buffer, int64_t offset,
                                             char **address) {
    *address = buffer_byte(buffer, offset);
    return buffer->type->dense && buffer->memory.kind == SLUICE_MEMORY_HOST;
}

/* The same for a transport, which moves host memory and the kinds whose bits are in `kinds`. */
static inline bool buffer_device_address(const struct buffer *buffer, uint32_t kinds,
                                         void **address, struct sluice_memory *memory) {
    *address = buffer_start(buffer);
    *memory = buffer->memory;
    return buffer->type->dense && (kinds | 1U << SLUICE_MEMORY_HOST) >> memory->kind & 1;
}

/* Copy `size` bytes between a buffer, from any byte `offset` on, and host memory. */
void buffer_pack(const struct buffer *from, int64_t offset, void *packed, int64_t size);
void buffer_unpack(const struct buffer *to, int64_t offset, const void *packed, int64_t size);
/* Copies the first `size` bytes from one buffer to another. */
void buffer_copy(const struct buffer *to, const struct buffer *from, int64_t size);

/* For code that needs the items as the datatype lays them out, gaps and all, such as a user's
 * function. The view is the buffer itself if the CPU can use that, and otherwise a copy of it. */
struct host_view {
    char *items;      /* in place of the buffer's address */
    void *allocation; /* NULL unless it is a copy */
};

COLD struct host_view host_view_copy_in(const struct buffer *buffer);
COLD void host_view_copy_out(struct host_view view, const struct buffer *written);

static ALWAYS_INLINE struct host_view host_view_open(const struct buffer *buffer) {
    if (buffer_is_on_device(buffer)) return host_view_copy_in(buffer);
    return (struct host_view){buffer->raw_address, NULL};
}

/* `written` is the buffer if the caller has changed the items, and otherwise NULL. */
static ALWAYS_INLINE void host_view_close(struct host_view view, const struct buffer *written) {
    if (unlikely(view.allocation)) host_view_copy_out(view, written);
}

/* Making one buffer from another. These touch no data, and keep the kind of memory. */

static inline struct buffer buffer_displaced(struct buffer buffer, int64_t bytes) {
    buffer.raw_address = (void *)((uintptr_t)buffer.raw_address + (uintptr_t)bytes);
    return buffer;
}

/* Items `first` to `first + count - 1`. */
static inline struct buffer buffer_slice(struct buffer whole, int64_t first, int64_t count) {
    whole.count = count;
    return buffer_displaced(whole, first * whole.type->extent);
}

/* Another count and datatype at the same address. */
static inline struct buffer buffer_retyped(struct buffer buffer, int64_t count,
                                           struct datatype *type) {
    buffer.count = count;
    buffer.type = type;
    return buffer;
}

/* Describes the same data as an array of bytes, which can be cut anywhere. Returns false if the
 * datatype has gaps. */
static inline bool buffer_as_bytes(const struct buffer *buffer, struct buffer *bytes) {
    *bytes =
        (struct buffer){buffer_start(buffer), buffer_size(buffer), datatype_byte, buffer->memory};
    return buffer->type->dense;
}

/* As an array of bytes if the data is one run, and otherwise unchanged. So the functions that give
 * an address accept a single contiguous item too, whatever its type's extent is. */
static inline struct buffer buffer_flattened(struct buffer buffer) {
    if (!buffer_is_contiguous(&buffer)) return buffer;
    return (struct buffer){buffer_start(&buffer), buffer_size(&buffer), datatype_byte,
                           buffer.memory};
}

/* Describes just `size` bytes from `offset`, at the same addresses: one item at MPI_BOTTOM, whose
 * type has a layout but no elements. Release that type with object_release(). Making a type needs
 * the whole process. */
int buffer_cut(const struct buffer *whole, int64_t offset, int64_t size, struct buffer *part);

/* Questions about the address, for checking a call's arguments. */

static inline bool buffer_is_in_place(const struct buffer *buffer) {
    return buffer->raw_address == MPI_IN_PLACE;
}

/* Whether the address is NULL, which is also the value of MPI_BOTTOM. */
static inline bool buffer_is_bottom(const struct buffer *buffer) {
    return !buffer->raw_address;
}

/* Whether the data itself would start at address zero, which no valid buffer's does. */
static inline bool buffer_starts_at_null(const struct buffer *buffer) {
    return !buffer_start(buffer);
}

static inline bool buffers_share_address(const struct buffer *a, const struct buffer *b) {
    return a->raw_address == b->raw_address;
}

/* Whether they are the same items, as far as the shorter one goes. */
static inline bool buffers_coincide(const struct buffer *a, const struct buffer *b) {
    return a->raw_address == b->raw_address && a->type == b->type;
}

/* Listing where the data lies. */

/* `address` is the buffer's address plus a displacement. Listing runs touches no data, so a buffer
 * at NULL, or at an offset cast to a pointer, can describe another process's memory or a file. */
struct run {
    int64_t address, size;
};

/* Lists the contiguous runs that hold `size` bytes from `offset`, in packed order, and returns how
 * many. It stops at `capacity`; to go on, add their sizes to the offset. */
int buffer_runs(const struct buffer *buffer, int64_t offset, int64_t size, struct run *runs,
                int capacity);
