/* Writing to a stream. A packet costs ten times a system call, so small frames share one:
 *
 * - Frames that answer arrivals wait in a buffer, and leave in one call at the end of the poll.
 * - The program's own frames go to the kernel at once, since it may not call MPI again for hours.
 *   When several follow with no poll between them, a burst starts: Nagle's algorithm is turned on,
 *   and the kernel gathers frames while an earlier packet is unacknowledged. The frames ask the
 *   receiver to acknowledge as it reads, so a held frame never depends on the sender's next call or
 *   on the delayed-ACK timer.
 * - A burst that has lasted for milliseconds is a flood, and is bound by its system calls. Its
 *   frames wait in the buffer, and the last ones leave at the next poll or by the progress thread.
 */
#include "base/cpu.h"
#include "config/parameters.h"
#include "os/retry.h"
#include "progress/progress_thread.h"
#include "transport/tcp/tcp.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

enum {
    COPY_LIMIT = 4096, /* below this, a copy is cheaper than a gathering write */
    CHUNKS_PER_FLUSH = 4,
    /* Of the writes with no poll between them, the third is the first to carry LENGTH_IN_BURST and
     * the fourth the first that the kernel may hold. So a marked one is always on its way, and its
     * acknowledgement releases the rest. */
    RUN_MARKED = 3,
    RUN_HELD = 4,
    FLOOD_FRAMES = 2048,  /* their system calls take about as long as the last frames may wait */
    FLOOD_GAP_NS = 20000, /* frames that are further apart on average are no flood */
    FRAMES_PER_CLOCK = 16,
    FLOOD_BYTES = 16 << 10,
    NEAR_PAGE_START = 128,
    FILLER_SIZE = 2 * NEAR_PAGE_START,
    WORTH_FILLER = 32 * FILLER_SIZE,
};

