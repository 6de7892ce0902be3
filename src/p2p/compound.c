#include "p2p/compound.h"

#include "base/tolerate.h"
#include "p2p/buffered.h"
#include "p2p/failure.h"
#include "request/completion.h"

#include <stdlib.h>

static struct compound *compound_of(struct request *request) {
    return container_of(request, struct compound, request);
}

/* The part whose status is the whole's. */
static struct request *leading_part(const struct compound *compound) {
    return compound->parts[compound->parts[RECEIVING] ? RECEIVING : SENDING];
}

static void complete_if_over(struct compound *compound) {
    if (request_is_pending(compound->parts[RECEIVING]) ||
        request_is_pending(compound->parts[SENDING]))
        return;
    compound->request.status = leading_part(compound)->status;
    if (compound->parts[SENDING] && !compound->request.status.error)
        compound->request.status.error = compound->parts[SENDING]->status.error;
    request_complete(&compound->request);
}

static void on_part_complete(struct request *part) {
    complete_if_over(part->context);
}

static void drop_parts(struct compound *compound) {
    for (int i = 0; i < LEGS; i++)
        if (compound->parts[i]) request_free(&compound->parts[i]);
}

/* A receive whose send could not start must not write to the buffer after the call has failed. */
static int withdraw(struct request **receive) {
    request_cancel(*receive);
    TRY(request_await(*receive));
    return request_free(receive);
}

/* The receive goes first, so that the other side's message finds it. */
static int start_legs(struct team *team, const struct leg legs[LEGS], enum send_mode mode,
                      struct request *parts[LEGS]) {
    const struct leg *in = &legs[RECEIVING], *out = &legs[SENDING];
    if (in->data.type) TRY(p2p_irecv(team, in->data, in->rank, in->tag, &parts[RECEIVING]));
    if (!out->data.type) return MPI_SUCCESS;
    int error = p2p_isend(team, out->data, out->rank, out->tag, mode, &parts[SENDING]);
    if (error && parts[RECEIVING]) TRY(withdraw(&parts[RECEIVING]));
    return error;
}

int compound_start(struct request *request) {
    struct compound *compound = compound_of(request);
    const struct leg *out = &compound->legs[SENDING];
    drop_parts(compound);
    if (compound->buffering)
        TRY(buffered_isend(compound->buffering, out->data, out->rank, out->tag,
                           &compound->parts[SENDING]));
    else
        TRY(start_legs(compound->team, compound->legs, compound->mode, compound->parts));

    for (int i = 0; i < LEGS; i++) {
        if (!request_is_pending(compound->parts[i])) continue;
        compound->parts[i]->on_complete = on_part_complete;
        compound->parts[i]->context = compound;
    }
    complete_if_over(compound);
    return MPI_SUCCESS;
}

void compound_describe(struct request *request, struct wait_account *account) {
    for (int i = 0; i < LEGS; i++) {
        struct request *part = compound_of(request)->parts[i];
        if (request_is_pending(part)) part->kind->describe(part, account);
    }
}

static bool is_interrupted(struct request *request) {
    return request_is_interrupted(compound_of(request)->parts[RECEIVING]);
}

static int cancel(struct request *request) {
    struct request *part = leading_part(compound_of(request));
    return request_is_pending(part) ? request_cancel(part) : MPI_SUCCESS;
}

void compound_settle(struct request *request) {
    for (int i = LEGS - 1; i >= 0; i--) {
        struct request *part = compound_of(request)->parts[i];
        if (part && part->kind->settle) part->kind->settle(part);
    }
}

void compound_free(struct request *request) {
    struct compound *compound = compound_of(request);
    drop_parts(compound);
    for (int i = 0; i < LEGS; i++)
        if (compound->legs[i].data.type) object_release(&compound->legs[i].data.type->object);
    free(compound->copy);
    free(compound);
}

static const struct request_kind once_kind = {.free = compound_free,
                                              .describe = compound_describe,
                                              .cancel = cancel,
                                              .is_interrupted = is_interrupted,
                                              .settle = compound_settle};
static const struct request_kind persistent_kind = {.free = compound_free,
                                                    .describe = compound_describe,
                                                    .start = compound_start,
                                                    .cancel = cancel,
                                                    .is_interrupted = is_interrupted,
                                                    .settle = compound_settle};

