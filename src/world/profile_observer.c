/* Bytes go to the call that starts a transfer. A send counts as it starts, so that one which never
 * ends is seen; a receive counts what has arrived. */
#include "world/profile_observer.h"

#include "base/map.h"
#include "base/report.h"
#include "boot/boot.h"
#include "mpit/movement.h"
#include "object/topology.h"
#include "observe/observer.h"
#include "observe/profile.h"
#include "p2p/census.h"
#include "world/profile_gather.h"

#include <stdlib.h>

/* What each start of a persistent request moves. A function here that takes a plan adds the bytes
 * to it; given NULL, it counts them in the profile at once. */
struct plan {
    int64_t sent, received;
    bool is_receive;  /* so its status says how much came */
    bool is_starting; /* it was inactive when the current MPI_Start or MPI_Startall began */
    int message_count;
    struct planned_message {
        int peer;
        int64_t bytes;
    } messages[];
};

static struct map plans; /* by request */

static int peer_of(const struct team *team, int rank) {
    return rank < 0 ? -1 : group_peer(team->remote, rank);
}

static void add_bytes(struct plan *plan, int64_t sent, int64_t received) {
    if (!plan) {
        profile_note_bytes(sent, received);
        return;
    }
    plan->sent += sent;
    plan->received += received;
}

static void add_message(struct plan *plan, int peer, int64_t bytes) {
    if (plan)
        plan->messages[plan->message_count++] = (struct planned_message){peer, bytes};
    else
        profile_note_message(peer, bytes);
}

static void add_send(struct plan *plan, const struct team *team, struct leg send) {
    profile_note_envelope(team->name, peer_of(team, send.rank), send.tag);
    if (send.rank == MPI_PROC_NULL) return;
    add_bytes(plan, buffer_size(&send.data), 0);
    add_message(plan, peer_of(team, send.rank), buffer_size(&send.data));
}

static void on_received(struct request *request) {
    struct ledger_call *call = request->context;
    call->received += request->status.bytes;
}

static void count_on_completion(struct request *request) {
    bool is_pending = request->state == REQUEST_PENDING;
    request->on_complete = is_pending ? on_received : NULL;
    request->context = profile_current_call();
    if (!is_pending) profile_note_bytes(0, request->status.bytes);
}

/* Not block_size(): a reduce-scatter's blocks have no displacements. */
static int64_t bytes_at(const struct blocks *blocks, int index) {
    return (blocks->varied ? blocks->counts[index] : blocks->each.count) *
           (blocks->types ? blocks->types[index] : blocks->each.type)->size;
}

static int64_t bytes_of_all(const struct blocks *blocks, int count) {
    if (!blocks->varied) return count * bytes_at(blocks, 0);
    int64_t total = 0;
    for (int i = 0; i < count; i++) total += bytes_at(blocks, i);
    return total;
}

/* A block that is addressed to one rank counts as a message, whichever way it travels. */
static void add_block(struct plan *plan, const struct team *team, int rank, int64_t bytes) {
    if (rank == MPI_PROC_NULL) return;
    add_bytes(plan, bytes, 0);
    if (bytes) add_message(plan, peer_of(team, rank), bytes);
}

static void add_given(struct plan *plan, const struct team *team, const struct collective *call) {
    const struct blocks *in = blocks_in_place(&call->in) ? &call->out : &call->in;
    switch (call->kind) {
    case COLL_GATHER:
        add_block(plan, team, call->root, bytes_at(in, team->rank));
        break;
    case COLL_SCATTER:
    case COLL_ALLTOALL:
        for (int rank = 0; rank < team->remote->size; rank++)
            add_block(plan, team, rank, bytes_at(in, rank));
        break;
    case COLL_NEIGHBOR_ALLGATHER:
    case COLL_NEIGHBOR_ALLTOALL:
        for (int i = 0; i < call->topology->destination_count; i++)
            add_block(plan, team, call->topology->destinations[i], bytes_at(in, i));
        break;
    case COLL_REDUCE_SCATTER:
        add_bytes(plan, bytes_of_all(&call->out, team->size), 0);
        break;
    default:
        add_bytes(plan, bytes_at(in, team->rank), 0);
    }
}

