/* Finds the ports to use. Of the fastest that are on one network, a rank takes those nearest to its
 * CPUs. A host with no RDMA device is seen from sysfs, and loads nothing. */
#include "transport/verbs/device.h"

#include "base/report.h"
#include "base/text.h"
#include "base/words.h"
#include "config/parameters.h"
#include "memory/monitor.h"
#include "os/cards.h"
#include "os/memory_checker.h"
#include "os/resources.h"

#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct verbs_shared verbs;

enum { HOP_LIMIT = 64, LARGEST_CHUNK = 1 << 20, SMALLEST_CHUNK = 16 << 10 };
enum { SUBNET_PREFIX_SIZE = 8, FULL_MEMBER = 0x8000 };
enum { FORK_DISABLED = 0 }; /* IBV_FORK_DISABLED, which older headers lack */

/* The usable ports, and what was learnt of the others, for the message if there are none. */
struct verbs_survey {
    struct sluice_endpoint *endpoint;
    bool found_fault; /* something is wrong, as opposed to a card of another kind */
    bool lacks_named_port;
    int count;
    struct verbs_device usable[CARD_LIMIT];
};

PRINTF_LIKE(2) static void note(struct verbs_survey *survey, const char *format, ...) {
    char *problem = survey->endpoint->problem;
    size_t used = strlen(problem);
    format_arguments(problem + used, sizeof survey->endpoint->problem - used, format);
}

static bool host_has_device(void) {
    char pattern[PATH_MAX];
    (void)snprintf(pattern, sizeof pattern, "%s/class/infiniband/*", sysfs_root());
    glob_t found;
    bool any = glob(pattern, GLOB_NOSORT, NULL, &found) == 0;
    globfree(&found);
    return any;
}

/* The library is never unloaded, because the drivers that it loads keep pointers into it. */
static bool load_library(void) {
    void *library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
    static const struct {
        const char *name;
        void *slot;
    } symbols[] = {
#define SYMBOL(name) {"ibv_" #name, &verbs.ibv.name},
        VERBS_FUNCTIONS(SYMBOL)
#undef SYMBOL
            {"_ibv_query_gid_ex", &verbs.ibv.query_gid_ex}};
    for (size_t s = 0; library && s < LENGTH_OF(symbols); s++) {
        void *function = dlsym(library, symbols[s].name);
        if (!function) return false;
        memcpy(symbols[s].slot, &function, sizeof function);
    }
    void *optional = library ? dlsym(library, "ibv_is_fork_initialized") : NULL;
    memcpy(&verbs.ibv.is_fork_initialized, &optional, sizeof optional);
    verbs.ibv.reg_dmabuf_mr = library ? dlsym(library, "ibv_reg_dmabuf_mr") : NULL;
    return library != NULL;
}

/* Routable addresses first, and among those IPv4, which is what RoCE sites configure. */
static int gid_merit(const struct ibv_gid_entry *entry) {
    struct in6_addr address;
    memcpy(&address, entry->gid.raw, sizeof address);
    int reach = IN6_IS_ADDR_V4MAPPED(&address) ? 2 : !IN6_IS_ADDR_LINKLOCAL(&address);
    return 1 + 2 * reach + (entry->gid_type == IBV_GID_TYPE_ROCE_V2);
}

static bool choose_gid(struct ibv_context *context, struct verbs_device *device) {
    int64_t wanted = parameters.btl_verbs_gid_index;
    if (wanted < 0 && device->port.link_layer != IBV_LINK_LAYER_ETHERNET) wanted = 0;
    int best = 0;
    for (int index = 0; index < min64(device->port.gid_tbl_len, UINT8_MAX + 1); index++) {
        struct ibv_gid_entry entry;
        if (wanted >= 0 && index != wanted) continue;
        if (verbs.ibv.query_gid_ex(context, device->port_number, (uint32_t)index, &entry, 0,
                                   sizeof entry) != 0 ||
            gid_merit(&entry) <= best)
            continue;
        best = gid_merit(&entry);
        device->gid_index = (uint8_t)index;
        device->address.gid_type = (uint8_t)entry.gid_type;
        memcpy(device->address.gid, entry.gid.raw, sizeof device->address.gid);
    }
    return best > 0;
}

/* Two limited members of a partition cannot talk, and a site that divides its fabric usually makes
 * hosts only limited members of the default partition, which is the first in the table. */
static bool choose_partition(struct ibv_context *context, struct verbs_device *device) {
    int64_t wanted = strtol(parameters.btl_verbs_partition_key, NULL, 0) & ~FULL_MEMBER;
    bool is_any = !*parameters.btl_verbs_partition_key;
    for (int index = 0; index < device->port.pkey_tbl_len; index++) {
        __be16 entry;
        if (verbs.ibv.query_pkey(context, device->port_number, index, &entry) != 0) continue;
        uint16_t key = be16toh(entry);
        if (key <= FULL_MEMBER || (!is_any && key - FULL_MEMBER != wanted)) continue;
        device->partition_index = (uint16_t)index;
        device->address.partition = key;
        return true;
    }
    return false;
}

