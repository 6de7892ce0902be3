#include "os/code_map.h"

#include "os/demangle.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct code_map {
    void *libdw;
    Dwfl_Callbacks callbacks;
    Dwfl *session;
};

#define DW(function) ((__typeof__(function) *)dlsym(map->libdw, #function))

/* The usual search for separate debug files may ask a server over the network. */
static int find_no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                              const char *file, const char *link, GElf_Word crc, char **found) {
    (void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)crc,
        (void)found;
    return -1;
}

void code_map_close(struct code_map *map) {
    if (!map) return;
    if (map->session) DW(dwfl_end)(map->session);
    if (map->libdw) dlclose(map->libdw);
    free(map);
}

static struct code_map *open_map(pid_t pid, const char *path) {
    struct code_map *map = calloc(1, sizeof *map);
    if (map && (map->libdw = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL))) {
        map->callbacks = (Dwfl_Callbacks){.find_elf = DW(dwfl_linux_proc_find_elf),
                                          .find_debuginfo = find_no_debug_file};
        map->session = DW(dwfl_begin)(&map->callbacks);
        if (map->session &&
            (path ? DW(dwfl_report_elf)(map->session, path, path, -1, 0, true) != NULL
                  : DW(dwfl_linux_proc_report)(map->session, pid) == 0) &&
            DW(dwfl_report_end)(map->session, NULL, NULL) == 0)
            return map;
    }
    code_map_close(map);
    return NULL;
}

struct code_map *code_map_of_process(pid_t pid) {
    return open_map(pid, NULL);
}

struct code_map *code_map_of_file(const char *path) {
    return open_map(0, path);
}

const char *code_map_object(struct code_map *map, uint64_t address, uint64_t *offset) {
    Dwfl_Module *module = DW(dwfl_addrmodule)(map->session, address);
    Dwarf_Addr start = 0, end = 0;
    const char *path =
        module ? DW(dwfl_module_info)(module, NULL, &start, &end, NULL, NULL, NULL, NULL) : NULL;
    *offset = address - start;
    return address < end ? path : NULL;
}

/* What the symbols and the debug information have for one address. */
struct code_facts {
    const char *symbol; /* or NULL */
    GElf_Off offset;    /* from the symbol */
    Dwarf_Die *unit;    /* or NULL */
    Dwarf_Addr address; /* as the unit counts */
};

/* Goes through the units, because clang leaves out the table of their addresses. */
static struct code_facts look_up(struct code_map *map, uint64_t address) {
    struct code_facts facts = {0};
    Dwfl_Module *module = DW(dwfl_addrmodule)(map->session, address);
    if (!module) return facts;
    GElf_Sym symbol;
    facts.symbol =
        DW(dwfl_module_addrinfo)(module, address, &facts.offset, &symbol, NULL, NULL, NULL);
    for (Dwarf_Addr bias; (facts.unit = DW(dwfl_module_nextcu)(module, facts.unit, &bias));) {
        facts.address = address - bias;
        if (DW(dwarf_haspc)(facts.unit, facts.address) == 1) break;
    }
    return facts;
}

static void name_line(const char *file, int number, struct code_place *place) {
    *place->line = '\0';
    if (file) snprintf(place->line, sizeof place->line, "%.100s:%d", basename(file), number);
}

static void name_own_line(struct code_map *map, const struct code_facts *facts,
                          struct code_place *place) {
    Dwarf_Line *line = facts->unit ? DW(dwarf_getsrc_die)(facts->unit, facts->address) : NULL;
    int number = 0;
    bool is_known = line && DW(dwarf_lineno)(line, &number) == 0;
    name_line(is_known ? DW(dwarf_linesrc)(line, NULL, NULL) : NULL, number, place);
}

