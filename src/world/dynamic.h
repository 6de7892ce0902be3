/* The MPI calls that start other jobs, meet them and part from them. */
#pragma once

#include "comm/comm.h"

int comm_accept(const char *port, int root, struct comm *comm, struct comm **made);
int comm_connect(const char *port, const struct info *info, int root, struct comm *comm,
                 struct comm **made);
int comm_join(int fd, struct comm **made);
int comm_disconnect(struct comm **comm);

/* `argv` and `errcodes` may be NULL, and so may `arguments` and its items. A failure fills
 * `errcodes` with `failure_code`, which is in the program's ABI: only the core knows their number
 * at every rank. */
int comm_spawn(const char *name, char **argv, int size, struct info *info, int root,
               struct comm *comm, struct comm **made, int *errcodes, int failure_code);
int comm_spawn_multiple(int count, char *const *names, char ***arguments, const int *sizes,
                        struct info *const *infos, int root, struct comm *comm, struct comm **made,
                        int *errcodes, int failure_code);
/* Collective on MPI_COMM_WORLD. Sets `comm_parent`, if this job was spawned. */
int comm_meet_parent(void);
