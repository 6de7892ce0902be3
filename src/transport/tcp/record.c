/* Encryption. It lies between a stream and its socket, and cuts the stream's bytes into records:
 *
 *   length | length, inverted | that many bytes, encrypted | tag
 *
 * Each direction has its own key, derived from the job's secret and from the whole handshake. So a
 * record opens only in its own place, on its own connection, and only if both ends saw the same
 * handshake. The tag covers the length too, but the inverted copy shows a wrong one at once, where
 * the reader would otherwise wait for bytes that may never come. */
#include "base/report.h"
#include "config/parameters.h"
#include "transport/tcp/handshake.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A record fits the CPU's second-level cache between the cipher and the kernel's copy. */
enum { RECORD_LIMIT = 64 << 10, LOOK_AHEAD = 4096 };

struct tcp_record_header {
    uint32_t length, inverse;
};

struct tcp_terms tcp_terms_for(const struct tcp_endpoint *tcp, const struct address *remote) {
    const char *choice = parameters.btl_tcp_encrypt;
    bool is_close = address_is_private_neighbour(remote, &tcp->host.interfaces);
    enum tcp_encryption wish = strcmp(choice, "never") == 0    ? ENCRYPTION_REFUSED
                               : strcmp(choice, "always") == 0 ? ENCRYPTION_ALWAYS
                               : is_close                      ? ENCRYPTION_OPTIONAL
                                                               : ENCRYPTION_NEEDED;
    return (struct tcp_terms){wish, tcp->host.ciphers};
}

static const char *describe(enum tcp_encryption wish) {
    return wish == ENCRYPTION_REFUSED  ? "never"
           : wish == ENCRYPTION_ALWAYS ? "always"
                                       : "auto, which encrypts outside its host's private subnets";
}

bool tcp_records_start(struct tcp_stream *stream, const struct tcp_transcript *transcript,
                       bool is_caller) {
    struct tcp_terms own = is_caller ? transcript->hello.terms : transcript->terms;
    struct tcp_terms other = is_caller ? transcript->terms : transcript->hello.terms;
    if (own.encryption < ENCRYPTION_NEEDED && other.encryption < ENCRYPTION_NEEDED) return true;
    if (own.encryption == ENCRYPTION_REFUSED || other.encryption == ENCRYPTION_REFUSED) {
        char text[ADDRESS_TEXT_SIZE];
        tcp_stream_fail(stream,
                        "the two ends disagree on encryption: this rank has btl_tcp_encrypt %s, "
                        "and the one at %s has %s; give both the same value",
                        describe(own.encryption), address_format(&stream->remote, text),
                        describe(other.encryption));
        return false;
    }
    struct tcp_records *records = stream->records =
        allocate_or_abort(sizeof *records, "an encrypted link");
    const uint8_t *secret = stream->tcp->core->secret(stream->link->peer);
    uint8_t key[AUTH_KEY_SIZE], shared = own.ciphers & other.ciphers;
    auth_derive(key, secret, KEY_OF_CALLER, transcript, sizeof *transcript);
    cipher_start(is_caller ? &records->sealer : &records->opener, shared, key);
    auth_derive(key, secret, KEY_OF_LISTENER, transcript, sizeof *transcript);
    cipher_start(is_caller ? &records->opener : &records->sealer, shared, key);
    stream->tcp->counters->tcp_links_encrypted++;
    return true;
}

void tcp_records_stop(struct tcp_stream *stream) {
    if (!stream->records) return;
    tcp_buffer_drop(stream->tcp, &stream->records->in);
    tcp_buffer_drop(stream->tcp, &stream->records->out);
    explicit_bzero(stream->records, sizeof *stream->records);
    free(stream->records);
    stream->records = NULL;
}

/* Makes a record of what follows the first `skip` bytes. Short parts are gathered for it. */
static struct tcp_buffer *seal(struct tcp_stream *stream, const struct iovec *parts, int count,
                               size_t skip) {
    struct tcp_records *records = stream->records;
    struct tcp_buffer *buffer = tcp_buffer_need(stream->tcp, &records->out);
    char *body = buffer->bytes + sizeof(struct tcp_record_header);
    const char *plain = body;
    uint32_t length = 0;
    for (int i = 0; i < count && length < RECORD_LIMIT; i++) {
        size_t skipped = min64(skip, parts[i].iov_len);
        size_t size = min64(parts[i].iov_len - skipped, RECORD_LIMIT - length);
        skip -= skipped;
        if (!size) continue;
        const char *from = (const char *)parts[i].iov_base + skipped;
        if (!length && (size == RECORD_LIMIT || i == count - 1))
            plain = from;
        else
            memcpy(body + length, from, size);
        length += size;
    }
    struct tcp_record_header header = {length, ~length};
    memcpy(buffer->bytes, &header, sizeof header);
    cipher_seal(&records->sealer, body, plain, length);
    buffer->end = sizeof header + length + records->sealer.tag_size;
    records->unsent = length;
    return buffer;
}

