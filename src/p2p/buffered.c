/* A buffered send packs its message into a block, and sends that in standard mode. Blocks are laid
 * out as the standard's model has them, each after the one before and then round to the start, but
 * a block is free again as soon as its own send ends. Communicators on any channel may share a
 * buffer, so all of this needs the whole process. */
#include "p2p/buffered.h"

#include "base/tolerate.h"
#include "p2p/transfer.h"
#include "request/completion.h"

#include <stdlib.h>

struct bsend_block {
    struct list by_address, by_age;
    struct send_buffer *buffer;
    struct request *send;          /* NULL once it has ended */
    struct bsend_block *next_sent; /* in its channel's `sent_blocks` */
    uint64_t number;
    int64_t size;
    char bytes[];
};
_Static_assert(sizeof(struct bsend_block) + _Alignof(struct bsend_block) <= 96,
               "MPICH's MPI_BSEND_OVERHEAD is the smallest of the ABIs'");

struct send_buffer {
    char *attached; /* or MPI_BUFFER_AUTOMATIC */
    char *memory;   /* the same, or as much of the host's if that is on a GPU */
    int64_t size;
    struct list by_address, by_age; /* its blocks */
    uint64_t blocks_made;
    struct list flushes;
};

/* Waits for the blocks that are older than itself. */
struct flush {
    struct request request;
    struct list node;
    struct send_buffer *buffer;
    uint64_t first_later_block;
};

struct send_buffer *process_send_buffer;

static struct bsend_block *block_by_age(struct list *node) {
    return container_of(node, struct bsend_block, by_age);
}

static bool is_automatic(const struct send_buffer *buffer) {
    return buffer->memory == MPI_BUFFER_AUTOMATIC;
}

/* Room for `size` bytes between `before`, which may be the list's head, and the next block. */
static struct bsend_block *gap_after(struct send_buffer *buffer, struct list *before,
                                     int64_t size) {
    struct bsend_block *previous = container_of(before, struct bsend_block, by_address);
    char *from = before == &buffer->by_address ? buffer->memory : previous->bytes + previous->size;
    char *to =
        before->next == &buffer->by_address ? buffer->memory + buffer->size : (char *)before->next;
    uintptr_t start = round_up((uintptr_t)from, _Alignof(struct bsend_block));
    return start + sizeof(struct bsend_block) + size <= (uintptr_t)to ? (struct bsend_block *)start
                                                                      : NULL;
}

static struct bsend_block *place_block(struct send_buffer *buffer, int64_t size) {
    struct list *first = list_is_empty(&buffer->by_age)
                             ? &buffer->by_address
                             : &block_by_age(buffer->by_age.previous)->by_address;
    struct list *before = first;
    do {
        struct bsend_block *block = gap_after(buffer, before, size);
        if (block) {
            list_append(before->next, &block->by_address);
            return block;
        }
        before = before->next;
    } while (before != first);
    return NULL;
}

static bool poll_all_channels(void) {
    bool busy = false;
    for_each_channel (index, channels_open()) busy |= progress_poll(&engines[index]);
    return busy;
}

static int take_block(struct send_buffer *buffer, int64_t size, struct bsend_block **taken) {
    struct bsend_block *block;
    if (is_automatic(buffer)) {
        block = malloc(sizeof *block + size);
        if (!block) return error_no_memory("a buffered message");
    } else {
        /* Sends that have ended unseen may be holding the room. */
        while (!(block = place_block(buffer, size)) && poll_all_channels()) {
        }
        if (!block)
            return error_raise(
                MPI_ERR_BUFFER,
                "the attached buffer of %lld bytes has no room for %lld more; attach "
                "one with MPI_BSEND_OVERHEAD for each message, or "
                "MPI_BUFFER_AUTOMATIC",
                (long long)buffer->size, (long long)size);
    }
    block->buffer = buffer;
    block->number = buffer->blocks_made++;
    block->size = size;
    list_append(&buffer->by_age, &block->by_age);
    *taken = block;
    return MPI_SUCCESS;
}

