/* What the files of the libfabric transport share.
 *
 *   library.c     loading libfabric without letting it touch the process
 *   provider.c    choosing a provider and a device
 *   ofi.c         an endpoint, and the entry points
 *   operation.c   buffers, posting, and completions
 *   rail.c        further cards, and which of them reach a peer
 *   connection.c  frames, in order, on untagged messages
 *   transfer.c    large messages, on the provider's tagged path
 *   region.c      puts, gets and atomics on windows
 *
 * One reliable, connectionless endpoint serves all of a channel's peers. Each has a domain of its
 * own, so under FI_THREAD_DOMAIN channels run in parallel and the provider needs no lock. */
#pragma once

#include "base/map.h"
#include "transport/endpoint.h"

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

enum {
    /* Below the size at which providers start a rendezvous of their own, which would need the
     * sender to keep polling. */
    PACKET_SIZE = 16000,
    PROVIDER_NAME_SIZE = 40,
    RAIL_LIMIT = 4,
    SMALLEST_STRIPE = 128 << 10,
};

/* What an endpoint publishes. Only the used part of `names` travels. */
struct ofi_address {
    char version[24]; /* first in every release */
    char provider[PROVIDER_NAME_SIZE];
    uint64_t loopback_id; /* 0 unless the endpoint is on loopback */
    uint32_t rail_count, name_size;
    uint8_t names[256]; /* the provider's name of each rail, one after the other */
};

/* The few functions that libfabric exports; the rest are reached through its objects. */
struct ofi_library {
    __typeof__(fi_version) *version;
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
};

/* What the endpoints share. Channel 0 sets it up, and it is then only read. */
struct ofi_shared {
    struct ofi_library fi;
    struct fi_info *info;                          /* the chosen provider and device */
    struct fi_info *further_cards[RAIL_LIMIT - 1]; /* to stripe over, up to the first NULL */
    bool takes_gpus;                               /* every card has FI_HMEM */
    const char *monitor; /* what FI_MR_CACHE_MONITOR was when libfabric read it */
};

extern HIDDEN struct ofi_shared ofi;

/* All of it is under the lock of its channel. */
struct ofi_endpoint {
    OWN_LINE struct sluice_endpoint *base;
    const struct sluice_core *core;
    struct engine *engine;
    struct counters *counters;
    struct ofi_address address;
    struct fi_info *info;
    /* Of a channel's first endpoint: itself, and one for each further card. Those have only the
     * first entry, and no connections. */
    struct ofi_endpoint *rails[RAIL_LIMIT];
    int rail_count;
    unsigned polls;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_cq *queue;
    struct fid_ep *ep;
    struct sluice_cache *cache; /* NULL if the provider needs no registration */

    /* ofi.c */
    struct watch queue_watch;
    struct timer wake_timer;
    bool is_armed;
    bool needs_wake_timer; /* the queue has no descriptor that tells whether there is news */

    /* operation.c */
    struct ofi_slab *slabs;
    struct list free_packets, stalled;
    uint64_t next_key;

    /* connection.c */
    struct ofi_connection **connections; /* by slot, which is never used twice */
    size_t slot_count;
    size_t drained_slots; /* `is_drained` waits for none below this */
    struct map inserted;  /* each fi_addr_t plus 1, by the hash of the peer's address */
    struct ofi_packet *reserved;
    bool is_accepting; /* the new connection is about to answer */
    bool is_closing;

    /* transfer.c */
    uint64_t next_tag;
    size_t tagged_receives, moving_stripes;
    struct list abandoned; /* transfers that the core has given up, and the provider has not */
    struct list abandoned_accesses; /* region.c: the same */
};

/* Anything that is posted to the provider. */
struct ofi_operation {
    struct fi_context2 context; /* the provider's, and first, so that a completion points here */
    ssize_t (*post)(struct ofi_endpoint *self, struct ofi_operation *operation);
    /* `failure` is NULL if all went well. */
    void (*complete)(struct ofi_endpoint *self, struct ofi_operation *operation, size_t size,
                     const char *failure);
    struct list node; /* among the free, the stalled, or a connection's early arrivals */
    struct ofi_connection *connection;
    struct ofi_endpoint *endpoint; /* where it was started */
};

/* How a sender names a connection at its peer. The cookie is random, so strangers cannot. */
struct ofi_name {
    uint64_t cookie;
    uint64_t slot;
};

struct ofi_header {
    uint64_t cookie;
    uint32_t slot;
    uint16_t sequence;
    uint16_t acknowledged; /* the next sequence number that the sender of this packet expects */
    struct sluice_frame frame;
};

enum { PAYLOAD_LIMIT = PACKET_SIZE - sizeof(struct ofi_header) };

struct ofi_packet {
    struct ofi_operation operation;
    void *descriptor;
    struct ofi_header header;
    char payload[PAYLOAD_LIMIT];
};

/* The transport's side of a link, which it outlives until the goodbyes have been exchanged. */
struct ofi_connection {
    struct ofi_endpoint *endpoint;
    struct sluice_link *link; /* NULL after `disconnect` */
    fi_addr_t address;
    /* rail.c */
    fi_addr_t rail_addresses[RAIL_LIMIT]; /* from 1 on */
    int rail_count;                       /* that both ends have */
    uint32_t heard_rails, missed_stripes;
    bool has_probed;

