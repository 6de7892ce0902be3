/* The head of a run with mpi_ft_enable, in which the death of a rank or a host ends no job.
 *
 * Every death passes through here, so all ranks hear of them in one order; boot/deaths.h says what
 * the library builds on that. The head also holds each job's last barrier, since it alone knows
 * which ranks will never come. */
#pragma once

#include "mpirun/head/runs.h"

/* False if a death must still end this job: it was spawned, and has yet to meet its parent. */
bool deaths_are_survivable(const struct job_run *run);

/* Takes JOB_RANK_DIED. */
void deaths_note_rank(struct job_run *run, const struct control_message *message,
                      struct reader payload);
/* Declares the host's ranks dead. False, with nothing done, if some job cannot survive that. */
bool deaths_note_host(int host, const char *reason);
/* Tells an agent that has just started of the earlier deaths. */
void deaths_tell_host(int host);

/* The host's ranks have all entered the last barrier, or ended. */
void deaths_note_arrival(struct job_run *run, int host);
void deaths_note_finalized(int ranks);
void deaths_forget_run(struct job_run *run);
/* Sums up after the last job, and sets the exit status if no rank has survived. */
void deaths_conclude(void);
