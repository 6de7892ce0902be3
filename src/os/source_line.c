#include "os/source_line.h"

#include "os/code_map.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct object_search {
    uint64_t address; /* in memory, and once it is found, in its object */
    const char *path;
};

static int search_object(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    struct object_search *search = context;
    uint64_t linked = search->address - object->dlpi_addr;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && linked - segment->p_vaddr < segment->p_memsz)
            *search = (struct object_search){linked, object->dlpi_name};
    }
    return search->path != NULL;
}

/* dladdr() would also search for a symbol, which takes milliseconds in a large library. */
const char *source_object_at(uintptr_t address, uint64_t *linked) {
    struct object_search search = {address, NULL};
    dl_iterate_phdr(search_object, &search);
    *linked = search.path ? search.address : 0;
    return search.path;
}

void source_line_describe(const void *return_address, char *text, size_t size) {
    const char *call = (const char *)return_address - 1;
    Dl_info object;
    if (dladdr(call, &object))
        snprintf(text, size, "%s+0x%tx", basename(object.dli_fname),
                 call - (char *)object.dli_fbase);
    else
        snprintf(text, size, "%p", (const void *)call);

    struct code_map *map = code_map_of_process(getpid());
    if (map) code_map_site(map, (uintptr_t)call, text, size);
    code_map_close(map);
}
