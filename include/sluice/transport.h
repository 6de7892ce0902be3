/* The interface between Sluice and a transport, built in or out of tree.
 *
 * A transport carries frames to a peer, reliably and in order, and may offer a faster way to move
 * one large contiguous buffer. Matching, credits, datatypes and waiting are the core's work.
 *
 *   process  --has-->  channels  --each has-->  one endpoint of each transport  --has-->  links
 *
 * A link joins two endpoints of the same channel number in two processes. The core calls an
 * endpoint under its channel's lock, so never from two threads at once, but different endpoints run
 * in parallel: keep what changes in `state`. `open`, `widen` and `close` run while no other
 * endpoint does, so they may set up what the endpoints share, such as a device.
 *
 * No function here may block. A transport calls `deliver`, `place` and `link_accept` only from its
 * `poll`, a watch or a timer, and must expect the core to send from inside `deliver`, `place` and
 * `bulk_done`.
 *
 * The core allocates every struct but `struct sluice_transport` and `struct sluice_registrar`, so
 * later releases can add fields at their ends with no new version. */
#ifndef SLUICE_TRANSPORT_H
#define SLUICE_TRANSPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SLUICE_TRANSPORT_VERSION 3
#define SLUICE_ADDRESS_LIMIT 512
#define SLUICE_SECRET_SIZE 32
#define SLUICE_TICKET_WORDS 15

struct sluice_peer {
    uint64_t job;
    int32_t rank;
};

/* A frame is this header and `length` bytes of payload. Only the core reads the other fields. */
struct sluice_frame {
    uint32_t length;
    uint32_t kind; /* never 0, so a transport may mark frames of its own with 0 */
    uint64_t word[2];
};

/* The core makes one link for each peer that a channel talks to. */
struct sluice_link {
    struct sluice_peer peer;
    struct sluice_endpoint *endpoint;
    void *state; /* the transport's */
    /* Set before `disconnect` if the peer is lost, so that no farewell will come from it. */
    bool has_failed;
};

enum sluice_memory_kind { SLUICE_MEMORY_HOST, SLUICE_MEMORY_CUDA, SLUICE_MEMORY_ROCM };

/* Where a buffer lies. A transport is given only the kinds that its endpoint lists in
 * `memory_kinds`. Frames, their payloads and windows are always in host memory. */
struct sluice_memory {
    enum sluice_memory_kind kind;
    int32_t device; /* the core's number for the device and context; 0 for the host */
};

/* One end of a large transfer. */
struct sluice_bulk {
    void *buffer;
    uint64_t size; /* at the sender, cut to the receiver's size before `bulk_send` */
    void *state;   /* the transport's; starts as NULL */
    struct sluice_memory memory;
};

/* What one end tells the other about its buffer, such as an address and a key for each card. It
 * starts zeroed, and zero words at its end do not travel, so a short ticket costs little. */
struct sluice_ticket {
    uint64_t word[SLUICE_TICKET_WORDS];
};

enum sluice_bulk_plan {
    SLUICE_BULK_FRAMES, /* declined: the core sends the data in frames */
    SLUICE_BULK_PULL,   /* the receiver fetches it alone, and calls `bulk_done` */
    SLUICE_BULK_PUSH,   /* `bulk_send` gets the reply; each end calls `bulk_done` */
    SLUICE_BULK_BOTH,   /* as PUSH, but the send also waits for the receiver's `bulk_done` */
    SLUICE_BULK_EITHER, /* as BOTH, unless `bulk_send` declines; the core then sends frames */
};

/* The atomic operations work on one aligned 64-bit integer, and put its old value in `buffer`. */
enum sluice_operation { SLUICE_GET, SLUICE_PUT, SLUICE_FETCH_ADD, SLUICE_COMPARE_SWAP };