    struct ofi_name own, remote; /* the latter's cookie is 0 until the peer's hello */
    uint16_t next_to_send, next_to_deliver;
    uint16_t acknowledged, reported; /* by the peer, and to it */
    int unfinished, stalled;         /* operations */
    struct list early;               /* packets that completed before an earlier one */
    struct list transfers;           /* those that the provider is working on */
    struct list accesses;            /* to windows, that the core has yet to hear the end of */
    bool is_known; /* the peer has used this end's name, so it will answer a goodbye */
    bool said_goodbye, heard_goodbye;
    bool is_overdue;    /* the endpoint may close without waiting for it any longer */
    struct timer timer; /* repeats the hello, reports the failure, or makes it overdue */
    int64_t delay_ns;   /* of the timer, where that doubles */
    bool is_foreign;    /* the peer is in another job */
    int64_t left_ns;    /* the time of `disconnect` */
    char *failure;
};

extern HIDDEN const struct sluice_transport ofi_transport;

/* library.c. Runs `start`, with libfabric loaded, and then undoes what it did to the process. */
int ofi_library_run(int (*start)(struct ofi_endpoint *), struct ofi_endpoint *self);
/* Turns the result of a libfabric call into an error class, with a sentence. */
int ofi_check(const struct ofi_endpoint *self, ssize_t result, const char *action);

/* provider.c */
bool ofi_hardware_is_present(void);
/* Whether the job may get a provider that needs libfabric's own registration cache. */
bool ofi_provider_needs_monitor(void);
/* Sets `ofi.info` and `ofi.further_cards`. */
int ofi_provider_choose(const struct sluice_core *core, bool software_too);
/* Replaces the offer by one of the same card with further capabilities, if there is one. */
bool ofi_offer_widen(struct fi_info **info, uint64_t capabilities);
void ofi_provider_ask_for_gpus(void);
void ofi_provider_forget(void);
bool ofi_is_on_loopback(const struct fi_info *info);

/* operation.c */
/* NULL, with errno set, if it fails. Close the region with fi_close(). */
struct fid_mr *ofi_memory_register(struct ofi_endpoint *self, void *address, size_t size,
                                   struct sluice_memory memory, uint64_t access, uint64_t key);
int ofi_operations_open(struct ofi_endpoint *self);
/* Closes the provider's endpoint too. */
void ofi_operations_close(struct ofi_endpoint *self);
bool ofi_operations_poll(struct ofi_endpoint *self);
void ofi_operation_start(struct ofi_endpoint *self, struct ofi_operation *operation);
void ofi_operation_cancel(struct ofi_operation *operation);
/* NULL if there can be no more. */
struct ofi_packet *ofi_packet_take(struct ofi_endpoint *self);
void ofi_packet_free(struct ofi_endpoint *self, struct ofi_packet *packet);
void ofi_packet_send(struct ofi_connection *connection, struct ofi_packet *packet);
/* Gives it to the provider, to receive into. */
void ofi_packet_post(struct ofi_endpoint *self, struct ofi_packet *packet);

/* connection.c */
void ofi_connect(struct sluice_link *link, const void *published, size_t size);
void ofi_disconnect(struct sluice_link *link);
void *ofi_reserve(struct sluice_link *link, const struct sluice_frame *frame);
void ofi_commit(struct sluice_link *link);
bool ofi_is_flushed(struct sluice_link *link);
bool ofi_is_drained(struct sluice_endpoint *endpoint);
void ofi_packet_arrived(struct ofi_endpoint *self, struct ofi_packet *packet, size_t size);
/* One of its operations has ended. This may free it. */
void ofi_connection_finish(struct ofi_connection *connection, const char *failure);
/* Whether there is no point in trying again to post its operations. */
bool ofi_connection_is_dead(const struct ofi_connection *connection);
void ofi_connections_free(struct ofi_endpoint *self);

/* rail.c */
bool ofi_rails_probe(struct sluice_link *link, struct sluice_bulk *bulk,
                     struct sluice_ticket *ticket);
/* A bit for each rail on which to receive a message. */
uint32_t ofi_rails_choose(struct ofi_connection *connection, uint64_t size);

/* transfer.c */
enum sluice_bulk_plan ofi_bulk_receive(struct sluice_link *link, struct sluice_bulk *bulk,
                                       const struct sluice_ticket *exposed,
                                       struct sluice_ticket *reply);
bool ofi_bulk_send(struct sluice_link *link, struct sluice_bulk *bulk,
                   const struct sluice_ticket *reply);
void ofi_bulk_release(struct sluice_endpoint *endpoint, struct sluice_bulk *bulk);
void ofi_transfers_cancel(struct ofi_connection *connection);
/* Call once the provider's endpoint is closed. */
void ofi_transfers_free(struct ofi_endpoint *self);

/* region.c. The first replaces `ofi.info` if its device has one-sided operations worth using. */
void ofi_regions_ask(void);
uint32_t ofi_region_operations(struct ofi_endpoint *self);
void *ofi_region_open(struct sluice_endpoint *endpoint, void *address, size_t size,
                      struct sluice_memory memory, struct sluice_ticket *ticket);
void ofi_region_close(struct sluice_endpoint *endpoint, void *region);
bool ofi_region_access(struct sluice_link *link, struct sluice_access *request);
void ofi_accesses_fail(struct ofi_connection *connection);
/* Call once the provider's endpoint is closed. */
void ofi_accesses_free(struct ofi_endpoint *self);
