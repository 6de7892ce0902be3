/* Opening and closing channels, and the ends of messaging. */
#include "p2p/channel.h"

#include "base/report.h"
#include "config/parameters.h"
#include "memory/doorbell.h"
#include "p2p/backlog.h"
#include "p2p/buffered.h"
#include "p2p/cancel_race.h"
#include "p2p/credit.h"
#include "p2p/dispatch.h"
#include "p2p/failure.h"
#include "p2p/matcher.h"
#include "p2p/probe.h"
#include "p2p/send.h"
#include "p2p/wireup.h"
#include "transport/transport.h"

#include <stdlib.h>
#include <sys/resource.h>

struct channel channels[CHANNEL_LIMIT];
struct messaging messaging;

static int open_parts(int index) {
    struct channel *channel = &channels[index];
    *channel = (struct channel){
        .engine = &engines[index],
        .pool = &request_pools[index],
        .counters = counters_of(&engines[index]),
        .links = LIST_INITIALIZER(channel->links),
        .congested = LIST_INITIALIZER(channel->congested),
        .unwired = LIST_INITIALIZER(channel->unwired),
        .awaiting_cts = LIST_INITIALIZER(channel->awaiting_cts),
        .device_pulls = LIST_INITIALIZER(channel->device_pulls),
        .knows_faults = index > 0 && channels->knows_faults,
    };
    backlog_open(channel);
    TRY(doorbell_open(channel->engine));
    TRY(transports_open(index));
    if (messaging.deaths) transports_mend(index);
    return MPI_SUCCESS;
}

int p2p_open_channel(int index) {
    struct channel *channel = &channels[index];
    if (likely(channel->engine && channel->is_ready)) return MPI_SUCCESS;
    if (!channel->engine && index > 0) TRY(engine_open(index));
    int error = open_parts(index);
    /* While a channel is the only one, it never gives back what it has drawn from the budget. Take
     * that back now, so that the new channel can draw too. */
    budget_gather();
    channel->is_ready = !error;
    channel->counters->channels_opened += !error;
    if (!error) return MPI_SUCCESS;
    /* Its engine stays, with nothing to do, so that a later communicator can try again. */
    transports_close(index);
    doorbell_close(channel->engine);
    return error;
}

static bool is_flushed(struct link *link) {
    return !link_is_connected(link) || !link->transport->is_flushed ||
           link->transport->is_flushed(&link->shared);
}

/* A receive of the library's own belongs to a collective, whose next step follows its message. */
static enum need assess(struct engine *engine) {
    struct channel *channel = &channels[engine->index];
    if (!channel->is_ready) return NEED_NOTHING;
    if (channel->sends_pending || channel->receives_moving || channel->shm_waits ||
        links_have_queued_frames(channel) || task_is_due(engine))
        return NEED_ANSWERS;
    list_for_each (node, &channel->links)
        if (link_is_used(link_at(node)) && !is_flushed(link_at(node))) return NEED_ANSWERS;
    enum need need = NEED_NOTHING;
    map_for_each (struct matcher, matcher, &channel->matchers) {
        if (!matcher_has_receives(matcher)) continue;
        if (!context_is_programs(matcher->context)) return NEED_ANSWERS;
        need = NEED_LOOKS;
    }
    return need;
}

int p2p_init(void) {
    messaging = (struct messaging){.channel_limit = 1};
    TRY(requests_init());
    budget_init();
    probe_init();
    dispatch_init();
    wireup_init();
    TRY(p2p_open_channel(0));
    failures_init();
    progress_thread_init(assess, doorbells_waited_ns());
    return MPI_SUCCESS;
}

/* Channels gain nothing for threads that share one CPU. Otherwise there are several for each CPU,
 * since programs have more communicators than threads. Each channel needs a listener of its own,
 * and may need a socket for each peer, so a site's limits on those bound the number too. */
static int usual_channel_limit(void) {
    enum { CHANNELS_PER_CPU = 4, SPARE_DESCRIPTORS = 16 };
    int cpus = (boot.host_cpus + boot.local_size - 1) / boot.local_size;
    if (cpus <= 1 || parameters.btl_tcp_port_min_v4) return 1;
    int64_t limit = min64((int64_t)cpus * CHANNELS_PER_CPU, CHANNEL_LIMIT);
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0 && descriptors.rlim_cur < INT32_MAX)
        limit = min64(limit, (int64_t)descriptors.rlim_cur / 2 /
                                 (boot.size - boot.local_size + SPARE_DESCRIPTORS));
    return (int)max64(limit, 1);
}

void p2p_admit(bool is_threaded) {
    messaging.is_closing = false;
    if (parameters.mpi_channels)
        messaging.channel_limit = (int)parameters.mpi_channels;
    else if (is_threaded)
        messaging.channel_limit = usual_channel_limit();
}

