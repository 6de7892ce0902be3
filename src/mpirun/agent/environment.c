/* A rank's environment: mpirun's, then the program's own variables, then those that say who it is.
 */
#include "config/parameters.h"
#include "mpirun/agent/agent.h"
#include "os/prefix.h"

#include <stdlib.h>
#include <unistd.h>

void environment_put(struct strings *environment, const char *format, ...) {
    char *variable = text_of_arguments(format);
    size_t length = strcspn(variable, "=") + 1;
    for (int i = 0; i < environment->count; i++) {
        if (strncmp(environment->items[i], variable, length) != 0) continue;
        free(environment->items[i]);
        environment->items[i] = variable;
        return;
    }
    strings_adopt(environment, variable);
}

static void unset(struct strings *environment, const char *entry) {
    int kept = 0;
    for (int i = 0; i < environment->count; i++) {
        if (variable_is_named_by(environment->items[i], entry))
            free(environment->items[i]);
        else
            environment->items[kept++] = environment->items[i];
    }
    environment->items[environment->count = kept] = NULL;
}

/* They would point a rank's children at whatever launcher started mpirun. libpmix's settings may
 * stay. */
static bool is_of_outer_launcher(const char *variable) {
    return text_starts_with(variable, "PMI_") ||
           (text_starts_with(variable, "PMIX_") && !text_starts_with(variable, "PMIX_MCA_"));
}

/* Takes `first`. Under another mpirun, the list has it already. */
static void put_in_front(const struct app *app, struct strings *environment, const char *name,
                         char *first) {
    const char *rest = app_variable(app, name);
    if (!rest) rest = "";
    if (!text_starts_with(rest, first))
        environment_put(environment, "%s=%s%s%s", name, first, *rest ? ":" : "", rest);
    free(first);
}

/* The audit module wins over an RPATH; the path serves tools that look for a library themselves. */
static void put_libraries(const struct app *app, struct strings *environment) {
    const char *prefix = install_prefix();
    if (parameters.mpi_override_rpath)
        put_in_front(app, environment, "LD_AUDIT", text_format("%s/lib/" AUDIT_MODULE, prefix));
    put_in_front(
        app, environment, "LD_LIBRARY_PATH",
        text_format("%s/lib/sluice/openmpi:%s/lib/sluice/mpich:%s/lib", prefix, prefix, prefix));
}

static void put_identity(const struct rank *rank, struct strings *environment) {
    const struct share *share = rank->share;
    int local_rank = (int)(rank - share->ranks);
    environment_put(environment, "OMPI_COMM_WORLD_RANK=%d", rank->number);
    environment_put(environment, "OMPI_COMM_WORLD_SIZE=%d", share->job->size);
    environment_put(environment, "OMPI_COMM_WORLD_LOCAL_RANK=%d", local_rank);
    environment_put(environment, "OMPI_COMM_WORLD_LOCAL_SIZE=%d", share->count);
    environment_put(environment, "OMPI_COMM_WORLD_NODE_RANK=%d", local_rank);
    environment_put(environment, "OMPI_UNIVERSE_SIZE=%d", share->job->universe_size);
    environment_put(environment, "MPI_LOCALRANKID=%d", local_rank);
    environment_put(environment, "MPI_LOCALNRANKS=%d", share->count);
    environment_put(environment, "PMI_RANK=%d", rank->number);
    environment_put(environment, "PMI_SIZE=%d", share->job->size);
    environment_put(environment, "PMIX_RANK=%d", rank->number);
    environment_put(environment, "OMPI_WORLD_SIZE=%d", share->job->size);
    environment_put(environment, "OMPI_WORLD_LOCAL_SIZE=%d", share->count);
    environment_put(environment, "OMPI_NUM_APP_CTX=%d", share->job->app_count);
    char *launcher = listener_variable(rank);
    environment_put(environment, "%s", launcher);
    free(launcher);
    if (!share->binding.gpus.count) return;
    environment_put(environment, "CUDA_VISIBLE_DEVICES=%s", share->binding.gpus.items[local_rank]);
    /* CUDA would otherwise give the lowest numbers to the fastest GPUs. */
    environment_put(environment, "CUDA_DEVICE_ORDER=PCI_BUS_ID");
}

void environment_of_rank(const struct rank *rank, struct strings *environment) {
    const struct job *job = rank->share->job;
    const struct app *app = &job->apps[job_app_of(job, rank->number)];
    for (char **variable = environ; *variable; variable++)
        if (!is_of_outer_launcher(*variable)) strings_add(environment, *variable);
    environment_put(environment, "PWD=%s", app->directory);
    for (int i = 0; i < app->environment.count; i++) {
        const char *entry = app->environment.items[i];
        if (strchr(entry, '='))
            environment_put(environment, "%s", entry);
        else
            unset(environment, entry);
    }
    put_libraries(app, environment);
    put_identity(rank, environment);
}
