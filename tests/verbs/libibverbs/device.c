/* The cards, with one port each, and their asynchronous events. As for the real library, a host's
 * cards are those that its sysfs lists. A card's LID, and the last byte of its GIDs, is one more
 * than its number in the fabric. */
#include "fabric.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROCE_GIDS = 4, GID_TABLE = 32, SPEED_25_GBPS = 32, SPEED_10_GBPS = 4 };

static struct ibv_device devices[MAX_CARDS];
static int device_count;

struct async_record {
    struct ibv_async_event event;
    uint32_t qp_number;
};

static void find_devices(void) {
    fabric_attach();
    char pattern[PATH_MAX];
    const char *sysfs = getenv("SYSFS_PATH");
    (void)snprintf(pattern, sizeof pattern, "%s/class/infiniband/*", sysfs ? sysfs : "/sys");
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0) return;
    require(found.gl_pathc <= MAX_CARDS, "the host has too many cards");
    device_count = (int)found.gl_pathc;
    for (int d = 0; d < device_count; d++) {
        struct ibv_device *device = &devices[d];
        *device = (struct ibv_device){.node_type = IBV_NODE_CA, .transport_type = IBV_TRANSPORT_IB};
        (void)snprintf(device->name, sizeof device->name, "%s",
                       strrchr(found.gl_pathv[d], '/') + 1);
        struct shared_card *card = &fabric->cards[settings.host * MAX_CARDS + d];
        card->subnet = settings.other_subnet_cards >> d & 1;
        if (settings.dead_cards >> d & 1) card->dead_from = 1 + (uint64_t)settings.dead_after;
    }
    globfree(&found);
}

struct ibv_device **ibv_get_device_list(int *num_devices) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_devices);
    struct ibv_device **list = zeroed((MAX_CARDS + 1) * sizeof *list);
    for (int d = 0; d < device_count; d++) list[d] = &devices[d];
    if (num_devices) *num_devices = device_count;
    return list;
}

void ibv_free_device_list(struct ibv_device **list) {
    free(list);
}

struct ibv_context *ibv_open_device(struct ibv_device *device) {
    struct event_pipe events;
    int fd = event_pipe_open(&events);
    if (fd < 0) return NULL;
    struct context *context = zeroed(sizeof *context);
    context->async_events = events;
    context->card = settings.host * MAX_CARDS + (int)(device - devices);
    context->verbs = (struct ibv_context){.device = device,
                                          .async_fd = fd,
                                          .num_comp_vectors = 1,
                                          .ops = {.poll_cq = completions_poll,
                                                  .req_notify_cq = completions_notify,
                                                  .post_send = sends_post,
                                                  .post_recv = receives_post,
                                                  .post_srq_recv = receives_post_shared}};
    pthread_mutex_init(&context->lock, NULL);
    pthread_cond_init(&context->has_work, NULL);
    sigset_t all, before; /* the card takes none of the program's signals */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    require(pthread_create(&context->thread, NULL, card_run, context) == 0, "no thread can start");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return &context->verbs;
}

int ibv_close_device(struct ibv_context *context) {
    struct context *self = (struct context *)context;
    require(!self->children, "a context's resources must be released before it is closed");
    pthread_mutex_lock(&self->lock);
    self->is_closing = true;
    pthread_cond_signal(&self->has_work);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->thread, NULL);
    close(context->async_fd);
    close(self->async_events.fd);
    free(self);
    return 0;
}

int card_of(const struct ibv_context *context) {
    return ((const struct context *)context)->card;
}

static bool is_among(const struct ibv_context *context, int cards) {
    return cards >> card_of(context) % MAX_CARDS & 1;
}

bool card_is_dead(int card) {
    return fabric->cards[card].dead_from &&
           fabric->cards[card].bytes + 1 >= fabric->cards[card].dead_from;
}

static uint16_t partition_count(void) {
    return settings.profile->is_roce ? 1 : MAX_KEYS;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr) {
    (void)context;
    const struct profile *profile = settings.profile;
    *device_attr = (struct ibv_device_attr){.max_qp = settings.max_qp,
                                            .atomic_cap = profile->has_atomics ? IBV_ATOMIC_HCA
                                                                               : IBV_ATOMIC_NONE,
                                            .max_qp_wr = MAX_WR,
                                            .max_sge = 1,
                                            .max_cqe = settings.max_cqe,
                                            .max_mr = MAX_MR,
                                            .max_qp_rd_atom = MAX_READS,
                                            .max_qp_init_rd_atom = MAX_READS,
                                            .max_srq = profile->has_srq ? MAX_QP : 0,
                                            .max_srq_wr = profile->has_srq ? MAX_WR : 0,
                                            .max_srq_sge = profile->has_srq,
                                            .max_pkeys = partition_count(),
                                            .phys_port_cnt = 1};
    return 0;
}

