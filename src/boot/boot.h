/* How a rank learns its job, from mpirun, PMI, PMIx or nobody, and how it talks to its launcher. */
#pragma once

#include "base/rank_map.h"

enum { JOB_SECRET_SIZE = 32, CONTACT_LIMIT = 2048 };

struct boot {
    uint64_t job; /* random */
    uint8_t secret[JOB_SECRET_SIZE];
    int rank, size;
    int local_rank, local_size; /* among the ranks that share `segment_fd`, in rank order */
    int app_number, universe_size;
    int host, host_count;
    /* Hosts are numbered in the order of their first ranks. The ranks of one share `segment_fd`. */
    struct rank_map map;
    int host_cpus;  /* CPUs that the local ranks have between them, after affinity and quota */
    int segment_fd; /* one memfd for the local ranks, empty at first; -1 for a rank that is alone */
    int launcher_pid;  /* an ancestor of all local ranks, for PR_SET_PTRACER; 0 if unknown */
    char *parent_port; /* what boot_spawn() was given, or NULL if this job was not spawned */
};

extern HIDDEN struct boot boot;

/* Fills `boot` without waiting for other ranks (unless the launcher's protocol must), and routes
 * base/report.h through the launcher. Needs parameters_load(), and is followed by wait_init(). */
int boot_init(void);
/* Called after wait_init(): watches the launcher's connection for questions and for its death. */
int boot_watch(void);
void boot_unwatch(void);
/* Tells the launcher that this rank may now exit, and closes `segment_fd`. If all ranks then call
 * boot_init() again, they form a job with a new id. */
void boot_finalize(void);

/* A contact holds the network addresses of one channel of a rank. */
struct contact {
    size_t size;
    uint8_t bytes[CONTACT_LIMIT];
};

/* Either every rank of a job publishes its contact, once, or none does. */
int boot_publish_contact(const struct contact *contact);
/* Does not wait for that rank to publish. `handler` gets the answer, now or later, under the lock
 * of channel 0. Asking needs the whole process. */
int boot_ask_contact(int rank);
void boot_on_contact(void (*handler)(int rank, const void *contact, size_t size));

/* Tells mpirun that this rank has met another job, or has disconnected from it. A failure ends only
 * the jobs that are connected. */
void boot_note_connection(uint64_t job, bool has_met);

/* `mpirun --status` and `--timeout` ask each rank what it waits for. `describe` returns a
 * malloc'ed row for observe/wait_table.h, or NULL if the rank is not waiting. */
void boot_on_status_query(char *(*describe)(void));