/* Speed codes rise with the rate, and about double; InfiniBand wins a tie with Ethernet. */
static int port_merit(const struct ibv_port_attr *port) {
    static const int lanes[] = {[1] = 1, [2] = 4, [4] = 8, [8] = 12, [16] = 2};
    int width = port->active_width < LENGTH_OF(lanes) ? lanes[port->active_width] : 1;
    return 2 * width * port->active_speed + (port->link_layer != IBV_LINK_LAYER_ETHERNET);
}

static bool is_listed(const struct verbs_device *device, const char *list) {
    return word_is_in(word_of(device->name), list) || word_is_in(word_of(device->card->name), list);
}

/* NULL if the port can be used. */
static const char *examine_port(struct ibv_context *context, struct verbs_device *device) {
    const struct ibv_device_attr *limits = &device->limits;
    if (!limits->max_qp_init_rd_atom || limits->max_qp_wr < SEND_DEPTH)
        return "has no RDMA reads, or only short send queues";
    /* The exported function fills the fields that it had at first, which include all used here. */
    if (verbs.ibv.query_port(context, device->port_number, (void *)&device->port) != 0)
        return "cannot be queried";
    if (device->port.state != IBV_PORT_ACTIVE)
        return "is not active (check its cable and the subnet manager)";
    if (!choose_gid(context, device))
        return "has no such GID (give its interface an address, or check btl_verbs_gid_index "
               "against ibv_devinfo -v)";
    if (!choose_partition(context, device))
        return *parameters.btl_verbs_partition_key
                   ? "is no full member of the partition in btl_verbs_partition_key"
                   : "is a full member of no partition (check the subnet manager)";
    device->address.lid = device->port.lid;
    device->address.mtu = (uint8_t)device->port.active_mtu;
    return NULL;
}

static void consider_port(struct ibv_context *context, struct verbs_device *device,
                          struct verbs_survey *survey) {
    if (is_listed(device, parameters.btl_verbs_if_exclude))
        return note(survey, "%s is in btl_verbs_if_exclude; ", device->name);
    const char *include = parameters.btl_verbs_if_include;
    const char *fault = *include && !is_listed(device, include)
                            ? "is here, but not in btl_verbs_if_include"
                            : examine_port(context, device);
    if (fault) {
        note(survey, "%s %s; ", device->name, fault);
        survey->found_fault = true;
        survey->lacks_named_port |= is_listed(device, include);
    } else if (survey->count < CARD_LIMIT) {
        survey->usable[survey->count++] = *device;
    }
}

static void consider_card(struct ibv_device *card, struct verbs_survey *survey) {
    if (card->transport_type != IBV_TRANSPORT_IB)
        return note(survey, "%s is neither InfiniBand nor RoCE; ", card->name);
    struct ibv_context *context = verbs.ibv.open_device(card);
    struct ibv_device_attr limits = {0};
    if (!context || verbs.ibv.query_device(context, &limits) != 0) {
        note(survey, "%s cannot be opened: %s; ", card->name, verbs_cause(errno).text);
        survey->found_fault = true;
    }
    for (int number = 1; number <= limits.phys_port_cnt; number++) {
        struct verbs_device device = {card, limits, .port_number = (uint8_t)number};
        (void)snprintf(device.name, sizeof device.name, "%s:%d", card->name, number);
        consider_port(context, &device, survey);
    }
    if (context) verbs.ibv.close_device(context);
}

const char *verbs_ports_differ(const struct verbs_port *one, const struct verbs_port *other) {
    if (one->gid_type != other->gid_type)
        return "the ports are of different kinds (see btl_verbs_if_include and "
               "btl_verbs_gid_index)";
    if (one->gid_type == IBV_GID_TYPE_IB && memcmp(one->gid, other->gid, SUBNET_PREFIX_SIZE) != 0)
        return "the ports are on different subnets (see btl_verbs_if_include)";
    if (one->partition != other->partition)
        return "the ports are in different partitions (see btl_verbs_partition_key)";
    return NULL;
}

/* Separate subnets often keep the same default prefix, so their managers are compared too. */
static bool are_alike(const struct verbs_device *one, const struct verbs_device *other) {
    return port_merit(&one->port) == port_merit(&other->port) &&
           one->port.sm_lid == other->port.sm_lid &&
           !verbs_ports_differ(&one->address, &other->address);
}

/* One of the fastest ports, on the network that has the most of them. */
static const struct verbs_device *best_port(const struct verbs_survey *survey) {
    const struct verbs_device *best = NULL, *end = survey->usable + survey->count;
    int highest = -1;
    for (const struct verbs_device *port = survey->usable; port < end; port++) {
        int merit = port_merit(&port->port) * (CARD_LIMIT + 1);
        for (const struct verbs_device *other = survey->usable; other < end; other++)
            merit += are_alike(port, other);
        if (merit <= highest) continue;
        highest = merit;
        best = port;
    }
    return best;
}

