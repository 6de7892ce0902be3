/* The MPIR process acquisition interface, by which a parallel debugger finds the ranks. The tool
 * reads and writes variables of mpirun, which it knows by name.
 *
 * To launch a job, the tool sets MPIR_being_debugged and a breakpoint in MPIR_Breakpoint. mpirun
 * starts the ranks, fills in MPIR_proctable and calls that function. The ranks are held in MPI_Init
 * until it returns, so the tool may attach to only some of them. To attach to a running job, the
 * tool only reads the table. The interface knows one MPI_COMM_WORLD, so spawned jobs are not in it.
 */
#pragma once

#include "mpirun/head/job.h"
#include "mpirun/wire/link.h"

bool mpir_is_debugged(void);
/* Handles HOST_PROCESSES. */
void mpir_receive(const struct control_message *message, struct reader payload);
/* When all ranks of the first job have started. */
void mpir_announce(const struct job *job);
