/* The libfabric transport: an endpoint, sleeping, and the entry points. */
#include "transport/ofi/ofi.h"

#include "base/error.h"
#include "base/report.h"
#include "config/parameters.h"
#include "os/address.h"
#include "os/auth.h"
#include "transport/candidates.h"

#include <poll.h>
#include <rdma/fi_cm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

enum { WAKE_DELAY_NS = 1000000, POLLS_PER_IDLE_RAIL = 64 };

struct ofi_shared ofi;

static void queue_ready(struct watch *watch, uint32_t events) {
    (void)events;
    ofi_operations_poll(container_of(watch, struct ofi_endpoint, queue_watch));
}

/* The timer has done its work by ending a sleep. */
static void wake(struct timer *timer) {
    (void)timer;
}

/* The provider chooses the size: cxi sizes its card's event queue by it, with room for messages
 * that nobody expects, and ends the process if that overflows. Not every provider has a descriptor
 * to sleep on. */
static int open_queue(struct ofi_endpoint *self) {
    struct fi_cq_attr wish = {.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    if (fi_cq_open(self->domain, &wish, &self->queue, NULL) == 0) {
        if (fi_control(&self->queue->fid, FI_GETWAIT, &self->queue_watch.fd) != 0)
            self->queue_watch.fd = -1;
        return MPI_SUCCESS;
    }
    self->queue = NULL;
    wish.wait_obj = FI_WAIT_NONE;
    return ofi_check(self, fi_cq_open(self->domain, &wish, &self->queue, NULL), "make a queue");
}

static bool may_block(const struct ofi_endpoint *self) {
    struct fid *queue = &self->queue->fid;
    return fi_trywait(self->fabric, &queue, 1) == FI_SUCCESS;
}

/* Some providers' fi_trywait() does nothing, so that the first completion leaves the descriptor
 * readable for ever. A signal, before any peer knows the address, shows that. */
static bool descriptor_stays_readable(const struct ofi_endpoint *self) {
    return fi_cq_signal(self->queue) == 0 && may_block(self) &&
           poll(&(struct pollfd){self->queue_watch.fd, POLLIN, 0}, 1, 0) == 1;
}

/* A descriptor that stays readable still has an edge for each arrival. It has none for what a poll
 * has left in the provider's sockets, so the timer is needed too. */
static int choose_how_to_sleep(struct ofi_endpoint *self) {
    self->needs_wake_timer = self->queue_watch.fd < 0 || descriptor_stays_readable(self);
    if (!self->needs_wake_timer || self->queue_watch.fd < 0) return MPI_SUCCESS;
    return watch_set(self->engine, &self->queue_watch, EPOLLIN | EPOLLET);
}

static int open_objects(struct ofi_endpoint *self) {
    struct fi_info *info = self->info;
    struct fi_av_attr table = {.type = info->domain_attr->av_type, .count = self->core->job_size};
    TRY(ofi_check(self, ofi.fi.fabric(info->fabric_attr, &self->fabric, NULL), "open a fabric"));
    TRY(ofi_check(self, fi_domain(self->fabric, info, &self->domain, NULL), "open a domain"));
    TRY(ofi_check(self, fi_av_open(self->domain, &table, &self->addresses, NULL),
                  "keep addresses"));
    TRY(open_queue(self));
    TRY(ofi_check(self, fi_endpoint(self->domain, info, &self->ep, NULL), "open an endpoint"));
    int result = fi_ep_bind(self->ep, &self->addresses->fid, 0);
    if (!result) result = fi_ep_bind(self->ep, &self->queue->fid, FI_TRANSMIT | FI_RECV);
    if (!result) result = fi_enable(self->ep);
    return ofi_check(self, result, "start an endpoint");
}

/* Opens it on its card, and adds it to the channel's rails and address. */
static int open_rail(struct ofi_endpoint *rail) {
    struct ofi_endpoint *first = rail->rails[0];
    struct ofi_address *address = &first->address;
    TRY(open_objects(rail));
    TRY(choose_how_to_sleep(rail));
    TRY(ofi_operations_open(rail));
    size_t used = (size_t)address->rail_count * address->name_size,
           size = sizeof address->names - used;
    int result = fi_getname(&rail->ep->fid, address->names + used, &size);
    TRY(ofi_check(rail, used && size != address->name_size ? -FI_ETOOSMALL : result,
                  "name an endpoint"));
    address->name_size = size;
    first->base->address_size = offsetof(struct ofi_address, names) + used + size;
    first->rails[first->rail_count] = rail;
    address->rail_count = ++first->rail_count;
    return MPI_SUCCESS;
}

/* `first` is NULL for a channel's first. */
static struct ofi_endpoint *rail_create(struct sluice_endpoint *endpoint,
                                        struct ofi_endpoint *first) {
    struct ofi_endpoint *self = aligned_alloc(_Alignof(struct ofi_endpoint), sizeof *self);
    if (!self) report_no_memory("the ofi transport");
    *self = (struct ofi_endpoint){.base = endpoint,
                                  .core = endpoint->core,
                                  .engine = endpoint_engine(endpoint),
                                  .counters = endpoint_counters(endpoint),
                                  .address.version = SLUICE_VERSION,
                                  .rails = {first ? first : self},
                                  .queue_watch = {.fd = -1, .ready = queue_ready},
                                  .wake_timer.fire = wake,
                                  .free_packets = LIST_INITIALIZER(self->free_packets),
                                  .stalled = LIST_INITIALIZER(self->stalled),
                                  .abandoned = LIST_INITIALIZER(self->abandoned),
                                  .abandoned_accesses = LIST_INITIALIZER(self->abandoned_accesses)};
    return self;
}

static void rail_destroy(struct ofi_endpoint *self) {
    timer_stop(&self->wake_timer);
    if (self->queue_watch.fd >= 0) watch_remove(self->engine, &self->queue_watch);
    if (self->ep) ofi_operations_close(self);
    ofi_connections_free(self);
    ofi_transfers_free(self);
    ofi_accesses_free(self);
    if (self->queue) fi_close(&self->queue->fid);
    if (self->addresses) fi_close(&self->addresses->fid);
    if (self->domain) fi_close(&self->domain->fid);
    if (self->fabric) fi_close(&self->fabric->fid);
    free(self);
}

static void open_further_rails(struct ofi_endpoint *self) {
    for (int i = 0; i < RAIL_LIMIT - 1 && ofi.further_cards[i]; i++) {
        struct ofi_endpoint *rail = rail_create(self->base, self);
        rail->info = ofi.further_cards[i];
        int error = open_rail(rail);
        if (!error) continue;
        report_warning("ofi rail", "large messages use fewer cards than they could: %s.",
                       error_sentence(error));
        rail_destroy(rail);
    }
}

static int start(struct ofi_endpoint *self) {
    if (self->base->channel == 0) {
        TRY(ofi_provider_choose(self->core, transport_is_named(ofi_transport.name)));
        ofi_regions_ask();
        ofi_provider_ask_for_gpus();
    }
    self->info = ofi.info;
    snprintf(self->address.provider, PROVIDER_NAME_SIZE, "%s", ofi.info->fabric_attr->prov_name);
    if (ofi_is_on_loopback(ofi.info)) self->address.loopback_id = address_loopback_id();
    /* Tags start at random, so that a stranger cannot aim at a posted receive. */
    TRY(auth_random(&self->next_tag, sizeof self->next_tag));
    TRY(open_rail(self));
    open_further_rails(self);
    return MPI_SUCCESS;
}

static void close_endpoint(struct sluice_endpoint *endpoint) {
    struct ofi_endpoint *self = endpoint->state;
    for (int i = 1; i < self->rail_count; i++) rail_destroy(self->rails[i]);
    rail_destroy(self);
    endpoint->state = NULL;
    if (endpoint->channel == 0) ofi_provider_forget();
}

static enum sluice_open_result open_endpoint(struct sluice_endpoint *endpoint) {
    if (!transport_is_named(ofi_transport.name) && !ofi_hardware_is_present()) {
        snprintf(endpoint->problem, sizeof endpoint->problem,
                 "no EFA, Slingshot or Omni-Path card is here");
        return SLUICE_OPEN_ABSENT;
    }
    struct ofi_endpoint *self = endpoint->state = rail_create(endpoint, NULL);
    int error = ofi_library_run(start, self);
    if (error) {
        snprintf(endpoint->problem, sizeof endpoint->problem, "%s", error_sentence(error));
        close_endpoint(endpoint);
        return SLUICE_OPEN_UNUSABLE;
    }
    endpoint->proves_routes = true;
    endpoint->operations = ofi_region_operations(self);
    endpoint->memory_kinds = ofi.takes_gpus ? 1U << SLUICE_MEMORY_CUDA : 0;
    endpoint->frame_limit = PAYLOAD_LIMIT;
    endpoint->eager_limit = parameters.btl_ofi_eager_limit;
    memcpy(endpoint->address, &self->address, endpoint->address_size);
    return SLUICE_OPEN_READY;
}

static bool reaches(struct sluice_endpoint *endpoint, const void *published, size_t size) {
    const struct ofi_endpoint *self = endpoint->state;
    struct ofi_address address = {0};
    memcpy(&address, published, min64(size, sizeof address));
    if (strncmp(address.version, SLUICE_VERSION, sizeof address.version) != 0)
        return true; /* `connect` refuses it with the reason */
    return strncmp(address.provider, self->address.provider, PROVIDER_NAME_SIZE) == 0 &&
           address.loopback_id == self->address.loopback_id;
}

/* Nothing announces that a stalled operation could be posted, so then a timer ends the sleep. The
 * descriptor means something only after fi_trywait(): at other times it may stay readable. */
static bool arm_rail(struct ofi_endpoint *self) {
    if (self->needs_wake_timer || !list_is_empty(&self->stalled))
        timer_start(self->engine, &self->wake_timer, WAKE_DELAY_NS);
    if (self->needs_wake_timer) return true;
    self->is_armed =
        may_block(self) && watch_set(self->engine, &self->queue_watch, EPOLLIN) == MPI_SUCCESS;
    return self->is_armed;
}

static bool arm(struct sluice_endpoint *endpoint) {
    struct ofi_endpoint *self = endpoint->state;
    bool is_safe = true;
    for (int i = 0; i < self->rail_count; i++) is_safe &= arm_rail(self->rails[i]);
    self->polls = 0; /* so that the next poll reads them all */
    return is_safe;
}

static void disarm(struct sluice_endpoint *endpoint) {
    struct ofi_endpoint *self = endpoint->state;
    for (int i = 0; i < self->rail_count; i++) {
        struct ofi_endpoint *rail = self->rails[i];
        if (rail->is_armed) watch_remove(rail->engine, &rail->queue_watch);
        rail->is_armed = false;
    }
}

/* Reading the queue drives the provider, so fi_trywait() must be the last call before a sleep. */
static bool poll_rail(struct ofi_endpoint *self) {
    return ofi_operations_poll(self) || (unlikely(self->is_armed) && !may_block(self));
}

/* Idle rails are seldom read, so that they do not slow small messages down. */
static bool poll_endpoint(struct sluice_endpoint *endpoint) {
    struct ofi_endpoint *self = endpoint->state;
    bool news = poll_rail(self), reads_all = self->polls++ % POLLS_PER_IDLE_RAIL == 0;
    for (int i = 1; i < self->rail_count; i++)
        if (reads_all || self->rails[i]->moving_stripes) news |= poll_rail(self->rails[i]);
    return news;
}

static const char *card_name(struct sluice_link *link, int index) {
    const struct ofi_endpoint *self = link->endpoint->state;
    return index < self->rail_count ? self->rails[index]->info->domain_attr->name : NULL;
}

const struct sluice_transport ofi_transport = {
    .version = SLUICE_TRANSPORT_VERSION,
    .size = sizeof(struct sluice_transport),
    .name = "ofi",
    .priority = 60,
    .open = open_endpoint,
    .is_drained = ofi_is_drained,
    .close = close_endpoint,
    .reaches = reaches,
    .connect = ofi_connect,
    .is_flushed = ofi_is_flushed,
    .disconnect = ofi_disconnect,
    .reserve = ofi_reserve,
    .commit = ofi_commit,
    .poll = poll_endpoint,
    .arm = arm,
    .disarm = disarm,
    .bulk_expose = ofi_rails_probe,
    .bulk_receive = ofi_bulk_receive,
    .bulk_send = ofi_bulk_send,
    .bulk_release = ofi_bulk_release,
    .card_name = card_name,
    .region_open = ofi_region_open,
    .region_close = ofi_region_close,
    .region_access = ofi_region_access,
};
