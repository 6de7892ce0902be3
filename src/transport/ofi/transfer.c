/* Large messages. The receiver posts a tagged receive on the user's buffer and tells the sender the
 * tag, so the provider never sees a large message before its receive, and moves it in its own best
 * way. With several cards the message is cut into a stripe for each. A stripe above the provider's
 * size limit goes in pieces, one after the other. */
#include "base/cpu.h"
#include "config/parameters.h"
#include "transport/ofi/ofi.h"

#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>

/* The words of the receiver's ticket. The last has a bit for each rail but the first. */
enum { TICKET_TAG, TICKET_PIECE_LIMIT, TICKET_RAILS };

/* A bulk's `state` is its first stripe. */
struct ofi_stripe {
    struct ofi_operation operation;
    struct sluice_bulk *bulk; /* NULL once the core has released it */
    struct ofi_stripe *next;  /* of the same bulk */
    struct sluice_registration *registration;
    fi_addr_t address;
    uint64_t tag, piece_limit, position, end;
    bool is_receive, is_posted, is_cancelled, has_moved;
    struct list node; /* in its connection's `transfers`, or its endpoint's `abandoned` */
};

static struct ofi_stripe *stripe_of(struct ofi_operation *operation) {
    return container_of(operation, struct ofi_stripe, operation);
}

static size_t piece_size(const struct ofi_stripe *stripe) {
    return min64(stripe->end - stripe->position, stripe->piece_limit);
}

static ssize_t post_piece(struct ofi_endpoint *rail, struct ofi_operation *operation) {
    struct ofi_stripe *stripe = stripe_of(operation);
    if (stripe->is_cancelled) return -FI_ECANCELED;
    char *piece = (char *)stripe->bulk->buffer + stripe->position;
    void *descriptor = stripe->registration ? fi_mr_desc(stripe->registration->handle) : NULL;
    if (stripe->is_receive)
        return fi_trecv(rail->ep, piece, piece_size(stripe), descriptor, FI_ADDR_UNSPEC,
                        stripe->tag, 0, operation);
    return fi_tsend(rail->ep, piece, piece_size(stripe), descriptor, stripe->address, stripe->tag,
                    operation);
}

static void complete_piece(struct ofi_endpoint *rail, struct ofi_operation *operation, size_t size,
                           const char *failure) {
    (void)size; /* both ends cut a message in the same places */
    struct ofi_stripe *stripe = stripe_of(operation);
    if (!failure && !stripe->is_cancelled) {
        stripe->position += piece_size(stripe);
        if (stripe->position < stripe->end) return ofi_operation_start(rail, operation);
        stripe->has_moved = true;
    }
    stripe->is_posted = false;
    rail->moving_stripes--;
    list_remove(&stripe->node);
    if (!stripe->bulk) return free(stripe);
    for (const struct ofi_stripe *each = stripe->bulk->state; each; each = each->next)
        if (!each->has_moved) return;
    rail->core->bulk_done(stripe->bulk, true);
}

/* Adds a copy of `model` to its bulk. False if memory cannot be had, or cannot be registered. */
static bool stripe_add(struct ofi_endpoint *rail, const struct ofi_stripe *model) {
    struct ofi_stripe *stripe = malloc(sizeof *stripe);
    if (!stripe) return false;
    struct sluice_bulk *bulk = model->bulk;
    *stripe = *model;
    stripe->operation.endpoint = rail;
    stripe->next = bulk->state;
    bulk->state = stripe;
    rail->tagged_receives += stripe->is_receive;
    if (!rail->cache) return true;
    stripe->registration =
        rail->core->cache_acquire(rail->cache, (char *)bulk->buffer + stripe->position,
                                  stripe->end - stripe->position, bulk->memory);
    return stripe->registration;
}

