/* libibverbs, loaded at run time, and the ports that this rank uses. */
#pragma once

#include "base/compiler.h"
#include "sluice/transport.h"

#include <infiniband/verbs.h>

enum {
    SEND_DEPTH = 64,      /* work requests on one connection */
    CHUNKS_IN_FLIGHT = 4, /* of one large message, put or get */
    MOST_RAILS = 4,       /* ports that one rank uses */
    MOST_INLINE = 220,    /* fills four 64-byte blocks of a common card's send queue */
};

/* The rest of the interface is inline, and calls through the device's context. */
// clang-format off
#define VERBS_FUNCTIONS(EACH)                                                                      \
    EACH(get_device_list) EACH(free_device_list) EACH(open_device) EACH(close_device)              \
    EACH(query_device) EACH(query_port) EACH(query_pkey) EACH(alloc_pd) EACH(dealloc_pd)           \
    EACH(reg_mr_iova2) EACH(dereg_mr)                                                              \
    EACH(create_comp_channel) EACH(destroy_comp_channel) EACH(create_cq)                           \
    EACH(destroy_cq) EACH(get_cq_event) EACH(ack_cq_events) EACH(create_srq) EACH(destroy_srq)     \
    EACH(create_qp) EACH(modify_qp) EACH(destroy_qp) EACH(create_ah) EACH(destroy_ah)              \
    EACH(get_async_event) EACH(ack_async_event) EACH(wc_status_str) EACH(event_type_str)
// clang-format on

struct verbs_library {
#define DECLARE(name) __typeof__(ibv_##name) *name; // NOLINT(bugprone-macro-parentheses): a field
    VERBS_FUNCTIONS(DECLARE)
#undef DECLARE
    __typeof__(_ibv_query_gid_ex) *query_gid_ex;
    int (*is_fork_initialized)(void);             /* NULL before rdma-core 35 */
    __typeof__(ibv_reg_dmabuf_mr) *reg_dmabuf_mr; /* NULL before rdma-core 34 */
};

/* How a port is found on its network. This and the next travel as they are. */
struct verbs_port {
    uint8_t gid[16];
    uint16_t lid, partition;
    uint8_t gid_type; /* enum ibv_gid_type: InfiniBand, or a version of RoCE */
    uint8_t mtu;
};

/* Where an endpoint's greetings go. */
struct verbs_address {
    struct verbs_port port;
    uint16_t unused;
    uint32_t greeting_qp, buffer_size;
};

struct verbs_device {
    struct ibv_device *card;
    struct ibv_device_attr limits;
    struct ibv_port_attr port;
    uint8_t port_number, gid_index;
    uint16_t partition_index;
    struct verbs_port address;
    char name[IBV_SYSFS_NAME_MAX + 8]; /* "mlx5_0:1" */
};

/* What the endpoints share. Channel 0 sets it up, and messages only read it. */
struct verbs_shared {
    struct verbs_library ibv;
    struct ibv_device **cards;
    /* The first carries the frames. The others carry only stripes of large messages. */
    struct verbs_device devices[MOST_RAILS];
    int device_count;
    uint32_t buffer_size;
    uint32_t chunk_size; /* how much of a program's buffer is registered and moved at a time */
    int64_t locked_limit;
    bool is_checked;                       /* by valgrind or MemorySanitizer */
    OWN_LINE _Atomic int64_t windows_size; /* of all channels; it orders nothing */
};

extern HIDDEN struct verbs_shared verbs;

/* Chooses the ports, or fills in `endpoint->problem`. */
enum sluice_open_result verbs_device_open(struct sluice_endpoint *endpoint);
void verbs_device_close(void);

/* NULL if the two ports may reach each other, or else how they differ. */
const char *verbs_ports_differ(const struct verbs_port *one, const struct verbs_port *other);
struct ibv_ah_attr verbs_path_to(const struct verbs_device *from, const struct verbs_port *to);
/* Whether the card would still reach this memory's pages after the program has forked. */
bool verbs_survives_fork(const void *address, size_t size);

struct verbs_words {
    char text[256];
};

/* The words for an errno from making a queue or registering memory, with the remedy. */
struct verbs_words verbs_cause(int error);