static void complete_flushes(struct send_buffer *buffer) {
    uint64_t oldest =
        list_is_empty(&buffer->by_age) ? UINT64_MAX : block_by_age(buffer->by_age.next)->number;
    list_for_each (node, &buffer->flushes) {
        struct flush *flush = container_of(node, struct flush, node);
        if (flush->first_later_block > oldest) break;
        list_remove(node);
        request_complete(&flush->request);
    }
}

static void free_block(struct bsend_block *block) {
    struct send_buffer *buffer = block->buffer;
    list_remove(&block->by_age);
    if (is_automatic(buffer))
        free(block);
    else
        list_remove(&block->by_address);
    complete_flushes(buffer);
}

static void free_sent_blocks(struct task *task) {
    struct channel *channel = container_of(task, struct channel, block_sweeper);
    for (struct bsend_block *block; (block = channel->sent_blocks);) {
        channel->sent_blocks = block->next_sent;
        free_block(block);
    }
}

static void on_sent(struct request *send) {
    struct channel *channel = transfer_channel(transfer_of(send));
    struct bsend_block *block = send->context;
    block->send = NULL;
    request_destroy(send);
    if (call_holds_process()) return free_block(block);
    block->next_sent = channel->sent_blocks;
    channel->sent_blocks = block;
    channel->block_sweeper.run = free_sent_blocks;
    channel->block_sweeper.needs_process = true;
    task_schedule(channel->engine, &channel->block_sweeper);
}

static struct send_buffer *buffer_for(const struct comm *comm) {
    if (comm->send_buffer) return comm->send_buffer;
    bool session_has_one = comm->session_send_buffer && *comm->session_send_buffer;
    return session_has_one ? *comm->session_send_buffer : process_send_buffer;
}

static void free_copy(struct request *send) {
    free(send->context);
    request_destroy(send);
}

/* Open MPI sends a small message without looking at the attached buffer, so programs get away with
 * too small a buffer, or none. `error` is what the lack of room has raised. */
static COLD int send_without_room(struct comm *comm, struct buffer data, int rank, int tag,
                                  int error) {
    enum { SMALL_MESSAGE = 4096 };
    int64_t size = buffer_size(&data);
    if (error != MPI_ERR_BUFFER || size > SMALL_MESSAGE) return error;
    tolerate("the attached buffer has no room for the buffered message");
    void *copy = malloc((size_t)size + 1);
    if (!copy) return error_no_memory("a buffered message");
    buffer_pack(&data, 0, copy, size);
    struct request *send;
    error =
        p2p_isend(&comm->messages, buffer_of_bytes(copy, size), rank, tag, SEND_STANDARD, &send);
    if (!error && request_is_pending(send)) {
        send->on_complete = free_copy;
        send->context = copy;
        return MPI_SUCCESS;
    }
    if (!error) request_destroy(send);
    free(copy);
    return error;
}

static int send_from_buffer(struct comm *comm, struct buffer data, int rank, int tag) {
    struct send_buffer *buffer = buffer_for(comm);
    struct bsend_block *block;
    int error =
        buffer ? take_block(buffer, buffer_size(&data), &block)
               : error_raise(MPI_ERR_BUFFER, "no buffer is attached; call MPI_Buffer_attach first");
    if (error) return send_without_room(comm, data, rank, tag, error);
    buffer_pack(&data, 0, block->bytes, block->size);
    error = p2p_isend(&comm->messages, buffer_of_bytes(block->bytes, block->size), rank, tag,
                      SEND_STANDARD, &block->send);
    if (!error && request_is_pending(block->send)) {
        block->send->on_complete = on_sent;
        block->send->context = block;
        return MPI_SUCCESS;
    }
    if (!error) request_destroy(block->send);
    free_block(block);
    return error;
}

static NOINLINE int send_in_general(struct comm *comm, struct buffer data, int rank, int tag) {
    if (unlikely(comm->messages.fault)) return p2p_check_team(&comm->messages);
    if (rank == MPI_PROC_NULL) return MPI_SUCCESS;
    TRY(p2p_check_peer(group_peer(comm->messages.remote, rank)));
    channel_set held = call_hold(WHOLE_PROCESS);
    int error = send_from_buffer(comm, data, rank, tag);
    call_hold(held);
    return error;
}