/* Posts all stripes or none. */
static bool transfer_start(struct sluice_link *link, struct sluice_bulk *bulk, bool is_receive,
                           const struct sluice_ticket *ticket) {
    struct ofi_connection *connection = link->state;
    uint32_t rails = ticket->word[TICKET_RAILS] | 1;
    struct ofi_stripe model = {
        .operation = {.post = post_piece, .complete = complete_piece, .connection = connection},
        .bulk = bulk,
        .tag = ticket->word[TICKET_TAG],
        .piece_limit = ticket->word[TICKET_PIECE_LIMIT],
        .is_receive = is_receive,
    };
    for (; rails; rails &= rails - 1) {
        int i = __builtin_ctz(rails);
        uint64_t left = bulk->size - model.end;
        model.position = model.end;
        model.end += min64(round_up(left / __builtin_popcount(rails) + 1, PAGE), left);
        model.address = i ? connection->rail_addresses[i] : connection->address;
        if (stripe_add(connection->endpoint->rails[i], &model)) continue;
        ofi_bulk_release(link->endpoint, bulk);
        return false;
    }
    for (struct ofi_stripe *each = bulk->state; each; each = each->next) {
        each->is_posted = true;
        each->operation.endpoint->moving_stripes++;
        list_append(&connection->transfers, &each->node);
        ofi_operation_start(each->operation.endpoint, &each->operation);
    }
    return true;
}

static uint64_t piece_limit(void) {
    size_t limit = parameters.btl_ofi_max_send_size, most = ofi.info->ep_attr->max_msg_size;
    return limit < most ? limit : most;
}

enum sluice_bulk_plan ofi_bulk_receive(struct sluice_link *link, struct sluice_bulk *bulk,
                                       const struct sluice_ticket *exposed,
                                       struct sluice_ticket *reply) {
    (void)exposed;
    struct ofi_endpoint *self = link->endpoint->state;
    /* The other half of the receive queue is for packets. No rail has more than the first. */
    if (self->tagged_receives >= ofi.info->rx_attr->size / 2) return SLUICE_BULK_FRAMES;
    /* The provider ignores as many high bits of a tag as its format has leading zeros. */
    uint64_t format = ofi.info->ep_attr->mem_tag_format;
    uint64_t mask = format ? UINT64_MAX >> __builtin_clzll(format) : UINT32_MAX;
    uint32_t further_rails = ofi_rails_choose(link->state, bulk->size) & ~1U;
    *reply = (struct sluice_ticket){{self->next_tag++ & mask, piece_limit(), further_rails}};
    if (!transfer_start(link, bulk, true, reply)) return SLUICE_BULK_FRAMES;
    self->counters->ofi_tagged_transfers++;
    self->counters->ofi_striped_transfers += further_rails != 0;
    return SLUICE_BULK_PUSH;
}

bool ofi_bulk_send(struct sluice_link *link, struct sluice_bulk *bulk,
                   const struct sluice_ticket *reply) {
    const struct ofi_connection *connection = link->state;
    uint64_t limit = reply->word[TICKET_PIECE_LIMIT];
    return limit > 0 && limit <= ofi.info->ep_attr->max_msg_size &&
           !(reply->word[TICKET_RAILS] >> connection->rail_count) &&
           transfer_start(link, bulk, false, reply);
}

/* The provider owns the struct until the operation completes. It can always withdraw a receive that
 * no message has matched; whether it stops one that is moving, or a send, is up to it. */
static void cancel(struct ofi_stripe *stripe) {
    stripe->is_cancelled = true;
    list_remove(&stripe->node);
    list_append(&stripe->operation.endpoint->abandoned, &stripe->node);
    ofi_operation_cancel(&stripe->operation);
}

void ofi_transfers_cancel(struct ofi_connection *connection) {
    list_for_each_item (struct ofi_stripe, stripe, &connection->transfers) cancel(stripe);
}

/* A receive is still posted if its sender sent frames instead. */
void ofi_bulk_release(struct sluice_endpoint *endpoint, struct sluice_bulk *bulk) {
    for (struct ofi_stripe *stripe; (stripe = bulk->state);) {
        bulk->state = stripe->next;
        stripe->bulk = NULL;
        stripe->operation.endpoint->tagged_receives -= stripe->is_receive;
        if (stripe->is_posted && !stripe->is_cancelled) cancel(stripe);
        endpoint->core->cache_release(stripe->registration);
        if (!stripe->is_posted) free(stripe);
    }
}

void ofi_transfers_free(struct ofi_endpoint *self) {
    list_for_each_item (struct ofi_stripe, stripe, &self->abandoned) free(stripe);
}
