/* The calls by which a program recovers from a fault (ULFM). All need the whole process. */
#pragma once

#include "comm/comm.h"

int comm_revoke(struct comm *comm);
bool comm_is_revoked(const struct comm *comm);

/* The dead members, in the order of their deaths, which is the same at all ranks. */
int comm_get_failed(struct comm *comm, struct group **made);
/* The same for those that the program has acknowledged. */
int comm_get_acked(struct comm *comm, struct group **made);
int comm_ack_failed(struct comm *comm, int count, int *acknowledged);

/* These are collective among the living members, and work on a revoked communicator too. */
int comm_agree(struct comm *comm, int *flag);
int comm_iagree(struct comm *comm, int *flag, struct request **request);
int comm_shrink(struct comm *comm, struct comm **made);
int comm_ishrink(struct comm *comm, struct comm **made, struct request **request);
/* comm_agree() for the library's own use, to which a death is no error. A private communicator
 * has only one, as it ends. */
int comm_meet_survivors(struct comm *comm, int *flag);

int faults_init(void);