static void set_no_delay(struct tcp_stream *stream, int on) {
    setsockopt(stream->watch.fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

void tcp_send_soon(struct tcp_stream *stream) {
    if (list_is_empty(&stream->due)) list_append(&stream->tcp->due, &stream->due);
}

/* Counts a write that the program asked for. Returns LENGTH_IN_BURST or 0, for its header. */
static uint32_t extend_run(struct tcp_stream *stream) {
    if (stream->run == RUN_HELD) return LENGTH_IN_BURST;
    if (stream->run_poll != stream->tcp->polls) stream->run = 0;
    stream->run_poll = stream->tcp->polls;
    if (++stream->run == RUN_HELD) {
        set_no_delay(stream, 0);
        stream->held_frames = 0;
        tcp_send_soon(stream);
    }
    return stream->run >= RUN_MARKED ? LENGTH_IN_BURST : 0;
}

static void end_run(struct tcp_stream *stream) {
    if (stream->run == RUN_HELD) set_no_delay(stream, 1);
    stream->run = 0;
}

size_t tcp_send_raw(struct tcp_stream *stream, struct iovec *parts, int count) {
    size_t total = 0;
    for (int i = 0; i < count; i++) total += parts[i].iov_len;
    if (unlikely(stream->send_error)) return total;

    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    ssize_t sent =
        RETRY_TRANSFER(count == 1 ? send(stream->watch.fd, parts->iov_base, total, MSG_NOSIGNAL)
                                  : sendmsg(stream->watch.fd, &message, MSG_NOSIGNAL));
    stream->tcp->counters->tcp_writes++;
    if (unlikely(sent < 0) && errno != EAGAIN) {
        stream->send_error = errno;
        return total;
    }
    tcp_stream_note_traffic(stream);
    if (likely(sent == (ssize_t)total)) return total;
    tcp_stream_set_blocked(stream, true);
    return max64(sent, 0);
}

static size_t write_parts(struct tcp_stream *stream, struct iovec *parts, int count) {
    return stream->records ? tcp_records_write(stream, parts, count)
                           : tcp_send_raw(stream, parts, count);
}

static struct iovec queued_part(const struct tcp_stream *stream, size_t size) {
    struct tcp_buffer *buffer = stream->out.buffer;
    return (struct iovec){buffer ? buffer->bytes + buffer->start : NULL, size};
}

/* Takes up to `sent` of the `queued` bytes off the buffer; returns how many of `sent` remain. */
static size_t consume_queued(struct tcp_stream *stream, size_t queued, size_t sent) {
    size_t consumed = min64(queued, sent);
    if (consumed) stream->out.buffer->start += consumed;
    if (!tcp_buffer_used(stream->out.buffer)) tcp_buffer_drop(stream->tcp, &stream->out.buffer);
    return sent - consumed;
}

static void write_queued(struct tcp_stream *stream) {
    struct iovec part = queued_part(stream, tcp_buffer_used(stream->out.buffer));
    if (part.iov_len) consume_queued(stream, part.iov_len, write_parts(stream, &part, 1));
}

static char *append(struct tcp_stream *stream, size_t size) {
    struct tcp_buffer *buffer = tcp_buffer_need(stream->tcp, &stream->out.buffer);
    if (unlikely(buffer->end + size > stream->tcp->buffer_size)) tcp_buffer_compact(buffer);
    buffer->end += size;
    return buffer->bytes + buffer->end - size;
}

static void append_control(struct tcp_stream *stream, enum tcp_control control) {
    struct sluice_frame header = {.word = {control}};
    memcpy(append(stream, HEADER_SIZE), &header, HEADER_SIZE);
}

/* The kernel mostly copies a write to the start of a page. Filler moves the payload on from there,
 * for the reason given at MID_PAGE. */
static void fill_page_start(struct tcp_stream *stream, const void *payload, size_t size) {
    if (size < WORTH_FILLER || (uintptr_t)payload % PAGE > NEAR_PAGE_START) return;
    while (tcp_buffer_used(stream->out.buffer) < FILLER_SIZE)
        append_control(stream, CONTROL_FILLER);
}

static bool is_striped(const struct tcp_stream *stream) {
    return !list_is_empty(&stream->rails);
}

static void start_chunk(struct tcp_stream *stream) {
    struct tcp_direction *out = &stream->out;
    struct tcp_transfer *transfer =
        container_of(stream->trunk->out.transfers.next, struct tcp_transfer, node);
    uint64_t left = transfer->bulk->size - transfer->begun;
    uint32_t length = min64(left, is_striped(stream) ? STRIPE : CHUNK_LIMIT);
    uint64_t control = length == left ? CONTROL_LAST_CHUNK : CONTROL_CHUNK;
    struct sluice_frame header = {
        length, 0, {control | transfer->begun << OFFSET_SHIFT, transfer->number}};
    if (length == left) list_remove(&transfer->node);
    tcp_transfer_begin_chunk(out, transfer, &header);
    fill_page_start(stream, out->position, length);
    memcpy(append(stream, HEADER_SIZE), &header, HEADER_SIZE);
    stream->ahead_of_chunk = tcp_buffer_used(out->buffer);
}

static void write_chunk(struct tcp_stream *stream) {
    struct tcp_direction *out = &stream->out;
    if (!out->transfer) start_chunk(stream);
    struct iovec parts[] = {queued_part(stream, stream->ahead_of_chunk),
                            {out->position, out->chunk_left}};
    size_t sent = write_parts(stream, parts, LENGTH_OF(parts));
    size_t of_chunk = consume_queued(stream, stream->ahead_of_chunk, sent);
    stream->ahead_of_chunk -= sent - of_chunk;
    if (stream->send_error)
        tcp_transfers_abandon(out);
    else if (!stream->ahead_of_chunk)
        tcp_transfer_advance(stream->tcp, out, of_chunk);
}

static bool has_transfers(const struct tcp_stream *stream) {
    return stream->out.transfer ||
           (!list_is_empty(&stream->trunk->out.transfers) && stream->is_enlisted);
}

static void flush(struct tcp_stream *stream) {
    end_run(stream);
    int chunks = is_striped(stream) ? 1 : CHUNKS_PER_FLUSH; /* so that the streams take turns */
    for (int i = 0; i < chunks && has_transfers(stream) && !stream->blocked; i++)
        write_chunk(stream);
    if (!stream->blocked && !has_transfers(stream)) write_queued(stream);
    list_remove(&stream->due);
    if (stream->blocked) return;
    if (has_transfers(stream))
        tcp_send_soon(stream); /* after the input has had its turn */
    else if (!stream->link)
        shutdown(stream->watch.fd, SHUT_WR);
}

/* Streams that become due meanwhile are flushed as well, except for long transfers. */
bool tcp_send_due(struct tcp_endpoint *tcp) {
    if (list_is_empty(&tcp->due)) return false;
    struct list unfinished = LIST_INITIALIZER(unfinished);
    tcp->gathering = true;
    while (!list_is_empty(&tcp->due)) {
        struct tcp_stream *stream = container_of(tcp->due.next, struct tcp_stream, due);
        flush(stream);
        if (list_is_empty(&stream->due)) continue;
        list_remove(&stream->due);
        list_append(&unfinished, &stream->due);
    }
    tcp->gathering = false;
    list_for_each (node, &unfinished) list_append(&tcp->due, node);
    return true;
}

/* A full socket takes no more frames, so that the core's sends stay incomplete and the program
 * keeps polling. While a transfer is under way frames are queued even so, or they would have to
 * wait until the transfer ended. */
static bool has_room(struct tcp_stream *stream, size_t size) {
    size_t limit =
        stream->tcp->buffer_size - 2 * HEADER_SIZE; /* a chunk's header and a goodbye fit */
    if (has_transfers(stream)) return tcp_buffer_used(stream->out.buffer) + size <= limit;
    if (!stream->blocked && tcp_buffer_used(stream->out.buffer) + size > limit)
        write_queued(stream);
    return !stream->blocked;
}

static bool can_write_now(const struct tcp_stream *stream) {
    return !stream->tcp->gathering && !has_transfers(stream) && stream->state == STREAM_OPEN;
}

void *tcp_send_reserve(struct sluice_link *link, const struct sluice_frame *frame) {
    struct tcp_stream *stream = link->state;
    size_t size = tcp_wire_size(frame->length);
    if (unlikely(stream->state != STREAM_OPEN && stream->state != STREAM_CLOSED)) return NULL;
    if (!has_room(stream, size)) return NULL;

    struct sluice_frame header = *frame;
    if (can_write_now(stream)) header.length |= extend_run(stream);
    char *at = append(stream, size);
    memset(at + size - FRAME_ALIGNMENT, 0, FRAME_ALIGNMENT);
    memcpy(at, &header, HEADER_SIZE);
    return at + HEADER_SIZE;
}

/* Whether the frame that has just been queued may wait for the next. */
static bool is_flooding(struct tcp_stream *stream) {
    if (stream->run != RUN_HELD || !parameters.mpi_async_progress) return false;
    if (++stream->held_frames % FRAMES_PER_CLOCK == 1) {
        int64_t now_ns = clock_ns();
        if (now_ns - stream->held_ns > FRAMES_PER_CLOCK * FLOOD_GAP_NS) stream->held_frames = 1;
        stream->held_ns = now_ns;
    }
    if (stream->held_frames < FLOOD_FRAMES) return false;
    progress_expect();
    return tcp_buffer_used(stream->out.buffer) < FLOOD_BYTES;
}

void tcp_send_commit(struct sluice_link *link) {
    struct tcp_stream *stream = link->state;
    if (likely(can_write_now(stream) && !is_flooding(stream)))
        write_queued(stream);
    else if (stream->state == STREAM_OPEN)
        tcp_send_soon(stream);
    else
        tcp_buffer_drop(stream->tcp, &stream->out.buffer); /* the peer has left */
}

/* Writes from the caller's memory, and copies only what the socket does not take. */
static bool write_frame(struct tcp_stream *stream, const struct sluice_frame *frame,
                        const void *payload) {
    static const char padding[FRAME_ALIGNMENT];
    struct sluice_frame header = *frame;
    if (!stream->tcp->gathering)
        header.length |= extend_run(stream);
    else
        end_run(stream);
    fill_page_start(stream, payload, frame->length);
    size_t queued = tcp_buffer_used(stream->out.buffer);
    struct iovec parts[] = {
        queued_part(stream, queued),
        {&header, HEADER_SIZE},
        {(void *)payload, frame->length},
        {(void *)padding, tcp_wire_size(frame->length) - HEADER_SIZE - frame->length}};
    size_t sent = consume_queued(stream, queued, write_parts(stream, parts, LENGTH_OF(parts)));
    /* A record that has partly left commits this end to all that is in it. */
    bool is_sealed =
        stream->records && stream->records->unsent > tcp_buffer_used(stream->out.buffer);
    if (!sent && !is_sealed) return false;

    for (size_t i = 1; i < LENGTH_OF(parts); i++) {
        size_t skipped = min64(sent, parts[i].iov_len), rest = parts[i].iov_len - skipped;
        if (rest) memcpy(append(stream, rest), (char *)parts[i].iov_base + skipped, rest);
        sent -= skipped;
    }
    return true;
}

bool tcp_send_frame(struct sluice_link *link, const struct sluice_frame *frame,
                    const void *payload) {
    struct tcp_stream *stream = link->state;
    if (frame->length > COPY_LIMIT && stream->state == STREAM_OPEN && !has_transfers(stream))
        return !stream->blocked && write_frame(stream, frame, payload);
    void *space = tcp_send_reserve(link, frame);
    if (!space) return false;
    if (frame->length) memcpy(space, payload, frame->length);
    tcp_send_commit(link);
    return true;
}

bool tcp_send_bulk(struct sluice_link *link, struct sluice_bulk *bulk,
                   const struct sluice_ticket *reply) {
    struct tcp_stream *stream = link->state;
    if (stream->state != STREAM_OPEN ||
        !tcp_transfer_add(stream, &stream->out, bulk, reply->word[0]))
        return false;
    tcp_send_soon(stream);
    list_for_each (node, &stream->rails)
        if (tcp_rail_at(node)->is_enlisted) tcp_send_soon(tcp_rail_at(node));
    return true;
}

bool tcp_send_is_flushed(struct sluice_link *link) {
    struct tcp_stream *stream = link->state;
    return !stream->out.buffer && !has_transfers(stream);
}

bool tcp_send_filler(struct tcp_stream *stream) {
    if (stream->out.buffer || stream->out.transfer) return false;
    append_control(stream, CONTROL_FILLER);
    write_queued(stream);
    return true;
}

void tcp_send_goodbye(struct tcp_stream *stream) {
    append_control(stream, CONTROL_GOODBYE);
    flush(stream);
}