/* Any rank's first port must reach any other's, so all are on one network. */
static void choose_ports(const struct verbs_survey *survey) {
    const struct verbs_device *best = best_port(survey), *alike[CARD_LIMIT];
    char paths[CARD_LIMIT][IBV_SYSFS_NAME_MAX + 32];
    const char *folders[CARD_LIMIT];
    int count = 0, order[CARD_LIMIT];
    for (int p = 0; p < survey->count; p++) {
        const struct verbs_device *port = &survey->usable[p];
        if (are_alike(port, best)) {
            (void)snprintf(paths[count], sizeof *paths, "class/infiniband/%s/device",
                           port->card->name);
            folders[count] = paths[count];
            alike[count++] = port;
        } else if (port_merit(&port->port) == port_merit(&best->port)) {
            report_warning("verbs-networks",
                           "%s is not used, since it is on another network than %s. Name the "
                           "ports of one network in btl_verbs_if_include.",
                           port->name, best->name);
        }
    }
    int near = cards_nearest(folders, count, survey->endpoint->core->local_rank, order);
    verbs.device_count = (int)min64(near, parameters.btl_verbs_rails);
    for (int d = 0; d < verbs.device_count; d++) verbs.devices[d] = *alike[order[d]];
}

static void choose_sizes(void) {
    verbs.is_checked = checker_tracks_definedness();
    verbs.locked_limit = resources_locked_memory();
    /* Under a limit on locked memory there should be room for a few transfers at once. */
    int64_t chunk =
        min64(max64(SMALLEST_CHUNK, verbs.locked_limit / 8 / CHUNKS_IN_FLIGHT), LARGEST_CHUNK);
    verbs.chunk_size = (uint32_t)min64(chunk, verbs.devices->port.max_msg_sz);
    verbs.buffer_size = (uint32_t)round_up((uint64_t)parameters.btl_verbs_buffer_size, CACHE_LINE);
}

enum sluice_open_result verbs_device_open(struct sluice_endpoint *endpoint) {
    struct verbs_survey survey = {.endpoint = endpoint};
    endpoint->problem[0] = '\0';
    if (!host_has_device()) {
        note(&survey, "this host has no RDMA device");
        return SLUICE_OPEN_ABSENT;
    }
    if (!load_library()) {
        note(&survey, "%s; install rdma-core 32 or later", dlerror());
        return SLUICE_OPEN_UNUSABLE;
    }
    int count = 0;
    verbs.cards = verbs.ibv.get_device_list(&count);
    for (int c = 0; verbs.cards && c < count; c++) consider_card(verbs.cards[c], &survey);
    if (survey.count) {
        if (survey.lacks_named_port)
            report_warning("verbs-ports",
                           "%sso fewer ports are used than btl_verbs_if_include names.",
                           endpoint->problem);
        choose_ports(&survey);
        choose_sizes();
        endpoint->problem[0] = '\0';
        return SLUICE_OPEN_READY;
    }
    verbs_device_close();
    if (!count)
        note(&survey, "libibverbs sees no device (install its providers, and give a container "
                      "/dev/infiniband); ");
    note(&survey, "so no port can be used");
    return survey.found_fault || !count ? SLUICE_OPEN_UNUSABLE : SLUICE_OPEN_ABSENT;
}

void verbs_device_close(void) {
    if (verbs.cards) verbs.ibv.free_device_list(verbs.cards);
    verbs.cards = NULL;
}

struct ibv_ah_attr verbs_path_to(const struct verbs_device *from, const struct verbs_port *to) {
    struct ibv_ah_attr path = {
        .dlid = to->lid,
        .sl = (uint8_t)parameters.btl_verbs_service_level,
        .port_num = from->port_number,
        .is_global = to->gid_type != IBV_GID_TYPE_IB || (from->port.flags & IBV_QPF_GRH_REQUIRED),
        .grh = {.sgid_index = from->gid_index,
                .hop_limit = HOP_LIMIT,
                .traffic_class = (uint8_t)parameters.btl_verbs_traffic_class},
    };
    memcpy(path.grh.dgid.raw, to->gid, sizeof to->gid);
    return path;
}

/* An older kernel lets parent and child share a pinned private page, and gives a copy to the one
 * that writes first. If that is the parent, the card goes on using the child's page. */
bool verbs_survives_fork(const void *address, size_t size) {
    bool is_safe = verbs.ibv.is_fork_initialized ? verbs.ibv.is_fork_initialized() != FORK_DISABLED
                                                 : getenv("RDMAV_FORK_SAFE") != NULL;
    return is_safe || memory_is_shared((uintptr_t)address, (uintptr_t)address + size);
}

struct verbs_words verbs_cause(int error) {
    struct verbs_words words;
    int64_t limit = resources_locked_memory();
    if ((error != ENOMEM && error != EPERM) || limit == INT64_MAX)
        (void)snprintf(words.text, sizeof words.text, "%s", strerror(error));
    else
        (void)snprintf(words.text, sizeof words.text,
                       "%s (locked memory is limited to %lld KiB; raise that with `ulimit -l "
                       "unlimited`, or memlock in /etc/security/limits.conf)",
                       strerror(error), (long long)limit / 1024);
    return words;
}
