/* Sources of work for a channel's progress engine: pollers, descriptors, timers and deferred tasks.
 * Each belongs to one engine, and is added, removed and run under that engine's lock. No callback
 * may wait. */
#pragma once

#include "base/list.h"

struct engine;

/* Memory that must be looked at over and over, such as a ring or a completion queue. */
struct poller {
    bool (*poll)(struct poller *poller); /* optional: true if anything happened */
    /* Optional: arranges for a watch to fire when there is news; false if sleep is not safe. */
    bool (*arm)(struct poller *poller);
    void (*disarm)(struct poller *poller); /* optional */
};

void poller_add(struct engine *engine, struct poller *poller);
/* Does nothing for a poller that was not added. */
void poller_remove(struct engine *engine, struct poller *poller);

/* A descriptor. It ends a sleep at once; a rank that is spinning looks only now and then, so a
 * transport that wants low latency reads its busy sockets from a poller as well. */
struct watch {
    int fd;
    void (*ready)(struct watch *watch, uint32_t epoll_events);
};

/* Starts watching, or changes the events. Level-triggered. */
int watch_set(struct engine *engine, struct watch *watch, uint32_t epoll_events);
/* Call before closing the descriptor. Safe in any callback, and the watch may then be freed. */
void watch_remove(struct engine *engine, struct watch *watch);
/* Runs the watches that are ready now; true if there were any. */
bool watches_poll(struct engine *engine);

/* Starts zeroed but for `fire`. Fires once, some time after it is due, in a rank that polls. */
struct timer {
    void (*fire)(struct timer *timer);
    int64_t due_ns;
    struct list node;
};

void timer_start(struct engine *engine, struct timer *timer, int64_t delay_ns);
void timer_stop(struct timer *timer);
bool timer_is_running(const struct timer *timer);

/* Work for the end of the next poll, outside any transport, where it may suspend the call. Starts
 * zeroed but for `run` and the next two fields. Scheduling a task that is scheduled does nothing.
 */
struct task {
    void (*run)(struct task *task);
    /* It runs under the locks of all channels; see progress/call.h. The stall detector runs in such
     * tasks, so it does not count them as work while they run. */
    bool needs_process;
    bool only_inspects; /* it asks events_have_work(), and so must not count itself */
    bool needs_program; /* see task_defer_to_program() */
    struct list node;
};

void task_schedule(struct engine *engine, struct task *task);
void task_cancel(struct task *task);
/* Whether this thread's next poll would run one. */
bool task_is_due(struct engine *engine);
/* A task calls this before it calls the program back. On the progress thread it returns true: the
 * task must then return, and runs again when a thread of the program next polls. */
bool task_defer_to_program(struct engine *engine, struct task *task);

int64_t clock_ns(void); /* monotonic */
int64_t thread_cpu_ns(void);