static int64_t bytes_got(const struct team *team, const struct collective *call) {
    const struct blocks *out = blocks_in_place(&call->out) ? &call->in : &call->out;
    int64_t total = 0;
    switch (call->kind) {
    case COLL_GATHER:
    case COLL_ALLGATHER:
    case COLL_ALLTOALL:
        return bytes_of_all(out, team->remote->size);
    case COLL_NEIGHBOR_ALLGATHER:
    case COLL_NEIGHBOR_ALLTOALL:
        for (int i = 0; i < call->topology->source_count; i++)
            if (call->topology->sources[i] != MPI_PROC_NULL) total += bytes_at(out, i);
        return total;
    default:
        return bytes_at(out, team->rank);
    }
}

static void add_collective(struct plan *plan, struct comm *comm, const struct collective *call) {
    const struct team *team = &comm->collectives;
    profile_note_envelope(comm->messages.name, -1, -1);
    /* The call is about to be refused, and the blocks that it points to are not there. */
    if ((blocks_in_place(&call->in) || blocks_in_place(&call->out)) &&
        collective_check_in_place(team, call))
        return;
    if (call->kind == COLL_BCAST && call->root == (team_is_inter(team) ? MPI_ROOT : team->rank))
        add_bytes(plan, bytes_at(&call->out, 0), 0);
    else if (collective_gets(team, call))
        add_bytes(plan, 0, bytes_got(team, call));
    if (collective_gives(team, call)) add_given(plan, team, call);
}

static void count_arrival(struct comm *comm) {
    const struct team *team = &comm->collectives;
    /* The parts of a split may share a context, but not their first member. */
    uint64_t identity = hash_mix(hash_mix(team->context) + group_peer(team->group, 0));
    if (team->size > 1 && !team_is_inter(team))
        profile_note_arrival(hash_mix(identity + comm->profiled_collectives++), team->size);
}

static void count_one_sided(const struct movement *moved) {
    const struct buffer *origin = &moved->one_sided.origin, *result = &moved->one_sided.result;
    if (moved->one_sided.target.rank == MPI_PROC_NULL) return;
    bool only_reads = !origin->type || (moved->op && moved->op->object.index == HANDLE_NO_OP);
    int64_t put = only_reads ? 0 : buffer_size(origin),
            got = result->type ? buffer_size(result) : 0;
    int peer = peer_of(&moved->window->comm->messages, moved->one_sided.target.rank);
    profile_note_envelope(moved->window->scope.name, peer, -1);
    profile_note_bytes(put, got);
    if (put) profile_note_message(peer, put);
    if (got) profile_note_fetch(peer, got);
}

/* What was asked for, even where a read meets the end of the file. */
static void count_file_data(const struct buffer *written, const struct buffer *read) {
    profile_note_bytes(written->type ? buffer_size(written) : 0,
                       read->type ? buffer_size(read) : 0);
}

static int most_messages(const struct movement *moved) {
    if (moved->family == MOVES_MESSAGES) return 1;
    enum collective_kind kind = moved->collective.kind;
    return kind == COLL_NEIGHBOR_ALLGATHER || kind == COLL_NEIGHBOR_ALLTOALL
               ? moved->comm->topology->destination_count
               : moved->comm->collectives.remote->size;
}

static void plan_make(const struct movement *moved) {
    struct plan *plan = allocate_or_abort(
        sizeof *plan + most_messages(moved) * sizeof *plan->messages, "the profile");
    if (!map_put(&plans, (uintptr_t)*moved->request, plan)) report_no_memory("the profile");
    if (moved->family == MOVES_COLLECTIVE)
        add_collective(plan, moved->comm, &moved->collective);
    else if (moved->messages.send.data.type)
        add_send(plan, &moved->comm->messages, moved->messages.send);
    else
        plan->is_receive = true;
}

