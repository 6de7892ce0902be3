#include "mpirun/head/mpir.h"

#include "mpirun/head/runs.h"
#include "mpirun/wire/tree.h"

/* Nothing in mpirun needs these, but they must outlast the optimiser and the linker. */
#define FOR_TOOLS __attribute__((used, visibility("default")))

/* The interface fixes all these names and types. */
typedef struct {
    char *host_name;
    char *executable_name;
    int pid;
} MPIR_PROCDESC;

enum { MPIR_NULL, MPIR_DEBUG_SPAWNED };

FOR_TOOLS MPIR_PROCDESC *MPIR_proctable;
FOR_TOOLS int MPIR_proctable_size;
FOR_TOOLS volatile int MPIR_being_debugged;
FOR_TOOLS volatile int MPIR_debug_state = MPIR_NULL;
/* These two count by being there: mpirun is no rank, and it releases the ranks by itself. */
FOR_TOOLS int MPIR_i_am_starter;
FOR_TOOLS int MPIR_partial_attach_ok;

FOR_TOOLS __attribute__((noinline)) void MPIR_Breakpoint(void);

/* The statement keeps the call, and has the table written before it. */
void MPIR_Breakpoint(void) {
    __asm__ volatile("" ::: "memory");
}

bool mpir_is_debugged(void) {
    return MPIR_being_debugged;
}

static char *keep_path(const char *path) {
    static struct strings paths;
    for (int i = 0; i < paths.count; i++)
        if (strcmp(paths.items[i], path) == 0) return paths.items[i];
    return strings_adopt(&paths, text_copy(path));
}

void mpir_receive(const struct control_message *message, struct reader payload) {
    const struct job_run *run = run_find(0);
    if (!run) return;
    if (!MPIR_proctable) MPIR_proctable = allocate(run->job->size, sizeof *MPIR_proctable);
    char *path = keep_path(take_text(&payload));
    while (payload.size) {
        MPIR_PROCDESC *entry = &MPIR_proctable[take_number(&payload, 0, run->job->size - 1)];
        *entry =
            (MPIR_PROCDESC){hosts[message->host].name, path, take_number(&payload, 0, INT32_MAX)};
    }
}

void mpir_announce(const struct job *job) {
    if (!MPIR_proctable) return; /* mpirun serves a process that it did not start */
    MPIR_proctable_size = job->size;
    MPIR_debug_state = MPIR_DEBUG_SPAWNED;
    if (MPIR_being_debugged) MPIR_Breakpoint();
    if (job->awaits_tool) send_to_all(JOB_RELEASE, job->number, 0);
}
