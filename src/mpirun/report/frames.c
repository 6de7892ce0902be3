#include "mpirun/report/frames.h"

#include "base/map.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_INLINED = 16 };

/* One address. */
struct stack_frame {
    char *object;          /* the file's name; it may be empty */
    char *function;        /* the one that was not inlined; it may be empty */
    struct strings places; /* a line for it, and one for each function inlined there */
};

static struct map known_frames; /* by a hash of the object's path and the offset in it */

/* A control character in a user's name would be an order to the terminal. */
static char *make_printable(char *text) {
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0) at[0] = at[1] = '?';
        if (*at < ' ' || *at == 0x7f) *at = '?';
    }
    return text;
}

static char *describe_place(const struct code_place *place, const char *object, uint64_t offset) {
    if (!*object) return text_format("0x%" PRIx64, offset);
    if (!*place->function) return text_format("%s+0x%" PRIx64, object, offset);
    if (!*place->line) return text_format("%s in %s", place->function, object);
    return text_format("%s at %s", place->function, place->line);
}

static const struct stack_frame *frame_at(struct code_map *map, uint64_t address) {
    uint64_t offset;
    const char *path = code_map_object(map, address, &offset);
    uint64_t key = path ? hash_bytes(0, path, strlen(path)) + offset : address;
    struct stack_frame *frame = map_get(&known_frames, key);
    if (frame) return frame;

    struct code_place places[MOST_INLINED];
    int count = code_map_places(map, address, places, MOST_INLINED);
    frame = allocate(1, sizeof *frame);
    frame->object = make_printable(text_copy(path ? basename(path) : ""));
    frame->function = make_printable(text_copy(places[count - 1].function));
    while (count-- > 0) {
        char *line = describe_place(&places[count], frame->object, path ? offset : address);
        strings_adopt(&frame->places, make_printable(line));
    }
    if (!map_put(&known_frames, key, frame)) die("out of memory for a stack");
    return frame;
}

void frames_forget(void) {
    map_for_each (struct stack_frame, frame, &known_frames) {
        free(frame->object);
        free(frame->function);
        strings_free(&frame->places);
        free(frame);
    }
    map_clear(&known_frames);
}

static bool is_of_mpi(const struct stack_frame *frame) {
    return text_starts_with(frame->object, "libmpi") ||
           text_starts_with(frame->object, "libsluice");
}

/* Leaves out the frames inside the MPI call at `*at`, and names the call. A Fortran call passes
 * through the C function, which has two names; the user knows the one without the P. */
static const char *skip_mpi_call(const struct stack_frame **frames, int *at, const char *caller) {
    const char *name = frames[*at]->object;
    /* Code of the object that made the call is a callback, such as a user's reduction. */
    for (; *at >= 0 && strcmp(frames[*at]->object, caller) != 0; --*at) {
        const char *function = frames[*at]->function + (*frames[*at]->function == 'P');
        if (text_starts_with(function, "MPI_") && !text_starts_with(name, "MPI_")) name = function;
    }
    return name;
}

/* The number of frames inside the C library's start-up. A stripped program has no main(). */
static int count_own_frames(const struct stack_frame **frames, int count) {
    for (int i = 0; i < count; i++) {
        if (strcmp(frames[i]->function, "main") == 0) return i + 1;
        if (i > 1 && strcmp(frames[i]->function, "__libc_start_main") == 0)
            return i - (strcmp(frames[i - 1]->object, frames[i]->object) == 0);
    }
    return count;
}

void frames_describe(struct code_map *map, const uint64_t *addresses, int count, bool hides_mpi,
                     struct strings *lines) {
    const struct stack_frame **frames = allocate(count, sizeof *frames);
    for (int i = 0; i < count; i++) frames[i] = frame_at(map, addresses[i]);
    const char *caller = NULL;
    for (int at = count_own_frames(frames, count) - 1; at >= 0;) {
        if (hides_mpi && caller && is_of_mpi(frames[at]) &&
            strcmp(frames[at]->object, caller) != 0) {
            strings_add(lines, skip_mpi_call(frames, &at, caller));
        } else {
            strings_add_all(lines, &frames[at]->places);
            caller = frames[at--]->object;
        }
    }
    free(frames);
}

/* One write, so that the stacks of several ranks do not mix. */
static void write_innermost_first(const char *heading, const struct strings *lines) {
    struct bytes text = {0};
    buffer_print(&text, "%s", heading);
    for (int at = lines->count - 1, repeats; at >= 0; at -= repeats) {
        const char *line = lines->items[at];
        for (repeats = 1; repeats <= at && strcmp(lines->items[at - repeats], line) == 0;)
            repeats++;
        buffer_print(&text, "  %s", line);
        if (repeats > 1) buffer_print(&text, " (%d times)", repeats);
        buffer_print(&text, "\n");
    }
    fwrite(text.data, 1, text.size, stderr);
    buffer_free(&text);
}

int frames_write_crash(char **words, int count) {
    int pid;
    struct code_map *map =
        text_to_number(words[0], 1, INT32_MAX, &pid) ? code_map_of_process(pid) : NULL;
    if (!map) return 1; /* the rank then prints what it can by itself */
    uint64_t *addresses = allocate(count, sizeof *addresses);
    for (int i = 2; i < count; i++) addresses[i - 2] = strtoull(words[i], NULL, 16);
    struct strings lines = {0};
    frames_describe(map, addresses, count - 2, false, &lines);
    write_innermost_first(words[1], &lines);
    strings_free(&lines);
    free(addresses);
    code_map_close(map);
    return 0;
}
