/* Where in the program a call was made. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The path of the program or library that holds an address, which is "" for the program itself; or
 * NULL. `*linked` becomes the address as that file was linked. */
const char *source_object_at(uintptr_t address, uint64_t *linked);

/* Writes "file.c:42"; without debug information, "function+0x1f"; failing that, "program+0x1a2b".
 */
void source_line_describe(const void *return_address, char *text, size_t size);
