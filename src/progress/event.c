#include "progress/event_loop.h"

#include "base/error.h"
#include "base/report.h"
#include "progress/call.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

enum {
    EVENT_BATCH = 64,
    WATCH_PERIOD_NS = 200000, /* a system call this often costs a busy rank about 0.1% */
    LONGEST_STRIDE = 32,      /* calls for each reading of the clock */
    NS_PER_SECOND = 1000000000,
};

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

int64_t clock_ns(void) {
    return read_clock(CLOCK_MONOTONIC);
}

int64_t thread_cpu_ns(void) {
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

static void list_polled(struct engine *engine) {
    engine->polled_count = 0;
    for (int i = 0; i < engine->poller_count; i++)
        if (engine->pollers[i]->poll) engine->polled[engine->polled_count++] = engine->pollers[i];
}

void poller_add(struct engine *engine, struct poller *poller) {
    if (engine->poller_count == POLLER_LIMIT)
        report_fatal(MPI_ERR_INTERN, "too many transports are open; choose some with --mca btl");
    engine->pollers[engine->poller_count++] = poller;
    list_polled(engine);
}

void poller_remove(struct engine *engine, struct poller *poller) {
    int kept = 0;
    for (int i = 0; i < engine->poller_count; i++)
        if (engine->pollers[i] != poller) engine->pollers[kept++] = engine->pollers[i];
    engine->poller_count = kept;
    list_polled(engine);
}

static bool is_listed(const struct list *node) {
    return node->next && !list_is_empty(node);
}

void task_schedule(struct engine *engine, struct task *task) {
    if (!is_listed(&task->node)) list_append(&engine->tasks, &task->node);
}

void task_cancel(struct task *task) {
    if (is_listed(&task->node)) list_remove(&task->node);
}

bool task_defer_to_program(struct engine *engine, struct task *task) {
    if (!progress_thread_is_current()) return false;
    task->needs_program = true;
    task_schedule(engine, task);
    return true;
}

/* The first task that this thread may run. The progress thread skips those that call the
 * program. */
static struct task *first_task(struct engine *engine) {
    list_for_each (node, &engine->tasks) {
        struct task *task = container_of(node, struct task, node);
        if (!task->needs_program || !progress_thread_is_current()) return task;
    }
    return NULL;
}

static void run_task(struct engine *engine, struct task *task) {
    bool is_work = !task->only_inspects;
    list_remove(&task->node);
    task->needs_program = false;
    engine->tasks_running += is_work;
    task->run(task);
    engine->tasks_running -= is_work;
}

/* Bounded, so that a task that schedules itself cannot keep the pollers from running. */
static NOINLINE bool run_tasks(struct engine *engine) {
    int run = 0;
    for (struct task *task; run < EVENT_BATCH && (task = first_task(engine)); run++) {
        if (likely(!task->needs_process)) {
            run_task(engine, task);
            continue;
        }
        channel_set held = call_hold(WHOLE_PROCESS);
        task = first_task(engine); /* another thread may have run or cancelled it meanwhile */
        if (task && task->needs_process) run_task(engine, task);
        call_hold(held);
    }
    return run > 0;
}

bool task_is_due(struct engine *engine) {
    return first_task(engine);
}

bool events_have_work(void) {
    for_each_channel (index, channels_open()) {
        if (engines[index].tasks_running) return true;
        list_for_each (node, &engines[index].tasks)
            if (!container_of(node, struct task, node)->only_inspects) return true;
    }
    return false;
}

bool events_poll(struct engine *engine) {
    bool busy = false;
    for (int i = 0; i < engine->polled_count; i++)
        busy |= engine->polled[i]->poll(engine->polled[i]);
    if (likely(list_is_empty(&engine->tasks))) return busy;
    return run_tasks(engine) || busy;
}

/* Last to first, so that a lower layer's fence follows what the layers above it have stored. */
bool events_arm(struct engine *engine) {
    bool safe = true;
    for (int i = engine->poller_count - 1; i >= 0; i--)
        if (engine->pollers[i]->arm) safe &= engine->pollers[i]->arm(engine->pollers[i]);
    return safe;
}

void events_disarm(struct engine *engine) {
    for (int i = 0; i < engine->poller_count; i++)
        if (engine->pollers[i]->disarm) engine->pollers[i]->disarm(engine->pollers[i]);
}

static struct timer *timer_at(struct list *node) {
    return container_of(node, struct timer, node);
}

void timer_stop(struct timer *timer) {
    if (is_listed(&timer->node)) list_remove(&timer->node);
}

bool timer_is_running(const struct timer *timer) {
    return is_listed(&timer->node);
}

void timer_start(struct engine *engine, struct timer *timer, int64_t delay_ns) {
    timer_stop(timer);
    timer->due_ns = clock_ns() + delay_ns;
    struct list *later = &engine->timers;
    while (later->previous != &engine->timers && timer_at(later->previous)->due_ns > timer->due_ns)
        later = later->previous;
    list_append(later, &timer->node);
}

int64_t events_next_due(struct engine *engine) {
    return list_is_empty(&engine->timers) ? INT64_MAX : timer_at(engine->timers.next)->due_ns;
}

int watch_set(struct engine *engine, struct watch *watch, uint32_t epoll_events) {
    struct epoll_event event = {.events = epoll_events, .data.ptr = watch};
    if (epoll_ctl(engine->epoll_fd, EPOLL_CTL_MOD, watch->fd, &event) == 0 ||
        (errno == ENOENT && epoll_ctl(engine->epoll_fd, EPOLL_CTL_ADD, watch->fd, &event) == 0))
        return MPI_SUCCESS;
    return error_raise_errno(MPI_ERR_OTHER, "cannot watch a descriptor");
}

void watch_remove(struct engine *engine, struct watch *watch) {
    epoll_ctl(engine->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
    for (int i = 0; i < engine->batch_size; i++)
        if (engine->batch[i].data.ptr == watch) engine->batch[i].data.ptr = NULL;
}

bool watches_poll(struct engine *engine) {
    struct epoll_event batch[EVENT_BATCH];
    int ready = epoll_wait(engine->epoll_fd, batch, EVENT_BATCH, 0);
    engine->batch = batch;
    engine->batch_size = ready;
    for (int i = 0; i < engine->batch_size; i++) {
        struct watch *watch = batch[i].data.ptr;
        if (watch) watch->ready(watch, batch[i].events);
    }
    engine->batch = NULL;
    engine->batch_size = 0;
    return ready > 0;
}

bool events_tend(struct engine *engine, int64_t now_ns) {
    bool busy = false;
    /* Watches come first: a time-out must not fire on an answer that has arrived. */
    if (now_ns >= engine->watches_due_ns || now_ns >= events_next_due(engine)) {
        engine->watches_due_ns = now_ns + WATCH_PERIOD_NS;
        busy = watches_poll(engine);
    }
    while (now_ns >= events_next_due(engine)) {
        struct timer *timer = timer_at(engine->timers.next);
        timer_stop(timer);
        timer->fire(timer);
    }
    return busy;
}

/* A reading of the fine clock waits for all earlier loads, which stalls a program that tests
 * between small steps. The kernel's tick is cheap, and shows if such a loop has paused. */
int64_t events_clock_at_pace(struct engine *engine) {
    int64_t tick = read_clock(CLOCK_MONOTONIC_COARSE);
    if (++engine->calls_since_read < engine->read_stride && tick == engine->read_tick) return 0;
    int64_t now = clock_ns();
    bool is_quick = now - engine->read_ns < WATCH_PERIOD_NS / 4;
    engine->read_stride = is_quick ? (int)min64(2 * engine->read_stride, LONGEST_STRIDE) : 1;
    engine->calls_since_read = 0;
    engine->read_ns = now;
    engine->read_tick = tick;
    return now;
}

/* Asks only whether an epoll set is ready: events read without the lock could be stale by the time
 * it was held again. */
bool events_sleep(channel_set channels, int64_t until_ns) {
    struct pollfd fds[2 * CHANNEL_LIMIT];
    nfds_t count = 0;
    for_each_channel (index, channels) {
        fds[count++] = (struct pollfd){engines[index].interrupt_fd, POLLIN, 0};
        fds[count++] = (struct pollfd){engines[index].epoll_fd, POLLIN, 0};
    }
    int64_t left = max64(until_ns - clock_ns(), 0);
    struct timespec limit = {left / NS_PER_SECOND, left % NS_PER_SECOND};
    int ready = ppoll(fds, count, until_ns == INT64_MAX ? NULL : &limit, NULL);
    eventfd_t interrupts;
    for (nfds_t i = 0; i < count; i += 2)
        if (fds[i].revents) eventfd_read(fds[i].fd, &interrupts);
    return ready > 0;
}

void events_interrupt(struct engine *engine) {
    eventfd_write(engine->interrupt_fd, 1);
}

int events_open(struct engine *engine) {
    list_init(&engine->tasks);
    list_init(&engine->timers);
    engine->poller_count = engine->polled_count = 0;
    engine->read_stride = 1;
    engine->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    engine->interrupt_fd = engine->epoll_fd < 0 ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (engine->interrupt_fd >= 0) return MPI_SUCCESS;
    int error = error_raise_errno(MPI_ERR_OTHER, "cannot make the descriptors for waiting");
    events_close(engine);
    return error;
}

void events_close(struct engine *engine) {
    while (!list_is_empty(&engine->tasks)) list_pop(&engine->tasks);
    while (!list_is_empty(&engine->timers)) list_pop(&engine->timers);
    if (engine->epoll_fd >= 0) close(engine->epoll_fd);
    if (engine->interrupt_fd >= 0) close(engine->interrupt_fd);
    engine->epoll_fd = engine->interrupt_fd = -1;
}
