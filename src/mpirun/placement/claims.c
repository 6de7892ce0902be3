#include "mpirun/placement/claims.h"

#include "mpirun/wire/tree.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* False only if another job has the CPU. */
static bool claim(struct claims *claims, int cpu) {
    for (int i = 0; i < claims->count; i++)
        if (claims->items[i].cpu == cpu) return true;
    char name[32];
    snprintf(name, sizeof name, "sluice/cpu/%d", cpu);
    if (!topology_is_real()) return true;
    int fd = abstract_socket(name, SOCK_STREAM, SOCKET_BINDS);
    if (fd < 0) return errno != EADDRINUSE;
    claims->items = resize(claims->items, claims->count + 1, sizeof *claims->items);
    claims->items[claims->count++] = (struct claim){cpu, fd};
    return true;
}

bool claims_take(struct claims *claims, int unit_level, const cpu_set_t *wanted,
                 cpu_set_t *available) {
    struct parts units = parts_of(unit_level, available);
    bool has_all = true;
    for (const cpu_set_t *unit = units.sets; unit < units.sets + units.count; unit++) {
        if (!cpus_overlap(unit, wanted) || claim(claims, cpus_first(unit))) continue;
        cpus_remove(available, unit);
        has_all = false;
    }
    free(units.sets);
    return has_all;
}

void claims_release(struct claims *claims, const cpu_set_t *kept) {
    int count = 0;
    for (int i = 0; i < claims->count; i++) {
        if (kept && CPU_ISSET(claims->items[i].cpu, kept))
            claims->items[count++] = claims->items[i];
        else
            close(claims->items[i].fd);
    }
    claims->count = count;
    if (count) return;
    free(claims->items);
    claims->items = NULL;
}
