/* The checker's life, its observer, its memory and the thread level. */
#include "check/check.h"

#include "base/report.h"
#include "base/tolerate.h"
#include "boot/protocol.h"
#include "check/checker.h"
#include "check/suppressions.h"
#include "comm/comm.h"
#include "config/parameters.h"

#include <pthread.h>
#include <stdlib.h>

static struct {
    bool is_on, has_stopped;
    bool has_revoked; /* a communicator, whose messages and collectives may then stay unmatched */
    bool is_looking;  /* at a call, so that a mistake which the core tolerates now is not news */
    int64_t memory;
    int thread_level; /* the highest so far; 0 is MPI_THREAD_SINGLE */
    bool has_main_thread;
    pthread_t main_thread;
    /* The thread that is in MPI, how many calls deep through callbacks, and its outermost call. */
    pthread_t inside;
    int depth;
    const struct call_site *outermost;
} checker;

void *tracking_allocate(size_t size) {
    if (checker.has_stopped) return NULL;
    void *memory =
        checker.memory + (int64_t)size <= parameters.check_memory ? calloc(1, size) : NULL;
    if (memory) {
        checker.memory += (int64_t)size;
        return memory;
    }
    checker.has_stopped = true;
    finding_report(MISTAKE_LIMIT, "the checker's memory is full",
                   side_of(caller_current(), "%lld bytes are in use", (long long)checker.memory),
                   NO_SIDE,
                   "From here on this rank's messages, collectives, buffers and objects are not "
                   "tracked. Raise the parameter check_memory.");
    return NULL;
}

void tracking_free(void *memory, size_t size) {
    checker.memory -= (int64_t)size;
    free(memory);
}

bool tracking_has_stopped(void) {
    return checker.has_stopped;
}

void *call_input(const struct observed_call *call, enum object_kind kind) {
    for (int i = 0; i < call->argument_count; i++) {
        const struct call_parameter *parameter = &call->parameters[i];
        if (parameter->object_kind == kind && !parameter->is_output && !parameter->is_array)
            return (void *)call->arguments[i].pointer;
    }
    return NULL;
}

static void enter_thread(void) {
    if (checker.thread_level == MPI_THREAD_MULTIPLE) return;
    pthread_t self = pthread_self();
    if (checker.thread_level != MPI_THREAD_SERIALIZED) {
        if (!pthread_equal(self, checker.main_thread))
            finding_report(
                MISTAKE_THREAD, "a thread other than the main one calls MPI",
                side_of(caller_current(), "the thread level is %s",
                        checker.thread_level == MPI_THREAD_SINGLE ? "MPI_THREAD_SINGLE"
                                                                  : "MPI_THREAD_FUNNELED"),
                NO_SIDE, "Ask MPI_Init_thread for MPI_THREAD_SERIALIZED or MPI_THREAD_MULTIPLE.");
    } else if (checker.depth == 0) {
        checker.inside = self;
        checker.depth = 1;
        checker.outermost = caller_current();
    } else if (pthread_equal(self, checker.inside)) {
        checker.depth++;
    } else {
        finding_report(MISTAKE_THREAD, "two threads call MPI at once under MPI_THREAD_SERIALIZED",
                       side_of(checker.outermost, "has not returned"),
                       side_of(caller_current(), "is called by another thread"),
                       "Ask MPI_Init_thread for MPI_THREAD_MULTIPLE.");
    }
}

static void leave_thread(void) {
    if (checker.depth && pthread_equal(pthread_self(), checker.inside)) checker.depth--;
}

static bool is_constructor(enum mpi_function function) {
    switch (function) {
    case FUNCTION_Comm_dup:
    case FUNCTION_Comm_dup_with_info:
    case FUNCTION_Comm_idup:
    case FUNCTION_Comm_idup_with_info:
    case FUNCTION_Comm_create:
    case FUNCTION_Comm_split:
    case FUNCTION_Comm_split_type:
    case FUNCTION_Cart_create:
    case FUNCTION_Cart_sub:
    case FUNCTION_Graph_create:
    case FUNCTION_Dist_graph_create:
    case FUNCTION_Dist_graph_create_adjacent:
    case FUNCTION_Win_create:
    case FUNCTION_Win_allocate:
    case FUNCTION_Win_allocate_shared:
    case FUNCTION_Win_create_dynamic:
    case FUNCTION_File_open:
        return true;
    default:
        return false;
    }
}

