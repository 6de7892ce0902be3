/* MPI_T's events, and the one source that they come from.
 *
 * Events happen in frame handlers, where no callback may run. They wait in a ring for a task, which
 * runs the callbacks one at a time with the lock free; so a callback needs no safety at all. Those
 * that find the ring full are counted as dropped.
 *
 * The callbacks are called from here, not through a binding: their arguments are pointers, counts
 * and MPI_T_CB_REQUIRE_NONE, which are alike in every ABI. */
#include "mpit/tool_parts.h"

#include "observe/tool_event.h"
#include "progress/call.h"

#include <stdlib.h>

enum { ELEMENTS = 3, RING_SIZE = 1024, SAFETY_LEVELS = 4 };

typedef void event_function(void *instance, void *registration, int safety, void *user_data);
typedef void free_function(void *registration, int safety, void *user_data);
typedef void dropped_function(int64_t count, void *registration, int source, int safety,
                              void *user_data);

struct instance {
    enum tool_event event;
    int64_t timestamp, elements[ELEMENTS];
};

struct registration {
    struct tool_handle handle;
    struct callback callbacks[SAFETY_LEVELS], on_dropped, on_free;
    uint64_t first, end; /* the instances that it is to hear of; `end` is set when it is freed */
    int64_t dropped;
};

static const struct {
    struct tool_enum elements; /* named as the event is */
    const char *help;
} events[EVENT_COUNT] = {
    [EVENT_MESSAGE_EARLY] = {{"message_early", "source|tag|bytes"},
                             "A message arrived before its receive was posted"},
    [EVENT_SEND_HELD_BACK] = {{"send_held_back", "peer|tag|bytes"},
                              "A small send had no credit, so only its envelope left"},
    [EVENT_BUDGET_RAISED] = {{"budget_raised", "old_bytes|new_bytes|most_bytes"},
                             "The budget for early messages grew, to free a sender"},
};

static void deliver_all(struct task *task);

static struct instance ring[RING_SIZE];
static uint64_t raised, delivered;
static struct task deliveries[CHANNEL_LIMIT];
/* Between the threads of different channels that raise events. Delivery holds the whole process. */
static pthread_mutex_t raising = PTHREAD_MUTEX_INITIALIZER;
static bool is_delivering;

static struct registration *as_registration(struct list *node) {
    struct registration *own = (struct registration *)node;
    return own->handle.kind == TOOL_REGISTRATION ? own : NULL;
}

static bool note_in_ring(enum tool_event event, int64_t a, int64_t b, int64_t c) {
    bool is_wanted = false, is_full = raised - delivered == RING_SIZE;
    list_for_each (node, &tool_handles) {
        struct registration *own = as_registration(node);
        if (!own || own->handle.index != (int)event) continue;
        is_wanted = true;
        own->dropped += is_full;
    }
    if (!is_wanted || is_full) return false;
    ring[raised++ % RING_SIZE] = (struct instance){event, clock_ns(), {a, b, c}};
    return true;
}

static void take_note(enum tool_event event, int64_t a, int64_t b, int64_t c) {
    pthread_mutex_lock(&raising);
    bool is_noted = note_in_ring(event, a, b, c);
    pthread_mutex_unlock(&raising);
    if (!is_noted) return;
    struct task *delivery = &deliveries[call_channel()];
    delivery->run = deliver_all;
    delivery->needs_process = true;
    task_schedule(&engines[call_channel()], delivery);
}

/* The least demanding callback that is registered, or a blank one. */
static struct callback callback_of(const struct registration *own) {
    int level = 0;
    while (level < SAFETY_LEVELS - 1 && !own->callbacks[level].function) level++;
    return own->callbacks[level];
}

static void deliver_one(struct registration *own, struct instance *instance) {
    struct callback callback = callback_of(own), on_dropped = own->on_dropped;
    int64_t dropped = own->dropped;
    void *user_data = (void *)callback.extra_state;
    own->dropped = 0;
    struct call call = call_suspend();
    if (dropped && on_dropped.function)
        ((dropped_function *)on_dropped.function)(dropped, own, 0, MPI_T_CB_REQUIRE_NONE,
                                                  user_data);
    if (callback.function)
        ((event_function *)callback.function)(instance, own, MPI_T_CB_REQUIRE_NONE, user_data);
    call_resume(call);
}

static struct registration *find_finished(void) {
    list_for_each (node, &tool_handles) {
        struct registration *own = as_registration(node);
        if (own && own->end <= delivered) return own;
    }
    return NULL;
}

static void finish(struct registration *own) {
    list_remove(&own->handle.node);
    struct call call = call_suspend();
    if (own->on_free.function)
        ((free_function *)own->on_free.function)(own, MPI_T_CB_REQUIRE_NONE,
                                                 (void *)own->on_free.extra_state);
    call_resume(call);
    free(own);
}

/* Only this function frees registrations, so the one that it stands on outlives its callback. */
static void deliver_all(struct task *task) {
    if (is_delivering || (task && task_defer_to_program(&engines[task - deliveries], task))) return;
    is_delivering = true;
    for (;;) {
        for (struct registration *own; (own = find_finished());) finish(own);
        if (delivered == raised) break;
        struct instance *instance = &ring[delivered % RING_SIZE];
        for (struct list *node = tool_handles.next; node != &tool_handles; node = node->next) {
            struct registration *own = as_registration(node);
            if (own && own->handle.index == (int)instance->event && own->first <= delivered)
                deliver_one(own, instance);
        }
        delivered++;
    }
    is_delivering = false;
}

