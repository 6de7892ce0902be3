/* The payload of a message between mpirun, its agents and ranks. It is a series of strings, each
 * with its final zero. Numbers travel as decimal strings. */
#pragma once

#include "mpirun/support/buffer.h"
#include "mpirun/support/text.h"

void put_text(struct bytes *payload, const char *text); /* NULL travels as "" */
void put_number(struct bytes *payload, int number);
void put_strings(struct bytes *payload, const struct strings *strings);

/* What is left of a payload. Taking what is not there ends the process. */
struct reader {
    const char *data;
    size_t size;
};

const void *take_bytes(struct reader *reader, size_t size);
const char *take_text(struct reader *reader);
int take_number(struct reader *reader, int minimum, int maximum);
void take_strings(struct reader *reader, struct strings *strings);
_Noreturn void die_garbled(void);
