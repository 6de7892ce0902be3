#include "os/source_line.h"

#include "os/code_map.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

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
