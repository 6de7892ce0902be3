/* The table of what each rank waits for, and the tree of stacks, for `mpirun --status` and
 * `--timeout`. */
#pragma once

#include "mpirun/wire/link.h"

/* Asks every rank, and calls back with the table once all have answered or had time to. */
void status_collect(bool wants_stacks, void (*done)(const char *table));
/* Handles RANK_STATUS and HOST_STACK. */
void status_receive(const struct control_message *message, struct reader payload);

/* Takes the socket of an `mpirun --status`, and sends the table to it. */
void status_serve(int fd, bool wants_stacks);
/* The other end: prints the table of that mpirun, and exits. */
_Noreturn void status_print(int pid, bool wants_stacks);
