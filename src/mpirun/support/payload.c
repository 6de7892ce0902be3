#include "mpirun/support/payload.h"

#include "mpirun/support/diagnostics.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

void die_garbled(void) {
    die("a message between the job's processes is garbled; install the same Sluice on every host");
}

void put_text(struct bytes *payload, const char *text) {
    if (!text) text = "";
    buffer_add(payload, text, strlen(text) + 1);
}

void put_number(struct bytes *payload, int number) {
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    put_text(payload, text);
}

void put_strings(struct bytes *payload, const struct strings *strings) {
    put_number(payload, strings->count);
    for (int i = 0; i < strings->count; i++) put_text(payload, strings->items[i]);
}

const void *take_bytes(struct reader *reader, size_t size) {
    if (size > reader->size) die_garbled();
    reader->data += size;
    reader->size -= size;
    return reader->data - size;
}

const char *take_text(struct reader *reader) {
    return take_bytes(reader, strnlen(reader->data, reader->size) + 1);
}

int take_number(struct reader *reader, int minimum, int maximum) {
    int number;
    if (!text_to_number(take_text(reader), minimum, maximum, &number)) die_garbled();
    return number;
}

void take_strings(struct reader *reader, struct strings *strings) {
    for (int count = take_number(reader, 0, INT_MAX); count > 0; count--)
        strings_add(strings, take_text(reader));
}
