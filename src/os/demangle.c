#include "os/demangle.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The arguments of templates would fill several lines, and the source line tells as much. */
static void drop_template_arguments(char *name) {
    char *kept = name;
    for (int depth = 0; *name; name++) {
        if (depth == 0 && strncmp(name, "operator", strlen("operator")) == 0) {
            size_t length = strlen("operator") + strspn(name + strlen("operator"), "<>=-");
            kept = (char *)memmove(kept, name, length) + length;
            name += length - 1;
            continue;
        }
        depth -= *name == '>' && depth > 0;
        if (depth == 0) *kept++ = *name;
        depth += *name == '<';
    }
    *kept = '\0';
}

static bool demangle_cxx(const char *symbol, char *name, size_t size) {
    void *runtime = strncmp(symbol, "_Z", 2) == 0 ? dlopen("libstdc++.so.6", RTLD_LAZY) : NULL;
    if (!runtime) return false;
    char *(*convert)(const char *, char *, size_t *, int *) =
        (__typeof__(convert))dlsym(runtime, "__cxa_demangle");
    char *plain = convert ? convert(symbol, NULL, NULL, NULL) : NULL;
    bool is_done = plain != NULL;
    if (plain) drop_template_arguments(plain);
    if (plain) snprintf(name, size, "%s", plain);
    free(plain);
    dlclose(runtime);
    return is_done;
}

/* For a symbol of the form `start` MODULE `middle` PROCEDURE `end`. */
static bool split_module(const char *symbol, const char *start, const char *middle, const char *end,
                         char *name, size_t size) {
    if (strncmp(symbol, start, strlen(start)) != 0) return false;
    const char *module = symbol + strlen(start), *joint = strstr(module, middle);
    if (!joint) return false;
    const char *procedure = joint + strlen(middle);
    int length = (int)strlen(procedure) - (int)strlen(end);
    if (length <= 0 || strcmp(procedure + length, end) != 0) return false;
    snprintf(name, size, "%.*s%s%.*s", (int)(joint - module), module, joint > module ? "::" : "",
             length, procedure);
    return true;
}

static bool demangle_fortran(const char *symbol, char *name, size_t size) {
    if (strcmp(symbol, "MAIN__") == 0 || strcmp(symbol, "_QQmain") == 0)
        return snprintf(name, size, "the main program") > 0;
    return split_module(symbol, "__", "_MOD_", "", name, size) ||
           split_module(symbol, "_QM", "P", "", name, size) ||
           split_module(symbol, "", "_mp_", "_", name, size);
}

void demangle(const char *symbol, bool is_fortran, char *name, size_t size) {
    char bare[4096];
    size_t length = strcspn(symbol, ".@");
    snprintf(bare, sizeof bare, "%.*s", (int)(length ? length : strlen(symbol)), symbol);
    if (demangle_cxx(bare, name, size) || demangle_fortran(bare, name, size)) return;
    length = strlen(bare);
    if (is_fortran && length > 1 && bare[length - 1] == '_') length--;
    snprintf(name, size, "%.*s", (int)length, bare);
}
