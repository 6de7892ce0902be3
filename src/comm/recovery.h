/* What faults.c, agreement.c and the life of a communicator need of each other. */
#pragma once

#include "object/comm.h"
#include "p2p/frames.h"

/* A communicator's members in an order that all of them share: by rank, and in an intercommunicator
 * one side after the other. A member's number in it is its *seat*. */
struct roster {
    struct group *sides[2]; /* the second is `group_empty` in an intracommunicator */
    int size, own_seat, own_side;
    int dead_count;
    int *dead; /* seats, in rising order */
};

/* Counts only the communicator's first `deaths` as dead. Free `dead` afterwards. */
struct roster roster_of(struct comm *comm, int deaths);
/* Whether a side of an intercommunicator comes first, in an order that both sides see. */
bool side_comes_first(const struct group *one, const struct group *other);
/* How many living members come before the seat. */
int roster_living_before(const struct roster *roster, int seat);
/* The peer that has so many living members before it. */
int roster_living_peer(const struct roster *roster, int index);

/* Sends a frame on channel 0, unless the peer is lost. */
void recovery_post(int peer, struct sluice_frame frame, const void *payload);

/* Applies to a new communicator the deaths and the revocation that are known already. */
void faults_catch_up(struct comm *comm);
void faults_finalize(void);

/* A window or file may come to exist at some members only, and those must still be able to meet
 * all the living when they free it. So each member that begins to make one opens a *meeting*: a
 * communicator whose context follows from the parent's with no message. It serves one agreement. */
int meeting_open(struct comm *parent, struct comm **made);
/* Ends a meeting that this rank has not attended. Its vote follows in later polls. Takes NULL. */
void meeting_excuse(struct comm *meeting);

/* False for a frame that makes no sense. */
bool agreements_on_frame(int peer, const struct sluice_frame *frame, const void *payload);
/* Call when a member is lost. */
void agreements_reconsider(const struct comm *comm);
void agreements_forget(const struct comm *comm);
void agreements_finalize(void);
