/* Faults. By default a link that breaks ends the job. Otherwise a peer can be *lost*: all that
 * depends on it completes with an error, and traffic with the others goes on.
 *
 *   with mpi_ft_enable              a peer is lost when mpirun declares it dead (boot/deaths.h);
 *                                   a broken link only waits for that news
 *   with btl_abort_on_failure off   a peer is lost when its link breaks, and nobody else knows
 *
 * A team can *halt*. Its operations then fail, unless their data is moving already, and this rank
 * sends nothing more in it. A revocation halts all of a communicator's teams, and a death those of
 * its collectives. So a rank that lacks an operand passes on no wrong result, and those that wait
 * for it halt too, since every living member learns of the cause. */
#pragma once

#include "object/comm.h"
#include "p2p/transfer.h"

/* The one way to fail a link, for transports and the core alike. The rest is done by a task. */
void link_failed(struct sluice_link *shared, const char *cause);
/* For a link that was forgiven its failure, and is now wanted after all. */
void failure_retract_pardon(struct link *link);

/* The class that has halted the team, or 0. */
int failure_of_team(struct team *team);
/* Whether a send must end at once, in failure_refuse(). */
bool failure_bars_send(struct team *team, int rank);
/* Completes a new transfer with the error of its team, or else of its lost peer. */
void failure_refuse(struct transfer *transfer);
/* The lost peer for which a receive from `source` must fail, or -1. */
int failure_find_source(const struct team *team, int source);
/* The error, with its sentence, for a probe that has found nothing and must not wait. */
int failure_check_source(struct team *team, int source);
/* As `is_interrupted` in request.h. */
bool failure_interrupts(struct request *receive);
/* Fails a receive if it is interrupted, for a blocking call, which can leave nothing pending. */
void failure_give_up(struct request *receive);
/* Completes a pending transfer, which is in no queue, with the error for a lost peer. */
void transfer_fail(struct transfer *transfer, int peer);
/* Gives the sentence for a transfer that a fault has ended. */
void failure_explain(struct transfer *transfer);

/* The rest needs the whole process. */

/* Halts the communicator's teams at this rank. */
void failure_revoke(struct comm *comm);
/* Makes every channel check its operations from now on. */
void failure_expect_faults(void);
/* Loses the peers that had died before their job became known here. */
void failure_catch_up(void);
/* Whether a timer has yet to decide what becomes of some operations. */
bool failure_is_unsettled(void);
/* For a peer of another job, whose number is about to be used for somebody else. */
void failure_forget(int peer);
void failures_init(void);
void failures_finalize(void);