/* An operation on memory that the peer has given to `region_open`. */
struct sluice_access {
    enum sluice_operation operation; /* one that the endpoint lists in `operations` */
    void *buffer;
    uint64_t size; /* never 0 */
    struct sluice_memory memory;
    const struct sluice_ticket *region; /* valid until `done` */
    uint64_t offset;                    /* in the region */
    uint64_t operand, expected;         /* of an atomic operation */
    /* Call it from `poll` once the data is in place, or from `disconnect` if it never will be. */
    void (*done)(struct sluice_access *access, bool succeeded);
};

/* How a transport registers memory with its card, for reading and writing. */
struct sluice_registrar {
    /* Gets whole pages. Returns the transport's handle, or NULL with errno set; after ENOMEM the
     * cache unpins what is idle and tries again. */
    void *(*pin)(void *context, void *address, size_t size, struct sluice_memory memory);
    void (*unpin)(void *context, void *handle);
    void *context;
};

/* Registered pages that hold a buffer, and perhaps more. */
struct sluice_registration {
    void *address;
    size_t size;
    void *handle; /* from `pin` */
};

struct sluice_cache;
struct sluice_timer;
struct sluice_watch;

/* What the core does for a transport. Call each function under the lock of the endpoint that it
 * concerns, which means from one of that endpoint's functions, watches or timers. */
struct sluice_core {
    struct sluice_peer self;
    int32_t job_size;               /* in ranks */
    int32_t local_rank, local_size; /* among the job's ranks on this host */
    bool one_host;                  /* all peers are on this host, unless `widen` is called later */

    /* Hands over a frame, whose memory the transport may reuse on return. False asks `poll` to
     * return soon, as a wait may be over; frames that it leaves must keep `arm` from sleeping. */
    bool (*deliver)(struct sluice_link *link, const struct sluice_frame *frame,
                    const void *payload);
    /* For a transport that sees a header before its payload: where the payload will end up, or
     * NULL. Put it there to spare a copy. `frame` is the link's next, and is to be delivered as
     * this leaves it, also after NULL. */
    void *(*place)(struct sluice_link *link, struct sluice_frame *frame);
    /* If a receiver that fetches the data has not `moved` it, the core resends it in frames. */
    void (*bulk_done)(struct sluice_bulk *bulk, bool moved);

    /* The link to a peer that spoke first; NULL if the peer is unknown, uses another transport, or
     * its link has failed. If the link is new, `connect` has been called with `address`, which is
     * whatever the transport has learnt from the caller, and may be NULL. */
    struct sluice_link *(*link_accept)(struct sluice_endpoint *endpoint, struct sluice_peer peer,
                                       const void *address, size_t size);
    /* The peer closed its end in good order. The core ignores this unless it needs the peer. */
    void (*link_closed)(struct sluice_link *link);
    /* The link is broken for good, for a `cause` that the user is told. This may return. The core
     * then sends nothing more on it, and soon calls `disconnect`, from outside the transport.
     * The endpoint's other links must go on working. */
    void (*link_failed)(struct sluice_link *link, const char *cause);

    /* The key shared with a peer, SLUICE_SECRET_SIZE bytes; NULL if the peer is unknown. */
    const uint8_t *(*secret)(struct sluice_peer peer);
    /* The text of an --mca parameter, or NULL. */
    const char *(*parameter)(const char *name);
    /* Tells the user, once for the job and topic. */
    void (*warn)(const char *topic, const char *text);

    /* Calls `ready` while `fd` has any of the epoll events. NULL if that cannot be done. */
    struct sluice_watch *(*watch)(struct sluice_endpoint *endpoint, int fd, uint32_t events,
                                  void (*ready)(void *), void *argument);
    void (*unwatch)(struct sluice_watch *watch);
    /* Calls `fire` once, some time after the delay, unless it is stopped first. The timer is gone
     * by the time it fires. NULL if memory ran out. */
    struct sluice_timer *(*timer_start)(struct sluice_endpoint *endpoint, int64_t delay_ns,
                                        void (*fire)(void *), void *argument);
    void (*timer_stop)(struct sluice_timer *timer);

