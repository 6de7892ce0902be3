/* What the files of the TCP transport share.
 *
 *   tcp.c               opening an endpoint, its address, and the entry points
 *   dial.c, listen.c    the two sides of the handshake (handshake.h), which yields one socket
 *   stream.c            the life of a link's socket, from connecting to draining
 *   poll.c              which sockets a poll looks at
 *   send.c, receive.c   frames and large transfers on that socket
 *   record.c            encryption, between those and the socket
 *   cards.c, rail.c     which cards a link uses, and its further sockets on all but the first
 *
 * Each channel has its own endpoint, with its own listener, sockets and buffers. Everything here
 * belongs to one endpoint and is used under the lock of its channel.
 *
 * On the wire a frame is its header and its payload, padded to 8 bytes. A large transfer is a
 * series of chunks, each a header and raw bytes, so that frames can pass between them. Filler,
 * which is bare headers, may come before either. */
#pragma once

#include "os/cipher.h"
#include "os/socket.h"
#include "transport/endpoint.h"
#include "transport/question.h"

/* The transport's own frames have kind 0 and one of these in word[0]. A chunk has its offset there
 * too, shifted by OFFSET_SHIFT, and its transfer's number in word[1]. */
enum tcp_control { CONTROL_CHUNK, CONTROL_LAST_CHUNK, CONTROL_GOODBYE, CONTROL_FILLER };

enum {
    HEADER_SIZE = sizeof(struct sluice_frame),
    FRAME_ALIGNMENT = 8,
    CHUNK_LIMIT = 4 << 20,
    STRIPE = 256 << 10, /* the chunk of a link that has rails */
    OFFSET_SHIFT = 8,
    /* Set in a header's length: the sender's kernel may hold frames until this one is
     * acknowledged. */
    LENGTH_IN_BURST = 1 << 30,
    TCP_MILLISECOND_NS = 1000000,
    TCP_SECOND_NS = 1000 * TCP_MILLISECOND_NS,
};

/* What an endpoint publishes. Only the used part of the list travels. */
struct tcp_address {
    char version[24]; /* first in every release */
    uint64_t loopback_id;
    uint32_t timeout_s; /* its btl_tcp_timeout, which a job that it meets need not share */
    uint16_t port;
    uint16_t probe_port; /* refuses connections, which shows that the host is up; 0 if none */
    struct address_list list;
};

/* Bytes on their way to or from a socket. A stream holds a buffer only while it is not empty. */
struct tcp_buffer {
    size_t start, end;
    char bytes[];
};

/* One end of a large transfer. */
struct tcp_transfer {
    struct list node;
    struct sluice_bulk *bulk;
    uint64_t number;       /* chosen by the receiver */
    uint64_t begun, moved; /* the bytes of all chunks so far, and those that have moved */
    uint64_t end;          /* of the last chunk, once that has begun; until then UINT64_MAX */
};

/* One direction of a stream. */
struct tcp_direction {
    struct tcp_buffer *buffer;
    struct list transfers; /* of a trunk: those that have chunks still to begin, or to arrive */
    struct tcp_transfer *transfer; /* whose chunk is under way, or NULL */
    char *position;
    size_t chunk_left;
};

/* A long frame whose payload is being read straight to where the core wants it. */
struct tcp_placed_frame {
    struct sluice_frame header;
    char *payload; /* NULL if there is no such frame */
    size_t received;
};

/* What an encrypted stream has beneath its two directions. */
struct tcp_records {
    struct cipher opener, sealer;
    struct tcp_buffer *in, *out;
    size_t unread;        /* decrypted bytes at the start of `in` */
    size_t unsent;        /* the stream's bytes that the record in `out` stands for */
    uint64_t followed_up; /* the sealer's count after the latest follow-up */
};

/* What a connection is for. A question's ends with its handshake. */
enum tcp_purpose { PURPOSE_LINK, PURPOSE_RAIL, PURPOSE_QUESTION };

enum tcp_stream_state { STREAM_CONNECTING, STREAM_OPEN, STREAM_CLOSED, STREAM_BROKEN };

/* The socket of one link, and all that is queued for it. */
struct tcp_stream {
    struct tcp_endpoint *tcp;
    struct sluice_link *link; /* NULL after `disconnect`, while the last bytes drain */
    enum tcp_stream_state state;
    enum tcp_purpose purpose;
    struct watch watch;
    struct tcp_direction in, out;
    struct tcp_records *records; /* NULL unless it is encrypted */
    struct tcp_placed_frame placed;
    bool expects_long_frame; /* because the last frame was long */

    size_t ahead_of_chunk; /* bytes of the output buffer that precede the chunk's data */
    bool blocked;          /* the socket is full */
    int send_error;        /* output is dropped; the input will tell whether that is a fault */
    struct list due;       /* in tcp->due */
    uint64_t run_poll;     /* the value of tcp->polls at the latest write */
    int64_t held_frames, held_ns; /* of a burst so far, and when it was last timed */
    int run; /* writes with no poll between them, counted until a burst starts */
    bool peer_in_burst;
    uint64_t next_transfer;

