/* The world model: MPI_Init and MPI_Finalize. MPI_Init waits for no other rank, unless the job was
 * spawned. */
#include "world/world.h"

#include "base/report.h"
#include "boot/deaths.h"
#include "check/check.h"
#include "comm/comm.h"
#include "comm/faults.h"
#include "config/parameters.h"
#include "mpit/tool.h"
#include "p2p/p2p.h"
#include "progress/call.h"
#include "world/dynamic.h"
#include "world/environment.h"
#include "world/layers.h"
#include "world/profile_gather.h"

#include <pthread.h>
#include <stdatomic.h>

enum world_phase { PHASE_BEFORE, PHASE_RUNNING, PHASE_FINALIZING, PHASE_AFTER };

/* Atomic, because any thread may ask for it, even when the locks are off. */
static _Atomic enum world_phase phase;
static int thread_level = MPI_THREAD_MULTIPLE;
static pthread_t main_thread;

static int error_outside_world(void) {
    if (phase == PHASE_BEFORE)
        return error_raise(MPI_ERR_OTHER, "MPI is not initialised; call MPI_Init first");
    return error_raise(MPI_ERR_OTHER, "MPI_Finalize has been called already");
}

int world_require(void) {
    return world_is_active() ? MPI_SUCCESS : error_outside_world();
}

int world_init(int required, int *provided) {
    if (phase != PHASE_BEFORE)
        return error_raise(MPI_ERR_OTHER, "a process can initialise the world model only once; "
                                          "ask MPI_Initialized first, or use sessions");
    if (!thread_level_name(required))
        return error_raise(MPI_ERR_ARG, "required is %d, which is no thread level", required);
    bool threaded = required == MPI_THREAD_MULTIPLE || world_is_active();
    TRY(layers_acquire(threaded));
    int error = comms_open_world();
    if (!error) error = info_set(&info_env, "thread_level", thread_level_name(required));
    if (!error) error = comm_meet_parent();
    if (error) {
        layers_release();
        return error;
    }
    /* Open MPI 4 locks at every level above the lowest, and programs depend on it unawares: PETSc
     * asks for MPI_THREAD_FUNNELED, and PT-Scotch then calls MPI from two threads at once. */
    if (required == MPI_THREAD_SINGLE && !threaded && !tool_is_threaded() &&
        !parameters.mpi_check && !progress_thread_is_running())
        call_set_locking(false);
    check_admit(required);
    thread_level = required;
    if (provided) *provided = required;
    main_thread = pthread_self();
    phase = PHASE_RUNNING;
    return MPI_SUCCESS;
}

static bool has_passed_last_barrier(void *unused) {
    (void)unused;
    return boot_last_barrier_is_over();
}

static void describe_last_barrier(void *unused, struct wait_account *account) {
    (void)unused;
    account_add_outside(account);
    account_add_text(account, "for the other ranks to finalize");
}

/* The job's last barrier, in a context that no collective of the program can match. After a death
 * a rank may have to repeat what was agreed, so it stays until mpirun says that all have agreed. */
static int meet_for_last_time(int *all_are_done) {
    static const struct wait_kind barrier = {has_passed_last_barrier, describe_last_barrier, NULL};
    int is_done = *all_are_done = world_users == 1;
    if (!parameters.mpi_ft_enable) {
        int error = team_lowest(&comm_world.local, is_done, all_are_done);
        if (error != MPIX_ERR_REVOKED) return error;
        *all_are_done = is_done;
    }
    TRY(comm_meet_survivors(&comm_world, all_are_done));
    TRY(p2p_drain());
    if (!parameters.mpi_ft_enable) return MPI_SUCCESS;
    TRY(boot_enter_last_barrier());
    return wait_until(process_engine, &barrier, NULL);
}

int world_finalize(void) {
    if (phase != PHASE_RUNNING) return error_outside_world();
    phase = PHASE_FINALIZING;
    /* A callback that fails must not keep this rank from the others, who are waiting for it. */
    int error = attributes_delete_all(&comm_self.attributes, &comm_self.object);
    if (!error) error = attributes_delete_all(&comm_world.attributes, &comm_world.object);
    if (error) error_handle(NULL, error);
    check_conclude(world_users == 1);
    TRY(comms_detach_buffers(NULL));
    TRY(p2p_drain());
    error = profile_gather(&comm_world.local);
    if (error && !error_halts(error)) return error;
    int all_are_done;
    error = meet_for_last_time(&all_are_done);
    /* A lost peer fails the barrier, and this rank must still leave in good order. */
    if (error && error != MPI_ERR_PROC_ABORTED) return error;
    if (error) {
        all_are_done = world_users == 1;
        error_handle(&comm_world.object, error);
    }
    progress_test_messages(process_engine); /* the barrier need not have read the links */
    comms_close(NULL);
    comms_report_unreceived();
    layers_release();
    if (all_are_done) layers_stop();
    phase = PHASE_AFTER;
    return MPI_SUCCESS;
}

int world_initialized(bool *flag) {
    *flag = phase != PHASE_BEFORE;
    return MPI_SUCCESS;
}

int world_finalized(bool *flag) {
    *flag = phase == PHASE_AFTER;
    return MPI_SUCCESS;
}

int world_query_thread(int *provided) {
    *provided = thread_level;
    return MPI_SUCCESS;
}

int world_is_thread_main(bool *flag) {
    *flag = phase != PHASE_BEFORE && pthread_equal(pthread_self(), main_thread);
    return MPI_SUCCESS;
}

_Noreturn int world_abort(int code) {
    report_fatal(code, "the program called MPI_Abort with error code %d", code);
}
