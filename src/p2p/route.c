/* A port may be up and lead nowhere, so a link sends no frame until the peer has answered on it.
 *
 * Silence alone shows nothing, since a peer that computes is silent too. So after a while this end
 * asks the peer over TCP (transport/question.h), again and again. Each answer shows that the peer
 * has polled. When it has done so many times, for btl_route_timeout, and has still not been heard
 * on the route, or when the transport reports a failure, this end asks to leave the route:
 *
 *   are you polling?     -->                 many times
 *                        <--   yes
 *   shall we leave ofi?  -->                 from here on, this end sends nothing on the route
 *                        <--   yes           the peer has sent nothing on it, and never will
 *                        <--   or no         the peer has heard this end, and may have sent frames
 *
 * After a yes, each end disconnects, and wires the link again with the transports that are left.
 * No frame has been sent by then, so none is lost or overtaken. Both ends may ask at once. */
#include "p2p/route.h"

#include "base/report.h"
#include "boot/peer.h"
#include "config/parameters.h"
#include "p2p/failure.h"
#include "p2p/wireup.h"
#include "transport/transport.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    SUBJECT_POLLING = 0, /* any other subject is the transport to leave */
    /* btl_route_timeout is divided into pauses: a few before the first question, which most links
     * never reach, and then one after each answer. */
    FIRST_PAUSES = 8,
    ANSWERS_NEEDED = 16,
    /* The pauses are this much shorter for a host to which a route has failed before. */
    HASTE = 16,
    /* Each question takes a socket, and a rank may be waiting for thousands of busy peers. */
    QUESTION_LIMIT = 64,
};

struct route_trial {
    struct link *link;
    struct timer timer;
    struct question question;
    struct route *tcp;  /* to the peer; NULL until wireup has found its contact */
    bool has_other_way; /* as far as is known, the peer can be asked over TCP */
    int answers;
    bool is_leaving, was_refused;
    /* What the transport has reported while this end waits to hear whether the link leaves it. */
    bool is_proved, is_closed;
    char *failure;
};

static uint32_t subject_of(const struct sluice_endpoint *endpoint) {
    const char *name = endpoint->transport->name;
    return (uint32_t)hash_bytes(0, name, strlen(name)) | 1;
}

static void pause_trial(struct route_trial *trial, int pauses) {
    struct channel *channel = trial->link->channel;
    int64_t pause_ns = parameters.btl_route_timeout * 1000000000 / (FIRST_PAUSES + ANSWERS_NEEDED);
    if (map_get(&channel->hosts_with_dead_routes, peer_host(trial->link->peer))) pause_ns /= HASTE;
    timer_start(channel->engine, &trial->timer, pauses * pause_ns);
}

void route_trial_end(struct link *link) {
    struct route_trial *trial = link->trial;
    if (!trial) return;
    link->trial = NULL;
    link->channel->open_questions -= question_is_open(&trial->question);
    question_cancel(&trial->question);
    timer_stop(&trial->timer);
    list_remove(&link->unwired);
    free(trial->failure);
    free(trial->tcp);
    free(trial);
}

static void fail_link(struct route_trial *trial, const char *cause, const char *tcp_failure) {
    struct link *link = trial->link;
    char sentence[2048];
    snprintf(sentence, sizeof sentence, "%s%s%s", cause, tcp_failure ? "; and over TCP, " : "",
             tcp_failure ? tcp_failure : "");
    route_trial_end(link);
    link_failed(&link->shared, sentence);
}

static const char *fault_of(const struct route_trial *trial) {
    return trial->failure ? trial->failure
                          : "that rank is polling, but nothing has come from it within "
                            "btl_route_timeout";
}

/* The link gives up the first `count` network transports, for good. */
static void leave_routes(struct link *link, int count) {
    if (link->trial && link->trial->is_leaving)
        report_warning("route",
                       "%s does not reach rank %d: %s. Links like this one go on over the next "
                       "transport, which may be slower. Check the fabric between the two hosts, or "
                       "leave %s out with --mca btl ^%s.",
                       link->transport->name, link->shared.peer.rank, fault_of(link->trial),
                       link->transport->name, link->transport->name);
    route_trial_end(link);
    /* Without this entry, later trials are only slower. */
    map_put(&link->channel->hosts_with_dead_routes, peer_host(link->peer), link->channel);
    if (link->transport) {
        link->shared.has_failed = true;
        link->transport->disconnect(&link->shared);
    }
    link->shared = (struct sluice_link){.peer = link->shared.peer};
    link->transport = NULL;
    link->routes_left_behind = count;
    link->channel->counters->routes_given_up++;
    wireup_start(link);
}

static void leave_own_route(struct link *link) {
    leave_routes(link, transport_preference(link->shared.endpoint) + 1);
}