static void plan_drop(const struct request *request) {
    free(map_get(&plans, (uintptr_t)request));
    map_remove(&plans, (uintptr_t)request);
}

static void before_start(struct request *request) {
    struct plan *plan = map_get(&plans, (uintptr_t)request);
    if (!plan || request->state != REQUEST_INACTIVE) return;
    request->on_complete = NULL; /* of the last start */
    plan->is_starting = true;
}

/* MPI_Startall may have failed after it started only some of its requests. */
static void after_start(struct request *request) {
    struct plan *plan = map_get(&plans, (uintptr_t)request);
    if (!plan || !plan->is_starting) return;
    plan->is_starting = false;
    if (request->state == REQUEST_INACTIVE) return;
    profile_note_bytes(plan->sent, plan->received);
    for (int i = 0; i < plan->message_count; i++)
        profile_note_message(plan->messages[i].peer, plan->messages[i].bytes);
    if (plan->is_receive) count_on_completion(request);
}

static void for_each_start(const struct observed_call *call, void (*visit)(struct request *)) {
    if (call->function == FUNCTION_Start) visit((struct request *)call->arguments[0].pointer);
    if (call->function != FUNCTION_Startall) return;
    struct request *const *requests = call->arguments[1].pointer;
    for (int64_t i = 0; i < call->arguments[1].length; i++) visit(requests[i]);
}

static void before_messages(const struct movement *moved) {
    if (!moved->comm) return;
    const struct team *team = &moved->comm->messages;
    const struct leg *receive = &moved->messages.receive;
    if (moved->messages.send.data.type)
        add_send(NULL, team, moved->messages.send);
    else
        profile_note_envelope(team->name, peer_of(team, receive->rank), receive->tag);
}

static void after_receive(const struct movement *moved, int code) {
    /* A truncated receive fails with bytes. One that never began leaves `bytes` negative. */
    if (moved->status && moved->status->bytes > 0) profile_note_bytes(0, moved->status->bytes);
    if (moved->request && !code) count_on_completion(*moved->request);
}

static void before_call(const struct observed_call *call) {
    const struct movement *moved = call->movement;
    for_each_start(call, before_start);
    if (call->function == FUNCTION_Request_free)
        plan_drop(*(struct request *const *)call->arguments[0].pointer);
    if (!moved || moved->form == FORM_PERSISTENT) return;
    if (moved->family == MOVES_MESSAGES) {
        before_messages(moved);
    } else if (moved->family == MOVES_COLLECTIVE) {
        add_collective(NULL, moved->comm, &moved->collective);
        if (moved->form == FORM_BLOCKING) count_arrival(moved->comm);
    } else if (moved->family == MOVES_FILE) {
        count_file_data(&moved->file_data.written, &moved->file_data.read);
    }
}

static void after_call(const struct observed_call *call, int code) {
    const struct movement *moved = call->movement;
    for_each_start(call, after_start);
    if (!moved) return;
    if (moved->form == FORM_PERSISTENT) {
        if (!code) plan_make(moved);
    } else if (moved->family == MOVES_MESSAGES) {
        if (moved->messages.receive.data.type) after_receive(moved, code);
    } else if (moved->family == MOVES_ONE_SIDED) {
        if (!code) count_one_sided(moved); /* only the core checks the target's rank */
    }
}

static struct observer profiler = {before_call, after_call, NULL};

int profiling_init(void) {
    TRY(profile_gather_start());
    if (!profile_is_on()) return MPI_SUCCESS;
    profile_note_host_cpus(boot.host_cpus);
    profile_on_growth(census_find_culprit);
    observer_add(&profiler);
    return MPI_SUCCESS;
}

void profiling_finalize(void) {
    observer_remove(&profiler);
    profile_gather_stop();
    profile_on_growth(NULL);
    map_free_values(&plans);
}
