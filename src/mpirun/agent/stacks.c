/* Takes the stacks of this host's ranks, as a debugger would. The agent is their ancestor, so it
 * may trace them, and they need no handler. It asks the kernel to stop each rank's main thread and
 * does not wait, since a thread may be stuck in the kernel. When one has stopped, the agent unwinds
 * its stack, lets it go on, and only then looks for the names. */
#include "mpirun/agent/agent.h"
#include "mpirun/report/frames.h"

#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum { MOST_FRAMES = 256 };

/* For each process that has been asked to stop, the heading of its answer. */
static struct map answers;

static void on_stop(pid_t pid, int wait_status) {
    struct control_message *answer = map_get(&answers, pid);
    uint64_t addresses[MOST_FRAMES];
    bool is_stopped = WIFSTOPPED(wait_status);
    struct code_map *map = answer && is_stopped ? code_map_of_process(pid) : NULL;
    int count = map ? code_map_unwind(map, pid, addresses, MOST_FRAMES) : 0;
    /* A signal may have stopped it before the request did, and must not be lost. */
    intptr_t pending = wait_status >> 16 == PTRACE_EVENT_STOP ? 0 : WSTOPSIG(wait_status);
    if (is_stopped) ptrace(PTRACE_DETACH, pid, NULL, pending);
    if (!answer) return;

    struct strings lines = {0};
    frames_describe(map, addresses, count, true, &lines);
    if (!lines.count)
        strings_add(&lines, is_stopped ? "no stack: that needs elfutils' libdw.so.1 on the host, "
                                         "and the program's files"
                                       : "has ended");
    struct bytes text = {0};
    for (int i = 0; i < lines.count; i++) buffer_print(&text, "%s\n", lines.items[i]);
    send_up(*answer, text.data, text.size + 1);
    buffer_free(&text);
    strings_free(&lines);
    code_map_close(map);
    map_remove(&answers, pid);
    free(answer);
    if (answers.count == 0) frames_forget();
}

/* NULL if the answer will follow. */
static const char *ask(pid_t pid, struct control_message answer) {
    if (pid <= 0) return "has ended";
    struct control_message *kept =
        map_get(&answers, pid); /* it has yet to stop for the last time */
    if (!kept) {
        if (ptrace(PTRACE_SEIZE, pid, NULL, NULL) < 0)
            return errno == ESRCH ? "has ended"
                                  : "no stack: a debugger is attached, or the host forbids ptrace";
        ptrace(PTRACE_INTERRUPT, pid, NULL, NULL);
        kept = allocate(1, sizeof *kept);
        if (!map_put(&answers, pid, kept)) die("out of memory for a stack");
    }
    *kept = answer;
    return NULL;
}

void stacks_take(const struct share *share, int serial) {
    processes_on_wait_status(on_stop);
    for (const struct rank *rank = share->ranks; rank < share->ranks + share->count; rank++) {
        struct control_message answer = {
            .type = HOST_STACK, .job = share->job->number, .rank = rank->number, .value = serial};
        const char *excuse = ask(rank_pid(rank), answer);
        if (excuse) send_text_up(answer, "%s\n", excuse);
    }
}
