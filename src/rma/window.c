/* Making and freeing windows, and their hints. */
#include "rma/window.h"

#include "base/allocate.h"
#include "base/report.h"
#include "base/tolerate.h"
#include "base/words.h"
#include "coll/coll.h"
#include "comm/comm.h"
#include "comm/faults.h"
#include "config/parameters.h"
#include "p2p/p2p.h"
#include "rma/batch.h"
#include "rma/channel_state.h"
#include "rma/epoch.h"
#include "rma/mailbox.h"
#include "rma/memory.h"
#include "rma/rdma.h"
#include "rma/server.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct list open_windows = LIST_INITIALIZER(open_windows);
struct rma_channel rma_channels[CHANNEL_LIMIT];

/* Only no_locks and the last two change anything. The others are promises that nothing here needs,
 * and are kept so that the program reads back what it set. */
static const struct window_hint {
    const char *key, *default_value, *words; /* a value is a list of those words */
    bool is_fixed;                           /* once the window is made */
} HINTS[] = {
    {"no_locks", "false", "true,false", false},
    {"accumulate_ordering", "rar,raw,war,waw", "none,rar,raw,war,waw", false},
    {"accumulate_ops", "same_op_no_op", "same_op,same_op_no_op", false},
    {"same_size", "false", "true,false", false},
    {"same_disp_unit", "false", "true,false", false},
    {"mpi_accumulate_granularity", "0", NULL, false},
    {"alloc_shared_noncontig", "false", "true,false", true},
    {"mpi_minimum_memory_alignment", NULL, NULL, true},
};

static bool is_valid(const struct window_hint *hint, const struct info *info) {
    const char *list = info_find(info, hint->key);
    if (!list || !*list) return false;
    if (!hint->words) return info_number(info, hint->key, -1) >= 0;
    for (struct word word; word_next(&list, ", ", &word);)
        if (!word_is_in(word, hint->words)) return false;
    return true;
}

/* A window keeps only the hints that it was given, since storing the defaults would be a quarter of
 * the cost of making it. */
static int take_hints(struct window *window, const struct info *info, bool is_new) {
    for (const struct window_hint *hint = HINTS; hint < HINTS + LENGTH_OF(HINTS); hint++)
        if ((is_new || !hint->is_fixed) && is_valid(hint, info))
            TRY(info_set(window->hints, hint->key, info_find(info, hint->key)));
    const char *kinds = info_find(info, "mpi_assert_memory_alloc_kinds");
    if (!kinds || !is_new || !memory_kinds_are_supported(kinds)) return MPI_SUCCESS;
    return info_set(window->hints, "mpi_assert_memory_alloc_kinds", kinds);
}

int window_set_info(struct window *window, const struct info *info) {
    TRY(take_hints(window, info, false));
    return window->needs_thread ? server_run_in_background(window) : MPI_SUCCESS;
}

static int add_defaults(const struct window *window, struct info *used) {
    for (const struct window_hint *hint = HINTS; hint < HINTS + LENGTH_OF(HINTS); hint++)
        if (hint->default_value && !info_find(used, hint->key))
            TRY(info_set(used, hint->key, hint->default_value));
    return info_set(used, "mpi_memory_alloc_kinds", comm_memory_kinds(window->comm));
}

int window_get_info(struct window *window, struct info **used) {
    TRY(info_dup(window->hints, used));
    int error = add_defaults(window, *used);
    if (error) info_release(*used);
    return error;
}

static void destroy(struct object *object) {
    struct window *window = container_of(object, struct window, object);
    comm_release(window->comm);
    info_release(window->hints);
    scope_close(&window->scope);
    targets_free(window);
    free(window->neighbours);
    free(window);
    if (list_is_empty(&open_windows)) batches_trim();
}

/* Local: the members have agreed that none uses the window any more. */
static int window_close(struct window *window) {
    TRY(server_close(window));
    mailbox_close(window);
    batches_close(window);
    rdma_close(window);
    epoch_group_free(&window->started);
    epoch_group_free(&window->posted);
    window_memory_close(window);
    attributes_discard(&window->attributes);
    for_each_target (target, window) {
        target->is_direct = target->has_fast_paths = target->is_nested = false;
        target->state = TARGET_CLOSED;
        if (target->call_for_thread) request_destroy(target->call_for_thread);
    }
    window->access = ACCESS_FREED;
    window->all_are_open = false;
    window->failed_count = 0;
    list_remove(&window->node);
    object_release(&window->object);
    return MPI_SUCCESS;
}

