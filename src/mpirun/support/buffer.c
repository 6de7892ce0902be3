#include "mpirun/support/buffer.h"

#include "mpirun/support/text.h"

#include <stdlib.h>
#include <string.h>

char *buffer_room(struct bytes *buffer, size_t size) {
    size_t needed = buffer->size + size;
    if (!buffer->storage || buffer->data - buffer->storage + needed > buffer->capacity) {
        /* Twice what is needed, so that each byte is moved a bounded number of times. */
        char *storage = resize(NULL, needed, 2);
        if (buffer->storage) memcpy(storage, buffer->data, buffer->size);
        free(buffer->storage);
        buffer->data = buffer->storage = storage;
        buffer->capacity = 2 * needed;
    }
    return buffer->data + buffer->size;
}

void buffer_add(struct bytes *buffer, const void *data, size_t size) {
    if (size == 0) return;
    memcpy(buffer_room(buffer, size), data, size);
    buffer->size += size;
}

void buffer_print(struct bytes *buffer, const char *format, ...) {
    char *text = text_of_arguments(format);
    buffer_add(buffer, text, strlen(text) + 1);
    buffer->size--;
    free(text);
}

void buffer_drop(struct bytes *buffer, size_t size) {
    buffer->size -= size;
    buffer->data = buffer->size ? buffer->data + size : buffer->storage;
}

void buffer_free(struct bytes *buffer) {
    free(buffer->storage);
    *buffer = (struct bytes){0};
}
