/* What lies at each address of a process or a file: object, function and source line. elfutils'
 * libdw reads the symbols and the debug information. It is loaded only while a map is open. */
#pragma once

#include "base/compiler.h"

#include <sys/types.h>

struct code_map;

/* Both give NULL without libdw, or if they cannot read what they are given. The addresses of a file
 * are those that it was linked for. */
struct code_map *code_map_of_process(pid_t pid);
struct code_map *code_map_of_file(const char *path);
void code_map_close(struct code_map *map);

/* The path of the program or library at an address, and the offset in it; or NULL. */
const char *code_map_object(struct code_map *map, uint64_t address, uint64_t *offset);

struct code_place {
    char function[256]; /* demangled; empty without symbols */
    char line[128];     /* "file.c:42"; empty without debug information */
};

/* Fills in the functions that are inlined at the address, innermost first, and last the function
 * that holds them. Returns how many places that makes, which is at least one. */
int code_map_places(struct code_map *map, uint64_t address, struct code_place *places, int room);
/* Writes "file.c:42", or else "function+0x1f". If it knows neither, `text` stays as it is. */
void code_map_site(struct code_map *map, uint64_t address, char *text, size_t size);

/* The stack of a process's main thread, which the caller has stopped with ptrace: the current
 * instruction, and then an address inside each call that led there. Returns their number. */
int code_map_unwind(struct code_map *map, pid_t pid, uint64_t *addresses, int room);
