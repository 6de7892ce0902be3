/* A collective that waits its turn in a group that serves requests; see step.c. */
#pragma once

#include "coll/shm/task.h"

struct shm_step {
    struct shm_task task;
    struct collective call;
    struct shm_group *shm;   /* NULL while it is in no queue */
    struct list node;        /* in that queue */
    struct task *resume;     /* NULL until its request has come to this step */
    bool has_task;           /* the task has begun, because short.c does not serve the call */
    int in_types, out_types; /* how many of each a w form has */
    /* Of a step in a schedule. */
    struct buffer data; /* of a broadcast; `call` has only as much as has come to its root */
    /* Of a persistent collective. */
    struct shm_track *track;
    struct subgroup host;
    size_t message_steps;
};

/* The program's arrays and datatypes may go once its call returns, so a step keeps them. The arrays
 * of `call` among `members` take this many bytes. */
size_t shm_step_array_size(const struct collective *call, int rank, int members);
void shm_step_keep_call(struct shm_step *step, const struct collective *call, int rank, int members,
                        void *arrays);
void shm_step_drop_call(struct shm_step *step);

void shm_step_enqueue(struct shm_step *step, struct shm_group *shm);
/* For the first step of a queue, which has just met SHM_AGAIN. */
void shm_step_watch(const struct shm_step *step);
/* Runs a queued step as far as it can go. With SHM_AGAIN, its `resume` is scheduled when it can go
 * on. Anything else is its outcome, and it has then left the queue. */
MUST_USE int shm_step_run(struct shm_step *step);
