/* One member's access by itself. A read of many small runs also reads the gaps between them, which
 * is called data sieving. A write never does: with no locks, putting a gap's old bytes back could
 * undo another's write. */
#include "io/access.h"
#include "io/shared.h"
#include "io/storage.h"

enum {
    RUN_BATCH = 64,
    STAGE_BYTES = 512 << 10, /* stays in the second-level cache */
    SIEVE_PITCH = 8 << 10,   /* copying this much costs about as much as one more system call */
};

/* Moves up to `size` bytes between the access's next position and contiguous memory. */
typedef int mover(const struct io_access *access, char *bytes, int64_t size, int64_t *moved);

static int move_runs(const struct io_access *access, char *bytes, int64_t size, int64_t *moved) {
    int64_t position = access->range.begin + access->moved;
    struct run runs[RUN_BATCH];
    for (*moved = 0; *moved < size;) {
        int count =
            buffer_runs(&access->range.tiles, position + *moved, size - *moved, runs, RUN_BATCH);
        for (int i = 0; i < count; i++) {
            int64_t part;
            int error = storage_move(access->file, access->writing, runs[i].address, bytes + *moved,
                                     runs[i].size, &part);
            *moved += part;
            if (error || part < runs[i].size) return error;
        }
    }
    return MPI_SUCCESS;
}

/* Reads a span of the file, and picks out the next `size` bytes of the view, which it holds. */
static int sieve(const struct io_access *access, char *bytes, int64_t size, int64_t *moved) {
    struct view_range part = access->range;
    part.begin += access->moved;
    part.end = part.begin + size;
    int64_t first = view_range_address(&part, part.begin), got;
    int64_t span = view_range_address(&part, part.end - 1) + 1 - first;
    struct workspace space = {0};
    *moved = 0;
    TRY(workspace_take(&space, span));
    int error = storage_move(access->file, false, first, space.bytes, span, &got);
    *moved = view_range_find(&part, first + got) - part.begin;
    part.tiles = buffer_displaced(part.tiles, (int64_t)(uintptr_t)space.bytes - first);
    buffer_pack(&part.tiles, part.begin, bytes, *moved);
    workspace_return(&space);
    return error;
}

/* How many of the next `size` bytes to sieve; 0 if their runs are too far apart to gain by it. */
static int64_t worth_sieving(const struct io_access *access, int64_t size) {
    struct view_range rest = access->range;
    struct run runs[RUN_BATCH];
    rest.begin += access->moved;
    rest.end = rest.begin + size;
    int count = buffer_runs(&rest.tiles, rest.begin, size, runs, RUN_BATCH);
    if (count < 2 || (runs[count - 1].address - runs[0].address) / (count - 1) > SIEVE_PITCH)
        return 0;
    int64_t limit = runs[0].address + min64(STAGE_BYTES, INT64_MAX - runs[0].address);
    return view_range_find(&rest, limit) - rest.begin;
}

/* Moves the next piece, through `stage` unless that is NULL; then the system call can use the
 * memory itself, at `direct`. */
static int move_piece(struct io_access *access, char *direct, char *stage, bool *more) {
    const struct view_range *range = &access->range;
    int64_t size = range->end - range->begin - access->moved, moved;
    if (stage) size = min64(size, STAGE_BYTES);
    mover *move = move_runs;
    if (!access->writing && range->ascending && access->file->hints.sieve_reads != CHOICE_DISABLE) {
        int64_t sieved = worth_sieving(access, size);
        if (sieved) {
            move = sieve;
            size = sieved;
        }
    }
    char *bytes = stage ? stage : direct + access->moved;
    if (stage && access->writing) buffer_pack(&access->memory, access->moved, stage, size);
    int error = move(access, bytes, size, &moved);
    if (stage && !access->writing) buffer_unpack(&access->memory, access->moved, stage, moved);
    access->moved += moved;
    *more = moved == size && range->begin + access->moved < range->end;
    return error;
}

static int move_pieces(struct io_access *access) {
    struct workspace stage = {0};
    TRY(storage_revalidate(access->file));
    struct buffer memory = buffer_flattened(access->memory);
    char *direct;
    if (!buffer_cpu_address(&memory, 0, &direct)) TRY(workspace_take(&stage, STAGE_BYTES));
    int error = MPI_SUCCESS;
    for (bool more = true; more && !error;) error = move_piece(access, direct, stage.bytes, &more);
    workspace_return(&stage);
    return error;
}

/* Packing and the system calls need no lock, so other threads keep their speed meanwhile. */
static int move_all(struct io_access *access) {
    struct call suspended = call_suspend();
    int error = move_pieces(access);
    call_resume(suspended);
    return error;
}

int access_move_alone(struct io_access *access) {
    if (access->range.begin == access->range.end) return MPI_SUCCESS;
    if (!access->file->atomic) return move_all(access);
    TRY(atomic_mode_lock(access->file));
    int error = move_all(access), unlock_error = atomic_mode_unlock(access->file);
    return error ? error : unlock_error;
}
