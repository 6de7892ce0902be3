/* Reading a stream. One call takes as many frames as have arrived; a chunk's data, and most of a
 * long frame's, go straight to the user's buffer. */
#include "transport/tcp/tcp.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

enum {
    READS_PER_CALL = 16,
    /* While a chunk or a long frame is expected, how far a read goes past the frame in hand: what
     * it takes of those has to be copied. */
    LOOK_AHEAD = 1024,
    LONG_FRAME = 24 << 10, /* from here on, a copy costs more than a further system call */
};

enum read_result {
    READ_NOTHING,
    READ_ENOUGH, /* the socket is empty, or the core has asked for a pause */
    READ_MORE,   /* the socket may hold more */
    READ_ENDED,  /* the stream is closed or broken, and may have been freed */
};

static ssize_t read_bytes(struct tcp_stream *stream, void *data, size_t size) {
    if (stream->records) return tcp_records_read(stream, &(struct iovec){data, size}, 1);
    return socket_receive(stream->watch.fd, data, size);
}

static enum read_result end_on_error(struct tcp_stream *stream) {
    char text[ADDRESS_TEXT_SIZE];
    int error = stream->send_error && errno != EBADMSG ? stream->send_error : errno;
    address_format(&stream->remote, text);
    stream->has_hung_up = !error || error == ECONNRESET || error == EPIPE;
    if (error == EBADMSG)
        tcp_stream_fail(stream,
                        "an encrypted record from %s was altered, replayed or dropped on its way; "
                        "the network between the hosts is faulty, or somebody is tampering with it",
                        text);
    else if (stream->has_hung_up)
        tcp_stream_fail(stream,
                        "its TCP connection from %s ended before MPI_Finalize; the process has "
                        "probably died, or has found the link cut",
                        text);
    else
        tcp_stream_fail(stream,
                        "the TCP connection with %s broke (%s); check that host and the "
                        "network",
                        text, strerror(error));
    return READ_ENDED;
}

static enum read_result end_on_garbage(struct tcp_stream *stream, const char *what,
                                       uint32_t length) {
    char text[ADDRESS_TEXT_SIZE];
    tcp_stream_fail(stream,
                    "%s sent %s of %u bytes, which the protocol does not allow; check that all "
                    "ranks have the same btl_tcp_eager_limit",
                    address_format(&stream->remote, text), what, length);
    return READ_ENDED;
}

static bool start_chunk(struct tcp_stream *stream, const struct sluice_frame *header) {
    uint8_t control = header->word[0];
    if (control != CONTROL_CHUNK && control != CONTROL_LAST_CHUNK) return false;
    list_for_each (node, &stream->trunk->in.transfers) {
        struct tcp_transfer *transfer = container_of(node, struct tcp_transfer, node);
        if (transfer->number != header->word[1]) continue;
        if ((header->word[0] >> OFFSET_SHIFT) + header->length > transfer->bulk->size) return false;
        tcp_transfer_begin_chunk(&stream->in, transfer, header);
        return true;
    }
    return false;
}

/* Moves what was read ahead of the chunk to its place. */
static void copy_chunk_start(struct tcp_stream *stream) {
    struct tcp_direction *in = &stream->in;
    struct tcp_buffer *buffer = in->buffer;
    size_t size = min64(in->chunk_left, tcp_buffer_used(buffer));
    if (size) memcpy(in->position, buffer->bytes + buffer->start, size);
    buffer->start += size;
    if (buffer->start % FRAME_ALIGNMENT) tcp_buffer_compact(buffer);
    tcp_transfer_advance(stream->tcp, in, size);
}

/* The buffer has only the start of this frame. If much is missing, the rest is read straight to
 * where the core wants it. */
static void place_frame(struct tcp_stream *stream, struct sluice_frame header) {
    struct tcp_buffer *buffer = stream->in.buffer;
    char *at = buffer->bytes + buffer->start;
    size_t received = tcp_buffer_used(buffer) - HEADER_SIZE;
    if (received + LONG_FRAME > header.length) return;
    char *payload = stream->tcp->core->place(stream->link, &header);
    if (payload) {
        memcpy(payload, at + HEADER_SIZE, received);
        buffer->start = buffer->end;
        stream->placed = (struct tcp_placed_frame){header, payload, received};
    } else {
        header.length |= stream->peer_in_burst ? LENGTH_IN_BURST : 0;
        memcpy(at, &header, HEADER_SIZE);
    }
}

/* Hands over every whole frame in the buffer, even after the core has asked for a pause: a frame
 * left here would not wake a sleeper. */
static enum read_result deliver_frames(struct tcp_stream *stream) {
    struct tcp_buffer *buffer = stream->in.buffer;
    enum read_result result = READ_MORE;
    while (stream->link && tcp_buffer_used(buffer) >= HEADER_SIZE) {
        struct sluice_frame header;
        const char *at = buffer->bytes + buffer->start;
        memcpy(&header, at, HEADER_SIZE);
        /* Filler is skipped first, because its header does not say whether a burst goes on. */
        if (unlikely(!header.kind) && header.word[0] == CONTROL_FILLER) {
            if (!stream->is_enlisted) tcp_rail_enlist(stream);
            buffer->start += HEADER_SIZE;
            continue;
        }
        stream->peer_in_burst = header.length & LENGTH_IN_BURST;
        header.length &= ~LENGTH_IN_BURST;

        if (likely(header.kind)) {
            if (header.length > stream->tcp->frame_limit || stream->trunk != stream)
                return end_on_garbage(stream, "a frame", header.length);
            stream->expects_long_frame = header.length >= LONG_FRAME + LOOK_AHEAD;
            if (tcp_buffer_used(buffer) < tcp_wire_size(header.length)) {
                place_frame(stream, header);
                break;
            }
            buffer->start += tcp_wire_size(header.length);
            if (!stream->tcp->core->deliver(stream->link, &header, at + HEADER_SIZE))
                result = READ_ENOUGH;
        } else if (header.word[0] == CONTROL_GOODBYE) {
            tcp_stream_close(stream);
            return READ_ENDED;
        } else {
            if (!start_chunk(stream, &header))
                return end_on_garbage(stream, "a chunk", header.length);
            buffer->start += HEADER_SIZE;
            copy_chunk_start(stream);
        }
    }
    return result;
}

