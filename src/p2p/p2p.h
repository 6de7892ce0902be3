/* Messages between the members of a team. Ranks are those of `team->remote`, or MPI_PROC_NULL. */
#pragma once

#include "datatype/datatype.h"
#include "object/team.h"
#include "request/request.h"

enum send_mode { SEND_STANDARD, SEND_SYNCHRONOUS };

int p2p_send(struct team *team, struct buffer data, int rank, int tag, enum send_mode mode);
int p2p_recv(struct team *team, struct buffer data, int rank, int tag, struct status *status);
/* Sends the message if it can leave at once, and otherwise does nothing and returns false. */
bool p2p_try_send(struct team *team, struct buffer data, int rank, int tag);

/* The request may be complete on return, so look before setting `on_complete`. A send that is
 * complete at once allocates nothing: it gets a shared request, which may be destroyed like any. */
int p2p_isend(struct team *team, struct buffer data, int rank, int tag, enum send_mode mode,
              struct request **request);
int p2p_irecv(struct team *team, struct buffer data, int rank, int tag, struct request **request);

/* Call when a team's life ends, with no operation pending on it. Messages that nobody received
 * are dropped, unless the context is a reserved one that another team will use again. */
void p2p_team_close(struct team *team, bool context_is_reused);

/* Faults; see p2p/failure.h. */

/* MPIX_ERR_PROC_FAILED with mpi_ft_enable, and otherwise MPI_ERR_PROC_ABORTED. */
int p2p_loss_class(void);
/* That class, with its sentence, if the peer is lost. This is the `failure` of a wait for a peer's
 * store to shared memory. */
int p2p_check_peer(int peer);
/* The team's fault, with its sentence, if it has been halted. */
int p2p_check_team(struct team *team);
/* The same for a collective that is about to begin, which any known death in the team halts. */
int p2p_check_members(struct team *team);
/* For a team of collectives in which this rank has met an error that halts. */
void p2p_halt(struct team *team, int error);

/* Whether every living member comes to know the cause of such an error without this rank's help. */
static inline bool error_halts(int error) {
    return error == MPIX_ERR_PROC_FAILED || error == MPIX_ERR_REVOKED;
}

/* Whether the error is that of a peer that has gone, or of a revocation. */
static inline bool error_is_fault(int error) {
    return error == MPI_ERR_PROC_ABORTED || error_halts(error);
}

/* The rest needs the whole process. */

/* How many channels this rank would spread its communicators over. */
int p2p_channel_limit(void);
/* Does nothing if the channel is open. */
int p2p_open_channel(int index);

/* Sends what is queued for a peer of another job, and closes its links. */
int p2p_disconnect(int peer);

/* Opens the transports. Needs boot/, progress/wait.h, memory/ and the datatypes. */
int p2p_init(void);
/* The world model or a session begins, perhaps after a drain. */
void p2p_admit(bool is_threaded);
/* Completes buffered and freed sends. Call before the job's last barrier. */
int p2p_drain(void);
/* Call after the job's last barrier. */
void p2p_finalize(void);
