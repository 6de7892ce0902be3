/* mpirun's one loop, over descriptors and alarms. It uses poll(), which also takes plain files. */
#pragma once

#include "base/list.h"

#include <poll.h>

/* Starts zeroed. */
struct source {
    bool is_open;
    int fd;
    short events; /* 0 to rest */
    void (*ready)(struct source *source);
    const bool *paused; /* optional: it also rests while this is true */
    int slot;
};

void source_open(struct source *source, int fd, short events, void (*ready)(struct source *));
/* Closes the descriptor, if it is open. Safe in any callback, and the source may then be freed. */
void source_close(struct source *source);
/* The same for an open source, but returns the descriptor instead of closing it. */
int source_release(struct source *source);

/* Starts zeroed, and rings once. With no `ring`, it only shows by `is_set` that time is not up. */
struct alarm {
    bool is_set;
    int64_t due_ms;
    void (*ring)(struct alarm *alarm);
    struct list node;
};

void alarm_set(struct alarm *alarm, int64_t delay_ms, void (*ring)(struct alarm *));
void alarm_cancel(struct alarm *alarm);

/* Waits until something is ready or due, and handles it. */
void loop_turn(void);

void make_nonblocking(int fd);