    /* An endpoint's cache of registrations that are never stale. It copies `registrar`, and calls
     * it only from inside the core's calls. NULL if memory ran out. Release everything before
     * closing it. */
    struct sluice_cache *(*cache_open)(struct sluice_endpoint *endpoint,
                                       const struct sluice_registrar *registrar);
    void (*cache_close)(struct sluice_cache *cache);
    /* NULL, with errno set, if the buffer cannot be registered: copy it instead. The buffer stays
     * mapped until the release, which accepts NULL. */
    struct sluice_registration *(*cache_acquire)(struct sluice_cache *cache, const void *address,
                                                 size_t size, struct sluice_memory memory);
    void (*cache_release)(struct sluice_registration *registration);

    /* For an endpoint with `proves_routes`: the peer has answered on this link. Call it from
     * `poll`, a watch or a timer. Further calls do nothing. */
    void (*link_proved)(struct sluice_link *link);
};

enum sluice_open_result {
    SLUICE_OPEN_READY,
    SLUICE_OPEN_ABSENT,   /* no such device or library here: not worth a message */
    SLUICE_OPEN_UNUSABLE, /* the user is told why */
};

/* One transport in one channel. It stays at one address from `open` to `close`. */
struct sluice_endpoint {
    /* Set by the core. Channel 0 is opened first and closed last. */
    const struct sluice_core *core;
    const struct sluice_transport *transport;
    int32_t channel;
    /* Channel 0's endpoint of this transport, which may hold what all share; NULL in channel 0. */
    const struct sluice_endpoint *first;

    /* Zero at first, and set by `open`. */
    void *state;
    uint32_t frame_limit; /* the largest payload of a frame; at least 1024 */
    /* If set, a longer message goes in about eight parts of at least this size, so that the
     * receiver takes one out while the sender puts the next in. */
    uint32_t smallest_part;
    uint32_t eager_limit;  /* the largest message to send before its receive is known */
    uint32_t memory_kinds; /* 1 << kind for each kind that it moves besides host memory */
    uint32_t operations; /* 1 << operation for each that `region_access` has besides get and put */
    uint32_t address_size;
    uint8_t address[SLUICE_ADDRESS_LIMIT]; /* given to the peers' `reaches` and `connect` */
    char problem[512];                     /* why it is absent or unusable */
    /* The core sends nothing on a link before `link_proved`. If the link fails first, or stays
     * silent although the peer is polling, both ends disconnect it and try their next transport. */
    bool proves_routes;
    /* Optional, from `open`. Once a rank that is exchanging has sent so many bytes in long eager
     * messages with no poll between them, it offers further ones as bulk transfers. */
    uint32_t eager_burst;
};

struct sluice_transport {
    uint32_t version; /* SLUICE_TRANSPORT_VERSION */
    uint32_t size;    /* sizeof(struct sluice_transport); later fields count as NULL */
    const char *name;
    int priority; /* two ranks use the highest that both have opened */

    enum sluice_open_result (*open)(struct sluice_endpoint *endpoint);
    /* Optional: a job on one host is about to meet other jobs. May change the address; the old one
     * must go on working. */
    enum sluice_open_result (*widen)(struct sluice_endpoint *endpoint);
    /* Optional: all links are disconnected. False while `close` would still lose frames, or leave a
     * peer without its farewell. The core polls and sleeps until it is true, so whatever makes it
     * true must end a sleep. It may stay false for as long as the peer lives. */
    bool (*is_drained)(struct sluice_endpoint *endpoint);
    void (*close)(struct sluice_endpoint *endpoint);

