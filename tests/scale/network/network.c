/* Plays the scripts as events in the order of their times, so each card's queue is first come,
 * first served. */
#include "network.h"

#include "base/map.h"
#include "expect.h"

#include <math.h>

struct played_message {
    struct played_message *next; /* among those between two ranks that have only one end so far */
    struct player *sender, *receiver;
    int64_t bytes;
    double sent_at, posted_at;
    int destination; /* the receiver's rank, known before it has started to receive */
    int hops;
    bool has_arrived, is_received;
};

struct message_queue {
    struct message_queue *next; /* among all */
    struct played_message *first, *last;
};

struct player {
    const struct script *script;
    int rank, connections;
    int hops, hops_received; /* the longest chain that it has waited for, and that it has got */
    size_t next_action;
    double clock;
    int unfinished;                  /* transfers */
    struct played_message **watched; /* a queue, from `watched_first` to `watched_end` */
    size_t watched_first, watched_end;
};

struct card_queue {
    double free_at;
    int64_t bytes;
};

enum event_kind { REACH_SENDING_CARD, REACH_RECEIVING_CARD, ARRIVE, FINISH_SEND };

struct network_event {
    double time;
    int64_t number; /* decides between events of one time */
    enum event_kind kind;
    struct played_message *message;
};

struct play {
    const struct cluster *cluster;
    int stride, weight;
    struct player *players;
    struct card_queue *outgoing, *incoming;
    struct played_message *messages;
    size_t message_count;
    struct map queues; /* by sender and receiver */
    struct message_queue *all_queues;
    struct network_event *heap;
    size_t event_count;
    int64_t events_made;
};

static bool is_earlier(const struct network_event *a, const struct network_event *b) {
    return a->time < b->time || (a->time == b->time && a->number < b->number);
}

static void add_event(struct play *play, double time, enum event_kind kind,
                      struct played_message *message) {
    struct network_event event = {time, play->events_made++, kind, message};
    size_t at = play->event_count++;
    for (; at && is_earlier(&event, &play->heap[(at - 1) / 2]); at = (at - 1) / 2)
        play->heap[at] = play->heap[(at - 1) / 2];
    play->heap[at] = event;
}

