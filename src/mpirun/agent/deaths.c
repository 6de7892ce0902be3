/* An agent's part in a run with mpi_ft_enable: it reports its ranks' deaths, passes on those that
 * the head declares, and gathers its ranks for the last barrier. See head/deaths.h. */
#include "mpirun/agent/agent.h"
#include "sluice/transport.h"

#include <signal.h>
#include <stdlib.h>

static struct bytes names; /* a struct sluice_peer for each death that the head has declared */

static void tell(struct rank *rank, size_t start) {
    if (start == names.size) return;
    link_send(&rank->link,
              &(struct control_message){.size = (uint32_t)(names.size - start), RANK_DEATHS},
              names.data + start);
}

void deaths_tell_rank(struct rank *rank) {
    tell(rank, 0);
}

/* An agent that has just started may hear of later deaths before it gets the whole list. */
void deaths_receive(const struct control_message *message, struct reader payload) {
    size_t known = names.size, start = (size_t)message->value * sizeof(struct sluice_peer);
    if (start > known || start + payload.size <= known) return;
    buffer_add(&names, payload.data + (known - start), start + payload.size - known);
    list_for_each_item (struct share, share, &shares) {
        for (int i = 0; i < share->count; i++) tell(&share->ranks[i], known);
    }
}

/* What the rank has started dies with it, so that nothing acts in its name afterwards. */
void deaths_declare(struct rank *rank, int status, const char *how) {
    if (rank->is_dead) return;
    rank->is_dead = true;
    if (link_is_open(&rank->link) && rank->mpi_pid > 0 && rank->mpi_pid != rank->process.pid)
        kill(rank->mpi_pid, SIGKILL);
    process_signal_group(&rank->process, SIGKILL);
    link_close(&rank->link);
    struct bytes payload = {0};
    char *report = rank_describe(rank, how);
    put_text(&payload, report);
    put_number(&payload, rank->generation + (rank->state == RANK_IS_NEW));
    send_up((struct control_message){0, JOB_RANK_DIED, 0, rank->share->job->number, rank->number,
                                     status},
            payload.data, payload.size);
    buffer_free(&payload);
    free(report);
    last_barrier_check(rank->share);
}

/* A rank that has finalized this generation without the barrier will not come to it. */
void last_barrier_check(struct share *share) {
    if (!share->barrier_generation) return;
    for (const struct rank *rank = share->ranks; rank < share->ranks + share->count; rank++) {
        bool has_left =
            rank->state == RANK_HAS_FINALIZED && rank->generation >= share->barrier_generation;
        if (!rank->is_at_barrier && !rank->is_dead && !has_left && rank->process.is_running) return;
    }
    share->barrier_generation = 0;
    send_up((struct control_message){.type = HOST_AT_BARRIER, .job = share->job->number}, NULL, 0);
}

void last_barrier_enter(struct rank *rank) {
    rank->is_at_barrier = true;
    rank->share->barrier_generation = rank->generation;
    last_barrier_check(rank->share);
}

void last_barrier_release(struct share *share) {
    for (struct rank *rank = share->ranks; rank < share->ranks + share->count; rank++) {
        if (rank->is_at_barrier)
            link_send(&rank->link, &(struct control_message){.type = RANK_LAST_BARRIER}, NULL);
        rank->is_at_barrier = false;
    }
}
