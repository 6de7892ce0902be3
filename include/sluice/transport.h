/* The interface between Sluice and a transport, built in or out of tree.
 *
 * A transport carries frames to a peer, reliably and in order, and may offer a faster way to move
 * one large contiguous buffer. Matching, credits, datatypes and waiting are the core's work.
 *
 * The core calls a transport under its lock, so never from two threads at once. No function here
 * may block. A transport calls `deliver`, `place` and `link_accept` only from its `poll`, a watch
 * or a timer, and must expect the core to send from inside `deliver`, `place` and `bulk_done`. */
#ifndef SLUICE_TRANSPORT_H
#define SLUICE_TRANSPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SLUICE_TRANSPORT_VERSION 2
#define SLUICE_ADDRESS_LIMIT 512
#define SLUICE_SECRET_SIZE 32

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

/* The core makes one link for each peer in use. */
struct sluice_link {
    struct sluice_peer peer;
    void *state; /* the transport's */
};

/* One end of a large transfer. */
struct sluice_bulk {
    void *buffer;
    uint64_t size; /* at the sender, cut to the receiver's size before `bulk_send` */
    void *state;   /* the transport's; starts as NULL */
};

/* What one end tells the other about its buffer: an address and key, a tag, a slot. */
struct sluice_ticket {
    uint64_t word[3];
};

enum sluice_bulk_plan {
    SLUICE_BULK_FRAMES, /* declined: the core sends the data in frames */
    SLUICE_BULK_PULL,   /* the receiver fetches it alone, and calls `bulk_done` */
    SLUICE_BULK_PUSH,   /* `bulk_send` gets the reply; each end calls `bulk_done` */
    SLUICE_BULK_BOTH,   /* as PUSH, but the send also waits for the receiver's `bulk_done` */
};

/* A put or get, on memory that the peer has given to `region_open`. */
struct sluice_access {
    void *buffer;
    uint64_t size; /* never 0 */
    struct sluice_ticket region;
    uint64_t offset; /* in the region */
    bool is_write;
    void (*done)(struct sluice_access *access); /* call from `poll`, once the data is in place */
};

/* How a transport registers memory with its card, for reading and writing. */
struct sluice_registrar {
    /* Gets whole pages. Returns the transport's handle, or NULL with errno set; after ENOMEM the
     * cache unpins what is idle and tries again. */
    void *(*pin)(void *context, void *address, size_t size);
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
struct sluice_watch;
struct sluice_transport;

/* What the core does for a transport. */
struct sluice_core {
    struct sluice_peer self;
    bool one_host; /* all peers are on this host, unless `widen` is called later */

    /* Hands over a frame, whose memory the transport may reuse on return. False asks `poll` to
     * return soon because a wait has ended; frames that it leaves must keep `arm` from sleeping. */
    bool (*deliver)(struct sluice_link *link, const struct sluice_frame *frame,
                    const void *payload);
    /* The link to a peer that spoke first, on which `connect` has been called by now; NULL if the
     * peer is unknown or uses another transport. */
    struct sluice_link *(*link_accept)(const struct sluice_transport *transport,
                                       struct sluice_peer peer);
    /* The peer closed its end in good order. The core ignores this unless it needs the peer. */
    void (*link_closed)(struct sluice_link *link);
    /* The link is broken for good. Ends the job with `cause`, the peer's rank and both hosts. */
    void (*link_failed)(struct sluice_link *link, const char *cause);
    /* If a receiver under PULL or BOTH has not `moved` the data, the core resends it in frames. */
    void (*bulk_done)(struct sluice_bulk *bulk, bool moved);

    /* The key shared with a peer, SLUICE_SECRET_SIZE bytes; NULL if the peer is unknown. */
    const uint8_t *(*secret)(struct sluice_peer peer);
    /* The text of an --mca parameter, or NULL. */
    const char *(*parameter)(const char *name);
    /* Tells the user, once for the job and topic. */
    void (*warn)(const char *topic, const char *text);

    /* Calls `ready` while `fd` has any of the epoll events. NULL if that cannot be done. */
    struct sluice_watch *(*watch)(int fd, uint32_t events, void (*ready)(void *), void *argument);
    void (*unwatch)(struct sluice_watch *watch);

    /* A cache of registrations that are never stale. It copies `registrar`, and calls it only from
     * inside the core's calls. NULL if memory ran out. Release everything before closing it. */
    struct sluice_cache *(*cache_open)(const struct sluice_registrar *registrar);
    void (*cache_close)(struct sluice_cache *cache);
    /* NULL, with errno set, if the buffer cannot be registered: copy it instead. The buffer stays
     * mapped until the release, which accepts NULL. */
    struct sluice_registration *(*cache_acquire)(struct sluice_cache *cache, const void *address,
                                                 size_t size);
    void (*cache_release)(struct sluice_registration *registration);