static int set_attributes(struct window *window) {
    const struct target *own = window->own;
    struct attributes *list = &window->attributes;
    TRY(attribute_set_predefined(list, MPI_WIN_BASE, (intptr_t)own->address, ATTRIBUTE_POINTER));
    TRY(attribute_set_predefined(list, MPI_WIN_SIZE, own->size, ATTRIBUTE_AINT));
    TRY(attribute_set_predefined(list, MPI_WIN_DISP_UNIT, own->unit, ATTRIBUTE_INT));
    TRY(attribute_set_predefined(list, MPI_WIN_CREATE_FLAVOR, window->flavor, ATTRIBUTE_INT));
    return attribute_set_predefined(list, MPI_WIN_MODEL, MPI_WIN_UNIFIED, ATTRIBUTE_INT);
}

static int open_locally(struct window *window, struct buffer exposed) {
    TRY(window_memory_map(window, exposed));
    if (window->neighbour_count > 1 && !window_is_allocated(window)) TRY(mailbox_open(window));
    TRY(set_attributes(window));
    bool has_others = window->neighbour_count < window->size;
    if (has_others || window->flavor == MPI_WIN_FLAVOR_DYNAMIC ||
        (window->flavor == MPI_WIN_FLAVOR_CREATE && window->size > 1))
        TRY(server_open(window));
    return has_others || window->is_aliased ? server_run_in_background(window) : MPI_SUCCESS;
}

/* Makes the record, with all that this process can make alone. */
static int window_begin(int flavor, const struct info *info, struct comm *comm,
                        struct window **made) {
    struct window *window = allocate_own_lines(sizeof *window);
    if (!window) return error_no_memory("a window");
    int error = scope_init(&window->scope, OBJECT_WINDOW, destroy, &errors_are_fatal);
    if (error) {
        free(window);
        return error;
    }
    *made = window;
    list_append(&open_windows, &window->node);
    batches_open(window);
    window->flavor = flavor;
    window->shares_addresses = flavor == MPI_WIN_FLAVOR_SHARED;
    window->memory.offset = -1;
    window->rank = comm->messages.rank;
    window->size = comm->messages.size;
    targets_open(window);
    TRY(info_create(&window->hints));
    return take_hints(window, info, true);
}

static int check_arguments(int flavor, const void *base, struct window_part own,
                           const struct comm *comm) {
    if (team_is_inter(&comm->messages))
        return error_raise(MPI_ERR_COMM,
                           "a window needs an intracommunicator; see MPI_Intercomm_merge");
    if (own.size < 0)
        return error_raise(MPI_ERR_SIZE, "the size is %lld, but cannot be negative",
                           (long long)own.size);
    if (own.unit <= 0)
        return error_raise(MPI_ERR_DISP, "the displacement unit is %lld, but must be positive",
                           (long long)own.unit);
    if (flavor == MPI_WIN_FLAVOR_CREATE && !base && own.size > 0)
        tolerate("the window's base is NULL, but its size is not zero");
    return MPI_SUCCESS;
}

/* All that a member learns about the members on other hosts when a window is made. An allreduce
 * finds the largest of each. */
struct window_vote {
    int64_t failure; /* the window's size minus the member's rank, if it has met an error */
    int64_t negated_size, unit, negated_unit;
    int64_t refuses_copies;
    int64_t first_with_memory; /* as `failure`, if the member has any */
};

static int vote_on_window(struct window *window, struct team *team, struct window_vote own,
                          int error) {
    struct window_vote all;
    own.failure = error ? window->size - window->rank : 0;
    TRY(coll_allreduce(
        team, &own, buffer_of(&all, sizeof all / sizeof(int64_t), datatype_named(HANDLE_INT64_T)),
        op_named(HANDLE_MAX)));
    if (all.failure) return team_share_error(team, window->size - (int)all.failure, error);
    bool has_one_unit = all.unit == -all.negated_unit;
    window->least_size = has_one_unit ? -all.negated_size : -1;
    window->common_unit = all.unit;
    window->first_with_memory =
        all.first_with_memory ? window->size - (int)all.first_with_memory : 0;
    /* A member that has left the allreduce earlier may have called on this one's server. */
    for_each_target (target, window) {
        if (all.refuses_copies) target->pid = 0;
        if (target->is_described) continue;
        target->size = window->least_size;
        target->unit = window->common_unit;
    }
    return all.refuses_copies ? team_agree_on_error(team, server_run_in_background(window))
                              : MPI_SUCCESS;
}

/* The collectives run on the program's communicator, which may have shared memory for them already.
 * A member whose collective fails returns at once: the others are still inside that one. */
