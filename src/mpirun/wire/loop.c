#include "mpirun/wire/loop.h"

#include "mpirun/support.h"
#include "progress/event.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

/* A closed source leaves NULL in its slot until the next turn begins. */
static struct source **sources;
static struct pollfd *polls;
static int source_count;

static struct list alarms = LIST_INITIALIZER(alarms);

static int64_t now_ms(void) {
    return clock_ns() / 1000000;
}

void make_nonblocking(int fd) {
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

void source_open(struct source *source, int fd, short events, void (*ready)(struct source *)) {
    *source = (struct source){true, fd, events, ready, .slot = source_count};
    sources = resize(sources, source_count + 1, sizeof *sources);
    sources[source_count++] = source;
}

int source_release(struct source *source) {
    sources[source->slot] = NULL;
    source->is_open = false;
    return source->fd;
}

void source_close(struct source *source) {
    if (source->is_open) close(source_release(source));
}

void alarm_set(struct alarm *alarm, int64_t delay_ms, void (*ring)(struct alarm *)) {
    alarm_cancel(alarm);
    *alarm = (struct alarm){.is_set = true, .due_ms = now_ms() + delay_ms, .ring = ring};
    list_append(&alarms, &alarm->node);
}

void alarm_cancel(struct alarm *alarm) {
    if (alarm->is_set) list_remove(&alarm->node);
    alarm->is_set = false;
}

static struct alarm *earliest_alarm(void) {
    struct alarm *earliest = NULL;
    list_for_each_item (struct alarm, alarm, &alarms)
        if (!earliest || alarm->due_ms < earliest->due_ms) earliest = alarm;
    return earliest;
}

static void gather_sources(void) {
    polls = resize(polls, source_count, sizeof *polls);
    int kept = 0;
    for (int i = 0; i < source_count; i++) {
        struct source *source = sources[i];
        if (!source) continue;
        bool rests = !source->events || (source->paused && *source->paused);
        polls[kept] = (struct pollfd){.fd = rests ? -1 : source->fd, .events = source->events};
        source->slot = kept;
        sources[kept++] = source;
    }
    source_count = kept;
}

void loop_turn(void) {
    gather_sources();
    struct alarm *alarm = earliest_alarm();
    int count = source_count;
    int timeout = alarm ? (int)min64(max64(alarm->due_ms - now_ms(), 0), INT_MAX) : -1;
    if (poll(polls, count, timeout) < 0 && errno != EINTR) die("cannot poll: %s", strerror(errno));
    for (int i = 0; i < count; i++)
        if (sources[i] && polls[i].revents) sources[i]->ready(sources[i]);

    alarm = earliest_alarm();
    if (!alarm || alarm->due_ms > now_ms()) return;
    alarm_cancel(alarm);
    if (alarm->ring) alarm->ring(alarm);
}