static struct network_event take_event(struct play *play) {
    struct network_event *heap = play->heap, first = heap[0], last = heap[--play->event_count];
    size_t at = 0;
    for (size_t child = 1; child < play->event_count; at = child, child = 2 * at + 1) {
        if (child + 1 < play->event_count && is_earlier(&heap[child + 1], &heap[child])) child++;
        if (!is_earlier(&heap[child], &last)) break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

static bool is_eager(const struct play *play, const struct played_message *message) {
    return message->bytes <= play->cluster->eager_limit;
}

static double core_time(const struct play *play, const struct played_message *message) {
    double copy = is_eager(play, message) ? (double)message->bytes / play->cluster->core_rate : 0;
    return play->cluster->overhead + copy;
}

static struct message_queue *queue_between(struct play *play, struct player *sender,
                                           struct player *receiver) {
    uint64_t key = (uint64_t)sender->rank << 32 | (uint64_t)receiver->rank;
    struct message_queue *queue = map_get(&play->queues, key);
    if (queue) return queue;
    queue = must_allocate(1, sizeof *queue);
    queue->next = play->all_queues;
    play->all_queues = queue;
    if (!map_get(&play->queues, key << 32 | key >> 32)) {
        sender->connections++;
        receiver->connections++;
    }
    EXPECT(map_put(&play->queues, key, queue));
    return queue;
}

/* Messages between two ranks match in order, since a collective has one tag. */
static struct played_message *match(struct play *play, struct player *self,
                                    const struct action *action) {
    EXPECT(action->peer % play->stride == 0);
    bool sends = action->kind == ACTION_SEND;
    struct player *peer = &play->players[action->peer / play->stride];
    struct message_queue *queue = queue_between(play, sends ? self : peer, sends ? peer : self);
    struct played_message *message = queue->first;
    if (message && !(sends ? message->sender : message->receiver)) {
        queue->first = message->next;
        EXPECT_EQUAL(message->bytes, action->bytes);
    } else {
        message = &play->messages[play->message_count++];
        message->bytes = action->bytes;
        *(queue->first ? &queue->last->next : &queue->first) = message;
        queue->last = message;
    }
    *(sends ? &message->sender : &message->receiver) = self;
    return message;
}

/* The request to send crosses the network, and the answer comes back once the receive is there. */
static void try_rendezvous(struct play *play, struct played_message *message) {
    if (is_eager(play, message) || !message->sender || !message->receiver) return;
    const struct cluster *cluster = play->cluster;
    double matched_at = fmax(message->sent_at + cluster->latency, message->posted_at);
    add_event(play, matched_at + cluster->overhead + cluster->latency, REACH_SENDING_CARD, message);
}

static void start_send(struct play *play, struct player *self, const struct action *action) {
    struct played_message *message = match(play, self, action);
    message->destination = action->peer;
    message->hops = self->hops + 1;
    message->sent_at = self->clock += core_time(play, message);
    if (is_eager(play, message))
        add_event(play, self->clock, REACH_SENDING_CARD, message);
    else
        self->unfinished++;
    try_rendezvous(play, message);
}

/* The core takes a message as soon as it is free. */
static void receive(struct play *play, struct played_message *message, double now) {
    struct player *self = message->receiver;
    self->clock = fmax(self->clock, now) + core_time(play, message);
    self->unfinished--;
    self->hops_received = (int)max64(self->hops_received, message->hops);
    message->is_received = true;
}

static void start_receive(struct play *play, struct player *self, const struct action *action) {
    struct played_message *message = match(play, self, action);
    message->posted_at = self->clock;
    self->unfinished++;
    if (action->is_watched) self->watched[self->watched_end++] = message;
    if (message->has_arrived) receive(play, message, self->clock);
    try_rendezvous(play, message);
}

/* False if the action must wait. */
static bool act(struct play *play, struct player *self, const struct action *action) {
    switch (action->kind) {
    case ACTION_SEND:
        start_send(play, self, action);
        return true;
    case ACTION_RECEIVE:
        start_receive(play, self, action);
        return true;
    case ACTION_WORK:
        self->clock += (double)action->bytes / play->cluster->core_rate;
        return true;
    case ACTION_AWAIT:
        EXPECT(self->watched[self->watched_first]);
        if (!self->watched[self->watched_first]->is_received) return false;
        self->hops = (int)max64(self->hops, self->watched[self->watched_first++]->hops);
        return true;
    default:
        if (!self->unfinished) self->hops = (int)max64(self->hops, self->hops_received);
        return !self->unfinished;
    }
}

/* A rank runs ahead of the other events until it must wait. All that it does meanwhile happens at
 * its own clock or later, so no event is made for the past. */
static void run(struct play *play, struct player *self) {
    const struct script *script = self->script;
    while (self->next_action < script->count &&
           act(play, self, &script->actions[self->next_action]))
        self->next_action++;
}

/* Returns when the message starts to pass, and sets `*end` to when it has passed. */
static double pass_card(struct play *play, struct card_queue *card,
                        const struct played_message *message, double now, double *end) {
    const struct cluster *cluster = play->cluster;
    double start = fmax(now, card->free_at);
    double each = fmax(cluster->card_gap, (double)message->bytes / cluster->card_rate);
    *end = card->free_at = start + play->weight * each;
    card->bytes += play->weight * message->bytes;
    return start;
}

static void happen(struct play *play, struct network_event event) {
    const struct cluster *cluster = play->cluster;
    struct played_message *message = event.message;
    double end;
    switch (event.kind) {
    case REACH_SENDING_CARD: {
        struct card_queue *card = &play->outgoing[cluster_card(cluster, message->sender->rank)];
        double start = pass_card(play, card, message, event.time, &end);
        add_event(play, start + cluster->latency, REACH_RECEIVING_CARD, message);
        break;
    }
    case REACH_RECEIVING_CARD:
        pass_card(play, &play->incoming[cluster_card(cluster, message->destination)], message,
                  event.time, &end);
        add_event(play, end, ARRIVE, message);
        break;
    case ARRIVE:
        message->has_arrived = true;
        if (!message->receiver) break;
        receive(play, message, event.time);
        run(play, message->receiver);
        if (!is_eager(play, message))
            add_event(play, event.time + cluster->latency, FINISH_SEND, message);
        break;
    default:
        message->sender->clock = fmax(message->sender->clock, event.time);
        message->sender->unfinished--;
        run(play, message->sender);
    }
}

static struct network_figures conclude(struct play *play, int count) {
    struct network_figures figures = {0};
    for (int i = 0; i < count; i++) {
        struct player *player = &play->players[i];
        EXPECT_EQUAL(player->next_action, player->script->count);
        EXPECT_EQUAL(player->unfinished, 0);
        figures.time = fmax(figures.time, player->clock);
        figures.hops = (int)max64(figures.hops, player->hops);
        figures.connections = (int)max64(figures.connections, player->connections);
        free((void *)player->watched);
    }
    for (int i = 0; i < play->cluster->hosts * play->cluster->cards; i++)
        figures.card_bytes =
            max64(figures.card_bytes, max64(play->outgoing[i].bytes, play->incoming[i].bytes));
    for (struct message_queue *next; play->all_queues; play->all_queues = next) {
        next = play->all_queues->next;
        EXPECT(!play->all_queues->first);
        free(play->all_queues);
    }
    return figures;
}

struct network_figures network_play(const struct cluster *cluster, const struct script *scripts,
                                    int stride, int weight) {
    int count = cluster->hosts * cluster->ranks_per_host / stride;
    struct play play = {cluster, stride, weight,
                        .players = must_allocate(count, sizeof *play.players)};
    size_t transfers = 1;
    for (int i = 0; i < count; i++) {
        size_t watched = 1;
        for (size_t at = 0; at < scripts[i].count; at++) {
            transfers += scripts[i].actions[at].kind <= ACTION_RECEIVE;
            watched += scripts[i].actions[at].is_watched;
        }
        play.players[i] = (struct player){&scripts[i], i * stride,
                                          .watched = must_allocate(watched, sizeof(void *))};
    }
    play.outgoing = must_allocate((size_t)cluster->hosts * cluster->cards, sizeof *play.outgoing);
    play.incoming = must_allocate((size_t)cluster->hosts * cluster->cards, sizeof *play.incoming);
    play.messages = must_allocate(transfers, sizeof *play.messages);
    play.heap = must_allocate(transfers, sizeof *play.heap);

    for (int i = 0; i < count; i++) run(&play, &play.players[i]);
    while (play.event_count) happen(&play, take_event(&play));
    struct network_figures figures = conclude(&play, count);
    map_clear(&play.queues);
    free(play.players);
    free(play.outgoing);
    free(play.incoming);
    free(play.messages);
    free(play.heap);
    return figures;
}