static bool is_idle_with_room(const struct send_buffer *buffer, int64_t size) {
    return buffer && list_is_empty(&buffer->by_age) &&
           (is_automatic(buffer) || size <= buffer->size - (int64_t)sizeof(struct bsend_block));
}

/* A message that can leave at once needs no block. One that the buffer might have no room for takes
 * the general way, so that a program's mistake shows in every run. */
SHORT_PATH int buffered_send(struct comm *comm, struct buffer data, int rank, int tag) {
    if (is_idle_with_room(buffer_for(comm), buffer_size(&data)) &&
        p2p_try_send(&comm->messages, data, rank, tag))
        return MPI_SUCCESS;
    return send_in_general(comm, data, rank, tag);
}

SHORT_PATH int buffered_isend(struct comm *comm, struct buffer data, int rank, int tag,
                              struct request **request) {
    *request = &request_finished;
    return buffered_send(comm, data, rank, tag);
}

static void describe_flush(struct request *request, struct wait_account *account) {
    struct flush *flush = container_of(request, struct flush, request);
    list_for_each (node, &flush->buffer->by_age) {
        struct bsend_block *block = block_by_age(node);
        if (block->send && block->number < flush->first_later_block)
            send_kind.describe(block->send, account);
    }
}

static void free_flush(struct request *request) {
    free(container_of(request, struct flush, request));
}

int send_buffer_iflush(struct send_buffer **slot, struct object *owner, struct request **request) {
    static const struct request_kind kind = {.free = free_flush, .describe = describe_flush};
    struct send_buffer *buffer = *slot;
    *request = &request_finished;
    if (!buffer || list_is_empty(&buffer->by_age)) return MPI_SUCCESS;

    struct flush *flush = malloc(sizeof *flush);
    if (!flush) return error_no_memory("a request");
    *flush = (struct flush){.buffer = buffer, .first_later_block = buffer->blocks_made};
    int error = request_init(&flush->request, &kind, owner);
    if (error) {
        free(flush);
        return error;
    }
    list_append(&buffer->flushes, &flush->node);
    *request = &flush->request;
    return MPI_SUCCESS;
}

int send_buffer_flush(struct send_buffer **slot) {
    struct request *request;
    TRY(send_buffer_iflush(slot, NULL, &request));
    return request_wait(&request, NULL);
}

int send_buffer_attach(struct send_buffer **slot, void *memory, int64_t size) {
    if (*slot) return error_raise(MPI_ERR_BUFFER, "a buffer is attached already; detach it first");
    if (memory == MPI_BUFFER_AUTOMATIC) size = 0;
    if (size < 0)
        return error_raise(MPI_ERR_ARG, "size is %lld, but may not be negative", (long long)size);
    if (size && !memory) return error_raise(MPI_ERR_BUFFER, "buffer is NULL");
    struct buffer attached = buffer_of_user(memory, size, datatype_byte);
    if (buffer_is_unusable(&attached)) return MPI_ERR_BUFFER;
    bool is_on_device = buffer_is_on_device(&attached);
    struct send_buffer *buffer = *slot = malloc(sizeof *buffer + (is_on_device ? size : 0));
    if (!buffer) return error_no_memory("the record of a send buffer");
    *buffer = (struct send_buffer){
        .attached = memory,
        .memory = is_on_device ? (char *)(buffer + 1) : memory,
        .size = size,
        .by_address = LIST_INITIALIZER(buffer->by_address),
        .by_age = LIST_INITIALIZER(buffer->by_age),
        .flushes = LIST_INITIALIZER(buffer->flushes),
    };
    return MPI_SUCCESS;
}

int send_buffer_detach_all(struct send_buffer **slot) {
    /* Other threads may send while this one waits. */
    while (*slot && !list_is_empty(&(*slot)->by_age)) TRY(send_buffer_flush(slot));
    free(*slot);
    *slot = NULL;
    return MPI_SUCCESS;
}

/* With nothing attached it gives NULL and 0, which libraries use to save and restore a buffer. */
int send_buffer_detach(struct send_buffer **slot, void **memory, int64_t *size) {
    *memory = *slot ? (*slot)->attached : NULL;
    *size = *slot ? (*slot)->size : 0;
    return send_buffer_detach_all(slot);
}
