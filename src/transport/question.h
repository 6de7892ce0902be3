/* A question of one word to a peer's channel, and its answer, yes or no. It needs no link: it goes
 * in the handshake of a TCP connection of its own, signed with the job's secret. So two ranks can
 * talk about a link that does not work. The answer comes when the peer next polls. */
#pragma once

#include "sluice/transport.h"

struct question {
    struct sluice_link to; /* the asker sets the peer, and TCP's endpoint */
    uint32_t subject;
    /* Called once, from a watch or a timer. `failure` is NULL if the peer has answered. */
    void (*done)(struct question *question, bool is_yes, const char *failure);
};

/* The answering end. It runs under the channel's lock, inside the TCP transport. */
typedef bool question_answerer(int channel, struct sluice_peer asker, uint32_t subject);

/* `address` is what the peer's TCP endpoint has published. */
void question_ask(struct question *question, const void *address, size_t size);
/* `done` will not be called. The question need not be open. */
void question_cancel(struct question *question);

static inline bool question_is_open(const struct question *question) {
    return question->to.state;
}
