/* Partitioned sends and receives. Partitions leave as they become ready, in ordinary messages.
 *
 * The sender joins neighbouring partitions into *runs*, and lists the runs in packets. A short
 * run's data follows its entry in the packet. A long run ends its packet, and its data is the next
 * message, which the receiver takes straight into its buffer:
 *
 *   packet:  | header | run | data | run | data | long run |      next message:  | data |
 *
 * A small partition gains by leaving at once only if the program then works on others. So a sender
 * that marked all its partitions in a burst the last time now holds them until they add up to
 * HELD_SIZE, until the last is ready, or until the next poll.
 *
 * A message for each of a million small partitions would be slow, and would fill the memory of a
 * sender whose receiver is late. So after the first PROMPT_PACKETS of a start, any sender holds
 * them in the same way. And no more than MESSAGE_LIMIT messages are under way at once.
 *
 * Two partitioned requests match by the order in which they were made, not started. So the n-th for
 * a given rank and tag gets a context of its own, which both ends derive from n. */
#include "p2p/partitioned.h"

#include "p2p/matcher.h"
#include "request/completion.h"

#include <stdlib.h>
#include <string.h>

enum {
    PACKET_LIMIT = 4096,
    SHORT_RUN = PACKET_LIMIT - 64, /* bytes; it fits an empty packet */
    PROMPT_PACKETS = 256,
    MESSAGE_LIMIT = 256,
    HELD_SIZE = 64 << 10, /* beyond this, copying at both ends at once gains more than joining */
    BURST_GAP_NS = 250,   /* on average; sending a partition by itself takes as long */
};

/* How the sender has cut its buffer. The receiver may have cut its own differently. */
struct packet_header {
    int64_t partitions, partition_size;
};

struct partition_run {
    int32_t first, count;
};

/* One message that is under way. */
struct partition_message {
    struct partitioned *owner;
    struct request *request;
    struct list node;
    struct partition_run run; /* at a receiver, the long run that this is */
    bool is_staged;           /* the run is received into `bytes`, and then unpacked */
    bool is_packet;
    char bytes[];
};

struct partitioned {
    struct compound compound; /* its one leg is the whole buffer */
    struct team team;
    int partitions;
    int64_t partition_items;
    struct packet_header sender; /* a receiver learns it from the first packet */
    /* A bit for each of the sender's partitions: that it is ready, or that it has arrived. */
    uint64_t *done;
    struct list messages;
    int message_count;
    struct partition_message *spare_packet;
    int error; /* the first of this start */

    /* Of a send. */
    int unready;
    uint64_t *unsent; /* a bit for each partition that is ready and has not left */
    int unsent_count, lowest_unsent;
    int packets_sent;
    bool expects_burst;
    int64_t away_ns, left_ns; /* the program's time between partitions; when it last began */
    struct task task;

    /* Of a receive: the sender's partitions that no packet has listed yet; -1 before the first. */
    int64_t unlisted;
};

static struct partitioned *partitioned_of(struct request *request) {
    return container_of(request, struct partitioned, compound.request);
}

static size_t bitmap_size(int64_t bits) {
    return (size_t)(bits / 64 + 1) * sizeof(uint64_t);
}

static inline void bitmap_fill(uint64_t *bitmap, uint64_t first, uint64_t end, bool value) {
    for (uint64_t count; first < end; first += count) {
        count = min64((int64_t)(end - first), (int64_t)(64 - first % 64));
        uint64_t mask = UINT64_MAX >> (64 - count) << first % 64;
        bitmap[first / 64] = value ? bitmap[first / 64] | mask : bitmap[first / 64] & ~mask;
    }
}

/* The first bit from `first` on that has the value, or else `end`. */
static inline int64_t bitmap_find(const uint64_t *bitmap, int64_t first, int64_t end, bool value) {
    for (; first < end; first += 64 - first % 64) {
        uint64_t rest = (value ? bitmap[first / 64] : ~bitmap[first / 64]) >> first % 64;
        if (rest) return min64(first + __builtin_ctzll(rest), end);
    }
    return end;
}

static void note_error(struct partitioned *both, int error) {
    if (!both->error) both->error = error;
}

static struct partition_message *message_make(struct partitioned *both, int64_t size) {
    struct partition_message *message = malloc(sizeof *message + (size_t)size);
    if (message)
        *message = (struct partition_message){.owner = both};
    else
        note_error(both, MPI_ERR_NO_MEM);
    return message;
}

