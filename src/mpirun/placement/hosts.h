/* The hosts that the head knows, and the slots that lists, files and batch systems offer on them.
 * A function that returns `char *` gives NULL, or a malloc'ed reason why it failed. */
#pragma once

#include "mpirun/placement/topology.h"

enum { HOST_NAME_LIMIT = 255 };

/* Counts of slots that a list may give, besides a number and none at all. */
enum { ALL_CORES = -1, NO_SLOTS = -2 };

enum host_state { HOST_IS_IDLE, HOST_IS_STARTING, HOST_IS_READY, HOST_IS_LOST };

struct host {
    char *name;
    enum host_state state;
    struct shape shape; /* once it is ready; see host_shape() */
    int ranks;          /* of all running jobs */
    int ordinal;        /* its number in the job that is being mapped, once it has ranks of it */
    int offer;          /* its place in the pool that is being read, if it is in that */
    char *login;        /* "NAME port N" if its ssh server has a port of its own, or NULL */
    bool is_named;      /* by the lists of the job that is being read, so +e passes over it */
    char *loss;         /* why it was lost */
};

/* Host 0 is mpirun's own. */
extern struct host *hosts;
extern int host_count;

/* The host that stands for mpirun's own in lists of hosts: 0, or the one made by the call below. */
extern int own_host;

void hosts_init(void);
/* If this names mpirun's own host, its ranks are to start through the same launcher as all others,
 * under an agent that has a number of its own. Only the first such call counts. */
void hosts_share_launcher(const char *name);
/* The host with this name, or -1. */
int host_find(const char *name);
const struct shape *host_shape(int host);

struct offer {
    int host;
    int slots;     /* 0 for all its cores */
    int max_slots; /* 0 for no limit */
    bool is_excluded;
};

struct host_pool {
    struct offer *offers;
    int count;
    int *sequence, sequence_length; /* the hosts as they were listed, with repeats */
    int *sequence_slots;            /* that each of those entries gave, and at least 1 */
    const struct host_pool *wider;  /* while it is read: the hosts that +nN and +e choose from */
};

void pool_free(struct host_pool *pool);

/* The hosts of -H, or else of the host file, or else of the allocation, or else this one. Those
 * further down that list say how many slots a bare name has. Either text may be NULL. */
char *pool_read(struct host_pool *pool, const char *list, const char *file);

void pool_drop_own_host(struct host_pool *pool);
/* Does nothing if that would leave no host, so that the refusal names the loss. */
void pool_drop_lost_hosts(struct host_pool *pool);

/* Replaces the pool, from which +nN picks a host, with one whose sequence is in the order of the
 * ranks. `slots` gets a text for each rank, empty if it has none, or stays empty if none has. */
char *rank_file_read(struct host_pool *pool, struct strings *slots, const char *path);

/* For the readers of each form. A name that comes again adds its slots, and a bare one 1. */
char *pool_add(struct host_pool *pool, const char *name, int slots, int max_slots);
/* The same for a name that may be relative: +nN, +e or +e:N. */
char *pool_add_relative(struct host_pool *pool, const char *name, int slots, int max_slots);
/* The host's place in the pool, or NULL. */
struct offer *pool_find(const struct host_pool *pool, int host);
char *host_entry_read(struct host_pool *pool, const char *entry);
char *host_file_read(struct host_pool *pool, const char *path);
