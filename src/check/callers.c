/* Where calls were made. Ranks load their libraries at different addresses, so a call site travels
 * as a module's name and an offset. Its source line is slow to find, and is looked up only for a
 * finding, by the rank that reports it. */
#include "base/report.h"
#include "boot/boot.h"
#include "check/checker.h"
#include "check/suppressions.h"
#include "config/parameters.h"
#include "os/source_line.h"

#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

struct known_caller {
    struct call_site caller;
    enum { BUFFERING_UNKNOWN, BUFFERING_ALLOWED, BUFFERING_DENIED } buffering;
};

static struct map known; /* by site and name */

struct module_search {
    const struct call_site *caller;
    uintptr_t address;
};

static const char *module_name(const char *path) {
    return *path ? basename(path) : program_invocation_short_name;
}

static int find_by_name(struct dl_phdr_info *module, size_t size, void *context) {
    (void)size;
    struct module_search *search = context;
    const struct call_site *caller = search->caller;
    if (strncmp(module_name(module->dlpi_name), caller->module, sizeof caller->module - 1) != 0)
        return 0;
    search->address = module->dlpi_addr + caller->offset;
    return source_object_at(search->address, &(uint64_t){0}) == module->dlpi_name;
}

static struct known_caller *find_current(void) {
    uintptr_t origin = (uintptr_t)call_origin(&current_call);
    uint64_t key = hash_mix(origin) + (uintptr_t)current_call.name;
    struct known_caller *found = map_get(&known, key);
    if (found) return found;
    found = allocate_or_abort(sizeof *found, "the checker");
    if (!map_put(&known, key, found)) report_no_memory("the checker");
    found->caller = (struct call_site){.rank = boot.rank, .module = "unknown"};
    snprintf(found->caller.name, sizeof found->caller.name, "%s", current_call.name);
    const char *path = source_object_at(origin, &found->caller.offset);
    if (path) snprintf(found->caller.module, sizeof found->caller.module, "%s", module_name(path));
    return found;
}

const struct call_site *caller_current(void) {
    return &find_current()->caller;
}

static bool is_buffering_suppressed(const struct call_site *caller) {
    if (!suppressions_mention(MISTAKE_BUFFERING)) return false;
    char place[PLACE_LIMIT];
    caller_describe(caller, place);
    return suppressions_cover(MISTAKE_BUFFERING, place, caller->module);
}

bool caller_may_not_buffer(void) {
    if (!parameters.check_buffering) return false;
    struct known_caller *current = find_current();
    if (current->buffering == BUFFERING_UNKNOWN)
        current->buffering =
            is_buffering_suppressed(&current->caller) ? BUFFERING_ALLOWED : BUFFERING_DENIED;
    return current->buffering == BUFFERING_DENIED;
}

void caller_describe(const struct call_site *caller, char place[PLACE_LIMIT]) {
    struct module_search search = {caller, 0};
    if (dl_iterate_phdr(find_by_name, &search))
        source_line_describe((const void *)search.address, place, PLACE_LIMIT);
    else
        snprintf(place, PLACE_LIMIT, "%s+0x%llx", caller->module,
                 (unsigned long long)caller->offset - (caller->offset > 0));
}

void callers_finalize(void) {
    map_free_values(&known);
}