static struct partition_message *packet_make(struct partitioned *both) {
    struct partition_message *packet = both->spare_packet;
    both->spare_packet = NULL;
    if (!packet && (packet = message_make(both, PACKET_LIMIT))) packet->is_packet = true;
    if (packet) packet->request = NULL;
    return packet;
}

static void message_free(struct partition_message *message) {
    if (message->is_packet && !message->owner->spare_packet)
        message->owner->spare_packet = message;
    else
        free(message);
}

static void message_track(struct partition_message *message, void (*done)(struct request *)) {
    list_append(&message->owner->messages, &message->node);
    message->owner->message_count++;
    message->request->context = message;
    message->request->on_complete = done;
}

static struct partition_message *message_untrack(struct request *request) {
    struct partition_message *message = request->context;
    list_remove(&message->node);
    message->owner->message_count--;
    return message;
}

static void describe_messages(struct request *request, struct wait_account *account) {
    const struct list *messages = &partitioned_of(request)->messages;
    if (list_is_empty(messages)) return account_add_outside(account); /* its task is due */
    struct request *oldest = container_of(messages->next, struct partition_message, node)->request;
    oldest->kind->describe(oldest, account);
}

/* The sender. */

static void send_ended(struct partition_message *message) {
    note_error(message->owner, message->request->status.error);
    request_destroy(message->request);
    message_free(message);
}

static void on_sent(struct request *request) {
    struct partitioned *send = message_untrack(request)->owner;
    send_ended(request->context);
    task_schedule(team_engine(&send->team), &send->task);
}

static void send_message(struct partition_message *message, struct buffer data) {
    struct partitioned *send = message->owner;
    const struct leg *leg = &send->compound.legs[SENDING];
    note_error(send,
               p2p_isend(&send->team, data, leg->rank, leg->tag, SEND_STANDARD, &message->request));
    if (!message->request)
        message_free(message);
    else if (request_is_pending(message->request))
        message_track(message, on_sent);
    else
        send_ended(message);
}

static struct partition_run first_unsent_run(struct partitioned *send) {
    int64_t first = bitmap_find(send->unsent, send->lowest_unsent, send->partitions, true);
    int64_t end = bitmap_find(send->unsent, first, send->partitions, false);
    send->lowest_unsent = (int)first;
    return (struct partition_run){(int32_t)first, (int32_t)(end - first)};
}

static void send_packet(struct partitioned *send) {
    const struct buffer *data = &send->compound.legs[SENDING].data;
    int64_t partition_size = send->sender.partition_size, used = sizeof send->sender;
    struct partition_run long_run = {0};
    struct partition_message *message = packet_make(send);
    if (!message) return;
    char *bytes = message->bytes;
    memcpy(bytes, &send->sender, sizeof send->sender);
    while (send->unsent_count && !long_run.count) {
        struct partition_run run = first_unsent_run(send);
        int64_t size = run.count * partition_size, short_size = size > SHORT_RUN ? 0 : size;
        if (used + (int64_t)sizeof run + short_size > PACKET_LIMIT) break;
        memcpy(bytes + used, &run, sizeof run);
        used += sizeof run;
        if (short_size) buffer_pack(data, run.first * partition_size, bytes + used, short_size);
        used += short_size;
        if (size > SHORT_RUN) long_run = run;
        bitmap_fill(send->unsent, run.first, run.first + run.count, false);
        send->unsent_count -= run.count;
    }
    send->packets_sent++;
    send_message(message, buffer_of_bytes(bytes, used));
    if (long_run.count && !send->error && (message = message_make(send, 0)))
        send_message(message, buffer_slice(*data, long_run.first * send->partition_items,
                                           long_run.count * send->partition_items));
}

/* Sends what is ready, as far as the limit allows. This may complete the request. */
static void send_ready(struct task *task) {
    struct partitioned *send = container_of(task, struct partitioned, task);
    while (send->unsent_count && send->message_count < MESSAGE_LIMIT && !send->error)
        send_packet(send);
    if (send->unready || send->message_count) return;
    task_cancel(&send->task);
    send->compound.request.status.error = send->error;
    request_complete(&send->compound.request);
}

static int start_send(struct request *request) {
    struct partitioned *send = partitioned_of(request);
    memset(send->done, 0, bitmap_size(send->partitions));
    memset(send->unsent, 0, bitmap_size(send->partitions));
    send->unready = send->lowest_unsent = send->partitions;
    send->away_ns = send->left_ns = 0;
    send->error = send->unsent_count = send->packets_sent = 0;
    if (send->partitions) return MPI_SUCCESS;
    send_packet(send); /* the receiver must hear that there are none */
    send_ready(&send->task);
    return MPI_SUCCESS;
}