    /* Optional: false if the two addresses cannot meet. Both ends must give the same answer. */
    bool (*reaches)(struct sluice_endpoint *endpoint, const void *address, size_t size);
    /* Starts a link. Both ends may do so at once. Failures go to `link_failed`. */
    void (*connect)(struct sluice_link *link, const void *address, size_t size);
    /* Optional: false while committed frames would still be lost by `disconnect`. */
    bool (*is_flushed)(struct sluice_link *link);
    /* Ends a link, which the core may free on return. If the link has failed, transfers may still
     * be under way: the transport stops touching their buffers before it returns, and calls
     * `bulk_done` for none of them. `bulk_release` follows for each. */
    void (*disconnect)(struct sluice_link *link);

    /* Space for the payload of `frame`, or NULL if there is none yet; then room for it must end a
     * sleep. A reservation is committed before any other call. */
    void *(*reserve)(struct sluice_link *link, const struct sluice_frame *frame);
    /* The frame must leave with no further call, unless the link is congested or `poll` is due. */
    void (*commit)(struct sluice_link *link);
    /* Optional: reserve, copy and commit in one call; false if there is no room. */
    bool (*send)(struct sluice_link *link, const struct sluice_frame *frame, const void *payload);

    /* True if anything happened. Optional for a transport that works from watches alone. */
    bool (*poll)(struct sluice_endpoint *endpoint);
    /* Optional: makes news fire a watch; false if sleep is not safe now. */
    bool (*arm)(struct sluice_endpoint *endpoint);
    void (*disarm)(struct sluice_endpoint *endpoint); /* optional */

    /* Optional, both or neither: a receive that waits for one peer watches that link alone for a
     * moment, and needs no request. `peek` is false while nothing has come. Then it gives the
     * link's next frame and its payload, or a NULL frame to ask for a `poll`. `consume` drops that
     * frame. */
    bool (*peek)(struct sluice_link *link, const struct sluice_frame **frame, const void **payload);
    void (*consume)(struct sluice_link *link);

    /* The rest is optional. The sender may expose its buffer before the receive is known. */
    bool (*bulk_expose)(struct sluice_link *link, struct sluice_bulk *bulk,
                        struct sluice_ticket *ticket);
    /* `exposed` is NULL if the sender made no ticket, or the receiver had no room to keep it. The
     * sender's buffer is contiguous too. This function does not itself call `bulk_done`. */
    enum sluice_bulk_plan (*bulk_receive)(struct sluice_link *link, struct sluice_bulk *bulk,
                                          const struct sluice_ticket *exposed,
                                          struct sluice_ticket *reply);
    /* False declines a PUSH or an EITHER; the core then sends frames. */
    bool (*bulk_send)(struct sluice_link *link, struct sluice_bulk *bulk,
                      const struct sluice_ticket *reply);
    /* Called at the end for each bulk whose `state` is set, however its data moved. */
    void (*bulk_release)(struct sluice_endpoint *endpoint, struct sluice_bulk *bulk);

    /* Optional, all three or none: windows that peers read and write with no help from this rank.
     * NULL declines, and the window's operations are then messages. The core may open a region from
     * inside `deliver`. Atomics on a region must be atomic among all peers, but need not be with
     * the CPU's. */
    void *(*region_open)(struct sluice_endpoint *endpoint, void *address, size_t size,
                         struct sluice_memory memory, struct sluice_ticket *ticket);
    void (*region_close)(struct sluice_endpoint *endpoint, void *region);
    /* Accesses need keep no order, but one that starts after another's `done`, or inside it, must
     * see its effect. True if it has copied a put's data already. */
    bool (*region_access)(struct sluice_link *link, struct sluice_access *access);

    /* Optional, for `sluice_info --network`: the name of each of this rank's cards that a connected
     * link uses, and NULL for an index past the last. */
    const char *(*card_name)(struct sluice_link *link, int index);
};

/* A transport outside the tree is a shared library that defines this. */
extern __attribute__((visibility("default"))) const struct sluice_transport sluice_transport_plugin;

#endif