static size_t read_size(const struct tcp_stream *stream) {
    const struct tcp_direction *in = &stream->in;
    const struct tcp_buffer *buffer = in->buffer;
    size_t room = stream->tcp->buffer_size - buffer->end;
    if (likely(list_is_empty(&stream->trunk->in.transfers) && !stream->expects_long_frame))
        return room;
    if (tcp_buffer_used(buffer) < HEADER_SIZE) return min64(room, LOOK_AHEAD);
    struct sluice_frame header;
    memcpy(&header, buffer->bytes + buffer->start, HEADER_SIZE);
    return min64(room, tcp_wire_size(header.length & ~LENGTH_IN_BURST) - tcp_buffer_used(buffer) +
                           LOOK_AHEAD);
}

static enum read_result read_frames(struct tcp_stream *stream) {
    struct tcp_buffer *buffer = tcp_buffer_need(stream->tcp, &stream->in.buffer);
    if (buffer->start + tcp_wire_size(stream->tcp->frame_limit) > stream->tcp->buffer_size)
        tcp_buffer_compact(buffer);
    size_t wanted = read_size(stream);
    ssize_t received = read_bytes(stream, buffer->bytes + buffer->end, wanted);
    if (received < 0) return end_on_error(stream);

    enum read_result result = READ_NOTHING;
    if (received) {
        buffer->end += received;
        tcp_stream_note_traffic(stream);
        result = deliver_frames(stream);
        if (result == READ_ENDED) return result;
        if ((size_t)received < wanted) result = READ_ENOUGH;
    }
    if (!tcp_buffer_used(buffer) || !stream->link) tcp_buffer_drop(stream->tcp, &stream->in.buffer);
    return result;
}

static enum read_result read_chunk(struct tcp_stream *stream) {
    struct tcp_direction *in = &stream->in;
    size_t wanted = in->chunk_left;
    bool is_last = in->transfer->moved + wanted == in->transfer->end;
    ssize_t received = read_bytes(stream, in->position, wanted);
    if (received <= 0) return received ? end_on_error(stream) : READ_NOTHING;
    tcp_stream_note_traffic(stream);
    tcp_transfer_advance(stream->tcp, in, received);
    return (size_t)received == wanted && !is_last ? READ_MORE : READ_ENOUGH;
}

static enum read_result read_placed(struct tcp_stream *stream) {
    struct tcp_placed_frame *placed = &stream->placed;
    size_t length = placed->header.length, padded = tcp_wire_size(length) - HEADER_SIZE;
    size_t of_payload = min64(placed->received, length);
    char padding[FRAME_ALIGNMENT];
    struct iovec parts[] = {{placed->payload + of_payload, length - of_payload},
                            {padding, padded - max64(placed->received, length)}};
    ssize_t received = stream->records
                           ? tcp_records_read(stream, parts, LENGTH_OF(parts))
                           : socket_receive_parts(stream->watch.fd, parts, LENGTH_OF(parts));
    if (received <= 0) return received ? end_on_error(stream) : READ_NOTHING;
    tcp_stream_note_traffic(stream);
    placed->received += received;
    if (placed->received < padded) return READ_ENOUGH;
    struct tcp_placed_frame whole = *placed;
    placed->payload = NULL;
    return stream->tcp->core->deliver(stream->link, &whole.header, whole.payload) ? READ_MORE
                                                                                  : READ_ENOUGH;
}

bool tcp_receive_available(struct tcp_stream *stream) {
    bool news = false;
    for (int reads = 1;; reads++) {
        enum read_result result = stream->placed.payload ? read_placed(stream)
                                  : stream->in.transfer  ? read_chunk(stream)
                                                         : read_frames(stream);
        if (result == READ_ENDED) return true;
        news |= result != READ_NOTHING;
        /* Input that is left among the records would not wake a sleeper. */
        if (stream->records && tcp_records_have_input(stream->records)) continue;
        if (result != READ_MORE || reads >= READS_PER_CALL) break;
    }
    if (news && stream->peer_in_burst)
        setsockopt(stream->watch.fd, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
    return news;
}

enum sluice_bulk_plan tcp_receive_bulk(struct sluice_link *link, struct sluice_bulk *bulk,
                                       const struct sluice_ticket *exposed,
                                       struct sluice_ticket *reply) {
    (void)exposed;
    struct tcp_stream *stream = link->state;
    reply->word[0] = stream->next_transfer++;
    if (stream->state != STREAM_OPEN ||
        !tcp_transfer_add(stream, &stream->in, bulk, reply->word[0]))
        return SLUICE_BULK_FRAMES;
    stream->tcp->counters->tcp_streamed_transfers++;
    return SLUICE_BULK_PUSH;
}
