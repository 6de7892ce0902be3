/* The example transport, made to prove its routes, which it does as btl_moody_mood says:
 *
 *   prompt    at once
 *   silent    never
 *   broken    never, and rank 1 reports a failure
 *   one-way   at once, but rank 1 reports a failure once a frame has come
 *   erratic   at each end of each link after its own delay, which is near btl_route_timeout
 */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#define sluice_transport_plugin example_transport
#include "../../examples/transport/local.c" /* NOLINT(bugprone-suspicious-include) */
#undef sluice_transport_plugin

enum { RANK_LIMIT = 16, MILLISECOND_NS = 1000000 };

static struct sluice_core core;
static const struct sluice_core *real_core;
static struct test_route {
    struct sluice_timer *timer;
    bool is_proved;
} routes[RANK_LIMIT];

static bool is_mood(const char *mood) {
    return strcmp(core.parameter("btl_moody_mood"), mood) == 0;
}

static void prove(struct sluice_link *link) {
    routes[link->peer.rank].is_proved = true;
    core.link_proved(link);
}

static void on_timer(void *argument) {
    struct sluice_link *link = argument;
    routes[link->peer.rank].timer = NULL;
    if (is_mood("broken"))
        core.link_failed(link, "the cable is out");
    else
        prove(link);
}

static bool moody_deliver(struct sluice_link *link, const struct sluice_frame *frame,
                          const void *payload) {
    if (core.self.rank == 1 && is_mood("one-way")) {
        core.link_failed(link, "the cable is out");
        return true;
    }
    prove(link);
    return real_core->deliver(link, frame, payload);
}

static void moody_connect(struct sluice_link *link, const void *address, size_t size) {
    local_connect(link, address, size);
    int own = core.self.rank, other = link->peer.rank;
    if (is_mood("silent") || (is_mood("broken") && own != 1) || (is_mood("one-way") && own == 1))
        return;
    int64_t delay_ms = is_mood("erratic") ? 800 + (own + other) % 5 * 150 + own * 7 : 0;
    if (is_mood("erratic") && own + other == 1) delay_ms = own ? 3600000 : 0;
    if (is_mood("erratic") && own + other == 2) delay_ms = 3600000;
    routes[other].timer =
        core.timer_start(link->endpoint, delay_ms * MILLISECOND_NS, on_timer, link);
}

static void moody_disconnect(struct sluice_link *link) {
    struct test_route *route = &routes[link->peer.rank];
    if (route->timer) core.timer_stop(route->timer);
    *route = (struct test_route){0};
    local_disconnect(link);
}

static void moody_commit(struct sluice_link *link) {
    if (!routes[link->peer.rank].is_proved) abort();
    local_commit(link);
}

static enum sluice_open_result moody_open(struct sluice_endpoint *endpoint) {
    real_core = endpoint->core;
    core = *real_core;
    core.deliver = moody_deliver;
    endpoint->core = &core;
    endpoint->proves_routes = true;
    return local_open(endpoint);
}

__attribute__((visibility("default"))) const struct sluice_transport sluice_transport_plugin = {
    .version = SLUICE_TRANSPORT_VERSION,
    .size = sizeof(struct sluice_transport),
    .name = "moody",
    .priority = 20,
    .open = moody_open,
    .close = local_close,
    .connect = moody_connect,
    .is_flushed = local_is_flushed,
    .disconnect = moody_disconnect,
    .reserve = local_reserve,
    .commit = moody_commit,
    .poll = local_poll,
};
