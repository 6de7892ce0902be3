/* Windows' memory, which peers read, write and update through the provider's FI_RMA and FI_ATOMIC.
 *
 * An access moves in pieces, one after the other. The origin's side of a long one is the program's
 * own buffer. A short one, or one that cannot be registered, passes through a packet. */
#include "base/report.h"
#include "base/words.h"
#include "config/parameters.h"
#include "os/auth.h"
#include "transport/ofi/ofi.h"

#include <errno.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>

/* Other providers do these in software at the target, where a batch of commands is faster. */
#define RMA_PROVIDERS "cxi,efa,verbs"
#define ATOMIC_PROVIDERS "cxi"

#define ALL_DIRECTIONS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

/* By default a completion says only that the target's card has the data. */
#define IN_PLACE (FI_COMPLETION | FI_DELIVERY_COMPLETE)

struct ofi_access {
    struct ofi_operation operation;
    struct sluice_access *request; /* NULL once the core has been told that it failed */
    struct sluice_registration *registration;
    struct ofi_packet *packet;
    bool uses_packet, is_posted;
    uint64_t moved, piece_size;
    struct list node; /* in its connection's `accesses`, or its endpoint's `abandoned_accesses` */
};

static bool is_wanted(const char *providers) {
    const char *wish = parameters.btl_ofi_one_sided, *name = ofi.info->fabric_attr->prov_name;
    if (strcmp(wish, "auto") != 0) return strcmp(wish, "always") == 0;
    struct word core;
    return word_next(&name, ";", &core) && word_is_in(core, providers);
}

void ofi_regions_ask(void) {
    if (is_wanted(ATOMIC_PROVIDERS) &&
        ofi_offer_widen(&ofi.info, FI_RMA | FI_ATOMIC | ALL_DIRECTIONS))
        return;
    if (is_wanted(RMA_PROVIDERS)) ofi_offer_widen(&ofi.info, FI_RMA | ALL_DIRECTIONS);
}

uint32_t ofi_region_operations(struct ofi_endpoint *self) {
    size_t count;
    bool has_atomics = ofi.info->caps & FI_ATOMIC && is_wanted(ATOMIC_PROVIDERS) &&
                       fi_fetch_atomicvalid(self->ep, FI_UINT64, FI_SUM, &count) == 0 &&
                       fi_compare_atomicvalid(self->ep, FI_UINT64, FI_CSWAP, &count) == 0;
    return has_atomics ? 1U << SLUICE_FETCH_ADD | 1U << SLUICE_COMPARE_SWAP : 0;
}

/* Where the provider leaves the key to its user, it is random, so that a stranger cannot aim at the
 * window. Its top bit keeps it apart from the keys of buffers, which count up from 0. */
void *ofi_region_open(struct sluice_endpoint *endpoint, void *address, size_t size,
                      struct sluice_memory memory, struct sluice_ticket *ticket) {
    const struct fi_domain_attr *domain = ofi.info->domain_attr;
    if (!is_wanted(RMA_PROVIDERS)) return NULL;
    struct fid_mr *region = NULL;
    uint64_t key;
    errno = EOPNOTSUPP;
    if (ofi.info->caps & FI_RMA && domain->mr_key_size - 1 < sizeof key &&
        !auth_random(&key, sizeof key))
        region = ofi_memory_register(endpoint->state, address, size, memory, ALL_DIRECTIONS,
                                     (key | 1ULL << 63) >> 8 * (sizeof key - domain->mr_key_size));
    if (!region) {
        report_warning(
            "ofi-window",
            "puts and gets to a window go as messages, which is slower, because the "
            "provider %s does not register it (%s). Check `ulimit -l`, or hide this with "
            "--mca btl_ofi_one_sided never.",
            ofi.info->fabric_attr->prov_name, ofi.fi.strerror(errno));
        return NULL;
    }
    *ticket = (struct sluice_ticket){
        {domain->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)address : 0, fi_mr_key(region)}};
    return region;
}

void ofi_region_close(struct sluice_endpoint *endpoint, void *region) {
    (void)endpoint;
    fi_close(&((struct fid_mr *)region)->fid);
}

static struct ofi_access *access_of(struct ofi_operation *operation) {
    return container_of(operation, struct ofi_access, operation);
}