static int open_together(struct window *window, struct buffer exposed, struct window_part own,
                         struct comm *comm) {
    int64_t alignment = info_number(window->hints, "mpi_minimum_memory_alignment", 0);
    own.alignment = (alignment & (alignment - 1)) == 0 && alignment <= 1 << 30 ? alignment : 0;
    own.is_scattered = info_flag(window->hints, "alloc_shared_noncontig", false);
    TRY(comm_dup_private(comm, ANY_CHANNEL, &window->comm));
    window->object.channel = window->comm->object.channel;
    (void)snprintf(window->comm->scope.name, MPI_MAX_OBJECT_NAME, "a window on %.100s",
                   *comm->scope.name ? comm->scope.name : "an unnamed communicator");
    /* Communicators on other channels share the group, and MPI_Win_post looks ranks up in it. */
    TRY(group_prepare_search(comm->messages.group));
    bool is_reachable;
    TRY(window_memory_plan(window, own, &comm->collectives, &is_reachable));
    int error = open_locally(window, exposed);
    bool refuses_copies = !is_reachable || (window->neighbour_count > 1 &&
                                            window->own->memory.kind != SLUICE_MEMORY_HOST);
    return vote_on_window(window, &comm->collectives,
                          (struct window_vote){0, -own.size, own.unit, -own.unit, refuses_copies,
                                               own.size ? window->size - window->rank : 0},
                          error);
}

static int window_make(int flavor, void *base, struct window_part own, const struct info *info,
                       struct comm *comm, struct window **made) {
    TRY(check_arguments(flavor, base, own, comm));
    struct buffer exposed = exposed_buffer(base, own.size);
    if (buffer_is_unusable(&exposed)) return MPI_ERR_BUFFER;
    own.base = (uintptr_t)base;
    struct window *window = NULL;
    int error = window_begin(flavor, info, comm, &window);
    if (!error) error = open_together(window, exposed, own, comm);
    if (error) return window ? first_error(error, window_close(window)) : error;
    *made = window;
    return MPI_SUCCESS;
}

int window_create(void *base, int64_t size, int64_t unit, const struct info *info,
                  struct comm *comm, struct window **made) {
    struct window_part own = {.size = size, .unit = unit};
    return window_make(MPI_WIN_FLAVOR_CREATE, base, own, info, comm, made);
}

static int allocate(int flavor, struct window_part own, const struct info *info, struct comm *comm,
                    void **base, struct window **made) {
    TRY(window_make(flavor, NULL, own, info, comm, made));
    *base = (*made)->own->address;
    return MPI_SUCCESS;
}

int window_allocate(int64_t size, int64_t unit, const struct info *info, struct comm *comm,
                    void **base, struct window **made) {
    struct window_part own = {.size = size, .unit = unit};
    return allocate(MPI_WIN_FLAVOR_ALLOCATE, own, info, comm, base, made);
}

int window_allocate_shared(int64_t size, int64_t unit, const struct info *info, struct comm *comm,
                           void **base, struct window **made) {
    struct window_part own = {.size = size, .unit = unit};
    return allocate(MPI_WIN_FLAVOR_SHARED, own, info, comm, base, made);
}

int window_create_dynamic(const struct info *info, struct comm *comm, struct window **made) {
    return window_make(MPI_WIN_FLAVOR_DYNAMIC, NULL, (struct window_part){.unit = 1}, info, comm,
                       made);
}

int window_set_name(struct window *window, const char *name) {
    TRY(scope_set_name(&window->scope, name));
    return *name ? scope_set_name(&window->comm->scope, name) : MPI_SUCCESS;
}

int window_get_name(const struct window *window, char *name, int *length) {
    *length =
        snprintf(name, MPI_MAX_OBJECT_NAME, "%s", window ? window->scope.name : "MPI_WIN_NULL");
    return MPI_SUCCESS;
}

/* Completes the operations of a fence or lock epoch that the program has not closed. */
static int close_forgotten_epoch(struct window *window) {
    if (window->access == ACCESS_GROUP || window->access == ACCESS_FREED || window->posted.list)
        return window_refuse_epoch(window, "every epoch to be closed");
    tolerate("the window is freed with an epoch open; unlock it, or call MPI_Win_fence, first");
    TRY(window_drop_locks(window));
    return window_finish_operations(window, EVERY_RANK, PENDING_ACCESSES);
}

int window_free(struct window **handle) {
    struct window *window = *handle;
    bool is_open = window->access != ACCESS_NONE || window->posted.list;
    int error = is_open ? close_forgotten_epoch(window) : MPI_SUCCESS;
    if (!error_halts(error)) TRY(error); /* the living are waiting for this rank */
    TRY(attributes_delete_all(&window->attributes, &window->object));
    TRY(pending_await(window, EVERY_RANK, PENDING_RELEASES));
    for_each_target (target, window)
        if (target->call_for_thread) TRY(request_await(target->call_for_thread));
    window->is_being_freed = true;
    TRY(parameters.mpi_ft_enable ? comm_meet_survivors(window->comm, &(int){0})
                                 : coll_barrier(&window->comm->collectives));
    TRY(window_close(window));
    *handle = NULL;
    return MPI_SUCCESS;
}

void windows_finalize(void) {
    list_for_each (node, &open_windows) {
        int error = window_close(container_of(node, struct window, node));
        if (error) report_warning("finalize", "%s", error_sentence(error));
    }
    window_memory_finalize();
    mailboxes_finalize();
}
