/* Finds the launcher that started this process. With none, the process is a job of one. */
#include "boot/boot.h"

#include "base/error.h"
#include "base/report.h"
#include "boot/agent.h"
#include "boot/deaths.h"
#include "boot/exchange.h"
#include "boot/launcher.h"
#include "os/auth.h"
#include "os/resources.h"

#include <stdlib.h>
#include <unistd.h>

struct boot boot = {.segment_fd = -1};

static const struct launcher *launcher; /* NULL for a job of one */
static bool has_left_for_good;          /* PMI allows one connection */

static void (*contact_handler)(int rank, const void *contact, size_t size);

/* Several processes that each took itself for the whole job would silently do the wrong thing. */
static int check_for_unknown_launcher(void) {
    static const struct {
        const char *variable;
        int alone; /* the largest value that it has in a job of one */
    } signs[] = {
        {"SLURM_STEP_NUM_TASKS", 1},
        {"OMPI_COMM_WORLD_SIZE", 1},
        {"PMI_SIZE", 1},
        {"MV2_COMM_WORLD_SIZE", 1},
        {"FLUX_JOB_SIZE", 1},
        {"PMIX_RANK", -1},
        {"PMI_ID", -1},
        {"ALPS_APP_PE", -1},
    };
    if (getenv(LAUNCHER_VARIABLE) || exchange_is_taken(NULL))
        return MPI_SUCCESS; /* a rank's child */
    for (size_t i = 0; i < LENGTH_OF(signs); i++) {
        const char *value = getenv(signs[i].variable);
        if (value && strtol(value, NULL, 10) > signs[i].alone)
            return error_raise(
                MPI_ERR_OTHER,
                "a launcher has set %s=%.20s, but Sluice cannot talk to it; use "
                "mpirun, srun --mpi=pmix or srun --mpi=pmi2, or set " LAUNCHER_VARIABLE
                "=" RUN_ALONE " to run this process alone",
                signs[i].variable, value);
    }
    return MPI_SUCCESS;
}

static int run_alone(void) {
    TRY(check_for_unknown_launcher());
    boot.size = 1;
    if (!rank_map_add(&boot.map, 0, 1)) return error_no_memory("the list of ranks");
    boot.universe_size = boot.host_cpus = cpus_allowed();
    TRY(auth_random(&boot.job, sizeof boot.job));
    return auth_random(boot.secret, sizeof boot.secret);
}

static int count_local_ranks(void) {
    boot.host = rank_map_host(&boot.map, boot.rank);
    boot.host_count = rank_map_host_limit(&boot.map);
    rank_map_for_each (rank, &boot.map, boot.host) {
        if (rank == boot.rank) boot.local_rank = boot.local_size;
        boot.local_size++;
    }
    if (boot.local_size == 1 || boot.segment_fd >= 0) return MPI_SUCCESS;
    return error_raise(MPI_ERR_OTHER, "out of descriptors for shared memory; raise ulimit -n");
}

int boot_init(void) {
    static const struct launcher *const kinds[] = {&launcher_mpirun, &launcher_pmi, &launcher_pmix,
                                                   &launcher_cray, &launcher_mpirun_above};
    if (has_left_for_good)
        return error_raise(MPI_ERR_OTHER,
                           "this launcher cannot start MPI again after MPI_Finalize; "
                           "open the session before it, or use Sluice's mpirun");
    for (size_t i = 0; i < LENGTH_OF(kinds) && !launcher; i++) {
        if (kinds[i]->join) TRY(kinds[i]->join());
        if (boot.size > 0) launcher = kinds[i];
    }
    if (!launcher) TRY(run_alone());
    return count_local_ranks();
}

void boot_finalize(void) {
    report_configure(boot.rank, NULL);
    agent_leave();
    if (launcher) launcher->leave();
    has_left_for_good = launcher && launcher->leave != agent_leave;
    launcher = NULL;
    if (boot.segment_fd >= 0) close(boot.segment_fd);
    boot_forget_deaths();
    rank_map_free(&boot.map);
    free(boot.parent_port);
    boot = (struct boot){.segment_fd = -1};
}

int boot_publish_contact(const struct contact *contact) {
    return launcher->publish_contact(contact);
}

int boot_ask_contact(int rank) {
    return launcher->ask_contact(rank);
}

void boot_on_contact(void (*handler)(int rank, const void *contact, size_t size)) {
    contact_handler = handler;
}

void boot_take_contact(int rank, const void *contact, size_t size) {
    if (contact_handler && rank >= 0 && rank < boot.size && size <= CONTACT_LIMIT)
        contact_handler(rank, contact, size);
}
