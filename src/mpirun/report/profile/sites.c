#include "mpirun/report/profile/sites.h"

#include "os/code_map.h"

#include <inttypes.h>
#include <stdio.h>

static struct map totals; /* by a hash of what names the site */

static void add_site(const struct record *record, const struct ledger_site *site) {
    if (site->object >= record->heading.summary.object_count) return;
    const char *call = record_call_name(record, (int)site->call);
    const char *object = record->objects[site->object].path;
    uint64_t key =
        hash_bytes(hash_bytes(site->address, call, strlen(call)), object, strlen(object));
    struct site_total *total = map_get(&totals, key);
    if (!total) {
        total = allocate(1, sizeof *total);
        *total = (struct site_total){.call = call, .object = object, .address = site->address};
        if (!map_put(&totals, key, total)) die("out of memory for the profile");
    }
    total->amounts[SITE_TIME] += site->ns;
    total->amounts[SITE_WAITING] += site->waited_ns;
    total->amounts[SITE_BYTES] += site->sent;
    total->amounts[SITE_TINY] += site->tiny;
}

static void gather(void) {
    if (totals.count) return;
    for (const struct record *record = records; record < records + record_count; record++)
        for (uint64_t i = 1; i < record->heading.summary.site_count; i++)
            add_site(record, &record->sites[i]);
}

const struct site_total *site_with_most(enum site_measure measure, const char *call,
                                        const struct site_total *other) {
    const struct site_total *best = NULL;
    gather();
    map_for_each (const struct site_total, site, &totals) {
        if (site == other || (call && strcmp(site->call, call) != 0)) continue;
        if (site->amounts[measure] > (best ? best->amounts[measure] : 0)) best = site;
    }
    return best;
}

int64_t sites_sum(enum site_measure measure) {
    int64_t sum = 0;
    gather();
    map_for_each (const struct site_total, site, &totals) sum += site->amounts[measure];
    return sum;
}

/* If this host lacks the file, the text has what addr2line needs. */
struct site_name site_text(const struct site_total *site) {
    struct site_name name = {"an unknown place"};
    if (!site) return name;
    char place[140];
    snprintf(place, sizeof place, "%.100s+0x%" PRIx64, basename(site->object), site->address);
    struct code_map *map = code_map_of_file(site->object);
    if (map) code_map_site(map, site->address, place, sizeof place);
    code_map_close(map);
    snprintf(name.text, sizeof name.text, "%.48s at %s", site->call, place);
    return name;
}