static void describe_send(struct request *request, struct wait_account *account) {
    int unready = partitioned_of(request)->unready;
    if (unready)
        account_add_text(account, "for MPI_Pready on %d partitions", unready);
    else
        describe_messages(request, account);
}

/* The receiver. */

static const struct buffer *receive_buffer(const struct partitioned *receive) {
    return &receive->compound.legs[RECEIVING].data;
}

/* How many bytes of the run fit the buffer, and at which offset. */
static int64_t place_run(const struct partitioned *receive, struct partition_run run,
                         int64_t *offset) {
    int64_t room = buffer_size(receive_buffer(receive));
    *offset = min64(run.first * receive->sender.partition_size, room);
    return min64(run.count * receive->sender.partition_size, room - *offset);
}

/* `packed` is NULL if the data is in place already. */
static void run_arrived(struct partitioned *receive, struct partition_run run, const char *packed) {
    int64_t offset, size = place_run(receive, run, &offset);
    if (packed && size) buffer_unpack(receive_buffer(receive), offset, packed, size);
    bitmap_fill(receive->done, run.first, run.first + run.count, true);
}

static void on_received(struct request *request);

/* True if the message has arrived at once, and is the caller's to deal with. */
static bool receive_message(struct partition_message *message, struct buffer data) {
    struct partitioned *receive = message->owner;
    const struct leg *leg = &receive->compound.legs[RECEIVING];
    note_error(receive, p2p_irecv(&receive->team, data, leg->rank, leg->tag, &message->request));
    if (message->request && !request_is_pending(message->request)) return true;
    if (message->request)
        message_track(message, on_received);
    else
        message_free(message);
    return false;
}

/* A run that is cut short is no error here: the whole request reports that at its end. */
static bool has_succeeded(struct partition_message *message) {
    int error = message->request->status.error;
    if (error == MPI_ERR_TRUNCATE) error = MPI_SUCCESS;
    note_error(message->owner, error);
    request_destroy(message->request);
    return !error;
}

static void long_run_received(struct partition_message *message) {
    if (has_succeeded(message))
        run_arrived(message->owner, message->run, message->is_staged ? message->bytes : NULL);
    message_free(message);
}

/* A run that starts or ends inside one of this side's scattered items needs a copy. */
static void receive_long_run(struct partitioned *receive, struct partition_run run) {
    struct buffer whole = buffer_flattened(*receive_buffer(receive));
    int64_t offset, size = place_run(receive, run, &offset), item = max64(whole.type->size, 1);
    bool is_staged = offset % item || size % item;
    struct partition_message *message = message_make(receive, is_staged ? size : 0);
    if (!message) return;
    message->run = run;
    message->is_staged = is_staged;
    if (receive_message(message, is_staged ? buffer_of_bytes(message->bytes, size)
                                           : buffer_slice(whole, offset / item, size / item)))
        long_run_received(message);
}

static void read_packet(struct partitioned *receive, const char *next, const char *end) {
    if (!receive->done) {
        memcpy(&receive->sender, next, sizeof receive->sender);
        receive->done = calloc(1, bitmap_size(receive->sender.partitions));
        if (!receive->done) return note_error(receive, MPI_ERR_NO_MEM);
    }
    if (receive->unlisted < 0) receive->unlisted = receive->sender.partitions;
    for (next += sizeof receive->sender; next < end;) {
        struct partition_run run;
        memcpy(&run, next, sizeof run);
        next += sizeof run;
        receive->unlisted -= run.count;
        int64_t size = run.count * receive->sender.partition_size;
        if (size > SHORT_RUN) return receive_long_run(receive, run);
        run_arrived(receive, run, next);
        next += size;
    }
}

static void packet_received(struct partition_message *message) {
    int64_t size = message->request->status.bytes;
    if (has_succeeded(message)) read_packet(message->owner, message->bytes, message->bytes + size);
    message_free(message);
}

/* Keeps one packet's receive posted until all partitions are listed. A later packet belongs to the
 * next start. */
static void receive_packets(struct partitioned *receive) {
    while (receive->unlisted && !receive->error) {
        struct partition_message *message = packet_make(receive);
        if (!message || !receive_message(message, buffer_of_bytes(message->bytes, PACKET_LIMIT)))
            return;
        packet_received(message);
    }
}