size_t tcp_records_write(struct tcp_stream *stream, const struct iovec *parts, int count) {
    struct tcp_records *records = stream->records;
    size_t total = 0, done = 0;
    for (int i = 0; i < count; i++) total += parts[i].iov_len;
    while (done < total) {
        struct tcp_buffer *buffer = records->out ? records->out : seal(stream, parts, count, done);
        struct iovec rest = {buffer->bytes + buffer->start, tcp_buffer_used(buffer)};
        buffer->start += tcp_send_raw(stream, &rest, 1);
        if (tcp_buffer_used(buffer)) break;
        tcp_buffer_drop(stream->tcp, &records->out);
        done += records->unsent;
        records->unsent = 0;
    }
    return done;
}

/* The length of the next record's data: 0 until its header has come, and -1 if that is wrong. */
static int64_t next_length(const struct tcp_records *records) {
    struct tcp_record_header header;
    if (tcp_buffer_used(records->in) < sizeof header) return 0;
    memcpy(&header, records->in->bytes + records->in->start, sizeof header);
    bool is_sound = header.length == ~header.inverse && header.length - 1 < RECORD_LIMIT;
    return is_sound ? (int64_t)header.length : -1;
}

/* How many bytes must still come before the next record can be judged. */
static size_t missing_bytes(const struct tcp_records *records) {
    int64_t length = next_length(records);
    if (length < 0) return 0;
    int64_t size = sizeof(struct tcp_record_header) + length + records->opener.tag_size;
    return max64(size - (int64_t)tcp_buffer_used(records->in), 0);
}

bool tcp_records_have_input(const struct tcp_records *records) {
    return records->unread || !missing_bytes(records);
}

/* It reads only a little past the record, so that there is little to move to the buffer's start. */
static bool fetch_record(struct tcp_stream *stream) {
    struct tcp_records *records = stream->records;
    for (size_t missing; (missing = missing_bytes(records));) {
        struct tcp_buffer *buffer = tcp_buffer_need(stream->tcp, &records->in);
        if (buffer->start) tcp_buffer_compact(buffer);
        size_t wanted = missing + LOOK_AHEAD;
        ssize_t received = socket_receive(stream->watch.fd, buffer->bytes + buffer->end, wanted);
        if (received <= 0) return received == 0;
        buffer->end += received;
        tcp_stream_note_traffic(stream);
        if ((size_t)received < wanted) break;
    }
    return true;
}

static size_t copy_unread(struct tcp_records *records, const struct iovec *parts, int count) {
    size_t copied = 0;
    for (int i = 0; i < count; i++) {
        size_t size = min64(parts[i].iov_len, records->unread - copied);
        memcpy(parts[i].iov_base, records->in->bytes + records->in->start + copied, size);
        copied += size;
    }
    return copied;
}

static ssize_t read_record(struct tcp_stream *stream, const struct iovec *parts, int count) {
    struct tcp_records *records = stream->records;
    bool is_direct = false;
    if (!records->unread) {
        if (!fetch_record(stream)) return -1;
        if (missing_bytes(records)) return 0;
        int64_t length = next_length(records);
        records->in->start += sizeof(struct tcp_record_header);
        char *body = records->in->bytes + records->in->start;
        is_direct = (size_t)length <= parts->iov_len;
        if (length < 0 ||
            !cipher_open(&records->opener, is_direct ? parts->iov_base : body, body, length)) {
            errno = EBADMSG;
            return -1;
        }
        records->unread = length;
    }
    size_t size = is_direct ? records->unread : copy_unread(records, parts, count);
    records->unread -= size;
    records->in->start += size + (records->unread ? 0 : records->opener.tag_size);
    return size;
}

ssize_t tcp_records_read(struct tcp_stream *stream, const struct iovec *parts, int count) {
    ssize_t size = read_record(stream, parts, count);
    if (size >= 0 && !tcp_buffer_used(stream->records->in))
        tcp_buffer_drop(stream->tcp, &stream->records->in);
    return size;
}

/* A dropped record shows only when the next one comes, so the last of a row is followed by one. */
void tcp_records_follow_up(struct tcp_stream *stream) {
    struct tcp_records *records = stream->records;
    if (records->followed_up != records->sealer.count && tcp_send_filler(stream))
        records->followed_up = records->sealer.count;
}
