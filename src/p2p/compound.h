/* Requests that are made of a send, a receive or both: persistent ones and MPI_Isendrecv. */
#pragma once

#include "object/comm.h"
#include "p2p/p2p.h"

/* One direction of a compound request. */
struct leg {
    struct buffer data;
    int rank, tag;
};

static inline struct leg leg_of(struct buffer data, int rank, int tag) {
    return (struct leg){data, rank, tag};
}

enum { RECEIVING, SENDING, LEGS };

struct compound {
    struct request request;
    struct team *team;
    struct leg legs[LEGS];       /* one that is not used has no type */
    struct request *parts[LEGS]; /* of the latest start */
    enum send_mode mode;
    struct comm *buffering; /* for MPI_Bsend_init */
    void *copy;             /* of the outgoing data, for MPI_Isendrecv_replace */
};

int compound_send_init(struct comm *comm, struct leg send, enum send_mode mode,
                       struct request **request);
int compound_bsend_init(struct comm *comm, struct leg send, struct request **request);
int compound_recv_init(struct comm *comm, struct leg receive, struct request **request);

int compound_sendrecv(struct comm *comm, struct leg send, struct leg receive,
                      struct status *status);
int compound_isendrecv(struct comm *comm, struct leg send, struct leg receive,
                       struct request **request);
/* `send` and `receive` have the same buffer. */
int compound_sendrecv_replace(struct comm *comm, struct leg send, struct leg receive,
                              struct status *status);
int compound_isendrecv_replace(struct comm *comm, struct leg send, struct leg receive,
                               struct request **request);

/* For a kind that builds on a compound. `compound_make` allocates `size` bytes that start with a
 * copy of `model`, and are otherwise zero. */
int compound_make(struct compound model, size_t size, const struct request_kind *kind,
                  struct request **request);
int compound_start(struct request *request);
void compound_describe(struct request *request, struct wait_account *account);
void compound_settle(struct request *request);
void compound_free(struct request *request);