/* The packet holds the old value, the operand and the expected value. */
static ssize_t post_atomic(struct ofi_endpoint *self, struct ofi_access *access) {
    const struct sluice_access *request = access->request;
    uint64_t *words = (uint64_t *)access->packet->payload;
    void **descriptor = &access->packet->descriptor;
    words[1] = request->operand;
    words[2] = request->expected;
    struct fi_ioc old = {words, 1}, operand = {words + 1, 1}, expected = {words + 2, 1};
    struct fi_rma_ioc there = {request->region->word[0] + request->offset, 1,
                               request->region->word[1]};
    bool adds = request->operation == SLUICE_FETCH_ADD;
    struct fi_msg_atomic message = {.msg_iov = &operand,
                                    .desc = descriptor,
                                    .iov_count = 1,
                                    .addr = access->operation.connection->address,
                                    .rma_iov = &there,
                                    .rma_iov_count = 1,
                                    .datatype = FI_UINT64,
                                    .op = adds ? FI_SUM : FI_CSWAP,
                                    .context = &access->operation};
    if (adds) return fi_fetch_atomicmsg(self->ep, &message, &old, descriptor, 1, IN_PLACE);
    return fi_compare_atomicmsg(self->ep, &message, &expected, descriptor, 1, &old, descriptor, 1,
                                IN_PLACE);
}

static ssize_t post_piece(struct ofi_endpoint *self, struct ofi_operation *operation) {
    struct ofi_access *access = access_of(operation);
    const struct sluice_access *request = access->request;
    if (!request) return -FI_ECANCELED;
    bool is_put = request->operation == SLUICE_PUT;
    uint64_t most = access->uses_packet ? PAYLOAD_LIMIT : ofi.info->ep_attr->max_msg_size;
    uint64_t left = request->size - access->moved;
    struct iovec here = {(char *)request->buffer + access->moved, left < most ? left : most};
    void *descriptor = access->registration ? fi_mr_desc(access->registration->handle) : NULL;
    access->piece_size = here.iov_len;
    if (access->uses_packet) {
        if (!access->packet) {
            if (!(access->packet = ofi_packet_take(self))) return -FI_EAGAIN;
            if (is_put) memcpy(access->packet->payload, here.iov_base, here.iov_len);
        }
        here.iov_base = access->packet->payload;
        descriptor = access->packet->descriptor;
    }
    if (request->operation >= SLUICE_FETCH_ADD) return post_atomic(self, access);
    struct fi_rma_iov there = {request->region->word[0] + request->offset + access->moved,
                               here.iov_len, request->region->word[1]};
    struct fi_msg_rma message = {&here,  &descriptor, 1,         operation->connection->address,
                                 &there, 1,           operation, 0};
    return is_put ? fi_writemsg(self->ep, &message, IN_PLACE)
                  : fi_readmsg(self->ep, &message, FI_COMPLETION);
}

/* The provider owns the record until the operation completes. */
static void finish(struct ofi_endpoint *self, struct ofi_access *access, bool succeeded) {
    struct sluice_access *request = access->request;
    self->core->cache_release(access->registration);
    access->request = NULL;
    access->registration = NULL;
    list_remove(&access->node);
    if (access->is_posted) {
        list_append(&self->abandoned_accesses, &access->node);
        ofi_operation_cancel(&access->operation);
    } else {
        free(access);
    }
    if (request) request->done(request, succeeded);
}

/* A failure breaks the link, and the core hears of this access when it ends that. */
static void complete_piece(struct ofi_endpoint *self, struct ofi_operation *operation, size_t size,
                           const char *failure) {
    (void)size; /* only a receive's completion has one */
    struct ofi_access *access = access_of(operation);
    const struct sluice_access *request = access->request;
    if (access->packet) {
        if (request && !failure && request->operation != SLUICE_PUT)
            memcpy((char *)request->buffer + access->moved, access->packet->payload,
                   access->piece_size);
        ofi_packet_free(self, access->packet);
        access->packet = NULL;
    }
    access->moved += access->piece_size;
    access->is_posted = request && !failure && access->moved < request->size;
    if (access->is_posted)
        ofi_operation_start(self, operation);
    else if (!request || !failure)
        finish(self, access, true);
}

bool ofi_region_access(struct sluice_link *link, struct sluice_access *request) {
    struct ofi_connection *connection = link->state;
    struct ofi_endpoint *self = connection->endpoint;
    struct ofi_access *access = allocate_or_abort(sizeof *access, "a one-sided operation");
    bool is_short = request->size <= PAYLOAD_LIMIT;
    access->operation = (struct ofi_operation){
        .post = post_piece, .complete = complete_piece, .connection = connection};
    access->request = request;
    if (!is_short && self->cache)
        access->registration =
            self->core->cache_acquire(self->cache, request->buffer, request->size, request->memory);
    access->uses_packet = is_short || (self->cache && !access->registration);
    access->is_posted = true;
    list_append(&connection->accesses, &access->node);
    self->counters->ofi_window_accesses++;
    ofi_operation_start(self, &access->operation);
    return request->operation == SLUICE_PUT && is_short && access->packet;
}

void ofi_accesses_fail(struct ofi_connection *connection) {
    while (!list_is_empty(&connection->accesses))
        finish(connection->endpoint,
               container_of(list_pop(&connection->accesses), struct ofi_access, node), false);
}

void ofi_accesses_free(struct ofi_endpoint *self) {
    list_for_each_item (struct ofi_access, access, &self->abandoned_accesses) free(access);
}