static void before_call(const struct observed_call *call) {
    const struct movement *moved = call->movement;
    enter_thread();
    if (!moved) {
        checker.has_revoked |= call->function == FUNCTION_X_Comm_revoke;
        operations_before(call);
        objects_before(call);
        windows_before(call);
        if (is_constructor(call->function))
            collectives_before_constructor(call, call_input(call, OBJECT_COMM));
    } else if (moved->family == MOVES_MESSAGES) {
        messages_before(call);
    } else if (moved->family == MOVES_COLLECTIVE) {
        collectives_before(call);
    }
}

/* Where the call puts a request that it makes, or NULL. A generalized request gets no proxy, since
 * the program also hands it to MPI_Grequest_complete. */
static struct request **new_request(const struct observed_call *call) {
    if (call->movement) return call->movement->request;
    bool makes_one =
        call->function == FUNCTION_Comm_idup || call->function == FUNCTION_Comm_idup_with_info;
    return makes_one ? (struct request **)call->arguments[call->argument_count - 1].pointer : NULL;
}

static void after_call(const struct observed_call *call, int code) {
    const struct movement *moved = call->movement;
    struct request **request = code ? NULL : new_request(call);
    struct operation *operation =
        request ? operation_make(*request, moved && moved->form == FORM_PERSISTENT) : NULL;
    if (!moved) {
        operations_after(call);
        if (!code) objects_after(call);
    } else if (moved->family == MOVES_MESSAGES) {
        messages_after(call, code, operation);
    } else if (moved->family == MOVES_COLLECTIVE && operation) {
        collectives_after(call, operation);
    }
    if (operation) operation_hand_out(operation, request);
    if (!code && (call->function == FUNCTION_Mprobe || (call->function == FUNCTION_Improbe &&
                                                        *(const bool *)call->arguments[3].pointer)))
        messages_after_probe(call_input(call, OBJECT_COMM),
                             call->arguments[call->argument_count - 1].pointer);
    windows_after(call, code);
    leave_thread();
}

static void on_tolerated(const char *mistake) {
    if (checker.is_looking) return;
    finding_report(MISTAKE_TOLERATED, mistake, (struct finding_side){.caller = caller_current()},
                   NO_SIDE,
                   "Sluice carries the call out, but the standard forbids it. Correct it.");
}

bool collective_is_accepted(const struct team *team, struct collective *call) {
    bool is_empty;
    checker.is_looking = true;
    int error = collective_check(team, call, &is_empty);
    checker.is_looking = false;
    return !error;
}

static struct observer observer = {before_call, after_call, NULL};

int check_init(void) {
    if (!parameters.mpi_check) return MPI_SUCCESS;
    if (*parameters.check_suppressions) TRY(suppressions_load(parameters.check_suppressions));
    if (*parameters.check_json && !getenv(LAUNCHER_VARIABLE))
        report_warning("check_json", "only Sluice's mpirun writes the file of check_json; the "
                                     "findings go to standard error alone");
    TRY(notes_init());
    checker.is_on = true;
    checker.has_stopped = checker.has_main_thread = false;
    checker.depth = 0;
    tolerate_set_listener(on_tolerated);
    observer_add(&observer);
    return MPI_SUCCESS;
}

void check_admit(int thread_level) {
    if (!checker.is_on) return;
    if (!checker.has_main_thread || thread_level > checker.thread_level)
        checker.thread_level = thread_level;
    if (!checker.has_main_thread) checker.main_thread = pthread_self();
    checker.has_main_thread = true;
}

static void report_unpaired(const struct call_note *note, bool is_own) {
    messages_report_unpaired(note, is_own);
    collectives_report_unpaired(note, is_own);
}

void check_conclude(bool is_last) {
    if (!checker.is_on) return;
    if (is_last) {
        operations_report_unfinished();
        objects_report_leaks();
    }
    findings_flush();
    if (parameters.mpi_ft_enable) return;
    notes_flush();
    /* After the first round all notes are here. The second says whether any rank has lost some. */
    int all_know;
    if (team_lowest(&comm_world.local, 1, &all_know)) return;
    receives_pair_before(NULL);
    if (team_lowest(&comm_world.local, is_last && !checker.has_stopped && !checker.has_revoked,
                    &all_know))
        return;
    if (all_know) notes_visit_unpaired(report_unpaired);
}

void check_finalize(void) {
    if (!checker.is_on) return;
    checker.is_on = false;
    checker.has_stopped = true;
    observer_remove(&observer);
    tolerate_set_listener(NULL);
    operations_finalize();
    notes_finalize();
    window_records_finalize();
    object_records_finalize();
    findings_finalize();
    callers_finalize();
    suppressions_free();
}
