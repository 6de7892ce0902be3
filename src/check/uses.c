/* The buffers of pending operations. Any number of operations may read a byte, but one that writes
 * it must be alone, and the program may not change a byte that an operation has yet to read. */
#include "check/checker.h"
#include "check/intervals.h"

#include <inttypes.h>
#include <string.h>

enum { RUN_BATCH = 64, CHUNK = 16 << 10 };

struct tracked_buffer {
    struct interval span; /* from its lowest byte to its highest, gaps included */
    struct tracked_buffer *next;
    struct buffer buffer; /* whose type it retains */
    const struct call_site *caller;
    uint64_t checksum;
    bool is_written, is_pending, has_checksum;
};

static struct interval *pending[2]; /* those that are read, and those that are written */

void uses_add(struct tracked_buffer **uses, struct buffer buffer, bool is_written) {
    int64_t low, high;
    if (buffer_size(&buffer) <= 0 || buffer_is_unusable(&buffer) ||
        !datatype_span(buffer.type, buffer.count, &low, &high))
        return;
    struct tracked_buffer *use = tracking_allocate(sizeof *use);
    if (!use) return;
    struct buffer origin = buffer_retyped(buffer, 1, datatype_byte);
    struct run first;
    buffer_runs(&origin, 0, 1, &first, 1);
    *use = (struct tracked_buffer){.span = interval_of(0, first.address + low, high - low),
                                   .next = *uses,
                                   .buffer = buffer,
                                   .is_written = is_written};
    object_retain(&buffer.type->object);
    *uses = use;
}

struct run_cursor {
    const struct buffer *buffer;
    int64_t offset; /* of what follows `runs` */
    int next, count;
    struct run runs[RUN_BATCH];
};

static const struct run *next_run(struct run_cursor *cursor) {
    if (cursor->next == cursor->count) {
        int64_t left = buffer_size(cursor->buffer) - cursor->offset;
        if (left == 0) return NULL;
        cursor->count = buffer_runs(cursor->buffer, cursor->offset, left, cursor->runs, RUN_BATCH);
        cursor->next = 0;
        for (int i = 0; i < cursor->count; i++) cursor->offset += cursor->runs[i].size;
    }
    return &cursor->runs[cursor->next++];
}

/* Merges the two lists of runs. Where a datatype's runs do not ascend, it may miss an overlap. */
static bool share_a_byte(const struct interval *one, const struct interval *other) {
    struct run_cursor left = {.buffer = &container_of(one, struct tracked_buffer, span)->buffer};
    struct run_cursor right = {.buffer = &container_of(other, struct tracked_buffer, span)->buffer};
    for (const struct run *a = next_run(&left), *b = next_run(&right); a && b;) {
        if (a->address + a->size <= b->address)
            a = next_run(&left);
        else if (b->address + b->size <= a->address)
            b = next_run(&right);
        else
            return true;
    }
    return false;
}

static struct finding_side describe(const struct tracked_buffer *use) {
    return side_of(use->caller, "%s %" PRId64 " of %s at 0x%" PRIx64,
                   use->is_written ? "writes" : "reads", use->buffer.count,
                   datatype_describe(use->buffer.type), (uint64_t)use->span.low);
}

static void enter(struct tracked_buffer *use, const struct call_site *caller) {
    use->caller = caller;
    struct interval *other = intervals_find(pending[true], &use->span, share_a_byte);
    if (!other && use->is_written) other = intervals_find(pending[false], &use->span, share_a_byte);
    if (other)
        finding_report(MISTAKE_OVERLAP, "two buffers that are in use overlap",
                       describe(container_of(other, struct tracked_buffer, span)), describe(use),
                       "Give each its own memory, or complete the first operation before the "
                       "second starts.");
    intervals_add(&pending[use->is_written], &use->span);
    use->is_pending = true;
}

/* Each step is a bijection of its lane, so a change to one word always changes the result. */
static uint64_t checksum_of(const struct buffer *buffer) {
    enum { LANES = 4, ROW = LANES * sizeof(uint64_t) };
    static uint64_t chunk[CHUNK / sizeof(uint64_t)]; /* too large for a small thread's stack */
    uint64_t lanes[LANES] = {0};
    for (int64_t done = 0, size; (size = min64(buffer_size(buffer) - done, CHUNK)); done += size) {
        int64_t rows = (size + ROW - 1) / ROW;
        memset(&chunk[(rows - 1) * LANES], 0, ROW);
        buffer_pack(buffer, done, chunk, size);
        for (int64_t row = 0; row < rows; row++)
            for (int i = 0; i < LANES; i++)
                lanes[i] = ((lanes[i] << 29 | lanes[i] >> 35) ^ chunk[row * LANES + i]) *
                           0x9e3779b97f4a7c15;
    }
    return hash_bytes(0, lanes, sizeof lanes);
}

void uses_begin(struct tracked_buffer *uses, const struct call_site *caller) {
    for (struct tracked_buffer *use = uses; use; use = use->next) {
        if (use->is_pending) continue;
        enter(use, caller);
        use->has_checksum = !use->is_written;
        if (use->has_checksum) use->checksum = checksum_of(&use->buffer);
    }
}

void uses_seal(struct tracked_buffer *uses) {
    for (struct tracked_buffer *use = uses; use; use = use->next) {
        if (!use->has_checksum) use->checksum = checksum_of(&use->buffer);
        use->has_checksum = true;
    }
}

void uses_end(struct tracked_buffer *uses, bool verify) {
    for (struct tracked_buffer *use = uses; use; use = use->next) {
        if (!use->is_pending) continue;
        intervals_remove(&pending[use->is_written], &use->span);
        use->is_pending = false;
        if (verify && use->has_checksum && checksum_of(&use->buffer) != use->checksum)
            finding_report(
                MISTAKE_MODIFIED, "a buffer changed while its operation was pending", describe(use),
                side_of(caller_current(), "completes the operation"),
                "Leave the buffer as it is between these two calls, or give the operation a copy.");
    }
}

void uses_free(struct tracked_buffer **uses) {
    uses_end(*uses, false);
    for (struct tracked_buffer *use; (use = *uses);) {
        *uses = use->next;
        object_release(&use->buffer.type->object);
        tracking_free(use, sizeof *use);
    }
}

void uses_pass(struct tracked_buffer **uses) {
    for (struct tracked_buffer *use = *uses; use; use = use->next) enter(use, caller_current());
    uses_free(uses);
}

static bool repeats(const struct tracked_buffer *use, const struct tracked_buffer *earlier) {
    return earlier && !use->is_written && !earlier->is_written &&
           buffers_coincide(&use->buffer, &earlier->buffer) &&
           use->buffer.count == earlier->buffer.count && use->checksum == earlier->checksum;
}

/* A loop that sends one buffer again and again takes no memory. */
void uses_join(struct tracked_buffer **uses, struct tracked_buffer *more) {
    for (struct tracked_buffer *use; (use = more);) {
        more = use->next;
        use->next = NULL;
        if (repeats(use, *uses)) {
            uses_free(&use);
        } else {
            use->next = *uses;
            *uses = use;
        }
    }
}