int p2p_channel_limit(void) {
    /* In an observed job every call holds the whole process, so more channels would not help. */
    return call_has_duty(DUTY_PROFILE | DUTY_OBSERVE) ? 1 : messaging.channel_limit;
}

/* A link's last frames may be what completes the peer's sends. */
static bool link_is_over(void *subject) {
    struct link *link = subject;
    return link->is_closed || (!send_is_pending_on(link) && !link_is_congested(link) &&
                               !link->incoming && is_flushed(link));
}

static void describe_sends(void *link, struct wait_account *account) {
    for_each_channel (index,
                      link ? engine_set(((struct link *)link)->channel->engine) : channels_open()) {
        list_for_each (node, &channels[index].awaiting_cts) {
            struct transfer *send = send_at(node);
            if (!link || send->link == link) send_kind.describe(&send->request, account);
        }
    }
    account_add_text(account, "for earlier sends to end");
}

/* Channel 0 is last, since the others' links may need it to find their peer. */
int p2p_disconnect(int peer) {
    static const struct wait_kind link_end = {link_is_over, describe_sends, NULL};
    for (int index = CHANNEL_LIMIT - 1; index >= 0; index--) {
        struct link *link = channels[index].engine ? link_find(&channels[index], peer) : NULL;
        if (!link) continue;
        TRY(wait_until(link->channel->engine, &link_end, link));
        link_close(link);
    }
    failure_forget(peer);
    return MPI_SUCCESS;
}

static bool sends_are_over(void *unused) {
    (void)unused;
    for_each_channel (index, channels_open()) {
        struct channel *channel = &channels[index];
        if (channel->sends_pending || channel->bulks_moving || links_have_queued_frames(channel))
            return false;
    }
    return true;
}

/* The tests of these waits read every channel, also one that opens while they wait. */
static int wait_on_all(const struct wait_kind *kind) {
    return wait_across(WHOLE_PROCESS, kind, NULL);
}

int p2p_drain(void) {
    static const struct wait_kind sends_end = {sends_are_over, describe_sends, NULL};
    TRY(wait_on_all(&sends_end));
    TRY(send_buffer_detach_all(&process_send_buffer));
    messaging.is_closing = true;
    return MPI_SUCCESS;
}

static bool links_are_flushed(void *unused) {
    (void)unused;
    for_each_channel (index, channels_open()) {
        struct channel *channel = &channels[index];
        if (channel->bulks_moving) return false;
        list_for_each (node, &channel->links) {
            struct link *link = link_at(node);
            if (link_is_used(link) && !is_flushed(link)) return false;
        }
    }
    return true;
}

static bool endpoints_are_drained(void *unused) {
    (void)unused;
    for_each_channel (index, channels_open())
        if (!transports_are_drained((int)index)) return false;
    return true;
}

static void describe_flush(void *unused, struct wait_account *account) {
    (void)unused;
    account_add_outside(account);
    account_add_text(account, "for the network to take the last frames");
}

static void close_links(struct channel *channel) {
    while (!list_is_empty(&channel->links)) link_close(link_at(channel->links.next));
    map_clear(&channel->links_by_peer);
}

static int end_links(void) {
    static const struct wait_kind flush = {links_are_flushed, describe_flush, NULL};
    static const struct wait_kind drain = {endpoints_are_drained, describe_flush, NULL};
    /* A receive that the program has freed may still have its message on a link. */
    for_each_channel (index, channels_open())
        while (!list_is_empty(&channels[index].links) && progress_poll(&engines[index])) {
        }
    TRY(wait_on_all(&flush));
    messaging.has_ended = true;
    for_each_channel (index, channels_open()) close_links(&channels[index]);
    return wait_on_all(&drain);
}

static void channel_close(struct channel *channel) {
    matchers_close(channel);
    transports_close(channel_index(channel));
    doorbell_close(channel->engine);
    cancel_races_close(channel);
    map_clear(&channel->withdrawn);
    map_clear(&channel->hosts_with_dead_routes);
}

void p2p_finalize(void) {
    messaging.is_closing = true;
    int error = end_links();
    if (error) report_warning("finalize", "%s", error_sentence(error));
    progress_thread_finalize();
    dispatch_finalize();
    wireup_finalize();
    requests_finalize();
    objects_destroy_doomed();
    for (int index = CHANNEL_LIMIT - 1; index >= 0; index--)
        if (channels[index].engine) channel_close(&channels[index]);
    transfers_finalize();
    failures_finalize();
    /* Their timers and tasks go with the engines. */
    for_each_channel (index, channels_open()) channels[index].engine = NULL;
}