    struct tcp_stream *trunk;      /* the stream itself, unless it is a rail that serves a link */
    struct list rails;             /* a trunk's, or a rail's place among them */
    struct tcp_address *rail_plan; /* where rails will lead, until they are called */
    bool is_enlisted;              /* it may be given chunks */

    struct list node;      /* in tcp->streams */
    struct tcp_dial *dial; /* while this end is connecting */
    bool was_open, has_hung_up;
    struct address remote;
    struct socket_liveness liveness;
    int watch_error;            /* an errno value, if the socket could not be watched */
    struct timer failure_timer; /* tells the core of a failure */
    char *cause;
};

struct tcp_listener {
    struct tcp_endpoint *tcp;
    struct watch watch;
    int probe_fd; /* holds the address's `probe_port`, or is -1 */
};

/* What channel 0's endpoint finds out when it opens, and the others copy. */
struct tcp_host {
    uint64_t loopback_id;
    uint8_t ciphers;
    struct address_list interfaces;         /* all of them */
    struct address_list allowed;            /* by btl_tcp_if_include and btl_tcp_if_exclude */
    char names[ADDRESS_LIMIT][IF_NAMESIZE]; /* of the allowed addresses' interfaces */
};

/* The `state` of an endpoint. */
struct tcp_endpoint {
    const struct sluice_core *core;
    struct sluice_endpoint *endpoint;
    struct engine *engine;
    struct counters *counters;
    uint32_t frame_limit;
    size_t buffer_size;

    /* send.c */
    struct list due; /* streams that the next poll must flush */
    bool gathering;  /* a flush is on its way, so frames may wait for it */

    /* poll.c */
    uint64_t polls;                /* so far */
    uint64_t quiet_at;             /* the poll after which the sockets are left to their watches */
    struct tcp_stream *busy;       /* the stream with the latest traffic, or NULL */
    int streak;                    /* its reads and writes since another stream had any */
    int open_count, blocked_count; /* of streams */
    bool busy_is_unwatched;        /* so every poll must read it */
    bool is_armed;                 /* a thread may be asleep on the watches */

    /* buffer.c */
    struct tcp_buffer *spares[4];
    size_t spare_count;

    /* stream.c */
    struct list streams;
    int stream_count;
    struct timer liveness_timer, drain_timer;
    int64_t drain_pause_ns;

    /* dial.c */
    struct tcp_host host;
    struct address last_route; /* the latest that worked where a likelier one did not */

    /* cards.c: the latest choice, which most peers share. Cards go by their first addresses. */
    struct {
        uint32_t among;
        int count, chosen[ADDRESS_LIMIT];
    } cards;

    /* listen.c. A job on one host starts on loopback, and adds the second to meet other jobs. */
    struct tcp_listener listeners[2];
    size_t listener_count;
    bool is_confined;             /* to loopback, although the host has more to offer */
    struct list strangers, known; /* of accepted connections, before and after a signed hello */
    int stranger_count;
    int spare_fd; /* given up for a moment, to tell a caller that descriptors have run out */
};

extern HIDDEN const struct sluice_transport tcp_transport;

static inline size_t tcp_wire_size(uint32_t length) {
    return HEADER_SIZE + round_up(length, FRAME_ALIGNMENT);
}

static inline size_t tcp_buffer_used(const struct tcp_buffer *buffer) {
    return buffer ? buffer->end - buffer->start : 0;
}

static inline struct question *tcp_stream_question(const struct tcp_stream *stream) {
    return stream->purpose == PURPOSE_QUESTION ? container_of(stream->link, struct question, to)
                                               : NULL;
}

/* buffer.c */
struct tcp_buffer *tcp_buffer_need(struct tcp_endpoint *tcp, struct tcp_buffer **holder);
void tcp_buffer_compact(struct tcp_buffer *buffer);
void tcp_buffer_drop(struct tcp_endpoint *tcp, struct tcp_buffer **holder);
void tcp_buffers_free(struct tcp_endpoint *tcp);

/* stream.c */
void tcp_streams_init(struct tcp_endpoint *tcp);
struct tcp_stream *tcp_stream_create(struct sluice_link *link);
/* Takes over a socket whose handshake is done. It fails the stream if the ends disagree. */
struct tcp_transcript;
void tcp_stream_open(struct tcp_stream *stream, int fd, const struct address *remote,
                     const struct tcp_transcript *transcript, bool is_caller);
/* Frees a question's stream, and gives the asker the outcome. */
void tcp_stream_answer(struct tcp_stream *stream, bool is_yes, const char *failure);
/* The peer has said goodbye. */
void tcp_stream_close(struct tcp_stream *stream);
/* Closes the socket now, and tells the core later. Frees a stream that has no link. */
PRINTF_LIKE(2) void tcp_stream_fail(struct tcp_stream *stream, const char *format, ...);
/* If the kernel refuses, the stream fails later, so the caller may go on using it. */
void tcp_stream_watch(struct tcp_stream *stream, uint32_t epoll_events);
void tcp_stream_disconnect(struct sluice_link *link);
bool tcp_streams_are_drained(struct sluice_endpoint *endpoint);
void tcp_streams_free(struct tcp_endpoint *tcp);
/* Ends the watch, closes its descriptor if it has one, and sets that to -1. */
void tcp_watch_close(struct tcp_endpoint *tcp, struct watch *watch);

