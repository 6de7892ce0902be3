#include "io/hints.h"

#include "coll/coll.h"
#include "coll/host_map.h"
#include "comm/comm.h"
#include "config/parameters.h"
#include "io/agreement.h"
#include "io/storage.h"

#include <stdlib.h>
#include <string.h>

enum {
    SMALLEST_BUFFER = 64,
    LARGEST_BUFFER = 1 << 30,
    WIDEST_STRIPE = 256 << 20,
    AGGREGATORS_ON_A_HOST = 4
};

static const char CHOICES[][10] = {"automatic", "enable", "disable"};

/* Each host's first rank, then each host's second, so that any number spreads over the hosts. */
static int order_aggregators(struct file *file) {
    struct group *group = file_team(file)->group;
    int *next = file->aggregators = calloc(group->size, sizeof *file->aggregators);
    const struct host_map *map = next ? host_map_of(group) : NULL;
    if (!map) return error_no_memory("a file");
    file->host_count = map->host_count;
    for (int place = 0; place < map->most_per_host; place++) {
        for (int host = 0; host < map->host_count; host++) {
            if (place < host_map_size(map, host)) *next++ = host_map_rank(map, host, place);
        }
    }
    return MPI_SUCCESS;
}

int hints_init(struct file *file) {
    TRY(order_aggregators(file));
    int64_t count = parameters.io_aggregators;
    if (count <= 0) count = max64(file->host_count, AGGREGATORS_ON_A_HOST);
    file->hints = (struct file_hints){.buffer_size = parameters.io_buffer_size,
                                      .aggregator_count = min64(count, file_team(file)->size),
                                      .serve_in_background = parameters.io_background_service,
                                      .sync_on_close = parameters.io_sync_on_close};
    return MPI_SUCCESS;
}

static struct striping wanted_striping(const struct info *info) {
    return (struct striping){max64(info_number(info, "striping_unit", 0), 0),
                             max64(info_number(info, "striping_factor", 0), -1)};
}

bool hints_ask_for_layout(const struct info *info) {
    struct striping wanted = wanted_striping(info);
    return wanted.unit || wanted.factor || info_number(info, "start_iodevice", -1) >= 0;
}

void hints_fit_to_stripes(struct file *file, const struct info *info, bool sets_layout) {
    struct file_hints *hints = &file->hints;
    struct striping wanted = wanted_striping(info);
    hints->striping = storage_striping(file, sets_layout ? &wanted : NULL,
                                       info_number(info, "start_iodevice", -1));
    if (hints->striping.unit == 0) hints->striping.unit = wanted.unit;
    if (hints->striping.unit > WIDEST_STRIPE) hints->striping = (struct striping){0};
    /* With a multiple of the servers, each aggregator writes to only one of them. */
    int64_t servers = hints->striping.factor;
    if (parameters.io_aggregators <= 0 && servers > 1 && servers <= file_team(file)->size)
        hints->aggregator_count = max64(hints->aggregator_count / servers, 1) * servers;
}

static void read_choice(const struct info *info, const char *key, int64_t *choice) {
    const char *value = info_find(info, key);
    for (size_t i = 0; value && i < LENGTH_OF(CHOICES); i++)
        if (strcasecmp(value, CHOICES[i]) == 0) *choice = (int64_t)i;
}

static void read_hints(struct file_hints *hints, const struct info *info, int ranks) {
    int64_t size = info_number(info, "cb_buffer_size", 0), count = info_number(info, "cb_nodes", 0);
    if (size > 0) hints->buffer_size = min64(max64(size, SMALLEST_BUFFER), LARGEST_BUFFER);
    int64_t stripe = hints->striping.unit;
    if (stripe) hints->buffer_size = max64(hints->buffer_size / stripe, 1) * stripe;
    if (count > 0) hints->aggregator_count = min64(count, ranks);
    if (info_flag(info, "collective_buffering", false))
        hints->aggregate_reads = hints->aggregate_writes = CHOICE_AUTOMATIC;
    if (!info_flag(info, "collective_buffering", true))
        hints->aggregate_reads = hints->aggregate_writes = CHOICE_DISABLE;
    read_choice(info, "romio_cb_read", &hints->aggregate_reads);
    read_choice(info, "romio_cb_write", &hints->aggregate_writes);
    read_choice(info, "romio_ds_read", &hints->sieve_reads);
    hints->sync_on_close = info_flag(info, "sluice_sync_on_close", hints->sync_on_close);
}

int hints_update(struct file *file, const struct info *info) {
    struct file_hints hints = file->hints;
    read_hints(&hints, info, file_team(file)->size);
    if (!file->shared)
        hints.serve_in_background =
            info_flag(info, "sluice_background_service", hints.serve_in_background);
    TRY(coll_bcast(file_team(file), buffer_of_bytes(&hints, sizeof hints), 0));
    file->hints = hints;
    return MPI_SUCCESS;
}

int hints_permissions(const struct info *info) {
    const char *text = info_find(info, "file_perm");
    char *end = NULL;
    long permissions = text ? strtol(text, &end, 8) : -1;
    return permissions >= 0 && permissions <= 0777 && end != text && !*end ? (int)permissions
                                                                           : 0666;
}

int file_set_info(struct file *file, const struct info *info) {
    TRY(file_agree(file, MPI_SUCCESS));
    return hints_update(file, info);
}

static int write_hints(const struct file *file, struct info *info) {
    const struct file_hints *hints = &file->hints;
    if (strlen(file->name) < MPI_MAX_INFO_VAL) TRY(info_set(info, "filename", file->name));
    TRY(info_set_flag(info, "collective_buffering",
                      hints->aggregate_reads != CHOICE_DISABLE ||
                          hints->aggregate_writes != CHOICE_DISABLE));
    TRY(info_set_number(info, "cb_buffer_size", hints->buffer_size));
    TRY(info_set_number(info, "cb_nodes", hints->aggregator_count));
    if (hints->striping.unit) TRY(info_set_number(info, "striping_unit", hints->striping.unit));
    if (hints->striping.factor)
        TRY(info_set_number(info, "striping_factor", hints->striping.factor));
    TRY(info_set(info, "romio_cb_read", CHOICES[hints->aggregate_reads]));
    TRY(info_set(info, "romio_cb_write", CHOICES[hints->aggregate_writes]));
    TRY(info_set(info, "romio_ds_read", CHOICES[hints->sieve_reads]));
    TRY(info_set_flag(info, "sluice_background_service", hints->serve_in_background));
    TRY(info_set_flag(info, "sluice_sync_on_close", hints->sync_on_close));
    return info_set(info, "mpi_memory_alloc_kinds", comm_memory_kinds(file->comm));
}

int file_get_info(const struct file *file, struct info **info) {
    TRY(info_create(info));
    int error = write_hints(file, *info);
    if (error) info_free(info);
    return error;
}
