/* Making and freeing communicators. */
#pragma once

#include "object/comm.h"
#include "object/info.h"

struct request;

extern HIDDEN struct comm comm_world, comm_self;
extern HIDDEN struct comm *comm_parent; /* NULL unless this job was spawned and is connected */

/* For windows and files. It is collective, and makes a communicator with no attributes, hints
 * or topology, whose errors are returned. comm_release() ends it. */
enum channel_choice { ANY_CHANNEL, FIRST_CHANNEL };
int comm_dup_private(struct comm *comm, enum channel_choice choice, struct comm **made);

/* Local. The communicator lives on until its last request ends. Takes NULL too. */
void comm_release(struct comm *comm);

/* The value of the hint "mpi_memory_alloc_kinds" for objects that derive from `comm`. */
const char *comm_memory_kinds(const struct comm *comm);
/* What this library grants to a program that asks for the kinds in `requested`, or for NULL. */
void memory_kinds_grant(const char *requested, char granted[MEMORY_KINDS_LIMIT]);
/* Whether all in the list are supported, so that "mpi_assert_memory_alloc_kinds" may be kept. */
bool memory_kinds_are_supported(const char *list);

/* Collective. The lowest value that any rank of `team->remote` gives. */
int team_lowest(struct team *team, int value, int *lowest);
/* Collective. Gives every member the root's error, and its sentence. */
int team_share_error(struct team *team, int root, int error);
/* Collective. If any member has an error, gives every member the lowest such rank's. */
int team_agree_on_error(struct team *team, int error);

/* Makes MPI_COMM_WORLD and MPI_COMM_SELF. */
int comms_open_world(void);
/* Completes the buffered sends of a session's communicators, or with NULL of the world model's. */
int comms_detach_buffers(const struct session *session);
/* Frees those that the program has left, and runs no callback. */
void comms_close(const struct session *session);
/* Says so if communicators have been freed with messages that nobody received. */
void comms_report_unreceived(void);
void comms_finalize(void);

/* The MPI calls. */
int comm_free(struct comm **comm);
int comm_compare(struct comm *first, struct comm *second, int *result);
int comm_group(struct comm *comm, struct group **group);
int comm_remote_group(struct comm *comm, struct group **group);
int comm_remote_size(const struct comm *comm, int *size);
int comm_set_name(struct comm *comm, const char *name);
int comm_get_name(const struct comm *comm, char *name, int *length);
int comm_get_attribute(struct comm *comm, int keyval, void *value, bool *found,
                       enum attribute_form form);
int comm_set_info(struct comm *comm, const struct info *info);
int comm_get_info(const struct comm *comm, struct info **made);

int comm_dup(struct comm *comm, const struct info *info, struct comm **made);
int comm_idup(struct comm *comm, const struct info *info, struct comm **made,
              struct request **request);
int comm_split(struct comm *comm, int color, int key, struct comm **made);
int comm_split_type(struct comm *comm, int type, int key, struct info *info, struct comm **made);
int comm_create(struct comm *comm, struct group *group, struct comm **made);
int comm_create_group(struct comm *comm, struct group *group, int tag, struct comm **made);
int comm_create_from_group(struct group *group, const char *tag, const struct info *info,
                           struct errhandler *errhandler, struct comm **made);

int intercomm_create(struct comm *local, int leader, struct comm *peers, int remote_leader, int tag,
                     struct comm **made);
int intercomm_create_from_groups(struct group *group, int leader, struct group *remote,
                                 int remote_leader, const char *tag, const struct info *info,
                                 struct errhandler *errhandler, struct comm **made);
int intercomm_merge(struct comm *comm, bool high, struct comm **made);