static void complete_if_received(struct partitioned *receive) {
    if (receive->message_count) return;
    const struct leg *leg = &receive->compound.legs[RECEIVING];
    int64_t sent = receive->sender.partitions * receive->sender.partition_size;
    int64_t room = buffer_size(&leg->data);
    if (sent > room) note_error(receive, MPI_ERR_TRUNCATE);
    receive->compound.request.status =
        (struct status){.source = leg->rank,
                        .tag = leg->rank == MPI_PROC_NULL ? MPI_ANY_TAG : leg->tag,
                        .error = receive->error,
                        .bytes = min64(sent, room)};
    request_complete(&receive->compound.request);
}

static void on_received(struct request *request) {
    struct partition_message *message = message_untrack(request);
    struct partitioned *receive = message->owner;
    if (!message->is_packet) {
        long_run_received(message);
    } else {
        packet_received(message);
        receive_packets(receive);
    }
    complete_if_received(receive);
}

static int start_receive(struct request *request) {
    struct partitioned *receive = partitioned_of(request);
    if (receive->done) memset(receive->done, 0, bitmap_size(receive->sender.partitions));
    receive->error = MPI_SUCCESS;
    receive->unlisted = receive->compound.legs[RECEIVING].rank == MPI_PROC_NULL ? 0 : -1;
    receive_packets(receive);
    complete_if_received(receive);
    return MPI_SUCCESS;
}

/* Both sides. */

static void settle(struct request *request) {
    const struct partitioned *both = partitioned_of(request);
    const struct leg *leg = &both->compound.legs[both->unsent ? SENDING : RECEIVING];
    int error = request->status.error;
    if (error == MPI_ERR_TRUNCATE)
        error_explain(error,
                      "rank %d sent %lld bytes in its partitions, but this receive's hold only "
                      "%lld; give both sides the same total",
                      leg->rank, (long long)both->sender.partitions * both->sender.partition_size,
                      (long long)buffer_size(&leg->data));
    else if (error == MPI_ERR_NO_MEM)
        (void)error_no_memory("the messages of a partitioned request");
    else if (error == MPIX_ERR_REVOKED)
        p2p_check_team(both->compound.team);
    else if (error && p2p_check_peer(group_peer(both->team.remote, leg->rank)) != error)
        error_explain(error, "rank %d cannot be reached; it may have finalized", leg->rank);
}

static void free_request(struct request *request) {
    struct partitioned *both = partitioned_of(request);
    if (!both->unsent) free(both->done); /* a sender's bitmaps follow its record */
    free(both->spare_packet);
    p2p_team_close(&both->team, true);
    compound_free(request);
}

static const struct request_kind kinds[LEGS] = {
    [SENDING] = {.free = free_request,
                 .describe = describe_send,
                 .start = start_send,
                 .settle = settle},
    [RECEIVING] = {.free = free_request,
                   .describe = describe_messages,
                   .start = start_receive,
                   .settle = settle},
};

static int next_context(struct team *team, int direction, const struct leg *leg,
                        uint64_t *context) {
    TRY(matcher_require(team));
    struct map *turns = &team->matcher->partition_turns;
    uint64_t key = pair_of(leg->rank, (uint32_t)leg->tag << 1 | direction);
    uintptr_t turn = (uintptr_t)map_get(turns, key) + 1;
    if (!map_put(turns, key, (void *)turn)) return error_no_memory("a request");
    *context = 4 * hash_mix(hash_mix(team->context) + turn);
    return MPI_SUCCESS;
}

int partitioned_init(struct comm *comm, int direction, int partitions, struct leg leg,
                     struct request **request) {
    int64_t partition_items = leg.data.count;
    if (__builtin_mul_overflow(leg.data.count, partitions, &leg.data.count))
        return error_raise(MPI_ERR_COUNT, "partitions times count passes 2^63; send less at once");
    uint64_t context;
    TRY(next_context(&comm->messages, direction, &leg, &context));
    struct compound model = {.team = &comm->messages};
    model.legs[direction] = leg;
    size_t bitmap = direction == SENDING ? bitmap_size(partitions) : 0;
    TRY(compound_make(model, sizeof(struct partitioned) + 2 * bitmap, &kinds[direction], request));

    struct partitioned *made = partitioned_of(*request);
    made->team = comm->messages;
    made->team.context = context;
    made->team.matcher = NULL;
    made->partitions = partitions;
    made->partition_items = partition_items;
    list_init(&made->messages);
    if (direction == RECEIVING) return MPI_SUCCESS;
    made->sender = (struct packet_header){partitions, partition_items * leg.data.type->size};
    made->done = (uint64_t *)(made + 1);
    made->unsent = made->done + bitmap / sizeof *made->done;
    made->task.run = send_ready;
    return MPI_SUCCESS;
}

