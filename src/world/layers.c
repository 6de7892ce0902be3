/* The order of the layers. */
#include "world/layers.h"

#include "base/report.h"
#include "boot/peer.h"
#include "check/check.h"
#include "coll/coll.h"
#include "comm/comm.h"
#include "comm/faults.h"
#include "config/parameters.h"
#include "io/file.h"
#include "memory/doorbell.h"
#include "memory/segment.h"
#include "mpit/tool.h"
#include "observe/crash.h"
#include "p2p/p2p.h"
#include "rma/window.h"
#include "stall/stall.h"
#include "world/environment.h"
#include "world/port.h"
#include "world/profile_observer.h"

#include <unistd.h>

_Atomic int world_users;

static size_t running; /* how many layers have been started */
static pid_t owner;    /* a child of fork() has copies of everything, and must leave them alone */

/* MPI_T outlives the layers, and reads the parameters. */
static int parameters_start(void) {
    TRY(parameters_load());
    tool_note_mpi(true);
    return MPI_SUCCESS;
}

static void parameters_stop(void) {
    tool_note_mpi(false);
    if (!tool_is_active()) parameters_unload();
}

static int crash_start(void) {
    if (parameters.mpi_backtrace || parameters.mpi_check) crash_watch(boot.rank);
    return MPI_SUCCESS;
}

static int wait_start(void) {
    return wait_init(boot.local_size, boot.host_cpus);
}

static const struct layer {
    int (*start)(void);
    void (*stop)(void);
} layers[] = {
    {NULL, objects_finalize},
    {parameters_start, parameters_stop},
    {errhandlers_init, errhandlers_finalize},
    {boot_init, boot_finalize},
    {crash_start, NULL},
    {wait_start, wait_finalize},
    {boot_watch, boot_unwatch},
    {peers_init, peers_finalize},
    {segment_init, segment_finalize},
    {doorbells_init, doorbells_finalize},
    {gpu_init, gpu_finalize},
    {NULL, keyvals_finalize},
    {datatypes_init, datatypes_finalize},
    {ops_init, ops_finalize},
    {NULL, coll_finalize}, /* below p2p/, whose requests may be the last to hold a communicator */
    {p2p_init, p2p_finalize},
    {stall_init, stall_finalize},
    {profiling_init, profiling_finalize},
    {faults_init, comms_finalize},
    {NULL, ports_finalize},
    {NULL, windows_finalize},
    {NULL, files_finalize},
    {check_init, check_finalize},
    {environment_init, environment_finalize},
    {gpu_note_own_libraries, NULL},
};

/* After a failure the layers that have started stay: boot_finalize() would tell the launcher that
 * all is well, and the error handler needs boot/ to end the job. */
static int layers_start(void) {
    owner = getpid();
    for (; running < LENGTH_OF(layers); running++)
        if (layers[running].start) TRY(layers[running].start());
    return MPI_SUCCESS;
}

void layers_stop(void) {
    while (running > 0) {
        objects_destroy_doomed(); /* while the layers that they need still run */
        if (layers[--running].stop) layers[running].stop();
    }
}

int layers_acquire(bool threaded) {
    TRY(layers_start());
    p2p_admit(threaded);
    if (threaded) stall_allow_threads();
    world_users++;
    return MPI_SUCCESS;
}

void layers_release(void) {
    world_users--;
}

__attribute__((destructor)) static void layers_stop_at_exit(void) {
    if (running < LENGTH_OF(layers) || world_users > 0 || getpid() != owner) return;
    call_enter("exit", NULL, WHOLE_PROCESS);
    bool has_world;
    world_initialized(&has_world);
    if (boot.parent_port && !has_world)
        report_fatal(MPI_ERR_SPAWN, "this process was spawned but used only sessions, and its "
                                    "parent is still waiting; call MPI_Init");
    layers_stop();
    call_leave();
}