static void name_calling_line(struct code_map *map, Dwarf_Die *unit, Dwarf_Die *inlined,
                              struct code_place *place) {
    Dwarf_Attribute attribute;
    Dwarf_Files *files;
    Dwarf_Word file = 0, number = 0;
    bool is_known =
        DW(dwarf_formudata)(DW(dwarf_attr)(inlined, DW_AT_call_file, &attribute), &file) == 0 &&
        DW(dwarf_formudata)(DW(dwarf_attr)(inlined, DW_AT_call_line, &attribute), &number) == 0 &&
        DW(dwarf_getsrcfiles)(unit, &files, NULL) == 0;
    name_line(is_known ? DW(dwarf_filesrc)(files, file, NULL, NULL) : NULL, (int)number, place);
}

static void name_function(const char *symbol, struct code_place *place) {
    const char *extension = strrchr(place->line, '.');
    bool is_fortran = extension && (extension[1] == 'f' || extension[1] == 'F');
    demangle(symbol ? symbol : "", is_fortran, place->function, sizeof place->function);
}

static const char *symbol_of_inlined(struct code_map *map, Dwarf_Die *inlined) {
    Dwarf_Attribute attribute;
    const char *symbol =
        DW(dwarf_formstring)(DW(dwarf_attr_integrate)(inlined, DW_AT_linkage_name, &attribute));
    return symbol ? symbol : DW(dwarf_diename)(inlined);
}

/* The scopes around the code as it was compiled, innermost first. dwarf_getscopes() alone follows
 * an inlined function back to where it was written. */
static int find_scopes(struct code_map *map, const struct code_facts *facts, Dwarf_Die **scopes) {
    Dwarf_Die *written = NULL;
    int count = facts->unit ? DW(dwarf_getscopes)(facts->unit, facts->address, &written) : 0;
    if (count <= 0) return 0;
    count = DW(dwarf_getscopes_die)(written, scopes);
    free(written);
    return count;
}

int code_map_places(struct code_map *map, uint64_t address, struct code_place *places, int room) {
    struct code_facts facts = look_up(map, address);
    Dwarf_Die *scopes = NULL;
    int scope_count = find_scopes(map, &facts, &scopes), last = 0;
    name_own_line(map, &facts, places);
    for (int i = 0; i < scope_count; i++) {
        if (DW(dwarf_tag)(&scopes[i]) != DW_TAG_inlined_subroutine) continue;
        name_function(symbol_of_inlined(map, &scopes[i]), &places[last]);
        last += last + 1 < room;
        name_calling_line(map, facts.unit, &scopes[i], &places[last]);
    }
    free(scopes);
    name_function(facts.symbol, &places[last]);
    return last + 1;
}

void code_map_site(struct code_map *map, uint64_t address, char *text, size_t size) {
    struct code_facts facts = look_up(map, address);
    struct code_place place;
    name_own_line(map, &facts, &place);
    if (*place.line) {
        snprintf(text, size, "%s", place.line);
    } else if (facts.symbol) {
        name_function(facts.symbol, &place);
        snprintf(text, size, "%s+0x%llx", place.function, (unsigned long long)facts.offset);
    }
}

struct unwinding {
    struct code_map *map;
    uint64_t *addresses;
    int count, room;
};

static int take_frame(Dwfl_Frame *frame, void *context) {
    struct unwinding *stack = context;
    struct code_map *map = stack->map;
    Dwarf_Addr address;
    bool is_current;
    if (!DW(dwfl_frame_pc)(frame, &address, &is_current)) return DWARF_CB_ABORT;
    stack->addresses[stack->count++] = address - !is_current;
    return stack->count < stack->room ? DWARF_CB_OK : DWARF_CB_ABORT;
}

int code_map_unwind(struct code_map *map, pid_t pid, uint64_t *addresses, int room) {
    struct unwinding stack = {map, addresses, 0, room};
    if (DW(dwfl_linux_proc_attach)(map->session, pid, true) == 0)
        DW(dwfl_getthread_frames)(map->session, pid, take_frame, &stack);
    return stack.count;
}