int compound_make(struct compound model, size_t size, const struct request_kind *kind,
                  struct request **request) {
    struct compound *compound = calloc(1, size);
    if (!compound) return error_no_memory("a request");
    *compound = model;
    int error = request_init(&compound->request, kind, model.team->owner);
    if (error) {
        free(compound);
        return error;
    }
    for (int i = 0; i < LEGS; i++)
        if (model.legs[i].data.type) object_retain(&model.legs[i].data.type->object);
    *request = &compound->request;
    return MPI_SUCCESS;
}

static int make_persistent(struct compound model, struct request **request) {
    return compound_make(model, sizeof model, &persistent_kind, request);
}

int compound_send_init(struct comm *comm, struct leg send, enum send_mode mode,
                       struct request **request) {
    return make_persistent(
        (struct compound){.team = &comm->messages, .legs[SENDING] = send, .mode = mode}, request);
}

int compound_bsend_init(struct comm *comm, struct leg send, struct request **request) {
    return make_persistent(
        (struct compound){.team = &comm->messages, .legs[SENDING] = send, .buffering = comm},
        request);
}

int compound_recv_init(struct comm *comm, struct leg receive, struct request **request) {
    return make_persistent((struct compound){.team = &comm->messages, .legs[RECEIVING] = receive},
                           request);
}

/* For a blocking exchange whose receive from any source is interrupted. The rank that it sends to
 * may give up in the same way, so the send is withdrawn too, or both would wait for ever. */
static COLD void give_up(struct request *parts[LEGS]) {
    if (!request_is_interrupted(parts[RECEIVING])) return;
    if (request_is_pending(parts[SENDING])) request_cancel(parts[SENDING]);
    failure_give_up(parts[RECEIVING]);
}

static bool moves_data(const struct leg *leg) {
    return leg->rank != MPI_PROC_NULL && buffer_size(&leg->data) > 0;
}

int compound_sendrecv(struct comm *comm, struct leg send, struct leg receive,
                      struct status *status) {
    /* Two different datatypes may well pick disjoint parts of one array. */
    if (unlikely(buffers_coincide(&send.data, &receive.data)) && moves_data(&send) &&
        moves_data(&receive)) {
        tolerate("sendbuf and recvbuf are the same memory; use MPI_Sendrecv_replace");
        return compound_sendrecv_replace(comm, send, receive, status);
    }
    if (p2p_try_send(&comm->messages, send.data, send.rank, send.tag))
        return p2p_recv(&comm->messages, receive.data, receive.rank, receive.tag, status);
    struct request *parts[LEGS] = {NULL};
    TRY(start_legs(&comm->messages, (struct leg[]){receive, send}, SEND_STANDARD, parts));
    while (unlikely(request_await_all(LEGS, parts))) give_up(parts);
    int error = request_conclude(&parts[SENDING], NULL);
    TRY(request_conclude(&parts[RECEIVING], status));
    return error;
}

/* Takes over `copy`. */
static int exchange(struct comm *comm, struct leg send, struct leg receive, void *copy,
                    struct request **request) {
    struct compound model = {.team = &comm->messages, .legs = {receive, send}, .copy = copy};
    int error = compound_make(model, sizeof model, &once_kind, request);
    if (error) {
        free(copy);
        return error;
    }
    error = compound_start(*request);
    if (error) request_destroy(*request);
    return error;
}

int compound_isendrecv(struct comm *comm, struct leg send, struct leg receive,
                       struct request **request) {
    return exchange(comm, send, receive, NULL, request);
}

int compound_isendrecv_replace(struct comm *comm, struct leg send, struct leg receive,
                               struct request **request) {
    int64_t size = buffer_size(&send.data);
    void *copy = NULL;
    if (size && send.rank != MPI_PROC_NULL && receive.rank != MPI_PROC_NULL) {
        copy = malloc(size);
        if (!copy) return error_no_memory("a copy of the outgoing message");
        buffer_pack(&send.data, 0, copy, size);
        send.data = buffer_of_bytes(copy, size);
    }
    return exchange(comm, send, receive, copy, request);
}

int compound_sendrecv_replace(struct comm *comm, struct leg send, struct leg receive,
                              struct status *status) {
    if (p2p_try_send(&comm->messages, send.data, send.rank, send.tag))
        return p2p_recv(&comm->messages, receive.data, receive.rank, receive.tag, status);
    struct request *request;
    TRY(compound_isendrecv_replace(comm, send, receive, &request));
    while (unlikely(request_await(request))) give_up(compound_of(request)->parts);
    return request_wait(&request, status);
}
