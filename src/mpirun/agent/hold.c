/* Holds ranks for a debugger. A rank that asks to join, in MPI_Init, gets no answer until a
 * debugger has attached to it (--debug), or until the one that started mpirun lets mpirun go on
 * (head/mpir.h). So the user has no variable to set in the rank, and only continues it. */
#include "mpirun/agent/agent.h"
#include "mpirun/placement/ranges.h"
#include "os/procfs.h"

#include <unistd.h>

enum { LOOK_MS = 100 };

static bool is_for_user(const struct rank *rank) {
    const char *ranks = rank->share->job->debugged_ranks;
    return ranks && ranges_have(ranks, rank->number);
}

void hold_cancel(struct rank *rank) {
    if (rank->hold.pid) close(rank->hold.fd);
    rank->hold.pid = 0;
    alarm_cancel(&rank->hold.look);
}

static void look(struct alarm *alarm) {
    struct rank *rank = container_of(alarm, struct rank, hold.look);
    /* The agent itself traces a rank for a moment, to take its stack. */
    pid_t tracer = procfs_tracer(rank->hold.pid);
    bool has_gone = poll(&(struct pollfd){.fd = rank->hold.fd}, 1, 0) > 0;
    if (has_gone || rank->share->is_ending) {
        hold_cancel(rank);
    } else if (rank->share->job->awaits_tool ||
               (is_for_user(rank) && (!tracer || tracer == getpid()))) {
        alarm_set(alarm, LOOK_MS, look);
    } else {
        pid_t pid = rank->hold.pid;
        rank->hold.pid = 0;
        listener_welcome(rank, pid, rank->hold.fd);
    }
}

bool hold_begin(struct rank *rank, pid_t pid, int fd) {
    if (!rank->share->job->awaits_tool && !is_for_user(rank)) return false;
    send_with_descriptor(fd, &(char){JOIN_HELD}, 1, -1);
    rank->hold.pid = pid;
    rank->hold.fd = fd;
    alarm_set(&rank->hold.look, LOOK_MS, look);
    if (is_for_user(rank))
        rank_report(rank, JOB_NOTE, 0, "waits in MPI_Init for a debugger: %s%s%sgdb -p %d",
                    this_host ? "ssh -t " : "", this_host ? this_host_name : "",
                    this_host ? " " : "", pid);
    return true;
}