static int check_partition(struct request *request, int partition) {
    int partitions = partitioned_of(request)->partitions;
    if (partition >= 0 && partition < partitions) return MPI_SUCCESS;
    return error_raise(MPI_ERR_ARG, "partition is %d, but the request has partitions 0 to %d",
                       partition, partitions - 1);
}

static bool is_started_send(const struct request *request) {
    return request->kind == &kinds[SENDING] && request->state == REQUEST_PENDING;
}

static int mark_ready(struct request *request, int low, int high) {
    if (!is_started_send(request))
        return error_raise(MPI_ERR_REQUEST, "the request is not a partitioned send in progress; "
                                            "call MPI_Psend_init and MPI_Start first");
    TRY(check_partition(request, low));
    TRY(check_partition(request, high));
    struct partitioned *send = partitioned_of(request);
    int marked = (int)bitmap_find(send->done, low, high + 1, true), count = high - low + 1;
    if (marked <= high)
        return error_raise(MPI_ERR_ARG, "partition %d is ready already; mark each once", marked);
    bitmap_fill(send->done, low, high + 1, true);
    bitmap_fill(send->unsent, low, high + 1, true);
    if (!send->unsent_count || low < send->lowest_unsent) send->lowest_unsent = low;
    send->unsent_count += count;
    send->unready -= count;
    return MPI_SUCCESS;
}

static bool is_worth_holding(const struct partitioned *send) {
    return (send->expects_burst || send->packets_sent >= PROMPT_PACKETS) && send->unready &&
           send->unsent_count * send->sender.partition_size < HELD_SIZE;
}

/* The clock runs from the first partition on, except while this sends. */
static void send_now_or_later(struct partitioned *send) {
    bool times_gap = send->unready && send->sender.partition_size < HELD_SIZE;
    if (is_worth_holding(send)) {
        if (times_gap && !send->left_ns) send->left_ns = clock_ns();
        return task_schedule(team_engine(&send->team), &send->task);
    }
    if (send->left_ns) send->away_ns += clock_ns() - send->left_ns;
    if (!send->unready)
        send->expects_burst =
            send->left_ns && send->away_ns < (int64_t)send->partitions * BURST_GAP_NS;
    send_ready(&send->task);
    if (times_gap) send->left_ns = clock_ns();
}

int partitioned_ready_range(int low, int high, struct request *request) {
    if (low > high) return MPI_SUCCESS;
    TRY(mark_ready(request, low, high));
    send_now_or_later(partitioned_of(request));
    return MPI_SUCCESS;
}

/* After an error, the partitions before the wrong one are ready. */
int partitioned_ready_list(int length, const int *partitions, struct request *request) {
    int error = MPI_SUCCESS;
    for (int i = 0; i < length && !error; i++)
        error = mark_ready(request, partitions[i], partitions[i]);
    if (is_started_send(request)) send_now_or_later(partitioned_of(request));
    return error;
}

/* Whether all the sender's partitions that overlap this one have arrived. One that the sender has
 * no bytes for arrives with the whole. */
static bool has_arrived(struct partitioned *receive, int partition) {
    if (!request_is_pending(&receive->compound.request)) return true;
    int64_t size = receive->partition_items * receive_buffer(receive)->type->size;
    int64_t unit = receive->sender.partition_size;
    if (!receive->done || !size || !unit) return false;
    int64_t first = partition * size / unit;
    int64_t end = min64(((partition + 1) * size - 1) / unit + 1, receive->sender.partitions);
    return first < end && bitmap_find(receive->done, first, end, false) == end;
}

int partitioned_arrived(struct request *request, int partition, bool *is_there) {
    *is_there = true;
    if (!request) return MPI_SUCCESS;
    if (request->kind != &kinds[RECEIVING])
        return error_raise(MPI_ERR_REQUEST, "the request was not made by MPI_Precv_init");
    TRY(check_partition(request, partition));
    struct partitioned *receive = partitioned_of(request);
    if (!has_arrived(receive, partition)) progress_test_messages(object_engine(&request->object));
    *is_there = has_arrived(receive, partition);
    /* A request that has failed is over too, but its data is not there. */
    if (request->state != REQUEST_COMPLETE || request->status.error == MPI_ERR_TRUNCATE)
        return MPI_SUCCESS;
    settle(request);
    return request->status.error;
}