/* The exported function knows the struct only up to `flags`. */
int ibv_query_port(struct ibv_context *context, uint8_t port_num,
                   struct _compat_ibv_port_attr *port_attr) {
    if (port_num != PORT) return EINVAL;
    bool is_roce = settings.profile->is_roce;
    struct ibv_port_attr port = {
        .state = is_among(context, settings.down_cards) ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = is_roce ? IBV_MTU_1024 : IBV_MTU_4096,
        .gid_tbl_len = GID_TABLE,
        .max_msg_sz = MAX_MESSAGE,
        .pkey_tbl_len = partition_count(),
        .lid = is_roce ? 0 : card_of(context) + 1,
        .sm_lid = !is_roce,
        .flags = is_roce ? IBV_QPF_GRH_REQUIRED : 0,
        .active_width = 2, /* four lanes */
        .active_speed = is_among(context, settings.slow_cards) ? SPEED_10_GBPS : SPEED_25_GBPS,
        .link_layer = is_roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND};
    memcpy(port_attr, &port, offsetof(struct ibv_port_attr, port_cap_flags2));
    return 0;
}

static uint32_t gid_count(void) {
    return settings.profile->is_roce ? ROCE_GIDS : 1;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): the library's own name
int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size) {
    if (port_num != PORT || gid_index >= GID_TABLE || flags || entry_size < sizeof *entry)
        return EINVAL;
    if (gid_index >= gid_count()) return ENODATA;
    uint8_t last = (uint8_t)(card_of(context) + 1);
    *entry = (struct ibv_gid_entry){
        .gid.raw = {0xfe, 0x80, [7] = is_among(context, settings.other_subnet_cards), [15] = last},
        .gid_index = gid_index,
        .port_num = PORT,
        .gid_type = IBV_GID_TYPE_IB};
    if (!settings.profile->is_roce) return 0;
    /* Linux lists the link-local address and then the interface's, each for both versions. */
    entry->gid_type = gid_index % 2 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1;
    if (gid_index >= 2) entry->gid = (union ibv_gid){{[10] = 0xff, 0xff, 192, 0, 2, last}};
    return 0;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey) {
    (void)context;
    if (port_num != PORT || index < 0 || index >= partition_count()) return -1;
    *pkey = htobe16(settings.keys[index]);
    return 0;
}

enum ibv_fork_status ibv_is_fork_initialized(void) {
    fabric_attach();
    if (!settings.old_fork) return IBV_FORK_UNNEEDED;
    return getenv("RDMAV_FORK_SAFE") ? IBV_FORK_ENABLED : IBV_FORK_DISABLED;
}

/* Ethernet has no LIDs, so there a path must be global. */
bool path_is_valid(const struct ibv_ah_attr *path) {
    return path->port_num == PORT && path->sl < 16 &&
           (path->is_global ? path->grh.sgid_index < gid_count() : !settings.profile->is_roce);
}

/* On Ethernet the kernel first looks for the neighbour, which may not answer in time. */
int path_resolve(const struct ibv_context *context, const struct ibv_ah_attr *path, int *card) {
    static atomic_int count;
    *card = (settings.profile->is_roce ? path->grh.dgid.raw[15] : path->dlid) - 1;
    if (*card >= MAX_HOSTS * MAX_CARDS) *card = -1;
    if (!settings.profile->is_roce) return 0;
    bool is_late = settings.route_timeout_every && count++ % settings.route_timeout_every == 0;
    return is_late || *card < 0 || card_is_dead(*card) || card_is_dead(card_of(context)) ? ETIMEDOUT
                                                                                         : 0;
}

void async_event_raise(struct event_pipe events, enum ibv_event_type type, void *object,
                       uint32_t qp_number) {
    struct async_record record = {{.element.qp = object, .event_type = type}, qp_number};
    event_pipe_write(events, &record, sizeof record);
}

/* Destroying a queue pair withdraws its unread events. */
int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event) {
    struct async_record record;
    do {
        if (read(context->async_fd, &record, sizeof record) != sizeof record) return -1;
    } while (record.qp_number && fabric->qps[record.qp_number % MAX_QP].number != record.qp_number);
    *event = record.event;
    if (record.qp_number) ((struct queue_pair *)event->element.qp)->unacknowledged++;
    return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event) {
    if (event->event_type != IBV_EVENT_CQ_ERR)
        ((struct queue_pair *)event->element.qp)->unacknowledged--;
}

const char *ibv_event_type_str(enum ibv_event_type event) {
    return event == IBV_EVENT_CQ_ERR ? "CQ error" : "last WQE reached";
}