    /* Since version 2, for a transport that sees a header before its payload: where the payload
     * will end up, or NULL. Put it there to spare a copy. `frame` is the link's next, and is to be
     * delivered as this leaves it, also after NULL. */
    void *(*place)(struct sluice_link *link, struct sluice_frame *frame);
};

enum sluice_open_result {
    SLUICE_OPEN_READY,
    SLUICE_OPEN_ABSENT,   /* no such device or library here: not worth a message */
    SLUICE_OPEN_UNUSABLE, /* the user is told why */
};

/* Filled in by a transport's `open`. */
struct sluice_endpoint {
    uint32_t frame_limit; /* the largest payload of a frame; at least 1024 */
    /* If set, a longer message goes in about eight parts of at least this size, so that the
     * receiver takes one out while the sender puts the next in. */
    uint32_t smallest_part;
    uint32_t eager_limit; /* the largest message to send before its receive is known */
    uint32_t address_size;
    uint8_t address[SLUICE_ADDRESS_LIMIT]; /* given to the peers' `reaches` and `connect` */
    char problem[512];                     /* why it is absent or unusable */
};

struct sluice_transport {
    uint32_t version; /* SLUICE_TRANSPORT_VERSION */
    const char *name;
    int priority; /* two ranks use the highest that both have opened */

    enum sluice_open_result (*open)(const struct sluice_core *core, struct sluice_endpoint *self);
    /* Optional: a job on one host is about to meet other jobs. May change the address; the old one
     * must go on working. */
    enum sluice_open_result (*widen)(struct sluice_endpoint *self);
    void (*close)(void);

    /* Optional: false if the two addresses cannot meet. Both ends must give the same answer. */
    bool (*reaches)(const void *address, size_t size);
    /* Starts a link. Both ends may do so at once. Failures go to `link_failed`. */
    void (*connect)(struct sluice_link *link, const void *address, size_t size);
    /* Optional: false while committed frames would still be lost by `disconnect`. */
    bool (*is_flushed)(struct sluice_link *link);
    void (*disconnect)(struct sluice_link *link);

    /* Space for the payload of `frame`, or NULL if there is none yet; then room for it must end a
     * sleep. A reservation is committed before any other call. */
    void *(*reserve)(struct sluice_link *link, const struct sluice_frame *frame);
    /* The frame must leave with no further call, unless the link is congested or `poll` is due. */
    void (*commit)(struct sluice_link *link);
    /* Optional: reserve, copy and commit in one call; false if there is no room. */
    bool (*send)(struct sluice_link *link, const struct sluice_frame *frame, const void *payload);

    bool (*poll)(void);   /* true if anything happened */
    bool (*arm)(void);    /* optional: make news fire a watch; false if sleep is not safe now */
    void (*disarm)(void); /* optional */

    /* The rest is optional. The sender may expose its buffer before the receive is known. */
    bool (*bulk_expose)(struct sluice_link *link, struct sluice_bulk *bulk,
                        struct sluice_ticket *ticket);
    /* `exposed` is NULL if the sender made no ticket, or the receiver had no room to keep it. The
     * sender's buffer is contiguous too. This function does not itself call `bulk_done`. */
    enum sluice_bulk_plan (*bulk_receive)(struct sluice_link *link, struct sluice_bulk *bulk,
                                          const struct sluice_ticket *exposed,
                                          struct sluice_ticket *reply);
    /* False declines a PUSH; the core then sends frames. */
    bool (*bulk_send)(struct sluice_link *link, struct sluice_bulk *bulk,
                      const struct sluice_ticket *reply);
    /* Called at the end for each bulk whose `state` is set, however its data moved. */
    void (*bulk_release)(struct sluice_link *link, struct sluice_bulk *bulk);

    /* Optional, all three or none: windows that peers read and write with no help from this rank.
     * NULL declines, and the window's puts and gets are then messages. */
    void *(*region_open)(void *address, size_t size, struct sluice_ticket *ticket);
    void (*region_close)(void *region);
    /* Accesses need keep no order. True if it has copied a put's data already. */
    bool (*region_access)(struct sluice_link *link, struct sluice_access *access);
};

/* A transport outside the tree is a shared library that defines this. */
extern __attribute__((visibility("default"))) const struct sluice_transport sluice_transport_plugin;

#endif