/* poll.c */
void tcp_stream_ready(struct watch *watch, uint32_t epoll_events);
void tcp_stream_set_blocked(struct tcp_stream *stream, bool blocked);
void tcp_stream_note_traffic(struct tcp_stream *stream);
bool tcp_poll(struct sluice_endpoint *endpoint);
bool tcp_arm(struct sluice_endpoint *endpoint);
void tcp_disarm(struct sluice_endpoint *endpoint);

/* send.c */
/* Returns the bytes written, and sets `blocked` if that is not all. After an error everything
 * counts as written. */
size_t tcp_send_raw(struct tcp_stream *stream, struct iovec *parts, int count);
/* Sends something that the peer ignores. False if other output is waiting. */
bool tcp_send_filler(struct tcp_stream *stream);
void *tcp_send_reserve(struct sluice_link *link, const struct sluice_frame *frame);
void tcp_send_commit(struct sluice_link *link);
bool tcp_send_frame(struct sluice_link *link, const struct sluice_frame *frame,
                    const void *payload);
bool tcp_send_bulk(struct sluice_link *link, struct sluice_bulk *bulk,
                   const struct sluice_ticket *reply);
bool tcp_send_is_flushed(struct sluice_link *link);
void tcp_send_goodbye(struct tcp_stream *stream);
void tcp_send_soon(struct tcp_stream *stream);
bool tcp_send_due(struct tcp_endpoint *tcp);

/* receive.c */
bool tcp_receive_available(struct tcp_stream *stream); /* may free the stream */
enum sluice_bulk_plan tcp_receive_bulk(struct sluice_link *link, struct sluice_bulk *bulk,
                                       const struct sluice_ticket *exposed,
                                       struct sluice_ticket *reply);

/* record.c */
/* Makes the stream encrypted if the handshake says so. False if it has failed the stream. */
bool tcp_records_start(struct tcp_stream *stream, const struct tcp_transcript *transcript,
                       bool is_caller);
void tcp_records_stop(struct tcp_stream *stream);
/* As tcp_send_raw(). Bytes count as written once all of their record is, so the next call must
 * begin with the `unsent` bytes again. */
size_t tcp_records_write(struct tcp_stream *stream, const struct iovec *parts, int count);
/* As socket_receive_parts(). A record that does not open gives EBADMSG. */
ssize_t tcp_records_read(struct tcp_stream *stream, const struct iovec *parts, int count);
/* Whether a read would get something that has left the socket already. */
bool tcp_records_have_input(const struct tcp_records *records);
void tcp_records_follow_up(struct tcp_stream *stream);

/* transfer.c */
bool tcp_transfer_add(struct tcp_stream *trunk, struct tcp_direction *direction,
                      struct sluice_bulk *bulk, uint64_t number);
void tcp_transfer_begin_chunk(struct tcp_direction *direction, struct tcp_transfer *transfer,
                              const struct sluice_frame *header);
/* Another `size` bytes of the current chunk have moved. */
void tcp_transfer_advance(struct tcp_endpoint *tcp, struct tcp_direction *direction, size_t size);
void tcp_transfer_release(struct sluice_endpoint *endpoint, struct sluice_bulk *bulk);
/* Their buffers are not touched again, and the core hears no more of them. */
void tcp_transfers_abandon(struct tcp_direction *direction);

/* cards.c. The peer's addresses on the best cards, this rank's own first. There may be none. */
struct address_list tcp_cards_routes(struct tcp_endpoint *tcp, const struct address_list *theirs);
const char *tcp_card_name(struct sluice_link *link, int index);

/* rail.c */
void tcp_rails_plan(struct tcp_stream *trunk, const struct tcp_address *peer,
                    const struct address_list *routes);
void tcp_rails_call(struct tcp_stream *trunk);
struct tcp_stream *tcp_rail_create(struct tcp_stream *trunk);
/* NULL if the peer has no open link. */
struct tcp_stream *tcp_rail_accept(struct tcp_endpoint *tcp, struct sluice_peer peer);
/* Both ends have it open. */
void tcp_rail_enlist(struct tcp_stream *rail);

static inline struct tcp_stream *tcp_rail_at(struct list *node) {
    return container_of(node, struct tcp_stream, rails);
}

/* dial.c */
void tcp_dial_start(struct tcp_stream *stream, const struct tcp_address *address);
void tcp_dial_cancel(struct tcp_stream *stream);
bool tcp_dial_has_sent_proof(const struct tcp_dial *dial);
void tcp_dial_check_liveness(struct tcp_dial *dial);

/* listen.c */
void tcp_listen_init(struct tcp_endpoint *tcp);
/* Listens on one address, or on all if `only` is NULL, and puts the ports in `address`. */
int tcp_listen_start(struct tcp_endpoint *tcp, const struct address *only,
                     struct tcp_address *address);
void tcp_listen_stop(struct tcp_endpoint *tcp);