/* The link stays where it is, so what its transport has reported meanwhile takes effect. */
static void stay(struct route_trial *trial, const char *tcp_failure) {
    struct link *link = trial->link;
    trial->is_leaving = false;
    if (trial->is_closed) {
        link_closed(&link->shared);
    } else if (trial->failure || tcp_failure || (trial->was_refused && !trial->is_proved)) {
        fail_link(trial, fault_of(trial), tcp_failure);
    } else if (trial->is_proved) {
        link_proved(&link->shared);
    } else {
        trial->was_refused = true; /* the peer's greeting should be on its way */
        trial->answers = 0;
        pause_trial(trial, FIRST_PAUSES);
    }
}

/* A firewall may keep TCP out while the route is sound, so the link goes on waiting. */
static void do_without_tcp(struct route_trial *trial, const char *tcp_failure) {
    trial->has_other_way = false;
    if (trial->failure)
        fail_link(trial, trial->failure, tcp_failure);
    else if (tcp_failure && link_is_used(trial->link))
        report_warning("silent-route",
                       "rank %d has not answered over %s yet. Unless it is computing, the link "
                       "will never open, for %s.",
                       trial->link->shared.peer.rank, trial->link->transport->name, tcp_failure);
}

static void on_answer(struct question *question, bool is_yes, const char *failure) {
    struct route_trial *trial = container_of(question, struct route_trial, question);
    trial->link->channel->open_questions--;
    if (trial->is_leaving) return is_yes ? leave_own_route(trial->link) : stay(trial, failure);
    if (failure) return do_without_tcp(trial, failure);
    trial->answers++;
    pause_trial(trial, !trial->failure);
}

static void ask_next(struct timer *timer) {
    struct route_trial *trial = container_of(timer, struct route_trial, timer);
    struct link *link = trial->link;
    if (question_is_open(&trial->question) || !list_is_empty(&link->unwired)) return;
    if (!trial->tcp) return wireup_start(link);
    if (link->channel->open_questions == QUESTION_LIMIT) return pause_trial(trial, 1);
    link->channel->open_questions++;
    trial->is_leaving = trial->failure || trial->answers >= ANSWERS_NEEDED;
    trial->question = (struct question){
        .to = {.peer = link->shared.peer, .endpoint = trial->tcp->endpoint},
        .subject = trial->is_leaving ? subject_of(link->shared.endpoint) : SUBJECT_POLLING,
        .done = on_answer};
    question_ask(&trial->question, trial->tcp->address, trial->tcp->address_size);
}

void route_trial_begin(struct link *link) {
    struct route_trial *trial = link->trial = allocate_or_abort(sizeof *trial, "a link");
    trial->link = link;
    trial->timer.fire = ask_next;
    trial->has_other_way = parameters.btl_route_timeout && transport_is_allowed("tcp");
    if (trial->has_other_way) pause_trial(trial, FIRST_PAUSES);
}

void route_on_contact(struct link *link, const struct contact *contact) {
    struct route_trial *trial = link->trial;
    list_remove(&link->unwired);
    trial->tcp = allocate_or_abort(sizeof *trial->tcp, "a link");
    if (transport_for_questions(link->shared.endpoint, contact, trial->tcp))
        pause_trial(trial, 0);
    else
        do_without_tcp(trial, NULL);
}

bool route_on_failure(struct link *link, const char *cause) {
    struct route_trial *trial = link->trial;
    if (!trial->has_other_way) return false;
    if (!trial->failure && !(trial->failure = strdup(cause))) return false;
    pause_trial(trial, 0);
    return true;
}

/* A peer that has agreed to leave may say farewell on the route, ahead of its answer. */
bool route_on_close(struct link *link) {
    return link->trial->is_closed = link->trial->is_leaving;
}

void route_on_call(struct link *link, const struct sluice_endpoint *endpoint) {
    if (link->trial->is_leaving &&
        transport_preference(endpoint) > transport_preference(link->shared.endpoint))
        leave_own_route(link);
}

void link_proved(struct sluice_link *shared) {
    struct link *link = link_of(shared);
    if (!link->trial || link->trial->failure) return;
    link->trial->is_proved = true;
    if (link->trial->is_leaving) return;
    route_trial_end(link);
    link_trust(link);
}

bool route_answer(int channel, struct sluice_peer asker, uint32_t subject) {
    if (subject == SUBJECT_POLLING) return true;
    int count = 1; /* of the transports to leave: the one named, and all that are better */
    const struct sluice_endpoint *named;
    while ((named = transport_by_preference(channel, count - 1)) && subject_of(named) != subject)
        count++;
    struct link *link = named ? link_for_caller(&channels[channel], asker) : NULL;
    if (!link || link->is_closed) return false;
    if (link->routes_left_behind >= count) return true;
    if (link_is_connected(link)) return false;
    leave_routes(link, count);
    return true;
}