void tool_events_finalize(void) {
    tool_listener = NULL;
    for (int index = 0; index < CHANNEL_LIMIT; index++) task_cancel(&deliveries[index]);
    delivered = raised;
}

int source_get_num(int *count) {
    return tool_give_number(1, count);
}

static int give_no_hints(struct info **info) {
    return info && info_create(info) ? MPI_T_ERR_MEMORY : MPI_SUCCESS;
}

int source_get_info(int index, char *name, int *name_size, char *help, int *help_size,
                    int *ordering, int64_t *ticks_per_second, int64_t *max_ticks,
                    struct info **info) {
    TRY(tool_check_index(index, 1));
    give_string("library", name, name_size);
    give_string("Sluice in this process, timed by CLOCK_MONOTONIC", help, help_size);
    GIVE(ordering, MPI_T_SOURCE_ORDERED);
    GIVE(ticks_per_second, 1000000000);
    GIVE(max_ticks, INT64_MAX);
    return give_no_hints(info);
}

int source_get_timestamp(int index, int64_t *timestamp) {
    TRY(tool_check_index(index, 1));
    *timestamp = clock_ns();
    return MPI_SUCCESS;
}

bool event_has_enum(const struct tool_enum *enumeration) {
    for (int i = 0; i < EVENT_COUNT; i++)
        if (enumeration == &events[i].elements) return true;
    return false;
}

static const char *event_name(int index) {
    return events[index].elements.name;
}

int event_get_num(int *count) {
    return tool_give_number(EVENT_COUNT, count);
}

int event_get_index(const char *name, int *index) {
    return tool_find_name(name, EVENT_COUNT, event_name, index);
}

int event_get_info(int index, char *name, int *name_size, int *verbosity, struct datatype **types,
                   int64_t *displacements, int *element_count, void *enumeration,
                   struct info **info, char *help, int *help_size, int *bind) {
    TRY(tool_check_index(index, EVENT_COUNT));
    give_string(event_name(index), name, name_size);
    give_string(events[index].help, help, help_size);
    give_handle(enumeration, &events[index].elements);
    for (int i = 0; element_count && i < *element_count && i < ELEMENTS; i++) {
        if (types) types[i] = &tool_count;
        if (displacements) displacements[i] = i * (int64_t)sizeof(int64_t);
    }
    GIVE(element_count, ELEMENTS);
    GIVE(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    GIVE(bind, MPI_T_BIND_NO_OBJECT);
    return give_no_hints(info);
}

int event_handle_alloc(int index, void *registration) {
    struct registration *made;
    TRY(tool_check_index(index, EVENT_COUNT));
    TRY(tool_handle_new(TOOL_REGISTRATION, index, sizeof *made, &made));
    made->first = raised;
    made->end = UINT64_MAX;
    tool_listener = take_note;
    give_handle(registration, made);
    return MPI_SUCCESS;
}

static int check(const struct registration *own) {
    TRY(tool_handle_check(own, TOOL_REGISTRATION));
    return own->end == UINT64_MAX ? MPI_SUCCESS : MPI_T_ERR_INVALID_HANDLE;
}

int event_handle_free(void *registration, struct callback on_free) {
    struct registration *own = registration;
    TRY(check(own));
    own->on_free = on_free;
    /* From inside a callback it hears no more; otherwise it hears what has happened so far. */
    own->end = is_delivering ? delivered + 1 : raised;
    deliver_all(NULL);
    return MPI_SUCCESS;
}

int event_hints(void *registration, struct info **used) {
    TRY(check(registration));
    return give_no_hints(used);
}

int event_register_callback(void *registration, int safety, struct callback callback) {
    static const int levels[SAFETY_LEVELS] = {
        MPI_T_CB_REQUIRE_NONE, MPI_T_CB_REQUIRE_MPI_RESTRICTED, MPI_T_CB_REQUIRE_THREAD_SAFE,
        MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE};
    TRY(check(registration));
    for (int level = 0; level < SAFETY_LEVELS; level++) {
        if (levels[level] != safety) continue;
        ((struct registration *)registration)->callbacks[level] = callback;
        return MPI_SUCCESS;
    }
    return MPI_T_ERR_INVALID;
}

int event_set_dropped_handler(void *registration, struct callback handler) {
    TRY(check(registration));
    ((struct registration *)registration)->on_dropped = handler;
    return MPI_SUCCESS;
}

/* An instance is valid only during its callbacks. */
static int check_instance(const void *instance) {
    if (!tool_is_active()) return MPI_T_ERR_NOT_INITIALIZED;
    bool is_current = is_delivering && instance == &ring[delivered % RING_SIZE];
    return is_current ? MPI_SUCCESS : MPI_T_ERR_INVALID_HANDLE;
}

static int copy_elements(const struct instance *instance, int first, int count, void *values) {
    TRY(check_instance(instance));
    if (first < 0 || first >= ELEMENTS) return MPI_T_ERR_INVALID_INDEX;
    if (!values) return MPI_T_ERR_INVALID;
    memcpy(values, &instance->elements[first], count * sizeof *instance->elements);
    return MPI_SUCCESS;
}

int event_read(void *instance, int element, void *value) {
    return copy_elements(instance, element, 1, value);
}

int event_copy(void *instance, void *values) {
    return copy_elements(instance, 0, ELEMENTS, values);
}

int event_get_timestamp(void *instance, int64_t *timestamp) {
    TRY(check_instance(instance));
    *timestamp = ((const struct instance *)instance)->timestamp;
    return MPI_SUCCESS;
}

int event_get_source(void *instance, int *source) {
    TRY(check_instance(instance));
    *source = 0;
    return MPI_SUCCESS;
}
