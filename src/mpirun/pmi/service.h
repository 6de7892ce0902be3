/* mpirun as the launcher of other MPI libraries.
 *
 * A rank that cannot load Sluice runs on the library that it has: one in its container, or one that
 * is linked in. Such a library looks for a PMI or PMIx server, and with none it runs as a job of
 * one. So a program that Sluice is not sure to serve is offered both:
 *
 *   MPICH, Intel MPI --- inherited socket ------------ pmi_server.c --.
 *                                                                      +-- fence.c -- other hosts
 *   Open MPI --- loopback --- pmix_relay.c --- libpmix, pmix_server.c -'
 *
 * The offer is a socket or two. libpmix is loaded only when a rank connects for it. */
#pragma once

#include "mpirun/agent/agent.h"

/* What the servers keep for this host's share of a job. */
struct service {
    struct share *share;
    char name[32];               /* of its PMI key-value space and its PMIx namespace */
    struct list fences;          /* fence.c */
    struct pmi_store *pmi_store; /* pmi_server.c */
    bool is_known_to_pmix;       /* pmix_server.c */
    struct stray_watch {         /* strays.c */
        struct alarm alarm;
        int64_t elapsed_ms, seen_at_ms;
        char *program; /* that was seen to run alone, or NULL */
    } strays;
};

/* service.c */
/* Whether the loader is sure to give this program Sluice's libraries. */
bool service_is_needless(const char *program);
/* Adds the offer to a rank's environment. Returns the descriptor that the rank must inherit, which
 * the caller closes, or -1 with errno set. */
int service_offer(struct rank *rank, struct strings *environment);
void service_close(struct share *share);
/* Reports a call of MPI_Abort. `text` may be empty. */
void service_abort(struct rank *rank, int status, const char *text);

/* fence.c */
typedef void fence_handler(struct service *service, struct reader data, void *context);
/* Gives this host's bytes to a fence of `host_count` hosts, which all call it by the same name.
 * `done` gets the bytes of them all. */
void fence_enter(struct service *service, const char *name, int host_count, struct reader data,
                 fence_handler *done, void *context);
void fence_receive(struct share *share, const struct control_message *message,
                   struct reader payload);
void fences_free(struct service *service);
/* The number of hosts that have some of these ranks, or with NULL any rank of the job. */
int job_count_hosts(const struct job *job, const int *ranks, int rank_count);

/* pmi_server.c */
void pmi_serve(struct rank *rank, int fd);
/* Handles all that the rank has sent. */
void pmi_drain(struct rank *rank);
void pmi_close(struct rank *rank);
void pmi_store_free(struct service *service);

/* pmix_relay.c */
/* The loopback port at which ranks reach libpmix, or 0 if there can be none. */
int pmix_relay_port(void);

/* pmix_server.c */
/* Loads libpmix, tells it of the jobs, and returns its own port. */
int pmix_server_start(void);
void pmix_server_stop(void);

/* strays.c */
void strays_watch(struct service *service);
void strays_conclude(struct service *service);
